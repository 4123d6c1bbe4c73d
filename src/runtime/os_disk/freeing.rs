//! The last close of a removed file frees its cached pages and its blocks in one long system call.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, OnceLock, mpsc};
use std::{fs, thread};

use super::sys;
use crate::runtime::courtesy::{become_helper, give_way};
use crate::runtime::process::Cpus;

/// The page cache's largest unit, which is dropped whole or not at all.
const STEP: u64 = 2 << 20;

/// A thread that closes removed files, so that no core does.
pub struct Closer {
    cpus: Cpus,
    queue: OnceLock<mpsc::Sender<Arc<OwnedFd>>>,
}

impl Closer {
    /// The thread will run on the CPUs that the caller may use now.
    pub fn new() -> Self {
        Self { cpus: Cpus::allowed().unwrap_or_default(), queue: OnceLock::new() }
    }

    pub fn close(&self, removed: Arc<OwnedFd>) {
        let queue = self.queue.get_or_init(|| {
            let ((sender, receiver), cpus) = (mpsc::channel::<Arc<OwnedFd>>(), self.cpus.clone());
            // Without the thread, the send fails and the descriptor is closed here.
            let _ = thread::Builder::new().name("closer".into()).spawn(move || {
                become_helper(&cpus, 0);
                receiver.into_iter().for_each(|removed| shed_pages(&removed));
            });
            sender
        });
        let _ = queue.send(removed);
    }
}

/// Opens a file that is about to be removed, if it is large enough for [`shed_pages`] to matter.
pub fn hold_if_large(path: &Path) -> Option<OwnedFd> {
    fs::symlink_metadata(path).ok().filter(|found| found.is_file() && found.len() > STEP)?;
    fs::File::open(path).ok().map(OwnedFd::from)
}

/// Does most of a last close's work in short steps. Unlike a truncation, it cannot harm bytes being sent.
pub fn shed_pages(removed: &OwnedFd) {
    for position in (0..sys::size(removed).unwrap_or(0)).step_by(STEP as usize) {
        sys::evict(removed, position, STEP);
        give_way();
    }
}
