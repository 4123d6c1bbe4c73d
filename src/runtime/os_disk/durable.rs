//! A real file whose writes are durable: `O_DSYNC`, and `O_DIRECT` where the file system takes it.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use super::file::write_all;
use super::{read_write, sys};
use crate::runtime::DurableFile;

/// A disk that claims smaller sectors may still rewrite this much, and lose all of it with the power.
const MIN_BLOCK: usize = 4 << 10;
/// Linux has no larger sector. A larger unit is a file server's, or that of a file system which copies on write.
const MAX_BLOCK: usize = 64 << 10;

pub struct OsDurableFile {
    descriptor: Arc<OwnedFd>,
    block_size: usize,
    is_direct: bool,
}

impl OsDurableFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let buffered = read_write().custom_flags(libc::O_DSYNC).open(path)?;
        let unit =
            Some(sys::block_size(&buffered)?).filter(|&unit| unit.is_power_of_two() && unit <= MAX_BLOCK);
        let descriptor = OwnedFd::from(buffered);
        Ok(Self {
            is_direct: unit.is_some() && sys::bypass_page_cache(&descriptor).is_ok(),
            descriptor: Arc::new(descriptor),
            block_size: unit.unwrap_or(0).max(MIN_BLOCK),
        })
    }
}

impl DurableFile for OsDurableFile {
    fn block_size(&self) -> usize {
        self.block_size
    }

    fn write_at(&self, position: u64, blocks: &[u8]) -> io::Result<()> {
        write_all(&self.descriptor, position, &[IoSlice::new(blocks)])
    }

    fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        self.is_direct.then(|| self.descriptor.clone())
    }
}
