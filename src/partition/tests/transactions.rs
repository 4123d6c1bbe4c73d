//! Transactions in a real log, as a reader of committed records sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fastrand::Rng;

use super::*;
use crate::log::cleaner::{CleanerStep, CleaningContext};
use crate::log::{AppendError, Flush};
use crate::partition::producers::TransactionVersion;
use crate::wire::batch::{Marker, batches};

const COMMITTED: FetchClient = FetchClient::Consumer { needs_leader: true, read_committed: true };
pub(super) const HOME: &str = "/data/t-0";
const RETENTION_MS: i64 = 100;
pub(super) const BUMPING: AppendOrigin = AppendOrigin::Verified(TransactionVersion::Bumping);

pub(super) struct Rig {
    pub disk: Arc<SimDisk>,
    pub replica: Replica,
    now_ms: i64,
}

pub(super) fn open(disk: &Arc<SimDisk>) -> Option<Replica> {
    let (id, paths) = (Uuid::from_random(1 << 20, 1), [PathBuf::from("/data")]);
    let dir =
        LogDirs::open(&(disk.clone() as _), &paths, &[], &paths[0], 1, None, || id).ok()?.dirs.remove(0);
    let config = LogConfig { segment_bytes: 600, ..LogConfig::of(&TopicConfig::default(), 0) };
    let mut restored = ProducerStateLoader::new(0);
    let log =
        dir.open_log(&PartitionName { topic: "t".into(), index: 0 }, id, config, &mut restored, 0).ok()?;
    let high_watermark = log.checkpointed_high_watermark();
    let mut replica = Replica::new(log, restored.producers, high_watermark);
    replica.make_leader(&leader_and_isr(0, true));
    replica.replicate();
    Some(replica)
}

pub(super) fn record(id: i64, epoch: i16, sequence: i32, key: u8, value: u8) -> Batch {
    let mut builder =
        BatchBuilder::new(Compression::None).transactional(id, epoch).producer(id, epoch, sequence);
    builder.push(0, Some(&[key]), Some(&[value]));
    builder.finish()
}

pub(super) fn marker(producer_id: i64, producer_epoch: i16, commits: bool) -> Marker {
    Marker { producer_id, producer_epoch, coordinator_epoch: 5, commits }
}

impl Rig {
    pub fn new(seed: u64) -> Self {
        let disk = SimDisk::new(seed);
        Self { replica: open(&disk).unwrap(), disk, now_ms: 0 }
    }

    pub fn append(&mut self, mut batch: Batch, origin: AppendOrigin) -> Result<i64, AppendRejection> {
        loop {
            match self.replica.prepare_append(
                &mut batch,
                origin,
                EarlierBatches::Unknown,
                Acks::All,
                None,
                self.now_ms,
            ) {
                Err(AppendRejection::Log(AppendError::NeedsRoll)) => self.seal(),
                Ok(None) => break,
                other => return other.map(|duplicate| duplicate.unwrap().base_offset),
            }
        }
        self.replica.log.tail().write([&batch]).unwrap();
        Ok(self.replica.appended_as_leader(&batch, Acks::All, None, self.now_ms).base_offset)
    }

    pub fn mark(&mut self, marker: Marker, protocol: TransactionVersion) -> Result<i64, AppendRejection> {
        self.append(marker.to_batch(0), AppendOrigin::Marker(protocol))
    }

    pub fn seal(&mut self) {
        let Replica { log, producers, .. } = &mut self.replica;
        log.roll().into_iter().for_each(|roll| log.rolled(roll.run()).unwrap());
        let flush = Vec::from_iter(log.flush(|| producers.to_snapshot()));
        Flush::run_all(log.dir(), flush).into_iter().for_each(|flushed| log.flushed(flushed).unwrap());
    }

    /// Without the newest `lost` snapshots.
    pub fn restart(&mut self, lost: usize) {
        self.disk.restart();
        let home = Path::new(HOME);
        let names = self.disk.list(home).unwrap().into_iter().map(|entry| entry.name);
        let snapshots: BTreeSet<_> = names.filter(|name| name.ends_with(".snapshot")).collect();
        snapshots.iter().rev().take(lost).for_each(|name| self.disk.remove_file(&home.join(name)).unwrap());
        self.replica = open(&self.disk).unwrap();
    }

    fn clean(&mut self) {
        self.replica.replicate();
        self.seal();
        self.try_to_clean().unwrap();
    }

    pub fn try_to_clean(&mut self) -> std::io::Result<()> {
        let mut topic = TopicConfig::from_pairs(&[("cleanup.policy", "compact")]);
        (topic.min_cleanable_dirty_ratio, topic.delete_retention_ms) = (0.0, RETENTION_MS);
        let committed = self.replica.offsets().last_stable;
        let terms = CleaningContext { topic: &topic, committed, replicated: i64::MAX, now_ms: self.now_ms };
        let Replica { log, producers, .. } = &mut self.replica;
        let Some(mut pass) = log.begin_pass(terms, producers.active_producers(), 1 << 16, [1, 2]) else {
            return Ok(());
        };
        let report = loop {
            match pass.step(300)? {
                CleanerStep::Working => {}
                CleanerStep::Swapped(swapped) => log.swapped(*swapped),
                CleanerStep::Done(report) => break report,
            }
        };
        log.end_pass(Some(&report), self.now_ms);
        self.replica.forget_compacted_txns();
        Ok(())
    }

    /// Reads as Java's consumer does. Returns the records that it passes on, and how many markers it met.
    pub fn consume(&self, max_bytes: usize) -> (Vec<(u8, u8)>, usize) {
        let (mut offset, mut seen, mut markers) = (self.replica.offsets().log_start, Vec::new(), 0);
        loop {
            let report = match self.replica.read(COMMITTED, offset, max_bytes, WatchStatus::Expired, 0) {
                ReplicaRead::Done(report) => report,
                ReplicaRead::Cold(lookup) => lookup.run().unwrap(),
            };
            let ReadResult::Read(FetchData { records: Some(run), mut aborted, .. }) = report else {
                return (seen, markers);
            };
            let (mut bytes, mut skipping) = (vec![0; run.region.len], BTreeSet::new());
            run.region.file.read_at(run.region.position, &mut bytes).unwrap();
            for batch in batches(&bytes).flatten() {
                let header = batch.header;
                offset = header.next_offset();
                skipping.extend(
                    aborted
                        .extract_if(.., |abort| abort.first_offset < offset)
                        .map(|abort| abort.producer_id),
                );
                if let Some(marker) = Marker::read(batch) {
                    markers += 1;
                    skipping.retain(|&id| marker.commits || id != marker.producer_id);
                } else if let (false, Some(abort)) =
                    (skipping.contains(&header.producer_id), batch.records().next_record().unwrap())
                {
                    seen.push((abort.key.unwrap()[0], abort.value.unwrap()[0]));
                }
            }
        }
    }
}

fn is_refused(outcome: Result<i64, AppendRejection>, expected: ErrorCode) -> bool {
    matches!(outcome, Err(AppendRejection::Rejected(code)) if code == expected)
}

#[test]
fn readers_wait_for_the_first_open_transaction_and_for_its_marker_to_commit() {
    let mut rig = Rig::new(0);
    rig.append(record(1, 0, 0, 1, 1), BUMPING).unwrap();
    rig.append(record(2, 0, 0, 2, 2), BUMPING).unwrap();
    rig.mark(marker(2, 1, true), TransactionVersion::Bumping).unwrap();
    rig.replica.replicate();
    rig.mark(marker(1, 1, false), TransactionVersion::Bumping).unwrap();
    assert_eq!(rig.replica.offsets(), PartitionOffsets { log_start: 0, last_stable: 0, high_watermark: 3 });
    rig.replica.replicate();
    assert_eq!((rig.replica.offsets().last_stable, rig.consume(1).0), (4, vec![(2, 2)]));
}

#[test]
fn only_a_verified_batch_opens_a_transaction() {
    let (mut rig, verified) = (Rig::new(0), AppendOrigin::Verified(TransactionVersion::SameEpoch));
    assert!(matches!(
        rig.append(record(1, 0, 0, 1, 1), AppendOrigin::Client),
        Err(AppendRejection::Unverified)
    ));
    rig.append(record(1, 0, 0, 1, 1), verified).unwrap();
    rig.append(record(1, 0, 1, 1, 1), AppendOrigin::Client).unwrap();
    assert!(is_refused(rig.append(batch(2), AppendOrigin::Client), ErrorCode::InvalidTxnState));
    rig.mark(marker(1, 0, false), TransactionVersion::SameEpoch).unwrap();
    assert!(matches!(
        rig.append(record(1, 0, 2, 1, 1), AppendOrigin::Client),
        Err(AppendRejection::Unverified)
    ));
    // A marker in the same epoch does not restart the sequence.
    assert!(is_refused(rig.append(record(1, 0, 3, 1, 1), verified), ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(rig.append(record(1, 0, 2, 1, 1), verified).unwrap(), 3);
    assert!(is_refused(rig.append(record(2, 0, 1, 1, 1), BUMPING), ErrorCode::OutOfOrderSequenceNumber));
}

#[test]
fn a_late_marker_ends_nothing() {
    let (mut rig, first) = (Rig::new(0), marker(1, 1, true));
    rig.append(record(1, 0, 0, 1, 1), BUMPING).unwrap();
    rig.mark(first, TransactionVersion::Bumping).unwrap();
    rig.mark(first, TransactionVersion::Bumping).unwrap();
    assert!(is_refused(
        rig.append(record(1, 0, 1, 1, 1), AppendOrigin::Client),
        ErrorCode::InvalidProducerEpoch
    ));
    rig.append(record(1, 1, 0, 1, 2), BUMPING).unwrap();
    rig.seal();
    rig.restart(0);
    assert!(is_refused(rig.mark(first, TransactionVersion::Bumping), ErrorCode::InvalidProducerEpoch));
    let deposed = Marker { coordinator_epoch: 4, ..marker(1, 2, true) };
    assert!(is_refused(
        rig.mark(deposed, TransactionVersion::Bumping),
        ErrorCode::TransactionCoordinatorFenced
    ));
    rig.replica.producers.expire(0, i64::MAX, 1);
    assert_eq!(rig.replica.producers.describe()[0].current_txn_start_offset, 3);
}

#[test]
fn a_read_lists_a_bounded_number_of_aborts() {
    let mut rig = Rig::new(0);
    rig.replica.log.reconfigure(LogConfig::of(&TopicConfig::default(), 0));
    for epoch in 0..600 {
        rig.append(record(1, epoch, 0, 1, 1), BUMPING).unwrap();
        rig.mark(marker(1, epoch + 1, epoch == 599), TransactionVersion::Bumping).unwrap();
    }
    rig.replica.replicate();
    let overlap = rig.replica.log.collect_aborted_txns(0, 1200).ok().unwrap();
    assert_eq!((overlap.end, overlap.aborts.len()), (513, 257));
    assert_eq!(rig.consume(1 << 20), (vec![(1, 1)], 600));
}

#[test]
fn through_compaction_and_lost_snapshots_a_reader_sees_the_latest_committed_values() {
    for seed in 0..40 {
        let (mut rig, mut rng) = (Rig::new(seed), Rng::with_seed(seed));
        // For each producer, its epoch and its open transaction. By offset, the committed records.
        let mut producers = [(); 3].map(|()| (0, Vec::new()));
        let mut committed = BTreeMap::new();
        for step in 0..=150 {
            let id = rng.usize(..3);
            let (epoch, open) = &mut producers[id];
            match rng.u8(..16) {
                0..8 => {
                    let (key, sequence) = (rng.u8(..4), open.len() as i32);
                    open.push((
                        rig.append(record(id as i64, *epoch, sequence, key, step), BUMPING).unwrap(),
                        (key, step),
                    ));
                }
                kind @ 8..13 => {
                    *epoch += 1;
                    rig.mark(marker(id as i64, *epoch, kind < 11), TransactionVersion::Bumping).unwrap();
                    committed.extend(open.drain(..).filter(|_| kind < 11));
                }
                13 => rig.restart(rng.usize(..4)),
                _ => {
                    rig.now_ms += RETENTION_MS;
                    rig.clean();
                }
            }
            rig.replica.replicate();
            let first_open =
                producers.iter().filter_map(|(_, open)| open.first().map(|&(offset, _)| offset)).min();
            let stable = first_open.unwrap_or(rig.replica.log.end_offset().0);
            assert_eq!(rig.replica.offsets().last_stable, stable, "seed {seed}, step {step}");
            let expected: Vec<_> = committed.range(..stable).map(|(_, &record)| record).collect();
            let (seen, _) = rig.consume([1, 300, 1 << 20][rng.usize(..3)]);
            assert!(seen.iter().all(|record| expected.contains(record)), "seed {seed}, step {step}");
            assert_eq!(BTreeMap::from_iter(seen), BTreeMap::from_iter(expected), "seed {seed}, step {step}");
        }
    }
}

#[test]
fn a_marker_goes_a_retention_after_its_records_unless_it_is_all_that_is_left_of_a_producer() {
    let mut rig = Rig::new(0);
    for (epoch, key, commits) in [(0, 1, true), (1, 2, true), (2, 2, false), (3, 2, true)] {
        rig.append(record(1, epoch, 0, key, epoch as u8), BUMPING).unwrap();
        rig.mark(marker(1, epoch + 1, commits), TransactionVersion::Bumping).unwrap();
    }
    rig.mark(marker(2, 9, false), TransactionVersion::Bumping).unwrap();
    rig.mark(marker(3, 9, false), TransactionVersion::Bumping).unwrap();
    for (now_ms, markers) in [(0, 6), (RETENTION_MS - 1, 6), (RETENTION_MS, 4)] {
        rig.now_ms = now_ms;
        rig.clean();
        assert_eq!(rig.consume(1 << 20), (vec![(1, 0), (2, 3)], markers));
    }
    rig.restart(usize::MAX);
    assert!(is_refused(rig.append(record(2, 8, 0, 1, 1), BUMPING), ErrorCode::InvalidProducerEpoch));
}

/// The cleaner has passed its first record, and then a power cut or a new leader has taken its marker.
#[test]
fn a_transaction_that_straddles_the_cleaners_progress_is_still_aborted_by_its_marker() {
    let mut rig = Rig::new(0);
    rig.append(record(1, 0, 0, 1, 1), BUMPING).unwrap();
    rig.append(record(1, 0, 1, 2, 2), AppendOrigin::Client).unwrap();
    rig.replica.replicate();
    rig.replica.producers.forget_compacted(1);
    assert_eq!(rig.consume(1 << 20), (vec![], 0));
    rig.mark(marker(1, 1, false), TransactionVersion::Bumping).unwrap();
    rig.replica.replicate();
    assert_eq!(rig.consume(1 << 20), (vec![], 1));
}

/// The newest snapshot still speaks of the abort, and only the cleaner's checkpoint says that it is gone.
#[test]
fn an_abort_whose_marker_was_removed_hides_nothing_after_a_power_cut() {
    for seed in 0..8 {
        let mut rig = Rig::new(seed);
        for (epoch, commits) in [(0, false), (1, true)] {
            rig.append(record(1, epoch, 0, 1, epoch as u8), BUMPING).unwrap();
            rig.mark(marker(1, epoch + 1, commits), TransactionVersion::Bumping).unwrap();
        }
        for _ in 0..2 {
            rig.clean();
            rig.now_ms += RETENTION_MS;
        }
        assert_eq!(rig.consume(1 << 20), (vec![(1, 1)], 1));
        rig.disk.lose_power();
        rig.restart(0);
        assert_eq!(rig.consume(1 << 20), (vec![(1, 1)], 1), "seed {seed}");
    }
}
