//! The file system calls that std lacks, each behind a safe function.

use std::ffi::CString;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, mem, ptr};

use crate::runtime::Space;

/// The same on every architecture, but not yet in `libc` for all of them.
const SYS_CACHESTAT: libc::c_long = 451;

/// Repeats a call that a signal interrupted, and turns -1 into the error.
fn retry(mut call: impl FnMut() -> i64) -> io::Result<usize> {
    loop {
        if let Ok(value) = usize::try_from(call()) {
            return Ok(value);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

/// Raises the soft limit on descriptors to the hard one, and returns the limit in force.
pub fn raise_descriptor_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let raised = libc::rlimit { rlim_cur: limit.rlim_max, ..limit };
        if libc::setrlimit(libc::RLIMIT_NOFILE, &raised) == 0 {
            limit = raised;
        }
    }
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

/// Once a process has threads, each doubling of its descriptor table stalls for milliseconds.
pub fn grow_descriptor_table(limit: usize) {
    let highest = limit.clamp(1, 1 << 14) as libc::c_int - 1;
    // SAFETY: the duplicate is ours alone, and is closed at once.
    unsafe {
        let duplicate = libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, highest);
        if duplicate >= 0 {
            libc::close(duplicate);
        }
    }
}

/// Opens a file if its path can be resolved from memory, and otherwise fails with `WouldBlock`.
pub fn open_cached(path: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // `struct open_how`: flags, mode, resolve.
    let how = [(libc::O_RDWR | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_CACHED];
    // SAFETY: the path is NUL-terminated, and `how` has the size that is passed.
    let opened = retry(|| unsafe {
        libc::syscall(libc::SYS_openat2, libc::AT_FDCWD, path.as_ptr(), how.as_ptr(), size_of_val(&how))
    });
    // Whatever went wrong, an old kernel included, a blocking open will succeed or report it.
    let descriptor = opened.map_err(|_| io::ErrorKind::WouldBlock)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as libc::c_int) })
}

/// Sets `O_NOATIME`, or a read could wait for the file system's journal. It fails, harmlessly, for all but the owner.
pub fn keep_no_access_time(file: &OwnedFd) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, libc::O_NOATIME) };
}

pub fn read_at(file: &OwnedFd, position: u64, buffer: &mut [u8], flags: i32) -> io::Result<usize> {
    let part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: `part` describes a buffer that is borrowed mutably for the whole call.
    retry(|| unsafe { libc::preadv2(file.as_raw_fd(), &part, 1, position as i64, flags) } as i64)
}

pub fn write_at(file: &OwnedFd, position: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
    if let [only] = parts {
        // SAFETY: the pointer and the length are those of a borrowed slice.
        return retry(|| unsafe {
            libc::pwrite(file.as_raw_fd(), only.as_ptr().cast(), only.len(), position as i64)
        } as i64);
    }
    let count = parts.len().min(libc::UIO_MAXIOV as usize) as libc::c_int;
    // SAFETY: `IoSlice` has the layout of `iovec`, and there are at least `count` of them.
    retry(|| unsafe { libc::pwritev(file.as_raw_fd(), parts.as_ptr().cast(), count, position as i64) } as i64)
}

pub fn size(file: &OwnedFd) -> io::Result<u64> {
    // SAFETY: the call takes no pointer, and no other call uses the file's cursor.
    retry(|| unsafe { libc::lseek(file.as_raw_fd(), 0, libc::SEEK_END) }).map(|size| size as u64)
}

pub fn truncate(file: &OwnedFd, size: u64) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    retry(|| unsafe { libc::ftruncate(file.as_raw_fd(), size as i64) }.into()).map(drop)
}

/// Where the file system cannot set space aside, this does nothing.
pub fn allocate(file: &OwnedFd, size: u64) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    match retry(|| unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, size as i64) }.into()) {
        Err(error) if size == 0 || error.kind() == io::ErrorKind::Unsupported => Ok(()),
        allocated => allocated.map(drop),
    }
}

pub fn start_write_back(file: &OwnedFd, position: u64, len: u64) -> io::Result<()> {
    let file = file.as_raw_fd();
    let flags = libc::SYNC_FILE_RANGE_WRITE;
    // SAFETY: the call takes no pointer.
    retry(|| unsafe { libc::sync_file_range(file, position as i64, len as i64, flags) }.into()).map(drop)
}

pub fn sync_data(file: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    retry(|| unsafe { libc::fdatasync(file.as_raw_fd()) }.into()).map(drop)
}

pub fn sync_file_system(file: &fs::File) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    retry(|| unsafe { libc::syncfs(file.as_raw_fd()) }.into()).map(drop)
}

fn file_system_stats(file: &fs::File) -> io::Result<libc::statvfs> {
    // SAFETY: `statvfs` is plain integers, for which zero is valid.
    let mut stats: libc::statvfs = unsafe { mem::zeroed() };
    // SAFETY: the pointer is to a live `statvfs`.
    retry(|| unsafe { libc::fstatvfs(file.as_raw_fd(), &mut stats) }.into())?;
    Ok(stats)
}

pub fn block_size(file: &fs::File) -> io::Result<usize> {
    Ok(file_system_stats(file)?.f_frsize as usize)
}

/// Sets `O_DIRECT`, unless the file system lacks it.
pub fn bypass_page_cache(file: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    retry(|| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, libc::O_DIRECT) }.into()).map(drop)
}

pub fn space(directory: &fs::File) -> io::Result<Space> {
    let stats = file_system_stats(directory)?;
    let bytes = |blocks: u64| blocks.saturating_mul(stats.f_frsize);
    Ok(Space { total: bytes(stats.f_blocks), available: bytes(stats.f_bavail) })
}

/// Takes the kind of lock that conflicts with Java's, and that belongs to this descriptor alone.
pub fn lock(file: &fs::File) -> io::Result<()> {
    whole_file_lock(file, libc::F_OFD_SETLK).map(drop)
}

pub fn is_locked(file: &fs::File) -> io::Result<bool> {
    Ok(whole_file_lock(file, libc::F_OFD_GETLK)?.l_type != libc::F_UNLCK as libc::c_short)
}

fn whole_file_lock(file: &fs::File, command: libc::c_int) -> io::Result<libc::flock> {
    // SAFETY: `flock` is plain integers. Zero for its start and length means the whole file.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    lock.l_type = libc::F_WRLCK as libc::c_short;
    // SAFETY: the pointer is to a live `flock`.
    retry(|| unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) }.into()).map(|_| lock)
}

/// The whole pages that cover a range: where they start, their length in bytes, and their number.
fn pages(position: u64, len: usize) -> (u64, usize, usize) {
    // SAFETY: the call takes no pointer.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let lead = position as usize % page;
    let count = (lead + len).div_ceil(page);
    (position - lead as u64, count * page, count)
}

/// Asks `cachestat`, which needs Linux 6.5, whether a range is in the page cache.
pub fn cached_pages_resident(file: &OwnedFd, position: u64, len: usize) -> io::Result<bool> {
    let (start, len, count) = pages(position, len);
    let range = [start, len as u64];
    // `struct cachestat`, which begins with the number of cached pages.
    let mut stats = [0u64; 5];
    // SAFETY: both arrays have the layouts that the kernel expects, and outlive the call.
    retry(|| unsafe {
        libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), range.as_ptr(), stats.as_mut_ptr(), 0)
    })?;
    Ok(stats[0] >= count as u64)
}

/// The same question by `mincore`: slower, but it works on every kernel and file system.
pub fn mapped_pages_resident(file: &OwnedFd, position: u64, len: usize) -> io::Result<bool> {
    let (start, len, count) = pages(position, len);
    let mut resident = vec![0u8; count];
    // SAFETY: the mapping is new, is never read, and is removed before returning.
    // `resident` has one byte for each of its pages.
    unsafe {
        let mapping = libc::mmap(
            ptr::null_mut(),
            len,
            libc::PROT_READ,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            start as i64,
        );
        // A file system that cannot be asked is read on a helper thread.
        if mapping == libc::MAP_FAILED {
            return Ok(false);
        }
        let asked = retry(|| libc::mincore(mapping, len, resident.as_mut_ptr()).into());
        libc::munmap(mapping, len);
        asked?;
    }
    Ok(resident.iter().all(|page| page & 1 == 1))
}

/// Drops a range's clean pages from the page cache. A length of 0 reaches to the end.
pub fn evict(file: &OwnedFd, position: u64, len: u64) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), position as i64, len as i64, libc::POSIX_FADV_DONTNEED) };
}
