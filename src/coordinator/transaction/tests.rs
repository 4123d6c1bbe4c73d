use std::sync::Arc;
use std::time::{Duration, Instant};

use ErrorCode::*;

use super::coordinator::MAX_PARK_TIME;
use super::operation::{Answer, Command};
use super::record::LoadedState;
use super::state::{LAST_EPOCH, TxnState};
use super::*;
use crate::config::BrokerConfig;
use crate::coordinator::{
    ClusterView, CoordinatorLoader, Now, Operation, ProducerIdAndEpoch, RequestId, StateMachine,
};
use crate::metadata::{Image, OFFSETS_TOPIC};
use crate::partition::producers::TransactionVersion::{self, Bumping, SameEpoch};
use crate::wire::batch::Batch;
use crate::wire::messages::add_partitions_to_txn::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use crate::wire::{ErrorCode, Str, Uuid};

const ID: Str = Str::new_static("id");
const TIMEOUT_MS: i32 = 60_000;
const SPARE: i64 = 8;
const COMMIT: bool = true;
const ABORT: bool = false;

const fn at(epoch: i16) -> ProducerIdAndEpoch {
    ProducerIdAndEpoch { id: 7, epoch }
}

/// A coordinator with a clock and a log, and the id held by `at(0)`.
struct TransactionFixture {
    coordinator: TransactionCoordinator,
    now: Now,
    log: Vec<Batch>,
    answers: Vec<(RequestId, Answer)>,
    requests: usize,
}

impl TransactionFixture {
    fn new() -> Self {
        let now = Now { instant: Instant::now(), unix_ms: 1 << 40 };
        let mut fixture =
            Self { coordinator: start(&[], now), now, log: Vec::new(), answers: Vec::new(), requests: 0 };
        assert_eq!(
            fixture.ask(InitProducerId { spare_id: Option::None, ..init(Option::None) }),
            Err(NO_PRODUCER_ID_YET)
        );
        assert_eq!(fixture.ask(InitProducerId { spare_id: Some(7), ..init(Option::None) }), Ok(at(0)));
        fixture
    }

    fn at_last_epoch() -> Self {
        let mut fixture = Self::new();
        fixture.coordinator.transactions.get_mut(&ID).unwrap().producer = at(LAST_EPOCH);
        fixture
    }

    fn submit(&mut self, command: impl Into<Command>) -> RequestId {
        self.requests += 1;
        self.coordinator.handle(self.now, RequestId(self.requests), command.into());
        RequestId(self.requests)
    }

    fn write(&mut self) {
        while let Some(mut batch) = self.coordinator.take_batch() {
            batch.stamp(self.log.last().map_or(0, |last| last.header.next_offset()), 0);
            self.log.push(batch);
            self.coordinator.output().committed();
        }
    }

    fn answer<O: Operation<StateMachine = TransactionCoordinator>>(
        &mut self,
        request_id: RequestId,
    ) -> Option<O::Output> {
        self.answers.extend(self.coordinator.output().take_answers());
        O::output(self.answers.extract_if(.., |(answered, _)| *answered == request_id).next()?.1)
    }

    fn ask<O: Operation<StateMachine = TransactionCoordinator>>(&mut self, operation: O) -> O::Output {
        let request_id = self.submit(operation);
        self.write();
        self.answer::<O>(request_id).expect("held")
    }

    fn add(&mut self, producer: ProducerIdAndEpoch, partition: i32) -> ErrorCode {
        self.ask(add(producer, partition)).first_code().unwrap()
    }

    fn verify(&mut self, producer: ProducerIdAndEpoch, partition: i32) -> ErrorCode {
        self.ask(AddPartitionsToTxnTransaction { verify_only: true, ..add(producer, partition) })
            .first_code()
            .unwrap()
    }

    /// Returns the markers' producer and outcome.
    fn write_markers(&mut self) -> (ProducerIdAndEpoch, bool) {
        self.write();
        let PendingCompleteTxn { id, marker, .. } = self.coordinator.take_task().expect("no ending");
        self.coordinator.complete(self.now, &id);
        self.write();
        (ProducerIdAndEpoch { id: marker.producer_id, epoch: marker.producer_epoch }, marker.commits)
    }

    fn wait(&mut self, time: Duration) {
        self.now =
            Now { instant: self.now.instant + time, unix_ms: self.now.unix_ms + time.as_millis() as i64 };
        self.coordinator.tick(self.now);
        self.write();
    }

    fn fail_over(&mut self) {
        let next = start(&self.log, self.now);
        assert_eq!(next.transactions, self.coordinator.transactions);
        self.coordinator = next;
    }

    fn state(&self) -> Option<TxnState> {
        self.coordinator.transactions.get(&ID).map(|transaction| transaction.state)
    }
}

fn start(log: &[Batch], now: Now) -> TransactionCoordinator {
    let mut loader = CoordinatorLoader::<LoadedState>::default();
    log.iter().for_each(|batch| loader.replay(&batch.to_bytes()).unwrap());
    let image = Image::default().with_topic("t", Uuid::from_random(1 << 20, 1), 400);
    let image = Arc::new(image.with_topic(OFFSETS_TOPIC, Uuid::from_random(1 << 20, 2), 1));
    let cluster = ClusterView { image, max_batch_bytes: 1024, epoch: log.len() as i32 };
    TransactionCoordinator::start(loader.state, &BrokerConfig::from_pairs(&[]).unwrap(), cluster, now, 0)
}

fn init(expected: Option<ProducerIdAndEpoch>) -> InitProducerId {
    InitProducerId { id: ID, timeout_ms: TIMEOUT_MS, expected, spare_id: Some(SPARE) }
}

fn add(producer: ProducerIdAndEpoch, partition: i32) -> AddPartitionsToTxnTransaction {
    AddPartitionsToTxnTransaction {
        transactional_id: ID,
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        verify_only: false,
        topics: vec![AddPartitionsToTxnTopic { name: "t".into(), partitions: vec![partition] }],
    }
}

fn end(producer: ProducerIdAndEpoch, commits: bool, protocol: TransactionVersion) -> EndTxn {
    EndTxn { id: ID, producer, commits, protocol, spare_id: Some(SPARE) }
}

#[test]
fn neither_an_answer_nor_a_marker_leaves_before_the_decision_has_committed() {
    let mut s = TransactionFixture::new();
    s.add(at(0), 0);
    let request_id = s.submit(end(at(0), COMMIT, SameEpoch));
    assert!(!s.coordinator.has_task());
    assert!(s.coordinator.take_batch().is_some());
    assert!(!s.coordinator.has_task() && s.coordinator.take_task().is_none());
    assert_eq!(s.answer::<EndTxn>(request_id), Option::None);
    s.coordinator.output().committed();
    assert_eq!(s.answer::<EndTxn>(request_id), Some(Ok(at(0))));
    assert_eq!(s.write_markers(), (at(0), COMMIT));
}

/// Such a coordinator may have been replaced, and be asked about the transaction after the last that it knows.
#[test]
fn a_coordinator_that_cannot_commit_confirms_no_retry_and_refuses_no_producer() {
    let mut s = TransactionFixture::new();
    s.add(at(0), 0);
    let added_again = s.submit(add(at(0), 0));
    assert!(s.answer::<AddPartitionsToTxnTransaction>(added_again).is_none());
    s.ask(end(at(0), COMMIT, SameEpoch)).unwrap();

    let parked = s.submit(end(at(0), COMMIT, SameEpoch));
    s.coordinator.tick(Now { instant: s.now.instant + MAX_PARK_TIME, ..s.now });
    let unknown = s.submit(EndTxn { id: "of the successor".into(), ..end(at(0), COMMIT, SameEpoch) });
    assert_eq!([parked, unknown].map(|it| s.answer::<EndTxn>(it)), [Option::None; 2]);
    s.write_markers();
    let refusals = [ConcurrentTransactions, InvalidProducerIdMapping].map(|code| Some(Err(code)));
    assert_eq!([parked, unknown].map(|it| s.answer::<EndTxn>(it)), refusals);

    for (commits, outcome) in [(COMMIT, Ok(at(0))), (ABORT, Err(InvalidTxnState))] {
        let request_id = s.submit(end(at(0), commits, SameEpoch));
        assert_eq!(s.answer::<EndTxn>(request_id), Option::None);
        s.write();
        assert_eq!(s.answer::<EndTxn>(request_id), Some(outcome));
    }
    s.fail_over();
}

#[test]
fn many_additions_share_one_record() {
    let mut s = TransactionFixture::new();
    (0..50).for_each(|partition| _ = s.submit(add(at(0), partition)));
    s.write();
    assert_eq!(s.log.iter().map(|batch| batch.header.record_count).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn the_old_protocol_knows_a_retry_by_its_outcome() {
    let mut s = TransactionFixture::new();
    assert_eq!([COMMIT, ABORT].map(|it| s.ask(end(at(0), it, SameEpoch))), [Err(InvalidTxnState); 2]);
    s.add(at(0), 0);
    assert_eq!(s.ask(end(at(0), COMMIT, SameEpoch)), Ok(at(0)));
    assert_eq!(s.ask(end(at(0), ABORT, SameEpoch)), Err(InvalidTxnState));
    let retry = s.submit(end(at(0), COMMIT, SameEpoch));
    s.wait(MAX_PARK_TIME);
    assert_eq!(s.answer::<EndTxn>(retry), Some(Err(ConcurrentTransactions)));
    s.write_markers();
    assert_eq!([COMMIT, ABORT].map(|it| s.ask(end(at(0), it, SameEpoch))), [Ok(at(0)), Err(InvalidTxnState)]);
}

#[test]
fn in_the_new_protocol_a_late_end_cannot_end_the_next_transaction() {
    let mut s = TransactionFixture::new();
    s.add(at(0), 0);
    assert_eq!(s.ask(end(at(0), COMMIT, Bumping)), Ok(at(1)));
    assert_eq!(s.write_markers(), (at(1), COMMIT));
    s.fail_over();
    assert_eq!([COMMIT, ABORT].map(|it| s.ask(end(at(0), it, Bumping))), [Ok(at(1)), Err(InvalidTxnState)]);
    assert_eq!(s.ask(end(at(1), COMMIT, Bumping)), Err(InvalidTxnState));
    assert_eq!([s.add(at(0), 0), s.add(at(1), 0)], [ProducerFenced, None]);
    assert_eq!(s.ask(end(at(0), COMMIT, Bumping)), Err(ProducerFenced));
    assert_eq!(s.state(), Some(TxnState::Ongoing));
}

#[test]
fn the_new_protocol_may_abort_what_never_began() {
    let mut s = TransactionFixture::new();
    assert_eq!(s.ask(end(at(0), ABORT, Bumping)), Ok(at(1)));
    assert_eq!(s.write_markers(), (at(1), ABORT));
    assert_eq!(s.ask(end(at(1), ABORT, Bumping)), Ok(at(2)));
}

#[test]
fn the_next_transaction_waits_for_the_markers_of_the_last() {
    let mut s = TransactionFixture::new();
    s.add(at(0), 0);
    s.ask(end(at(0), COMMIT, Bumping)).unwrap();
    let next = s.submit(add(at(1), 1));
    s.write();
    assert_eq!(s.answer::<AddPartitionsToTxnTransaction>(next), Option::None);
    s.write_markers();
    assert_eq!(s.answer::<AddPartitionsToTxnTransaction>(next).unwrap().first_code(), Some(None));
    assert_eq!([0, 1].map(|partition| s.verify(at(1), partition)), [TransactionAbortable, None]);
}

#[test]
fn a_new_producer_aborts_and_fences_the_old() {
    let mut s = TransactionFixture::new();
    s.add(at(0), 0);
    let newcomer = s.submit(init(Option::None));
    assert_eq!(s.write_markers(), (at(1), ABORT));
    assert_eq!(s.answer::<InitProducerId>(newcomer), Some(Ok(at(2))));
    for zombie in [at(0), at(1)] {
        assert_eq!(s.ask(init(Some(zombie))), Err(ProducerFenced));
        assert_eq!([SameEpoch, Bumping].map(|it| s.ask(end(zombie, ABORT, it))), [Err(ProducerFenced); 2]);
    }
    assert_eq!(s.add(ProducerIdAndEpoch { id: 9, epoch: 2 }, 0), InvalidProducerIdMapping);
}

#[test]
fn a_zombie_cannot_abort_its_successors_transaction() {
    let mut s = TransactionFixture::new();
    s.ask(init(Option::None)).unwrap();
    s.add(at(1), 0);
    assert_eq!(s.ask(init(Some(at(0)))), Err(ProducerFenced));
    assert_eq!(s.state(), Some(TxnState::Ongoing));
}

#[test]
fn a_retried_init_gets_the_same_answer_from_the_next_coordinator_too() {
    let mut s = TransactionFixture::new();
    assert_eq!(s.ask(init(Some(at(0)))), Ok(at(1)));
    s.fail_over();
    assert_eq!(s.ask(init(Some(at(0)))), Ok(at(1)));
    assert_eq!(s.ask(init(Some(at(1)))), Ok(at(2)));
}

#[test]
fn a_new_coordinator_sends_the_markers_again_under_its_own_epoch() {
    let mut s = TransactionFixture::new();
    s.add(at(0), 3);
    s.ask(end(at(0), COMMIT, SameEpoch)).unwrap();
    s.fail_over();
    let PendingCompleteTxn { marker, partitions, .. } = s.coordinator.take_task().unwrap();
    assert_eq!((marker.commits, marker.coordinator_epoch), (COMMIT, 3));
    assert_eq!(partitions, [("t".into(), [3].into())].into());
}

#[test]
fn a_transaction_times_out_from_its_start_and_then_its_id_expires() {
    let (mut s, half) = (TransactionFixture::new(), Duration::from_millis(TIMEOUT_MS as u64 / 2));
    s.add(at(0), 0);
    s.wait(half);
    s.add(at(0), 1);
    s.fail_over();
    s.wait(half - Duration::from_millis(1));
    assert_eq!(s.state(), Some(TxnState::Ongoing));
    s.wait(Duration::from_millis(1));
    assert_eq!(s.write_markers(), (at(1), ABORT));
    assert_eq!(
        [SameEpoch, Bumping].map(|it| s.ask(end(at(0), COMMIT, it))),
        [Err(ProducerFenced), Err(InvalidTxnState)]
    );
    s.wait(Duration::from_secs(7 * 24 * 3600));
    s.fail_over();
    assert_eq!((s.state(), s.add(at(1), 0)), (Option::None, InvalidProducerIdMapping));
}

#[test]
fn the_last_epoch_ends_in_a_new_producer_id() {
    let (mut s, next) = (TransactionFixture::at_last_epoch(), ProducerIdAndEpoch { id: SPARE, epoch: 0 });
    s.add(at(LAST_EPOCH), 0);
    let commit = end(at(LAST_EPOCH), COMMIT, Bumping);
    assert_eq!(s.ask(EndTxn { spare_id: Option::None, ..commit.clone() }), Err(NO_PRODUCER_ID_YET));
    assert_eq!(s.ask(commit.clone()), Ok(next));
    s.fail_over();
    let early = s.submit(add(next, 0));
    s.wait(MAX_PARK_TIME);
    assert_eq!(
        s.answer::<AddPartitionsToTxnTransaction>(early).unwrap().first_code(),
        Some(ConcurrentTransactions)
    );
    assert_eq!(s.write_markers(), (at(i16::MAX), COMMIT));
    assert_eq!(s.ask(commit), Ok(next));
    assert_eq!(s.add(next, 0), None);
}

#[test]
fn fencing_or_a_bump_at_the_last_epoch_does_too() {
    let next = Ok(ProducerIdAndEpoch { id: SPARE, epoch: 0 });
    let timed_out = || {
        let mut s = TransactionFixture::at_last_epoch();
        s.add(at(LAST_EPOCH), 0);
        s.wait(Duration::from_secs(60));
        assert_eq!(s.write_markers(), (at(i16::MAX), ABORT));
        assert_eq!(s.add(at(i16::MAX), 0), ProducerFenced);
        s
    };
    assert_eq!(timed_out().ask(init(Option::None)), next);
    assert_eq!(timed_out().ask(end(at(LAST_EPOCH), ABORT, Bumping)), next);
    for mut s in [timed_out(), TransactionFixture::at_last_epoch()] {
        assert_eq!([(); 2].map(|()| s.ask(init(Some(at(LAST_EPOCH))))), [next; 2]);
    }
}

#[test]
fn limits_are_kept() {
    let mut s = TransactionFixture::new();
    for timeout_ms in [0, 900_001] {
        assert_eq!(
            s.ask(InitProducerId { timeout_ms, ..init(Option::None) }),
            Err(InvalidTransactionTimeout)
        );
    }
    assert_eq!(s.add(at(0), 400), UnknownTopicOrPartition);
    assert!((0..400).any(|partition| s.add(at(0), partition) == UnknownServerError));
    s.ask(end(at(0), COMMIT, Bumping)).unwrap();
    assert!(s.log.iter().all(|batch| batch.header.size() <= 1024));
}

#[test]
fn a_fenced_producer_does_not_take_an_old_clients_ending_for_its_own() {
    let mut s = TransactionFixture::new();
    assert_eq!(s.ask(init(Option::None)), Ok(at(1)));
    s.add(at(1), 0);
    assert_eq!(s.ask(end(at(1), ABORT, SameEpoch)), Ok(at(1)));
    s.write_markers();
    assert_eq!(s.ask(end(at(0), ABORT, Bumping)), Err(ProducerFenced));
}

#[test]
fn offsets_are_awaited_from_the_adding_of_a_group_until_it_verifies_them_or_the_transaction_ends() {
    let mut s = TransactionFixture::new();
    let awaits_after = |s: &mut TransactionFixture, topic: &'static str, verify_only| {
        let topics = vec![AddPartitionsToTxnTopic { name: topic.into(), partitions: vec![0] }];
        s.ask(AddPartitionsToTxnTransaction { verify_only, topics, ..add(at(0), 0) });
        s.ask(AwaitsOffsets { id: ID })
    };
    assert!(awaits_after(&mut s, OFFSETS_TOPIC, false));
    assert!(awaits_after(&mut s, "t", true));
    assert!(!awaits_after(&mut s, OFFSETS_TOPIC, true));
    assert!(!awaits_after(&mut s, "t", false));
    assert!(awaits_after(&mut s, OFFSETS_TOPIC, false));
    s.ask(end(at(0), ABORT, SameEpoch)).unwrap();
    assert!(!s.ask(AwaitsOffsets { id: ID }));
}
