//! What a produced batch must satisfy before it is appended. Kafka's counterpart is `LogValidator`. The checks come in
//! Kafka's order, so that a batch with several faults gets the same error code.

use bytes::Bytes;

use super::effort::leave_core;
use super::header::{CHECKED_FROM, MAGIC, MAGIC_POSITION, PREFIX_SIZE};
use super::{
    Batch, BatchBuilder, BatchError, BatchHeader, Codec, Compression, Outline, RecordCursor, TimestampType,
};
use crate::config::TopicConfig;
use crate::wire::ErrorCode;

const NO_TIMESTAMP: i64 = -1;
const FIRST_PRODUCE_VERSION_WITH_ZSTD: i16 = 7;
/// The length of the smallest message in any format, old ones included.
const MIN_LENGTH: i32 = 14;
/// A small compressed batch can hold millions of bad records; the reply names only the first of them.
const MAX_RECORD_ERRORS: usize = 64;

/// What the topic, and the request, allow.
#[derive(Debug, Clone, Copy)]
pub struct ValidationConfig {
    pub produce_version: i16,
    pub max_message_bytes: usize,
    /// The most that one record of a compressed batch may decompress to.
    pub max_record_bytes: usize,
    /// Whether every record needs a key.
    pub compacted: bool,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// The codec that the topic stores. `None` keeps the producer's.
    pub codec: Option<Codec>,
}

impl ValidationConfig {
    pub fn new(topic: &TopicConfig, produce_version: i16) -> Self {
        Self {
            produce_version,
            max_message_bytes: topic.max_message_bytes,
            max_record_bytes: topic.max_decompressed_message_bytes,
            compacted: topic.cleanup_policy.compact,
            timestamp_type: topic.timestamp_type,
            timestamp_before_max_ms: topic.timestamp_before_max_ms,
            timestamp_after_max_ms: topic.timestamp_after_max_ms,
            codec: Codec::of_topic(topic),
        }
    }

    /// Whether the topic stores batches of this kind under another codec.
    pub fn recompresses(&self, sent: Compression) -> bool {
        self.codec.is_some_and(|codec| ![sent, Compression::None].contains(&codec.compression))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: String,
    /// The records at fault, if the batch itself is sound.
    pub records: Vec<BatchRecordError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchRecordError {
    /// The record's index in its batch (KIP-467).
    pub index: i32,
    pub fault: RecordFault,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RecordFault {
    #[error("a record for a compacted topic needs a key")]
    NoKey,
    #[error("timestamp {timestamp} is out of range: the topic allows {earliest} to {latest}")]
    Timestamp { timestamp: i64, earliest: i64, latest: i64 },
    #[error("only the broker may set the timestamp type LogAppendTime")]
    TimestampType,
}

impl Rejection {
    #[cold]
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), records: Vec::new() }
    }

    fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorCode::InvalidRecord, message)
    }
}

impl From<ErrorCode> for Rejection {
    fn from(code: ErrorCode) -> Self {
        Self::new(code, "")
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Self {
        let code = match error {
            BatchError::Truncated | BatchError::Length(_) | BatchError::Magic(_) | BatchError::Checksum => {
                ErrorCode::CorruptMessage
            }
            BatchError::Expansion | BatchError::Memory(_) => ErrorCode::MessageTooLarge,
            _ => ErrorCode::InvalidRecord,
        };
        Self::new(code, error)
    }
}

/// Checks one partition's produced `records`, and returns the batch to append.
///
/// A batch that needs no rewriting shares its body with `records`, and nothing is allocated.
pub fn validate(records: &Bytes, rules: &ValidationConfig, now_ms: i64) -> Result<Batch, Rejection> {
    let bytes = only_batch(records)?;
    let sent = BatchHeader::parse_any_offsets(bytes)?;
    check_envelope(&sent, bytes, rules)?;
    check_header(&sent)?;

    // Only the broker's clock and the cleaner may set these two.
    let mut header = sent;
    header.set_timestamp_type(TimestampType::CreateTime);
    header.set_delete_horizon(None);

    let body = &bytes[BatchHeader::SIZE..];
    let summary =
        check_records(RecordCursor::new(header, body).up_to(rules.max_record_bytes), &sent, rules, now_ms)?;
    let codec = rules.codec.unwrap_or(sent.compression().into());
    let mut batch = if codec.compression == sent.compression() && summary.consecutive {
        Batch { header: sent, body: records.slice_ref(body) }
    } else {
        rewrite(&header, body, codec, rules)?
    };

    let sealed = batch.header;
    batch.header.set_delete_horizon(None);
    batch.header.set_timestamp_type(rules.timestamp_type);
    batch.header.max_timestamp = match rules.timestamp_type {
        TimestampType::CreateTime => summary.max_timestamp,
        TimestampType::LogAppendTime => now_ms,
    };
    if batch.header != sealed {
        batch.header.crc = batch.header.checksum(&batch.body);
    }
    debug_assert_eq!(batch.header.base_offset, 0, "a validated batch starts at offset 0");
    debug_assert_eq!(
        batch.header.next_offset(),
        i64::from(batch.header.record_count),
        "its offsets have gaps"
    );
    debug_assert_eq!(
        batch.header.size(),
        BatchHeader::SIZE + batch.body.len(),
        "its length is not its body's"
    );
    Ok(batch)
}

/// The one batch that `records` must hold. As in Kafka, a partial batch after it is dropped.
fn only_batch(records: &[u8]) -> Result<&[u8], Rejection> {
    let batch = whole_batch(records)?.ok_or_else(|| Rejection::invalid("there is no whole record batch"))?;
    let magic = batch[MAGIC_POSITION] as i8;
    if magic != MAGIC {
        return Err(Rejection::invalid(BatchError::Magic(magic)));
    }
    match whole_batch(&records[batch.len()..])? {
        Some(_) => Err(Rejection::invalid("a request may carry only one record batch for each partition")),
        None => Ok(batch),
    }
}

/// The batch, of any of Kafka's formats, at the start of `bytes`, if all of it is there.
fn whole_batch(bytes: &[u8]) -> Result<Option<&[u8]>, BatchError> {
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<PREFIX_SIZE>() else { return Ok(None) };
    let length = i32::from_be_bytes([a, b, c, d]);
    if length < MIN_LENGTH {
        return Err(BatchError::Length(length));
    }
    match bytes.get(MAGIC_POSITION) {
        Some(&magic) if magic > MAGIC as u8 => Err(BatchError::Magic(magic as i8)),
        _ => Ok(bytes.get(..PREFIX_SIZE + length as usize)),
    }
}

fn check_envelope(header: &BatchHeader, bytes: &[u8], rules: &ValidationConfig) -> Result<(), Rejection> {
    if header.compression() == Compression::Zstd && rules.produce_version < FIRST_PRODUCE_VERSION_WITH_ZSTD {
        let message = format!("zstd needs Produce version {FIRST_PRODUCE_VERSION_WITH_ZSTD} or later");
        return Err(Rejection::new(ErrorCode::UnsupportedCompressionType, message));
    }
    if header.base_offset != 0 {
        return Err(Rejection::invalid(format!("the batch's base offset is {}, not 0", header.base_offset)));
    }
    check_size(bytes.len(), rules)?;
    if crc32c::crc32c(&bytes[CHECKED_FROM..]) != header.crc {
        return Err(BatchError::Checksum.into());
    }
    Ok(())
}

fn check_size(size: usize, rules: &ValidationConfig) -> Result<(), Rejection> {
    if size > rules.max_message_bytes {
        let message = format!("the batch is larger than max.message.bytes, {}", rules.max_message_bytes);
        return Err(Rejection::new(ErrorCode::MessageTooLarge, message));
    }
    Ok(())
}

fn check_header(header: &BatchHeader) -> Result<(), Rejection> {
    let count = header.record_count;
    let offsets = header.next_offset();
    if count <= 0 || i64::from(count) != offsets {
        return Err(Rejection::invalid(format!("the batch declares {count} records in {offsets} offsets")));
    }
    if header.is_control() {
        return Err(Rejection::invalid("a client may not write control records"));
    }
    if header.has_producer() && header.base_sequence < 0 {
        return Err(Rejection::invalid(format!("{} is not a sequence number", header.base_sequence)));
    }
    Ok(())
}

/// What a pass over a batch's records learnt.
struct RecordSummary {
    max_timestamp: i64,
    /// Whether the offsets run 0, 1, 2 and so on. Some old clients get this wrong.
    consecutive: bool,
}

fn check_records(
    mut records: RecordCursor<'_>,
    sent: &BatchHeader,
    rules: &ValidationConfig,
    now_ms: i64,
) -> Result<RecordSummary, Rejection> {
    let earliest = now_ms.saturating_sub(rules.timestamp_before_max_ms);
    let latest = now_ms.saturating_add(rules.timestamp_after_max_ms);
    let fault = |&Outline { key_size, timestamp, .. }: &Outline| {
        if rules.compacted && key_size.is_none() {
            Some(RecordFault::NoKey)
        } else if rules.timestamp_type == TimestampType::CreateTime && timestamp != NO_TIMESTAMP {
            let allowed = (earliest..=latest).contains(&timestamp);
            (!allowed).then_some(RecordFault::Timestamp { timestamp, earliest, latest })
        } else {
            sent.log_append_time().map(|_| RecordFault::TimestampType)
        }
    };

    let mut summary = RecordSummary { max_timestamp: NO_TIMESTAMP, consecutive: true };
    let mut errors = Vec::new();
    let mut index = 0;
    while let Some(entry) = records.next_entry()? {
        let record = entry.outline()?;
        if let Some(fault) = fault(&record)
            && errors.len() < MAX_RECORD_ERRORS
        {
            errors.push(BatchRecordError { index, fault });
        }
        summary.max_timestamp = summary.max_timestamp.max(record.timestamp);
        summary.consecutive &= record.offset == i64::from(index);
        index += 1;
    }
    // A bad timestamp decides the code, even if a missing key comes first.
    match errors.iter().find(|error| error.fault != RecordFault::NoKey).or(errors.first()) {
        None => Ok(summary),
        Some(&BatchRecordError { index, fault }) => {
            let code = match fault {
                RecordFault::NoKey => ErrorCode::InvalidRecord,
                _ => ErrorCode::InvalidTimestamp,
            };
            Err(Rejection { code, message: format!("record {index} was refused: {fault}"), records: errors })
        }
    }
}

/// The same records under `codec`, at consecutive offsets.
fn rewrite(
    header: &BatchHeader,
    body: &[u8],
    codec: Codec,
    rules: &ValidationConfig,
) -> Result<Batch, Rejection> {
    if codec.compression != Compression::None {
        leave_core()?;
    }
    let mut builder = BatchBuilder::replacing(header, codec, None);
    let mut records = RecordCursor::new(*header, body);
    let mut offset = 0;
    while let Some(entry) = records.next_entry()? {
        builder.push_entry(entry, offset, |size| check_size(size, rules))?;
        offset += 1;
    }
    let batch = builder.finish();
    check_size(batch.header.size(), rules)?;
    Ok(batch)
}
