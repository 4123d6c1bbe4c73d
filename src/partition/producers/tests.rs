use super::snapshot::{SnapshotError, entries};
use super::*;
use crate::log::StateSnapshot;
use crate::wire::batch::{BatchBuilder, Compression};

const RETRY: Result<i64, ErrorCode> = Err(ErrorCode::NotEnoughReplicas);
const OLD_DUPLICATE: Result<i64, ErrorCode> = Err(ErrorCode::DuplicateSequenceNumber);
const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OutOfOrderSequenceNumber);

/// A log that holds only its end offset.
#[derive(Default)]
struct Partition {
    producers: ProducerStateManager,
    end: i64,
    now_ms: i64,
    earlier: EarlierBatches,
}

impl Partition {
    fn with_history() -> Self {
        Self { end: 100, ..Self::default() }
    }

    /// Produces `count` records with no timestamp, and returns the offset in the reply.
    fn produce(&mut self, id: i64, epoch: i16, sequence: i32, count: usize) -> Result<i64, ErrorCode> {
        let mut builder = BatchBuilder::new(Compression::None).producer(id, epoch, sequence);
        (0..count).for_each(|_| builder.push(-1, None, None));
        let mut batch = builder.finish();
        match self.producers.check(batch.view(), AppendOrigin::Client, self.earlier, self.end)? {
            ProducerCheck::Duplicate(written) => return Ok(written.base_offset()),
            ProducerCheck::DuplicateBefore(_) => return OLD_DUPLICATE,
            ProducerCheck::Append | ProducerCheck::NeedsVerification => {}
        }
        batch.stamp(self.end, 0);
        self.producers.record(&batch.header, Marker::read(batch.view()), self.now_ms);
        self.end = batch.header.next_offset();
        Ok(batch.header.base_offset)
    }

    fn restart(&mut self) {
        self.producers =
            ProducerStateManager::from_snapshot(&self.producers.to_snapshot().encode(&[]), self.now_ms)
                .unwrap();
    }
}

#[test]
fn a_batch_behind_a_refused_one_is_refused_alike() {
    let mut partition = Partition::with_history();
    partition.produce(7, 0, 0, 1).unwrap();
    let full = ErrorCode::KafkaStorageError;
    for (earlier, answer) in
        [(EarlierBatches::Rejected(full), Err(full)), (EarlierBatches::MaybeRejected, RETRY)]
    {
        partition.earlier = earlier;
        for (id, epoch) in [(7, 0), (7, 1), (8, 0)] {
            assert_eq!(partition.produce(id, epoch, 2, 1), answer);
        }
        assert_eq!(partition.produce(7, 0, 0, 1), Ok(100), "a duplicate is in the log all the same");
    }
    partition.earlier = EarlierBatches::Answered;
    assert_eq!(partition.produce(7, 0, 2, 1), OUT_OF_ORDER);
}

#[test]
fn the_last_five_batches_are_known_as_duplicates_even_after_a_restart() {
    let mut partition = Partition::default();
    for sequence in (0..12).step_by(2) {
        assert_eq!(partition.produce(7, 0, sequence, 2), Ok(sequence.into()));
    }
    partition.restart();
    for sequence in (2..12).step_by(2) {
        assert_eq!(partition.produce(7, 0, sequence, 2), Ok(sequence.into()));
    }
    assert_eq!(partition.produce(7, 0, 0, 2), OUT_OF_ORDER);
    assert_eq!(partition.end, 12);
}

#[test]
fn an_older_batch_is_a_duplicate_only_if_its_sequences_were_seen_in_this_epoch() {
    for first in [10, i32::MAX - 2] {
        let mut partition = Partition::with_history();
        let at = |distance| first.wrapping_add(distance) & i32::MAX;
        for distance in (0..14).step_by(2) {
            partition.produce(7, 0, at(distance), 2).unwrap();
        }
        assert_eq!([0, 2].map(|step| partition.produce(7, 0, at(step), 2)), [OLD_DUPLICATE; 2]);
        assert_eq!([-2, -1, 3, 15].map(|step| partition.produce(7, 0, at(step), 2)), [OUT_OF_ORDER; 4]);
        partition.produce(7, 1, 0, 1).unwrap();
        assert_eq!(partition.produce(7, 1, i32::MAX, 1), OUT_OF_ORDER);
    }
}

#[test]
fn a_gap_or_an_overlap_is_out_of_order() {
    let mut partition = Partition::default();
    partition.produce(7, 0, 0, 3).unwrap();
    for (sequence, count) in [(4, 1), (0, 2), (1, 2), (2, 2)] {
        assert_eq!(partition.produce(7, 0, sequence, count), OUT_OF_ORDER);
    }
    assert_eq!(partition.produce(7, 0, 3, 1), Ok(3));
}

#[test]
fn sequences_wrap_inside_and_between_batches() {
    let mut partition = Partition::with_history();
    assert_eq!(partition.produce(7, 0, i32::MAX - 2, 5), Ok(100));
    assert_eq!(partition.produce(7, 0, i32::MAX - 2, 5), Ok(100));
    assert_eq!(partition.produce(7, 0, 2, 1), Ok(105));
    assert_eq!(partition.produce(8, 0, i32::MAX, 1), Ok(106));
    assert_eq!(partition.produce(8, 0, 0, 1), Ok(107));
}

#[test]
fn a_new_epoch_starts_at_zero_and_shuts_out_the_old() {
    let mut partition = Partition::default();
    partition.produce(7, 0, 0, 1).unwrap();
    partition.produce(7, 0, 1, 1).unwrap();
    assert_eq!(partition.produce(7, 1, 2, 1), OUT_OF_ORDER);
    assert_eq!(partition.produce(7, 1, 0, 1), Ok(2));
    assert_eq!(partition.produce(7, 1, 1, 1), Ok(3));
    assert_eq!(partition.produce(7, 0, 1, 1), Err(ErrorCode::InvalidProducerEpoch));
}

#[test]
fn an_unknown_producer_may_start_anywhere_but_in_a_new_log_only_with_a_retry() {
    assert_eq!(Partition::with_history().produce(7, 3, 7, 1), Ok(100));
    let mut partition = Partition::default();
    assert_eq!(partition.produce(7, 0, 7, 1), RETRY);
    partition.earlier = EarlierBatches::Answered;
    assert_eq!(partition.produce(7, 0, 7, 1), Ok(0));
}

#[test]
fn batches_without_a_producer_leave_no_state() {
    let mut partition = Partition::default();
    assert_eq!(partition.produce(-1, -1, -1, 1), Ok(0));
    assert_eq!(partition.produce(-1, -1, -1, 1), Ok(1));
    assert_eq!(partition.producers, ProducerStateManager::default());
}

#[test]
fn expiry_follows_the_brokers_clock_across_restarts() {
    let mut partition = Partition { now_ms: 5_000, ..Partition::default() };
    partition.produce(7, 0, 0, 1).unwrap();
    partition.now_ms = 5_500;
    partition.produce(8, 0, 0, 1).unwrap();
    partition.now_ms = 5_900;
    partition.restart();
    partition.producers.expire(0, 5_999, 1_000);
    assert_eq!(partition.producers.active_producers()().last_offsets, [0, 1]);
    partition.producers.expire(0, 6_000, 1_000);
    assert_eq!(partition.producers.active_producers()().last_offsets, [1]);
    assert_eq!(partition.produce(7, 0, 9, 1), Ok(2));
}

#[test]
fn any_corruption_to_a_snapshot_is_noticed() {
    let mut partition = Partition::default();
    partition.produce(7, 0, 0, 1).unwrap();
    let snapshot = partition.producers.to_snapshot().encode(&[]);
    for position in 0..snapshot.len() {
        let mut damaged = snapshot.clone();
        damaged[position] ^= 1;
        assert!(entries(&damaged).is_err());
        assert!(entries(&snapshot[..position]).is_err());
    }
    assert_eq!(ProducerStateManager::from_snapshot(&[0; 10], 0), Err(SnapshotError::Version(0)));
}
