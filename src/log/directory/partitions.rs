//! Finds, opens and removes the partitions of a log directory. Kafka does this in `LogManager`.
//!
//! `partition.metadata` holds the topic id (KIP-516), which tells a recreated topic from the deleted one of
//! the same name.

use std::collections::btree_map::Entry;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::warn;

use super::{LogDir, PartitionEntry, lock};
use crate::log::files::remove_flat;
use crate::log::names::{FileKind, LEADER_EPOCHS, PARTITION_METADATA};
use crate::log::partition_dir::{PartitionDir, PartitionUnavailable, optional};
use crate::log::recovery::RecoveryParams;
use crate::log::{Log, LogConfig, PartitionName, ReplayState};
use crate::runtime::Disk;
use crate::wire::Uuid;

/// The metadata log may share a directory with partitions, but is not one.
pub const METADATA_TOPIC: &str = "__cluster_metadata";
/// Ends the name of a directory whose files are being removed.
const DELETED: &str = "-delete";
/// Ends the name of a directory whose records are not known to be deleted, or to be elsewhere.
const STRAY: &str = "-stray";

/// Why a partition's directory is removed. That decides whether its records are deleted, or kept as a stray.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RemovalCause<'a> {
    /// Its topic has been deleted, or it has moved.
    Obsolete,
    /// The metadata lacks its topic, but may be an older copy that never had it.
    UnknownTopic,
    /// Its records may be the only copy, and go to this [`LogDir::stray_path`].
    Stray(&'a Path),
}

pub(super) fn list(disk: &dyn Disk, path: &Path) -> io::Result<Vec<(PartitionName, Option<Uuid>)>> {
    let directories = disk.list(path)?.into_iter().filter(|entry| entry.is_dir);
    let named = directories.filter_map(|entry| Some((PartitionName::parse(&entry.name)?, entry.name)));
    let named: Vec<_> = named.filter(|(name, _)| name.topic != METADATA_TOPIC).collect();
    let identify = |(name, directory): &(PartitionName, String)| {
        Ok((name.clone(), read_topic_id(disk, &path.join(directory))?))
    };
    disk.map_overlapped(&named, identify)
}

/// Leaves room for a suffix: a topic's name can nearly fill a file name by itself.
pub(super) fn short_name(name: &PartitionName) -> String {
    format!("{:.200}-{}", name.topic.as_str(), name.index)
}

pub(in crate::log) fn read_topic_id(disk: &dyn Disk, partition: &Path) -> io::Result<Option<Uuid>> {
    Ok(optional(disk.read(&partition.join(PARTITION_METADATA)))?.and_then(|file| parse_topic_id(&file)))
}

pub(super) fn render_topic_id(topic_id: Uuid) -> Vec<u8> {
    format!("version: 0\ntopic_id: {topic_id}").into_bytes()
}

fn parse_topic_id(metadata: &[u8]) -> Option<Uuid> {
    str::from_utf8(metadata).ok()?.strip_prefix("version: 0\ntopic_id: ")?.trim_end().parse().ok()
}

pub(in crate::log) fn write_topic_id(disk: &dyn Disk, partition: &Path, topic_id: Uuid) -> io::Result<()> {
    disk.write(&partition.join(PARTITION_METADATA), &render_topic_id(topic_id)).map(drop)
}

impl PartitionEntry {
    fn is_idle(&self) -> bool {
        self.partition_dir.strong_count() == 0 && !self.is_being_removed
    }

    fn is_closed_log_of(&self, topic_id: Uuid) -> bool {
        self.topic_id == Some(topic_id) && self.partition_dir.strong_count() == 0
    }

    /// If `partition.metadata` is lost, a partition with a recovery point in the checkpoint is matched by
    /// name alone. That is safe because a name leaves the checkpoint before it is used again.
    fn belongs_to(&self, topic_id: Uuid) -> bool {
        self.topic_id.map_or(self.recovery_point > Some(0), |id| id == topic_id)
    }
}

impl LogDir {
    /// The partitions here, with their topics' ids. Never blocks.
    pub fn partitions(&self) -> Vec<(PartitionName, Uuid)> {
        self.table()
            .partitions
            .iter()
            .filter_map(|(name, entry)| Some((name.clone(), entry.topic_id?)))
            .collect()
    }

    /// Never blocks.
    pub fn holds(&self, name: &PartitionName, topic_id: Uuid) -> bool {
        self.table().partitions.get(name).is_some_and(|partition| partition.belongs_to(topic_id))
    }

    /// Whether the checkpoints showed records for this partition at start-up, but its directory was missing.
    /// Never blocks.
    pub fn has_lost(&self, name: &PartitionName) -> bool {
        self.table().missing_at_start.contains(name)
    }

    /// Recovers a partition's log and replays it into `state`, or creates a new log without syncing anything.
    ///
    /// Records that another topic left under the same name are kept as a stray. While a log of that name is
    /// still open, this fails with [`PartitionUnavailable::StillOpen`].
    pub fn open_log(
        self: &Arc<Self>,
        name: &PartitionName,
        topic_id: Uuid,
        config: LogConfig,
        state: &mut dyn ReplayState,
        now_ms: i64,
    ) -> io::Result<Log> {
        if let Some(leftover) = self.remove_partition(name, RemovalCause::UnknownTopic, |entry| {
            !entry.belongs_to(topic_id) && entry.partition_dir.strong_count() == 0
        })? {
            self.purge(&leftover)?;
        }
        if self.table().stale.contains(name) {
            self.write_checkpoints()?;
        }
        let partition_dir = Arc::new(PartitionDir::new(self.clone(), name.clone()));
        let _pinned = partition_dir.pin()?;
        let Some(found) = self.register(&partition_dir, topic_id)? else {
            return self.create_log(&partition_dir, topic_id, 0, config);
        };
        if found.topic_id.is_none() {
            warn!(directory = ?partition_dir.path, "{PARTITION_METADATA} is missing or damaged; writing it again");
            write_topic_id(self.disk(), &partition_dir.path, topic_id)?;
            partition_dir.sync_identity()?;
        }
        // Recovery may truncate a log that this process has had open before.
        self.void_all_entries(name)?;
        let known =
            RecoveryParams { start: found.start, recovery_point: found.recovery_point, was_open: false };
        Log::recover(partition_dir.clone(), config, known, state, now_ms)
    }

    pub(super) fn create_log(
        &self,
        partition_dir: &Arc<PartitionDir>,
        topic_id: Uuid,
        start: i64,
        config: LogConfig,
    ) -> io::Result<Log> {
        let made = self
            .disk
            .create_dir_all(&partition_dir.path)
            .and_then(|()| write_topic_id(self.disk(), &partition_dir.path, topic_id));
        if made.is_err() {
            self.table().partitions.remove(&partition_dir.name);
        }
        made.and_then(|()| Log::create(partition_dir.clone(), start, config))
    }

    /// Enters `partition_dir` in the table, and returns what was known of the partition before.
    pub(super) fn register(
        &self,
        partition_dir: &Arc<PartitionDir>,
        topic_id: Uuid,
    ) -> io::Result<Option<PartitionEntry>> {
        debug_assert!(
            std::ptr::eq(&*partition_dir.log_dir, self),
            "the partition is in another log directory"
        );
        let new = PartitionEntry {
            topic_id: Some(topic_id),
            start: 0,
            recovery_point: Some(0),
            high_watermark: 0,
            is_being_removed: false,
            partition_dir: Arc::downgrade(partition_dir),
            was_opened: true,
        };
        let table = &mut *self.table();
        match table.partitions.entry(partition_dir.name.clone()) {
            // The name is stale only if another thread has just discarded it.
            Entry::Vacant(vacant) if !table.stale.contains(&partition_dir.name) => {
                vacant.insert(new);
                Ok(None)
            }
            Entry::Occupied(mut found) if found.get().belongs_to(topic_id) && found.get().is_idle() => {
                let PartitionEntry { start, recovery_point, high_watermark, .. } = *found.get();
                Ok(Some(found.insert(PartitionEntry { start, recovery_point, high_watermark, ..new })))
            }
            _ => Err(PartitionUnavailable::StillOpen.into()),
        }
    }

    /// Takes a partition's directory out of use, whether or not its log is open, and frees the name.
    /// That is quick; pass the path to [`LogDir::purge`] for the slow part. Reads in flight go on.
    pub fn discard(&self, name: &PartitionName, topic_id: Uuid) -> io::Result<Option<PathBuf>> {
        self.remove_partition(name, RemovalCause::Obsolete, |partition| partition.topic_id == Some(topic_id))
    }

    /// Like [`LogDir::discard`], unless the log is open: its replica may have been given back meanwhile.
    pub fn discard_if_closed(&self, name: &PartitionName, topic_id: Uuid) -> io::Result<Option<PathBuf>> {
        self.remove_partition(name, RemovalCause::Obsolete, |entry| entry.is_closed_log_of(topic_id))
    }

    /// Like [`LogDir::discard`], for a topic that is not known to have been deleted. Any records are kept.
    pub fn mark_stray(&self, name: &PartitionName, topic_id: Uuid) -> io::Result<Option<PathBuf>> {
        self.remove_partition(name, RemovalCause::UnknownTopic, |partition| {
            partition.topic_id == Some(topic_id)
        })
    }

    /// Renames a closed log's directory to a stray one, and returns the new path.
    pub fn mark_stray_if_closed(&self, name: &PartitionName, topic_id: Uuid) -> io::Result<Option<PathBuf>> {
        let aside = self.stray_path(name)?;
        self.remove_partition(name, RemovalCause::Stray(&aside), |entry| entry.is_closed_log_of(topic_id))?;
        Ok(optional(self.disk.list(&aside))?.map(|_| aside))
    }

    /// An unused path for a stray directory.
    pub fn stray_path(&self, name: &PartitionName) -> io::Result<PathBuf> {
        self.unused_name(name, STRAY)
    }

    /// Renames a partition's directory away if it is `unwanted`. Returns the path to purge, unless it is kept
    /// as a stray.
    pub(super) fn remove_partition(
        &self,
        name: &PartitionName,
        cause: RemovalCause<'_>,
        unwanted: impl Fn(&PartitionEntry) -> bool,
    ) -> io::Result<Option<PathBuf>> {
        if !self.table().partitions.get(name).is_some_and(&unwanted) {
            return Ok(None);
        }
        let _guard = lock(&self.discarding);
        let claimed = self.table().partitions.get_mut(name).filter(|entry| unwanted(entry)).map(|entry| {
            entry.is_being_removed = true;
            (entry.was_opened, entry.partition_dir.upgrade())
        });
        let Some((was_opened, partition_dir)) = claimed else { return Ok(None) };
        if let Some(partition_dir) = partition_dir {
            partition_dir.retire();
        }
        let renamed = self.rename_removed(
            name,
            if cause == RemovalCause::UnknownTopic && was_opened { RemovalCause::Obsolete } else { cause },
        );
        self.table().partitions.get_mut(name).into_iter().for_each(|stays| stays.is_being_removed = false);
        renamed
    }

    fn rename_removed(&self, name: &PartitionName, cause: RemovalCause<'_>) -> io::Result<Option<PathBuf>> {
        self.void_all_entries(name)?;
        let path = self.path.join(name.to_string());
        let (keep, aside) = match cause {
            RemovalCause::Stray(aside) => (true, aside.into()),
            RemovalCause::UnknownTopic if self.has_records(&path)? => (true, self.stray_path(name)?),
            _ => (false, self.unused_name(name, DELETED)?),
        };
        self.disk.rename(&path, &aside)?;
        if keep && cause == RemovalCause::UnknownTopic {
            warn!(directory = ?aside, "set aside a partition of an unknown topic; remove it if that topic was deleted");
        }
        let table = &mut *self.table();
        table.partitions.remove(name);
        // The rename has to be durable before the name is used again, or a replay could write into the old log.
        table.stale.insert(name.clone());
        Ok((!keep).then_some(aside))
    }

    /// Makes the name of the directory `partition` durable, and its `partition.metadata`.
    pub(in crate::log) fn sync_identity(&self, partition: &Path) -> io::Result<()> {
        self.check_sync(self.disk.open(&partition.join(PARTITION_METADATA))?.sync())?;
        self.check_sync(self.disk.sync_dir(&self.path))
    }

    pub(super) fn has_records(&self, path: &Path) -> io::Result<bool> {
        for entry in self.disk.list(path)? {
            let is_ours = FileKind::parse(&entry.name).is_some()
                || [PARTITION_METADATA, LEADER_EPOCHS].contains(&&*entry.name);
            if !is_ours
                || (entry.name.ends_with(".log") && self.disk.open(&path.join(entry.name))?.size()? > 0)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn unused_name(&self, name: &PartitionName, suffix: &str) -> io::Result<PathBuf> {
        let mut serial = 0;
        loop {
            let path = self.path.join(format!("{}.{serial}{suffix}", short_name(name)));
            if optional(self.disk.list(&path))?.is_none() {
                return Ok(path);
            }
            serial += 1;
        }
    }

    /// The discarded directories that are yet to be purged.
    pub fn discarded(&self) -> io::Result<Vec<PathBuf>> {
        let is_discarded = |name: &str| {
            let partition = name.strip_suffix(DELETED).and_then(|name| name.rsplit_once('.'));
            partition.is_some_and(|(partition, _)| PartitionName::parse(partition).is_some())
        };
        let entries = self.disk.list(&self.path)?.into_iter();
        Ok(entries
            .filter(|entry| entry.is_dir && is_discarded(&entry.name))
            .map(|entry| self.path.join(entry.name))
            .collect())
    }

    /// Removes a discarded directory and all that is in it.
    pub fn purge(&self, discarded: &Path) -> io::Result<()> {
        if optional(self.disk.list(discarded))?.is_some_and(|entries| !entries.is_empty()) {
            // Make the rename durable first. Otherwise a loss of power could give the directory its old name
            // back, without its `partition.metadata`.
            self.check_sync(self.disk.sync_dir(&self.path))?;
        }
        remove_flat(self.disk(), discarded)
    }
}
