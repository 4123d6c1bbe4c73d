//! Fuzzes record batches, as producers send them and as logs hold them.

pub mod records;

use std::hash::{Hash, Hasher};

use bytes::Bytes;
use siphasher::sip::SipHasher13;

use super::compression::Compressor;
use super::header::{CHECKED_FROM, PREFIX_SIZE};
use super::{
    Batch, BatchBuilder, BatchError, BatchHeader, BatchView, Codec, Compression, Marker, Piece, Record,
    TimestampType, ValidationConfig, batches, validate,
};
use crate::fuzz::{Parser, Separator};

/// A byte that picks the topic's settings, then batches.
pub const PRODUCED: Parser = Parser { check: produced, seeds: produced_seeds };
/// A byte that picks a codec, then a plain batch. This gets any records through every codec.
pub const COMPRESSED: Parser = Parser { check: compressed, seeds: compressed_seeds };
pub const STORED: Parser = Parser { check: stored, seeds: stored_seeds };

const BETWEEN_BATCHES: Separator = Separator(b"<BA>");
const LENGTH: std::ops::Range<usize> = PREFIX_SIZE - 4..PREFIX_SIZE;
const CRC: std::ops::Range<usize> = CHECKED_FROM - 4..CHECKED_FROM;
const NOW: i64 = 1_700_000_000_000;
const MAX_RECORD_BYTES: usize = 128 << 10;

/// Lays an input's batches end to end, and fills in each length and CRC that is zero.
pub fn seal(input: &[u8]) -> Vec<u8> {
    let seal = |part: &[u8]| {
        let mut batch = part.to_vec();
        if part.len() >= BatchHeader::SIZE {
            let length = (part.len() - PREFIX_SIZE) as u32;
            let crc = crc32c::crc32c(&part[CHECKED_FROM..]);
            for (field, value) in [(LENGTH, length), (CRC, crc)] {
                if batch[field.clone()] == [0; 4] {
                    batch[field].copy_from_slice(&value.to_be_bytes());
                }
            }
        }
        batch
    };
    BETWEEN_BATCHES.split(input).into_iter().map(seal).collect::<Vec<_>>().concat()
}

/// The input that [`seal`] turns into these batches.
pub fn unseal(sealed: &[u8]) -> Vec<u8> {
    BETWEEN_BATCHES.join(batches(sealed).map(Result::unwrap).map(|batch| {
        let mut bytes = [&batch.header.to_bytes()[..], batch.body].concat();
        bytes[LENGTH].fill(0);
        bytes[CRC].fill(0);
        bytes
    }))
}

fn rules(choice: u8) -> ValidationConfig {
    let bit = |number: u8| choice >> number & 1 == 1;
    let skew_ms = if bit(3) { 1000 } else { i64::MAX };
    ValidationConfig {
        codec: Compression::ALL.get(usize::from(choice & 7)).copied().map(quickest),
        timestamp_before_max_ms: skew_ms,
        timestamp_after_max_ms: skew_ms,
        timestamp_type: if bit(4) { TimestampType::LogAppendTime } else { TimestampType::CreateTime },
        compacted: bit(5),
        produce_version: if bit(6) { 3 } else { 13 },
        max_message_bytes: if bit(7) { 256 } else { 64 << 10 },
        max_record_bytes: MAX_RECORD_BYTES,
    }
}

/// The choice of a topic that keeps the producer's codec, and allows all else.
const LENIENT: u8 = 7;

fn quickest(compression: Compression) -> Codec {
    Codec { compression, level: Some(1) }
}

fn produced(input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    let sent = Bytes::from(seal(input));
    let rules = rules(choice);
    let Ok(batch) = validate(&sent, &rules, NOW) else { return false };
    let sent = BatchView::parse(&sent).unwrap();
    let bytes = batch.to_bytes();
    let kept = BatchView::parse(&bytes).unwrap();
    assert_eq!((kept.header, kept.check_crc()), (batch.header, Ok(())));
    assert!(bytes.len() <= rules.max_message_bytes);
    assert!(!kept.header.is_control() && kept.header.delete_horizon().is_none());
    assert_eq!(kept.header.timestamp_type(), rules.timestamp_type);
    let compression = rules.codec.map_or(sent.header.compression(), |codec| codec.compression);
    assert_eq!(kept.header.compression(), compression);
    assert_keeps_records(sent, kept, &rules);
    true
}

fn assert_keeps_records(mut sent: BatchView<'_>, kept: BatchView<'_>, rules: &ValidationConfig) {
    sent.header.set_timestamp_type(TimestampType::CreateTime);
    let mut theirs = sent.records();
    let mut ours = kept.records();
    let mut max_timestamp = -1;
    for offset in 0..kept.header.next_offset() {
        let sent = theirs.next_record().unwrap().unwrap();
        let record = ours.next_record().unwrap().unwrap();
        let timestamp = if rules.timestamp_type == TimestampType::CreateTime { sent.timestamp } else { NOW };
        assert_eq!(record, Record { offset, timestamp, ..sent });
        assert!(record.key.is_some() || !rules.compacted);
        max_timestamp = max_timestamp.max(timestamp);
    }
    assert_eq!((theirs.next_record(), ours.next_record()), (Ok(None), Ok(None)));
    assert_eq!(kept.header.max_timestamp, max_timestamp);
}

/// Compression changes neither whether a batch is accepted, nor its records.
fn compressed(input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    let sealed = seal(input);
    let (Ok(plain), Some(compression)) = (BatchView::parse(&sealed), Compression::from_id(choice)) else {
        return false;
    };
    let rules = ValidationConfig { max_message_bytes: usize::MAX, ..rules(LENIENT) };
    assert_long_records_read_alike(pack(plain, compression).view());
    let [plain, packed] = [Compression::None, compression]
        .map(|compression| validate(&pack(plain, compression).to_bytes(), &rules, NOW).ok());
    assert_eq!(plain.is_some(), packed.is_some());
    plain
        .zip(packed)
        .map(|(plain, packed)| assert_keeps_records(plain.view(), packed.view(), &rules))
        .is_some()
}

/// Takes the body for plain records, whatever the header says.
fn pack(BatchView { mut header, body }: BatchView<'_>, compression: Compression) -> Batch {
    let body = Compressor::new(quickest(compression)).map_or(body.to_vec(), |mut compressor| {
        compressor.write(body);
        compressor.finish()
    });
    header.set_compression(compression);
    header.body_len = body.len() as u32;
    header.crc = header.checksum(&body);
    Batch { header, body: body.into() }
}

fn stored(input: &[u8]) -> bool {
    let sealed = seal(input);
    let mut position = 0;
    batches(&sealed).all(|batch| {
        let Ok(batch) = batch else { return false };
        assert_eq!(batch.header.to_bytes(), sealed[position..][..BatchHeader::SIZE]);
        assert!(batch.header.next_offset() > batch.header.base_offset && batch.header.last_sequence() >= -1);
        position += batch.header.size();
        if let Some(marker) = Marker::read(batch) {
            assert_eq!(Marker::read(marker.to_batch(NOW).view()), Some(marker));
        }
        assert_long_records_read_alike(batch);
        read_records(batch).is_ok() && batch.check_crc().is_ok()
    })
}

/// Reading every record in pieces accepts the same batches as holding each, and finds and copies the same.
pub(super) fn assert_long_records_read_alike(batch: BatchView<'_>) {
    let read = |batch: BatchView<'_>, held| {
        let mut records = batch.records().up_to(MAX_RECORD_BYTES).holding(held);
        let mut hasher = SipHasher13::new();
        while let Some(entry) = records.next_entry().ok()? {
            let outline = entry.read(|piece| match piece {
                Piece::Size(field, size) => (field as u8, size).hash(&mut hasher),
                Piece::Bytes(_, bytes) => hasher.write(bytes),
            });
            outline.map(|it| (it.offset, it.timestamp, it.key_size, it.value_size)).ok()?.hash(&mut hasher);
        }
        Some(hasher.finish())
    };
    // Fewer records than the most that could be, so that an input takes no more than a moment.
    if batch.header.record_count > 10_000 {
        return;
    }
    let contents = read(batch, usize::MAX);
    assert_eq!(read(batch, 0), contents);
    if contents.is_some() {
        let mut builder = BatchBuilder::replacing(&batch.header, quickest(Compression::Zstd), None);
        let mut records = batch.records().holding(0);
        while let Some(entry) = records.next_entry().unwrap() {
            let offset = entry.place().offset;
            builder.push_entry(entry, offset, |_| Ok::<_, BatchError>(())).unwrap();
        }
        // A copy's timestamps may take a few bytes more, and so cross the limit on a record's size.
        assert!(read(builder.finish().view(), usize::MAX).is_none_or(|copy| Some(copy) == contents));
    }
}

fn read_records(batch: BatchView<'_>) -> Result<(), BatchError> {
    let header = batch.header;
    let mut records = batch.records().up_to(MAX_RECORD_BYTES);
    let mut count = 0;
    let mut first_newest = None;
    while let Some(record) = records.next_record()? {
        let header_bytes = record.headers().map(|it| 2 + it.key.len() + it.value.map_or(0, <[u8]>::len));
        assert!(header_bytes.sum::<usize>() < record.headers.len());
        if record.timestamp >= header.max_timestamp && record.offset >= 0 {
            first_newest.get_or_insert(record.offset);
        }
        count += 1;
    }
    assert_eq!(count, header.record_count);
    assert_eq!(batch.first_at_or_after(header.max_timestamp, 0)?.map(|found| found.offset), first_newest);
    Ok(())
}

fn example(compression: Compression) -> Batch {
    let mut builder = BatchBuilder::new(compression).producer(7, 1, 40);
    builder.push(NOW, Some(b"key"), Some(&b"value ".repeat(5)));
    builder.push(NOW + 5, Some(b""), None);
    // One header, named h, whose value is null.
    let headers = &[2, 2, b'h', 1];
    builder.push_record(&Record { offset: 2, timestamp: -1, key: Some(b"k"), value: Some(b"v"), headers });
    builder.finish()
}

fn produced_seeds() -> Vec<Vec<u8>> {
    let mut sent = Vec::from(Compression::ALL.map(|compression| unseal(&example(compression).to_bytes())));
    // librdkafka's snappy has no framing.
    let header = &sent[Compression::Snappy as usize][..BatchHeader::SIZE];
    let block = snap::raw::Encoder::new().compress_vec(&example(Compression::None).body).unwrap();
    sent.push([header, &block].concat());
    // zstd's highest levels declare a window of 128 MiB.
    let mut wide = sent[Compression::Zstd as usize].clone();
    wide[BatchHeader::SIZE + 5] = 17 << 3;
    sent.push(wide);
    let choices = [LENIENT, 0, 1, 2, 3, 4, 0b11_1111];
    sent.iter().flat_map(|batch| choices.map(|choice| [&[choice][..], batch].concat())).collect()
}

fn compressed_seeds() -> Vec<Vec<u8>> {
    let plain = unseal(&example(Compression::None).to_bytes());
    Compression::ALL.map(|compression| [&[compression as u8][..], &plain].concat()).into()
}

fn stored_seeds() -> Vec<Vec<u8>> {
    let mut marker =
        Marker { producer_id: 7, producer_epoch: 1, coordinator_epoch: 3, commits: true }.to_batch(NOW);
    marker.stamp(3, 0);
    let log = |compression| unseal(&[example(compression).to_bytes(), marker.to_bytes()].concat());
    Compression::ALL.map(log).into()
}
