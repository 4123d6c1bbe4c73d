//! `syncfs` on one lasting descriptor.
//!
//! Linux tells each descriptor once of a failed write-back. One that is opened after any process has been told hears
//! nothing, and its sync would vouch for records that are lost.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use super::sys;

pub struct FileSystemSync {
    file: fs::File,
    begun: AtomicU64,
    /// How many syncs have succeeded, or `None` once one has failed. Each holds the lock while it runs, since only one
    /// of two that overlap would be told.
    succeeded: Mutex<Option<u64>>,
}

impl FileSystemSync {
    /// `file` is any in the file system.
    pub fn new(file: fs::File) -> Self {
        Self { file, begun: AtomicU64::new(0), succeeded: Mutex::new(Some(0)) }
    }

    pub fn run(&self) -> io::Result<()> {
        self.run_after(self.begun.load(SeqCst), || sys::sync_file_system(&self.file))
    }

    /// Any sync that began after the `earlier` ones will do, so all who wait for one share the next.
    fn run_after(&self, earlier: u64, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut succeeded = self.succeeded.lock().unwrap_or_else(PoisonError::into_inner);
        match *succeeded {
            None => Err(io::Error::other("an earlier sync of the file system failed")),
            Some(count) if count > earlier => Ok(()),
            Some(_) => {
                let number = self.begun.fetch_add(1, SeqCst) + 1;
                let outcome = sync();
                *succeeded = outcome.is_ok().then_some(number);
                outcome
            }
        }
    }
}

#[test]
fn a_sync_serves_those_who_came_before_it_and_a_failure_lasts() {
    let syncs = FileSystemSync::new(tempfile::tempfile().unwrap());
    let fail = || Err(io::ErrorKind::StorageFull.into());
    syncs.run().unwrap();
    assert!(syncs.run_after(0, fail).is_ok());
    assert!(syncs.run_after(1, fail).is_err());
    assert!(syncs.run().is_err());
}
