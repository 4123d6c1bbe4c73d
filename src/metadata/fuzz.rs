//! Fuzzes the metadata log's records, and their replay.

use bytes::Bytes;

use super::records::{self, ConfigEntry, TopicConfigsRecord};
use super::{Image, Record};
use crate::fuzz::{Parser, Separator};
use crate::wire::{Decoder, Encoder, Field, Format, Uuid};

/// Each record is a byte for its type, a byte for its version, and its body.
pub const RECORDS: Parser = Parser { check, seeds };

const BETWEEN_RECORDS: Separator = Separator(b"<RE>");
const FLEXIBLE: Format = Format { version: 0, flexible: true };

fn check(input: &[u8]) -> bool {
    let mut image = Image::default();
    let mut is_valid = true;
    for part in BETWEEN_RECORDS.split(input) {
        let Some(record) = decode(part) else {
            is_valid = false;
            continue;
        };
        assert_eq!(Vec::from_iter(records::decode(records::encode([record.clone()]))), [Ok(record.clone())]);
        let before = image.clone();
        if image.replay(&record).is_err() {
            assert_eq!(image, before);
        }
    }
    assert_survives_a_snapshot(&image);
    is_valid
}

pub fn assert_survives_a_snapshot(image: &Image) {
    let snapshot = records::encode(image.snapshot());
    let mut restored = Image::default();
    restored.replay_encoded(snapshot.clone()).expect("a snapshot can be read back");
    assert_eq!(records::encode(restored.snapshot()), snapshot);
}

fn decode(part: &[u8]) -> Option<Record> {
    let (&[kind, version], body) = part.split_first_chunk()?;
    let mut envelope = Encoder::default();
    envelope.put(&[0, kind, 0, version]);
    Bytes::copy_from_slice(body).write(&mut envelope, FLEXIBLE);
    envelope.put(&[0]);
    records::decode(envelope.into_bytes()).next()?.ok()
}

fn to_part(record: Record) -> Vec<u8> {
    let mut envelope = Decoder::new(records::encode([record]));
    let [_, kind, _, version] = envelope.array().unwrap();
    [&[kind, version][..], &Bytes::read(&mut envelope, FLEXIBLE).unwrap()].concat()
}

/// A topic, and then one record of every type.
pub fn examples() -> Vec<Record> {
    let topic_id = Uuid::from_bytes([1; 16]);
    let configs = vec![ConfigEntry { name: "retention.ms".into(), value: "5".into() }];
    let mut image = Image::default().with_topic("a.b", topic_id, 2);
    image.replay(&Record::TopicConfigs(TopicConfigsRecord { topic_id, configs })).unwrap();
    // A run of ones is a valid body of any type, so a new type needs no line here.
    let every_type = (0..=u8::MAX).filter_map(|kind| decode(&[&[kind, 0][..], &[1; 256]].concat()));
    image.snapshot().chain(every_type).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::from_iter(examples().into_iter().map(to_part));
    seeds.push(BETWEEN_RECORDS.join(seeds.clone()));
    seeds
}
