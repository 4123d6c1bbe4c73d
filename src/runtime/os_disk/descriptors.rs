//! A bounded set of open descriptors, shared by any number of files.
//!
//! Using an open descriptor takes no lock. A closed one is reopened by path, so renames and removals
//! pass through here. Locks are taken in one order: files' names by rising serial, then the table.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arc_swap::ArcSwapOption;

use super::closing::{self, Closer};
use super::sys;
use crate::runtime::helper_thread::is_helper;

/// However small the capacity, this many removed files may stay open for their holders.
pub const MIN_PINNED: usize = 128;

/// One held file.
#[derive(Debug)]
pub struct FileEntry {
    serial: u64,
    /// The index of the isolated log directory that it is in, if any.
    dir: Option<usize>,
    pub descriptor: ArcSwapOption<OwnedFd>,
    /// Used since the clock hand last passed.
    used: AtomicBool,
    /// `None` once the file has lost its name. Its descriptor, if it has one, then stays open.
    name: Mutex<Option<Arc<OsStr>>>,
}

impl FileEntry {
    pub fn touch(&self) {
        // Writing only on a change keeps the cache line shared between cores.
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
    }
}

/// Whether reopening a file may wait for the disk.
#[derive(Clone, Copy)]
pub enum Blocking {
    Allowed,
    /// Fail with `WouldBlock` instead.
    Forbidden,
}

pub struct DescriptorCache {
    capacity: AtomicUsize,
    serials: AtomicU64,
    /// How many descriptors are open for files that have lost their names.
    pinned: AtomicUsize,
    /// Never held across a system call.
    table: Mutex<FileTable>,
    closer: Closer,
    /// The isolated log directories. Only threads that work on such a directory open and close its files.
    isolated: OnceLock<Vec<(PathBuf, Closer)>>,
}

type Evicted = (Arc<FileEntry>, Arc<OwnedFd>);

#[derive(Default)]
struct FileTable {
    named: BTreeMap<(Arc<OsStr>, u64), Arc<FileEntry>>,
    /// The files whose descriptors are open and may be closed.
    open: BTreeMap<u64, Arc<FileEntry>>,
    /// The serial at which the clock algorithm looks for the next descriptor to close.
    hand: u64,
}

impl DescriptorCache {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity: AtomicUsize::new(capacity.max(1)),
            serials: AtomicU64::new(0),
            pinned: AtomicUsize::new(0),
            table: Mutex::default(),
            closer: Closer::new(),
            isolated: OnceLock::new(),
        }
    }

    pub fn isolate_log_dirs(&self, dirs: &[PathBuf]) {
        self.isolated.get_or_init(|| dirs.iter().map(|dir| (dir.clone(), self.closer.another())).collect());
    }

    pub fn has_isolated_log_dirs(&self) -> bool {
        self.isolated.get().is_some()
    }

    fn closer_of(&self, entry: &FileEntry) -> &Closer {
        self.isolated.get().zip(entry.dir).map_or(&self.closer, |(isolated, dir)| &isolated[dir].1)
    }

    /// Closes the descriptor, on its directory's closer thread if that could stall a thread that works on `at`.
    fn close(&self, (entry, descriptor): Evicted, at: Option<usize>) {
        if entry.dir.is_some() && (entry.dir != at || Arc::strong_count(&descriptor) > 1) {
            self.closer_of(&entry).run(|| closing::close_when_unused(descriptor));
        }
    }

    /// Closes the descriptors that no longer fit.
    pub fn resize(&self, capacity: usize) {
        let capacity = capacity.max(1);
        if self.capacity.swap(capacity, Relaxed) > capacity {
            let evict = || Some(lock(&self.table)).filter(|table| table.open.len() > capacity)?.evict();
            std::iter::from_fn(evict).for_each(|evicted| self.close(evicted, None));
        }
    }

    pub fn register(&self, path: &Path, opened: Option<OwnedFd>) -> Arc<FileEntry> {
        let name = Arc::<OsStr>::from(path.as_os_str());
        let dirs = self.isolated.get().into_iter().flatten().enumerate();
        let within = dirs.filter(|(_, (dir, _))| path.starts_with(dir));
        let entry = Arc::new(FileEntry {
            dir: within.max_by_key(|(_, (dir, _))| dir.as_os_str().len()).map(|(index, _)| index),
            serial: self.serials.fetch_add(1, Relaxed),
            descriptor: ArcSwapOption::empty(),
            used: AtomicBool::new(false),
            name: Mutex::new(Some(name.clone())),
        });
        if let Some(opened) = opened {
            self.admit(&entry, Arc::new(opened));
        }
        lock(&self.table).named.insert((name, entry.serial), entry.clone());
        entry
    }

    /// Forgets a dropped file. A core leaves that to the closer thread: it takes the lock on the file's name, which
    /// a helper holds during a rename or an open, and so for ever on a frozen disk.
    pub fn release(self: &Arc<Self>, entry: &Arc<FileEntry>) {
        if entry.dir.is_none() || is_helper() {
            return self.release_now(entry);
        }
        let descriptors = self.clone();
        let released = entry.clone();
        self.closer_of(entry).run(move || descriptors.release_now(&released));
    }

    fn release_now(&self, entry: &FileEntry) {
        let name = lock(&entry.name).take();
        if let Some(name) = name {
            let mut table = lock(&self.table);
            table.named.remove(&(name, entry.serial));
            table.open.remove(&entry.serial);
            drop(table);
            entry.descriptor.store(None);
        } else if let Some(descriptor) = entry.descriptor.swap(None) {
            let pinned = self.pinned.fetch_sub(1, Relaxed);
            debug_assert!(pinned > 0, "a removed file held a descriptor that was not counted");
            self.closer_of(entry).run(move || closing::evict_pages(&descriptor));
        }
    }

    pub fn reopen(&self, entry: &Arc<FileEntry>, blocking: Blocking) -> io::Result<Arc<OwnedFd>> {
        let name = match blocking {
            Blocking::Allowed => lock(&entry.name),
            // Even with its path in memory, an open may ask a file server.
            Blocking::Forbidden if entry.dir.is_some() => return Err(io::ErrorKind::WouldBlock.into()),
            Blocking::Forbidden => entry.name.try_lock().map_err(|_| io::ErrorKind::WouldBlock)?,
        };
        if let Some(descriptor) = entry.descriptor.load_full() {
            return Ok(descriptor);
        }
        let path = Path::new(name.as_deref().ok_or(io::ErrorKind::NotFound)?);
        let descriptor = Arc::new(match blocking {
            Blocking::Allowed => super::read_write().open(path)?.into(),
            Blocking::Forbidden => sys::open_cached(path)?,
        });
        self.admit(entry, descriptor.clone());
        Ok(descriptor)
    }

    /// The file's size, found without opening it.
    pub fn size(&self, entry: &FileEntry) -> io::Result<u64> {
        let name = lock(&entry.name);
        match (entry.descriptor.load_full(), name.as_deref()) {
            (Some(descriptor), _) => sys::size(&descriptor),
            (None, Some(name)) => Ok(std::fs::metadata(name)?.len()),
            (None, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn admit(&self, entry: &Arc<FileEntry>, descriptor: Arc<OwnedFd>) {
        sys::keep_no_access_time(&descriptor);
        let mut table = lock(&self.table);
        let evicted = if table.open.len() >= self.capacity.load(Relaxed) { table.evict() } else { None };
        entry.descriptor.store(Some(descriptor));
        table.open.insert(entry.serial, entry.clone());
        drop(table);
        evicted.into_iter().for_each(|evicted| self.close(evicted, entry.dir));
    }

    /// Runs `unlink`, which takes the name `path` away. Its holders keep the file open from then on.
    ///
    /// A job may hold every file of a log that is deleted. Once too many are pinned, a holder whose
    /// descriptor is closed loses the file instead, so that the process does not run out.
    pub fn unlinking(&self, path: &Path, unlink: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let holders = lock(&self.table).named_exactly(path.as_os_str());
        let unheld = holders.is_empty().then(|| closing::hold_if_large(path)).flatten();
        for entry in holders {
            let mut name = lock(&entry.name);
            let Some(current) = name.clone().filter(|name| **name == *path.as_os_str()) else { continue };
            let descriptor = match entry.descriptor.load_full() {
                Some(descriptor) => Some(descriptor),
                None if self.pinned.load(Relaxed) >= MIN_PINNED.max(self.capacity.load(Relaxed) / 2) => None,
                None => match super::read_write().open(path) {
                    Ok(opened) => Some(Arc::new(opened.into())),
                    // A lazy holder of a file that is yet to be made.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    Err(error) => return Err(error),
                },
            };
            let mut table = lock(&self.table);
            table.named.remove(&(current, entry.serial));
            table.open.remove(&entry.serial);
            self.pinned.fetch_add(descriptor.is_some().into(), Relaxed);
            entry.descriptor.store(descriptor);
            *name = None;
        }
        unlink()?;
        unheld.iter().for_each(closing::evict_pages);
        Ok(())
    }

    /// Runs `rename`, and has the files at or under `from` follow it.
    pub fn renaming(
        &self,
        from: &Path,
        to: &Path,
        rename: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut moved = lock(&self.table).named_within(from.as_os_str());
        moved.sort_unstable_by_key(|entry| entry.serial);
        let mut names: Vec<_> = moved.iter().map(|entry| lock(&entry.name)).collect();
        rename()?;
        for (entry, name) in moved.iter().zip(&mut names) {
            let Some(old) = name.clone() else { continue };
            let Ok(rest) = Path::new(&old).strip_prefix(from) else { continue };
            let new: PathBuf = if rest.as_os_str().is_empty() { to.into() } else { to.join(rest) };
            let new = Arc::<OsStr>::from(new.as_os_str());
            let mut table = lock(&self.table);
            table.named.remove(&(old, entry.serial));
            table.named.insert((new.clone(), entry.serial), entry.clone());
            **name = Some(new);
        }
        Ok(())
    }
}

impl FileTable {
    /// Takes the descriptor of a file that has not been used lately.
    fn evict(&mut self) -> Option<Evicted> {
        // Bounded, so that a table of busy files does not hold the lock for a whole sweep.
        const SECOND_CHANCES: usize = 64;
        let clockwise = self.open.range(self.hand..).chain(self.open.range(..self.hand));
        let candidates = clockwise.map(|(_, entry)| entry).take(SECOND_CHANCES);
        let mut victim = None;
        for entry in candidates {
            victim = Some(entry.serial);
            if !entry.used.swap(false, Relaxed) {
                break;
            }
        }
        self.hand = victim?;
        let entry = self.open.remove(&self.hand)?;
        entry.descriptor.swap(None).map(|descriptor| (entry, descriptor))
    }

    fn named_exactly(&self, name: &OsStr) -> Vec<Arc<FileEntry>> {
        let name = Arc::<OsStr>::from(name);
        self.named.range((name.clone(), 0)..=(name, u64::MAX)).map(|(_, entry)| entry.clone()).collect()
    }

    fn named_within(&self, name: &OsStr) -> Vec<Arc<FileEntry>> {
        let mut prefix = OsString::from(name);
        prefix.push("/");
        let children = self
            .named
            .range((Arc::from(&*prefix), 0)..)
            .take_while(|((child, _), _)| child.as_encoded_bytes().starts_with(prefix.as_encoded_bytes()));
        children.map(|(_, entry)| entry.clone()).chain(self.named_exactly(name)).collect()
    }
}

/// A panic ends the process, so no lock is ever seen poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
