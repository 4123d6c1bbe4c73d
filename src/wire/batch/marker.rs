//! The control batch that ends a transaction in a partition. Kafka's counterpart is `EndTransactionMarker` (KIP-98).

use super::{Batch, BatchBuilder, BatchView, Compression};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Marker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub coordinator_epoch: i32,
    /// If not, it aborts.
    pub commits: bool,
}

impl Marker {
    /// `None` for any other batch, and for one whose marker compaction has removed.
    pub fn read(batch: BatchView) -> Option<Self> {
        let header = Some(batch.header).filter(|header| header.is_control())?;
        let mut records = batch.own_records().ok()?;
        let record = records.next_record().ok()??;
        // Key and value each start with a version.
        let (&[_, _, 0, kind @ (0 | 1), ..], &[_, _, a, b, c, d, ..]) = (record.key?, record.value?) else {
            return None;
        };
        Some(Self {
            producer_id: header.producer_id,
            producer_epoch: header.producer_epoch,
            coordinator_epoch: i32::from_be_bytes([a, b, c, d]),
            commits: kind == 1,
        })
    }

    pub fn to_batch(self, timestamp: i64) -> Batch {
        let [a, b, c, d] = self.coordinator_epoch.to_be_bytes();
        let mut builder = BatchBuilder::new(Compression::None).control(self.producer_id, self.producer_epoch);
        builder.push(timestamp, Some(&[0, 0, 0, self.commits.into()]), Some(&[0, 0, a, b, c, d]));
        builder.finish()
    }
}
