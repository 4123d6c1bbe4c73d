//! One replica, in either role, and what a fetch may read of it. Kafka's counterpart is `Partition`.
//!
//! Consumers may read from a follower (KIP-392). A fetch is checked against the leader epoch (KIP-320), and
//! told where its log diverges (KIP-595).

use std::io;

use super::producers::ProducerStateManager;
use super::{
    FetchClient, FetchData, FetchPosition, FileRecords, LeaderState, PartitionOffsets, ReadResult,
    WatchStatus,
};
use crate::log::{
    AbortedTxnSearch, ColdRead, DurableOffset, HeaderCheck, HolePolicy, Log, LogRead, LogSlice,
    OverlappingTxns,
};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchView, Marker};
use crate::wire::messages::fetch::AbortedTransaction;
use crate::wire::messages::report_log_ends::LogEnd;

/// This broker's replica of one partition.
pub struct Replica {
    pub log: Log,
    pub producers: ProducerStateManager,
    pub(super) role: ReplicaRole,
    pub(super) leader_epoch: i32,
    pub(super) high_watermark: i64,
    /// The high watermark stays within the durable records until the log is durable up to this offset
    /// (`flush.messages`).
    pub(super) required_durable: DurableOffset,
    /// The end of the records written with `acks=all`. They must survive one machine's loss of power, on a
    /// follower or else on this disk.
    pub(super) acks_all_end: i64,
}

pub(super) enum ReplicaRole {
    Leader(LeaderState),
    Follower,
}

/// The state that is not in a replica's files. It is kept while the log is closed for a move between log
/// directories.
pub struct VolatileState {
    role: ReplicaRole,
    leader_epoch: i32,
    high_watermark: i64,
}

/// A read that is either finished, or has to be run on a helper thread.
pub enum ReplicaRead {
    Done(ReadResult),
    Cold(ColdReplicaRead),
}

impl ReplicaRead {
    fn storage_error() -> Self {
        Self::Done(ReadResult::Failed(ErrorCode::KafkaStorageError))
    }

    /// Whether locating the records, or sending them, would wait for the disk. Never blocks.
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
    data: Box<FetchData>,
}

impl ColdReplicaRead {
    /// Never blocks.
    pub fn needs_disk(&self) -> bool {
        self.read.needs_disk()
    }

    /// About how many bytes the read will scan to check headers. `None` if it checks none.
    pub fn header_check_len(&self) -> Option<usize> {
        self.read.header_check_len()
    }

    /// Blocks. The log moves on meanwhile, so the reader has to ask again for what follows.
    pub fn run(self) -> io::Result<ReadResult> {
        let mut read = *self.read;
        let mut data = *self.data;
        if let Some(search) = self.aborts {
            let overlap = search.run()?;
            read = read.until(overlap.end);
            data = with_aborts(data, overlap);
        }
        Ok(with_records(data, read.run()?))
    }
}

impl Replica {
    /// The replica starts as a follower with no leader epoch.
    pub fn new(log: Log, producers: ProducerStateManager, high_watermark: i64) -> Self {
        let required_durable = log.durable_offset();
        // Only committed records are compacted. Followers rely on the high watermark to learn that they may
        // have missed a tombstone.
        let high_watermark = high_watermark.max(log.first_dirty_offset().min(log.end_offset().0));
        let mut replica = Self {
            log,
            producers,
            role: ReplicaRole::Follower,
            leader_epoch: -1,
            high_watermark,
            required_durable,
            acks_all_end: 0,
        };
        replica.forget_compacted_txns();
        replica.assert_offsets();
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

    /// Checks that log start <= high watermark <= log end, and that nothing waits for records past the log end.
    fn assert_offsets(&self) {
        debug_assert!(
            self.log.start_offset().0 <= self.high_watermark,
            "the log starts above the high watermark"
        );
        debug_assert!(
            self.high_watermark <= self.log.end_offset().0,
            "the high watermark is past the log end"
        );
        debug_assert!(
            self.required_durable.0 <= self.log.end_offset().0,
            "a sync is required past the log end"
        );
        debug_assert!(
            self.leader().is_none_or(|leader| leader.epoch_start() <= self.log.end_offset().0),
            "the leader epoch starts past the log end"
        );
    }

    pub(super) fn raise_high_watermark(&mut self, offset: i64) {
        self.high_watermark = self.high_watermark.max(offset);
        self.producers.transactions.on_high_watermark_updated(self.high_watermark);
        self.assert_offsets();
    }

    pub fn make_follower(&mut self, leader_epoch: i32) {
        self.role = ReplicaRole::Follower;
        self.leader_epoch = leader_epoch;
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
        self.role = role;
        self.leader_epoch = leader_epoch;
        self.high_watermark = high_watermark.min(self.log.end_offset().0);
        self.assert_offsets();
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
        let log_start = self.log.start_offset().0;
        let high_watermark = self.high_watermark;
        let unstable = self.producers.transactions.first_unstable();
        let last_stable = unstable.map_or(high_watermark, |first| first.max(log_start).min(high_watermark));
        debug_assert!(
            (log_start..=high_watermark).contains(&last_stable),
            "the last stable offset is not between the log start and the high watermark"
        );
        PartitionOffsets { log_start, last_stable, high_watermark }
    }

    /// The log end that is reported for an election. Trailing offsets whose records were lost to corruption
    /// do not count.
    pub fn log_end(&self) -> LogEnd {
        let log = &self.log;
        let is_damaged = self.log.first_corrupt_offset().is_some();
        let offset = if is_damaged { log.end_of_records() } else { log.end_offset().0 };
        let epoch = log.epoch_at(offset - 1).filter(|_| offset > log.start_offset().0);
        LogEnd { last_epoch: epoch.unwrap_or(-1), offset, is_damaged }
    }

    /// Whether `reader` is an unavailable follower. It is sent no records, since the controller relies on an
    /// upper bound on what it holds.
    pub fn withholds_from(&self, reader: FetchClient) -> bool {
        matches!((reader, self.leader()), (FetchClient::Follower(fetcher), Some(leader)) if leader.is_unavailable(fetcher))
    }

    /// Whether a replica is out of sync, and so will want records that consumers have passed.
    pub fn has_replica_out_of_sync(&self) -> bool {
        self.leader().is_some_and(|leader| leader.isr_size() < leader.replicas())
    }

    /// On a leader, the lowest log end offset of all replicas. Zero on a follower.
    pub fn min_replica_end(&self) -> i64 {
        self.leader().map_or(0, |leader| leader.min_log_end(self.log.end_offset().0))
    }

    /// Fails if `believed_epoch` is not the leader epoch, or if the leader is needed and this is a follower.
    /// A negative epoch is not checked.
    pub fn check_leader(&self, believed_epoch: i32, needs_leader: bool) -> Result<(), ErrorCode> {
        match believed_epoch {
            0.. if believed_epoch < self.leader_epoch => Err(ErrorCode::FencedLeaderEpoch),
            0.. if believed_epoch > self.leader_epoch => Err(ErrorCode::UnknownLeaderEpoch),
            _ if needs_leader && !self.is_leader() => Err(ErrorCode::NotLeaderOrFollower),
            _ => Ok(()),
        }
    }

    /// Validates a fetch position against the leader epoch and the log. The error is what to answer instead
    /// of records.
    pub fn check_position(&self, reader: FetchClient, position: FetchPosition) -> Result<(), ReadResult> {
        self.check_leader(position.current_leader_epoch, reader.needs_leader())
            .map_err(ReadResult::Failed)?;
        if self.withholds_from(reader) {
            // The follower is still told the log start offset, since deleting records may free the space that
            // it needs to come back.
            return Err(match position.log_start < self.offsets().log_start {
                true => ReadResult::OutOfRange(self.offsets()),
                false => ReadResult::Failed(ErrorCode::NotLeaderOrFollower),
            });
        }
        // The consumer may think that this is the leader, and would reset its offset if it were told that it
        // is out of range.
        if !self.is_leader() && position.current_leader_epoch < 0 && position.offset > self.log.end_offset().0
        {
            return Err(ReadResult::Failed(ErrorCode::NotLeaderOrFollower));
        }
        if position.last_fetched_epoch < 0 {
            return Ok(());
        }
        let offsets = self.offsets();
        match self
            .log
            .end_offset_for_epoch(position.last_fetched_epoch)
            .filter(|_| position.offset >= offsets.log_start)
        {
            None => Err(ReadResult::OutOfRange(offsets)),
            Some((epoch, end_offset))
                if epoch < position.last_fetched_epoch || end_offset < position.offset =>
            {
                Err(ReadResult::Diverged { offsets, epoch, end_offset })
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

    /// Reads for a consumer, from `offset` on. `at_end` is the result's status if the read reaches the end of
    /// what `reader` may see.
    pub fn read(
        &self,
        reader: FetchClient,
        offset: i64,
        max_bytes: usize,
        at_end: WatchStatus,
        now_ms: i64,
    ) -> ReplicaRead {
        // Valid records may lie behind corrupt bytes. Only a consumer or the operator may give them up.
        if self.is_stopped_by_hole(offset, HolePolicy::SkipVanished) {
            return ReplicaRead::storage_error();
        }
        self.read_with(self.log.header_check_at(offset, now_ms), reader, offset, max_bytes, at_end, now_ms)
    }

    /// Reads committed batches without checking their headers, for a caller that would rather skip corruption
    /// than stop at it.
    pub fn read_unchecked(&self, offset: i64, max_bytes: usize, now_ms: i64) -> ReplicaRead {
        if self.is_stopped_by_hole(offset, HolePolicy::SkipAll) {
            return ReplicaRead::storage_error();
        }
        let reader = FetchClient::Consumer { needs_leader: true, read_committed: false };
        self.read_with(HeaderCheck::None, reader, offset, max_bytes, WatchStatus::Expired, now_ms)
    }

    /// Lost records are skipped only if no other replica can have them, and then as `if_only_replica` says.
    fn is_stopped_by_hole(&self, offset: i64, if_only_replica: HolePolicy) -> bool {
        let is_only_replica = self.leader().is_some_and(|leader| leader.replicas() == 1);
        let policy = if is_only_replica { if_only_replica } else { HolePolicy::SkipNone };
        self.log.readable_until(offset, policy).is_none()
    }

    fn read_with(
        &self,
        header_check: HeaderCheck,
        reader: FetchClient,
        offset: i64,
        max_bytes: usize,
        at_end: WatchStatus,
        now_ms: i64,
    ) -> ReplicaRead {
        let offsets = self.offsets();
        let end = self.end_for(reader);
        let mut data = FetchData { offsets, end, records: None, aborted: Vec::new(), watch: at_end };
        let mut bound = end;
        if reader.reads_committed() && (offsets.log_start..end).contains(&offset) {
            match self.log.collect_aborted_txns(offset, end) {
                Ok(overlap) => (bound, data) = (overlap.end, with_aborts(data, overlap)),
                Err(search) => {
                    return match self.log.cold_read(header_check, offset, end, max_bytes) {
                        Some(read) => cold(read, Some(Box::new(search)), data),
                        None => ReplicaRead::Done(with_records(data, None)),
                    };
                }
            }
        }
        let read = self.log.read_with(header_check, offset, bound, max_bytes, now_ms);
        if let LogRead::Ready(slice) = &read {
            self.log.note_consumed(&slice.region);
        }
        to_replica_read(read, data)
    }

    /// Reads committed batches that are valid in every field. Fails if the log has any known corruption.
    pub fn read_checked(&self, offset: i64, max_bytes: usize) -> ReplicaRead {
        if self.log.first_corrupt_offset().is_some() {
            return ReplicaRead::storage_error();
        }
        let offsets = self.offsets();
        let end = self.high_watermark;
        let data =
            FetchData { offsets, end, records: None, aborted: Vec::new(), watch: WatchStatus::Expired };
        to_replica_read(self.log.read_checked(offset, end, max_bytes), data)
    }

    /// Like [`Replica::read`], for a follower. A follower is never taken past records that this log has lost.
    pub fn read_for_follower(
        &self,
        position: FetchPosition,
        max_bytes: usize,
        at_end: WatchStatus,
        now_ms: i64,
    ) -> ReplicaRead {
        let log = &self.log;
        let offset = position.offset;
        let end = self.log.end_offset().0;
        let Some(bound) = log.readable_until(offset, HolePolicy::StopBefore) else {
            return ReplicaRead::storage_error();
        };
        let read = if position.wants_check || log.is_corrupt_at(offset) {
            log.read_checked(offset, bound.min(end), max_bytes)
        } else {
            log.read(offset, bound.min(end), max_bytes, now_ms)
        };
        let watch = if bound < end { WatchStatus::Behind } else { at_end };
        to_replica_read(
            read,
            FetchData { offsets: self.offsets(), end, records: None, aborted: Vec::new(), watch },
        )
    }
}

fn to_replica_read(read: LogRead, data: FetchData) -> ReplicaRead {
    ReplicaRead::Done(match read {
        LogRead::OutOfRange => ReadResult::OutOfRange(data.offsets),
        LogRead::Empty => with_records(data, None),
        LogRead::Ready(slice) => with_records(data, Some(slice)),
        LogRead::Cold(read) => return cold(read, None, data),
    })
}

fn cold(read: Box<ColdRead>, aborts: Option<Box<AbortedTxnSearch>>, data: FetchData) -> ReplicaRead {
    let watch = if data.watch == WatchStatus::Watched { WatchStatus::Expired } else { data.watch };
    ReplicaRead::Cold(ColdReplicaRead { read, aborts, data: Box::new(FetchData { watch, ..data }) })
}

fn with_aborts(data: FetchData, OverlappingTxns { end, aborts }: OverlappingTxns) -> FetchData {
    let listed = aborts
        .iter()
        .map(|abort| AbortedTransaction { producer_id: abort.producer_id, first_offset: abort.first_offset });
    let watch = if end < data.end { WatchStatus::Behind } else { data.watch };
    FetchData { aborted: listed.collect(), watch, ..data }
}

fn with_records(data: FetchData, slice: Option<LogSlice>) -> ReadResult {
    let watch =
        if slice.as_ref().is_none_or(|slice| slice.reaches_bound) { data.watch } else { WatchStatus::Behind };
    let records =
        slice.map(|LogSlice { region, first_batch_len, .. }| FileRecords { region, first_batch_len });
    ReadResult::Read(FetchData { records, watch, ..data })
}
