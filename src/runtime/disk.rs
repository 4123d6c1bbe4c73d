//! Files and directories, real or simulated.
//!
//! Every call here may block unless it says otherwise, so it belongs on a helper thread.

use std::fmt::Debug;
use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

/// A file system.
pub trait Disk: Send + Sync {
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Makes an empty file, replacing any that has the name.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    fn create_dir_all(&self, path: &Path) -> io::Result<()>;
    /// A directory's entries, sorted by name.
    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes the name. Whoever holds the file can still read it.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes the creations, renames and removals in a directory durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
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
    /// Writes all of `parts` to the page cache. A core may call this inline.
    fn write_at(&self, position: u64, parts: &[IoSlice<'_>]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// The descriptor for `sendfile` and the ring. A simulated file has none.
    fn descriptor(&self) -> io::Result<Arc<OwnedFd>>;
}

/// Bytes that stay in their file until a socket sends them. A region keeps its file readable.
#[derive(Debug, Clone)]
pub struct FileRegion {
    pub file: Arc<dyn File>,
    pub position: u64,
    pub len: usize,
    /// Written moments ago, so in the page cache without asking.
    pub fresh: bool,
}
