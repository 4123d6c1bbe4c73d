use super::*;
use crate::shard::replicas::testing::*;
use crate::wire::ErrorCode;
use crate::wire::batch::batches;
use crate::wire::messages::measure_lag::LagPosition;

const CLIENT: OffsetCaller = OffsetCaller::Client { read_committed: false };

/// Topic `t` has one record at each of the times 100, 200 and 300.
fn with_records(replicas: &[i32]) -> (TestReplicas, Rc<LogLookups>) {
    let test = TestReplicas::new(&[]);
    let lookups = LogLookups::new(&test.core, &test.replicas, test.mailbox.clone());
    test.mailbox.route::<FindOffsets>(&lookups);
    test.publish(topic("t", replicas));
    test.append(partition_of("t"), &[100, 200, 300]);
    (test, lookups)
}

fn find(
    test: &TestReplicas,
    lookups: &LogLookups,
    caller: OffsetCaller,
    target: OffsetTarget,
) -> Result<i64, ErrorCode> {
    let query = OffsetQuery { partition: partition_of("t"), current_leader_epoch: -1, caller, target };
    let mut answers = test.sim.block_on(lookups.find_offsets([Ok(query)].into_iter())).unwrap();
    answers.remove(0).map(|found| found.offset)
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it() {
    let (test, lookups) = with_records(&[LOCAL]);
    let found = [0, 200, 201, 301].map(|time| find(&test, &lookups, CLIENT, OffsetTarget::Time(time)));
    assert_eq!(found, [Ok(0), Ok(1), Ok(2), Ok(-1)]);
}

#[test]
fn the_latest_offset_is_the_high_watermark_for_a_client_and_the_log_end_for_a_replica() {
    let (test, lookups) = with_records(&[LOCAL, REMOTE]);
    let callers = [CLIENT, OffsetCaller::Follower, OffsetCaller::DebuggingReplica];
    let latest = || callers.map(|caller| find(&test, &lookups, caller, OffsetTarget::Latest));
    assert_eq!(latest(), [Ok(0), Ok(3), Ok(3)]);

    test.publish([assignment("t", &[REMOTE, LOCAL], 1)]);
    assert_eq!(latest(), [Err(ErrorCode::NotLeaderOrFollower), Err(ErrorCode::NotLeaderOrFollower), Ok(3)]);
}

#[test]
fn a_new_leader_gives_clients_no_latest_offset_until_its_high_watermark_has_caught_up() {
    let (test, lookups) = with_records(&[LOCAL, REMOTE]);
    test.publish([assignment("t", &[REMOTE, LOCAL], 1)]);
    test.publish([assignment("t", &[LOCAL, REMOTE], 2)]);
    assert_eq!(find(&test, &lookups, CLIENT, OffsetTarget::Latest), Err(ErrorCode::OffsetNotAvailable));
    assert_eq!(find(&test, &lookups, CLIENT, OffsetTarget::Earliest), Ok(0));
}

#[test]
fn a_backlog_has_the_time_of_the_first_unread_record() {
    let (test, lookups) = with_records(&[LOCAL]);
    let positions = [("t", 1), ("t", 3), ("unknown", 0)].map(|(name, offset)| LagPosition {
        topic_id: partition_of(name).topic,
        partition: 0,
        offset,
    });
    let backlogs = test.sim.block_on(lookups.find_backlogs(&positions)).unwrap();
    let found: Vec<_> = backlogs.iter().map(|backlog| (backlog.high_watermark, backlog.timestamp)).collect();
    assert_eq!(found, [(3, 200), (3, -1), (-1, -1)]);
}

#[test]
fn a_coordinator_reads_only_whole_batches() {
    let (test, lookups) = with_records(&[LOCAL]);
    let size = batch(0).header.size();
    let read =
        |offset| test.sim.block_on(lookups.read_batches(partition_of("t"), offset, 2 * size + 10)).unwrap();
    let times =
        |offset| Vec::from_iter(batches(&read(offset)).map(|batch| batch.unwrap().header.max_timestamp));
    assert_eq!([0, 2, 3].map(times), [vec![100, 200], vec![300], vec![]]);
    assert_eq!(read(0).len(), 2 * size);
}
