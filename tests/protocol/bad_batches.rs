//! A bad batch gets Kafka's error code, appends nothing, and leaves the connection usable.

use bytes::BufMut;

use crate::support::*;

#[track_caller]
fn assert_refused(expected: ResponseError, batches: impl IntoIterator<Item = Vec<u8>>) {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let outcomes: Vec<_> =
        batches.into_iter().map(|bytes| outcome(client.produce_bytes(&topic, 0, bytes).error_code)).collect();
    assert_eq!(outcomes, vec![Err(expected); outcomes.len()]);
    assert_eq!(client.produce(&topic, 0, &Batch::of(["good"])), Ok(0));
    assert_eq!(client.values(&topic, 0), ["good"]);
}

fn good() -> Batch {
    Batch::of(["one", "two", "three"])
}

fn in_every_codec(batch: Batch) -> [Vec<u8>; 5] {
    CODECS.map(|codec| batch.clone().compressed(codec).encode())
}

fn edited(batch: Batch, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = batch.encode();
    edit(&mut bytes);
    bytes
}

#[test]
fn a_wrong_checksum() {
    let flip_a_bit = |codec| edited(good().compressed(codec), |bytes| bytes[Batch::HEADER_BYTES + 8] ^= 1);
    assert_refused(CorruptMessage, CODECS.map(flip_a_bit));
}

#[test]
fn no_whole_batch() {
    let cut_to = |length| edited(good(), |bytes| bytes.truncate(length));
    assert_refused(InvalidRecord, [0, 5, Batch::HEADER_BYTES, good().encode().len() - 1].map(cut_to));
}

#[test]
fn two_batches_for_one_partition() {
    assert_refused(InvalidRecord, [good().encode().repeat(2)]);
}

#[test]
fn no_records() {
    assert_refused(InvalidRecord, in_every_codec(Batch::new([])));
}

#[test]
fn a_count_that_disagrees_with_the_offsets() {
    let with_count = |record_count| Batch { record_count, ..good() }.encode();
    assert_refused(InvalidRecord, [-1, 0, 2, 4, i32::MAX].map(with_count));
}

#[test]
fn fewer_records_than_the_header_says() {
    assert_refused(InvalidRecord, in_every_codec(Batch { record_count: 4, last_offset_delta: 3, ..good() }));
}

#[test]
fn more_records_than_the_header_says() {
    assert_refused(InvalidRecord, in_every_codec(Batch { record_count: 2, last_offset_delta: 1, ..good() }));
}

#[test]
fn a_record_whose_length_is_wrong() {
    let with_length = |varint| reseal(edited(good(), |bytes| bytes[Batch::HEADER_BYTES] = varint));
    assert_refused(InvalidRecord, [0x02, 0x7e].map(with_length));
}

#[test]
fn a_base_offset_other_than_zero() {
    assert_refused(InvalidRecord, in_every_codec(Batch { base_offset: 7, ..good() }));
}

#[test]
fn a_control_batch() {
    assert_refused(InvalidRecord, in_every_codec(Batch { flags: Batch::CONTROL, ..good() }));
}

#[test]
fn a_producer_id_with_no_sequence() {
    assert_refused(InvalidRecord, [good().sent_by(Producer { id: 1, epoch: 0 }, -1).encode()]);
}

/// sarama sends these when it is configured for an old broker.
#[test]
fn message_sets_in_the_old_formats() {
    let message = |magic: u8| {
        let mut body = vec![magic, 0];
        if magic == 1 {
            body.put_i64(now_ms());
        }
        body.put_i32(-1);
        body.put_i32(100);
        body.put_bytes(b'x', 100);
        let mut checksum = flate2::Crc::new();
        checksum.update(&body);

        let mut message = vec![0; 8];
        message.put_u32(4 + body.len() as u32);
        message.put_u32(checksum.sum());
        [message, body].concat()
    };
    assert_refused(InvalidRecord, [message(0), message(1), message(1).repeat(2)]);
}

/// Kafka's code depends on which library throws, so only the refusal is checked.
#[test]
fn bytes_that_do_not_decompress_and_unknown_codecs() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for codec in 1..8 {
        let bytes = reseal(edited(good(), |bytes| bytes[Batch::ATTRIBUTES_AT + 1] = codec));
        assert_ne!(outcome(client.produce_bytes(&topic, 0, bytes).error_code), Ok(()), "codec {codec}");
    }
    assert_eq!(client.bounds(&topic, 0), (0, 0));
}

#[test]
fn a_length_shorter_than_a_header() {
    let with_length =
        |length: i32| edited(good(), |bytes| bytes[8..12].copy_from_slice(&length.to_be_bytes()));
    assert_refused(CorruptMessage, [-1, 0, 10].map(with_length));
}

#[test]
fn an_unknown_magic() {
    assert_refused(CorruptMessage, [edited(good(), |bytes| bytes[Batch::MAGIC_AT] = 3)]);
}
