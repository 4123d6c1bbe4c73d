//! A file system in memory that keeps only the promises that POSIX makes, and fails on demand.

mod faults;
mod file;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use faults::DiskOperation;
use faults::Faults;
use file::{SimDurableFile, SimFile};
use tree::Tree;

use crate::runtime::{DirEntry, Disk, DurableFile, File, FileLock, Space};

pub struct SimDisk(SharedDisk);

#[derive(Clone)]
struct SharedDisk(Arc<Mutex<DiskState>>);

struct DiskState {
    tree: Tree,
    faults: Faults,
    rng: fastrand::Rng,
    locks: BTreeSet<PathBuf>,
    /// Counts restarts. Files and locks from before one are dead.
    boot: u64,
}

impl SharedDisk {
    fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().unwrap()
    }

    /// The state, if `operation` on `path` is to succeed.
    fn begin(&self, operation: DiskOperation, path: &Path) -> io::Result<MutexGuard<'_, DiskState>> {
        let mut state = self.state();
        state.faults.admit(operation, path)?;
        Ok(state)
    }
}

impl SimDisk {
    pub fn new(seed: u64) -> Arc<Self> {
        Self::with_clock(seed, Arc::default())
    }

    pub(super) fn with_clock(seed: u64, stalled_micros: Arc<AtomicU64>) -> Arc<Self> {
        let (faults, rng) = (Faults::new(stalled_micros), fastrand::Rng::with_seed(seed));
        let state = DiskState { tree: Tree::new(), faults, rng, locks: BTreeSet::new(), boot: 0 };
        Arc::new(Self(SharedDisk(Arc::new(Mutex::new(state)))))
    }

    /// Lets `changes` more changes through. The next one is torn, and all calls fail until a restart.
    pub fn crash_after(&self, changes: u64) {
        self.0.state().faults.crash_after = Some(changes);
    }

    /// Whether it has been told to fail, and not healed since.
    pub fn is_failing(&self) -> bool {
        !self.0.state().faults.errors.is_empty()
    }

    pub fn has_crashed(&self) -> bool {
        self.0.state().faults.crashed
    }

    /// The process has died, as by `kill -9`. The page cache survives.
    pub fn restart(&self) {
        let state = &mut *self.0.state();
        (state.faults.crash_after, state.faults.crashed) = (None, false);
        state.locks.clear();
        state.boot += 1;
    }

    /// The machine has died. Any part of what was not synced may be gone, names included.
    pub fn lose_power(&self) {
        self.restart();
        let state = &mut *self.0.state();
        state.tree.lose_power(&mut state.rng);
    }

    /// The next `times` operations of a kind, on paths under `under`, fail with `EIO`.
    pub fn fail(&self, operation: DiskOperation, under: impl Into<PathBuf>, times: u64) {
        self.0.state().faults.errors.push((operation, under.into(), times));
    }

    /// Each write under `under` takes this long.
    pub fn stall_writes(&self, under: impl Into<PathBuf>, each: Duration) {
        self.0.state().faults.stalls.insert(under.into(), each);
    }

    /// Makes `under` a file system of its own, of this size. Past it, writes are short and then fail.
    pub fn set_capacity(&self, under: impl Into<PathBuf>, bytes: u64) {
        self.0.state().faults.capacities.insert(under.into(), bytes);
    }

    /// Ends all errors and stalls.
    pub fn heal(&self) {
        let faults = &mut self.0.state().faults;
        faults.errors.clear();
        faults.stalls.clear();
    }

    /// Empties the page cache, so that only blocking reads succeed, each for its own pages.
    pub fn evict_all(&self) {
        self.0.state().tree.evict_all();
    }

    /// How many calls of a kind there have been.
    pub fn count(&self, operation: DiskOperation) -> u64 {
        self.0.state().faults.counts[operation as usize]
    }
}

impl DiskState {
    fn space(&self, path: &Path) -> Space {
        match self.faults.capacities.iter().rfind(|(mount, _)| path.starts_with(mount)) {
            Some((mount, &total)) => {
                Space { total, available: total.saturating_sub(self.tree.bytes_under(mount)) }
            }
            None => Space { total: 1 << 40, available: 1 << 40 },
        }
    }

    fn need_room(&self, path: &Path) -> io::Result<()> {
        if self.space(path).available == 0 { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let state = self.0.begin(DiskOperation::Read, path)?;
        Ok(SimFile::new(&self.0, &state, path, Some(state.tree.file(path)?)))
    }

    fn open_lazily(&self, path: &Path) -> Arc<dyn File> {
        let state = self.0.state();
        SimFile::new(&self.0, &state, path, state.tree.file(path).ok())
    }

    fn open_durable(&self, path: &Path) -> io::Result<Arc<dyn DurableFile>> {
        Ok(Arc::new(SimDurableFile(self.open(path)?)))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.0.begin(DiskOperation::Name, path)?;
        state.need_room(path)?;
        let contents = state.tree.create_file(path)?;
        Ok(SimFile::new(&self.0, &state, path, Some(contents)))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.begin(DiskOperation::Name, path)?;
        if state.tree.list(path).is_err() {
            state.need_room(path)?;
        }
        state.tree.create_dirs(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        self.0.begin(DiskOperation::Read, path)?.tree.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.begin(DiskOperation::Name, from)?.tree.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.begin(DiskOperation::Name, path)?;
        state.tree.file(path)?;
        state.tree.unlink(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.begin(DiskOperation::Name, path)?;
        if !state.tree.list(path)?.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        state.tree.unlink(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.0.begin(DiskOperation::Sync, path)?.tree.sync_dir(path)
    }

    fn sync_file_system(&self, path: &Path) -> io::Result<()> {
        self.0.begin(DiskOperation::Sync, path)?.tree.sync_all(path)
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        Ok(self.0.begin(DiskOperation::Read, path)?.space(path))
    }

    fn lock(&self, path: &Path) -> io::Result<FileLock> {
        let mut state = self.0.begin(DiskOperation::Name, path)?;
        if state.tree.file(path).is_err() {
            state.tree.create_file(path)?;
        }
        if !state.locks.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock { disk: self.0.clone(), path: path.into(), boot: state.boot }))
    }
}

struct Lock {
    disk: SharedDisk,
    path: PathBuf,
    boot: u64,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut state = self.disk.state();
        if state.boot == self.boot {
            state.locks.remove(&self.path);
        }
    }
}
