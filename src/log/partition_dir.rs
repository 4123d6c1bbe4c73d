//! A partition's directory, as one generation of its log sees it.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::names::FileKind;
use super::{LogDir, PartitionName, is_out_of_space};
use crate::runtime::{Disk, File};

/// Why a partition's directory cannot be used, although its log directory is in service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PartitionUnavailable {
    #[error("the partition has been removed")]
    Removed,
    #[error("a log of that name is still open")]
    StillOpen,
    #[error("the directory holds another log of that name")]
    NameTaken,
}

/// These errors travel with the disk's own, and callers treat them like the disk's errors of the same kind.
impl From<PartitionUnavailable> for io::Error {
    fn from(error: PartitionUnavailable) -> Self {
        let kind = match error {
            PartitionUnavailable::Removed => io::ErrorKind::NotFound,
            PartitionUnavailable::StillOpen | PartitionUnavailable::NameTaken => io::ErrorKind::ResourceBusy,
        };
        Self::new(kind, error)
    }
}

/// Shared by a log and its jobs, so its identity tells one generation from another.
///
/// A deleted topic's directory name may soon be reused. A job therefore uses file names only while it holds
/// the guard from [`PartitionDir::pin`], and whoever removes the directory calls [`PartitionDir::retire`]
/// first.
pub struct PartitionDir {
    pub log_dir: Arc<LogDir>,
    pub name: PartitionName,
    pub path: PathBuf,
    is_retired: RwLock<bool>,
}

impl PartitionDir {
    pub fn new(dir: Arc<LogDir>, name: PartitionName) -> Self {
        Self { path: dir.path().join(name.to_string()), log_dir: dir, name, is_retired: RwLock::new(false) }
    }

    /// Keeps the directory in place while the guard lives.
    pub fn pin(&self) -> io::Result<RwLockReadGuard<'_, bool>> {
        let is_retired = self.is_retired.read().unwrap_or_else(PoisonError::into_inner);
        if *is_retired {
            return Err(PartitionUnavailable::Removed.into());
        }
        self.log_dir.check()?;
        Ok(is_retired)
    }

    /// Waits for the jobs that have pinned the directory, and makes every later pin fail.
    pub fn retire(&self) {
        *self.is_retired.write().unwrap_or_else(PoisonError::into_inner) = true;
    }

    pub fn is_retired(&self) -> bool {
        *self.is_retired.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn disk(&self) -> &dyn Disk {
        self.log_dir.disk()
    }

    pub fn file(&self, kind: FileKind, offset: i64) -> PathBuf {
        self.path.join(kind.file_name(offset))
    }

    /// The files that are named after an offset, in order of offset.
    pub fn list(&self) -> io::Result<Vec<(FileKind, i64)>> {
        let entries = self.disk().list(&self.path)?;
        Ok(entries
            .iter()
            .filter(|entry| !entry.is_dir)
            .filter_map(|entry| FileKind::parse(&entry.name))
            .collect())
    }

    pub fn open_lazily(&self, kind: FileKind, offset: i64) -> Arc<dyn File> {
        self.disk().open_lazily(&self.file(kind, offset))
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, kind: FileKind, offset: i64) -> io::Result<()> {
        optional(self.disk().remove_file(&self.file(kind, offset))).map(drop)
    }

    pub fn remove_segment(&self, base: i64) -> io::Result<()> {
        self.log_dir.void_entries(&self.name, base..=base)?;
        [FileKind::Log, FileKind::Index, FileKind::TimeIndex, FileKind::TxnIndex]
            .into_iter()
            .try_for_each(|kind| self.remove(kind, base))
    }

    /// Runs `cut`, which durably removes segments or the end of the one at `base`.
    ///
    /// If the process dies first, the next finds the cut made but not durable, and a loss of power could later bring
    /// the old records back among its own. So a marker has recovery finish the syncs. It need not be durable itself.
    pub fn cutting(&self, base: i64, cut: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match self.disk().create(&self.file(FileKind::Cut, base)) {
            // A full disk must not keep a log closed.
            Err(error) if !is_out_of_space(&error) => Err(error),
            _ => cut().and_then(|()| self.remove(FileKind::Cut, base)),
        }
    }

    /// For a marker that [`PartitionDir::cutting`] has left.
    pub fn finish_cut(&self, base: i64) -> io::Result<()> {
        optional(self.disk().open(&self.file(FileKind::Log, base)))?
            .map_or(Ok(()), |file| self.sync(&*file))?;
        self.sync_names()?;
        self.remove(FileKind::Cut, base)
    }

    pub fn sync(&self, file: &dyn File) -> io::Result<()> {
        self.log_dir.check_sync(file.sync())
    }

    /// Makes the names of the partition's files durable.
    pub fn sync_names(&self) -> io::Result<()> {
        self.log_dir.check_sync(self.disk().sync_dir(&self.path))
    }

    /// Makes the directory's own name durable, and its `partition.metadata`.
    pub fn sync_identity(&self) -> io::Result<()> {
        self.log_dir.sync_identity(&self.path)
    }
}

/// Turns a missing file into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
