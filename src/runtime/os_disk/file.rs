//! A real file, whose descriptor the cache may close and reopen.

use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, fs};

use super::descriptors::{Blocking, DescriptorCache, FileEntry};
use super::recent_writes::RecentWrites;
use super::sys;
use crate::runtime::{File, offer_cpu};

/// How much a helper thread reads or writes between offers of its CPU.
const PIECE: usize = 256 << 10;

pub struct OsFile {
    entry: Arc<FileEntry>,
    descriptors: Arc<DescriptorCache>,
    recent: RecentWrites,
    evicted: AtomicU64,
    /// Whether a sync has failed. Linux tells only one of two that overlap, so each holds the lock while it runs.
    has_failed_sync: Mutex<bool>,
}

impl OsFile {
    pub fn new(descriptors: &Arc<DescriptorCache>, path: &Path, opened: Option<fs::File>) -> Self {
        Self {
            entry: descriptors.register(path, opened.map(OwnedFd::from)),
            descriptors: descriptors.clone(),
            recent: RecentWrites::new(),
            evicted: AtomicU64::new(0),
            has_failed_sync: Mutex::new(false),
        }
    }

    fn with<T>(
        &self,
        blocking: Blocking,
        call: impl FnOnce(&Arc<OwnedFd>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.entry.touch();
        match &*self.entry.descriptor.load() {
            Some(descriptor) => call(descriptor),
            None => call(&self.descriptors.reopen(&self.entry, blocking)?),
        }
    }
}

impl File for OsFile {
    fn size(&self) -> io::Result<u64> {
        self.descriptors.size(&self.entry)
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.with(Blocking::Allowed, |descriptor| {
            (position..).step_by(PIECE).zip(buffer.chunks_mut(PIECE)).try_for_each(|(position, piece)| {
                offer_cpu();
                read_exact(descriptor, position, piece, 0)
            })
        })
    }

    fn try_read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<bool> {
        let filled = self.recent.read(position, buffer);
        let position = position + filled as u64;
        let buffer = &mut buffer[filled..];
        if buffer.is_empty() {
            return Ok(true);
        }
        let read = self.with(Blocking::Forbidden, |descriptor| {
            match read_exact(descriptor, position, buffer, libc::RWF_NOWAIT) {
                // Such as tmpfs and overlayfs.
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    if !sys::mapped_pages_resident(descriptor, position, buffer.len())? {
                        return Ok(false);
                    }
                    read_exact(descriptor, position, buffer, 0).map(|()| true)
                }
                other => other.map(|()| true),
            }
        });
        match read {
            // Linux 5.9 and 5.10 report a miss as the end of the file; a blocking read tells which.
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::UnexpectedEof) => {
                Ok(false)
            }
            other => other,
        }
    }

    fn is_resident(&self, position: u64, len: usize) -> bool {
        let Some(last) = (len as u64).checked_sub(1) else { return true };
        let probe = |descriptor: &Arc<OwnedFd>| {
            // cachestat also counts pages that are still being read, and the last of them comes last.
            match read_exact(descriptor, position + last, &mut [0], libc::RWF_NOWAIT) {
                Ok(()) => sys::cached_pages_resident(descriptor, position, len),
                Err(error) if error.kind() == ErrorKind::Unsupported => Err(error),
                Err(_) => Ok(false),
            }
            .or_else(|_| sys::mapped_pages_resident(descriptor, position, len))
        };
        self.with(Blocking::Forbidden, probe).unwrap_or(false)
    }

    fn write_at(&self, position: u64, parts: &[IoSlice<'_>]) -> io::Result<()> {
        self.recent.forget_from(position);
        self.with(Blocking::Allowed, |descriptor| match parts {
            [bulk] => {
                (position..).step_by(PIECE).zip(bulk.chunks(PIECE)).try_for_each(|(position, piece)| {
                    offer_cpu();
                    write_all(descriptor, position, &[IoSlice::new(piece)])
                })
            }
            _ => write_all(descriptor, position, parts),
        })
    }

    fn try_write_at(&self, position: u64, parts: &[IoSlice<'_>]) -> io::Result<bool> {
        let write = |parts: &[IoSlice<'_>]| {
            self.with(Blocking::Forbidden, |descriptor| write_all(descriptor, position, parts))
        };
        match self.recent.write(position, parts, write) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            written => written.map(|()| true),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.recent.forget_from(size);
        self.with(Blocking::Allowed, |descriptor| sys::truncate(descriptor, size))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.with(Blocking::Allowed, |descriptor| sys::allocate(descriptor, size))
    }

    fn start_write_back(&self, position: u64, len: u64) {
        // The next sync reports any failure.
        let _ = self.with(Blocking::Allowed, |descriptor| sys::start_write_back(descriptor, position, len));
    }

    fn evict(&self, range: Range<u64>) {
        let from = self.evicted.fetch_max(range.end, Ordering::Relaxed).max(range.start);
        if from < range.end {
            let _ = self.with(Blocking::Allowed, |descriptor| {
                sys::evict(descriptor, from, range.end - from);
                Ok(())
            });
        }
    }

    fn evicted_before(&self) -> u64 {
        self.evicted.load(Ordering::Relaxed)
    }

    fn sync(&self) -> io::Result<()> {
        let mut has_failed = self.has_failed_sync.lock().unwrap_or_else(PoisonError::into_inner);
        if *has_failed {
            return Err(io::Error::other("an earlier sync of the file failed"));
        }
        self.with(Blocking::Allowed, |descriptor| {
            sys::sync_data(descriptor).inspect_err(|_| *has_failed = true)
        })
    }

    fn try_descriptor(&self) -> Option<Arc<OwnedFd>> {
        self.with(Blocking::Forbidden, |descriptor| Ok(descriptor.clone())).ok()
    }
}

fn read_exact(descriptor: &OwnedFd, mut position: u64, mut buffer: &mut [u8], flags: i32) -> io::Result<()> {
    while !buffer.is_empty() {
        let read = sys::read_at(descriptor, position, buffer, flags)?;
        if read == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        position += read as u64;
        buffer = &mut buffer[read..];
    }
    Ok(())
}

pub(super) fn write_all(
    descriptor: &OwnedFd,
    mut position: u64,
    mut parts: &[IoSlice<'_>],
) -> io::Result<()> {
    // How much of the first part is already written.
    let mut done = 0;
    loop {
        while let Some((first, rest)) = parts.split_first()
            && done >= first.len()
        {
            done -= first.len();
            parts = rest;
        }
        let written = match parts.first() {
            None => return Ok(()),
            Some(_) if done == 0 => sys::write_at(descriptor, position, parts)?,
            Some(first) => sys::write_at(descriptor, position, &[IoSlice::new(&first[done..])])?,
        };
        if written == 0 {
            return Err(ErrorKind::WriteZero.into());
        }
        position += written as u64;
        done += written;
    }
}

impl Drop for OsFile {
    fn drop(&mut self) {
        self.descriptors.release(&self.entry);
    }
}

impl fmt::Debug for OsFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry.fmt(formatter)
    }
}
