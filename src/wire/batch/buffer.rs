//! The memory that a batch is decompressed into. Each thread keeps its last buffer for the next batch.

use std::cell::Cell;
use std::ops::Deref;

use super::BatchError;

/// Room for lz4's largest block. Only the part that has been written to takes memory.
const MAX_KEPT: usize = 5 << 20;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Like a `Vec`, but its spare room is initialised, so that a codec can write there without it being zeroed first.
pub struct Buffer {
    bytes: Vec<u8>,
    len: usize,
}

impl Buffer {
    pub fn take() -> Self {
        Self { bytes: SPARE.take(), len: 0 }
    }

    /// Has `write` fill a prefix of `room` more bytes. It returns that prefix's length, as does this.
    pub fn append(
        &mut self,
        room: usize,
        write: impl FnOnce(&mut [u8]) -> Result<usize, BatchError>,
    ) -> Result<usize, BatchError> {
        self.reserve(room)?;
        let written = write(&mut self.bytes[self.len..][..room])?;
        self.len += written;
        Ok(written)
    }

    pub fn extend(&mut self, bytes: &[u8]) -> Result<(), BatchError> {
        self.reserve(bytes.len())?;
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
        Ok(())
    }

    /// Fails, rather than abort the process, if there is no memory for a long record.
    pub fn reserve(&mut self, room: usize) -> Result<(), BatchError> {
        let needed = self.len + room;
        if needed <= self.bytes.len() {
            return Ok(());
        }
        if needed > MAX_KEPT {
            self.bytes
                .try_reserve_exact(needed - self.bytes.len())
                .map_err(|_| BatchError::Memory(needed))?;
            self.bytes.resize(needed, 0);
        } else {
            let mut larger = vec![0; needed.next_power_of_two().min(MAX_KEPT)];
            larger[..self.len].copy_from_slice(self);
            self.bytes = larger;
        }
        Ok(())
    }

    pub fn discard_first(&mut self, count: usize) {
        if count > 0 {
            self.bytes.copy_within(count..self.len, 0);
            self.len -= count;
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes.len() <= MAX_KEPT {
            SPARE.set(std::mem::take(&mut self.bytes));
        }
    }
}
