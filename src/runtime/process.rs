//! What the operating system knows about this process and its threads: CPUs, priorities, limits, signals.

use std::io;
use std::mem::{size_of, zeroed};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::Flag;

/// The exit code by which a shell reports SIGINT.
pub const INTERRUPTED: u8 = 130;

/// A set of CPUs, in ascending order.
#[derive(Debug, Clone, Default)]
pub struct Cpus(pub Vec<usize>);

impl Cpus {
    /// The CPUs that this thread's affinity allows.
    pub fn allowed() -> io::Result<Self> {
        // SAFETY: all zeros is the empty set, the kernel writes no more than the size given, and every
        // index tested is inside the set.
        unsafe {
            let mut set: libc::cpu_set_t = zeroed();
            if libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(Self((0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()))
        }
    }

    /// Best effort: a thread that stays where it is still works.
    pub fn confine_this_thread(&self) {
        // SAFETY: all zeros is the empty set, the numbers came from a set of the same size, and the
        // kernel only reads it.
        unsafe {
            let mut set: libc::cpu_set_t = zeroed();
            self.0.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
            libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set);
        }
    }
}

/// Keeps this thread from preempting others, and adds to its niceness. Linux honours `slice` from 6.12.
pub fn run_as_batch(niceness: i32, slice: Duration) {
    // SAFETY: all zeros is a valid parameter block, it has the size that it says, and the kernel only reads it.
    unsafe {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_BATCH as u32,
            sched_nice: libc::getpriority(libc::PRIO_PROCESS, 0) + niceness,
            sched_runtime: slice.as_nanos() as u64,
            ..zeroed()
        };
        libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
    }
}

/// Has the kernel kill the command's process when the thread that spawns it ends, however that ends.
pub fn end_with_this_thread(command: &mut Command) {
    // SAFETY: between fork and exec the closure makes one system call, and takes no lock.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
}

/// By default glibc returns each bulk request's buffer to the kernel, and faults it in again for the next.
/// This has it keep buffers of up to `largest` bytes, and four times that in all.
pub fn keep_freed_memory(largest: i32) {
    // SAFETY: the calls take no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, largest);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 * largest);
    }
    #[cfg(not(target_env = "gnu"))]
    let _ = largest;
}

/// Allocates room for `len` bytes, and gives the kernel back the pages in it. They return as zeros when next used.
pub fn emptied_block(len: usize) -> Vec<u8> {
    let mut block = Vec::<u8>::with_capacity(len);
    // SAFETY: the range is of whole pages within the block's room, which holds nothing yet.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let lead = block.as_ptr().align_offset(page).min(len);
        libc::madvise(block.as_mut_ptr().add(lead).cast(), (len - lead) / page * page, libc::MADV_DONTNEED);
    }
    block
}

/// A limit on a resource. A process may raise the soft one as far as the hard one.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub soft: u64,
    pub hard: u64,
}

impl Limit {
    pub fn locked_memory() -> Self {
        Self::of(libc::RLIMIT_MEMLOCK as _)
    }

    pub fn open_files() -> Self {
        Self::of(libc::RLIMIT_NOFILE as _)
    }

    fn of(resource: u8) -> Self {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is to a live `rlimit`.
        unsafe { libc::getrlimit(resource.into(), &mut limit) };
        Self { soft: limit.rlim_cur, hard: limit.rlim_max }
    }
}

/// The type and the device of the file system that holds `directory`.
pub fn mount_of(directory: &Path) -> Option<(String, String)> {
    let mounts = std::fs::read_to_string(MOUNTS).ok()?;
    let (_, source) = mount_above(&directory.canonicalize().ok()?, &mounts)?.split_once(" - ")?;
    let mut words = source.split(' ');
    Some((words.next()?.into(), words.next()?.into()))
}

/// Whether a directory, which need not exist yet, is in one that systemd's `PrivateTmp` deletes at each stop.
pub fn is_in_private_tmp(directory: &Path) -> bool {
    let existing = directory.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    let mounts = std::fs::read_to_string(MOUNTS).unwrap_or_default();
    let root = existing.and_then(|existing| mount_above(&existing, &mounts)?.split(' ').nth(3));
    root.is_some_and(|root| root.contains("/systemd-private-"))
}

const MOUNTS: &str = "/proc/self/mountinfo";

/// The line of the mount that holds a directory.
fn mount_above<'a>(directory: &Path, mounts: &'a str) -> Option<&'a str> {
    let above = mounts.lines().filter_map(|line| {
        let place = line.split(' ').nth(4)?.replace("\\040", " ");
        directory.starts_with(&place).then_some((place.len(), line))
    });
    above.max_by_key(|&(depth, _)| depth).map(|(_, line)| line)
}

pub fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// From the kernel, because topic and cluster ids must differ between processes and machines.
pub fn random() -> u64 {
    let mut bytes = [0u8; 8];
    // SAFETY: the kernel writes no more than the length given.
    let filled = unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) };
    if filled == 8 { u64::from_ne_bytes(bytes) } else { fastrand::u64(..) }
}

/// SIGTERM and SIGINT, held back until a thread asks for them.
pub struct StopSignals(libc::sigset_t);

impl StopSignals {
    /// Call this before starting any thread, so that all of them inherit the mask.
    pub fn block() -> Self {
        // SAFETY: every pointer is to a live signal set, which `sigemptyset` initialises.
        unsafe {
            let mut set = zeroed();
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, libc::SIGTERM);
            libc::sigaddset(&mut set, libc::SIGINT);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            Self(set)
        }
    }

    /// The first signal raises the flag, for a clean shutdown, and a second ends the process.
    pub fn into_flag(self) -> io::Result<Arc<Flag>> {
        let interrupted = Arc::new(Flag::default());
        let flag = interrupted.clone();
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            self.wait();
            flag.raise();
            self.wait();
            std::process::exit(INTERRUPTED.into());
        })?;
        Ok(interrupted)
    }

    pub fn wait(&self) {
        let mut signal = 0;
        // SAFETY: both pointers are to live values.
        unsafe { libc::sigwait(&self.0, &mut signal) };
    }
}
