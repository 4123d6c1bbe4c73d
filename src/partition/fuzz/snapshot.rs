//! Fuzzes producer snapshots.

use std::ops::Range;

use super::{NOW, Rig, data, example};
use crate::fuzz::Parser;
use crate::log::StateSnapshot;
use crate::partition::producers::{AppendOrigin, EarlierBatches, ProducerCheck, ProducerStateManager};
use crate::wire::batch::Marker;

pub const SNAPSHOT: Parser = Parser { check, seeds };

const CRC: Range<usize> = 2..6;

/// Fills in a CRC that is zero.
pub fn seal(input: &[u8]) -> Vec<u8> {
    let mut snapshot = input.to_vec();
    if input.get(CRC) == Some(&[0; 4]) {
        snapshot[CRC].copy_from_slice(&crc32c::crc32c(&input[CRC.end..]).to_be_bytes());
    }
    snapshot
}

pub fn unseal(mut snapshot: Vec<u8>) -> Vec<u8> {
    snapshot[CRC].fill(0);
    snapshot
}

fn check(input: &[u8]) -> bool {
    let Ok(mut producers) = ProducerStateManager::from_snapshot(&seal(input), NOW) else { return false };
    let saved = producers.to_snapshot().encode(&[]);
    assert_eq!(ProducerStateManager::from_snapshot(&saved, NOW).unwrap().to_snapshot().encode(&[]), saved);

    if let Ok(ProducerCheck::Duplicate(first)) =
        producers.check(data(b"k", 0).view(), AppendOrigin::Client, EarlierBatches::Unknown, 9)
    {
        assert!(first.base_offset() <= first.last_offset);
    }
    producers.active_producers()();
    for producer in producers.describe() {
        let (producer_id, producer_epoch) = (producer.producer_id, producer.producer_epoch as i16);
        let abort = Marker { producer_id, producer_epoch, coordinator_epoch: 0, commits: false };
        producers.record(&abort.to_batch(NOW).header, Some(abort), NOW);
    }
    producers.forget_compacted(5);
    producers.expire(i64::MIN, NOW, 1);
    true
}

fn seeds() -> Vec<Vec<u8>> {
    let disk = example(false);
    vec![unseal(Rig::open(&disk).unwrap().state.producers.to_snapshot().encode(&[]))]
}
