use std::time::Duration;

use super::testing::*;
use super::*;
use crate::coordinator::group::FetchOffsets;
use crate::coordinator::transaction::{EndTxn, InitProducerId};
use crate::metadata::{OFFSETS_TOPIC, Record, TRANSACTIONS_TOPIC};
use crate::partition::producers::TransactionVersion;
use crate::shard::replicas::testing::*;
use crate::wire::messages::add_partitions_to_txn::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use crate::wire::messages::offset_fetch::OffsetFetchRequestGroup;

/// Leads topic `t`, and one internal topic.
struct Node {
    coordinators: Rc<Coordinators>,
    test: TestReplicas,
}

impl Node {
    fn new(internal_topic: &str, replicas: &[i32]) -> Self {
        let test = TestReplicas::new(&[]);
        let node = Self { coordinators: start_coordinators(&test).1, test };
        node.publish(topic("t", &[LOCAL]).into_iter().chain(topic(internal_topic, replicas)));
        node
    }

    fn publish(&self, records: impl IntoIterator<Item = Record>) {
        self.test.publish(records);
        self.coordinators.apply_image();
    }

    fn committed_offset(&self) -> Coordinated<i64> {
        let request = OffsetFetchRequestGroup { group_id: GROUP.into(), topics: None, ..Default::default() };
        let asked =
            self.coordinators.ask_group(GROUP, FetchOffsets { request, version: 9, require_stable: false });
        let topics = self.test.sim.block_on(asked).unwrap().flatten()?;
        Ok(topics[0].partitions[0].committed_offset)
    }
}

#[test]
fn a_committed_offset_is_loaded_from_the_log_when_leadership_comes_back() {
    let node = Node::new(OFFSETS_TOPIC, &[LOCAL]);
    // The coordinator has yet to load, so the request is held for it.
    assert_eq!(node.test.sim.block_on(commit(&node.coordinators, 42)), Ok(vec![ErrorCode::None]));

    node.publish([assignment(OFFSETS_TOPIC, &[REMOTE, LOCAL], 1)]);
    assert_eq!(node.committed_offset(), Err(ErrorCode::NotCoordinator));
    node.publish([assignment(OFFSETS_TOPIC, &[LOCAL], 2)]);
    assert_eq!(node.committed_offset(), Ok(42));
}

#[test]
fn a_commit_that_awaits_a_follower_fails_when_the_coordinator_moves() {
    let node = Node::new(OFFSETS_TOPIC, &[LOCAL, REMOTE]);
    let committing = commit(&node.coordinators, 42);
    node.test.settle();
    assert_eq!(node.test.partition(partition_of(OFFSETS_TOPIC)).log_end_offset(), Some(1));

    node.publish([assignment(OFFSETS_TOPIC, &[REMOTE, LOCAL], 1)]);
    assert_eq!(node.test.sim.block_on(committing), Err(ErrorCode::NotCoordinator));
}

#[test]
fn a_coordinator_does_not_load_while_its_log_has_uncommitted_records() {
    let node = Node::new(OFFSETS_TOPIC, &[LOCAL, REMOTE]);
    drop(commit(&node.coordinators, 42));
    node.test.settle();

    node.publish([assignment(OFFSETS_TOPIC, &[LOCAL, REMOTE], 1)]);
    assert_eq!(node.committed_offset(), Err(ErrorCode::CoordinatorNotAvailable));
}

#[test]
fn a_transactions_marker_is_retried_until_its_partition_takes_it() {
    let Node { coordinators, test } = &Node::new(TRANSACTIONS_TOPIC, &[LOCAL]);
    let init = |_| InitProducerId { id: "txn".into(), timeout_ms: 60_000, expected: None, spare_id: Some(5) };
    let producer = test.sim.block_on(coordinators.ask_for_producer("txn", init)).unwrap().unwrap();
    let add = AddPartitionsToTxnTransaction {
        transactional_id: "txn".into(),
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        verify_only: false,
        topics: vec![AddPartitionsToTxnTopic { name: "t".into(), partitions: vec![0] }],
    };
    test.sim.block_on(coordinators.ask_transaction("txn", add)).unwrap().unwrap();

    test.mailbox.on::<WriteMarkers>(|_, reply| reply.send(vec![Err(ErrorCode::NotEnoughReplicas)]));
    let protocol = TransactionVersion::SameEpoch;
    let end = |spare_id| EndTxn { id: "txn".into(), producer, commits: true, protocol, spare_id };
    test.sim.block_on(coordinators.ask_for_producer("txn", end)).unwrap().unwrap();
    test.settle();
    let partition = test.partition(partition_of("t"));
    assert_eq!(partition.log_end_offset(), Some(0));

    test.mailbox.route::<WriteMarkers>(coordinators);
    test.run_for(Duration::from_secs(5));
    assert_eq!(partition.log_end_offset(), Some(1));
}
