//! A simulated file: what the page cache holds, and what is durable.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::{DiskOperation, DiskState, SharedDisk};
use crate::runtime::{DurableFile, File};

/// The unit that reaches the disk whole, and that is cached. It is tiny, so that tiny files tear too.
const SECTOR: usize = 64;

#[derive(Default)]
pub struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty: BTreeSet<usize>,
    cold: BTreeSet<usize>,
}

pub type Inode = Arc<Mutex<Contents>>;

fn sectors(bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / SECTOR..bytes.end.div_ceil(SECTOR) }
}

/// Unoptimised, `Vec::resize` goes a byte at a time, and would be most of what a write costs.
fn set_len(bytes: &mut Vec<u8>, len: usize) {
    bytes.truncate(len);
    bytes.extend_from_slice(&vec![0; len - bytes.len()]);
}

impl Contents {
    pub fn len(&self) -> usize {
        self.cached.len()
    }

    fn write(&mut self, position: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let end = position + bytes.len();
        self.resize(self.len().max(end));
        self.cached[position..end].copy_from_slice(bytes);
        for sector in sectors(position..end) {
            self.dirty.insert(sector);
            self.cold.remove(&sector);
        }
    }

    fn resize(&mut self, len: usize) {
        self.dirty.extend(sectors(self.len().min(len)..self.len().max(len)));
        set_len(&mut self.cached, len);
    }

    fn is_resident(&self, bytes: Range<usize>) -> bool {
        self.cold.range(sectors(bytes)).next().is_none()
    }

    /// Gives the durable copy this length, and the dirty sectors that `reaches` chooses.
    fn write_back(&mut self, len: usize, mut reaches: impl FnMut() -> bool) {
        set_len(&mut self.durable, len);
        for sector in std::mem::take(&mut self.dirty) {
            let bytes = sector * SECTOR..((sector + 1) * SECTOR).min(len).min(self.len());
            if !bytes.is_empty() && reaches() {
                self.durable[bytes.clone()].copy_from_slice(&self.cached[bytes]);
            }
        }
    }

    pub fn sync(&mut self) {
        self.write_back(self.len(), || true);
    }

    pub fn lose_power(&mut self, rng: &mut fastrand::Rng) {
        let (old, new) = (self.durable.len(), self.len());
        let between = rng.usize(old.min(new)..=old.max(new));
        match rng.u8(..5) {
            0 => self.sync(),
            1 => self.write_back(old, || false),
            2 => self.write_back(new, || false),
            3 => self.write_back(between, || true),
            _ => self.write_back(between, || rng.u8(..8) > 0),
        }
        self.cached = self.durable.clone();
        self.evict();
    }

    pub fn evict(&mut self) {
        self.cold = sectors(0..self.len()).collect();
    }
}

pub struct SimFile {
    disk: SharedDisk,
    /// Where it was opened. Faults go by this.
    path: PathBuf,
    boot: u64,
    /// Unset until a lazily opened file exists.
    inode: OnceLock<Inode>,
    evicted: AtomicU64,
}

impl SimFile {
    pub(super) fn new(disk: &SharedDisk, state: &DiskState, path: &Path, inode: Option<Inode>) -> Arc<Self> {
        let inode = inode.map_or_else(OnceLock::new, OnceLock::from);
        Arc::new(Self { disk: disk.clone(), path: path.into(), boot: state.boot, inode, evicted: 0.into() })
    }

    fn contents(&self, state: &DiskState) -> io::Result<MutexGuard<'_, Contents>> {
        if state.boot != self.boot {
            return Err(io::Error::other("the file was opened before a restart"));
        }
        let inode = match self.inode.get() {
            Some(inode) => inode,
            None => {
                let found = state.tree.file(&self.path)?;
                self.inode.get_or_init(|| found)
            }
        };
        Ok(inode.lock().unwrap())
    }

    fn begin(&self, operation: DiskOperation) -> io::Result<MutexGuard<'_, Contents>> {
        self.contents(&*self.disk.begin(operation, &self.path)?)
    }
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.begin(DiskOperation::Read)?.len() as u64)
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut contents = self.begin(DiskOperation::Read)?;
        let bytes = position as usize..position as usize + buffer.len();
        buffer.copy_from_slice(contents.cached.get(bytes.clone()).ok_or(ErrorKind::UnexpectedEof)?);
        for sector in sectors(bytes) {
            contents.cold.remove(&sector);
        }
        Ok(())
    }

    fn try_read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<bool> {
        let contents = self.begin(DiskOperation::Read)?;
        let bytes = position as usize..position as usize + buffer.len();
        let found = contents.cached.get(bytes.clone()).filter(|_| contents.is_resident(bytes));
        Ok(found.map(|found| buffer.copy_from_slice(found)).is_some())
    }

    fn is_resident(&self, position: u64, len: usize) -> bool {
        let bytes = position as usize..position as usize + len;
        self.begin(DiskOperation::Read).is_ok_and(|contents| contents.is_resident(bytes))
    }

    /// A write that fails may still leave a part of itself.
    fn write_at(&self, position: u64, parts: &[IoSlice<'_>]) -> io::Result<()> {
        let bytes = parts.iter().map(|part| &part[..]).collect::<Vec<_>>().concat();
        let state = &mut *self.disk.state();
        let was_alive = !state.faults.crashed;
        let admitted = state.faults.admit(DiskOperation::Write, &self.path);
        let available = state.space(&self.path).available;
        let mut contents = self.contents(state)?;
        let room = (contents.len() as u64 + available).saturating_sub(position) as usize;
        let reached = match admitted {
            Ok(()) => bytes.len(),
            Err(_) if was_alive => state.rng.usize(..bytes.len().max(1)),
            Err(_) => 0,
        };
        contents.write(position as usize, &bytes[..reached.min(room)]);
        admitted?;
        if room < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn try_write_at(&self, position: u64, parts: &[IoSlice<'_>]) -> io::Result<bool> {
        self.write_at(position, parts).map(|()| true)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.begin(DiskOperation::Write)?.resize(size as usize);
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.write_at(0, &[IoSlice::new(&vec![0; size as usize])])
    }

    fn start_write_back(&self, _: u64, _: u64) {}

    fn evict(&self, range: Range<u64>) {
        let from = self.evicted.fetch_max(range.end, Ordering::Relaxed).max(range.start);
        if let Ok(mut contents) = self.contents(&self.disk.state()) {
            contents.cold.extend(from as usize / SECTOR..range.end as usize / SECTOR);
        }
    }

    fn evicted_before(&self) -> u64 {
        self.evicted.load(Ordering::Relaxed)
    }

    /// As on Linux, a failed sync leaves the pages clean, so the next one succeeds without writing them.
    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.disk.state();
        let admitted = state.faults.admit(DiskOperation::Sync, &self.path);
        let mut contents = self.contents(state)?;
        match admitted {
            Ok(()) => contents.sync(),
            Err(_) if !state.faults.crashed => contents.dirty.clear(),
            Err(_) => {}
        }
        admitted
    }

    fn try_descriptor(&self) -> Option<Arc<OwnedFd>> {
        None
    }
}

/// A crash can tear its write, or come before the write is durable.
pub struct SimDurableFile(pub Arc<dyn File>);

impl DurableFile for SimDurableFile {
    fn block_size(&self) -> usize {
        SECTOR
    }

    fn write_at(&self, position: u64, blocks: &[u8]) -> io::Result<()> {
        assert!(
            (position as usize | blocks.len()).is_multiple_of(SECTOR),
            "the write is not in whole blocks"
        );
        self.0.write_at(position, &[IoSlice::new(blocks)]).and_then(|()| self.0.sync())
    }

    fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        None
    }
}

impl fmt::Debug for SimFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(formatter)
    }
}
