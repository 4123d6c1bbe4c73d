//! Files and directories, real or simulated.
//!
//! Every call here may block unless it says otherwise, so it belongs on a helper thread.

use std::fmt::Debug;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::DurableFile;

/// A file system.
pub trait Disk: Send + Sync {
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Like `open`, but does nothing until the file is first used. Never blocks.
    fn open_lazily(&self, path: &Path) -> Arc<dyn File>;
    /// Opens an existing file, for writes that are durable when they return.
    fn open_durable(&self, path: &Path) -> io::Result<Arc<dyn DurableFile>>;
    /// Makes an empty file, replacing any that has the name.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    fn create_dir_all(&self, path: &Path) -> io::Result<()>;
    /// For secrets: only the process's user may enter it.
    fn create_private_dir(&self, path: &Path) -> io::Result<()> {
        self.create_dir_all(path)
    }
    /// A directory's entries, sorted by name.
    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>>;
    /// Renames a file or a directory. Whoever holds a file that moved, or was replaced, keeps it.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes the name. Whoever holds the file can still read it.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes the creations, renames and removals in a directory durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes everything under `path` durable at once, which beats thousands of separate syncs. While a file
    /// in `path` is locked, it reports every write-back that has failed since the lock was taken.
    fn sync_file_system(&self, path: &Path) -> io::Result<()>;
    /// The room on the file system that holds `path`.
    fn space(&self, path: &Path) -> io::Result<Space>;
    /// Locks a file, making it if need be. Fails with `WouldBlock` if somebody else holds it.
    fn lock(&self, path: &Path) -> io::Result<FileLock>;

    /// How many descriptors the process may have, if files and sockets have to share them. Never blocks.
    fn descriptor_limit(&self) -> Option<usize> {
        None
    }

    /// Keeps no more than about this many files open from now on. Never blocks.
    fn keep_open(&self, _files: usize) {}

    /// From now on, a stall of one of these directories holds up no core, and no thread that works on another.
    /// Never blocks.
    fn isolate_log_dirs(&self, _dirs: &[PathBuf]) {}

    /// Whether `isolate_log_dirs` has been called.
    fn has_isolated_log_dirs(&self) -> bool {
        false
    }

    /// Returns once the file system of directory `path` is not frozen. It writes nothing.
    fn wait_until_unfrozen(&self, _path: &Path) {}

    /// Calls `call` with each index below `count`. A real disk uses several threads, since it serves many small
    /// reads at once in about the time of one.
    fn overlap(&self, count: usize, call: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(call);
    }

    /// The whole of a small file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.open(path)?;
        let mut bytes = vec![0; small_file_len(file.size()?)?];
        file.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Makes a file that holds `bytes`, and does not sync it.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<Arc<dyn File>> {
        let file = self.create(path)?;
        file.write_at(0, &[IoSlice::new(bytes)])?;
        Ok(file)
    }

    /// Replaces a file durably. A crash leaves either the old contents or the new.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let temporary = path.with_added_extension("tmp");
        self.write(&temporary, bytes)?.sync()?;
        self.rename(&temporary, path)?;
        self.sync_dir(path.parent().unwrap_or(path))
    }
}

impl dyn Disk + '_ {
    /// Maps items that each wait for the disk, by [`Disk::overlap`], until one fails. The outputs are in their order.
    pub fn map_overlapped<T: Sync, U: Send + Sync>(
        &self,
        items: &[T],
        map: impl Fn(&T) -> io::Result<U> + Sync,
    ) -> io::Result<Vec<U>> {
        let outputs: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
        let failure = OnceLock::new();
        self.overlap(items.len(), &|index| {
            if failure.get().is_none() {
                match map(&items[index]) {
                    Ok(output) => drop(outputs[index].set(output)),
                    Err(error) => drop(failure.set(error)),
                }
            }
        });
        failure
            .into_inner()
            .map_or_else(|| Ok(outputs.into_iter().filter_map(OnceLock::into_inner).collect()), Err)
    }
}

/// A file's size as a buffer's length, unless it is too large to be read whole.
pub(super) fn small_file_len(size: u64) -> io::Result<usize> {
    const LIMIT: u64 = 1 << 30;
    if size > LIMIT { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(size as usize) }
}

/// Holds a lock until it is dropped.
pub type FileLock = Box<dyn Send + Sync>;

/// A file system's size, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Space {
    pub total: u64,
    pub available: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
}

/// An open file, which any core may hold.
pub trait File: Send + Sync + Debug {
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer`, or fails with `UnexpectedEof`.
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Fills `buffer` from the page cache, or returns false. Never blocks.
    fn try_read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<bool>;
    /// Whether the range can be sent without waiting for the disk. Never blocks.
    fn is_resident(&self, position: u64, len: usize) -> bool;
    /// Writes all of `parts` to the page cache.
    fn write_at(&self, position: u64, parts: &[IoSlice<'_>]) -> io::Result<()>;
    /// Like `write_at`, but returns false rather than wait to open the file. It still waits for a frozen disk.
    fn try_write_at(&self, position: u64, parts: &[IoSlice<'_>]) -> io::Result<bool>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Gives an empty file `size` bytes of the disk, which nothing else can then take.
    fn allocate(&self, size: u64) -> io::Result<()>;
    /// Starts writing a range to the disk, so that dirty pages do not pile up. It does not make the range durable.
    fn start_write_back(&self, position: u64, len: u64);
    /// Gives up a range's cached pages that have been written back, except for those before `evicted_before`.
    fn evict(&self, range: Range<u64>);
    /// How far `evict` has reached. Never blocks.
    fn evicted_before(&self) -> u64;
    /// Makes what has been written durable. It vouches for nothing that a sync beside it has failed to write.
    fn sync(&self) -> io::Result<()>;
    /// The descriptor for `sendfile`, if it can be had at once. A simulated file has none. Never blocks.
    fn try_descriptor(&self) -> Option<Arc<OwnedFd>>;
}

/// Bytes that stay in their file until a socket sends them, like a slice of Kafka's `FileRecords`.
/// A region keeps its file readable, even if the file is removed.
#[derive(Debug, Clone)]
pub struct FileRegion {
    pub file: Arc<dyn File>,
    pub position: u64,
    pub len: usize,
    /// Written moments ago, so it is taken to be in the page cache without a check, unless it has been evicted.
    pub fresh: bool,
    /// The number of its log directory, whose helper threads read it if it is not in the page cache.
    pub disk: usize,
}

impl FileRegion {
    /// For a region that had to come from the disk. Its reader is passing through old records, which would otherwise
    /// push newer ones out of the page cache. A range is given up only once, so a second reader leaves it cached.
    pub fn evict_behind(&self) {
        const KEPT: u64 = 4 << 20;
        let end = self.position.saturating_sub(KEPT) / KEPT * KEPT;
        // What lies much further back may be there for a slower reader.
        self.file.evict(end.saturating_sub(4 * KEPT)..end);
    }
}
