use std::io::IoSlice;

use super::*;
use crate::runtime::sim::Sim;

fn path(name: &str) -> &Path {
    Path::new(name)
}

#[test]
fn losing_power_spares_only_what_was_synced() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..200 {
        let disk = SimDisk::new(seed);
        disk.replace(path("log"), &[1; 100]).unwrap();
        disk.open(path("log")).unwrap().write_at(100, &[IoSlice::new(&[2; 300])]).unwrap();
        disk.write(path("unnamed"), b"synced").unwrap().sync().unwrap();
        disk.lose_power();

        let log = disk.read(path("log")).unwrap();
        assert_eq!(log[..100], [1; 100]);
        outcomes.insert(match &log[100..] {
            [] => "lost",
            tail if tail.contains(&0) => "zeros",
            tail if tail.len() < 300 => "short",
            _ => "whole",
        });
        outcomes.insert(disk.read(path("unnamed")).map_or("name lost", |_| "name kept"));
    }
    assert_eq!(Vec::from_iter(outcomes), ["lost", "name kept", "name lost", "short", "whole", "zeros"]);
}

#[test]
fn a_crash_tears_one_write_and_stops_the_rest() {
    let disk = SimDisk::new(0);
    disk.crash_after(1);
    assert!(disk.write(path("file"), &[1; 100]).is_err());
    assert!(disk.has_crashed() && disk.list(path("/")).is_err());
    disk.restart();
    assert!(disk.read(path("file")).unwrap().len() < 100);
}

#[test]
fn a_sync_that_succeeds_after_a_failure_has_written_nothing() {
    let disk = SimDisk::new(0);
    let file = disk.write(path("file"), &[1; 10]).unwrap();
    disk.fail(DiskOperation::Sync, "file", 1);
    assert!(file.sync().is_err());
    file.sync().and_then(|()| disk.sync_dir(path("/"))).unwrap();
    disk.lose_power();
    assert_eq!(disk.read(path("file")).unwrap(), [0; 10]);
}

#[test]
fn a_full_disk_cuts_a_write_short() {
    let disk = SimDisk::new(0);
    disk.create_dir_all(path("/small")).unwrap();
    disk.set_capacity("/small", 30);
    assert_eq!(disk.write(path("/small/file"), &[1; 50]).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(disk.space(path("/small")).unwrap(), Space { total: 30, available: 0 });
    disk.remove_file(path("/small/file")).unwrap();
    assert!(disk.write(path("/small/file"), &[1; 30]).is_ok());
}

#[test]
fn a_blocking_read_warms_only_its_own_range() {
    let disk = SimDisk::new(0);
    let file = disk.write(path("file"), &[1; 1000]).unwrap();
    disk.evict_all();
    assert!(!file.try_read_at(0, &mut [0; 100]).unwrap());
    file.read_at(0, &mut [0; 100]).unwrap();
    assert!(file.is_resident(0, 100) && !file.is_resident(0, 1000));
}

#[test]
fn a_stalled_write_takes_simulated_time() {
    let sim = Sim::new(0);
    let disk = sim.disk();
    let core = sim.start("host", 1, disk.clone()).core(0);
    disk.stall_writes("slow", Duration::from_secs(2));
    let before = core.now();
    disk.write(path("slow"), b"x").unwrap();
    disk.heal();
    disk.write(path("slow"), b"x").unwrap();
    assert_eq!(core.now() - before, Duration::from_secs(2));
}
