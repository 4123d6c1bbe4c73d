//! Inputs that are only keys and values, for the logs whose records the broker itself lays out.

use super::BETWEEN_BATCHES;
use crate::fuzz::Separator;
use crate::wire::batch::{BatchBuilder, Compression, Marker, batches};

const BETWEEN_RECORDS: Separator = Separator(b"<RE>");
/// A record without it has no value.
const BEFORE_VALUE: Separator = Separator(b"<VA>");

// A batch starts with one of these, and a byte for its producer.
const PLAIN: u8 = 0;
const TRANSACTIONAL: u8 = 1;
const COMMIT: u8 = 2;
const ABORT: u8 = 3;

/// Sound batches, at consecutive offsets.
pub fn from_records(input: &[u8]) -> Vec<u8> {
    let mut log = Vec::new();
    let mut offset = 0;
    for part in BETWEEN_BATCHES.split(input) {
        let Some((&[kind, producer], records)) = part.split_first_chunk() else { continue };
        let producer_id = producer.into();
        let builder = BatchBuilder::new(Compression::None);
        let marker = Marker { producer_id, producer_epoch: 0, coordinator_epoch: 0, commits: kind == COMMIT };
        let mut batch = match kind {
            COMMIT | ABORT => marker.to_batch(0),
            TRANSACTIONAL => fill(builder.transactional(producer_id, 0), records).finish(),
            _ => fill(builder, records).finish(),
        };
        batch.stamp(offset, 0);
        offset = batch.header.next_offset();
        log.extend_from_slice(&batch.to_bytes());
    }
    log
}

fn fill(mut builder: BatchBuilder, records: &[u8]) -> BatchBuilder {
    for record in BETWEEN_RECORDS.split(records) {
        match BEFORE_VALUE.split_once(record) {
            Some((key, value)) => builder.push(0, Some(key), Some(value)),
            None => builder.push(0, Some(record), None),
        }
    }
    builder
}

/// The inverse of [`from_records`], for plain batches.
pub fn to_records(log: &[u8]) -> Vec<u8> {
    BETWEEN_BATCHES.join(batches(log).map(|batch| {
        let mut records = batch.unwrap().records();
        let mut parts = Vec::new();
        while let Some(record) = records.next_record().unwrap() {
            parts.push(BEFORE_VALUE.join(record.key.into_iter().chain(record.value).map(Vec::from)));
        }
        [vec![PLAIN, 0], BETWEEN_RECORDS.join(parts)].concat()
    }))
}

/// The input of one plain batch, as a transaction that commits.
pub fn in_transaction(plain: &[u8]) -> Vec<u8> {
    BETWEEN_BATCHES.join([[&[TRANSACTIONAL][..], &plain[1..]].concat(), vec![COMMIT, plain[1]]])
}
