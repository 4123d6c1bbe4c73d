use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records as oracle;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::decompression::MAX_DECOMPRESSED;
use super::validate::{BatchRecordError, RecordFault};
use super::*;
use crate::wire::ErrorCode;

const NOW: i64 = 1_700_000_000_000;
const RULES: ValidationConfig = ValidationConfig {
    produce_version: 13,
    max_message_bytes: 1 << 20,
    max_record_bytes: usize::MAX,
    compacted: false,
    timestamp_type: TimestampType::CreateTime,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: i64::MAX,
    codec: None,
};

/// A record's contents, as both codecs can give them.
#[derive(Debug, Clone, PartialEq)]
struct Plain {
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

fn any_records() -> impl Strategy<Value = Vec<Plain>> {
    let small = || vec(any::<u8>(), 0..20);
    let larger_than_a_block = (any::<u8>(), 30_000..70_000usize).prop_map(|(byte, len)| vec![byte; len]);
    let value = prop_oneof![12 => small(), 1 => larger_than_a_block];
    let headers = btree_map("[a-z]{0,4}", option::of(small()), 0..3);
    let record = (NOW - 99_999..NOW, option::of(small()), option::of(value), headers);
    let plain =
        |(timestamp, key, value, headers)| Plain { timestamp, key, value, headers: Vec::from_iter(headers) };
    vec(record.prop_map(plain), 1..10)
}

fn any_compression() -> impl Strategy<Value = Compression> {
    proptest::sample::select(&Compression::ALL[..])
}

fn oracle_encode(records: &[Plain], compression: Compression) -> Bytes {
    let header =
        |(key, value): (String, Option<Vec<u8>>)| (StrBytes::from_string(key), value.map(Bytes::from));
    let record = |(index, plain): (i32, Plain)| oracle::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: 7,
        producer_epoch: 1,
        timestamp_type: oracle::TimestampType::Creation,
        offset: index.into(),
        sequence: 40 + index,
        timestamp: plain.timestamp,
        key: plain.key.map(Bytes::from),
        value: plain.value.map(Bytes::from),
        headers: plain.headers.into_iter().map(header).collect(),
    };
    let records: Vec<_> = (0..).zip(records.to_vec()).map(record).collect();
    use oracle::Compression::{Gzip, Lz4, None, Snappy, Zstd};
    let compression = [None, Gzip, Snappy, Lz4, Zstd][compression as usize];
    let mut out = BytesMut::new();
    oracle::RecordBatchEncoder::encode(
        &mut out,
        &records,
        &oracle::RecordEncodeOptions { version: 2, compression },
    )
    .unwrap();
    out.freeze()
}

fn oracle_decode(batch: &Batch) -> Vec<Plain> {
    let header = |(key, value): (StrBytes, Option<Bytes>)| (key.to_string(), value.map(Vec::from));
    let plain = |record: oracle::Record| Plain {
        timestamp: record.timestamp,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        headers: record.headers.into_iter().map(header).collect(),
    };
    oracle::RecordBatchDecoder::decode(&mut batch.to_bytes())
        .unwrap()
        .records
        .into_iter()
        .map(plain)
        .collect()
}

fn decode(batch: BatchView<'_>) -> Result<Vec<Plain>, BatchError> {
    let mut records = batch.records();
    let mut plain = Vec::new();
    while let Some(record) = records.next_record()? {
        let headers =
            record.headers().map(|h| (String::from_utf8_lossy(h.key).into(), h.value.map(Vec::from)));
        plain.push(Plain {
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: headers.collect(),
        });
    }
    Ok(plain)
}

/// One record for each timestamp, with a key if the timestamp is even.
fn batch_at(timestamps: &[i64], compression: Compression) -> Batch {
    let mut builder = BatchBuilder::new(compression);
    for &timestamp in timestamps {
        builder.push(timestamp, (timestamp % 2 == 0).then_some(b"key"), Some(b"value"));
    }
    builder.finish()
}

/// The batch after `edit`, with its length and CRC made right again.
fn edited(batch: &Batch, edit: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut bytes = batch.to_bytes().to_vec();
    edit(&mut bytes);
    let length = bytes.len() as u32 - 12;
    let crc = crc32c::crc32c(&bytes[21..]);
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes.into()
}

fn with_body(batch: &Batch, compression: Compression, body: &[u8]) -> Bytes {
    edited(batch, |bytes| {
        bytes[22] = compression as u8;
        bytes.splice(BatchHeader::SIZE.., body.iter().copied());
    })
}

fn refusal(records: impl Into<Bytes>, rules: ValidationConfig) -> ErrorCode {
    validate(&records.into(), &rules, NOW).unwrap_err().code
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_record_reads_the_same_in_pieces(records in any_records(), compression in any_compression()) {
        fuzz::assert_long_records_read_alike(BatchView::parse(&oracle_encode(&records, compression)).unwrap());
    }

    #[test]
    fn reads_what_another_codec_writes(records in any_records(), compression in any_compression()) {
        let bytes = oracle_encode(&records, compression);
        let batch = BatchView::parse(&bytes).unwrap();
        prop_assert_eq!(batch.check_crc(), Ok(()));
        prop_assert_eq!(&batch.header.to_bytes()[..], &bytes[..BatchHeader::SIZE]);
        prop_assert_eq!(decode(batch), Ok(records));
    }

    #[test]
    fn recompression_keeps_records_and_producer(
        records in any_records(), from in any_compression(), to in any_compression(),
    ) {
        let sent = oracle_encode(&records, from);
        let rules = ValidationConfig { codec: Some(to.into()), ..RULES };
        let batch = validate(&sent, &rules, NOW).unwrap();
        let mut budget = CoreBudget::AMPLE;
        let on_core = budget.try_spend(from, sent.len(), || validate(&sent, &rules, NOW).unwrap_or_else(|_| batch.clone()));
        prop_assert_eq!(on_core.is_none(), rules.recompresses(from));
        prop_assert_eq!(batch.header.compression(), to);
        prop_assert_eq!((batch.header.producer_id, batch.header.base_sequence), (7, 40));
        prop_assert_eq!(oracle_decode(&batch), records);
    }

    #[test]
    fn damage_behind_a_good_crc_is_refused_or_readable(
        records in any_records(),
        compression in any_compression(),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..3),
    ) {
        let batch = validate(&oracle_encode(&records, compression), &RULES, NOW).unwrap();
        let sent = edited(&batch, |bytes| damage.iter().for_each(|(at, byte)| *at.get_mut(bytes) = *byte));
        if let Ok(batch) = validate(&sent, &RULES, NOW) {
            prop_assert_eq!(batch.view().check_crc(), Ok(()));
            prop_assert_eq!(decode(batch.view()).unwrap().len() as i64, batch.header.next_offset());
        }
    }

    #[test]
    fn varints_round_trip(value: i64, shift in 0..64) {
        let mut bytes = Vec::new();
        varint::write(&mut bytes, value >> shift);
        prop_assert_eq!(bytes.len(), varint::size(value >> shift));
        prop_assert_eq!(varint::read_i64(&mut &bytes[..]), Some(value >> shift));
    }
}

#[test]
fn a_good_batch_is_stored_as_sent_without_a_copy() {
    for compression in Compression::ALL {
        let sent = batch_at(&[2, 6, 4], compression).to_bytes();
        let mut batch = validate(&sent, &RULES, NOW).unwrap();
        assert_eq!(batch.to_bytes(), sent);
        assert_eq!(batch.body.as_ptr(), sent[BatchHeader::SIZE..].as_ptr());
        batch.stamp(1_000, 3);
        assert_eq!((batch.view().check_crc(), batch.header.last_offset()), (Ok(()), 1_002));
    }
}

#[test]
fn faults_in_framing_get_kafkas_codes() {
    let good = batch_at(&[2, 4], Compression::None).to_bytes().to_vec();
    let with = |position: usize, byte| [&good[..position], &[byte], &good[position + 1..]].concat();
    assert_eq!(refusal(Vec::new(), RULES), ErrorCode::InvalidRecord);
    assert_eq!(refusal(good[..good.len() - 1].to_vec(), RULES), ErrorCode::InvalidRecord);
    assert_eq!(refusal(good.repeat(2), RULES), ErrorCode::InvalidRecord);
    assert_eq!(refusal(with(7, 5), RULES), ErrorCode::InvalidRecord, "base offset");
    assert_eq!(refusal(with(11, 3), RULES), ErrorCode::CorruptMessage, "length");
    assert_eq!(refusal(with(16, 1), RULES), ErrorCode::InvalidRecord, "old magic");
    assert_eq!(refusal(with(16, 3), RULES), ErrorCode::CorruptMessage, "unknown magic");
    assert_eq!(refusal(with(70, 0xff), RULES), ErrorCode::CorruptMessage, "CRC");
    assert_eq!(validate(&[&good, &good[..30]].concat().into(), &RULES, NOW).unwrap().to_bytes(), good);
}

#[test]
fn faults_behind_a_good_crc_are_invalid_records() {
    let faults: [fn(&mut Vec<u8>); 8] = [
        |bytes| bytes[22] |= 0x20,                   // a control batch
        |bytes| bytes[26] = 5,                       // more offsets than records
        |bytes| (bytes[26], bytes[60]) = (2, 3),     // a record is missing
        |bytes| (bytes[26], bytes[60]) = (0, 1),     // a record too many
        |bytes| bytes[43..51].fill(0),               // a producer with no sequence
        |bytes| bytes[61] += 2,                      // a record longer than its fields
        |bytes| *bytes.last_mut().unwrap() = 1,      // a negative count of headers
        |bytes| bytes[22] = Compression::Gzip as u8, // not what the codec writes
    ];
    for fault in faults {
        assert_eq!(
            refusal(edited(&batch_at(&[2, 4], Compression::None), fault), RULES),
            ErrorCode::InvalidRecord
        );
    }
}

#[test]
fn zstd_needs_produce_version_7() {
    let sent = batch_at(&[2], Compression::Zstd).to_bytes();
    assert!(validate(&sent, &ValidationConfig { produce_version: 7, ..RULES }, NOW).is_ok());
    assert_eq!(
        refusal(sent, ValidationConfig { produce_version: 6, ..RULES }),
        ErrorCode::UnsupportedCompressionType
    );
}

#[test]
fn the_size_limit_holds_before_and_after_recompression() {
    let sent = batch_at(&[2; 200], Compression::Gzip).to_bytes();
    let exact = ValidationConfig { max_message_bytes: sent.len(), ..RULES };
    assert!(validate(&sent, &exact, NOW).is_ok());
    assert_eq!(
        refusal(sent.clone(), ValidationConfig { max_message_bytes: sent.len() - 1, ..RULES }),
        ErrorCode::MessageTooLarge
    );
    assert_eq!(
        refusal(sent, ValidationConfig { codec: Some(Codec::default()), ..exact }),
        ErrorCode::MessageTooLarge
    );
}

#[test]
fn each_bad_record_is_named_and_a_bad_timestamp_decides_the_code() {
    let rules = ValidationConfig {
        compacted: true,
        timestamp_before_max_ms: 10,
        timestamp_after_max_ms: 20,
        ..RULES
    };
    let reject =
        |times: &[i64]| validate(&batch_at(times, Compression::Lz4).to_bytes(), &rules, NOW).unwrap_err();
    let no_key = BatchRecordError { index: 1, fault: RecordFault::NoKey };
    let keyless = reject(&[NOW - 10, NOW + 1, NOW + 20]);
    assert_eq!((keyless.code, keyless.records), (ErrorCode::InvalidRecord, vec![no_key]));
    let late = reject(&[NOW, NOW + 1, NOW + 22, NOW - 12]);
    assert_eq!(late.code, ErrorCode::InvalidTimestamp);
    assert_eq!(late.records.iter().map(|error| error.index).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(
        validate(
            &batch_at(&[-1], Compression::None).to_bytes(),
            &ValidationConfig { compacted: false, ..rules },
            NOW
        )
        .is_ok()
    );
}

#[test]
fn the_max_timestamp_comes_from_the_records() {
    for compression in Compression::ALL {
        let good = batch_at(&[2, 6, 4], compression);
        let unset = edited(&good, |bytes| bytes[35..43].fill(0xff));
        assert_eq!(validate(&unset, &RULES, NOW), Ok(good));
    }
}

#[test]
fn append_time_is_the_brokers_to_set() {
    let rules = ValidationConfig {
        timestamp_type: TimestampType::LogAppendTime,
        timestamp_before_max_ms: 0,
        ..RULES
    };
    let batch = validate(&batch_at(&[2, 4], Compression::Snappy).to_bytes(), &rules, NOW).unwrap();
    assert_eq!((batch.view().check_crc(), batch.header.log_append_time()), (Ok(()), Some(NOW)));
    assert!(decode(batch.view()).unwrap().iter().all(|record| record.timestamp == NOW));
    assert_eq!(refusal(batch.to_bytes(), rules), ErrorCode::InvalidTimestamp);
}

#[test]
fn wrong_offset_deltas_are_renumbered() {
    let good = batch_at(&[2, 4], Compression::None);
    assert_eq!(validate(&edited(&good, |bytes| bytes[64] = 8), &RULES, NOW), Ok(good));
}

#[test]
fn snappy_is_read_raw_and_written_with_javas_header() {
    let plain = batch_at(&[2, 4], Compression::None);
    let raw =
        with_body(&plain, Compression::Snappy, &snap::raw::Encoder::new().compress_vec(&plain.body).unwrap());
    assert_eq!(decode(BatchView::parse(&raw).unwrap()), decode(plain.view()));
    assert!(batch_at(&[2], Compression::Snappy).body.starts_with(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"));
}

#[test]
fn decompression_is_capped() {
    let plain = batch_at(&[2], Compression::None);
    let read = |bytes: Bytes| decode(BatchView::parse(&bytes).unwrap());
    let claims_4_gib = with_body(&plain, Compression::Snappy, &[0xff, 0xff, 0xff, 0xff, 0x0f, 0]);
    assert_eq!(read(claims_4_gib), Err(BatchError::Decompression(Compression::Snappy)));

    // One frame for each record, of 1 MiB each.
    let mut builder = BatchBuilder::new(Compression::Zstd);
    builder.push(2, None, Some(&vec![0; 1 << 20]));
    let mut bomb = builder.finish();
    assert_eq!(
        refusal(bomb.to_bytes(), ValidationConfig { max_record_bytes: 1 << 20, ..RULES }),
        ErrorCode::InvalidRecord
    );
    bomb.header.record_count = (MAX_DECOMPRESSED >> 20) as i32;
    bomb.header.last_offset_delta = bomb.header.record_count - 1;
    let sent = with_body(&bomb, Compression::Zstd, &bomb.body.repeat(MAX_DECOMPRESSED >> 20));
    assert_eq!(refusal(sent, RULES), ErrorCode::MessageTooLarge);
}

/// A plain batch of a long record of zeros, and a short one.
fn with_long_record(size: usize) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(2, Some(b"long"), Some(&vec![0; size]));
    builder.push(4, Some(b"short"), None);
    builder.finish()
}

/// The window is declared as by an encoder that does not know how much is to come.
fn zstd_with_window(plain: &Batch, window_log: u8) -> Bytes {
    let mut frame = zstd::stream::encode_all(&plain.body[..], 1).unwrap();
    frame[5] = (window_log - 10) << 3;
    with_body(plain, Compression::Zstd, &frame)
}

#[test]
fn a_record_too_long_to_hold_is_checked_found_and_recompressed() {
    let plain = with_long_record(1_100_000);
    let as_codec = |compression: Compression| ValidationConfig {
        codec: Some(compression.into()),
        max_message_bytes: 2 << 20,
        ..RULES
    };
    for compression in &Compression::ALL[1..] {
        let batch = validate(&plain.to_bytes(), &as_codec(*compression), NOW).unwrap();
        assert_eq!(batch.view().records().next_record(), Err(BatchError::RecordSize(1 << 20)));
        assert_eq!(batch.view().first_at_or_after(3, 0), Ok(Some(TimedOffset { offset: 1, timestamp: 4 })));
        assert!(validate(&batch.to_bytes(), &as_codec(Compression::None), NOW) == Ok(plain.clone()));
        let too_small = ValidationConfig { max_message_bytes: 100_000, ..as_codec(Compression::None) };
        assert_eq!(refusal(batch.to_bytes(), too_small), ErrorCode::MessageTooLarge);
    }
    let mut damaged = plain.body.to_vec();
    let header_count = damaged.iter().rposition(|&byte| byte == b'g').unwrap() + 4 + 1_100_000 + 1;
    damaged[header_count] = 2;
    let damaged = with_body(&plain, Compression::Zstd, &zstd::bulk::compress(&damaged, 1).unwrap());
    assert_eq!(refusal(damaged, RULES), ErrorCode::InvalidRecord);
}

#[test]
fn only_batches_that_expand_very_far_or_need_a_large_buffer_are_heavy() {
    let small = with_long_record(1_500_000);
    let large = with_long_record(9 << 20);
    let snappy = |plain: &Batch| {
        with_body(plain, Compression::Snappy, &snap::raw::Encoder::new().compress_vec(&plain.body).unwrap())
    };
    for (sent, is_heavy) in [
        (zstd_with_window(&small, 21), false),
        (zstd_with_window(&small, 27), false),
        (snappy(&small), false),
        (zstd_with_window(&large, 21), true),
        (zstd_with_window(&large, 27), true),
        (snappy(&large), true),
    ] {
        assert_eq!(
            unless_heavy(|| validate(&sent, &RULES, NOW).unwrap_or_else(|_| small.clone())).is_none(),
            is_heavy
        );
        assert_eq!(validate(&sent, &RULES, NOW).unwrap().to_bytes(), sent);
    }
    assert_eq!(refusal(zstd_with_window(&small, 28), RULES), ErrorCode::InvalidRecord);
}

#[test]
fn a_core_checks_compressed_batches_until_its_budget_is_spent() {
    for compression in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let of_size = |bytes: usize| {
            let mut builder = BatchBuilder::new(compression);
            builder.push(NOW, None, Some(&vec![0; bytes]));
            builder.finish().to_bytes()
        };
        let check = |budget: &mut CoreBudget, sent: &Bytes| {
            budget.try_spend(compression, sent.len(), || validate(sent, &RULES, NOW).is_ok())
        };
        let small = of_size(10_000);
        let mut budget = CoreBudget::AMPLE;
        let checked =
            std::iter::from_fn(|| check(&mut budget, &small)).take(1000).filter(|&is_ok| is_ok).count();
        assert!((30..250).contains(&checked), "{compression}: {checked}");
        assert_eq!(check(&mut { CoreBudget::AMPLE }, &of_size(3 << 20)), None, "{compression}");
        let whole = batch_at(&[NOW], compression);
        let mut budget = CoreBudget::AMPLE;
        assert_eq!(
            check(&mut budget, &with_body(&whole, compression, &whole.body[..whole.body.len() - 1])),
            None
        );
        assert_eq!(check(&mut budget, &small), None, "a broken batch ends the budget");
        assert!(validate(&small, &RULES, NOW).is_ok(), "giving up leaves the thread's decoder usable");
    }
}

#[test]
fn a_compressed_batch_that_is_cut_short_is_refused() {
    for compression in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let whole = batch_at(&[NOW, NOW], compression);
        for len in 1..whole.body.len() {
            let cut = with_body(&whole, compression, &whole.body[..len]);
            assert_eq!(refusal(cut, RULES), ErrorCode::InvalidRecord, "{compression} at {len}");
        }
    }
}

#[test]
fn a_window_that_consumers_refuse_cannot_hide_behind_another_frame() {
    // A small frame would declare its size, and no window.
    let plain = with_long_record(1_500_000);
    let frame = |part: &[u8], window_log: u8| {
        let mut frame = zstd::stream::encode_all(part, 1).unwrap();
        frame[5] = (window_log - 10) << 3;
        frame
    };
    let sent = |window_log: u8| {
        let frames = [frame(&plain.body[..750_000], 24), frame(&plain.body[750_000..], window_log)];
        with_body(&plain, Compression::Zstd, &frames.concat())
    };
    assert_eq!(validate(&sent(27), &RULES, NOW).unwrap().to_bytes(), sent(27));
    assert_eq!(refusal(sent(28), RULES), ErrorCode::InvalidRecord);
}

#[test]
fn a_search_by_time_looks_at_each_record() {
    let mut batch = batch_at(&[2, 8, 4, 8, 6], Compression::Gzip);
    batch.stamp(10, 0);
    let find = |timestamp, from| batch.view().first_at_or_after(timestamp, from).unwrap();
    assert_eq!(find(3, 0), Some(TimedOffset { offset: 11, timestamp: 8 }));
    assert_eq!(find(3, 12), Some(TimedOffset { offset: 12, timestamp: 4 }));
    assert_eq!(find(batch.header.max_timestamp, 0), Some(TimedOffset { offset: 11, timestamp: 8 }));
    assert_eq!(find(9, 0), None);
}

#[test]
fn iteration_ends_at_a_partial_batch() {
    let bytes = batch_at(&[2], Compression::None).to_bytes().repeat(3);
    let errors: Vec<_> = batches(&bytes[..bytes.len() - 1]).map(Result::err).collect();
    assert_eq!(errors, [None, None, Some(BatchError::Truncated)]);
}
