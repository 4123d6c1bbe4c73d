//! A move between directories leaves exactly one whole log, wherever a crash falls.

use super::*;

const OTHER: &str = "/other";

/// Opens the log in whichever of two directories holds it, and returns the other directory with it.
fn open(disk: &Arc<SimDisk>) -> io::Result<(Rig, Arc<LogDir>)> {
    let mut dirs = open_dirs(disk, &[ROOT, OTHER], 1, None).map_err(io::Error::other)?.dirs;
    dirs.iter().try_for_each(|dir| dir.check())?;
    assert!(!dirs.iter().all(|dir| dir.holds(&name(0), id(0))), "both directories hold the log");
    dirs.sort_by_key(|dir| !dir.holds(&name(0), id(0)));
    let mut digest = HeaderDigest::default();
    let log = dirs[0].open_log(&name(0), id(0), CONFIG, &mut digest, NOW)?;
    Ok((Rig { disk: disk.clone(), log, digest, journal: None }, dirs.remove(1)))
}

/// What must be found after any crash.
#[derive(Default)]
struct Promised {
    appended: Vec<Batch>,
    durable: usize,
    start: i64,
}

impl Promised {
    fn append_and_flush(&mut self, rig: &mut Rig, count: i64) -> io::Result<()> {
        for n in 0..count {
            self.appended.push(rig.append(batch(&[n], b"a value"), 0)?);
        }
        rig.flush()?;
        (self.durable, self.start) = (self.appended.len(), rig.log.start_offset().0);
        Ok(())
    }

    fn check(&self, rig: &Rig) {
        let (start, end) = (rig.log.start_offset().0, rig.log.end_offset().0 as usize);
        assert!(start >= self.start && end >= self.durable, "the log runs from {start} to {end}");
        assert_eq!(rig.read_all(), self.appended[start as usize..end]);
        assert_eq!(rig.digest, HeaderDigest::of(&self.appended[..end]));
    }
}

/// Appends, rolls and deletes between the steps of the copy.
fn move_while_writing(mut rig: Rig, target: Arc<LogDir>, promised: &mut Promised) -> io::Result<()> {
    let mut relocation = rig.log.create_future_log(target, id(0));
    relocation.advance(&rig.log.extent(), 2000)?;
    rig.log.increment_start_offset(25);
    promised.append_and_flush(&mut rig, 20)?;
    while !relocation.advance(&rig.log.extent(), 1000)? {}
    promised.append_and_flush(&mut rig, 3)?;
    relocation.seal(&rig.log.extent())?;
    let source = rig.log.dir().clone();
    drop(rig);
    source.purge(&relocation.commit()?.unwrap())
}

#[test]
fn a_crash_at_any_operation_of_a_move_loses_nothing() {
    for (seed, loses_power) in [(0, false), (1, true), (2, true), (3, true)] {
        for changes in 0.. {
            println!("seed {seed}, crash after {changes} changes");
            let (disk, mut promised) = (SimDisk::new(seed * 1000 + changes), Promised::default());
            let (mut rig, target) = open(&disk).unwrap();
            promised.append_and_flush(&mut rig, 50).unwrap();
            disk.crash_after(changes);
            let outcome = move_while_writing(rig, target, &mut promised);
            let has_crashed = disk.has_crashed();
            assert!(outcome.is_ok() || has_crashed, "{outcome:?}");
            if loses_power {
                disk.lose_power()
            } else {
                disk.restart()
            }

            // The start that settles the move is interrupted too.
            disk.crash_after(changes % 12);
            drop(open(&disk));
            disk.lose_power();
            let (rig, _) = open(&disk).unwrap();
            promised.check(&rig);
            if !has_crashed {
                assert_eq!(rig.log.dir().path().as_os_str(), OTHER);
                break;
            }
        }
    }
}

#[test]
fn corruption_moves_with_its_log() {
    let disk = SimDisk::new(0);
    let (mut rig, _) = open(&disk).unwrap();
    Promised::default().append_and_flush(&mut rig, 120).unwrap();
    let first = rig.log.dir().path().join(name(0).to_string()).join(FileKind::Log.file_name(0));
    drop(rig);
    let mut bytes = disk.read(&first).unwrap();
    bytes.pop();
    disk.write(&first, &bytes).unwrap();

    let (rig, target) = open(&disk).unwrap();
    let (damaged_from, mut relocation) =
        (rig.log.first_corrupt_offset().unwrap(), rig.log.create_future_log(target, id(0)));
    relocation.seal(&rig.log.extent()).unwrap();
    drop(rig);
    relocation.commit().unwrap();
    assert_eq!(open(&disk).unwrap().0.log.first_corrupt_offset(), Some(damaged_from));
}

#[test]
fn a_directory_that_only_resembles_a_copy_is_left_alone() {
    let disk = SimDisk::new(0);
    drop(open(&disk).unwrap());
    for stray in ["plans-future", "topic-0.plans-future"].map(|name| PathBuf::from(OTHER).join(name)) {
        disk.restart();
        disk.create_dir_all(&stray).unwrap();
        drop(open(&disk).unwrap());
        assert!(disk.list(&stray).is_ok());
    }
}

#[test]
fn a_move_to_a_disk_that_has_just_filled_is_finished_out_of_the_reserve() {
    for is_interrupted in [false, true] {
        let (disk, mut promised) = (SimDisk::new(0), Promised::default());
        let (mut rig, target) = open(&disk).unwrap();
        promised.append_and_flush(&mut rig, 50).unwrap();
        disk.set_capacity(OTHER, 1 << 20);
        target.check_space(10_000).unwrap();
        let mut relocation = rig.log.create_future_log(target, id(0));
        relocation.seal(&rig.log.extent()).unwrap();
        disk.set_capacity(OTHER, (1 << 20) - disk.space(OTHER.as_ref()).unwrap().available);
        if is_interrupted {
            rig.log.dir().discard(&name(0), id(0)).unwrap();
        } else {
            relocation.commit().unwrap();
        }
        disk.restart();
        let (rig, _) = open(&disk).unwrap();
        promised.check(&rig);
        assert_eq!(rig.log.dir().path().as_os_str(), OTHER);
    }
}

#[test]
fn an_unfinished_copy_is_kept_if_its_original_is_gone() {
    let disk = SimDisk::new(0);
    let (mut rig, target) = open(&disk).unwrap();
    Promised::default().append_and_flush(&mut rig, 50).unwrap();
    rig.log.create_future_log(target, id(0)).advance(&rig.log.extent(), u64::MAX).unwrap();
    disk.restart();
    drop(open_dirs(&disk, &[OTHER], 1, None).unwrap());
    let kept = format!("{OTHER}/topic-0.0-stray/{}", FileKind::Log.file_name(0));
    assert_eq!(disk.read(kept.as_ref()).unwrap(), disk.read(&path(FileKind::Log, 0)).unwrap());
}
