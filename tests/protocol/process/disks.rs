//! Several log directories, and the space that they use.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::support::*;

fn on_two_disks() -> (Millrace, [String; 2]) {
    let node = Stopped::new();
    let disks = ["first", "second"].map(|name| node.path(name).display().to_string());
    (node.set("log.dirs", disks.join(",")).start(), disks)
}

/// The directories that hold a partition, with the copy that a move is making.
fn homes(client: &mut Client, topic: &Topic, partition: i32) -> Vec<String> {
    let mut directories = client.log_dirs(topic, &[partition]);
    directories.retain(|directory| !directory.topics.is_empty());
    directories.iter().map(|directory| directory.log_dir.to_string()).collect()
}

/// The entries of `directory` that are named after `topic`.
fn entries_of(directory: impl AsRef<Path>, topic: &Topic) -> usize {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(&topic.name)).count()
}

#[test]
fn new_partitions_go_to_the_directory_with_the_fewest() {
    let (millrace, disks) = on_two_disks();
    let mut client = millrace.client();
    let topic = client.topic(8);
    for partition in 0..8 {
        client.append(&topic, partition, &["a"]);
    }
    assert_eq!(disks.map(|disk| entries_of(disk, &topic)), [4, 4]);
}

#[test]
fn a_partition_moves_while_it_is_written_and_stays_moved() {
    let (millrace, disks) = on_two_disks();
    let mut client = millrace.client();
    let topic = client.topic_with(1, &[("segment.ms", "20")]);
    let value = |n: i64| format!("{n:>5000}");
    for n in 0..100 {
        client.append(&topic, 0, &[&value(n)]);
    }
    let source = only(homes(&mut client, &topic, 0));
    let target = disks.into_iter().find(|disk| *disk != source).unwrap();

    let (mut writer, moved) = (millrace.client(), AtomicBool::new(false));
    let written = thread::scope(|scope| {
        let writing = scope.spawn(|| {
            let offsets = (100..20_000).take_while(|_| !moved.load(Ordering::Relaxed));
            offsets.inspect(|&n| assert_eq!(writer.produce(&topic, 0, &Batch::of([value(n)])), Ok(n))).count()
        });
        assert_eq!(client.move_replica(&topic, 0, &target), Ok(()));
        eventually_eq(|| homes(&mut client, &topic, 0), [&*target]);
        moved.store(true, Ordering::Relaxed);
        100 + writing.join().unwrap() as i64
    });
    eventually_eq(|| entries_of(&source, &topic), 0);

    let millrace = millrace.kill().start();
    let mut client = millrace.client();
    assert_eq!(homes(&mut client, &topic, 0), [target]);
    assert!(client.values(&topic, 0).into_iter().eq((0..written).map(value)));
}

#[test]
fn aborts_move_with_their_partition() {
    let (millrace, disks) = on_two_disks();
    let mut client = millrace.client();
    let (topic, mut writer) = (client.topic(1), Transactor::new(millrace.client(), Protocol::New));
    for (value, outcome) in [("aborted", ABORT), ("committed", COMMIT)] {
        writer.write(&topic, value).and_then(|_| writer.end(outcome)).unwrap();
    }
    client.await_stable(&topic, 4);
    let source = only(homes(&mut client, &topic, 0));
    let target = disks.into_iter().find(|disk| *disk != source).unwrap();
    assert_eq!(client.move_replica(&topic, 0, &target), Ok(()));
    eventually_eq(|| homes(&mut client, &topic, 0), [&*target]);

    client.await_stable(&topic, 4);
    assert_eq!(client.read_committed(&topic, 0).0, ["committed"]);
    assert!(!millrace.node.log().contains("rebuilding"), "the index was copied");
}

#[test]
fn deleting_topics_and_records_frees_their_files() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic_with(2, &[("segment.ms", "50"), ("file.delete.delay.ms", "0")]);
    for timestamp in [0, 100, 200] {
        client.produce(&topic, 0, &Batch::at([timestamp])).unwrap();
    }
    let segments = || millrace.node.partition_files(&topic, 0, "log").len();
    eventually_eq(segments, 3);
    client.delete_records(&topic, 0, 2).unwrap();
    eventually_eq(segments, 1);

    client.delete_topic(&topic.name).unwrap();
    eventually_eq(|| entries_of(millrace.node.data(), &topic), 0);
}

/// A reserve larger than any disk makes this one full.
#[test]
fn a_full_disk_refuses_writes_retriably_and_still_starts_reads_and_deletes() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let (topic, doomed) = (client.topic(1), client.topic(1));
    client.append(&topic, 0, &["a", "b"]);

    let millrace = millrace.kill().set("millrace.disk.reserve.bytes", 1_i64 << 60).start();
    let mut client = millrace.client();
    let refusal = client.produce(&topic, 0, &Batch::of(["refused"])).unwrap_err();
    assert!(refusal.is_retriable(), "{refusal}");
    assert_eq!(client.values(&topic, 0), ["a", "b"]);
    assert_eq!(client.delete_records(&topic, 0, 1), Ok(1));
    assert_eq!(client.delete_topic(&doomed.name), Ok(()));

    let millrace = millrace.terminate().unset("millrace.disk.reserve.bytes").start();
    assert_eq!(millrace.client().produce(&topic, 0, &Batch::of(["c"])), Ok(2));
}

#[test]
fn a_failed_disk_takes_only_its_own_partitions_offline_and_they_return_with_it() {
    let (millrace, [first, second]) = on_two_disks();
    let mut client = millrace.client();
    let topic = client.topic(4);
    let on_first = [0, 1, 2, 3].map(|partition| {
        client.append(&topic, partition, &["before"]);
        only(homes(&mut client, &topic, partition)) == first
    });
    assert!(on_first.contains(&true) && on_first.contains(&false));

    let node = millrace.terminate();
    let aside = node.path("aside");
    fs::rename(&second, &aside).unwrap();
    fs::write(&second, "not a directory").unwrap();
    let millrace = node.start();
    let mut client = millrace.client();
    for (partition, healthy) in (0..).zip(on_first) {
        let written = client.produce(&topic, partition, &Batch::of(["during"]));
        assert!(
            if healthy { written == Ok(1) } else { written.is_err_and(|error| error.is_retriable()) },
            "{written:?}"
        );
    }

    let node = millrace.kill();
    fs::remove_file(&second).unwrap();
    fs::rename(aside, &second).unwrap();
    let millrace = node.start();
    for (partition, healthy) in (0..).zip(on_first) {
        let expected: &[_] = if healthy { &["before", "during"] } else { &["before"] };
        assert_eq!(millrace.client().values(&topic, partition), expected);
    }
}

#[test]
fn a_first_disk_that_is_not_mounted_stops_the_start_and_the_doctor_sees_it() {
    let (millrace, [first, _]) = on_two_disks();
    let topic = millrace.client().topic(2);
    for partition in 0..2 {
        millrace.client().append(&topic, partition, &["kept"]);
    }
    let node = millrace.terminate();
    let disk = node.path("disk");
    fs::rename(&first, &disk).unwrap();
    fs::create_dir(&first).unwrap();
    assert_has_line(&node.refusal(), &[&first, "mount its disk"]);
    assert_has_line(&node.run(&["doctor"]).unwrap_err(), &["FAIL", &first, "mount its disk"]);

    fs::rename(&disk, &first).unwrap();
    let millrace = node.start();
    assert_eq!([0, 1].map(|partition| millrace.client().values(&topic, partition)), [["kept"]; 2]);
}

#[test]
fn the_first_disk_is_retired_by_taking_it_out_of_the_settings() {
    let (millrace, [first, second]) = on_two_disks();
    let mut client = millrace.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["kept"]);
    assert_eq!(client.move_replica(&topic, 0, &second), Ok(()));
    eventually_eq(|| homes(&mut client, &topic, 0), [&*second]);

    let node = millrace.terminate().set("log.dirs", &second).start().kill();
    fs::remove_dir_all(first).unwrap();
    assert_eq!(node.start().client().values(&topic, 0), ["kept"]);
}
