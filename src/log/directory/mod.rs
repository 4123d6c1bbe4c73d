//! A log directory: the partitions on one disk, and the checkpoints that they share.
//!
//! All cores' helper threads use it. Its methods block, unless they say otherwise.

pub(super) mod checkpoint;
mod health;
mod high_watermarks;
mod identity;
mod meta;
mod partitions;
mod relocation;
mod rewinding;
mod roster;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use health::Health;
pub use health::is_out_of_room;
pub use identity::{DirError, LogDirs};
use meta::Meta;
pub use relocation::{Extent, Relocation};
use tracing::{error, warn};

use super::PartitionName;
use super::home::{Home, optional};
use crate::runtime::{Disk, FileLock};
use crate::wire::Uuid;

const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
const START_OFFSETS: &str = "log-start-offset-checkpoint";
const HIGH_WATERMARKS: &str = "replication-offset-checkpoint";
const CLEAN_STOP: &str = ".kafka_cleanshutdown";
/// What comes before the epoch in that file, as Kafka writes it.
const MARKER_HEAD: &str = r#"{"version":0,"brokerEpoch":"#;

pub struct LogDir {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    number: usize,
    /// As it was found or first written. `None` if the directory could not be opened.
    meta: Option<Meta>,
    stopped_cleanly: bool,
    clean_stop_epoch: Option<i64>,
    /// Why the directory is out of service.
    failure: OnceLock<String>,
    health: Health,
    /// Never held across a system call, so a core may take it.
    table: Mutex<Table>,
    /// Held while the checkpoints are written.
    checkpointing: Mutex<()>,
    /// Held while a partition's directory is taken away.
    discarding: Mutex<()>,
    _lock: FileLock,
}

#[derive(Default)]
struct Table {
    partitions: BTreeMap<PartitionName, Partition>,
    /// Partitions that are gone, but that the checkpoints on disk still name.
    stale: BTreeSet<PartitionName>,
    /// Those that were so at the start.
    vanished: BTreeSet<PartitionName>,
    recovery_points_changed: bool,
    start_offsets_changed: bool,
    high_watermarks_changed: bool,
}

struct Partition {
    /// `None` if its `partition.metadata` is missing or damaged.
    topic_id: Option<Uuid>,
    start: i64,
    /// `None` if the checkpoint was lost.
    recovery_point: Option<i64>,
    high_watermark: i64,
    /// Alive while the log is open.
    home: Weak<Home>,
    /// Whether this process has opened it, and so has seen its topic exist.
    was_opened: bool,
    /// Its directory is being taken away, so it may not be opened.
    is_leaving: bool,
}

impl Partition {
    fn closed(topic_id: Option<Uuid>, start: i64, recovery_point: Option<i64>, high_watermark: i64) -> Self {
        Self {
            topic_id,
            start,
            recovery_point,
            high_watermark,
            home: Weak::new(),
            was_opened: false,
            is_leaving: false,
        }
    }
}

/// What the checkpoints hold for one partition.
#[derive(Debug, Clone, Copy)]
pub(super) struct Points {
    pub recovery: i64,
    pub start: i64,
}

impl LogDir {
    /// With checkpoints from the start, a missing one is known to be lost.
    fn format(disk: &dyn Disk, path: &Path) -> io::Result<()> {
        let empty = checkpoint::render(std::iter::empty());
        [RECOVERY_POINTS, START_OFFSETS]
            .iter()
            .try_for_each(|name| disk.write(&path.join(name), &empty)?.sync())
    }

    fn open(disk: Arc<dyn Disk>, path: &Path, number: usize, lock: FileLock) -> io::Result<Self> {
        let read_offsets = |name| {
            let file = path.join(name);
            let offsets = optional(disk.read(&file))?.and_then(|bytes| checkpoint::parse_offsets(&bytes));
            if offsets.is_none() {
                warn!(?file, "the checkpoint is missing or damaged; going by the segments alone");
            }
            io::Result::Ok(offsets)
        };
        let (recovery_points, starts) = (read_offsets(RECOVERY_POINTS)?, read_offsets(START_OFFSETS)?);
        let high_watermarks = optional(disk.read(&path.join(HIGH_WATERMARKS)))?;
        let high_watermarks = high_watermarks.and_then(|bytes| checkpoint::parse_offsets(&bytes));
        let mut table = Table {
            recovery_points_changed: recovery_points.is_none(),
            start_offsets_changed: starts.is_none(),
            ..Table::default()
        };
        for (name, topic_id) in partitions::list(&*disk, path)? {
            let offset = |offsets: &BTreeMap<_, i64>| offsets.get(&name).copied().unwrap_or(0);
            let (start, recovery_point) =
                (starts.as_ref().map_or(0, offset), recovery_points.as_ref().map(offset));
            // Nothing will ever flush a directory that is not a known partition's.
            let recovery_point = recovery_point.or(topic_id.is_none().then_some(0));
            let high_watermark = high_watermarks.as_ref().map_or(0, offset);
            table.partitions.insert(name, Partition::closed(topic_id, start, recovery_point, high_watermark));
        }
        let named =
            [recovery_points, starts, high_watermarks].into_iter().flatten().flat_map(BTreeMap::into_keys);
        table.stale = named.filter(|name| !table.partitions.contains_key(name)).collect();
        table.vanished.clone_from(&table.stale);

        let marker = optional(disk.read(&path.join(CLEAN_STOP)))?;
        optional(disk.remove_file(&path.join(CLEAN_STOP)))?;
        // Also for a checkpoint that a killed process had only just renamed: it is about to be relied on.
        disk.sync_dir(path)?;
        let stopped_cleanly = marker.is_some() || table.partitions.is_empty();
        let clean_stop_epoch = marker.and_then(|marker| parse_marker(&marker));
        Ok(Self {
            stopped_cleanly,
            clean_stop_epoch,
            table: Mutex::new(table),
            _lock: lock,
            ..Self::empty(disk, path, number)
        })
    }

    /// Stands for a directory that could not be opened.
    fn failed(disk: Arc<dyn Disk>, path: &Path, number: usize, cause: &io::Error) -> Self {
        let dir = Self::empty(disk, path, number);
        dir.fail(cause);
        dir
    }

    fn empty(disk: Arc<dyn Disk>, path: &Path, number: usize) -> Self {
        Self {
            disk,
            path: path.into(),
            number,
            meta: None,
            stopped_cleanly: true,
            clean_stop_epoch: None,
            failure: OnceLock::new(),
            health: Health::default(),
            table: Mutex::default(),
            checkpointing: Mutex::new(()),
            discarding: Mutex::new(()),
            _lock: Box::new(()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if it could not be opened.
    pub fn id(&self) -> Option<Uuid> {
        self.meta.as_ref().map(|meta| meta.directory_id)
    }

    /// Its place among the node's directories.
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    /// Whether the broker that last used it flushed every log before it stopped.
    pub fn stopped_cleanly(&self) -> bool {
        self.stopped_cleanly
    }

    /// The epoch that the broker had when it did.
    pub fn clean_stop_epoch(&self) -> Option<i64> {
        self.clean_stop_epoch
    }

    /// Fails if the directory is out of service. Never blocks.
    pub fn check(&self) -> io::Result<()> {
        match self.failure.get() {
            None => Ok(()),
            Some(cause) => {
                Err(io::Error::other(format!("log directory {:?} has failed: {cause}", self.path)))
            }
        }
    }

    /// Takes the directory out of service until the broker restarts. Never blocks.
    pub fn fail(&self, cause: &io::Error) {
        if self.failure.set(cause.to_string()).is_ok() {
            error!(directory = ?self.path, "the log directory has failed, and its partitions are offline until a restart: {cause}");
        }
    }

    /// Every sync's outcome passes through here. After a failure Linux may drop the dirty pages and let
    /// the next sync succeed, so none is believed again.
    pub(super) fn synced(&self, outcome: io::Result<()>) -> io::Result<()> {
        // No sync took place if the file could not even be opened.
        let never_ran = |error: &io::Error| {
            error.kind() == io::ErrorKind::NotFound
                || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
        };
        if let Err(error) = &outcome
            && !never_ran(error)
        {
            self.fail(error);
        }
        outcome.and_then(|()| self.check())
    }

    /// Notes offsets that are durable, for the next checkpoint.
    pub(super) fn record(&self, name: &PartitionName, points: Points) {
        let table = &mut *self.table();
        if let Some(partition) = table.partitions.get_mut(name) {
            table.recovery_points_changed |= partition.recovery_point != Some(points.recovery);
            table.start_offsets_changed |= partition.start != points.start;
            (partition.recovery_point, partition.start) = (Some(points.recovery), points.start);
        }
    }

    /// Once this returns, all that was recorded before it is durable.
    pub fn write_checkpoints(&self) -> io::Result<()> {
        let _alone = lock(&self.checkpointing);
        self.check()?;
        let mut table = self.table();
        let stale = table.stale.clone();
        let rows: Vec<_> = (table.partitions.iter())
            .map(|(name, it)| (name.clone(), [Some(it.high_watermark), it.recovery_point, Some(it.start)]))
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
            (table.recovery_points_changed, table.start_offsets_changed) = (true, true);
            table.high_watermarks_changed = true;
        }
        written
    }

    /// Like [`Disk::replace`], but tells a lack of room, which passes, from a failed sync.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.path.join(name);
        let temporary = path.with_added_extension("tmp");
        self.synced(self.disk.write(&temporary, bytes)?.sync())?;
        self.disk.rename(&temporary, &path)?;
        self.synced(self.disk.sync_dir(&self.path))
    }

    /// Call this last, and only if every log in the directory has been flushed.
    pub fn mark_clean_stop(&self, broker_epoch: i64) -> io::Result<()> {
        self.write_checkpoints()?;
        self.replace(CLEAN_STOP, format!("{MARKER_HEAD}{broker_epoch}}}").as_bytes())
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }
}

fn parse_marker(marker: &[u8]) -> Option<i64> {
    str::from_utf8(marker).ok()?.strip_prefix(MARKER_HEAD)?.strip_suffix('}')?.parse().ok()
}

/// A panic ends the process, so no lock is ever seen poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
