//! Compaction: keeping only the latest record of each key. docs/internals/storage.md describes it.
//!
//! This file decides when a log is due and how much of it to take. [`CleanerPass`] does the work.

mod checkpoint;
mod key_map;
mod outcomes;
mod pass;
mod sieve;
#[cfg(test)]
mod tests;

use std::io;

pub use pass::{ActiveProducers, CleanerPass, CleanerStats, CleanerStep};

use self::checkpoint::CleanerCheckpoint;
use self::key_map::OffsetMap;
use self::outcomes::CleanedTransactions;
use self::sieve::RecordFilter;
use super::Log;
use super::home::PartitionDir;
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
    /// Where the last pass meant to end. It fell short if its keys did not fit.
    target_offset: i64,
    retry_delay_ms: i64,
    retry_at_ms: i64,
}

impl CleanerState {
    /// For a log whose active segment starts at `active_base`. Blocks.
    pub fn load(home: &PartitionDir, active_base: i64) -> io::Result<Self> {
        let mut checkpoint = CleanerCheckpoint::read(home)?.unwrap_or_default();
        if checkpoint.first_dirty > active_base {
            CleanerCheckpoint::remove(home)?;
            checkpoint = CleanerCheckpoint::default();
        }
        Ok(Self { checkpoint, ..Self::default() })
    }
}

/// How far a log that is being opened was compacted. Blocks.
pub(super) fn load_first_dirty_offset(home: &PartitionDir) -> io::Result<i64> {
    Ok(CleanerCheckpoint::read(home)?.unwrap_or_default().first_dirty)
}

/// How much a log needs compacting. The greatest goes first.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct CleaningPriority {
    /// It has broken `max.compaction.lag.ms`.
    overdue: bool,
    dirty_ratio: f64,
}

/// What is the same for every look at a log.
#[derive(Debug, Clone, Copy)]
pub struct CleaningContext<'a> {
    pub topic: &'a TopicConfig,
    /// Records from this offset on are not committed, or are in an undecided transaction, so they replace nothing.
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
    pub fn cleaning_priority(&self, terms: CleaningContext<'_>) -> Option<CleaningPriority> {
        let CleanerState { checkpoint, target_offset: goal, retry_at_ms, .. } = self.cleaner;
        // Segments that await deletion go first: a pass would hold on to them.
        let busy = self.running.cleaning || self.deletable_segments() > 0;
        if !terms.topic.cleanup_policy.compact || busy || self.dir().is_full() || terms.now_ms < retry_at_ms {
            return None;
        }
        let (mut total, mut dirty, mut overdue) = (0, 0, false);
        for segment in self.eligible_segments(terms).filter(|segment| segment.size > 0) {
            total += segment.size;
            if segment.end > checkpoint.first_dirty {
                dirty += segment.size;
                overdue |= terms.is_overdue(segment);
            }
        }
        let dirty_ratio = dirty as f64 / total.max(1) as f64;
        let tombstones_are_due = checkpoint.tombstones_due_ms.is_some_and(|due| due <= terms.now_ms)
            && checkpoint.first_dirty <= terms.replicated;
        let due = overdue
            || dirty_ratio > terms.topic.min_cleanable_dirty_ratio
            || (dirty > 0 && checkpoint.first_dirty < goal)
            || (total > 0 && tombstones_are_due);
        due.then_some(CleaningPriority { overdue, dirty_ratio })
    }

    /// Whether only a roll stands between a quiet log and its `max.compaction.lag.ms`.
    pub fn must_roll_to_clean(&self, terms: CleaningContext<'_>) -> bool {
        // By the broker's clock too, or a stream of old timestamps would roll at every look.
        let waited =
            |first: super::roll::FirstAppend| terms.age(first.clock_ms) > terms.topic.max_compaction_lag_ms;
        terms.topic.cleanup_policy.compact && self.first_append.is_some_and(waited)
    }

    /// Starts a pass, if the log is due. [`Log::end_pass`] must follow.
    ///
    /// `pins` is called by its first step, off the core. `secret` keys the hash of the keys.
    pub fn begin_pass(
        &mut self,
        terms: CleaningContext<'_>,
        pins: impl FnOnce() -> ActiveProducers + Send + 'static,
        budget_bytes: usize,
        secret: [u64; 2],
    ) -> Option<CleanerPass> {
        self.cleaning_priority(terms)?;
        let ripe = self.eligible_segments(terms).count();
        let last = self.eligible_segments(terms).filter(|segment| segment.size > 0).last()?;
        let (end, last_offset) = (self.segment_offsets().nth(ripe)?, last.end - 1);
        let start = self.cleaner.checkpoint.first_dirty.max(self.segment_offsets().next()?).min(end);

        let mut cleaning = self.begin_cleaning()?;
        cleaning.segments.truncate(ripe);
        self.cleaner.target_offset = end;
        let sieve = RecordFilter {
            offset_map: OffsetMap::new(start, budget_bytes, secret),
            dirty: start..end,
            transactions: CleanedTransactions::default(),
            // Without the last batch, a reader could not get past a gap at the end of the log.
            retained_batches: [last_offset].into(),
            now_ms: terms.now_ms,
            delete_retention_ms: terms.topic.delete_retention_ms,
            replicated: terms.replicated.min(end),
            latest_horizon: None,
        };
        Some(CleanerPass::new(
            cleaning,
            self.config,
            sieve,
            Box::new(pins),
            self.txn_indexes.search(start..end),
        ))
    }

    /// Below this offset, all has been compacted.
    pub fn first_dirty_offset(&self) -> i64 {
        self.cleaner.checkpoint.first_dirty
    }

    /// Whether `pass` belongs to this log, and not to an earlier opening of its partition.
    pub fn is_cleaned_by(&self, pass: &CleanerPass) -> bool {
        self.is_same_generation(&pass.cleaning.home)
    }

    /// With no report the pass failed or was given up, and the next one waits.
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
    fn eligible_segments(&self, terms: CleaningContext<'_>) -> impl Iterator<Item = &Segment> {
        let (first_dirty, lag) = (self.cleaner.checkpoint.first_dirty, terms.topic.min_compaction_lag_ms);
        self.cleanable().take_while(move |segment| {
            let old_enough = lag == 0 || terms.age(segment.newest_ms()) >= lag;
            segment.end <= terms.committed && (segment.end <= first_dirty || old_enough)
        })
    }
}

/// Gives way for a few of the values that a long loop meets. Reading the clock for each would slow it down.
fn yield_sometimes(value: u32) {
    if value.is_multiple_of(127) {
        offer_cpu();
    }
}
