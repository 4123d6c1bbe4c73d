//! Producer state in the format of Kafka's `.snapshot` files.
//!
//! Kafka writes one entry for each producer, and of several it keeps the last. That leaves room to
//! save more than it does: first an entry with no batch, whose timestamp is the broker's time of the
//! producer's last write, then every batch of the window, oldest first. After the entries, where Kafka
//! stops reading, comes the log's trailer.

use bytes::{Buf, BufMut};
use imbl::OrdMap;

use super::{BatchMetadata, ProducerStateEntry, ProducerStateManager};
use crate::log::StateSnapshot;
use crate::runtime::offer_cpu;

const VERSION: i16 = 1;
/// The version and the CRC, which covers all that follows them.
const PREFIX_SIZE: usize = 6;
const ENTRY_SIZE: usize = 46;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("its size does not fit a producer snapshot")]
    Size,
    #[error("it has format version {0}, not {VERSION}")]
    Version(i16),
    #[error("its CRC does not match its contents")]
    Checksum,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SnapshotEntry {
    pub producer_id: i64,
    pub epoch: i16,
    pub last_sequence: i32,
    /// -1 in an entry with no batch.
    pub last_offset: i64,
    pub offset_delta: i32,
    pub timestamp: i64,
    pub coordinator_epoch: i32,
    pub transaction_first_offset: i64,
}

impl SnapshotEntry {
    fn new(producer_id: i64, producer: &ProducerStateEntry, written: BatchMetadata) -> Self {
        let BatchMetadata { last_offset, timestamp, last_sequence, offset_delta } = written;
        Self {
            producer_id,
            epoch: producer.epoch,
            last_sequence,
            last_offset,
            offset_delta,
            timestamp,
            coordinator_epoch: producer.coordinator_epoch.unwrap_or(-1),
            transaction_first_offset: producer.current_txn_first_offset.unwrap_or(-1),
        }
    }

    fn read(mut bytes: &[u8]) -> Self {
        Self {
            producer_id: bytes.get_i64(),
            epoch: bytes.get_i16(),
            last_sequence: bytes.get_i32(),
            last_offset: bytes.get_i64(),
            offset_delta: bytes.get_i32(),
            timestamp: bytes.get_i64(),
            coordinator_epoch: bytes.get_i32(),
            transaction_first_offset: bytes.get_i64(),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_i64(self.producer_id);
        out.put_i16(self.epoch);
        out.put_i32(self.last_sequence);
        out.put_i64(self.last_offset);
        out.put_i32(self.offset_delta);
        out.put_i64(self.timestamp);
        out.put_i32(self.coordinator_epoch);
        out.put_i64(self.transaction_first_offset);
    }
}

/// A snapshot's entries, once its size and CRC have proved right.
pub fn entries(snapshot: &[u8]) -> Result<impl Iterator<Item = SnapshotEntry>, SnapshotError> {
    Ok(sections(snapshot)?.0.chunks_exact(ENTRY_SIZE).map(SnapshotEntry::read))
}

pub fn trailer(snapshot: &[u8]) -> Result<&[u8], SnapshotError> {
    Ok(sections(snapshot)?.1)
}

/// The entries and the trailer.
fn sections(snapshot: &[u8]) -> Result<(&[u8], &[u8]), SnapshotError> {
    let (mut head, rest) =
        snapshot.split_at_checked(PREFIX_SIZE + size_of::<u32>()).ok_or(SnapshotError::Size)?;
    let version = head.get_i16();
    let crc = head.get_u32();
    let count = head.get_u32();
    if version != VERSION {
        return Err(SnapshotError::Version(version));
    }
    if crc != crc32c::crc32c(&snapshot[PREFIX_SIZE..]) {
        return Err(SnapshotError::Checksum);
    }
    rest.split_at_checked((count as usize).saturating_mul(ENTRY_SIZE)).ok_or(SnapshotError::Size)
}

/// The producers at one moment. It shares its memory with them.
pub struct ProducerSnapshot(OrdMap<i64, ProducerStateEntry>);

impl StateSnapshot for ProducerSnapshot {
    /// Most producers of a large snapshot wrote one batch and left.
    fn size(&self) -> u64 {
        (2 * self.0.len() * ENTRY_SIZE) as u64
    }

    fn encode(&self, trailer: &[u8]) -> Vec<u8> {
        let count: usize = self.0.values().map(|producer| 1 + producer.window.len()).sum();
        let mut out = Vec::with_capacity(PREFIX_SIZE + size_of::<u32>() + count * ENTRY_SIZE + trailer.len());
        out.put_i16(VERSION);
        out.put_u32(0);
        out.put_u32(count as u32);
        for (number, (&id, producer @ ProducerStateEntry { last_write_ms, window, .. })) in
            self.0.iter().enumerate()
        {
            let no_batch = BatchMetadata {
                last_offset: -1,
                timestamp: *last_write_ms,
                last_sequence: -1,
                offset_delta: 0,
            };
            for &written in std::iter::once(&no_batch).chain(window) {
                SnapshotEntry::new(id, producer, written).write(&mut out);
            }
            if number % 256 == 255 {
                offer_cpu();
            }
        }
        out.put_slice(trailer);
        let crc = crc32c::crc32c(&out[PREFIX_SIZE..]);
        out[size_of::<i16>()..PREFIX_SIZE].copy_from_slice(&crc.to_be_bytes());
        out
    }
}

impl ProducerStateManager {
    pub fn to_snapshot(&self) -> ProducerSnapshot {
        ProducerSnapshot(self.by_id.clone())
    }

    /// A producer whose time of last write is not in the snapshot counts as active at `now_ms`.
    pub fn from_snapshot(snapshot: &[u8], now_ms: i64) -> Result<Self, SnapshotError> {
        let mut producers = Self::default();
        let mut entries = entries(snapshot)?.peekable();
        while let Some(&SnapshotEntry { producer_id, epoch, .. }) = entries.peek() {
            let mut producer =
                ProducerStateEntry { epoch, last_write_ms: now_ms, ..ProducerStateEntry::default() };
            while let Some(entry) = entries.next_if(|entry| entry.producer_id == producer_id) {
                producer.load_entry(entry);
            }
            if let Some(offset) = producer.current_txn_first_offset {
                producers.transactions.begin(producer_id, offset, producer.last_write_ms);
            }
            // Format 1 also saved producers whose only batch had been rejected, perhaps for a false epoch.
            if !producer.window.is_empty()
                || producer.coordinator_epoch.is_some()
                || producer.current_txn_first_offset.is_some()
            {
                producers.by_id.insert(producer_id, producer);
            }
        }
        Ok(producers)
    }
}

impl ProducerStateEntry {
    fn load_entry(&mut self, entry: SnapshotEntry) {
        let SnapshotEntry { epoch, last_sequence, last_offset, offset_delta, timestamp, .. } = entry;
        if last_offset < 0 {
            self.last_write_ms = timestamp;
        } else {
            self.push(epoch, BatchMetadata { last_offset, timestamp, last_sequence, offset_delta });
        }
        self.coordinator_epoch = Some(entry.coordinator_epoch).filter(|&epoch| epoch >= 0);
        self.current_txn_first_offset = Some(entry.transaction_first_offset).filter(|&offset| offset >= 0);
    }
}
