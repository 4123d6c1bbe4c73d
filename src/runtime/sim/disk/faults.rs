//! What goes wrong, and when.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiskOperation {
    /// Any call that changes nothing.
    Read,
    /// A write or a truncation.
    Write,
    Sync,
    /// A creation, a rename or a removal.
    Name,
}

#[derive(Default)]
pub struct Faults {
    pub crash_after: Option<u64>,
    pub crashed: bool,
    pub errors: Vec<(DiskOperation, PathBuf, u64)>,
    pub stalls: BTreeMap<PathBuf, Duration>,
    pub capacities: BTreeMap<PathBuf, u64>,
    pub counts: [u64; 4],
    stalled_micros: Arc<AtomicU64>,
}

impl Faults {
    pub fn new(stalled_micros: Arc<AtomicU64>) -> Self {
        Self { stalled_micros, ..Self::default() }
    }

    /// Counts an operation, and decides whether it fails.
    pub fn admit(&mut self, operation: DiskOperation, path: &Path) -> io::Result<()> {
        self.counts[operation as usize] += 1;
        if operation != DiskOperation::Read
            && let Some(left) = self.crash_after
        {
            self.crash_after = left.checked_sub(1);
            self.crashed = left == 0;
        }
        if self.crashed {
            return Err(io::Error::other("the process has crashed"));
        }
        if operation == DiskOperation::Write
            && let Some((_, stall)) = self.stalls.iter().find(|(under, _)| path.starts_with(under))
        {
            self.stalled_micros.fetch_add(stall.as_micros() as u64, Ordering::Relaxed);
        }
        let mut errors = self.errors.iter_mut();
        match errors.find(|(kind, under, times)| *kind == operation && *times > 0 && path.starts_with(under))
        {
            Some((_, _, times)) => {
                *times -= 1;
                Err(io::Error::from_raw_os_error(libc::EIO))
            }
            None => Ok(()),
        }
    }
}
