//! One replica, in either role, and what a reader may see of it.

use std::io;

use super::producers::Producers;
use super::{Leader, Marks, Position, Reach, Reader, Reading, Report, Run};
use crate::log::{AbortSearch, ColdRead, DurableOffset, Hole, Log, Overlap, Read, Scrutiny, Slice};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchView, Marker};
use crate::wire::messages::fetch::AbortedTransaction;
use crate::wire::messages::report_log_ends::LogEnd;

pub struct Replica {
    pub log: Log,
    pub producers: Producers,
    pub(super) role: Role,
    pub(super) leader_epoch: i32,
    pub(super) high_watermark: i64,
    /// Nothing past the high watermark commits until the log is durable up to here.
    pub(super) sync_owed: DurableOffset,
    /// The records before this must outlast one machine's loss of power: on a follower, or else on the disk.
    pub(super) acks_all_end: i64,
}

pub(super) enum Role {
    Leader(Leader),
    Follower,
}

/// What a replica knows that its files do not, kept while its log is closed for a move.
pub struct Memory {
    role: Role,
    leader_epoch: i32,
    high_watermark: i64,
}

/// A read either has its report, or needs a helper thread first.
pub enum Lookup {
    Done(Report),
    Cold(ColdLookup),
}

impl Lookup {
    /// To find the records, or to send them. Never blocks.
    pub fn needs_disk(&self) -> bool {
        match self {
            Self::Done(Report::Read(Reading { records: Some(Run { region, .. }), .. })) => {
                !region.file.is_resident(region.position, region.len)
            }
            Self::Done(_) => false,
            Self::Cold(lookup) => lookup.needs_disk(),
        }
    }
}

pub struct ColdLookup {
    read: Box<ColdRead>,
    aborts: Option<Box<AbortSearch>>,
    outline: Box<Reading>,
}

impl ColdLookup {
    /// Never blocks.
    pub fn needs_disk(&self) -> bool {
        self.read.needs_disk()
    }

    /// About how many bytes of headers and records it will walk, if any.
    pub fn walk_len(&self) -> Option<usize> {
        self.read.walk_len()
    }

    /// Blocks. The log moves on meanwhile, so the reader has to ask again for what follows.
    pub fn run(self) -> io::Result<Report> {
        let (mut read, mut outline) = (*self.read, *self.outline);
        if let Some(search) = self.aborts {
            let overlap = search.run()?;
            (read, outline) = (read.until(overlap.end), with_aborts(outline, overlap));
        }
        Ok(fill(outline, read.run()?))
    }
}

impl Replica {
    /// A follower in no epoch, until it is told better.
    pub fn new(log: Log, producers: Producers, high_watermark: i64) -> Self {
        let sync_owed = log.durable_offset();
        // What was compacted had committed. Followers go by this to learn that they may have missed a tombstone.
        let high_watermark = high_watermark.max(log.first_dirty().min(log.end_offset().0));
        let mut replica = Self {
            log,
            producers,
            role: Role::Follower,
            leader_epoch: -1,
            high_watermark,
            sync_owed,
            acks_all_end: 0,
        };
        replica.forget_removed();
        replica
    }

    /// Notes a batch that has just been appended.
    pub(super) fn record(&mut self, batch: BatchView<'_>, now_ms: i64) {
        if let Some(abort) = self.producers.record(&batch.header, Marker::read(batch), now_ms) {
            self.log.index_abort(abort);
        }
    }

    /// Forgets the transactions whose records compaction has removed.
    pub fn forget_removed(&mut self) {
        self.producers.forget_compacted(self.log.first_dirty());
    }

    pub(super) fn raise_high_watermark(&mut self, offset: i64) {
        self.high_watermark = self.high_watermark.max(offset);
        self.producers.transactions.settle(self.high_watermark);
    }

    pub fn follow(&mut self, leader_epoch: i32) {
        (self.role, self.leader_epoch) = (Role::Follower, leader_epoch);
    }

    pub fn take_memory(&mut self) -> Memory {
        self.leader_mut().into_iter().for_each(Leader::doubt);
        let role = std::mem::replace(&mut self.role, Role::Follower);
        Memory { role, leader_epoch: self.leader_epoch, high_watermark: self.high_watermark }
    }

    pub fn recall(&mut self, Memory { role, leader_epoch, high_watermark }: Memory) {
        (self.role, self.leader_epoch) = (role, leader_epoch);
        self.high_watermark = high_watermark.min(self.log.end_offset().0);
    }

    pub fn leader(&self) -> Option<&Leader> {
        if let Role::Leader(leader) = &self.role { Some(leader) } else { None }
    }

    pub fn leader_mut(&mut self) -> Option<&mut Leader> {
        if let Role::Leader(leader) = &mut self.role { Some(leader) } else { None }
    }

    pub fn is_leader(&self) -> bool {
        self.leader().is_some()
    }

    pub fn leader_epoch(&self) -> i32 {
        self.leader_epoch
    }

    pub fn marks(&self) -> Marks {
        let (log_start, high_watermark) = (self.log.start_offset().0, self.high_watermark);
        let unstable = self.producers.transactions.first_unstable();
        let last_stable = unstable.map_or(high_watermark, |first| first.max(log_start).min(high_watermark));
        Marks { log_start, last_stable, high_watermark }
    }

    /// For an election, to which offsets that damage has left without records count for nothing.
    pub fn log_end(&self) -> LogEnd {
        let (log, is_damaged) = (&self.log, self.log.damaged_from().is_some());
        let offset = if is_damaged { log.end_of_records() } else { log.end_offset().0 };
        let epoch = log.epoch_at(offset - 1).filter(|_| offset > log.start_offset().0);
        LogEnd { last_epoch: epoch.unwrap_or(-1), offset, is_damaged }
    }

    /// An absent follower is sent nothing, since the controller goes by a bound on what it holds.
    pub fn withholds_from(&self, reader: Reader) -> bool {
        matches!((reader, self.leader()), (Reader::Follower(fetcher), Some(leader)) if leader.is_absent(fetcher))
    }

    /// On a leader, what every replica is known to have.
    pub fn least_replica_end(&self) -> i64 {
        self.leader().map_or(0, |leader| leader.least_end(self.log.end_offset().0))
    }

    /// Refuses whoever has a wrong idea of the leader's epoch, or of who leads. A negative epoch is no idea.
    pub fn check_leader(&self, believed_epoch: i32, needs_leader: bool) -> Result<(), ErrorCode> {
        match believed_epoch {
            0.. if believed_epoch < self.leader_epoch => Err(ErrorCode::FencedLeaderEpoch),
            0.. if believed_epoch > self.leader_epoch => Err(ErrorCode::UnknownLeaderEpoch),
            _ if needs_leader && !self.is_leader() => Err(ErrorCode::NotLeaderOrFollower),
            _ => Ok(()),
        }
    }

    /// What to tell a reader instead of records, if it does not stand where it thinks it does.
    pub fn check_position(&self, reader: Reader, position: Position) -> Result<(), Report> {
        self.check_leader(position.current_leader_epoch, reader.needs_leader()).map_err(Report::Failed)?;
        if self.withholds_from(reader) {
            // It still hears of deletions, which may be what gives it the room to come back.
            return Err(match position.log_start < self.marks().log_start {
                true => Report::OutOfRange(self.marks()),
                false => Report::Failed(ErrorCode::NotLeaderOrFollower),
            });
        }
        // It may take this for the leader, and would give up its place if it heard that that is out of range.
        if !self.is_leader() && position.current_leader_epoch < 0 && position.offset > self.log.end_offset().0
        {
            return Err(Report::Failed(ErrorCode::NotLeaderOrFollower));
        }
        if position.last_fetched_epoch < 0 {
            return Ok(());
        }
        let marks = self.marks();
        match self
            .log
            .end_of_epoch(position.last_fetched_epoch)
            .filter(|_| position.offset >= marks.log_start)
        {
            None => Err(Report::OutOfRange(marks)),
            Some((epoch, end_offset))
                if epoch < position.last_fetched_epoch || end_offset < position.offset =>
            {
                Err(Report::Diverged { marks, epoch, end_offset })
            }
            Some(_) => Ok(()),
        }
    }

    /// Followers read all that there is, and consumers what has committed.
    pub fn end_for(&self, reader: Reader) -> i64 {
        match reader {
            Reader::Follower(_) => self.log.end_offset().0,
            Reader::Consumer { read_committed: true, .. } => self.marks().last_stable,
            Reader::Consumer { .. } => self.high_watermark,
        }
    }

    /// What `reader` may see from `offset` on. `at_end` is the reach of a report that gets to the last of it.
    pub fn read(&self, reader: Reader, offset: i64, max_bytes: usize, at_end: Reach, now_ms: i64) -> Lookup {
        // Sound records may lie behind the bad bytes. Only a consumer or the operator may give them up.
        if self.log.hole_at(offset) == Some(Hole::Unreadable) {
            return Lookup::Done(Report::Failed(ErrorCode::KafkaStorageError));
        }
        self.read_with(self.log.scrutiny_at(offset, now_ms), reader, offset, max_bytes, at_end, now_ms)
    }

    /// Committed batches as they lie, for a reader that would sooner pass over damage than wait at it.
    pub fn read_unchecked(&self, offset: i64, max_bytes: usize, now_ms: i64) -> Lookup {
        let reader = Reader::Consumer { needs_leader: true, read_committed: false };
        self.read_with(Scrutiny::None, reader, offset, max_bytes, Reach::Lapsed, now_ms)
    }

    fn read_with(
        &self,
        scrutiny: Scrutiny,
        reader: Reader,
        offset: i64,
        max_bytes: usize,
        at_end: Reach,
        now_ms: i64,
    ) -> Lookup {
        // Records that this log has lost are passed over only if no other replica can have them.
        if self.log.hole_at(offset).is_some() && self.leader().is_none_or(|it| it.replicas() > 1) {
            return Lookup::Done(Report::Failed(ErrorCode::KafkaStorageError));
        }
        let (marks, end) = (self.marks(), self.end_for(reader));
        let mut outline = Reading { marks, end, records: None, aborted: Vec::new(), reach: at_end };
        let mut bound = end;
        if reader.reads_committed() && (marks.log_start..end).contains(&offset) {
            match self.log.aborts_for_read(offset, end) {
                Ok(overlap) => (bound, outline) = (overlap.end, with_aborts(outline, overlap)),
                Err(search) => {
                    return match self.log.cold_read(scrutiny, offset, end, max_bytes) {
                        Some(read) => cold(read, Some(Box::new(search)), outline),
                        None => Lookup::Done(fill(outline, None)),
                    };
                }
            }
        }
        look_up(self.log.read_with(scrutiny, offset, bound, max_bytes, now_ms), outline)
    }

    /// Committed batches that are sound in every field, of a log with no known damage.
    pub fn read_checked(&self, offset: i64, max_bytes: usize) -> Lookup {
        if self.log.damaged_from().is_some() {
            return Lookup::Done(Report::Failed(ErrorCode::KafkaStorageError));
        }
        let (marks, end) = (self.marks(), self.high_watermark);
        let outline = Reading { marks, end, records: None, aborted: Vec::new(), reach: Reach::Lapsed };
        look_up(self.log.read_checked(offset, end, max_bytes), outline)
    }

    /// Like [`Replica::read`], for a follower. It is never taken past records that this log has lost.
    pub fn read_to_copy(&self, position: Position, max_bytes: usize, at_end: Reach, now_ms: i64) -> Lookup {
        let (log, offset, end) = (&self.log, position.offset, self.log.end_offset().0);
        let Some(bound) = log.whole_until(offset) else {
            return Lookup::Done(Report::Failed(ErrorCode::KafkaStorageError));
        };
        let read = if position.wants_check || log.is_spoiled_at(offset) {
            log.read_checked(offset, bound.min(end), max_bytes)
        } else {
            log.read(offset, bound.min(end), max_bytes, now_ms)
        };
        let reach = if bound < end { Reach::Behind } else { at_end };
        look_up(read, Reading { marks: self.marks(), end, records: None, aborted: Vec::new(), reach })
    }
}

fn look_up(read: Read, outline: Reading) -> Lookup {
    Lookup::Done(match read {
        Read::OutOfRange => Report::OutOfRange(outline.marks),
        Read::Empty => fill(outline, None),
        Read::Ready(slice) => fill(outline, Some(slice)),
        Read::Cold(read) => return cold(read, None, outline),
    })
}

fn cold(read: Box<ColdRead>, aborts: Option<Box<AbortSearch>>, outline: Reading) -> Lookup {
    let reach = if outline.reach == Reach::Watched { Reach::Lapsed } else { outline.reach };
    Lookup::Cold(ColdLookup { read, aborts, outline: Box::new(Reading { reach, ..outline }) })
}

fn with_aborts(outline: Reading, Overlap { end, aborts }: Overlap) -> Reading {
    let listed = aborts
        .iter()
        .map(|it| AbortedTransaction { producer_id: it.producer_id, first_offset: it.first_offset });
    let reach = if end < outline.end { Reach::Behind } else { outline.reach };
    Reading { aborted: listed.collect(), reach, ..outline }
}

fn fill(outline: Reading, slice: Option<Slice>) -> Report {
    let reach =
        if slice.as_ref().is_none_or(|slice| slice.reaches_bound) { outline.reach } else { Reach::Behind };
    let records = slice.map(|Slice { region, first_batch_len, .. }| Run { region, first_batch_len });
    Report::Read(Reading { records, reach, ..outline })
}
