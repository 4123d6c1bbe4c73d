//! Rebuilds a coordinator's state from its log. Kafka's counterpart is `CoordinatorLoader`.

use super::RecordError;
use crate::wire::batch::{self, BatchError, BatchHeader, BatchView, Marker};

pub trait Replay: Default {
    fn replay(&mut self, batch: &BatchHeader, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError>;

    fn end_transaction(&mut self, _: Marker) {}
}

/// A coordinator's state, as far as its log has been read.
#[derive(Default)]
pub struct CoordinatorLoader<S> {
    pub state: S,
    next_offset: i64,
    corruption: Option<SkippedRecords>,
}

/// What could not be read. Loading goes on past it, so that one bad record does not stop every client.
#[derive(Debug, thiserror::Error)]
#[error("{count} unreadable records or batches were skipped, the first at offset {offset}: {cause}")]
pub struct SkippedRecords {
    count: u64,
    offset: i64,
    cause: String,
}

impl<S: Replay> CoordinatorLoader<S> {
    /// Where the next read starts.
    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }

    pub fn corruption(&self) -> Option<&SkippedRecords> {
        self.corruption.as_ref()
    }

    /// Replays whole batches. Fails only if a batch is so corrupt that the next cannot be found.
    pub fn replay(&mut self, batches: &[u8]) -> Result<(), BatchError> {
        for batch in batch::batches(batches) {
            let batch = batch?;
            if let Err(error) = self.replay_batch(batch) {
                self.note_corruption(batch.header.base_offset, &error);
            }
            self.next_offset = batch.header.next_offset();
        }
        Ok(())
    }

    fn replay_batch(&mut self, batch: BatchView) -> Result<(), BatchError> {
        batch.check_crc()?;
        let header = batch.header;
        if header.is_control() {
            if let Some(marker) = Marker::read(batch) {
                self.state.end_transaction(marker);
            }
            return Ok(());
        }
        let mut records = batch.own_records()?;
        while let Some(record) = records.next_record()? {
            match self.state.replay(&header, record.key.unwrap_or_default(), record.value) {
                // As in Kafka, unknown record types are skipped, so that a newer release's records do not
                // prevent a downgrade.
                Ok(()) | Err(RecordError::UnknownType(_)) => {}
                Err(error) => self.note_corruption(record.offset, &error),
            }
        }
        Ok(())
    }

    fn note_corruption(&mut self, offset: i64, cause: &dyn std::error::Error) {
        self.corruption
            .get_or_insert_with(|| SkippedRecords { count: 0, offset, cause: cause.to_string() })
            .count += 1;
    }
}
