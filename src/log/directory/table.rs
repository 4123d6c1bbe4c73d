//! A directory's table of partitions, and the checkpoints that keep it across restarts. Kafka's counterpart
//! is `OffsetCheckpointFile`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Weak;

use tracing::warn;

use super::{LogDir, checkpoint, lock, partitions};
use crate::log::PartitionName;
use crate::log::partition_dir::{PartitionDir, optional};
use crate::runtime::Disk;
use crate::wire::Uuid;

const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
const START_OFFSETS: &str = "log-start-offset-checkpoint";
const HIGH_WATERMARKS: &str = "replication-offset-checkpoint";

#[derive(Default)]
pub(super) struct PartitionTable {
    pub partitions: BTreeMap<PartitionName, PartitionEntry>,
    /// Partitions that are gone, but that a crash could bring back, or that the checkpoints on disk still name.
    pub stale: BTreeSet<PartitionName>,
    /// The partitions that were stale at start-up.
    pub missing_at_start: BTreeSet<PartitionName>,
    pub recovery_points_changed: bool,
    pub start_offsets_changed: bool,
    pub high_watermarks_changed: bool,
}

pub(super) struct PartitionEntry {
    /// `None` if its `partition.metadata` is missing or corrupt.
    pub topic_id: Option<Uuid>,
    pub start: i64,
    /// `None` if the checkpoint was lost.
    pub recovery_point: Option<i64>,
    pub high_watermark: i64,
    /// Alive while the log is open.
    pub partition_dir: Weak<PartitionDir>,
    /// Whether this process has opened it, and so has seen its topic exist.
    pub was_opened: bool,
    /// Its directory is being renamed away, so it may not be opened.
    pub is_being_removed: bool,
}

impl PartitionEntry {
    pub fn closed(
        topic_id: Option<Uuid>,
        start: i64,
        recovery_point: Option<i64>,
        high_watermark: i64,
    ) -> Self {
        Self {
            topic_id,
            start,
            recovery_point,
            high_watermark,
            partition_dir: Weak::new(),
            was_opened: false,
            is_being_removed: false,
        }
    }
}

/// What the checkpoints hold for one partition.
#[derive(Debug, Clone, Copy)]
pub(in crate::log) struct CheckpointOffsets {
    pub recovery: i64,
    pub start: i64,
}

/// What the checkpoint in the log directory `path` has, unless it is lost.
pub(in crate::log) fn read_recovery_points(
    disk: &dyn Disk,
    path: &Path,
) -> io::Result<BTreeMap<PartitionName, i64>> {
    let file = optional(disk.read(&path.join(RECOVERY_POINTS)))?;
    Ok(file.and_then(|bytes| checkpoint::parse_offsets(&bytes)).unwrap_or_default())
}

impl PartitionTable {
    pub fn load(disk: &dyn Disk, path: &Path) -> io::Result<Self> {
        let read_offsets = |name| {
            let file = path.join(name);
            let offsets = optional(disk.read(&file))?.and_then(|bytes| checkpoint::parse_offsets(&bytes));
            if offsets.is_none() {
                warn!(?file, "the checkpoint is missing or damaged; going by the segments alone");
            }
            io::Result::Ok(offsets)
        };
        let recovery_points = read_offsets(RECOVERY_POINTS)?;
        let starts = read_offsets(START_OFFSETS)?;
        let high_watermarks = optional(disk.read(&path.join(HIGH_WATERMARKS)))?;
        let high_watermarks = high_watermarks.and_then(|bytes| checkpoint::parse_offsets(&bytes));
        let mut table = Self {
            recovery_points_changed: recovery_points.is_none(),
            start_offsets_changed: starts.is_none(),
            ..Self::default()
        };
        for (name, topic_id) in partitions::list(disk, path)? {
            let offset = |offsets: &BTreeMap<_, i64>| offsets.get(&name).copied().unwrap_or(0);
            let start = starts.as_ref().map_or(0, offset);
            let recovery_point = recovery_points.as_ref().map(offset);
            // Nothing will ever flush a directory that is not a known partition's.
            let recovery_point = recovery_point.or(topic_id.is_none().then_some(0));
            let high_watermark = high_watermarks.as_ref().map_or(0, offset);
            table
                .partitions
                .insert(name, PartitionEntry::closed(topic_id, start, recovery_point, high_watermark));
        }
        let named =
            [recovery_points, starts, high_watermarks].into_iter().flatten().flat_map(BTreeMap::into_keys);
        table.stale = named.filter(|name| !table.partitions.contains_key(name)).collect();
        table.missing_at_start.clone_from(&table.stale);
        Ok(table)
    }
}

impl LogDir {
    /// Writes empty checkpoints into a new directory, so that a checkpoint which is missing later is known to
    /// be lost.
    pub(super) fn format(disk: &dyn Disk, path: &Path) -> io::Result<()> {
        let empty = checkpoint::render(std::iter::empty());
        [RECOVERY_POINTS, START_OFFSETS]
            .iter()
            .try_for_each(|name| disk.write(&path.join(name), &empty)?.sync())
    }

    /// Notes offsets that are durable, for the next checkpoint.
    pub(in crate::log) fn record(&self, name: &PartitionName, points: CheckpointOffsets) {
        let table = &mut *self.table();
        if let Some(partition) = table.partitions.get_mut(name) {
            table.recovery_points_changed |= partition.recovery_point != Some(points.recovery);
            table.start_offsets_changed |= partition.start != points.start;
            partition.recovery_point = Some(points.recovery);
            partition.start = points.start;
        }
    }

    /// Once this returns, all that was recorded before it is durable.
    pub fn write_checkpoints(&self) -> io::Result<()> {
        let _guard = lock(&self.checkpointing);
        self.check()?;
        let mut table = self.table();
        let stale = table.stale.clone();
        let rows: Vec<_> = (table.partitions.iter())
            .map(|(name, entry)| {
                (name.clone(), [Some(entry.high_watermark), entry.recovery_point, Some(entry.start)])
            })
            .collect();
        let is_due = |changed: &mut bool| std::mem::take(changed) || !stale.is_empty();
        let columns = [
            (HIGH_WATERMARKS, is_due(&mut table.high_watermarks_changed)),
            (RECOVERY_POINTS, is_due(&mut table.recovery_points_changed)),
            (START_OFFSETS, is_due(&mut table.start_offsets_changed)),
        ];
        drop(table);

        let written = columns.into_iter().enumerate().try_for_each(|(column, (file, is_due))| {
            // A file that left out the unknown points would claim that they are zero.
            if !is_due || rows.iter().any(|(_, offsets)| offsets[column].is_none()) {
                return Ok(());
            }
            let offsets = rows.iter().filter_map(|(name, offsets)| Some((name, offsets[column]?)));
            self.replace(file, &checkpoint::render_offsets(offsets))
        });

        let mut table = self.table();
        if written.is_ok() {
            table.stale.retain(|name| !stale.contains(name));
        } else {
            table.recovery_points_changed = true;
            table.start_offsets_changed = true;
            table.high_watermarks_changed = true;
        }
        written
    }
}
