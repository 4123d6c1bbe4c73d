//! The rules of one replica: what is appended, when it commits, and what a reader may see.

use std::io;

use super::producers::{Producers, Verdict};
use super::{Leader, Marks, Position, Reach, Reading, Report, Run};
use crate::log::{AppendError, ColdRead, DataSync, DurableOffset, Log, Read, Slice};
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, BatchHeader};

pub struct Replica {
    pub log: Log,
    pub producers: Producers,
    pub(super) role: Role,
    pub(super) leader_epoch: i32,
    pub(super) high_watermark: i64,
    /// Nothing past the high watermark commits until the log is durable up to here.
    pub(super) sync_owed: DurableOffset,
}

pub(super) enum Role {
    Leader(Leader),
    Follower,
}

/// A batch that is in the log. Its producer may be told once [`Replica::is_committed`] says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: i64,
    /// Only if the topic stamps batches with it.
    pub append_time: Option<i64>,
    pub log_start: i64,
    sync_owed: DurableOffset,
}

#[derive(Debug)]
pub enum NotAppended {
    Refused(ErrorCode),
    Log(AppendError),
}

/// A read either has its report, or needs the disk first.
pub enum Lookup {
    Done(Report),
    Cold(ColdLookup),
}

pub struct ColdLookup {
    read: Box<ColdRead>,
    marks: Marks,
}

impl ColdLookup {
    /// Blocks. The log moves on meanwhile, so the reader has to ask again for what follows.
    pub fn run(self) -> io::Result<Report> {
        Ok(reading(self.marks, self.read.run()?, Reach::Lapsed))
    }
}

impl Replica {
    /// A follower in no epoch, until it is told better.
    pub fn new(log: Log, producers: Producers, high_watermark: i64) -> Self {
        let sync_owed = log.durable_offset();
        Self { log, producers, role: Role::Follower, leader_epoch: -1, high_watermark, sync_owed }
    }

    pub fn lead(&mut self, leader_epoch: i32) {
        self.leader_epoch = leader_epoch;
        self.log.begin_epoch(leader_epoch);
        self.role = Role::Leader(Leader { epoch_start: self.log.end_offset().0 });
        self.commit();
    }

    pub fn follow(&mut self, leader_epoch: i32) {
        (self.role, self.leader_epoch) = (Role::Follower, leader_epoch);
    }

    pub fn leader(&self) -> Option<&Leader> {
        if let Role::Leader(leader) = &self.role { Some(leader) } else { None }
    }

    pub fn is_leader(&self) -> bool {
        self.leader().is_some()
    }

    pub fn leader_epoch(&self) -> i32 {
        self.leader_epoch
    }

    pub fn marks(&self) -> Marks {
        Marks { log_start: self.log.start_offset().0, high_watermark: self.high_watermark }
    }

    /// Refuses a client whose idea of the leader's epoch is wrong. A negative one has no idea.
    pub fn check_epoch(&self, believed: i32) -> Result<(), ErrorCode> {
        match believed {
            ..0 => Ok(()),
            _ if believed < self.leader_epoch => Err(ErrorCode::FencedLeaderEpoch),
            _ if believed > self.leader_epoch => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(()),
        }
    }

    /// Judges a valid batch. A retry of one that is already here gets that one's offsets. Any other is
    /// stamped, and must be written to the log's tail and passed to [`Replica::written`].
    pub fn admit(
        &mut self,
        batch: &mut Batch,
        flush_messages: Option<u64>,
        now_ms: i64,
    ) -> Result<Option<Appended>, NotAppended> {
        self.leader().ok_or(NotAppended::Refused(ErrorCode::NotLeaderOrFollower))?;
        match self.producers.check(&batch.header, self.log.end_offset().0).map_err(NotAppended::Refused)? {
            Verdict::Duplicate(first) => {
                let mut header = batch.header;
                (header.base_offset, header.max_timestamp) = (first.base_offset(), first.timestamp);
                Ok(Some(self.accept(&header, flush_messages)))
            }
            Verdict::Append => {
                // Whatever keeps it from being written, its successor must not go first.
                self.producers.await_retry(&batch.header, now_ms);
                self.log.prepare(batch, self.leader_epoch, now_ms).map(|()| None).map_err(NotAppended::Log)
            }
        }
    }

    pub fn written(
        &mut self,
        header: &BatchHeader,
        outcome: io::Result<()>,
        flush_messages: Option<u64>,
        now_ms: i64,
    ) -> Result<Appended, NotAppended> {
        self.log.appended(header, outcome, now_ms).map_err(|error| NotAppended::Log(error.into()))?;
        self.producers.record(header, now_ms);
        Ok(self.accept(header, flush_messages))
    }

    /// Every `flush_messages` records, the commit waits for a sync.
    fn accept(&mut self, header: &BatchHeader, flush_messages: Option<u64>) -> Appended {
        let end = self.log.end_offset().0;
        let unsynced = end.abs_diff(self.sync_owed.max(self.log.durable_offset()).0);
        if flush_messages.is_some_and(|limit| unsynced >= limit) {
            self.sync_owed = DurableOffset(end);
        }
        self.commit();
        Appended {
            base_offset: header.base_offset,
            append_time: header.log_append_time(),
            log_start: self.log.start_offset().0,
            sync_owed: self.sync_owed,
        }
    }

    pub fn is_committed(&self, appended: &Appended) -> bool {
        self.log.durable_offset() >= appended.sync_owed
    }

    /// The sync that commits are waiting for, if any is.
    pub fn owed_sync(&self) -> Option<DataSync> {
        (self.log.durable_offset() < self.sync_owed).then(|| self.log.sync()).flatten()
    }

    /// Moves the high watermark as far as it may go. Readers never see what a producer could not be told.
    pub fn commit(&mut self) {
        let Role::Leader(_) = self.role else { return };
        let durable = self.log.durable_offset();
        let committed = if durable >= self.sync_owed { self.log.end_offset().0 } else { durable.0 };
        self.high_watermark = self.high_watermark.max(committed);
    }

    /// What to tell a reader instead of records, if it does not stand where it thinks it does.
    pub fn check_position(&self, position: Position) -> Result<(), Report> {
        self.check_epoch(position.current_leader_epoch).map_err(Report::Failed)?;
        self.leader().ok_or(Report::Failed(ErrorCode::NotLeaderOrFollower))?;
        if position.last_fetched_epoch < 0 {
            return Ok(());
        }
        let marks = self.marks();
        match self
            .log
            .end_of_epoch(position.last_fetched_epoch)
            .filter(|_| position.offset >= marks.log_start)
        {
            None => Err(Report::Failed(ErrorCode::OffsetOutOfRange)),
            Some((epoch, end_offset))
                if epoch < position.last_fetched_epoch || end_offset < position.offset =>
            {
                Err(Report::Diverged { marks, epoch, end_offset })
            }
            Some(_) => Ok(()),
        }
    }

    /// The committed batches from `offset` on. `at_end` is the reach of a report that gets to the last one.
    pub fn read(&self, offset: i64, max_bytes: usize, at_end: Reach, now_ms: i64) -> Lookup {
        let marks = self.marks();
        Lookup::Done(match self.log.read(offset, marks.high_watermark, max_bytes, now_ms) {
            Read::OutOfRange => Report::Failed(ErrorCode::OffsetOutOfRange),
            Read::Empty => reading(marks, None, at_end),
            Read::Ready(slice) => reading(marks, Some(slice), at_end),
            Read::Cold(read) => return Lookup::Cold(ColdLookup { read, marks }),
        })
    }
}

fn reading(marks: Marks, slice: Option<Slice>, at_end: Reach) -> Report {
    let reach = if slice.as_ref().is_none_or(|slice| slice.reaches_bound) { at_end } else { Reach::Behind };
    let records = slice.map(|Slice { region, first_batch_len, .. }| Run { region, first_batch_len });
    Report::Read(Reading { marks, records, reach })
}
