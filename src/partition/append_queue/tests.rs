//! A queue whose steps are taken by hand, on a simulated disk.

use std::sync::Arc;

use super::*;
use crate::config::TopicConfig;
use crate::log::{LogConfig, LogDirs, PartitionName, ReplicatedBatches};
use crate::partition::producers::{EarlierBatches, TransactionVersion};
use crate::partition::{Acks, LeaderAndIsr, ProducerStateLoader};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::Uuid;
use crate::wire::batch::{Batch, BatchBuilder, Compression};

const EPOCH: i32 = 3;

/// Everybody who waits is a name.
struct Named;

impl Waiters for Named {
    type Writer = &'static str;
    type Validation = Batch;
    type Fetcher = &'static str;
    type Barrier = &'static str;
}

impl Writer for &'static str {
    type Verification = ();

    fn acks(&self) -> Acks {
        Acks::Leader
    }

    fn earlier_batches(&self) -> EarlierBatches {
        EarlierBatches::default()
    }

    fn verification(&self) -> Option<()> {
        (*self != "anonymous").then_some(())
    }
}

struct Scene {
    queue: AppendQueue<Named>,
    replica: Replica,
    conditions: AppendConditions,
}

impl Scene {
    /// A segment has room for two batches.
    fn follower() -> Self {
        let disk: Arc<dyn Disk> = SimDisk::new(0);
        let id = Uuid::from_random(1, 1);
        let dirs =
            LogDirs::open(&disk, &["/data".into()], &[], "/data".as_ref(), 1, None, || id).unwrap().dirs;
        let name = PartitionName { topic: "t".into(), index: 0 };
        let segment_bytes = 2 * plain().header.size() as u64;
        let config = LogConfig { segment_bytes, ..LogConfig::of(&TopicConfig::default(), 0) };
        let log = dirs[0].open_log(&name, id, config, &mut ProducerStateLoader::new(0), 0).unwrap();
        let mut replica = Replica::new(log, Default::default(), 0);
        replica.make_follower(EPOCH);
        Self { queue: AppendQueue::default(), replica, conditions: AppendConditions::default() }
    }

    fn leader() -> Self {
        let mut scene = Self::follower();
        scene.replica.make_leader(&LeaderAndIsr {
            leader_epoch: EPOCH,
            partition_epoch: 0,
            min_isr: 1,
            syncs_alone: false,
            is_recovering: false,
            followers: Default::default(),
        });
        scene
    }

    /// A leader with a batch in its log, and room for many more.
    fn roomy() -> Self {
        let mut scene = Self::leader();
        scene.replica.log.reconfigure(LogConfig::of(&TopicConfig::default(), 0));
        scene.produce("earlier", plain());
        scene.run();
        scene
    }

    fn produce(&mut self, writer: &'static str, batch: Batch) {
        self.queue.push_back(QueueEntry::produced(batch, AppendOrigin::Client, writer));
    }

    /// Batches of one record each, fetched from where the log ends now.
    fn replicate(
        &mut self,
        fetcher: &'static str,
        offsets: &[i64],
        leader_offsets: Option<PartitionOffsets>,
    ) {
        let stamped = offsets.iter().flat_map(|&offset| {
            let mut batch = plain();
            batch.stamp(offset, EPOCH);
            batch.to_bytes()
        });
        let batches = ReplicatedBatches::check(stamped.collect(), EPOCH).unwrap();
        self.queue.push_back(QueueEntry::replicated(
            batches,
            self.replica.fetch_position(),
            leader_offsets,
            fetcher,
        ));
    }

    fn next(&mut self) -> Option<AppendStep<Named>> {
        self.queue.next(Ok(&mut self.replica), &self.conditions)
    }

    /// Takes every step, and tells what each was.
    fn run(&mut self) -> Vec<String> {
        let mut transcript = Vec::new();
        while let Some(step) = self.next() {
            match step {
                AppendStep::Write(write) => {
                    transcript.push("write".into());
                    transcript.extend(self.write(write));
                }
                AppendStep::Roll { base } => {
                    let log = &mut self.replica.log;
                    let base = base.unwrap_or(log.end_offset().0);
                    let rolled = log.roll_to(base).unwrap().run();
                    log.rolled(rolled).unwrap();
                    transcript.push(format!("roll to {base}"));
                }
                AppendStep::Validate(batch, origin, writer) => {
                    transcript.push(format!("validate {writer}"));
                    self.queue.push_front(QueueEntry::produced(batch, origin, writer));
                }
                AppendStep::Verify { producer_id, .. } => transcript.push(format!("verify {producer_id}")),
                AppendStep::Barrier(name) => transcript.push(name.into()),
                AppendStep::Finish(finished) => transcript.push(describe(finished)),
            }
        }
        transcript
    }

    fn write(&mut self, write: PendingWrite) -> Vec<String> {
        self.queue
            .written(Ok(&mut self.replica), write.run(), &self.conditions)
            .into_iter()
            .map(describe)
            .collect()
    }
}

fn describe(finished: FinishedAppend<Named>) -> String {
    let (name, outcome) = match finished {
        FinishedAppend::Produced { writer, outcome, .. } => {
            (writer.unwrap_or("nobody"), outcome.map(|info| format!("at {}", info.base_offset)))
        }
        FinishedAppend::Replicated { fetcher, outcome, start } => {
            (fetcher, outcome.map(|()| format!("start {:?}", start.unwrap())))
        }
    };
    format!("{name}: {}", outcome.unwrap_or_else(|failure| format!("{failure:?}")))
}

fn finish(mut builder: BatchBuilder) -> Batch {
    builder.push(0, None, Some(b"value"));
    builder.finish()
}

fn plain() -> Batch {
    finish(BatchBuilder::new(Compression::None))
}

fn transactional(producer_id: i64, epoch: i16, sequence: i32) -> Batch {
    finish(BatchBuilder::new(Compression::None).transactional(producer_id, epoch).producer(
        producer_id,
        epoch,
        sequence,
    ))
}

const VERIFIED: Option<AppendOrigin> = Some(AppendOrigin::Verified(TransactionVersion::SameEpoch));

#[test]
fn entries_keep_their_order_across_validations_rolls_and_barriers() {
    let mut scene = Scene::leader();
    scene.queue.push_back(QueueEntry::Validate(plain(), AppendOrigin::Client, "a"));
    scene.produce("b", plain());
    scene.queue.push_back(QueueEntry::Barrier("barrier"));
    scene.produce("c", plain());
    assert_eq!(
        scene.run(),
        ["validate a", "write", "a: at 0", "write", "b: at 1", "barrier", "roll to 2", "write", "c: at 2"]
    );
    assert!(!scene.queue.is_busy());
}

#[test]
fn a_failed_roll_fails_only_the_entry_that_needed_it() {
    let mut scene = Scene::leader();
    ["a", "b"].into_iter().for_each(|writer| scene.produce(writer, plain()));
    scene.run();
    scene.queue.push_back(QueueEntry::Roll);
    ["c", "d"].into_iter().for_each(|writer| scene.produce(writer, plain()));
    let failed = [(); 2].map(|()| {
        assert!(matches!(scene.next(), Some(AppendStep::Roll { base: None })));
        scene.queue.roll_failed(Some(&mut scene.replica), ErrorCode::KafkaStorageError).map(describe)
    });
    assert_eq!(failed, [None, Some("c: Rejected(KafkaStorageError)".into())]);
    assert_eq!(scene.run(), ["roll to 2", "write", "d: at 2"]);
}

#[test]
fn a_followers_run_takes_one_write_for_each_segment() {
    let mut scene = Scene::follower();
    scene.replicate(
        "f",
        &[0, 1, 5],
        Some(PartitionOffsets { log_start: 1, last_stable: 9, high_watermark: 9 }),
    );
    assert_eq!(scene.run(), ["write", "roll to 5", "write", "f: start Moved"]);
    assert_eq!(scene.replica.offsets(), PartitionOffsets { log_start: 1, last_stable: 6, high_watermark: 6 });
}

#[test]
fn a_run_that_fails_half_way_still_takes_on_its_leaders_offsets() {
    let mut scene = Scene::follower();
    scene.replicate(
        "f",
        &[0, 1, 5],
        Some(PartitionOffsets { log_start: 1, last_stable: 9, high_watermark: 9 }),
    );
    let Some(AppendStep::Write(write)) = scene.next() else { panic!("no write") };
    assert!(scene.write(write).is_empty());
    assert!(matches!(scene.next(), Some(AppendStep::Roll { base: Some(5) })));
    let finished = scene.queue.roll_failed(Some(&mut scene.replica), ErrorCode::KafkaStorageError);
    assert!(matches!(
        finished,
        Some(FinishedAppend::Replicated { outcome: Err(_), start: Some(StartOffsetChange::Moved), .. })
    ));
    assert_eq!(scene.replica.offsets(), PartitionOffsets { log_start: 1, last_stable: 2, high_watermark: 2 });
}

#[test]
fn a_run_is_dropped_if_a_write_or_an_election_came_before_its_turn() {
    let mut scene = Scene::follower();
    scene.replicate("first", &[0], None);
    scene.replicate("again", &[0], None);
    assert_eq!(scene.run(), ["write", "first: start Unchanged", "again: Rejected(NotLeaderOrFollower)"]);
    scene.replicate("late", &[1], None);
    scene.replica.make_follower(EPOCH + 1);
    assert_eq!(scene.run(), ["late: Rejected(NotLeaderOrFollower)"]);
}

#[test]
fn a_verification_holds_back_only_its_own_producer() {
    let mut scene = Scene::leader();
    scene.produce("first", transactional(7, 0, 0));
    scene.produce("other", plain());
    scene.produce("second", transactional(7, 0, 1));
    assert_eq!(scene.run(), ["verify 7", "write", "other: at 0"]);
    scene.queue.push_back(QueueEntry::Barrier("marker"));
    assert!(scene.queue.verified(7, 0, VERIFIED).is_empty());
    assert_eq!(scene.run(), ["write", "first: at 1", "roll to 2", "write", "second: at 2", "marker"]);
}

#[test]
fn a_coordinators_answer_holds_for_one_producer_epoch() {
    for (answer, refused) in [(None, &["a", "b"][..]), (VERIFIED, &[])] {
        let mut scene = Scene::leader();
        scene.produce("a", transactional(7, 0, 0));
        scene.produce("b", transactional(7, 0, 1));
        scene.produce("bumped", transactional(7, 1, 0));
        assert_eq!(scene.run(), ["verify 7"]);
        assert_eq!(scene.queue.verified(7, 0, answer), refused);
        assert_eq!(scene.run().last().unwrap(), "verify 7");
    }
}

#[test]
fn a_transactions_batch_needs_a_transactional_id() {
    let mut scene = Scene::leader();
    scene.produce("anonymous", transactional(7, 0, 0));
    assert_eq!(scene.run(), ["anonymous: Rejected(TransactionalIdAuthorizationFailed)"]);
}

#[test]
fn giving_up_on_a_disk_answers_each_writer_once_and_still_accounts_for_the_write() {
    let mut scene = Scene::leader();
    scene.produce("in flight", plain());
    scene.queue.push_back(QueueEntry::Barrier("barrier"));
    scene.queue.push_back(QueueEntry::Validate(plain(), AppendOrigin::Client, "validating"));
    scene.produce("queued", plain());
    let Some(AppendStep::Write(write)) = scene.next() else { panic!("no write") };
    assert_eq!(scene.queue.take_writers(), ["in flight", "validating", "queued"]);
    assert_eq!(scene.write(write), ["nobody: at 0"]);

    scene.conditions.is_disk_stalled = true;
    scene.produce("later", plain());
    assert_eq!(scene.run(), ["barrier", "later: Rejected(KafkaStorageError)"]);
    assert_eq!(scene.replica.log.end_offset().0, 1);
}

#[test]
fn only_coordinators_write_out_of_a_full_disks_reserve() {
    let mut scene = Scene::leader();
    scene.replica.log.dir().mark_full();
    scene.produce("client", plain());
    assert_eq!(scene.run(), ["client: Rejected(KafkaStorageError)"]);
    scene.conditions.is_internal = true;
    scene.produce("coordinator", plain());
    assert_eq!(scene.run(), ["write", "coordinator: at 0"]);
}

fn idempotent(producer_id: i64, epoch: i16, sequence: i32) -> Batch {
    finish(BatchBuilder::new(Compression::None).producer(producer_id, epoch, sequence))
}

#[test]
fn queued_batches_share_a_write_up_to_a_barrier() {
    let mut scene = Scene::roomy();
    scene.produce("a", idempotent(7, 0, 0));
    scene.produce("b", plain());
    scene.produce("c", idempotent(8, 0, 0));
    scene.produce("d", idempotent(7, 0, 1));
    scene.queue.push_back(QueueEntry::Barrier("barrier"));
    scene.produce("e", plain());
    assert_eq!(
        scene.run(),
        ["write", "a: at 1", "b: at 2", "c: at 3", "d: at 4", "barrier", "write", "e: at 5"]
    );
}

#[test]
fn a_joined_batch_gets_the_answer_that_it_would_have_had_alone() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut any_batch = || match rng.u8(..10) {
            0 => plain(),
            1 => transactional(rng.i64(7..9), 0, rng.i32(0..3)),
            kind => idempotent(rng.i64(7..9), (kind == 2).into(), rng.i32(0..3)),
        };
        let [mut joined, mut alone] = [Scene::roomy(), Scene::roomy()];
        let mut expected = Vec::new();
        for batch in [(); 12].map(|()| any_batch()) {
            joined.produce("batch", batch.clone());
            alone.produce("batch", batch);
            expected.extend(alone.run());
        }
        let answers = |mut steps: Vec<String>| {
            steps.retain(|step| step != "write");
            steps
        };
        assert_eq!(answers(joined.run()), answers(expected), "seed {seed}");
        assert_eq!(joined.replica.producers, alone.replica.producers, "seed {seed}");
    }
}

#[test]
fn a_failed_write_fails_all_its_batches_and_their_retries_are_no_duplicates() {
    let mut scene = Scene::roomy();
    let send = |scene: &mut Scene| {
        scene.produce("a", idempotent(7, 0, 0));
        scene.produce("b", idempotent(7, 0, 1));
    };
    send(&mut scene);
    let Some(AppendStep::Write(write)) = scene.next() else { panic!("no write") };
    let failed = CompletedWrite { outcome: Err(io::ErrorKind::StorageFull.into()), ..write.run() };
    let finished = scene.queue.written(Ok(&mut scene.replica), failed, &scene.conditions);
    assert_eq!(
        finished.into_iter().map(describe).collect::<Vec<_>>(),
        ["a: Io(Kind(StorageFull))", "b: Rejected(KafkaStorageError)"]
    );
    send(&mut scene);
    assert_eq!(scene.run(), ["write", "a: at 1", "b: at 2"]);
}
