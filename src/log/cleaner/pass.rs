//! One pass over a log: map the dirty keys, then rewrite the segments, oldest first, a group at a time.
//!
//! The order matters. Each group is durable before the next begins, so no crash finds a tombstone gone and a
//! value that it deleted still there.
//!
//! Kafka's counterpart is `Cleaner`.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};

use super::checkpoint::CleanerCheckpoint;
use super::filter::{FilterResult, RecordFilter};
use super::transactions::CleanedTransactions;
use crate::log::names::FileKind;
use crate::log::page_cache;
use crate::log::scan::{ReadMode, ScanError, Scanner};
use crate::log::segment::{MAX_RELATIVE, Segment};
use crate::log::swap::{CleanableSegments, CleanedSegment, Swapped};
use crate::log::{AbortedTxn, AbortedTxnSearch, LogConfig};
use crate::wire::batch::{BatchError, BatchHeader};

/// A swap keeps three descriptors open for each source, until the log lets go of it.
pub(super) const MAX_GROUP: usize = 32;

/// A pass ends early rather than hold more aborts than this. Tests reach it with small logs.
const MAX_ABORTS: usize = if cfg!(test) { 4 } else { 1 << 19 };

/// The batches that compaction must retain, so that producer state can be rebuilt from the log.
#[derive(Debug, Clone, Default)]
pub struct ActiveProducers {
    /// The batches that end at these offsets stay, even if empty.
    pub last_offsets: Vec<i64>,
    /// The id and epoch of each producer that has no batch in that epoch, so that only a marker records the
    /// epoch.
    pub marker_only: Vec<(i64, i16)>,
}

type FindActiveProducers = Box<dyn FnOnce() -> ActiveProducers + Send>;

/// A job that is run in short steps, so that its driver can pace it or stop it between any two.
pub struct CleanerPass {
    /// Holds only the segments that remain to be cleaned, so that a replaced segment's space is freed at
    /// once.
    pub(super) cleaning: CleanableSegments,
    config: LogConfig,
    filter: RecordFilter,
    /// Taken by the first step.
    find_producers: Option<FindActiveProducers>,
    aborts: AbortedTxnSearch,
    phase: PassPhase,
    cursor: BatchCursor,
    /// Whether the pass gives up the pages of records that were not in the page cache before it.
    pub evicts_cold: bool,
    /// The bases of the segments that were not in the page cache when the pass began.
    cold: BTreeSet<i64>,
    /// The bytes read and written in the current step.
    bytes_moved: u64,
    report: CleanerStats,
}

enum PassPhase {
    Mapping,
    /// Between two groups.
    Choosing,
    /// Checking whether a segment that has no neighbour to merge with would change if it were rewritten.
    Probing,
    Rewriting {
        sources: usize,
        output: Box<CleanedSegment>,
    },
}

/// The next batch to read.
#[derive(Default)]
struct BatchCursor {
    segment: usize,
    position: u64,
    /// Where the last batch ended.
    offset: i64,
}

pub enum CleanerStep {
    Working,
    /// Hand this to `Log::swapped`, and go on.
    Swapped(Box<Swapped>),
    Done(CleanerStats),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct CleanerStats {
    pub(super) checkpoint: CleanerCheckpoint,
    pub keys: usize,
    pub bytes_before: u64,
    pub bytes_after: u64,
}

/// Why a scan over batches ended.
#[derive(PartialEq, Eq)]
enum ScanOutcome {
    End,
    /// The step has moved its share of bytes.
    BudgetSpent,
    /// The visitor asked to stop.
    Interrupted,
}

impl CleanerPass {
    pub(super) fn new(
        cleaning: CleanableSegments,
        config: LogConfig,
        filter: RecordFilter,
        find_producers: FindActiveProducers,
        aborts: AbortedTxnSearch,
    ) -> Self {
        let first_dirty = cleaning.segments.partition_point(|segment| segment.end <= filter.dirty.start);
        let cursor = BatchCursor { segment: first_dirty, ..BatchCursor::default() };
        Self {
            cleaning,
            config,
            filter,
            find_producers: Some(find_producers),
            aborts,
            phase: PassPhase::Mapping,
            cursor,
            evicts_cold: false,
            cold: BTreeSet::new(),
            bytes_moved: 0,
            report: CleanerStats::default(),
        }
    }

    /// Reads and writes about `bytes`. Blocks. After an error, only [`CleanerPass::close`] is left.
    pub fn step(&mut self, bytes: u64) -> io::Result<CleanerStep> {
        self.bytes_moved = 0;
        if let Some(find_producers) = self.find_producers.take() {
            self.prepare(find_producers())?;
        }
        while self.bytes_moved < bytes {
            match self.phase {
                PassPhase::Mapping => self.build_offset_map(bytes)?,
                PassPhase::Choosing if self.cleaning.segments.is_empty() => {
                    return self.finish().map(CleanerStep::Done);
                }
                PassPhase::Choosing => self.choose_group()?,
                PassPhase::Probing => self.probe(bytes)?,
                PassPhase::Rewriting { .. } => return self.rewrite(bytes),
            }
        }
        Ok(CleanerStep::Working)
    }

    /// The offset that the pass assumes every replica to have reached.
    pub fn replicated(&self) -> i64 {
        self.filter.replicated
    }

    /// How many bytes the last step read and wrote.
    pub fn bytes_moved(&self) -> u64 {
        self.bytes_moved
    }

    /// Removes any unfinished output, and frees the map. Blocks.
    pub fn close(self) {
        if let PassPhase::Rewriting { output, .. } = self.phase {
            output.abandon();
        }
    }

    fn prepare(&mut self, ActiveProducers { last_offsets, marker_only }: ActiveProducers) -> io::Result<()> {
        let filter = &mut self.filter;
        let overlap = self.aborts.find(filter.dirty.clone(), MAX_ABORTS)?;
        filter.dirty.end = overlap.end;
        filter.transactions = CleanedTransactions::new(overlap.aborts, marker_only);
        filter.retained_batches.extend(last_offsets);
        let cold = self
            .cleaning
            .segments
            .iter()
            .filter(|segment| self.evicts_cold && !segment.file.is_resident(0, 1));
        self.cold = cold.map(|segment| segment.base).collect();
        Ok(())
    }

    fn build_offset_map(&mut self, bytes: u64) -> io::Result<()> {
        let filter = &mut self.filter;
        let walked =
            self.cursor.walk(&self.cleaning.segments, &mut self.bytes_moved, bytes, |scanner, header| {
                let corrupt = corrupt_at(scanner);
                let has_room = header.next_offset() <= filter.dirty.start
                    || filter.map_batch(scanner.batch(header)?).map_err(corrupt)?;
                Ok(if has_room { Continue(0) } else { Break(()) })
            })?;
        if walked != ScanOutcome::BudgetSpent {
            filter.offset_map.seal();
            self.cleaning.segments.retain(|segment| segment.base < filter.dirty.end);
            self.phase = PassPhase::Choosing;
        }
        Ok(())
    }

    fn choose_group(&mut self) -> io::Result<()> {
        self.filter.transactions.begin_group();
        match group_len(&self.cleaning.segments, &self.config) {
            1 => (self.phase, self.cursor) = (PassPhase::Probing, BatchCursor::default()),
            sources => self.begin_rewrite(sources)?,
        }
        Ok(())
    }

    fn probe(&mut self, bytes: u64) -> io::Result<()> {
        let filter = &mut self.filter;
        let walked = self.cursor.walk(
            &self.cleaning.segments[..1],
            &mut self.bytes_moved,
            bytes,
            |scanner, header| {
                let corrupt = corrupt_at(scanner);
                let result = filter.filter_batch(scanner.batch(header)?).map_err(corrupt)?;
                Ok(if matches!(result, FilterResult::Kept) { Continue(0) } else { Break(()) })
            },
        )?;
        match walked {
            ScanOutcome::BudgetSpent => {}
            ScanOutcome::Interrupted => self.begin_rewrite(1)?,
            ScanOutcome::End => {
                if self.is_cold(1) {
                    self.evict(&self.cleaning.segments[0]);
                }
                self.finish_group(1, self.cleaning.segments[0].size);
            }
        }
        Ok(())
    }

    fn begin_rewrite(&mut self, sources: usize) -> io::Result<()> {
        for source in &self.cleaning.segments[..sources] {
            // Recovery leaves corrupt bytes in place for an operator to look at, and a swap would destroy
            // them.
            if source.file.size()? > source.size {
                let unread = ScanError::Corrupt { position: source.size, cause: BatchError::Truncated };
                return Err(source.locate_error(unread));
            }
        }
        self.filter.transactions.rewind();
        let output = Box::new(self.cleaning.rewrite(0..sources)?);
        self.phase = PassPhase::Rewriting { sources, output };
        self.cursor = BatchCursor::default();
        Ok(())
    }

    fn rewrite(&mut self, bytes: u64) -> io::Result<CleanerStep> {
        let PassPhase::Rewriting { sources, ref mut output } = self.phase else {
            return Ok(CleanerStep::Working);
        };
        let filter = &mut self.filter;
        let written = &mut self.report.bytes_after;
        let walked = self.cursor.walk(
            &self.cleaning.segments[..sources],
            &mut self.bytes_moved,
            bytes,
            |scanner, header| {
                let size = copy_retained(filter, scanner, header, output)?;
                *written += size;
                Ok(Continue(size))
            },
        )?;
        if walked != ScanOutcome::End {
            return Ok(CleanerStep::Working);
        }
        let aborts = self.remaining_aborts(self.cleaning.segments[sources - 1].end)?;
        let PassPhase::Rewriting { output, .. } = std::mem::replace(&mut self.phase, PassPhase::Choosing)
        else {
            return Ok(CleanerStep::Working);
        };
        let was_cold = self.is_cold(sources);
        self.finish_group(sources, 0);
        let mut swapped = Box::new(output.commit()?);
        swapped.aborts = aborts;
        if was_cold {
            self.evict(&swapped.output);
        }
        Ok(CleanerStep::Swapped(swapped))
    }

    /// The aborts whose markers are in the group that ends at `end`, but past where this pass ends.
    fn remaining_aborts(&mut self, end: i64) -> io::Result<Vec<AbortedTxn>> {
        let mut aborts = Vec::new();
        if self.filter.dirty.end < end {
            aborts = self.aborts.find(self.filter.dirty.end..end, usize::MAX)?.aborts;
            aborts.retain(|abort| abort.marker_offset < end);
        }
        self.aborts.skip_to(end);
        Ok(aborts)
    }

    fn finish_group(&mut self, sources: usize, untouched_bytes: u64) {
        self.report.bytes_before +=
            self.cleaning.segments.drain(..sources).map(|source| source.size).sum::<u64>();
        self.report.bytes_after += untouched_bytes;
        self.phase = PassPhase::Choosing;
    }

    /// Whether nobody was reading the next group, which then should not push others out of the page cache.
    fn is_cold(&self, sources: usize) -> bool {
        self.cleaning.segments[..sources].iter().all(|source| self.cold.contains(&source.base))
    }

    fn evict(&self, segment: &Segment) {
        // The log's own handle gives up each range only once, but has to tell readers that pages may have gone.
        segment.file.evict(segment.size..segment.size);
        page_cache::evict_whole(
            &*self.cleaning.partition_dir.open_lazily(FileKind::Log, segment.base),
            segment.size,
        );
    }

    fn finish(&self) -> io::Result<CleanerStats> {
        let checkpoint = CleanerCheckpoint {
            first_dirty: self.filter.dirty.end,
            tombstones_due_ms: self.filter.latest_horizon,
        };
        checkpoint.write(&self.cleaning.partition_dir)?;
        Ok(CleanerStats { checkpoint, keys: self.filter.offset_map.keys(), ..self.report })
    }
}

impl BatchCursor {
    /// Calls `visit` with each batch from the cursor on, until `moved` reaches `limit`. `visit` returns how
    /// many bytes it wrote.
    fn walk(
        &mut self,
        segments: &[Segment],
        moved: &mut u64,
        limit: u64,
        mut visit: impl FnMut(&mut Scanner<'_>, &BatchHeader) -> Result<ControlFlow<(), u64>, ScanError>,
    ) -> io::Result<ScanOutcome> {
        while let Some(segment) = segments.get(self.segment) {
            let located = |error| segment.locate_error(error);
            let mut scanner = Scanner::new(&*segment.file, self.position, segment.size, ReadMode::Blocking);
            self.offset = self.offset.max(segment.base);
            while let Some(header) = scanner.header_within(self.offset..segment.end).map_err(located)? {
                let Continue(written) = visit(&mut scanner, &header).map_err(located)? else {
                    return Ok(ScanOutcome::Interrupted);
                };
                scanner.advance(&header);
                self.position = scanner.position();
                self.offset = header.next_offset();
                *moved += header.size() as u64 + written;
                if *moved >= limit {
                    return Ok(ScanOutcome::BudgetSpent);
                }
            }
            *self = Self { segment: self.segment + 1, ..Self::default() };
        }
        Ok(ScanOutcome::End)
    }
}

/// Writes what stays of a batch, and returns its size.
fn copy_retained(
    filter: &mut RecordFilter,
    scanner: &mut Scanner<'_>,
    header: &BatchHeader,
    output: &mut CleanedSegment,
) -> Result<u64, ScanError> {
    if filter.can_drop_unread(header) {
        return Ok(0);
    }
    let corrupt = corrupt_at(scanner);
    let original = scanner.batch(header)?;
    let result = filter.filter_batch(original).map_err(corrupt)?;
    let remains = match &result {
        FilterResult::Kept => original,
        FilterResult::Replaced(batch) => batch.view(),
        FilterResult::Dropped => return Ok(0),
    };
    output.push(remains)?;
    Ok(remains.header.size() as u64)
}

/// How many of the first segments would fit in one, even if nothing were removed. At least one.
fn group_len(segments: &[Segment], config: &LogConfig) -> usize {
    let mut bytes = 0;
    let mut index_bytes = 0;
    let fitting = segments.iter().take(MAX_GROUP).take_while(|segment| {
        bytes += segment.size;
        index_bytes += segment.offset_index.size().max(segment.time_index.size());
        bytes <= config.segment_bytes
            && index_bytes <= config.max_index_bytes
            && (segment.size == 0 || segment.end - 1 - segments[0].base <= MAX_RELATIVE)
    });
    fitting.count().max(1)
}

fn corrupt_at(scanner: &Scanner<'_>) -> impl FnOnce(BatchError) -> ScanError + use<> {
    let position = scanner.position();
    move |cause| ScanError::Corrupt { position, cause }
}
