//! Writes that are on the disk when they return, and the memory that they are made from.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::Arc;

const HUGE_PAGE: usize = 2 << 20;

/// A file that is written in whole blocks, past the page cache where its file system allows that.
pub trait DurableFile: Send + Sync {
    /// A power of two. A torn write damages no block but its own.
    fn block_size(&self) -> usize;
    /// `blocks` is the start of an [`AlignedBuffer`]. Blocks.
    fn write_at(&self, position: u64, blocks: &[u8]) -> io::Result<()>;
    /// The descriptor for the ring, if a write needs no thread.
    fn descriptor(&self) -> Option<Arc<OwnedFd>>;
}

/// Memory that a disk can read by itself. The default is empty.
#[derive(Default)]
pub struct AlignedBuffer {
    memory: Vec<u8>,
    start: usize,
    len: usize,
}

impl AlignedBuffer {
    /// `len` is a power of two, and the alignment too. Blocks, if the kernel has to find a huge page.
    pub fn zeroed(len: usize) -> Self {
        debug_assert!(len.is_power_of_two(), "the length is no alignment");
        let memory = vec![0; 2 * len];
        let mut buffer = Self { start: memory.as_ptr().align_offset(len), memory, len };
        if len >= HUGE_PAGE {
            // A huge page is one piece for the disk to fetch. In a VM that took a quarter of the CPU at 128 KiB.
            // SAFETY: the range is this buffer's own, and the advice changes none of its bytes.
            unsafe { libc::madvise(buffer.as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
            buffer[0] = std::hint::black_box(0);
        }
        buffer
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..][..self.len]
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }
}

/// A write of the first `len` bytes of `buffer`.
pub struct DurableWrite {
    pub file: Arc<dyn DurableFile>,
    pub position: u64,
    pub buffer: AlignedBuffer,
    pub len: usize,
}

/// A write's outcome, and its buffer back.
pub type DurablyWritten = (io::Result<()>, AlignedBuffer);

impl DurableWrite {
    /// Blocks.
    pub fn run(self) -> DurablyWritten {
        (self.file.write_at(self.position, &self.buffer[..self.len]), self.buffer)
    }
}
