//! Compaction on a simulated disk, against a plain list of records.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::log::{AppendError, Flush, LogConfig, LogDirs, PartitionName, ReplayState};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::Uuid;
use crate::wire::batch::{BatchBuilder, BatchHeader, Compression, Marker};

const RETENTION_MS: i64 = 1_000;
const ROOMY: usize = 1 << 20;
/// Room for seven keys.
const TIGHT: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Plain {
    offset: i64,
    timestamp: i64,
    key: Option<u8>,
    value: Option<u8>,
}

struct Stateless;

impl ReplayState for Stateless {
    fn restore(&mut self, _: &[u8]) -> bool {
        true
    }

    fn replay(&mut self, _: &BatchHeader, _: Option<Marker>) -> Option<crate::log::AbortedTxn> {
        None
    }
}

struct Rig {
    disk: Arc<SimDisk>,
    log: Log,
    topic: TopicConfig,
    now_ms: i64,
    committed: i64,
    replicated: i64,
    pinned: Vec<i64>,
    /// Everything that was ever appended.
    written: Vec<Plain>,
}

fn open(disk: &Arc<SimDisk>) -> Log {
    let id = Uuid::from_random(1, 1);
    let dirs = LogDirs::open(
        &(disk.clone() as Arc<dyn Disk>),
        &["/data".into()],
        &[],
        "/data".as_ref(),
        1,
        None,
        || id,
    )
    .unwrap();
    let config = LogConfig {
        segment_bytes: 700,
        segment_ms: i64::MAX,
        index_interval_bytes: 100,
        max_index_bytes: 1 << 20,
    };
    dirs.dirs[0]
        .open_log(&PartitionName { topic: "t".into(), index: 0 }, id, config, &mut Stateless, 0)
        .unwrap()
}

impl Rig {
    fn new(seed: u64) -> Self {
        let disk = SimDisk::new(seed);
        let mut topic = TopicConfig::from_pairs(&[("cleanup.policy", "compact")]);
        (topic.min_cleanable_dirty_ratio, topic.delete_retention_ms) = (0.0, RETENTION_MS);
        let (now_ms, committed) = (1_000_000, i64::MAX);
        Self {
            log: open(&disk),
            disk,
            topic,
            now_ms,
            committed,
            replicated: i64::MAX,
            pinned: Vec::new(),
            written: Vec::new(),
        }
    }

    fn reopen(self) -> Self {
        self.disk.restart();
        Self { log: open(&self.disk), ..self }
    }

    fn append(&mut self, compression: Compression, records: &[(Option<u8>, Option<u8>)]) {
        let mut builder = BatchBuilder::new(compression);
        for (&(key, value), n) in records.iter().zip(0..) {
            let timestamp = self.now_ms - n % 3;
            builder.push(
                timestamp,
                key.as_ref().map(std::slice::from_ref),
                value.as_ref().map(std::slice::from_ref),
            );
            self.written.push(Plain { offset: self.log.end_offset().0 + n, timestamp, key, value });
        }
        let mut batch = builder.finish();
        while let Err(error) = self.log.append(&mut batch, 0, self.now_ms) {
            assert!(matches!(error, AppendError::NeedsRoll));
            self.seal();
        }
    }

    /// Appends one value for each of `keys`, and seals the segment.
    fn segment_of(&mut self, keys: &[u8]) {
        self.append(Compression::None, &keys.iter().map(|&key| (Some(key), Some(0))).collect::<Vec<_>>());
        self.seal();
    }

    fn append_at_random(&mut self, batches: usize, rng: &mut Rng) {
        for _ in 0..batches {
            let record =
                |_| ((rng.u8(..20) > 0).then(|| rng.u8(..24)), (rng.u8(..4) > 0).then(|| rng.u8(..)));
            let records: Vec<_> = (0..6).map(record).collect();
            self.append(rng.choice(Compression::ALL).unwrap(), &records[rng.usize(..6)..]);
        }
    }

    fn seal(&mut self) {
        if let Some(roll) = self.log.roll() {
            self.log.rolled(roll.run()).unwrap();
        }
        let flush = self.log.flush(Vec::new);
        for flushed in Flush::run_all(self.log.dir(), Vec::from_iter(flush)) {
            self.log.flushed(flushed).unwrap();
        }
    }

    fn context(&self) -> CleaningContext<'_> {
        CleaningContext {
            topic: &self.topic,
            committed: self.committed,
            replicated: self.replicated,
            now_ms: self.now_ms,
        }
    }

    fn is_due(&self) -> bool {
        self.log.cleaning_priority(self.context()).is_some()
    }

    /// Runs passes until none is due, and returns how many that took.
    fn clean(&mut self, budget: usize) -> io::Result<usize> {
        let context = CleaningContext {
            topic: &self.topic,
            committed: self.committed,
            replicated: self.replicated,
            now_ms: self.now_ms,
        };
        let mut passes = 0;
        let last_offsets: Vec<_> = self.pinned.to_vec();
        let pins = move || ActiveProducers { last_offsets, marker_only: Vec::new() };
        while let Some(mut pass) = self.log.begin_pass(context, pins.clone(), budget, [1, 2]) {
            pass.evicts_cold = true;
            let outcome = loop {
                match pass.step(200) {
                    Ok(CleanerStep::Working) => {}
                    Ok(CleanerStep::Swapped(swapped)) => self.log.swapped(*swapped),
                    Ok(CleanerStep::Done(report)) => break Ok(report),
                    Err(error) => break Err(error),
                }
            };
            pass.close();
            self.log.end_pass(outcome.as_ref().ok(), self.now_ms);
            outcome?;
            passes += 1;
        }
        Ok(passes)
    }

    fn contents(&self) -> (Vec<BatchHeader>, Vec<Plain>) {
        let (mut headers, mut plain) = (Vec::new(), Vec::new());
        for segment in self.log.segments() {
            let mut scanner = segment.scan();
            while let Some(header) = scanner.header().unwrap() {
                let mut records = scanner.batch(&header).unwrap().records();
                while let Some(record) = records.next_record().unwrap() {
                    let (key, value) = (record.key.map(|key| key[0]), record.value.map(|value| value[0]));
                    plain.push(Plain { offset: record.offset, timestamp: record.timestamp, key, value });
                }
                drop(records);
                headers.push(header);
                scanner.advance(&header);
            }
        }
        (headers, plain)
    }

    fn records(&self) -> Vec<Plain> {
        self.contents().1
    }

    fn offsets(&self) -> Vec<i64> {
        self.records().iter().map(|record| record.offset).collect()
    }

    fn files(&self) -> Vec<String> {
        self.disk.list(&self.log.partition_dir.path).unwrap().into_iter().map(|entry| entry.name).collect()
    }
}

/// The last record of each key, in order of offset.
fn latest(records: &[Plain]) -> Vec<Plain> {
    let by_key: BTreeMap<_, _> = records.iter().filter_map(|record| Some((record.key?, *record))).collect();
    let mut latest: Vec<_> = by_key.into_values().collect();
    latest.sort_by_key(|record| record.offset);
    latest
}

/// What a reader who applies `records` in order is left with.
fn live(records: &[Plain]) -> Vec<Plain> {
    latest(records).into_iter().filter(|record| record.value.is_some()).collect()
}

#[test]
fn a_cleaned_log_matches_the_model() {
    for seed in 0..24 {
        let (mut rig, mut rng) = (Rig::new(seed), Rng::with_seed(seed));
        let mut first_cleaned_ms = BTreeMap::new();
        for _ in 0..8 {
            rig.append_at_random(rng.usize(..16), &mut rng);
            rig.seal();
            let active = rig.written.len();
            rig.append(Compression::None, &[(Some(rng.u8(..24)), Some(0))]);
            if rng.bool() {
                rig = rig.reopen();
            }
            rig.now_ms += rng.i64(0..RETENTION_MS);
            rig.clean(if rng.bool() { TIGHT } else { ROOMY }).unwrap();

            // A tombstone must stay for its retention. After that it may go, with the next pass.
            let found = rig.records();
            let mut expected = latest(&rig.written[..active]);
            expected.retain(|record| {
                let age = rig.now_ms - *first_cleaned_ms.entry(record.offset).or_insert(rig.now_ms);
                record.value.is_some() || age < RETENTION_MS || found.contains(record)
            });
            expected.extend(&rig.written[active..]);
            assert_eq!(found, expected, "seed {seed}");
        }
        rig.seal();
        rig.clean(ROOMY).unwrap();
        rig = rig.reopen();
        rig.now_ms += RETENTION_MS;
        rig.clean(ROOMY).unwrap();
        assert_eq!(rig.records(), live(&rig.written), "seed {seed}");
        assert_eq!(rig.contents().0.last().unwrap().next_offset(), rig.log.end_offset().0);
    }
}

/// A log with a clean part whose tombstones are due, and a dirty part with more.
fn twice_filled(seed: u64) -> Rig {
    let (mut rig, mut rng) = (Rig::new(seed), Rng::with_seed(seed % 3));
    rig.append_at_random(14, &mut rng);
    rig.seal();
    rig.clean(ROOMY).unwrap();
    rig.append_at_random(14, &mut rng);
    rig.seal();
    rig.now_ms += RETENTION_MS;
    // Tombstones are then stamped and removed by passes that follow each other at once.
    rig.topic.delete_retention_ms = 0;
    rig
}

#[test]
fn a_crash_at_any_file_operation_loses_and_revives_nothing() {
    for (seed, loses_power) in [(0, false), (1, true), (2, true)] {
        for changes in 0.. {
            let mut rig = twice_filled(seed + changes * 3);
            rig.disk.crash_after(changes);
            if rig.clean(ROOMY).is_ok() {
                assert!(changes > 30);
                break;
            }
            if loses_power {
                rig.disk.lose_power();
            }
            let mut rig = rig.reopen();
            let (found, case) = (rig.records(), format!("seed {seed}, after {changes} changes"));
            assert!(found.is_sorted_by(|a, b| a.offset < b.offset), "{case}");
            assert!(found.iter().all(|record| rig.written[record.offset as usize] == *record), "{case}");
            assert_eq!(live(&found), live(&rig.written), "{case}");
            assert_eq!(rig.log.end_offset().0, rig.written.len() as i64, "{case}");
            assert!(
                !rig.files().iter().any(|name| name.ends_with(".cleaned") || name.ends_with(".swap")),
                "{case}"
            );

            rig.clean(ROOMY).unwrap();
            assert_eq!(rig.records(), live(&rig.written), "{case}");
        }
    }
}

#[test]
fn keys_that_do_not_fit_take_several_passes_whatever_the_dirty_ratio() {
    let mut rig = Rig::new(0);
    rig.topic.min_cleanable_dirty_ratio = 0.99;
    (0..2).for_each(|_| rig.segment_of(&Vec::from_iter(0..21)));
    assert_eq!(rig.clean(TIGHT).unwrap(), 6);
    assert_eq!(rig.offsets(), Vec::from_iter(21..42));
}

#[test]
fn a_producers_last_batch_and_the_logs_stay_as_headers() {
    let mut rig = Rig::new(0);
    rig.topic.delete_retention_ms = 0;
    rig.append(Compression::Zstd, &[(Some(1), Some(1)), (Some(2), Some(1))]);
    rig.append(Compression::Zstd, &[(Some(1), Some(2))]);
    rig.append(Compression::Zstd, &[(Some(1), None), (Some(2), None)]);
    rig.pinned.push(1);
    rig.seal();
    rig.clean(ROOMY).unwrap();
    let spans: Vec<_> = rig
        .contents()
        .0
        .iter()
        .map(|header| (header.base_offset, header.last_offset(), header.size()))
        .collect();
    assert_eq!(spans, [(0, 1, BatchHeader::SIZE), (3, 4, BatchHeader::SIZE)]);
}

#[test]
fn young_and_uncommitted_records_replace_nothing() {
    let mut rig = Rig::new(0);
    rig.topic.min_compaction_lag_ms = 100;
    rig.segment_of(&[1, 1]);
    rig.now_ms += 100;
    rig.segment_of(&[1]);
    rig.clean(ROOMY).unwrap();
    assert_eq!(rig.offsets(), [1, 2]);

    (rig.now_ms, rig.committed) = (rig.now_ms + 100, 2);
    assert!(!rig.is_due());
    rig.committed = 3;
    rig.clean(ROOMY).unwrap();
    assert_eq!(rig.offsets(), [2]);
}

#[test]
fn a_log_below_the_dirty_ratio_waits_for_the_maximum_lag_even_across_a_restart() {
    let mut rig = Rig::new(0);
    (rig.topic.min_cleanable_dirty_ratio, rig.topic.max_compaction_lag_ms) = (0.5, 100);
    rig.segment_of(&[1, 2, 3]);
    assert_eq!(rig.clean(ROOMY).unwrap(), 1);
    rig.segment_of(&[1]);
    rig.append(Compression::None, &[(Some(2), Some(0))]);
    assert!(!rig.log.must_roll_to_clean(rig.context()));
    let mut rig = rig.reopen();
    assert!(!rig.is_due());
    rig.now_ms += 101;
    assert!(rig.is_due() && rig.log.must_roll_to_clean(rig.context()));
}

#[test]
fn small_segments_merge_and_an_unchanged_one_is_not_rewritten() {
    let mut rig = Rig::new(0);
    (0..3).for_each(|key| rig.segment_of(&[key]));
    rig.segment_of(&Vec::from_iter(10..70));
    let full = rig.log.sealed[3].file.clone();
    rig.clean(ROOMY).unwrap();
    assert_eq!(rig.log.segment_offsets().collect::<Vec<_>>(), [0, 3, 63]);
    assert!(Arc::ptr_eq(&rig.log.sealed[1].file, &full));
}

#[test]
fn a_disk_that_fills_at_any_point_only_delays_the_cleaning() {
    const SIZE: u64 = 1 << 30;
    for room in (0..).step_by(5) {
        let mut rig = Rig::new(0);
        (0..4).for_each(|key| rig.append(Compression::None, &[(Some(key), Some(0)); 2]));
        rig.seal();
        let files = rig.files().len();
        rig.disk.set_capacity("/data", SIZE);
        let used = SIZE - rig.disk.space("/data".as_ref()).unwrap().available;
        rig.disk.set_capacity("/data", used + room);
        let Err(error) = rig.clean(ROOMY) else { return assert!(room > 200) };
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        assert_eq!((rig.files().len(), rig.is_due()), (files, false));

        rig.disk.set_capacity("/data", SIZE);
        rig.now_ms += FIRST_RETRY_MS;
        rig.clean(ROOMY).unwrap();
        assert_eq!(rig.offsets(), [1, 3, 5, 7]);
    }
}

#[test]
fn a_corrupt_segment_is_reported_and_kept() {
    // The first position is under the CRC. The second, the magic byte, makes recovery stop short.
    for position in [65, 16] {
        let mut rig = Rig::new(0);
        (0..2).for_each(|_| rig.segment_of(&[1, 1]));
        rig.log.sealed[0].file.write_at(position, &[io::IoSlice::new(&[9])]).unwrap();
        let mut rig = rig.reopen();
        let files = rig.files();
        let error = rig.clean(ROOMY).unwrap_err().to_string();
        assert!(error.starts_with("segment 0: ") && error.ends_with("at byte 0"), "{error}");
        assert_eq!(rig.files(), files);
    }
}

#[test]
fn a_swap_that_a_killed_process_left_unsynced_cannot_come_back_beside_a_later_one() {
    let copy = |rig: &mut Rig, sources: std::ops::Range<usize>| {
        let cleaning = rig.log.begin_cleaning().unwrap();
        let mut output = cleaning.rewrite(sources.clone())?;
        for segment in &cleaning.segments[sources] {
            let mut scanner = segment.scan();
            let header = scanner.header()?.unwrap();
            output.push(scanner.batch(&header)?)?;
        }
        output.commit().map(drop)
    };
    for (seed, (first, second)) in (0..).zip((12..20).flat_map(|a| (8..13).flat_map(move |b| [(a, b); 12]))) {
        let mut rig = Rig::new(seed);
        (0..3).for_each(|key| rig.segment_of(&[key]));
        rig.disk.crash_after(first);
        let _ = copy(&mut rig, 1..2);
        let mut rig = rig.reopen();
        rig.disk.crash_after(second);
        let _ = copy(&mut rig, 0..3);
        rig.disk.lose_power();
        assert_eq!(rig.reopen().offsets(), [0, 1, 2], "crashes after {first} and {second} changes");
    }
}

#[test]
fn a_swap_replaces_a_bounded_number_of_segments() {
    let mut rig = Rig::new(0);
    (0..=2 * pass::MAX_GROUP).for_each(|key| rig.segment_of(&[key as u8]));
    rig.log.reconfigure(LogConfig { segment_bytes: 1 << 20, ..rig.log.config });
    assert_eq!(rig.clean(ROOMY).unwrap(), 1);
    assert_eq!((rig.log.sealed.len(), rig.records()), (3, rig.written.clone()));
}

#[test]
fn no_pass_begins_on_a_full_disk() {
    let mut rig = Rig::new(0);
    rig.segment_of(&[1, 1]);
    assert!(rig.is_due());
    rig.log.dir().mark_full();
    assert!(!rig.is_due());
}

#[test]
fn a_tombstone_outlasts_its_retention_until_every_replica_has_passed_it() {
    let mut rig = Rig::new(0);
    rig.append(Compression::None, &[(Some(1), Some(0))]);
    rig.append(Compression::None, &[(Some(1), None)]);
    rig.segment_of(&[2]);
    rig.replicated = 1;
    let has_tombstone = |rig: &Rig| rig.records().iter().any(|record| record.value.is_none());
    for key in 3..6 {
        rig.segment_of(&[key]);
        assert_eq!(rig.clean(1 << 20).unwrap(), 1);
        rig.now_ms += RETENTION_MS;
        assert!(has_tombstone(&rig) && !rig.is_due());
    }
    rig.replicated = rig.log.end_offset().0;
    rig.clean(1 << 20).unwrap();
    assert!(!has_tombstone(&rig));
}

#[test]
fn a_pass_leaves_in_the_page_cache_only_what_it_found_there() {
    for cold_segments in 0..=2 {
        let mut rig = Rig::new(1);
        rig.segment_of(&[1, 2, 3]);
        rig.segment_of(&[1, 2]);
        rig.log.sealed.range(..cold_segments).for_each(|segment| segment.file.evict(0..1 << 20));
        assert_eq!(rig.clean(ROOMY).unwrap(), 1);
        assert_eq!(rig.log.sealed[0].file.is_resident(0, 1), cold_segments < 2);
    }
}
