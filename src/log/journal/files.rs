//! The journal's files: each is filled by one core, and reused by any once its entries are void.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::log::LogDir;
use crate::log::directory::lock;
use crate::runtime::{AlignedBuffer, DurableFile};

const MAX_FILE_BYTES: u64 = 2 << 20;
/// A core holds two of its share: the one that it fills, and the next.
const MIN_FILES_PER_CORE: u64 = 16;
/// A new file is written in pieces, so that a commit's write waits behind little of it.
const ZEROING_BYTES: usize = 64 << 10;
/// The journal grows only while it has less than `1 / ROOM_SHARE` of the disk's free space.
const ROOM_SHARE: u64 = 16;

#[derive(Debug, Clone, Copy)]
pub struct JournalLimits {
    /// A power of two.
    pub file_bytes: usize,
    max_files: usize,
}

impl JournalLimits {
    /// `None` if there is to be no journal.
    pub fn new(bytes_per_core: u64, cores: usize) -> Option<Self> {
        let file_bytes = 1 << (bytes_per_core / MIN_FILES_PER_CORE).min(MAX_FILE_BYTES).checked_ilog2()?;
        let max_files = ((bytes_per_core / file_bytes) as usize).saturating_mul(cores);
        Some(Self { file_bytes: file_bytes as usize, max_files })
    }
}

#[derive(Default)]
pub(super) struct FilePool {
    /// Each file that no core holds, with the era in which it was handed back. Oldest first.
    filled: VecDeque<(u64, u64)>,
    count: usize,
    next_number: u64,
}

impl FilePool {
    fn filled_since(&self, era: u64) -> usize {
        self.filled.len() - self.filled.partition_point(|&(_, filled_in)| filled_in < era)
    }
}

/// A file that one core is filling.
pub struct JournalFile {
    pub(super) file: Arc<dyn DurableFile>,
    pub(super) key: u64,
    pub(super) size: usize,
    /// Where the next block goes.
    pub(super) position: usize,
    number: u64,
}

impl LogDir {
    /// A file to fill: one whose entries are void, or a new one, or else one that a checkpoint frees.
    pub fn take_journal_file(&self, limits: JournalLimits, random: u64) -> io::Result<JournalFile> {
        self.check()?;
        let key = self.start_journal(random)?;
        let journal = &self.journal;
        let room = if self.is_full() { 0 } else { self.disk().space(self.path())?.available / ROOM_SHARE };
        let max_files = limits.max_files.min((room / limits.file_bytes as u64) as usize);
        loop {
            let mut pool = lock(&journal.pool);
            let first_era = journal.first_era.load(SeqCst);
            let (number, is_new) = match pool.filled.front().copied() {
                Some((number, era)) if era < first_era => {
                    pool.filled.pop_front();
                    (number, false)
                }
                _ if pool.count < max_files => {
                    pool.count += 1;
                    pool.next_number += 1;
                    (pool.next_number, true)
                }
                Some((_, era)) => {
                    drop(pool);
                    self.void_era(era)?;
                    // The journal has been closed.
                    if journal.first_era.load(SeqCst) <= era {
                        return Err(io::ErrorKind::NotFound.into());
                    }
                    continue;
                }
                None => return Err(io::ErrorKind::StorageFull.into()),
            };
            drop(pool);
            let path = self.journal_path().join(number.to_string());
            let opened = match is_new {
                true => self.create_journal_file(&path, limits.file_bytes),
                false => self.disk().open_durable(&path),
            };
            if opened.is_err() {
                let _ = self.disk().remove_file(&path);
                lock(&journal.pool).count -= 1;
            }
            return opened.map(|file| JournalFile {
                file,
                key,
                size: limits.file_bytes,
                position: 0,
                number,
            });
        }
    }

    /// Every block is really written, so that writing it again changes nothing that the file system has to sync.
    fn create_journal_file(&self, path: &Path, size: usize) -> io::Result<Arc<dyn DurableFile>> {
        self.disk().create(path)?.allocate(size as u64)?;
        let file = self.disk().open_durable(path)?;
        if size < file.block_size() {
            return Err(io::Error::other("millrace.journal.bytes is too small for this disk's blocks"));
        }
        let zeros = AlignedBuffer::zeroed(ZEROING_BYTES.min(size).max(file.block_size()));
        (0..size as u64).step_by(zeros.len()).try_for_each(|position| file.write_at(position, &zeros))?;
        self.check_sync(self.disk().sync_dir(&self.journal_path())).map(|()| file)
    }

    /// Takes back a file whose last write is over. Runs a checkpoint if half of the journal has been filled since
    /// the last began. That hurries once another quarter has.
    pub fn return_journal_file(&self, file: JournalFile, limits: JournalLimits) -> io::Result<()> {
        let journal = &self.journal;
        let mut pool = lock(&journal.pool);
        let era = journal.era.load(SeqCst);
        pool.filled.push_back((file.number, era));
        let filled = pool.filled_since(era);
        drop(pool);
        if 2 * filled < limits.max_files {
            return Ok(());
        }
        self.run_checkpoint(era, || 4 * lock(&journal.pool).filled_since(era + 1) >= limits.max_files)
    }
}
