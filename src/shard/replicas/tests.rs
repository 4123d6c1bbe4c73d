use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_lite::future::poll_once;

use super::testing::*;
use super::*;
use crate::partition::{Acks, FetchClient, ReadResult, ReplicaIdentity};
use crate::runtime::CoreId;
use crate::session::{FetchLimits, FetchSession, FetchType, SessionKey};
use crate::shard::core::{FIRST_CORE, Handler, Responder};
use crate::wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};

const CONSUMER: FetchClient = FetchClient::Consumer { needs_leader: true, read_committed: false };
const FOLLOWER: FetchClient = FetchClient::Follower(ReplicaIdentity { id: REMOTE, broker_epoch: 1 });

fn with_topic(replicas: &[i32]) -> (TestReplicas, PartitionId) {
    let test = TestReplicas::new(&[]);
    test.publish(topic("t", replicas));
    (test, partition_of("t"))
}

/// Reads topic `t` from `offset`, for a new session on `core`.
fn watch(test: &TestReplicas, core: CoreId, client: FetchClient, offset: i64) -> Watcher {
    let partition =
        FetchPartition { fetch_offset: offset, partition_max_bytes: 1 << 20, ..Default::default() };
    let topics = vec![FetchTopic { topic: "t".into(), partitions: vec![partition], ..Default::default() }];
    let mut session = FetchSession::new(0);
    session.update(&FetchRequest { topics, ..Default::default() }, FetchType::Full);
    let limits = FetchLimits { min_bytes: 1, max_bytes: 1 << 20 };
    let mut reads = Vec::new();
    session.request_reads(&test.core.image(), limits, |_| true, |read| reads.push(read));
    let watcher = Watcher { core, session: SessionKey::Private(0) };
    let message = Watch { watcher, client, rack: None, reads, max_bytes: limits.max_bytes };
    test.replicas.handle(message, Responder::new().0);
    watcher
}

fn take_results(test: &TestReplicas) -> Vec<ReadResult> {
    let messages = std::iter::from_fn(|| test.mailbox.take::<ReadResults>());
    messages.flat_map(|(_, ReadResults(results), _)| results).map(|(_, _, result)| result).collect()
}

fn take_role_changes(test: &TestReplicas) -> Vec<PartitionId> {
    let next = || test.sim.block_on(poll_once(test.replicas.role_changes.next()));
    std::iter::from_fn(next).map(|partition| partition.id()).collect()
}

#[test]
fn a_busy_partitions_batches_of_one_turn_share_a_report() {
    let (test, id) = with_topic(&[LOCAL]);
    watch(&test, FIRST_CORE, CONSUMER, 0);
    take_results(&test);
    let answers = [0; 5].map(|time| test.produce(id, batch(time), Acks::Leader));
    assert_eq!(answers.map(|answer| test.base_offset(answer)), [0, 1, 2, 3, 4].map(Ok));
    // The first finds the partition quiet, and goes at once.
    assert_eq!(take_results(&test).len(), 2);
}

#[test]
fn readers_hear_of_an_append_before_its_producer_is_answered() {
    let (test, id) = with_topic(&[LOCAL]);
    watch(&test, FIRST_CORE, CONSUMER, 0);
    // The guard delays the append until the receiver below has the producer's end of the reply.
    let guard = test.sim.block_on(test.replicas.hold(&test.partition(id))).unwrap();
    let unanswered = Rc::new(Cell::new(Some(test.produce(id, batch(0), Acks::Leader))));
    let heard = Rc::new(RefCell::new(Vec::new()));
    test.mailbox.on::<ReadResults>({
        let unanswered = unanswered.clone();
        let heard = heard.clone();
        move |ReadResults(results), _| {
            unanswered.set(unanswered.take().and_then(|answer| answer.now().err()));
            heard.borrow_mut().extend(results.iter().map(|(_, _, result)| result.bytes()));
        }
    });
    drop(guard);
    test.settle();

    assert_eq!(*heard.borrow(), [batch(0).header.size()]);
    let answer = unanswered.take().expect("the producer was answered first");
    assert_eq!(test.base_offset(answer), Ok(0));
}

#[test]
fn appends_wait_for_a_write_guard_and_then_go_on_in_order() {
    let (test, id) = with_topic(&[LOCAL]);
    let partition = test.partition(id);
    let guard = test.sim.block_on(test.replicas.hold(&partition)).unwrap();
    let answers = [0, 1, 2].map(|time| test.produce(id, batch(time), Acks::Leader));
    test.settle();
    assert_eq!(partition.log_end_offset(), Some(0));

    drop(guard);
    assert_eq!(answers.map(|answer| test.base_offset(answer)), [Ok(0), Ok(1), Ok(2)]);
}

#[test]
fn an_append_waits_for_its_log_to_open() {
    let test = TestReplicas::new(&[]);
    let added = test.apply(topic("t", &[LOCAL])).added;
    let answer = test.produce(partition_of("t"), batch(0), Acks::All);
    test.settle();
    let answer = answer.now().expect_err("answered before the log was open");

    test.open(&added[0]);
    assert_eq!(test.base_offset(answer), Ok(0));
}

#[test]
fn a_role_change_is_an_event_and_a_new_setting_is_not() {
    let (test, id) = with_topic(&[LOCAL, REMOTE]);
    let is_leader = || test.partition(id).with_replica(|replica| replica.is_leader()).unwrap();
    assert_eq!((take_role_changes(&test), is_leader()), (vec![id], true));

    test.publish([topic_config("t", "retention.ms", "1000")]);
    assert_eq!(take_role_changes(&test), []);

    test.publish([assignment("t", &[REMOTE, LOCAL], 1)]);
    assert_eq!((take_role_changes(&test), is_leader()), (vec![id], false));
}

#[test]
fn a_produce_with_acks_all_is_answered_once_the_follower_has_fetched_past_it() {
    let (test, id) = with_topic(&[LOCAL, REMOTE]);
    let answer = test.produce(id, batch(0), Acks::All);
    watch(&test, CoreId(1), FOLLOWER, 0);
    test.settle();
    let answer = answer.now().expect_err("answered before the follower had the batch");
    assert_eq!(test.offsets(id).high_watermark, 0);

    watch(&test, CoreId(1), FOLLOWER, 1);
    assert_eq!((test.base_offset(answer), test.offsets(id).high_watermark), (Ok(0), 1));
}

#[test]
fn a_produce_that_no_follower_fetches_times_out() {
    let (test, id) = with_topic(&[LOCAL, REMOTE]);
    let started = test.core.runtime.now();
    assert_eq!(test.base_offset(test.produce(id, batch(0), Acks::All)), Err(ErrorCode::RequestTimedOut));
    assert_eq!((test.core.runtime.now() - started).as_secs(), PRODUCE_TIMEOUT.as_secs());
}

#[test]
fn a_leader_that_is_replaced_fails_its_waiting_producers_and_has_its_readers_ask_again() {
    let (test, id) = with_topic(&[LOCAL, REMOTE]);
    let answer = test.produce(id, batch(0), Acks::All);
    watch(&test, CoreId(1), CONSUMER, 0);
    test.settle();
    take_results(&test);

    test.publish([assignment("t", &[REMOTE, LOCAL], 1)]);
    assert_eq!(test.base_offset(answer), Err(ErrorCode::NotLeaderOrFollower));
    let results = take_results(&test);
    assert!(matches!(results[..], [ReadResult::Outdated]), "{results:?}");
}

#[test]
fn a_session_that_stops_watching_hears_of_no_more_appends() {
    let (test, id) = with_topic(&[LOCAL]);
    let watcher = watch(&test, CoreId(1), CONSUMER, 0);
    test.append(id, &[0]);
    assert_eq!(take_results(&test).iter().map(ReadResult::bytes).sum::<usize>(), batch(0).header.size());

    test.replicas.handle(Unwatch { watcher, partitions: vec![id] }, Responder::new().0);
    test.append(id, &[1]);
    assert_eq!(take_results(&test).len(), 0);
}
