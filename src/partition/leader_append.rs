//! A leader's append path: which batches are appended, when they commit, and when the producer is
//! acknowledged. Kafka's counterparts are `Partition.appendRecordsToLeader` and
//! `checkEnoughReplicasReachOffset`.

use super::producers::{AppendOrigin, EarlierBatches, ProducerCheck};
use super::replica::ReplicaRole;
use super::{FetchClient, FetchPosition, LeaderAndIsr, LeaderState, ReadResult, Replica, ReplicaIdentity};
use crate::log::{AppendError, DurableOffset};
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, BatchHeader};

/// Which replicas must have a batch before it is acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

/// A batch that is in the log. [`Replica::ack_status`] says when it may be acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AppendInfo {
    pub base_offset: i64,
    pub end_offset: i64,
    /// Set only if the topic uses `LogAppendTime`.
    pub append_time: Option<i64>,
    pub log_start: i64,
    /// The epoch of the append. In another epoch, the same offsets may hold other records.
    leader_epoch: i32,
    acks: Acks,
    required_durable: DurableOffset,
}

#[derive(Debug)]
pub enum AppendRejection {
    Rejected(ErrorCode),
    /// The batch would open a transaction, which must be verified with its coordinator first.
    Unverified,
    Log(AppendError),
}

/// Whether an appended batch may be acknowledged yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AckStatus {
    AwaitsSync,
    AwaitsReplicas,
    Done,
    /// The batch may or may not survive. Clients retry after each such code.
    Indeterminate(ErrorCode),
}

impl Replica {
    /// Becomes the leader, or applies what has changed within the leader epoch. No write may be in flight
    /// when an epoch begins.
    pub fn make_leader(&mut self, leader_and_isr: &LeaderAndIsr) {
        match &mut self.role {
            ReplicaRole::Leader(leader) if self.leader_epoch == leader_and_isr.leader_epoch => {
                leader.assign(leader_and_isr)
            }
            role => {
                *role = ReplicaRole::Leader(LeaderState::new(self.log.end_offset().0, leader_and_isr));
                self.leader_epoch = leader_and_isr.leader_epoch;
                // An earlier leader may have acknowledged the records in the log because of a second copy
                // that is now gone.
                if !leader_and_isr.followers.is_empty() {
                    self.acks_all_end = self.log.end_offset().0;
                }
            }
        }
        self.log.assign_epoch_start_offset(leader_and_isr.leader_epoch);
        self.maybe_increment_high_watermark();
    }

    /// Checks a well-formed batch against the producer state and the ISR. For a duplicate, returns the first
    /// copy's offsets. `None` means that the batch has been stamped: the caller writes it to the log's tail,
    /// and passes the outcome to [`Replica::appended_as_leader`].
    pub fn prepare_append(
        &mut self,
        batch: &mut Batch,
        origin: AppendOrigin,
        earlier: EarlierBatches,
        acks: Acks,
        flush_messages: Option<u64>,
        now_ms: i64,
    ) -> Result<Option<AppendInfo>, AppendRejection> {
        let leader = self.leader().ok_or(AppendRejection::Rejected(ErrorCode::NotLeaderOrFollower))?;
        match self.producers.check(batch.view(), origin, earlier, self.log.end_offset().0) {
            Ok(ProducerCheck::Duplicate(first)) => {
                let mut header = batch.header;
                header.base_offset = first.base_offset();
                header.max_timestamp = first.timestamp;
                header.leader_epoch = self.leader_epoch;
                // The first copy may not have committed yet, so the duplicate waits as the first did.
                Ok(Some(self.accept(&header, Acks::All, flush_messages)))
            }
            // Clients take DUPLICATE_SEQUENCE_NUMBER for a success without an offset, so it is sent only once
            // the first copy could be acknowledged.
            Ok(ProducerCheck::DuplicateBefore(later)) => {
                self.acks_all_end = self.acks_all_end.max(later.base_offset());
                let earlier = AppendInfo { end_offset: later.base_offset(), ..self.whole_log() };
                Err(AppendRejection::Rejected(match self.ack_status(&earlier) {
                    AckStatus::Done => ErrorCode::DuplicateSequenceNumber,
                    _ => ErrorCode::RequestTimedOut,
                }))
            }
            Ok(ProducerCheck::NeedsVerification) => Err(AppendRejection::Unverified),
            #[cfg(test)]
            Err(_) if crate::runtime::sim::Sabotage::BlameTheSequence.is_active() => {
                Err(AppendRejection::Rejected(ErrorCode::OutOfOrderSequenceNumber))
            }
            // As in Kafka, this comes before whatever is wrong with its epoch or its sequence.
            _ if acks == Acks::All && leader.cmp_min_isr().is_lt() => {
                Err(AppendRejection::Rejected(ErrorCode::NotEnoughReplicas))
            }
            Err(code) => Err(AppendRejection::Rejected(code)),
            Ok(ProducerCheck::Append) => self
                .log
                .prepare_as_leader(batch, self.leader_epoch, now_ms)
                .map(|()| None)
                .map_err(AppendRejection::Log),
        }
    }

    /// Stamps `batch`, and returns true, if it can share a write with `joined`, which have been prepared for it.
    /// Anything out of the ordinary waits for its own turn, since the producer state has yet to see those batches.
    pub fn join_append(
        &self,
        joined: &[(Batch, Acks)],
        joined_bytes: usize,
        batch: &mut Batch,
        acks: Acks,
        now_ms: i64,
    ) -> bool {
        let Some((previous, _)) = joined.last() else { return false };
        let header = &batch.header;
        let own_previous = joined
            .iter()
            .map(|(earlier, _)| &earlier.header)
            .rfind(|earlier| earlier.producer_id == header.producer_id);
        let is_next = match own_previous.filter(|_| header.has_producer()) {
            Some(earlier) => {
                (earlier.producer_epoch, earlier.is_transactional())
                    == (header.producer_epoch, header.is_transactional())
                    && header.base_sequence == earlier.last_sequence().wrapping_add(1) & i32::MAX
            }
            // No gap in sequences is let through after a rejection, so only a batch that has none passes.
            None => {
                let earlier = EarlierBatches::MaybeRejected;
                self.producers.check(
                    batch.view(),
                    AppendOrigin::Client,
                    earlier,
                    previous.header.next_offset(),
                ) == Ok(ProducerCheck::Append)
            }
        };
        is_next
            && self.leader().is_some_and(|leader| acks == Acks::Leader || leader.cmp_min_isr().is_ge())
            && self.log.join_as_leader(batch, &previous.header, joined_bytes, now_ms)
    }

    /// For a prepared batch that has been written.
    pub fn appended_as_leader(
        &mut self,
        batch: &Batch,
        acks: Acks,
        flush_messages: Option<u64>,
        now_ms: i64,
    ) -> AppendInfo {
        self.log.appended_as_leader(&batch.header, now_ms);
        self.record(batch.view(), now_ms);
        self.accept(&batch.header, acks, flush_messages)
    }

    /// Accounts for an appended or duplicate batch. After every `flush_messages` records, the commit waits
    /// for a sync.
    fn accept(&mut self, header: &BatchHeader, acks: Acks, flush_messages: Option<u64>) -> AppendInfo {
        let end = self.log.end_offset().0;
        let unsynced = end.abs_diff(self.required_durable.max(self.log.durable_offset()).0);
        if flush_messages.is_some_and(|limit| unsynced >= limit) {
            self.required_durable = DurableOffset(end);
        }
        if acks == Acks::All {
            self.acks_all_end = self.acks_all_end.max(header.last_offset() + 1);
        }
        self.maybe_increment_high_watermark();
        AppendInfo {
            base_offset: header.base_offset,
            end_offset: header.last_offset() + 1,
            append_time: header.log_append_time(),
            leader_epoch: header.leader_epoch,
            acks,
            ..self.whole_log()
        }
    }

    /// An [`AppendInfo`] for every record that is in the log now, for a caller that waits until they have all
    /// committed.
    pub fn accept_whole_log(&mut self) -> AppendInfo {
        self.acks_all_end = self.log.end_offset().0;
        self.whole_log()
    }

    fn whole_log(&self) -> AppendInfo {
        AppendInfo {
            base_offset: self.log.start_offset().0,
            end_offset: self.log.end_offset().0,
            append_time: None,
            log_start: self.log.start_offset().0,
            leader_epoch: self.leader_epoch,
            acks: Acks::All,
            required_durable: self.required_durable,
        }
    }

    pub fn ack_status(&self, appended: &AppendInfo) -> AckStatus {
        let Some(leader) = self.leader().filter(|_| self.leader_epoch == appended.leader_epoch) else {
            return AckStatus::Indeterminate(ErrorCode::NotLeaderOrFollower);
        };
        let durable = self.log.durable_offset();
        let end = appended.end_offset;
        let is_committed = self.high_watermark >= end;
        // A duplicate may lie below the high watermark and yet be in this page cache alone.
        let is_safe = || durable.0 >= end || leader.has_second_copy(end);
        if durable < appended.required_durable {
            AckStatus::AwaitsSync
        } else if appended.acks == Acks::Leader || (is_committed && is_safe()) {
            AckStatus::Done
        } else if !is_committed && leader.cmp_min_isr().is_lt() {
            AckStatus::Indeterminate(ErrorCode::NotEnoughReplicasAfterAppend)
        } else if leader.relies_on_disk() && durable.0 < end {
            AckStatus::AwaitsSync
        } else {
            AckStatus::AwaitsReplicas
        }
    }

    /// Whether commits wait for a sync, by `flush.messages` or for want of a follower.
    pub fn needs_sync(&self) -> bool {
        self.log.durable_offset() < self.required_durable || self.needs_lone_sync()
    }

    fn needs_lone_sync(&self) -> bool {
        self.log.durable_offset().0 < self.acks_all_end
            && self.leader().is_some_and(LeaderState::relies_on_disk)
    }

    /// Advances a leader's high watermark as far as it may go. Consumers never see a record that could not
    /// yet be acknowledged. Kafka's `Partition.maybeIncrementLeaderHW`.
    pub fn maybe_increment_high_watermark(&mut self) {
        let Some(leader) = self.leader() else { return };
        let durable = self.log.durable_offset();
        let own_end = if durable < self.required_durable {
            durable.0
        } else if self.needs_lone_sync() {
            // Readers may have seen the earlier epochs' records already.
            durable.0.max(leader.epoch_start())
        } else {
            self.log.end_offset().0
        };
        if let Some(committed) = leader.max_high_watermark(own_end) {
            self.raise_high_watermark(committed);
        }
    }

    /// Records that a follower has everything before its fetch offset, unless its position is invalid or its
    /// log has diverged.
    pub fn record_follower_fetch(
        &mut self,
        fetcher: ReplicaIdentity,
        position: FetchPosition,
    ) -> Result<(), ReadResult> {
        self.check_position(FetchClient::Follower(fetcher), position)?;
        let offsets = self.offsets();
        let end = self.log.end_offset().0;
        if !(offsets.log_start..=end).contains(&position.offset) {
            return Err(ReadResult::OutOfRange(offsets));
        }
        if let Some(leader) = self.leader_mut() {
            leader
                .update_follower_fetch_state(fetcher, position, end, offsets.high_watermark)
                .map_err(ReadResult::Failed)?;
        }
        self.maybe_increment_high_watermark();
        Ok(())
    }

    /// Whether the high watermark is known to be no lower than any that an earlier leader gave out.
    pub fn knows_high_watermark(&self) -> bool {
        self.leader().is_some_and(|leader| self.high_watermark >= leader.epoch_start())
    }
}
