//! The operating system's file system.

mod closing;
mod descriptors;
mod durable;
mod file;
mod file_system_sync;
mod recent_writes;
mod sys;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use descriptors::DescriptorCache;
use durable::OsDurableFile;
use file::OsFile;
use file_system_sync::FileSystemSync;

use super::disk::small_file_len;
use super::{DirEntry, Disk, DurableFile, File, FileLock, Space};

const MAX_OVERLAP: usize = 16;
/// Fewer calls than this are not worth a thread.
const CALLS_PER_THREAD: usize = 32;

/// Real files, of which any number can be held with a bounded number of descriptors.
///
/// It tracks files by path, so a process has one `OsDisk` and spells each directory one way.
pub struct OsDisk {
    descriptors: Arc<DescriptorCache>,
    limit: Option<usize>,
    /// By directory. Each is kept alive by the lock on a file in it.
    syncs: Mutex<BTreeMap<PathBuf, Weak<FileSystemSync>>>,
}

impl OsDisk {
    /// Raises the limit on open files as far as it may, and takes half; sockets need the rest.
    /// This is quickest before the process has other threads.
    pub fn new() -> Self {
        let limit = sys::raise_descriptor_limit();
        sys::grow_descriptor_table(limit);
        Self { limit: Some(limit), ..Self::with_descriptors(limit / 2) }
    }

    /// Keeps about `capacity` files open.
    pub fn with_descriptors(capacity: usize) -> Self {
        Self { descriptors: Arc::new(DescriptorCache::new(capacity)), limit: None, syncs: Mutex::default() }
    }

    /// Whether somebody holds what [`Disk::lock`] takes. It changes nothing.
    pub fn is_locked(path: &Path) -> bool {
        fs::File::open(path).and_then(|file| sys::is_locked(&file)).unwrap_or(false)
    }

    fn syncs(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Weak<FileSystemSync>>> {
        self.syncs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn adopt(&self, path: &Path, opened: fs::File) -> Arc<dyn File> {
        Arc::new(OsFile::new(&self.descriptors, path, Some(opened)))
    }
}

fn read_write() -> fs::OpenOptions {
    let mut options = fs::File::options();
    options.read(true).write(true);
    options
}

impl Disk for OsDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(self.adopt(path, read_write().open(path)?))
    }

    fn open_lazily(&self, path: &Path) -> Arc<dyn File> {
        Arc::new(OsFile::new(&self.descriptors, path, None))
    }

    fn open_durable(&self, path: &Path) -> io::Result<Arc<dyn DurableFile>> {
        Ok(Arc::new(OsDurableFile::open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let create = || read_write().create_new(true).open(path);
        let opened = match create() {
            // Truncating would change the bytes under whoever holds the old file.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.remove_file(path)?;
                create()
            }
            other => other,
        };
        Ok(self.adopt(path, opened?))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn create_private_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)?;
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let kind = entry.file_type()?;
            let is_dir = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            // A name that is not UTF-8 is none of ours.
            if let Ok(name) = entry.file_name().into_string() {
                entries.push(DirEntry { name, is_dir });
            }
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.descriptors.unlinking(to, || self.descriptors.renaming(from, to, || fs::rename(from, to)))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.descriptors.unlinking(path, || fs::remove_file(path))
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // The parent of a bare name is the empty path.
        fs::File::open(if path.as_os_str().is_empty() { Path::new(".") } else { path })?.sync_all()
    }

    fn sync_file_system(&self, path: &Path) -> io::Result<()> {
        let lasting = self.syncs().get(path).and_then(Weak::upgrade);
        lasting.map_or_else(|| sys::sync_file_system(&fs::File::open(path)?), |sync| sync.run())
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        sys::space(&fs::File::open(path)?)
    }

    fn lock(&self, path: &Path) -> io::Result<FileLock> {
        let file = read_write().create(true).truncate(false).open(path)?;
        sys::lock(&file)?;
        let sync = Arc::new(FileSystemSync::new(file));
        self.syncs().extend(path.parent().map(|directory| (directory.into(), Arc::downgrade(&sync))));
        Ok(Box::new(sync))
    }

    fn descriptor_limit(&self) -> Option<usize> {
        self.limit
    }

    fn keep_open(&self, files: usize) {
        self.descriptors.resize(files);
    }

    fn isolate_log_dirs(&self, dirs: &[PathBuf]) {
        self.descriptors.isolate_log_dirs(dirs);
    }

    fn has_isolated_log_dirs(&self) -> bool {
        self.descriptors.has_isolated_log_dirs()
    }

    /// Removing a file that does not exist changes nothing, but Linux first waits for the file system to be writable.
    fn wait_until_unfrozen(&self, path: &Path) {
        let _ = fs::remove_file(path.join("millrace.absent"));
    }

    fn overlap(&self, count: usize, call: &(dyn Fn(usize) + Sync)) {
        let next = AtomicUsize::new(0);
        let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < count);
        let work = || std::iter::from_fn(take).for_each(call);
        thread::scope(|threads| {
            for _ in 1..(count / CALLS_PER_THREAD).min(MAX_OVERLAP) {
                // The others do the share of a thread that cannot be started.
                let _ = thread::Builder::new().spawn_scoped(threads, work);
            }
            work();
        });
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut file = fs::File::open(path)?;
        let mut bytes = vec![0; small_file_len(file.metadata()?.len())?];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
