//! Log compaction, which keeps only the latest record of each key. Kafka's counterparts are `LogCleaner` and
//! `LogCleanerManager`. docs/internals/storage.md describes it.
//!
//! This file decides when a log is due and which segments to clean. [`CleanerPass`] does the work.

mod checkpoint;
mod filter;
mod offset_map;
mod pass;
#[cfg(test)]
mod tests;
mod transactions;

use std::io;

pub use pass::{ActiveProducers, CleanerPass, CleanerStats, CleanerStep};

use self::checkpoint::CleanerCheckpoint;
use self::filter::RecordFilter;
use self::offset_map::OffsetMap;
use self::transactions::CleanedTransactions;
use super::Log;
use super::partition_dir::PartitionDir;
use super::segment::Segment;
use crate::config::TopicConfig;
use crate::runtime::offer_cpu;

/// After a failure a log is left alone for this long, and then for twice as long each time.
const FIRST_RETRY_MS: i64 = 5_000;
const LONGEST_RETRY_MS: i64 = 3_600_000;

/// What a log remembers between passes.
#[derive(Debug, Default)]
pub(super) struct CleanerState {
    checkpoint: CleanerCheckpoint,
    /// The offset up to which the last pass meant to clean. The pass stops short if the offset map fills up.
    target_offset: i64,
    retry_delay_ms: i64,
    retry_at_ms: i64,
}

impl CleanerState {
    /// Reads the checkpoint of a log whose active segment starts at `active_base`. Blocks.
    pub fn load(partition_dir: &PartitionDir, active_base: i64) -> io::Result<Self> {
        let mut checkpoint = CleanerCheckpoint::read(partition_dir)?.unwrap_or_default();
        if checkpoint.first_dirty > active_base {
            CleanerCheckpoint::remove(partition_dir)?;
            checkpoint = CleanerCheckpoint::default();
        }
        Ok(Self { checkpoint, ..Self::default() })
    }
}

/// The first dirty offset of a log that is being opened. Blocks.
pub(super) fn load_first_dirty_offset(partition_dir: &PartitionDir) -> io::Result<i64> {
    Ok(CleanerCheckpoint::read(partition_dir)?.unwrap_or_default().first_dirty)
}

/// How much a log needs compacting. The greatest goes first.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct CleaningPriority {
    /// A dirty record is older than `max.compaction.lag.ms`.
    overdue: bool,
    dirty_ratio: f64,
}

/// What the cleaner needs to know about a partition besides its log.
#[derive(Debug, Clone, Copy)]
pub struct CleaningContext<'a> {
    pub topic: &'a TopicConfig,
    /// Records from this offset on are not committed, or are in an undecided transaction, so they replace
    /// nothing.
    pub committed: i64,
    /// Tombstones from this offset on stay, since some replica has yet to fetch them.
    pub replicated: i64,
    pub now_ms: i64,
}

impl CleaningContext<'_> {
    fn age(&self, timestamp: i64) -> i64 {
        self.now_ms.saturating_sub(timestamp)
    }

    fn is_overdue(&self, segment: &Segment) -> bool {
        self.age(segment.oldest_ms()) > self.topic.max_compaction_lag_ms
    }
}

impl Log {
    /// `None` if the log is not due for a pass.
    pub fn cleaning_priority(&self, context: CleaningContext<'_>) -> Option<CleaningPriority> {
        let CleanerState { checkpoint, target_offset: goal, retry_at_ms, .. } = self.cleaner;
        // Segments that await deletion are deleted first, since a pass would keep them on disk.
        let busy = self.running.cleaning || self.deletable_segments() > 0;
        if !context.topic.cleanup_policy.compact
            || busy
            || self.dir().is_full()
            || context.now_ms < retry_at_ms
        {
            return None;
        }
        let mut total = 0;
        let mut dirty = 0;
        let mut overdue = false;
        for segment in self.eligible_segments(context).filter(|segment| segment.size > 0) {
            total += segment.size;
            if segment.end > checkpoint.first_dirty {
                dirty += segment.size;
                overdue |= context.is_overdue(segment);
            }
        }
        let dirty_ratio = dirty as f64 / total.max(1) as f64;
        let tombstones_are_due = checkpoint.tombstones_due_ms.is_some_and(|due| due <= context.now_ms)
            && checkpoint.first_dirty <= context.replicated;
        let due = overdue
            || dirty_ratio > context.topic.min_cleanable_dirty_ratio
            || (dirty > 0 && checkpoint.first_dirty < goal)
            || (total > 0 && tombstones_are_due);
        due.then_some(CleaningPriority { overdue, dirty_ratio })
    }

    /// Whether the active segment has to be rolled so that its records are cleaned within
    /// `max.compaction.lag.ms`.
    pub fn must_roll_to_clean(&self, context: CleaningContext<'_>) -> bool {
        // The age is by the broker's clock, or a stream of old timestamps would cause a roll at every check.
        let waited = |first: super::roll::FirstAppend| {
            context.age(first.clock_ms) > context.topic.max_compaction_lag_ms
        };
        context.topic.cleanup_policy.compact && self.first_append.is_some_and(waited)
    }

    /// Starts a pass, if the log is due. [`Log::end_pass`] must follow.
    ///
    /// The pass calls `find_producers` in its first step, off the core. `secret` seeds the hash of record
    /// keys.
    pub fn begin_pass(
        &mut self,
        context: CleaningContext<'_>,
        find_producers: impl FnOnce() -> ActiveProducers + Send + 'static,
        budget_bytes: usize,
        secret: [u64; 2],
    ) -> Option<CleanerPass> {
        self.cleaning_priority(context)?;
        let eligible = self.eligible_segments(context).count();
        let last = self.eligible_segments(context).filter(|segment| segment.size > 0).last()?;
        let end = self.segment_offsets().nth(eligible)?;
        let last_offset = last.end - 1;
        let start = self.cleaner.checkpoint.first_dirty.max(self.segment_offsets().next()?).min(end);

        debug_assert!(end <= self.recovery_point, "the cleaner would pass the recovery point");
        debug_assert!(last_offset < context.committed, "the cleaner would take uncommitted records");
        let mut cleaning = self.begin_cleaning()?;
        cleaning.segments.truncate(eligible);
        self.cleaner.target_offset = end;
        let filter = RecordFilter {
            offset_map: OffsetMap::new(start, budget_bytes, secret),
            dirty: start..end,
            transactions: CleanedTransactions::default(),
            // Without the last batch, a reader could not get past a gap at the end of the log.
            retained_batches: [last_offset].into(),
            now_ms: context.now_ms,
            delete_retention_ms: context.topic.delete_retention_ms,
            replicated: context.replicated.min(end),
            latest_horizon: None,
        };
        Some(CleanerPass::new(
            cleaning,
            self.config,
            filter,
            Box::new(find_producers),
            self.txn_indexes.search(start..end),
        ))
    }

    /// The first dirty offset. Everything below it has been compacted.
    pub fn first_dirty_offset(&self) -> i64 {
        self.cleaner.checkpoint.first_dirty
    }

    /// Whether `pass` belongs to this log, and not to an earlier opening of its partition.
    pub fn is_cleaned_by(&self, pass: &CleanerPass) -> bool {
        self.is_same_generation(&pass.cleaning.partition_dir)
    }

    /// Ends a pass. `None` means that the pass failed or was abandoned, and the next one is delayed.
    pub fn end_pass(&mut self, report: Option<&CleanerStats>, now_ms: i64) {
        self.end_cleaning();
        let progress = &mut self.cleaner;
        match report {
            Some(report) => (progress.checkpoint, progress.retry_delay_ms) = (report.checkpoint, 0),
            None => {
                progress.retry_delay_ms =
                    (progress.retry_delay_ms * 2).clamp(FIRST_RETRY_MS, LONGEST_RETRY_MS);
                progress.retry_at_ms = now_ms + progress.retry_delay_ms;
            }
        }
    }

    /// The segments that a pass may take: committed, and either clean or past the minimum lag.
    fn eligible_segments(&self, context: CleaningContext<'_>) -> impl Iterator<Item = &Segment> {
        let first_dirty = self.cleaner.checkpoint.first_dirty;
        let lag = context.topic.min_compaction_lag_ms;
        self.cleanable().take_while(move |segment| {
            let old_enough = lag == 0 || context.age(segment.newest_ms()) >= lag;
            segment.end <= context.committed && (segment.end <= first_dirty || old_enough)
        })
    }
}

/// Offers up the CPU for about one `value` in 127. Reading the clock for every value would slow a long loop
/// down.
fn yield_sometimes(value: u32) {
    if value.is_multiple_of(127) {
        offer_cpu();
    }
}
