//! Parses the metadata log's file, and tells a torn tail from corruption.

use super::Members;
use super::format::StoredRecord;
use super::log::MetadataLog;
use crate::metadata::RecordError;
use crate::wire::batch::{BatchError, BatchView};

/// A seal's batch is well below this size, which bounds the work of searching for one.
const MAX_SEAL_BODY: usize = 64;

/// The intact part of a file.
pub struct Scan {
    pub log: MetadataLog,
    /// Any bytes from here on are a torn tail.
    pub len: usize,
    pub next_offset: i64,
    /// The size of the first batch, which holds the snapshot.
    pub snapshot_len: usize,
    /// Whether the last record is a seal, so that the whole file is known to be durable.
    pub sealed: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("at byte {position}, {kind}")]
pub struct FileCorruption {
    position: usize,
    kind: CorruptionKind,
}

#[derive(Debug, thiserror::Error)]
enum CorruptionKind {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error("a record is out of place")]
    Order,
}

pub fn scan(bytes: &[u8]) -> Result<Scan, FileCorruption> {
    let mut scan = Scan::start(bytes).map_err(|kind| FileCorruption { position: 0, kind })?;
    while scan.len < bytes.len() {
        let position = scan.len;
        let result = match intact_batch(&bytes[position..], scan.next_offset) {
            Ok(batch) => scan.take(batch),
            Err(error) if has_seal_after(bytes, position) => Err(error.into()),
            Err(_) => break,
        };
        result.map_err(|kind| FileCorruption { position, kind })?;
    }
    Ok(scan)
}

impl Scan {
    /// Parses the first batch. It is never torn, because the file is renamed into place only once that batch
    /// is durable.
    fn start(bytes: &[u8]) -> Result<Self, CorruptionKind> {
        let batch = intact_batch(bytes, 0)?;
        let mut records = decode(batch)?.into_iter();
        let Some(StoredRecord::Head(head)) = records.next() else { return Err(CorruptionKind::Order) };
        let len = batch.header.size();
        let next_offset = batch.header.next_offset();
        let log = MetadataLog::after(head.raft_id, head.snapshot);
        let mut scan = Self { log, len, next_offset, snapshot_len: len, sealed: false };
        records.try_for_each(|record| scan.replay(record))?;
        scan.check()?;
        Ok(scan)
    }

    fn take(&mut self, batch: BatchView<'_>) -> Result<(), CorruptionKind> {
        decode(batch)?.into_iter().try_for_each(|record| self.replay(record))?;
        self.len += batch.header.size();
        self.next_offset = batch.header.next_offset();
        self.check()
    }

    fn replay(&mut self, record: StoredRecord) -> Result<(), CorruptionKind> {
        let log = &mut self.log;
        self.sealed = matches!(record, StoredRecord::Seal(_));
        match record {
            StoredRecord::State(state) => log.state = state,
            StoredRecord::Entry(entry)
                if entry.members.iter().all(Members::are_valid)
                    && entry.index > log.snapshot.index
                    && entry.index - 1 <= log.end().0 =>
            {
                log.push(entry);
            }
            StoredRecord::Seal(_) => {}
            StoredRecord::Head(_) | StoredRecord::Entry(_) => return Err(CorruptionKind::Order),
        }
        Ok(())
    }

    /// Raft panics on a log that breaks these rules.
    fn check(&self) -> Result<(), CorruptionKind> {
        let MetadataLog { raft_id, snapshot, state, .. } = &self.log;
        let (end, _) = self.log.end();
        let sound = *raft_id != raft::INVALID_ID
            && (end == 0 || snapshot.members.are_valid())
            && (snapshot.index..=end).contains(&state.commit)
            && i64::try_from(end.max(state.term)).is_ok();
        if sound { Ok(()) } else { Err(CorruptionKind::Order) }
    }
}

fn intact_batch(bytes: &[u8], offset: i64) -> Result<BatchView<'_>, BatchError> {
    let batch = BatchView::parse(bytes)?;
    batch.check_crc()?;
    if batch.header.base_offset == offset { Ok(batch) } else { Err(BatchError::Offsets) }
}

fn decode(batch: BatchView<'_>) -> Result<Vec<StoredRecord>, CorruptionKind> {
    let mut records = batch.own_records()?;
    let mut stored = Vec::new();
    while let Some(record) = records.next_record()? {
        stored.push(StoredRecord::decode(record.key.unwrap_or_default(), record.value.unwrap_or_default())?);
    }
    Ok(stored)
}

/// Whether a seal follows the broken batch, which shows that the batch was once durable. Its length cannot be
/// trusted, so every later position is tried.
fn has_seal_after(bytes: &[u8], broken: usize) -> bool {
    (broken + 1..bytes.len()).any(|position| {
        BatchView::parse(&bytes[position..]).is_ok_and(|batch| {
            batch.body.len() <= MAX_SEAL_BODY
                && batch.check_crc().is_ok()
                && matches!(decode(batch).as_deref(), Ok([StoredRecord::Seal(seal)]) if seal.position == position as u64)
        })
    })
}
