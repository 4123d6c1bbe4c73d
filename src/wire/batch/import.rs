//! Batches on their way from another cluster, which keep their offsets and lose their producers.

use std::ops::Range;

use bytes::Bytes;

use super::{Batch, BatchError, BatchHeader, BatchView, RecordEntry, Rejection};
use crate::wire::ErrorCode;

/// The most offsets that one segment's index can span.
const MAX_SPAN: i64 = i32::MAX as i64;

impl BatchView<'_> {
    /// The header under which the same records belong to no producer, transaction or leader epoch.
    pub fn header_without_producer(&self) -> BatchHeader {
        let mut header = self.header;
        header.clear_producer_and_epoch();
        header.crc = header.checksum(self.body);
        header
    }
}

/// Batches without records that span `offsets`, like those that compaction leaves. With them a log that has
/// gaps still follows on from one batch to the next, which is what recovery and replication rely on.
pub fn fillers(offsets: Range<i64>) -> impl Iterator<Item = BatchHeader> {
    let end = offsets.end;
    offsets.step_by(MAX_SPAN as usize).map(move |base_offset| {
        let mut header = BatchHeader::EMPTY;
        (header.base_offset, header.last_offset_delta) =
            (base_offset, ((end - base_offset).min(MAX_SPAN) - 1) as i32);
        header.crc = header.checksum(&[]);
        header
    })
}

/// Checks the batch that `bytes` hold. The topic's limits do not apply, since it was accepted once already.
pub fn validate_imported(bytes: &Bytes) -> Result<Batch, Rejection> {
    let batch @ BatchView { header, body } = BatchView::parse(bytes)?;
    batch.check_crc()?;
    if header.producer_id != -1 || header.is_transactional() || header.is_control() {
        return Err(Rejection::new(ErrorCode::InvalidRecord, "an imported batch may not have a producer"));
    }
    let mut records = batch.records();
    let mut next = header.base_offset;
    while let Some(record) = records.next_entry()?.map(RecordEntry::outline).transpose()? {
        if !(next..header.next_offset()).contains(&record.offset) {
            return Err(BatchError::Offsets.into());
        }
        next = record.offset + 1;
    }
    Ok(Batch { header, body: bytes.slice_ref(body) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::batch::{BatchBuilder, Compression};

    #[test]
    fn fillers_span_any_gap_exactly() {
        for gap in [7..7, 7..8, 0..MAX_SPAN, 5..3 * MAX_SPAN + 9] {
            let end = fillers(gap.clone()).fold(gap.start, |next, header| {
                assert_eq!(
                    validate_imported(&header.to_bytes().to_vec().into()).unwrap().header.base_offset,
                    next
                );
                header.next_offset()
            });
            assert_eq!(end, gap.end);
        }
    }

    #[test]
    fn only_a_batch_that_has_lost_its_producer_is_taken() {
        let mut builder = BatchBuilder::new(Compression::Lz4).transactional(7, 1);
        builder.push(1234, None, Some(b"value"));
        let mut batch = builder.finish();
        assert_eq!(validate_imported(&batch.to_bytes()).unwrap_err().code, ErrorCode::InvalidRecord);
        batch.header = batch.view().header_without_producer();
        assert_eq!(validate_imported(&batch.to_bytes()), Ok(batch));
    }
}
