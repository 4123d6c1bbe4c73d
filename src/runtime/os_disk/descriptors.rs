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

use super::freeing::{self, Closer};
use super::sys;
use crate::runtime::courtesy::is_helper;

/// However small the capacity, this many removed files may stay open for their holders.
pub const MIN_PINNED: usize = 128;

/// One held file.
#[derive(Debug)]
pub struct Entry {
    serial: u64,
    /// Its place among the directories that are kept apart, if it is in one.
    dir: Option<usize>,
    pub descriptor: ArcSwapOption<OwnedFd>,
    /// Used since the clock hand last passed.
    used: AtomicBool,
    /// `None` once the file has lost its name. Its descriptor, if it has one, then stays open.
    name: Mutex<Option<Arc<OsStr>>>,
}

impl Entry {
    pub fn touch(&self) {
        // Writing only on a change keeps the cache line shared between cores.
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
    }
}

/// Whether reopening a file may wait for the disk.
#[derive(Clone, Copy)]
pub enum Patience {
    Wait,
    /// Fail with `WouldBlock` instead.
    Never,
}

pub struct Descriptors {
    capacity: AtomicUsize,
    serials: AtomicU64,
    /// How many descriptors are open for files that have lost their names.
    pinned: AtomicUsize,
    /// Never held across a system call.
    table: Mutex<Table>,
    closer: Closer,
    /// Only threads that work on such a directory open and close its files.
    apart: OnceLock<Vec<(PathBuf, Closer)>>,
}

type Evicted = (Arc<Entry>, Arc<OwnedFd>);

#[derive(Default)]
struct Table {
    named: BTreeMap<(Arc<OsStr>, u64), Arc<Entry>>,
    /// The files whose descriptors are open and may be closed.
    open: BTreeMap<u64, Arc<Entry>>,
    hand: u64,
}

impl Descriptors {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity: AtomicUsize::new(capacity.max(1)),
            serials: AtomicU64::new(0),
            pinned: AtomicUsize::new(0),
            table: Mutex::default(),
            closer: Closer::new(),
            apart: OnceLock::new(),
        }
    }

    pub fn isolate_log_dirs(&self, dirs: &[PathBuf]) {
        self.apart.get_or_init(|| dirs.iter().map(|dir| (dir.clone(), self.closer.another())).collect());
    }

    pub fn has_isolated_log_dirs(&self) -> bool {
        self.apart.get().is_some()
    }

    fn closer_of(&self, entry: &Entry) -> &Closer {
        self.apart.get().zip(entry.dir).map_or(&self.closer, |(apart, dir)| &apart[dir].1)
    }

    /// For a thread that is working on directory `at`.
    fn close(&self, (entry, descriptor): Evicted, at: Option<usize>) {
        if entry.dir.is_some() && (entry.dir != at || Arc::strong_count(&descriptor) > 1) {
            self.closer_of(&entry).run(|| freeing::close_when_unused(descriptor));
        }
    }

    /// Closes what no longer fits.
    pub fn resize(&self, capacity: usize) {
        let capacity = capacity.max(1);
        if self.capacity.swap(capacity, Relaxed) > capacity {
            let evict = || Some(lock(&self.table)).filter(|table| table.open.len() > capacity)?.evict();
            std::iter::from_fn(evict).for_each(|evicted| self.close(evicted, None));
        }
    }

    pub fn register(&self, path: &Path, opened: Option<OwnedFd>) -> Arc<Entry> {
        let name = Arc::<OsStr>::from(path.as_os_str());
        let dirs = self.apart.get().into_iter().flatten().enumerate();
        let within = dirs.filter(|(_, (dir, _))| path.starts_with(dir));
        let entry = Arc::new(Entry {
            dir: within.max_by_key(|(_, (dir, _))| dir.as_os_str().len()).map(|(place, _)| place),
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

    /// A helper holds the file's name while it renames or opens it, which on a frozen disk is for good.
    pub fn release(self: &Arc<Self>, entry: &Arc<Entry>) {
        if entry.dir.is_none() || is_helper() {
            return self.release_now(entry);
        }
        let (descriptors, released) = (self.clone(), entry.clone());
        self.closer_of(entry).run(move || descriptors.release_now(&released));
    }

    fn release_now(&self, entry: &Entry) {
        let name = lock(&entry.name).take();
        if let Some(name) = name {
            let mut table = lock(&self.table);
            table.named.remove(&(name, entry.serial));
            table.open.remove(&entry.serial);
            drop(table);
            entry.descriptor.store(None);
        } else if let Some(descriptor) = entry.descriptor.swap(None) {
            self.pinned.fetch_sub(1, Relaxed);
            self.closer_of(entry).run(move || freeing::shed_pages(&descriptor));
        }
    }

    pub fn reopen(&self, entry: &Arc<Entry>, patience: Patience) -> io::Result<Arc<OwnedFd>> {
        let name = match patience {
            Patience::Wait => lock(&entry.name),
            // Even with its path in memory, an open may ask a file server.
            Patience::Never if entry.dir.is_some() => return Err(io::ErrorKind::WouldBlock.into()),
            Patience::Never => entry.name.try_lock().map_err(|_| io::ErrorKind::WouldBlock)?,
        };
        if let Some(descriptor) = entry.descriptor.load_full() {
            return Ok(descriptor);
        }
        let path = Path::new(name.as_deref().ok_or(io::ErrorKind::NotFound)?);
        let descriptor = Arc::new(match patience {
            Patience::Wait => super::read_write().open(path)?.into(),
            Patience::Never => sys::open_cached(path)?,
        });
        self.admit(entry, descriptor.clone());
        Ok(descriptor)
    }

    /// The file's size, found without opening it.
    pub fn size(&self, entry: &Entry) -> io::Result<u64> {
        let name = lock(&entry.name);
        match (entry.descriptor.load_full(), name.as_deref()) {
            (Some(descriptor), _) => sys::size(&descriptor),
            (None, Some(name)) => Ok(std::fs::metadata(name)?.len()),
            (None, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn admit(&self, entry: &Arc<Entry>, descriptor: Arc<OwnedFd>) {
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
        let unheld = holders.is_empty().then(|| freeing::hold_if_large(path)).flatten();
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
        unheld.iter().for_each(freeing::shed_pages);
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

impl Table {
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

    fn named_exactly(&self, name: &OsStr) -> Vec<Arc<Entry>> {
        let name = Arc::<OsStr>::from(name);
        self.named.range((name.clone(), 0)..=(name, u64::MAX)).map(|(_, entry)| entry.clone()).collect()
    }

    fn named_within(&self, name: &OsStr) -> Vec<Arc<Entry>> {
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
