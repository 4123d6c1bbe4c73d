//! One pass over a log: map the dirty keys, then rewrite the segments, oldest first, a group at a time.
//!
//! The order matters. Each group is durable before the next begins, so no crash finds a tombstone gone
//! and a value that it deleted still there.

use std::io;
use std::ops::ControlFlow::{self, Break, Continue};

use super::checkpoint::Checkpoint;
use super::outcomes::Outcomes;
use super::sieve::{Fate, Sieve};
use crate::log::scan::{Access, ScanError, Scanner};
use crate::log::segment::{MAX_RELATIVE, Segment};
use crate::log::swap::{Cleaning, Rewrite, Swapped};
use crate::log::{Abort, AbortSearch, LogConfig};
use crate::wire::batch::{BatchError, BatchHeader};

/// A swap keeps three descriptors open for each source, until the log lets go of it.
pub(super) const MAX_GROUP: usize = 32;

/// A pass ends early rather than hold more aborts than this. Tests reach it with small logs.
const MAX_ABORTS: usize = if cfg!(test) { 4 } else { 1 << 19 };

/// What a log's producers need it to keep.
#[derive(Debug, Clone, Default)]
pub struct Pins {
    /// The batches that end at these offsets stay, even if empty.
    pub last_offsets: Vec<i64>,
    /// The producers, each with an epoch, that only a marker speaks for.
    pub marked_only: Vec<(i64, i16)>,
}

type FindPins = Box<dyn FnOnce() -> Pins + Send>;

/// A job that is run in short steps, so that its driver can pace it or stop it between any two.
pub struct Pass {
    /// Its segments are those not yet dealt with, so that a replaced one's space is freed at once.
    pub(super) cleaning: Cleaning,
    config: LogConfig,
    sieve: Sieve,
    /// Until the first step.
    pins: Option<FindPins>,
    aborts: AbortSearch,
    phase: Phase,
    cursor: Cursor,
    /// The bytes read and written in the current step.
    moved: u64,
    report: Report,
}

enum Phase {
    Mapping,
    /// Between two groups.
    Choosing,
    /// Looking for a reason to rewrite a segment that has no neighbour to merge with.
    Probing,
    Rewriting {
        sources: usize,
        output: Box<Rewrite>,
    },
}

/// The next batch to read.
#[derive(Default)]
struct Cursor {
    segment: usize,
    position: u64,
    /// Where the last batch ended.
    offset: i64,
}

pub enum Step {
    Working,
    /// Hand this to `Log::swapped`, and go on.
    Swapped(Box<Swapped>),
    Done(Report),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Report {
    pub(super) checkpoint: Checkpoint,
    pub keys: usize,
    pub bytes_before: u64,
    pub bytes_after: u64,
}

/// Why a walk over batches ended.
#[derive(PartialEq, Eq)]
enum Walked {
    ToTheEnd,
    /// The step has moved its share of bytes.
    Enough,
    /// The visitor asked to stop.
    Stopped,
}

impl Pass {
    pub(super) fn new(
        cleaning: Cleaning,
        config: LogConfig,
        sieve: Sieve,
        pins: FindPins,
        aborts: AbortSearch,
    ) -> Self {
        let first_dirty = cleaning.segments.partition_point(|segment| segment.end <= sieve.dirty.start);
        let cursor = Cursor { segment: first_dirty, ..Cursor::default() };
        Self {
            cleaning,
            config,
            sieve,
            pins: Some(pins),
            aborts,
            phase: Phase::Mapping,
            cursor,
            moved: 0,
            report: Report::default(),
        }
    }

    /// Reads and writes about `bytes`. Blocks. After an error, only [`Pass::close`] is left.
    pub fn step(&mut self, bytes: u64) -> io::Result<Step> {
        self.moved = 0;
        if let Some(pins) = self.pins.take() {
            self.prepare(pins())?;
        }
        while self.moved < bytes {
            match self.phase {
                Phase::Mapping => self.map(bytes)?,
                Phase::Choosing if self.cleaning.segments.is_empty() => {
                    return self.conclude().map(Step::Done);
                }
                Phase::Choosing => self.choose_group()?,
                Phase::Probing => self.probe(bytes)?,
                Phase::Rewriting { .. } => return self.rewrite(bytes),
            }
        }
        Ok(Step::Working)
    }

    /// The offset that it takes every replica to have reached.
    pub fn replicated(&self) -> i64 {
        self.sieve.replicated
    }

    /// How many bytes the last step read and wrote.
    pub fn bytes_moved(&self) -> u64 {
        self.moved
    }

    /// Removes any unfinished output, and frees the map. Blocks.
    pub fn close(self) {
        if let Phase::Rewriting { output, .. } = self.phase {
            output.abandon();
        }
    }

    fn prepare(&mut self, Pins { last_offsets, marked_only }: Pins) -> io::Result<()> {
        let sieve = &mut self.sieve;
        let overlap = self.aborts.find(sieve.dirty.clone(), MAX_ABORTS)?;
        sieve.dirty.end = overlap.end;
        sieve.outcomes = Outcomes::new(overlap.aborts, marked_only);
        sieve.pinned.extend(last_offsets);
        Ok(())
    }

    fn map(&mut self, bytes: u64) -> io::Result<()> {
        let sieve = &mut self.sieve;
        let walked =
            self.cursor.walk(&self.cleaning.segments, &mut self.moved, bytes, |scanner, header| {
                let damaged = damage_at(scanner);
                let has_room = header.next_offset() <= sieve.dirty.start
                    || sieve.learn(scanner.batch(header)?).map_err(damaged)?;
                Ok(if has_room { Continue(0) } else { Break(()) })
            })?;
        if walked != Walked::Enough {
            sieve.keys.seal();
            self.cleaning.segments.retain(|segment| segment.base < sieve.dirty.end);
            self.phase = Phase::Choosing;
        }
        Ok(())
    }

    fn choose_group(&mut self) -> io::Result<()> {
        self.sieve.outcomes.begin_group();
        match group_len(&self.cleaning.segments, &self.config) {
            1 => (self.phase, self.cursor) = (Phase::Probing, Cursor::default()),
            sources => self.begin_rewrite(sources)?,
        }
        Ok(())
    }

    fn probe(&mut self, bytes: u64) -> io::Result<()> {
        let sieve = &mut self.sieve;
        let walked =
            self.cursor.walk(&self.cleaning.segments[..1], &mut self.moved, bytes, |scanner, header| {
                let damaged = damage_at(scanner);
                let fate = sieve.judge(scanner.batch(header)?).map_err(damaged)?;
                Ok(if matches!(fate, Fate::Kept) { Continue(0) } else { Break(()) })
            })?;
        match walked {
            Walked::Enough => {}
            Walked::Stopped => self.begin_rewrite(1)?,
            Walked::ToTheEnd => self.leave_group(1, self.cleaning.segments[0].size),
        }
        Ok(())
    }

    fn begin_rewrite(&mut self, sources: usize) -> io::Result<()> {
        for source in &self.cleaning.segments[..sources] {
            // Recovery leaves damage in place for somebody to look at, and a swap would destroy it.
            if source.file.size()? > source.size {
                let unread = ScanError::Damaged { position: source.size, cause: BatchError::Truncated };
                return Err(source.blame(unread));
            }
        }
        self.sieve.outcomes.rewind();
        let output = Box::new(self.cleaning.rewrite(0..sources)?);
        (self.phase, self.cursor) = (Phase::Rewriting { sources, output }, Cursor::default());
        Ok(())
    }

    fn rewrite(&mut self, bytes: u64) -> io::Result<Step> {
        let Phase::Rewriting { sources, ref mut output } = self.phase else { return Ok(Step::Working) };
        let (sieve, written) = (&mut self.sieve, &mut self.report.bytes_after);
        let walked = self.cursor.walk(
            &self.cleaning.segments[..sources],
            &mut self.moved,
            bytes,
            |scanner, header| {
                let size = copy_remains(sieve, scanner, header, output)?;
                *written += size;
                Ok(Continue(size))
            },
        )?;
        if walked != Walked::ToTheEnd {
            return Ok(Step::Working);
        }
        let aborts = self.remaining_aborts(self.cleaning.segments[sources - 1].end)?;
        let Phase::Rewriting { output, .. } = std::mem::replace(&mut self.phase, Phase::Choosing) else {
            return Ok(Step::Working);
        };
        self.leave_group(sources, 0);
        let mut swapped = Box::new(output.commit()?);
        swapped.aborts = aborts;
        Ok(Step::Swapped(swapped))
    }

    /// The aborts whose markers are in the group that ends at `end`, but past where this pass ends.
    fn remaining_aborts(&mut self, end: i64) -> io::Result<Vec<Abort>> {
        let mut aborts = Vec::new();
        if self.sieve.dirty.end < end {
            aborts = self.aborts.find(self.sieve.dirty.end..end, usize::MAX)?.aborts;
            aborts.retain(|abort| abort.marker_offset < end);
        }
        self.aborts.skip_to(end);
        Ok(aborts)
    }

    fn leave_group(&mut self, sources: usize, untouched_bytes: u64) {
        self.report.bytes_before +=
            self.cleaning.segments.drain(..sources).map(|source| source.size).sum::<u64>();
        self.report.bytes_after += untouched_bytes;
        self.phase = Phase::Choosing;
    }

    fn conclude(&self) -> io::Result<Report> {
        let checkpoint =
            Checkpoint { first_dirty: self.sieve.dirty.end, tombstones_due_ms: self.sieve.latest_horizon };
        checkpoint.write(&self.cleaning.home)?;
        Ok(Report { checkpoint, keys: self.sieve.keys.keys(), ..self.report })
    }
}

impl Cursor {
    /// Shows `visit` each batch from here on, until `moved` reaches `limit`. It returns how much it wrote.
    fn walk(
        &mut self,
        segments: &[Segment],
        moved: &mut u64,
        limit: u64,
        mut visit: impl FnMut(&mut Scanner<'_>, &BatchHeader) -> Result<ControlFlow<(), u64>, ScanError>,
    ) -> io::Result<Walked> {
        while let Some(segment) = segments.get(self.segment) {
            let located = |error| segment.blame(error);
            let mut scanner = Scanner::new(&*segment.file, self.position, segment.size, Access::Blocking);
            self.offset = self.offset.max(segment.base);
            while let Some(header) = scanner.header_within(self.offset..segment.end).map_err(located)? {
                let Continue(written) = visit(&mut scanner, &header).map_err(located)? else {
                    return Ok(Walked::Stopped);
                };
                scanner.advance(&header);
                (self.position, self.offset) = (scanner.position(), header.next_offset());
                *moved += header.size() as u64 + written;
                if *moved >= limit {
                    return Ok(Walked::Enough);
                }
            }
            *self = Self { segment: self.segment + 1, ..Self::default() };
        }
        Ok(Walked::ToTheEnd)
    }
}

/// Writes what stays of a batch, and returns its size.
fn copy_remains(
    sieve: &mut Sieve,
    scanner: &mut Scanner<'_>,
    header: &BatchHeader,
    output: &mut Rewrite,
) -> Result<u64, ScanError> {
    if sieve.drops_unread(header) {
        return Ok(0);
    }
    let damaged = damage_at(scanner);
    let original = scanner.batch(header)?;
    let fate = sieve.judge(original).map_err(damaged)?;
    let remains = match &fate {
        Fate::Kept => original,
        Fate::Replaced(batch) => batch.view(),
        Fate::Dropped => return Ok(0),
    };
    output.push(remains)?;
    Ok(remains.header.size() as u64)
}

/// How many of the first segments would fit in one, even if nothing were removed. At least one.
fn group_len(segments: &[Segment], config: &LogConfig) -> usize {
    let (mut bytes, mut index_bytes) = (0, 0);
    let fitting = segments.iter().take(MAX_GROUP).take_while(|segment| {
        bytes += segment.size;
        index_bytes += segment.offsets.size().max(segment.times.size());
        bytes <= config.segment_bytes
            && index_bytes <= config.max_index_bytes
            && (segment.size == 0 || segment.end - 1 - segments[0].base <= MAX_RELATIVE)
    });
    fitting.count().max(1)
}

fn damage_at(scanner: &Scanner<'_>) -> impl FnOnce(BatchError) -> ScanError + use<> {
    let position = scanner.position();
    move |cause| ScanError::Damaged { position, cause }
}
