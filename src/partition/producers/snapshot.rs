//! Producer state in the format of Kafka's `.snapshot` files.
//!
//! Kafka writes one entry for each producer, and of several it keeps the last. That leaves room to
//! save more than it does: first an entry with no batch, whose timestamp is the broker's time of the
//! producer's last write, then every batch of the window, oldest first. After the entries, where Kafka
//! stops reading, come the aborted transactions.

use bytes::{Buf, BufMut};

use super::transactions::Abort;
use super::{Producer, Producers, Written};

const VERSION: i16 = 1;
/// The version and the CRC, which covers all that follows them.
const PREFIX_SIZE: usize = 6;
const ENTRY_SIZE: usize = 46;
const ABORT_SIZE: usize = 32;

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
pub struct Entry {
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

impl Entry {
    fn new(producer_id: i64, producer: &Producer, written: Written) -> Self {
        let Written { last_offset, timestamp, last_sequence, offset_delta } = written;
        Self {
            producer_id,
            epoch: producer.epoch,
            last_sequence,
            last_offset,
            offset_delta,
            timestamp,
            coordinator_epoch: producer.coordinator_epoch.unwrap_or(-1),
            transaction_first_offset: producer.open_from.unwrap_or(-1),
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
pub fn entries(snapshot: &[u8]) -> Result<impl Iterator<Item = Entry>, SnapshotError> {
    Ok(sections(snapshot)?.0.chunks_exact(ENTRY_SIZE).map(Entry::read))
}

/// The entries and the aborts.
fn sections(snapshot: &[u8]) -> Result<(&[u8], &[u8]), SnapshotError> {
    let (mut head, rest) =
        snapshot.split_at_checked(PREFIX_SIZE + size_of::<u32>()).ok_or(SnapshotError::Size)?;
    let (version, crc, count) = (head.get_i16(), head.get_u32(), head.get_u32());
    if version != VERSION {
        return Err(SnapshotError::Version(version));
    }
    if crc != crc32c::crc32c(&snapshot[PREFIX_SIZE..]) {
        return Err(SnapshotError::Checksum);
    }
    let sections = rest.split_at_checked((count as usize).saturating_mul(ENTRY_SIZE));
    sections.filter(|(_, aborts)| aborts.len() % ABORT_SIZE == 0).ok_or(SnapshotError::Size)
}

impl Producers {
    pub fn to_snapshot(&self) -> Vec<u8> {
        let count: usize = self.by_id.values().map(|producer| 1 + producer.window.len()).sum();
        let mut out = Vec::with_capacity(PREFIX_SIZE + size_of::<u32>() + count * ENTRY_SIZE);
        out.put_i16(VERSION);
        out.put_u32(0);
        out.put_u32(count as u32);
        for (&id, producer @ Producer { last_write_ms, window, .. }) in &self.by_id {
            let no_batch =
                Written { last_offset: -1, timestamp: *last_write_ms, last_sequence: -1, offset_delta: 0 };
            for &written in std::iter::once(&no_batch).chain(window) {
                Entry::new(id, producer, written).write(&mut out);
            }
        }
        for &Abort { producer_id, first_offset, marker_offset, later_from } in self.transactions.aborts() {
            [producer_id, first_offset, marker_offset, later_from]
                .into_iter()
                .for_each(|field| out.put_i64(field));
        }
        let crc = crc32c::crc32c(&out[PREFIX_SIZE..]);
        out[size_of::<i16>()..PREFIX_SIZE].copy_from_slice(&crc.to_be_bytes());
        out
    }

    /// A producer whose time of last write is not in the snapshot counts as active at `now_ms`.
    pub fn from_snapshot(snapshot: &[u8], now_ms: i64) -> Result<Self, SnapshotError> {
        let mut producers = Self::default();
        for entry in entries(snapshot)? {
            let Entry { producer_id, epoch, last_sequence, last_offset, offset_delta, timestamp, .. } = entry;
            let unseen = || Producer { epoch, last_write_ms: now_ms, ..Producer::default() };
            let producer = producers.by_id.entry(producer_id).or_insert_with(unseen);
            if last_offset < 0 {
                producer.last_write_ms = timestamp;
            } else {
                producer.push(epoch, Written { last_offset, timestamp, last_sequence, offset_delta });
            }
            producer.coordinator_epoch = Some(entry.coordinator_epoch).filter(|&epoch| epoch >= 0);
            producer.open_from = Some(entry.transaction_first_offset).filter(|&offset| offset >= 0);
            producer
                .open_from
                .inspect(|&offset| producers.transactions.begin(offset, producer.last_write_ms));
        }
        // Format 1 also saved producers whose only batch had been refused, perhaps for a false epoch.
        producers.by_id.retain(|_, it| {
            !it.window.is_empty() || it.coordinator_epoch.is_some() || it.open_from.is_some()
        });
        for mut bytes in sections(snapshot)?.1.chunks_exact(ABORT_SIZE) {
            let [producer_id, first_offset, marker_offset, later_from] = [(); 4].map(|()| bytes.get_i64());
            producers.transactions.restore(Abort { producer_id, first_offset, marker_offset, later_from });
        }
        Ok(producers)
    }
}
