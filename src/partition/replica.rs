//! One replica, in either role, and what a reader may see of it.

use std::io;

use super::producers::ProducerStateManager;
use super::{
    FetchClient, FetchData, FetchPosition, FileRecords, LeaderState, PartitionOffsets, ReadResult,
    WatchStatus,
};
use crate::log::{
    AbortedTxnSearch, ColdRead, DurableOffset, HeaderCheck, Hole, Log, LogRead, LogSlice, OverlappingTxns,
};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchView, Marker};
use crate::wire::messages::fetch::AbortedTransaction;
use crate::wire::messages::report_log_ends::LogEnd;

pub struct Replica {
    pub log: Log,
    pub producers: ProducerStateManager,
    pub(super) role: ReplicaRole,
    pub(super) leader_epoch: i32,
    pub(super) high_watermark: i64,
    /// Nothing past the high watermark commits until the log is durable up to here.
    pub(super) required_durable: DurableOffset,
    /// The records before this must outlast one machine's loss of power: on a follower, or else on the disk.
    pub(super) acks_all_end: i64,
}

pub(super) enum ReplicaRole {
    Leader(LeaderState),
    Follower,
}

/// What a replica knows that its files do not, kept while its log is closed for a move.
pub struct VolatileState {
    role: ReplicaRole,
    leader_epoch: i32,
    high_watermark: i64,
}

/// A read either has its report, or needs a helper thread first.
pub enum ReplicaRead {
    Done(ReadResult),
    Cold(ColdReplicaRead),
}

impl ReplicaRead {
    /// To find the records, or to send them. Never blocks.
    pub fn needs_disk(&self) -> bool {
        match self {
            Self::Done(ReadResult::Read(FetchData { records: Some(FileRecords { region, .. }), .. })) => {
                !region.file.is_resident(region.position, region.len)
            }
            Self::Done(_) => false,
            Self::Cold(lookup) => lookup.needs_disk(),
        }
    }
}

pub struct ColdReplicaRead {
    read: Box<ColdRead>,
    aborts: Option<Box<AbortedTxnSearch>>,
    outline: Box<FetchData>,
}

impl ColdReplicaRead {
    /// Never blocks.
    pub fn needs_disk(&self) -> bool {
        self.read.needs_disk()
    }

    /// About how many bytes of headers and records it will walk, if any.
    pub fn header_check_len(&self) -> Option<usize> {
        self.read.header_check_len()
    }

    /// Blocks. The log moves on meanwhile, so the reader has to ask again for what follows.
    pub fn run(self) -> io::Result<ReadResult> {
        let (mut read, mut outline) = (*self.read, *self.outline);
        if let Some(search) = self.aborts {
            let overlap = search.run()?;
            (read, outline) = (read.until(overlap.end), with_aborts(outline, overlap));
        }
        Ok(with_records(outline, read.run()?))
    }
}

impl Replica {
    /// A follower in no epoch, until it is told better.
    pub fn new(log: Log, producers: ProducerStateManager, high_watermark: i64) -> Self {
        let sync_owed = log.durable_offset();
        // What was compacted had committed. Followers go by this to learn that they may have missed a tombstone.
        let high_watermark = high_watermark.max(log.first_dirty_offset().min(log.end_offset().0));
        let mut replica = Self {
            log,
            producers,
            role: ReplicaRole::Follower,
            leader_epoch: -1,
            high_watermark,
            required_durable: sync_owed,
            acks_all_end: 0,
        };
        replica.forget_compacted_txns();
        replica
    }

    /// Notes a batch that has just been appended.
    pub(super) fn record(&mut self, batch: BatchView<'_>, now_ms: i64) {
        if let Some(abort) = self.producers.record(&batch.header, Marker::read(batch), now_ms) {
            self.log.append_aborted_txn(abort);
        }
    }

    /// Forgets the transactions whose records compaction has removed.
    pub fn forget_compacted_txns(&mut self) {
        self.producers.forget_compacted(self.log.first_dirty_offset());
    }

    pub(super) fn raise_high_watermark(&mut self, offset: i64) {
        self.high_watermark = self.high_watermark.max(offset);
        self.producers.transactions.on_high_watermark_updated(self.high_watermark);
    }

    pub fn make_follower(&mut self, leader_epoch: i32) {
        (self.role, self.leader_epoch) = (ReplicaRole::Follower, leader_epoch);
    }

    pub fn take_volatile_state(&mut self) -> VolatileState {
        self.leader_mut().into_iter().for_each(LeaderState::mark_proposal_in_doubt);
        let role = std::mem::replace(&mut self.role, ReplicaRole::Follower);
        VolatileState { role, leader_epoch: self.leader_epoch, high_watermark: self.high_watermark }
    }

    pub fn restore_volatile_state(
        &mut self,
        VolatileState { role, leader_epoch, high_watermark }: VolatileState,
    ) {
        (self.role, self.leader_epoch) = (role, leader_epoch);
        self.high_watermark = high_watermark.min(self.log.end_offset().0);
    }

    pub fn leader(&self) -> Option<&LeaderState> {
        if let ReplicaRole::Leader(leader) = &self.role { Some(leader) } else { None }
    }

    pub fn leader_mut(&mut self) -> Option<&mut LeaderState> {
        if let ReplicaRole::Leader(leader) = &mut self.role { Some(leader) } else { None }
    }

    pub fn is_leader(&self) -> bool {
        self.leader().is_some()
    }

    pub fn leader_epoch(&self) -> i32 {
        self.leader_epoch
    }

    pub fn offsets(&self) -> PartitionOffsets {
        let (log_start, high_watermark) = (self.log.start_offset().0, self.high_watermark);
        let unstable = self.producers.transactions.first_unstable();
        let last_stable = unstable.map_or(high_watermark, |first| first.max(log_start).min(high_watermark));
        PartitionOffsets { log_start, last_stable, high_watermark }
    }

    /// For an election, to which offsets that damage has left without records count for nothing.
    pub fn log_end(&self) -> LogEnd {
        let (log, is_damaged) = (&self.log, self.log.first_corrupt_offset().is_some());
        let offset = if is_damaged { log.end_of_records() } else { log.end_offset().0 };
        let epoch = log.epoch_at(offset - 1).filter(|_| offset > log.start_offset().0);
        LogEnd { last_epoch: epoch.unwrap_or(-1), offset, is_damaged }
    }

    /// An absent follower is sent nothing, since the controller goes by a bound on what it holds.
    pub fn withholds_from(&self, reader: FetchClient) -> bool {
        matches!((reader, self.leader()), (FetchClient::Follower(fetcher), Some(leader)) if leader.is_unavailable(fetcher))
    }

    /// On a leader, what every replica is known to have.
    pub fn min_replica_end(&self) -> i64 {
        self.leader().map_or(0, |leader| leader.min_log_end(self.log.end_offset().0))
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
    pub fn check_position(&self, reader: FetchClient, position: FetchPosition) -> Result<(), ReadResult> {
        self.check_leader(position.current_leader_epoch, reader.needs_leader())
            .map_err(ReadResult::Failed)?;
        if self.withholds_from(reader) {
            // It still hears of deletions, which may be what gives it the room to come back.
            return Err(match position.log_start < self.offsets().log_start {
                true => ReadResult::OutOfRange(self.offsets()),
                false => ReadResult::Failed(ErrorCode::NotLeaderOrFollower),
            });
        }
        // It may take this for the leader, and would give up its place if it heard that that is out of range.
        if !self.is_leader() && position.current_leader_epoch < 0 && position.offset > self.log.end_offset().0
        {
            return Err(ReadResult::Failed(ErrorCode::NotLeaderOrFollower));
        }
        if position.last_fetched_epoch < 0 {
            return Ok(());
        }
        let marks = self.offsets();
        match self
            .log
            .end_offset_for_epoch(position.last_fetched_epoch)
            .filter(|_| position.offset >= marks.log_start)
        {
            None => Err(ReadResult::OutOfRange(marks)),
            Some((epoch, end_offset))
                if epoch < position.last_fetched_epoch || end_offset < position.offset =>
            {
                Err(ReadResult::Diverged { offsets: marks, epoch, end_offset })
            }
            Some(_) => Ok(()),
        }
    }

    /// Followers read all that there is, and consumers what has committed.
    pub fn end_for(&self, reader: FetchClient) -> i64 {
        match reader {
            FetchClient::Follower(_) => self.log.end_offset().0,
            FetchClient::Consumer { read_committed: true, .. } => self.offsets().last_stable,
            FetchClient::Consumer { .. } => self.high_watermark,
        }
    }

    /// What `reader` may see from `offset` on. `at_end` is the reach of a report that gets to the last of it.
    pub fn read(
        &self,
        reader: FetchClient,
        offset: i64,
        max_bytes: usize,
        at_end: WatchStatus,
        now_ms: i64,
    ) -> ReplicaRead {
        // Sound records may lie behind the bad bytes. Only a consumer or the operator may give them up.
        if self.log.hole_at(offset) == Some(Hole::Unreadable) {
            return ReplicaRead::Done(ReadResult::Failed(ErrorCode::KafkaStorageError));
        }
        self.read_with(self.log.header_check_at(offset, now_ms), reader, offset, max_bytes, at_end, now_ms)
    }

    /// Committed batches as they lie, for a reader that would sooner pass over damage than wait at it.
    pub fn read_unchecked(&self, offset: i64, max_bytes: usize, now_ms: i64) -> ReplicaRead {
        let reader = FetchClient::Consumer { needs_leader: true, read_committed: false };
        self.read_with(HeaderCheck::None, reader, offset, max_bytes, WatchStatus::Expired, now_ms)
    }

    fn read_with(
        &self,
        scrutiny: HeaderCheck,
        reader: FetchClient,
        offset: i64,
        max_bytes: usize,
        at_end: WatchStatus,
        now_ms: i64,
    ) -> ReplicaRead {
        // Records that this log has lost are passed over only if no other replica can have them.
        if self.log.hole_at(offset).is_some() && self.leader().is_none_or(|it| it.replicas() > 1) {
            return ReplicaRead::Done(ReadResult::Failed(ErrorCode::KafkaStorageError));
        }
        let (marks, end) = (self.offsets(), self.end_for(reader));
        let mut outline =
            FetchData { offsets: marks, end, records: None, aborted: Vec::new(), watch: at_end };
        let mut bound = end;
        if reader.reads_committed() && (marks.log_start..end).contains(&offset) {
            match self.log.collect_aborted_txns(offset, end) {
                Ok(overlap) => (bound, outline) = (overlap.end, with_aborts(outline, overlap)),
                Err(search) => {
                    return match self.log.cold_read(scrutiny, offset, end, max_bytes) {
                        Some(read) => cold(read, Some(Box::new(search)), outline),
                        None => ReplicaRead::Done(with_records(outline, None)),
                    };
                }
            }
        }
        to_replica_read(self.log.read_with(scrutiny, offset, bound, max_bytes, now_ms), outline)
    }

    /// Committed batches that are sound in every field, of a log with no known damage.
    pub fn read_checked(&self, offset: i64, max_bytes: usize) -> ReplicaRead {
        if self.log.first_corrupt_offset().is_some() {
            return ReplicaRead::Done(ReadResult::Failed(ErrorCode::KafkaStorageError));
        }
        let (marks, end) = (self.offsets(), self.high_watermark);
        let outline = FetchData {
            offsets: marks,
            end,
            records: None,
            aborted: Vec::new(),
            watch: WatchStatus::Expired,
        };
        to_replica_read(self.log.read_checked(offset, end, max_bytes), outline)
    }

    /// Like [`Replica::read`], for a follower. It is never taken past records that this log has lost.
    pub fn read_for_follower(
        &self,
        position: FetchPosition,
        max_bytes: usize,
        at_end: WatchStatus,
        now_ms: i64,
    ) -> ReplicaRead {
        let (log, offset, end) = (&self.log, position.offset, self.log.end_offset().0);
        let Some(bound) = log.whole_until(offset) else {
            return ReplicaRead::Done(ReadResult::Failed(ErrorCode::KafkaStorageError));
        };
        let read = if position.wants_check || log.is_corrupt_at(offset) {
            log.read_checked(offset, bound.min(end), max_bytes)
        } else {
            log.read(offset, bound.min(end), max_bytes, now_ms)
        };
        let reach = if bound < end { WatchStatus::Behind } else { at_end };
        to_replica_read(
            read,
            FetchData { offsets: self.offsets(), end, records: None, aborted: Vec::new(), watch: reach },
        )
    }
}

fn to_replica_read(read: LogRead, outline: FetchData) -> ReplicaRead {
    ReplicaRead::Done(match read {
        LogRead::OutOfRange => ReadResult::OutOfRange(outline.offsets),
        LogRead::Empty => with_records(outline, None),
        LogRead::Ready(slice) => with_records(outline, Some(slice)),
        LogRead::Cold(read) => return cold(read, None, outline),
    })
}

fn cold(read: Box<ColdRead>, aborts: Option<Box<AbortedTxnSearch>>, outline: FetchData) -> ReplicaRead {
    let reach = if outline.watch == WatchStatus::Watched { WatchStatus::Expired } else { outline.watch };
    ReplicaRead::Cold(ColdReplicaRead {
        read,
        aborts,
        outline: Box::new(FetchData { watch: reach, ..outline }),
    })
}

fn with_aborts(outline: FetchData, OverlappingTxns { end, aborts }: OverlappingTxns) -> FetchData {
    let listed = aborts
        .iter()
        .map(|it| AbortedTransaction { producer_id: it.producer_id, first_offset: it.first_offset });
    let reach = if end < outline.end { WatchStatus::Behind } else { outline.watch };
    FetchData { aborted: listed.collect(), watch: reach, ..outline }
}

fn with_records(outline: FetchData, slice: Option<LogSlice>) -> ReadResult {
    let reach = if slice.as_ref().is_none_or(|slice| slice.reaches_bound) {
        outline.watch
    } else {
        WatchStatus::Behind
    };
    let records =
        slice.map(|LogSlice { region, first_batch_len, .. }| FileRecords { region, first_batch_len });
    ReadResult::Read(FetchData { records, watch: reach, ..outline })
}
