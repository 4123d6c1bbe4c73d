//! Closes files off the cores.
//!
//! The last close of a removed file frees its cached pages and its blocks in one long system call,
//! and any close may wait for a file system that has stalled.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use std::{fs, thread};

use super::sys;
use crate::runtime::helper_thread::{become_helper, offer_cpu};
use crate::runtime::process::Cpus;

/// The page cache's largest unit, which is dropped whole or not at all.
const STEP: u64 = 2 << 20;

const UNUSED_POLL: Duration = Duration::from_millis(1);

type Job = Box<dyn FnOnce() + Send>;

/// A thread that closes files, so that no core does.
pub struct Closer {
    cpus: Cpus,
    queue: OnceLock<mpsc::Sender<Job>>,
}

impl Closer {
    /// The thread will run on the CPUs that the caller may use now.
    pub fn new() -> Self {
        Self { cpus: Cpus::allowed().unwrap_or_default(), queue: OnceLock::new() }
    }

    /// A closer for the same CPUs, with a thread of its own.
    pub fn another(&self) -> Self {
        Self { cpus: self.cpus.clone(), queue: OnceLock::new() }
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let queue = self.queue.get_or_init(|| {
            let (sender, receiver) = mpsc::channel::<Job>();
            let cpus = self.cpus.clone();
            // Without the thread, the send fails and what the job holds is closed here.
            let _ = thread::Builder::new().name("closer".into()).spawn(move || {
                become_helper(&cpus, 0);
                receiver.into_iter().for_each(|job| job());
            });
            sender
        });
        let _ = queue.send(Box::new(job));
    }
}

/// Waits until no other thread is using the descriptor, or that thread, perhaps a core, would do the close.
pub fn close_when_unused(mut descriptor: Arc<OwnedFd>) {
    while let Err(shared) = Arc::try_unwrap(descriptor) {
        descriptor = shared;
        thread::sleep(UNUSED_POLL);
    }
}

/// Opens a file that is about to be removed, if it is large enough for [`evict_pages`] to matter.
pub fn hold_if_large(path: &Path) -> Option<OwnedFd> {
    fs::symlink_metadata(path).ok().filter(|found| found.is_file() && found.len() > STEP)?;
    fs::File::open(path).ok().map(OwnedFd::from)
}

/// Does most of a last close's work in short steps. Unlike a truncation, it cannot harm bytes being sent.
pub fn evict_pages(removed: &OwnedFd) {
    for position in (0..sys::size(removed).unwrap_or(0)).step_by(STEP as usize) {
        sys::evict(removed, position, STEP);
        offer_cpu();
    }
}
