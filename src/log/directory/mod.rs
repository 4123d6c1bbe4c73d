//! A log directory: the partitions on one disk, and the checkpoints that they share. Kafka's counterpart is
//! `LogManager`, for one of `log.dirs`. A directory can fail by itself (KIP-112), and has an id (KIP-858).
//!
//! The helper threads of all cores share a [`LogDir`]. Its methods block, unless they say otherwise.

pub(super) mod checkpoint;
mod future_log;
mod health;
mod high_watermarks;
mod identity;
mod list;
mod log_range;
mod meta;
mod metadata_log;
mod partitions;
mod table;
mod truncation;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use future_log::{FutureLog, LogExtent};
use health::DirHealth;
pub use health::{NEARLY_FULL, RESERVE, is_out_of_space};
pub use identity::{DirError, LOCK_FILE, LogDirs};
pub use log_range::LogRange;
use meta::MetaProperties;
pub use partitions::METADATA_TOPIC;
pub(super) use partitions::{read_topic_id, write_topic_id};
pub(super) use table::{CheckpointOffsets, read_recovery_points};
use table::{PartitionEntry, PartitionTable};
use tracing::error;

use super::journal::Journal;
use super::partition_dir::optional;
use crate::runtime::{Disk, FileLock};
use crate::wire::Uuid;

const CLEAN_SHUTDOWN_FILE: &str = ".kafka_cleanshutdown";
/// What comes before the broker epoch in that file, as Kafka writes it (KIP-966).
const MARKER_HEAD: &str = r#"{"version":0,"brokerEpoch":"#;

pub struct LogDir {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    number: usize,
    /// As it was found or first written. `None` if the directory could not be opened.
    meta: Option<MetaProperties>,
    had_clean_shutdown: bool,
    clean_shutdown_epoch: Option<i64>,
    /// Why the directory is out of service.
    failure: OnceLock<String>,
    health: DirHealth,
    pub(super) journal: Journal,
    /// Never held across a system call, so a core may take it.
    table: Mutex<PartitionTable>,
    /// Held while the checkpoints are written.
    checkpointing: Mutex<()>,
    /// Held while a partition's directory is removed or handed to a new generation.
    discarding: Mutex<()>,
    _lock: FileLock,
}

impl LogDir {
    fn open(disk: Arc<dyn Disk>, path: &Path, number: usize, lock: FileLock) -> io::Result<Self> {
        let empty = Self::empty(disk.clone(), path, number);
        empty.retry_with_reserve(|| empty.replay_journal())?;
        let table = PartitionTable::load(&*disk, path)?;
        let marker = optional(disk.read(&path.join(CLEAN_SHUTDOWN_FILE)))?;
        optional(disk.remove_file(&path.join(CLEAN_SHUTDOWN_FILE)))?;
        // This also makes durable a checkpoint that a killed process had only just renamed, and that is about
        // to be relied on.
        disk.sync_dir(path)?;
        let stopped_cleanly = marker.is_some() || table.partitions.is_empty();
        let clean_stop_epoch = marker.and_then(|marker| parse_marker(&marker));
        Ok(Self {
            had_clean_shutdown: stopped_cleanly,
            clean_shutdown_epoch: clean_stop_epoch,
            table: Mutex::new(table),
            _lock: lock,
            ..empty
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
            had_clean_shutdown: true,
            clean_shutdown_epoch: None,
            failure: OnceLock::new(),
            health: DirHealth::default(),
            journal: Journal::default(),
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

    /// The directory's index among the node's directories.
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    /// Whether the broker that last used it flushed every log before it stopped.
    pub fn had_clean_shutdown(&self) -> bool {
        self.had_clean_shutdown
    }

    /// The broker epoch at that clean shutdown.
    pub fn clean_shutdown_epoch(&self) -> Option<i64> {
        self.clean_shutdown_epoch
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

    /// The cause of failure for a directory that does not answer at start-up.
    pub fn frozen() -> io::Error {
        io::Error::new(io::ErrorKind::TimedOut, "it does not answer, as when its file system is frozen")
    }

    /// Every sync's outcome must pass through here, so that a failed sync fails the directory. After a
    /// failure Linux may drop the dirty pages and let the next sync succeed, so no later sync can be trusted.
    pub(super) fn check_sync(&self, outcome: io::Result<()>) -> io::Result<()> {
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

    /// Like [`Disk::replace`], but only a failed sync fails the directory. A lack of space is temporary.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.path.join(name);
        let temporary = path.with_added_extension("tmp");
        self.check_sync(self.disk.write(&temporary, bytes)?.sync())?;
        self.disk.rename(&temporary, &path)?;
        self.check_sync(self.disk.sync_dir(&self.path))
    }

    /// Call this last, and only if every log in the directory has been flushed.
    pub fn mark_clean_shutdown(&self, broker_epoch: i64) -> io::Result<()> {
        self.close_journal()?;
        self.write_checkpoints()?;
        self.replace(CLEAN_SHUTDOWN_FILE, format!("{MARKER_HEAD}{broker_epoch}}}").as_bytes())
    }

    fn table(&self) -> MutexGuard<'_, PartitionTable> {
        lock(&self.table)
    }
}

fn parse_marker(marker: &[u8]) -> Option<i64> {
    str::from_utf8(marker).ok()?.strip_prefix(MARKER_HEAD)?.strip_suffix('}')?.parse().ok()
}

/// A panic ends the process, so no lock is ever seen poisoned.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
