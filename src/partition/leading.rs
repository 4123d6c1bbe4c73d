//! A replica that leads: what is appended, when it commits, and when its producer may be told.

use std::io;

use super::producers::{Earlier, Origin, Verdict};
use super::replica::Role;
use super::{Fetcher, Leader, Position, Reader, Replica, Report, Roster};
use crate::log::{AppendError, DurableOffset};
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, BatchHeader};

/// Who must have a batch before its producer is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

/// A batch that is in the log. [`Replica::standing`] says when its producer may be told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: i64,
    pub end_offset: i64,
    /// Only if the topic stamps batches with it.
    pub append_time: Option<i64>,
    pub log_start: i64,
    /// In another epoch, the same offsets may hold other records.
    leader_epoch: i32,
    acks: Acks,
    sync_owed: DurableOffset,
}

#[derive(Debug)]
pub enum NotAppended {
    Refused(ErrorCode),
    /// It would open a transaction, which its coordinator must vouch for first.
    Unenrolled,
    Log(AppendError),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    AwaitsSync,
    AwaitsReplicas,
    Done,
    /// It may or may not last. Clients retry after each such code.
    Unknown(ErrorCode),
}

impl Replica {
    /// Begins to lead, or takes in what has changed within the epoch. No write may be under way at the beginning.
    pub fn lead(&mut self, roster: &Roster) {
        match &mut self.role {
            Role::Leader(leader) if self.leader_epoch == roster.leader_epoch => leader.assign(roster),
            role => {
                *role = Role::Leader(Leader::new(self.log.end_offset().0, roster));
                self.leader_epoch = roster.leader_epoch;
                // An earlier leader may have acknowledged them on the strength of a copy that is gone.
                if !roster.followers.is_empty() {
                    self.acks_all_end = self.log.end_offset().0;
                }
            }
        }
        self.log.begin_epoch(roster.leader_epoch);
        self.commit();
    }

    /// Judges a valid batch. A retry of one that is already here gets that one's offsets. Any other is
    /// stamped, and must be written to the log's tail and passed to [`Replica::written`].
    pub fn admit(
        &mut self,
        batch: &mut Batch,
        origin: Origin,
        earlier: Earlier,
        acks: Acks,
        flush_messages: Option<u64>,
        now_ms: i64,
    ) -> Result<Option<Appended>, NotAppended> {
        let leader = self.leader().ok_or(NotAppended::Refused(ErrorCode::NotLeaderOrFollower))?;
        match self.producers.check(batch.view(), origin, earlier, self.log.end_offset().0) {
            Ok(Verdict::Duplicate(first)) => {
                let mut header = batch.header;
                (header.base_offset, header.max_timestamp) = (first.base_offset(), first.timestamp);
                header.leader_epoch = self.leader_epoch;
                // That the first copy is here does not mean that it has committed.
                Ok(Some(self.accept(&header, Acks::All, flush_messages)))
            }
            // Clients take this code for a success with no offset, so it waits until the batch is safe.
            Ok(Verdict::DuplicateBefore(later)) => {
                self.acks_all_end = self.acks_all_end.max(later.base_offset());
                let earlier = Appended { end_offset: later.base_offset(), ..self.whole_log() };
                Err(NotAppended::Refused(match self.standing(&earlier) {
                    Standing::Done => ErrorCode::DuplicateSequenceNumber,
                    _ => ErrorCode::RequestTimedOut,
                }))
            }
            Ok(Verdict::Enrol) => Err(NotAppended::Unenrolled),
            #[cfg(test)]
            Err(_) if crate::runtime::sim::Sabotage::BlameTheSequence.is_active() => {
                Err(NotAppended::Refused(ErrorCode::OutOfOrderSequenceNumber))
            }
            // As in Kafka, this comes before whatever is wrong with its epoch or its sequence.
            _ if acks == Acks::All && leader.margin().is_lt() => {
                Err(NotAppended::Refused(ErrorCode::NotEnoughReplicas))
            }
            Err(code) => Err(NotAppended::Refused(code)),
            Ok(Verdict::Append) => {
                self.log.prepare(batch, self.leader_epoch, now_ms).map(|()| None).map_err(NotAppended::Log)
            }
        }
    }

    pub fn written(
        &mut self,
        batch: &Batch,
        outcome: io::Result<()>,
        acks: Acks,
        flush_messages: Option<u64>,
        now_ms: i64,
    ) -> Result<Appended, NotAppended> {
        let header = &batch.header;
        self.log.appended(header, outcome, now_ms).map_err(|error| NotAppended::Log(error.into()))?;
        self.record(batch.view(), now_ms);
        Ok(self.accept(header, acks, flush_messages))
    }

    /// Every `flush_messages` records, the commit waits for a sync.
    fn accept(&mut self, header: &BatchHeader, acks: Acks, flush_messages: Option<u64>) -> Appended {
        let end = self.log.end_offset().0;
        let unsynced = end.abs_diff(self.sync_owed.max(self.log.durable_offset()).0);
        if flush_messages.is_some_and(|limit| unsynced >= limit) {
            self.sync_owed = DurableOffset(end);
        }
        if acks == Acks::All {
            self.acks_all_end = self.acks_all_end.max(header.last_offset() + 1);
        }
        self.commit();
        Appended {
            base_offset: header.base_offset,
            end_offset: header.last_offset() + 1,
            append_time: header.log_append_time(),
            leader_epoch: header.leader_epoch,
            acks,
            ..self.whole_log()
        }
    }

    /// Stands for every record that is in the log now, for whoever waits until they have all committed.
    pub fn accept_whole_log(&mut self) -> Appended {
        self.acks_all_end = self.log.end_offset().0;
        self.whole_log()
    }

    fn whole_log(&self) -> Appended {
        Appended {
            base_offset: self.log.start_offset().0,
            end_offset: self.log.end_offset().0,
            append_time: None,
            log_start: self.log.start_offset().0,
            leader_epoch: self.leader_epoch,
            acks: Acks::All,
            sync_owed: self.sync_owed,
        }
    }

    pub fn standing(&self, appended: &Appended) -> Standing {
        let Some(leader) = self.leader().filter(|_| self.leader_epoch == appended.leader_epoch) else {
            return Standing::Unknown(ErrorCode::NotLeaderOrFollower);
        };
        let (durable, end) = (self.log.durable_offset(), appended.end_offset);
        let is_committed = self.high_watermark >= end;
        // A duplicate may lie below the high watermark and yet be in this page cache alone.
        let is_safe = || durable.0 >= end || leader.has_second_copy(end);
        if durable < appended.sync_owed {
            Standing::AwaitsSync
        } else if appended.acks == Acks::Leader || (is_committed && is_safe()) {
            Standing::Done
        } else if !is_committed && leader.margin().is_lt() {
            Standing::Unknown(ErrorCode::NotEnoughReplicasAfterAppend)
        } else if leader.relies_on_disk() && durable.0 < end {
            Standing::AwaitsSync
        } else {
            Standing::AwaitsReplicas
        }
    }

    /// Whether commits wait for a sync, by `flush.messages` or for want of a follower.
    pub fn owes_sync(&self) -> bool {
        self.log.durable_offset() < self.sync_owed || self.owes_lone_sync()
    }

    fn owes_lone_sync(&self) -> bool {
        self.log.durable_offset().0 < self.acks_all_end && self.leader().is_some_and(Leader::relies_on_disk)
    }

    /// Moves a leader's high watermark as far as it may go. Readers never see what a producer could not be told.
    pub fn commit(&mut self) {
        let Some(leader) = self.leader() else { return };
        let durable = self.log.durable_offset();
        let own_end = if durable < self.sync_owed {
            durable.0
        } else if self.owes_lone_sync() {
            // Readers may have seen the earlier epochs' records already.
            durable.0.max(leader.epoch_start())
        } else {
            self.log.end_offset().0
        };
        if let Some(committed) = leader.committable(own_end) {
            self.raise_high_watermark(committed);
        }
    }

    /// Takes a follower's fetch for proof that it has all before its offset, unless its log is not this one.
    pub fn fetched_by(&mut self, fetcher: Fetcher, position: Position) -> Result<(), Report> {
        self.check_position(Reader::Follower(fetcher), position)?;
        let (marks, end) = (self.marks(), self.log.end_offset().0);
        if !(marks.log_start..=end).contains(&position.offset) {
            return Err(Report::OutOfRange(marks));
        }
        if let Some(leader) = self.leader_mut() {
            leader.fetched(fetcher, position, end, marks.high_watermark).map_err(Report::Failed)?;
        }
        self.commit();
        Ok(())
    }

    /// Whether the high watermark is known to be no lower than any that an earlier leader gave out.
    pub fn knows_high_watermark(&self) -> bool {
        self.leader().is_some_and(|leader| self.high_watermark >= leader.epoch_start())
    }
}
