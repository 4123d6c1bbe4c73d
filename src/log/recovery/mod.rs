//! Opening a log.
//!
//! There is one path, whether or not the last stop was clean. What lies below the recovery point is
//! trusted, so each segment is read only from its last index entry. What lies past it is checked batch
//! by batch, and cut at the first fault. Damage below it is reported, and stays on disk.

mod chain;
mod salvage;
mod segment;
mod snapshot;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tracing::warn;

use super::aborts::TransactionIndexes;
use super::cleaner::CleanerState;
use super::damage::LogCorruption;
use super::directory::CheckpointOffsets;
use super::epochs::LeaderEpochCache;
use super::home::{PartitionDir, optional};
use super::names::{self, FileKind};
use super::roll::FirstAppend;
use super::segment::Segment;
use super::{DurableOffset, Log, LogConfig, ReplayState, StartOffset, swap};

/// What is known of a log before its files are read.
pub(super) struct RecoveryParams {
    pub start: i64,
    /// `None` if the directory's checkpoint was lost.
    pub recovery_point: Option<i64>,
    /// It was open until now, so no write was torn, and reading its headers will do.
    pub was_open: bool,
}

/// The offsets in the names of a partition's files, ascending.
struct LogFiles {
    segments: Vec<i64>,
    snapshots: Vec<i64>,
    txn_indexes: Vec<i64>,
}

impl LogFiles {
    /// Also finishes or undoes what a crash left half done. Files of other kinds are left alone.
    fn list_and_clean_up(home: &PartitionDir) -> io::Result<Self> {
        let files = home.list()?;
        let of_kind =
            |wanted| files.iter().filter(move |(kind, _)| *kind == wanted).map(|&(_, offset)| offset);
        let segments: Vec<_> = of_kind(FileKind::Log).collect();
        if let Some(base) = of_kind(FileKind::Swap).next() {
            swap::resume(home, base, &segments)?;
            return Self::list_and_clean_up(home);
        }
        for &(kind, offset) in &files {
            let orphan = matches!(kind, FileKind::Index | FileKind::TimeIndex | FileKind::TxnIndex)
                && segments.binary_search(&offset).is_err();
            if orphan || FileKind::CLEANED.contains(&kind) {
                home.remove(kind, offset)?;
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
    home: &'a PartitionDir,
    index_interval: u64,
    now_ms: i64,
    /// Batches from here on have their CRCs checked, unless the log is known to be sound.
    check_from: i64,
    was_open: bool,
    /// Nothing below this is ever cut. It is the recovery point, if that is known.
    keep_below: i64,
    /// Batches from here on are missing from `state`.
    replay_from: i64,
    /// Batches from here on have to be read, for one reason or another.
    scan_from: i64,
    state: &'a mut dyn ReplayState,
    epochs: LeaderEpochCache,
    aborts: TransactionIndexes,
    /// Before this, the file of epochs knows better than the batches.
    epochs_from: i64,
    holes: Vec<Range<i64>>,
}

impl Log {
    /// Makes the first segment of a new directory.
    pub(super) fn create(home: Arc<PartitionDir>, start: i64, config: LogConfig) -> io::Result<Self> {
        let active = Segment::create(&home, start)?;
        Ok(Self::with_active(home, config, active))
    }

    pub(super) fn recover(
        home: Arc<PartitionDir>,
        config: LogConfig,
        RecoveryParams { start, recovery_point, was_open: is_sound }: RecoveryParams,
        state: &mut dyn ReplayState,
        now_ms: i64,
    ) -> io::Result<Self> {
        let LogFiles { mut segments, mut snapshots, txn_indexes } = LogFiles::list_and_clean_up(&home)?;
        let spent = segments.iter().skip(1).take_while(|&&next| next <= start).count();
        segments.drain(..spent).try_for_each(|base| home.remove_segment(base))?;
        let (replay_from, aborts) = snapshot::restore(&home, &segments, &mut snapshots, state)?;
        aborts.remove_unrestored(&home, &txn_indexes)?;
        let check_from = recovery_point.unwrap_or(0).max(replay_from);
        if replay_from > recovery_point.unwrap_or(0) {
            // The snapshot vouches for the records before it, but may not be durable itself.
            home.sync(&*home.open_lazily(FileKind::Snapshot, replay_from))?;
            home.sync_names()?;
        }
        let keep_below = recovery_point.or(segments.last().copied()).unwrap_or(0).max(check_from);
        let start = start.max(segments.first().map_or(0, |&first| first.min(keep_below)));
        // Unless it has nothing to lose, a log without a recovery point has one only after a flush.
        if check_from > 0 || keep_below == 0 {
            home.log_dir.record(&home.name, CheckpointOffsets { recovery: check_from, start });
        }

        let epochs = if check_from > start { load_epochs(&home, check_from)? } else { None };
        let mut recovery = LogLoader {
            home: &home,
            index_interval: config.index_interval_bytes,
            now_ms,
            check_from,
            was_open: is_sound,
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
        aborts.write_newest(&home)?;
        epochs.truncate_from_start(start);

        let cleaner = CleanerState::load(&home, active.base)?;

        Ok(Self {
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
            corruption: LogCorruption::load(&home, holes, start..active.end)?,
            noted_high_watermark: home.log_dir.restore_high_watermark(&home, active.end)?,
            // Nothing that a scan has seen is durable for that.
            durable_name: (check_from > active.base).then_some(active.base),
            ..Self::with_active(home, config, active)
        })
    }

    fn with_active(home: Arc<PartitionDir>, config: LogConfig, active: Segment) -> Self {
        Self {
            home,
            config,
            sealed: Default::default(),
            first_append: None,
            recent: Default::default(),
            trusted: Default::default(),
            epochs: LeaderEpochCache::default(),
            snapshots: Vec::new(),
            snapshot_decision: Default::default(),
            txn_indexes: TransactionIndexes::default(),
            pending_deletion: Vec::new(),
            start: StartOffset(active.base),
            saved_start: StartOffset(active.base),
            durable: DurableOffset(active.base),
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

fn load_epochs(home: &PartitionDir, below: i64) -> io::Result<Option<LeaderEpochCache>> {
    let path = home.path.join(names::LEADER_EPOCHS);
    let epochs = optional(home.disk().read(&path))?.and_then(|file| LeaderEpochCache::parse(&file, below));
    if epochs.is_none() {
        warn!(file = ?path, "the leader epochs are missing or damaged; rebuilding them from the log");
    }
    Ok(epochs)
}

fn first_append(active: &Segment, now_ms: i64) -> io::Result<Option<FirstAppend>> {
    let timestamp = active.scan().header_if_valid()?.map_or(-1, |header| header.max_timestamp);
    Ok((active.size > 0).then_some(FirstAppend { timestamp, clock_ms: now_ms }))
}
