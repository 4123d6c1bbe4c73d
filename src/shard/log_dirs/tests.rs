use std::io;
use std::path::Path;

use super::testing::TestLogDirs;
use super::*;
use crate::metadata::Record;
use crate::metadata::records::RemoveTopicRecord;
use crate::partition::{Acks, LogTruncation};
use crate::shard::replicas::testing::*;
use crate::wire::ErrorCode;

const TWO_DIRS: (&str, &str) = ("log.dirs", "/a,/b");

/// The names of the topics that have a log in each directory.
fn topics_by_dir(test: &TestLogDirs) -> Vec<Vec<String>> {
    let topics = |dir: &Arc<LogDir>| {
        let mut topics: Vec<_> =
            dir.partitions().into_iter().map(|(name, _)| name.topic.to_string()).collect();
        topics.sort();
        topics
    };
    test.log_dirs.data_dirs().map(topics).collect()
}

#[test]
fn a_new_log_goes_to_the_directory_with_the_fewest_and_a_deleted_one_frees_its_place() {
    let test = TestLogDirs::new(&[TWO_DIRS]);
    for name in ["t", "u", "v", "w"] {
        test.publish(topic(name, &[LOCAL]));
    }
    assert_eq!(topics_by_dir(&test), [["t", "v"], ["u", "w"]]);

    test.publish([Record::RemoveTopic(RemoveTopicRecord { topic_id: partition_of("u").topic })]);
    test.publish(topic("x", &[LOCAL]));
    assert_eq!(topics_by_dir(&test), [["t", "v"], ["w", "x"]]);
}

#[test]
fn a_moved_log_keeps_its_records_and_goes_on_taking_appends() {
    let test = TestLogDirs::new(&[TWO_DIRS]);
    let id = partition_of("t");
    test.publish(topic("t", &[LOCAL]));
    test.append(id, &[0, 1]);

    assert_eq!(test.sim.block_on(test.log_dirs.move_partition(Some(id), Path::new("/b"))), Ok(Ok(())));
    test.append(id, &[2]);
    test.run_for(Duration::from_secs(10));
    assert_eq!(topics_by_dir(&test), [vec![], vec!["t"]]);
    assert_eq!(test.base_offset(test.produce(id, batch(3), Acks::All)), Ok(3));
}

#[test]
fn a_failed_directory_takes_only_its_own_partitions_offline() {
    let test = TestLogDirs::new(&[TWO_DIRS]);
    test.publish(topic("t", &[LOCAL]));
    test.publish(topic("u", &[LOCAL]));
    test.log_dirs.watch_directories();

    test.log_dirs.data_dirs().last().unwrap().fail(&io::Error::other("the disk is gone"));
    test.run_for(Duration::from_secs(5));
    let states = ["t", "u"].map(|name| test.partition(partition_of(name)).with_replica(|_| ()));
    assert_eq!(states, [Ok(()), Err(ErrorCode::KafkaStorageError)]);
}

#[test]
fn a_deletion_of_records_is_answered_once_the_start_offset_is_saved() {
    let test = TestLogDirs::new(&[]);
    let id = partition_of("t");
    test.publish(topic("t", &[LOCAL]));
    test.append(id, &[0, 1, 2]);

    let deleted = test.sim.block_on(test.log_dirs.delete_records([Ok((id, 2)), Ok((id, 4))].into_iter()));
    assert_eq!(deleted, Ok(vec![Ok(2), Err(ErrorCode::OffsetOutOfRange)]));
    assert_eq!(test.partition(id).with_replica(|replica| replica.log.saved_start_offset().0), Ok(2));
}

#[test]
fn retention_deletes_expired_records_unless_the_topic_is_only_compacted() {
    let test =
        TestLogDirs::new(&[("log.retention.ms", "60000"), ("log.retention.check.interval.ms", "1000")]);
    test.publish(topic("deleted", &[LOCAL]));
    test.publish(topic("compacted", &[LOCAL]).into_iter().chain([topic_config(
        "compacted",
        "cleanup.policy",
        "compact",
    )]));
    let ids = ["deleted", "compacted"].map(partition_of);
    ids.iter().for_each(|&id| test.append(id, &[test.core.runtime.unix_ms()]));
    let start_offsets = || ids.map(|id| test.offsets(id).log_start);

    test.run_for(Duration::from_secs(50));
    assert_eq!(start_offsets(), [0, 0]);
    test.run_for(Duration::from_secs(20));
    assert_eq!(start_offsets(), [1, 0]);
}

#[test]
fn a_truncation_that_uncovers_a_corrupt_epoch_keeps_the_log_closed_until_that_is_reported() {
    const LAST_BYTE_OF_EPOCH: u64 = 15;
    let is_opening_after_truncation = |first_epoch: u8| {
        let test = TestLogDirs::new(&[("log.dirs", "/a")]);
        let id = partition_of("t");
        test.publish(topic("t", &[LOCAL, REMOTE]));
        test.append(id, &[0, 1]);
        test.publish([assignment("t", &[REMOTE, LOCAL], 1)]);
        let segment = test.core.runtime.disk().open(Path::new("/a/t-0/00000000000000000000.log")).unwrap();
        segment.write_at(LAST_BYTE_OF_EPOCH, &[io::IoSlice::new(&[first_epoch])]).unwrap();

        let partition = test.partition(id);
        let guard = test.sim.block_on(test.replicas.hold(&partition)).unwrap();
        let log_dirs = test.log_dirs.clone();
        test.core.spawn(async move { log_dirs.truncate(&partition, guard, LogTruncation::To(1)).await });
        test.settle();
        test.partition(id).is_opening()
    };
    assert_eq!([0, 32].map(is_opening_after_truncation), [false, true]);
}
