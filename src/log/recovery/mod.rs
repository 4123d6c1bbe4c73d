//! Opens a log, and recovers it. Kafka's counterpart is `LogLoader`.
//!
//! There is one path, whether or not the last shutdown was clean. The log below the recovery point is
//! trusted, so each segment there is read only from its last index entry. The log above it is checked batch
//! by batch, and truncated at the first invalid batch. Corruption below the recovery point is reported, and
//! stays on disk.

mod all_segments;
mod salvage;
mod segment;
mod snapshot;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tracing::warn;

use super::cleaner::CleanerState;
use super::corruption::LogCorruption;
use super::directory::CheckpointOffsets;
use super::epochs::LeaderEpochCache;
use super::names::{self, FileKind};
use super::partition_dir::{PartitionDir, optional};
use super::roll::FirstAppend;
use super::segment::Segment;
use super::sync::SyncState;
use super::txn_index::TransactionIndexes;
use super::{DurableOffset, Log, LogConfig, ReplayState, StartOffset, swap};

/// What is known of a log before its files are read.
pub(super) struct RecoveryParams {
    pub start: i64,
    /// `None` if the directory's checkpoint was lost.
    pub recovery_point: Option<i64>,
    /// The log was open until now, so no write was torn, and reading the batch headers is enough.
    pub was_open: bool,
}

/// The offsets in the names of a partition's files, ascending.
struct LogFiles {
    segments: Vec<i64>,
    snapshots: Vec<i64>,
    txn_indexes: Vec<i64>,
}

impl LogFiles {
    /// Lists the files, after finishing or undoing what a crash left half done. Files of unknown kinds are
    /// left alone.
    fn list_and_clean_up(partition_dir: &PartitionDir) -> io::Result<Self> {
        let files = partition_dir.list()?;
        let of_kind =
            |wanted| files.iter().filter(move |(kind, _)| *kind == wanted).map(|&(_, offset)| offset);
        let segments: Vec<_> = of_kind(FileKind::Log).collect();
        of_kind(FileKind::Cut).try_for_each(|base| partition_dir.finish_cut(base))?;
        if let Some(base) = of_kind(FileKind::Swap).next() {
            swap::resume(partition_dir, base, &segments)?;
            return Self::list_and_clean_up(partition_dir);
        }
        for &(kind, offset) in &files {
            let orphan = matches!(kind, FileKind::Index | FileKind::TimeIndex | FileKind::TxnIndex)
                && segments.binary_search(&offset).is_err();
            if orphan || FileKind::CLEANED.contains(&kind) {
                partition_dir.remove(kind, offset)?;
            }
        }
        Ok(Self {
            segments,
            snapshots: of_kind(FileKind::Snapshot).collect(),
            txn_indexes: of_kind(FileKind::TxnIndex).collect(),
        })
    }
}

struct LogLoader<'a> {
    partition_dir: &'a PartitionDir,
    index_interval: u64,
    now_ms: i64,
    /// Batches from this offset on have their CRCs checked, unless `was_open`.
    check_from: i64,
    was_open: bool,
    /// Nothing below this is ever cut. It is the recovery point, if that is known.
    keep_below: i64,
    /// Batches from here on are missing from `state`.
    replay_from: i64,
    /// Batches from this offset on have to be read, to rebuild the state or the leader epochs.
    scan_from: i64,
    state: &'a mut dyn ReplayState,
    epochs: LeaderEpochCache,
    aborts: TransactionIndexes,
    /// Below this offset the leader epoch checkpoint is trusted, and the batches' epochs are ignored.
    epochs_from: i64,
    holes: Vec<Range<i64>>,
}

impl Log {
    /// Makes the first segment of a new directory.
    pub(super) fn create(
        partition_dir: Arc<PartitionDir>,
        start: i64,
        config: LogConfig,
    ) -> io::Result<Self> {
        let active = Segment::create(&partition_dir, start)?;
        Ok(Self::with_active(partition_dir, config, active))
    }

    pub(super) fn recover(
        partition_dir: Arc<PartitionDir>,
        config: LogConfig,
        RecoveryParams { start, recovery_point, was_open }: RecoveryParams,
        state: &mut dyn ReplayState,
        now_ms: i64,
    ) -> io::Result<Self> {
        let LogFiles { mut segments, mut snapshots, txn_indexes } =
            LogFiles::list_and_clean_up(&partition_dir)?;
        let deletable = segments.iter().skip(1).take_while(|&&next| next <= start).count();
        segments.drain(..deletable).try_for_each(|base| partition_dir.remove_segment(base))?;
        let (replay_from, aborts) = snapshot::restore(&partition_dir, &segments, &mut snapshots, state)?;
        aborts.remove_unrestored(&partition_dir, &txn_indexes)?;
        let check_from = recovery_point.unwrap_or(0).max(replay_from);
        if replay_from > recovery_point.unwrap_or(0) {
            // The snapshot proves that the records before it are durable, but may not be durable itself.
            partition_dir.sync(&*partition_dir.open_lazily(FileKind::Snapshot, replay_from))?;
            partition_dir.sync_names()?;
        }
        let keep_below = recovery_point.or(segments.last().copied()).unwrap_or(0).max(check_from);
        let start = start.max(segments.first().map_or(0, |&first| first.min(keep_below)));
        // A log whose recovery point is unknown gets one only from a flush, unless it has no records to
        // protect.
        if check_from > 0 || keep_below == 0 {
            partition_dir
                .log_dir
                .record(&partition_dir.name, CheckpointOffsets { recovery: check_from, start });
        }

        let epochs = if check_from > start { load_epochs(&partition_dir, check_from)? } else { None };
        let mut recovery = LogLoader {
            partition_dir: &partition_dir,
            index_interval: config.index_interval_bytes,
            now_ms,
            check_from,
            was_open,
            keep_below,
            replay_from,
            scan_from: if epochs.is_some() { replay_from } else { 0 },
            state,
            epochs_from: if epochs.is_some() { check_from } else { 0 },
            epochs: epochs.unwrap_or_default(),
            aborts,
            holes: Vec::new(),
        };
        let mut segments = recovery.load_all(segments.into())?;
        let active = recovery.take_active(&mut segments, start)?;
        let first_append = first_append(&active, now_ms)?;
        let LogLoader { mut epochs, mut aborts, holes, .. } = recovery;
        aborts.write_newest(&partition_dir)?;
        epochs.truncate_from_start(start);

        let cleaner = CleanerState::load(&partition_dir, active.base)?;

        let log = Self {
            cleaner,
            sealed: segments.into(),
            first_append,
            epochs,
            snapshots,
            txn_indexes: aborts,
            start: StartOffset(start),
            saved_start: StartOffset(start),
            durable: DurableOffset(check_from),
            recovery_point: check_from,
            corruption: LogCorruption::load(&partition_dir, holes, start..active.end)?,
            noted_high_watermark: partition_dir.log_dir.restore_high_watermark(&partition_dir, active.end)?,
            // That recovery has seen a file does not make its name durable.
            durable_name: (check_from > active.base).then_some(active.base),
            ..Self::with_active(partition_dir, config, active)
        };
        log.assert_segments();
        Ok(log)
    }

    fn with_active(partition_dir: Arc<PartitionDir>, config: LogConfig, active: Segment) -> Self {
        Self {
            partition_dir,
            config,
            sealed: Default::default(),
            first_append: None,
            recent: Default::default(),
            trusted: Default::default(),
            readers: Default::default(),
            epochs: LeaderEpochCache::default(),
            snapshots: Vec::new(),
            snapshot_decision: Default::default(),
            txn_indexes: TransactionIndexes::default(),
            pending_deletion: Vec::new(),
            start: StartOffset(active.base),
            saved_start: StartOffset(active.base),
            durable: DurableOffset(active.base),
            syncs: SyncState::new(&active),
            recovery_point: active.base,
            last_gap_end: 0,
            corruption: LogCorruption::default(),
            noted_high_watermark: 0,
            durable_name: None,
            written_back: active.size,
            has_partial_write: false,
            running: Default::default(),
            cleaner: Default::default(),
            active,
        }
    }
}

fn load_epochs(partition_dir: &PartitionDir, below: i64) -> io::Result<Option<LeaderEpochCache>> {
    let path = partition_dir.path.join(names::LEADER_EPOCHS);
    let epochs =
        optional(partition_dir.disk().read(&path))?.and_then(|file| LeaderEpochCache::parse(&file, below));
    if epochs.is_none() {
        warn!(file = ?path, "the leader epochs are missing or damaged; rebuilding them from the log");
    }
    Ok(epochs)
}

fn first_append(active: &Segment, now_ms: i64) -> io::Result<Option<FirstAppend>> {
    let timestamp = active.scan().header_if_valid()?.map_or(-1, |header| header.max_timestamp);
    Ok((active.size > 0).then_some(FirstAppend { timestamp, clock_ms: now_ms }))
}
