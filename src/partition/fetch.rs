//! What a fetch asks of a partition, and what the partition reports back. Kafka's counterparts are
//! `FetchParams`, `LogReadResult` and `FetchDataInfo`.

use crate::metadata::BrokerId;
use crate::runtime::FileRegion;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{AbortedTransaction, FetchRequest};

const FIRST_VERSION_FOR_FOLLOWER_READS: i16 = 11;
pub const READ_COMMITTED: i8 = 1;

/// Who is fetching.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchClient {
    Consumer { needs_leader: bool, read_committed: bool },
    Follower(ReplicaIdentity),
}

/// A follower's broker, in one broker epoch (KIP-903).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReplicaIdentity {
    pub id: BrokerId,
    /// -1 if it is not known.
    pub broker_epoch: i64,
}

impl FetchClient {
    pub fn of(request: &FetchRequest, version: i16) -> Self {
        match request.follower() {
            Some(id) => {
                Self::Follower(ReplicaIdentity { id, broker_epoch: request.replica_state.replica_epoch })
            }
            None => Self::Consumer {
                needs_leader: version < FIRST_VERSION_FOR_FOLLOWER_READS,
                read_committed: request.isolation_level == READ_COMMITTED,
            },
        }
    }

    pub fn is_follower(self) -> bool {
        matches!(self, Self::Follower(_))
    }

    pub fn reads_committed(self) -> bool {
        matches!(self, Self::Consumer { read_committed: true, .. })
    }

    pub fn needs_leader(self) -> bool {
        !matches!(self, Self::Consumer { needs_leader: false, .. })
    }
}

/// Where a reader stands in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FetchPosition {
    pub offset: i64,
    /// The epoch that the reader believes is current, or -1.
    pub current_leader_epoch: i32,
    /// The epoch of the last batch that it read, or -1.
    pub last_fetched_epoch: i32,
    /// Where a follower's own log starts.
    pub log_start: i64,
    /// The follower suspects corruption, so the leader has to validate each batch.
    pub wants_check: bool,
}

/// The offsets that bound what can be read: `log_start <= last_stable <= high_watermark`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PartitionOffsets {
    pub log_start: i64,
    /// Every transaction that has records before this offset is decided.
    pub last_stable: i64,
    pub high_watermark: i64,
}

impl PartitionOffsets {
    pub const UNKNOWN: Self = Self { log_start: -1, last_stable: -1, high_watermark: -1 };
}

/// What a partition reports for a read, or later to a reader that watches it.
#[derive(Debug, Clone)]
pub enum ReadResult {
    /// The first such result answers the read. Each later one goes on from where the one before ended.
    Read(FetchData),
    /// The reader holds records that this log does not: its epoch ended at `end_offset`.
    Diverged {
        offsets: PartitionOffsets,
        epoch: i32,
        end_offset: i64,
    },
    OutOfRange(PartitionOffsets),
    /// The consumer should read from a replica that is nearer to it.
    Redirected {
        offsets: PartitionOffsets,
        replica: BrokerId,
    },
    Failed(ErrorCode),
    /// The fetch should not wait for this partition. A later result will replace this one.
    Deferred,
    /// What was reported no longer holds, so the reader must ask again.
    Outdated,
}

#[derive(Debug, Clone)]
pub struct FetchData {
    pub offsets: PartitionOffsets,
    /// How far this reader may read.
    pub end: i64,
    pub records: Option<FileRecords>,
    /// For a reader of committed records: the aborted transactions among these, and perhaps after them.
    pub aborted: Vec<AbortedTransaction>,
    pub watch: WatchStatus,
}

/// Batches that lie end to end in one file. The last may be cut short, but never the first.
#[derive(Debug, Clone)]
pub struct FileRecords {
    pub region: FileRegion,
    pub first_batch_len: usize,
}

/// Whether a read reached the end of the partition, and whether more results will follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchStatus {
    /// The read reaches the end, and the partition will report whatever is appended.
    Watched,
    /// The read reaches the end, but this is the last result.
    Expired,
    /// More could be read already.
    Behind,
}

impl ReadResult {
    /// Whether more reports will follow this one.
    pub fn is_watched(&self) -> bool {
        matches!(self, Self::Read(FetchData { watch: WatchStatus::Watched, .. }) | Self::Deferred)
    }

    pub fn bytes(&self) -> usize {
        if let Self::Read(FetchData { records: Some(run), .. }) = self { run.region.len } else { 0 }
    }
}

impl FetchData {
    /// Adds the report that followed this one, unless their records are not neighbours in one file.
    pub fn extended(self, next: Self) -> Option<Self> {
        let records = match (self.records, next.records) {
            (Some(mut run), Some(FileRecords { region, .. })) => {
                let adjoins = std::sync::Arc::ptr_eq(&run.region.file, &region.file)
                    && run.region.position + run.region.len as u64 == region.position;
                run.region.len += region.len;
                Some(adjoins.then_some(run)?)
            }
            (earlier, later) => earlier.or(later),
        };
        // A transaction that spans both is in both lists.
        let mut aborted = self.aborted;
        aborted.extend(next.aborted);
        aborted.sort_unstable_by_key(|abort| abort.first_offset);
        aborted.dedup();
        Some(Self { records, aborted, ..next })
    }
}
