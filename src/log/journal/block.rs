//! Gathers many logs' unsynced records into one write to the journal. Nothing here blocks.

use std::mem;
use std::sync::atomic::Ordering::SeqCst;

use super::JournalFile;
use super::format::{BLOCK_HEADER, EntryHeader, seal_block};
use crate::log::Log;
use crate::log::segment::Segment;
use crate::log::sync::SyncPoint;
use crate::runtime::{AlignedBuffer, DurableWrite};
use crate::wire::Uuid;

/// For more than this, a sync of the log's own costs less than writing the bytes twice.
const MAX_JOURNALED_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JournalRefusal {
    /// The records would fit in the next file.
    NoRoom,
    /// The log has to be synced by itself.
    Bypass,
}

pub struct JournalBlock<'a> {
    file: &'a mut JournalFile,
    buffer: &'a mut AlignedBuffer,
    len: usize,
}

impl<'a> JournalBlock<'a> {
    /// `buffer` is as large as the file.
    pub fn new(file: &'a mut JournalFile, buffer: &'a mut AlignedBuffer) -> Self {
        debug_assert_eq!(buffer.len(), file.size, "a block may be as large as its file");
        Self { file, buffer, len: BLOCK_HEADER }
    }

    /// Copies what `log` has not made durable. Pass the point to [`Log::synced`] with the outcome of the write.
    pub fn add(&mut self, log: &mut Log, topic_id: Uuid) -> Result<SyncPoint, JournalRefusal> {
        let header_size = EntryHeader::size(log.name());
        let size = log.unsynced().map(|(segment, from)| header_size + (segment.size - from) as usize);
        let size: usize = size.sum();
        if !log.suits_journal() || BLOCK_HEADER + size > self.file.size {
            return Err(JournalRefusal::Bypass);
        } else if self.file.position + self.len + size > self.file.size {
            return Err(JournalRefusal::NoRoom);
        }
        let mut len = self.len;
        let mut entered = log.syncs.journaled;
        for (segment, from) in log.unsynced() {
            let position = u32::try_from(from).map_err(|_| JournalRefusal::Bypass)?;
            let (header, rest) = self.buffer[len..].split_at_mut(header_size);
            let records = &mut rest[..(segment.size - from) as usize];
            // If this is an error, the sync or the next read reports it.
            if !segment.file.try_read_at(from, records).unwrap_or(false) {
                return Err(JournalRefusal::Bypass);
            }
            let era = log.era_of(segment, &mut entered);
            let (partition, base, end) = (log.name().clone(), segment.base, segment.end);
            EntryHeader { era, partition, topic_id, base, end, position, len: records.len() as u32 }
                .write(header);
            len += header_size + records.len();
        }
        self.len = len;
        log.syncs.journaled = entered;
        Ok(log.sync_point())
    }

    /// `None` if nothing was added. The write takes the buffer, and gives it back.
    pub fn seal(self) -> Option<DurableWrite> {
        let Self { file, buffer, len } = self;
        if len == BLOCK_HEADER {
            return None;
        }
        // The next write starts a new sector, so that tearing it cannot harm this one.
        let size = len.next_multiple_of(file.file.block_size());
        seal_block(&mut buffer[..size], file.key, len);
        let position = file.position as u64;
        file.position += size;
        Some(DurableWrite { file: file.file.clone(), position, buffer: mem::take(buffer), len: size })
    }
}

impl Log {
    /// Whether there is something to sync, and the journal is the way to do it.
    pub fn suits_journal(&self) -> bool {
        let bytes: u64 = self.unsynced().map(|(segment, from)| segment.size - from).sum();
        (1..=MAX_JOURNALED_BYTES).contains(&bytes)
            && !self.has_unflushed_gap()
            && self.syncs.deleted.is_empty()
    }

    /// The era for an entry of `segment`. `entered` is the era and the segment that the journal last heard of.
    fn era_of(&self, segment: &Segment, entered: &mut Option<(u64, i64)>) -> u64 {
        let journal = &self.dir().journal;
        let mut era = journal.era.load(SeqCst);
        if *entered != Some((era, segment.base)) {
            // The checkpoint of its first entry makes its name durable.
            let is_new = self.durable_name.max(entered.map(|(_, base)| base)) < Some(segment.base);
            era = journal.enter(self.name(), segment.base, &segment.file, is_new);
            *entered = Some((era, segment.base));
        }
        era
    }
}
