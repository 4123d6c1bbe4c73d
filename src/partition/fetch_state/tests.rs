//! A follower against a leader's log, with the disk's work done on the spot.

use std::sync::Arc;

use super::*;
use crate::log::{AppendError, Flush, LogConfig, LogDirs, LogRead, PartitionName};
use crate::partition::producers::{AppendOrigin, EarlierBatches, ProducerCheck};
use crate::partition::{FetchClient, ProducerStateLoader, ReadResult};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::Uuid;
use crate::wire::batch::{Batch, BatchBuilder, Compression};

pub(super) const EPOCH: i32 = 9;

/// Two records, from `offset` on.
pub(super) fn batch(offset: i64, epoch: i32) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None);
    (0..2).for_each(|_| builder.push(0, None, Some(b"value")));
    let mut batch = builder.finish();
    (batch.header.producer_id, batch.header.producer_epoch) = (1, 0);
    batch.header.base_sequence = offset as i32;
    batch.header.crc = batch.header.checksum(&batch.body);
    batch.stamp(offset, epoch);
    batch
}

/// A replica whose batches have these offsets and epochs.
fn replica(batches: &[(i64, i32)]) -> Replica {
    let (disk, id): (Arc<dyn Disk>, _) = (SimDisk::new(0), Uuid::from_random(1, 1));
    let dirs = LogDirs::open(&disk, &["/data".into()], &[], "/data".as_ref(), 1, None, || id).unwrap().dirs;
    let (name, config) =
        (PartitionName { topic: "t".into(), index: 0 }, LogConfig::of(&Default::default(), 0));
    let log = dirs[0].open_log(&name, id, config, &mut ProducerStateLoader::new(0), 0).unwrap();
    let mut replica = Replica::new(log, Default::default(), 0);
    replica.make_follower(EPOCH);
    let bytes = batches.iter().flat_map(|&(offset, epoch)| batch(offset, epoch).to_bytes());
    write(&mut replica, ReplicatedBatches::check(bytes.collect(), EPOCH).unwrap());
    replica
}

pub(super) fn write(replica: &mut Replica, batches: ReplicatedBatches) {
    assert!(!matches!(
        replica.log.prepare_as_follower(&batches, 0),
        Err(AppendError::NeedsRoll | AppendError::Io(_))
    ));
    replica.appended_as_follower(&batches, replica.log.tail().write_replicated(&batches), 0).unwrap();
}

/// The log of a leader that has committed all of it.
fn leader(batches: &[(i64, i32)]) -> Replica {
    let mut leader = replica(batches);
    leader.log.assign_epoch_start_offset(EPOCH);
    leader.high_watermark = leader.log.end_offset().0;
    leader
}

pub(super) fn flush(replica: &mut Replica) {
    let flush = replica.log.flush(|| replica.producers.to_snapshot());
    for flushed in Flush::run_all(replica.log.dir(), Vec::from_iter(flush)) {
        replica.log.flushed(flushed).unwrap();
    }
}

/// One batch at most.
fn answer(leader: &Replica, position: FetchPosition) -> PartitionData {
    let PartitionOffsets { log_start: log_start_offset, high_watermark, .. } = leader.offsets();
    let mut answer = PartitionData { log_start_offset, high_watermark, ..Default::default() };
    let checked =
        leader.check_position(FetchClient::Consumer { needs_leader: false, read_committed: false }, position);
    match (checked, leader.log.read(position.offset, i64::MAX, 1, 0)) {
        (Err(ReadResult::Diverged { epoch, end_offset, .. }), _) => {
            answer.diverging_epoch = EpochEndOffset { epoch, end_offset }
        }
        (Err(_), _) | (_, LogRead::OutOfRange) => answer.error_code = ErrorCode::OffsetOutOfRange,
        (_, LogRead::Ready(slice)) => {
            let mut bytes = vec![0; slice.region.len];
            slice.region.file.read_at(slice.region.position, &mut bytes).unwrap();
            answer.records = Records::Bytes(bytes.into());
        }
        (_, LogRead::Empty | LogRead::Cold(_)) => {}
    }
    answer
}

/// Fetches until there is nothing left to do, and returns the cuts that it took.
fn catch_up(
    mut follower: Replica,
    following: &mut FetchState,
    leader: &Replica,
) -> (Replica, Vec<LogTruncation>) {
    let mut cuts = Vec::new();
    loop {
        let FetchPlan { truncation: cut, batches, leader_offsets: marks } =
            following.process_response(&follower, answer(leader, follower.fetch_position())).unwrap();
        if let Some(cut) = cut {
            let mut restored = ProducerStateLoader::new(0);
            let log = match cut {
                LogTruncation::To(offset) => follower.log.truncate(offset, None, &mut restored, 0),
                LogTruncation::FullyAndStartAt(offset) => {
                    follower.log.truncate_fully_and_start_at(offset, None)
                }
            };
            let log = log.unwrap();
            let high_watermark = log.checkpointed_high_watermark();
            follower = Replica::new(log, restored.producers, high_watermark);
            follower.make_follower(EPOCH);
            cuts.push(cut);
        }
        let is_done = cut.is_none() && batches.is_empty() && marks.is_some();
        write(&mut follower, batches);
        marks.map(|marks| follower.update_from_leader(marks));
        if is_done {
            assert_eq!(
                (follower.offsets(), follower.log.last_epoch()),
                (leader.offsets(), leader.log.last_epoch())
            );
            return (follower, cuts);
        }
    }
}

fn cuts(follower: Replica, leader: &Replica) -> Vec<LogTruncation> {
    catch_up(follower, &mut FetchState::default(), leader).1
}

#[test]
fn records_past_the_high_watermark_stay_unless_the_leader_lacks_them() {
    let (short, long) = ([(0, 1), (2, 1)], [(0, 1), (2, 1), (4, 1)]);
    assert_eq!(cuts(replica(&long), &leader(&long)), []);
    assert_eq!(cuts(replica(&long), &leader(&short)), [LogTruncation::To(4)]);
    assert_eq!(cuts(replica(&long), &leader(&[(0, 1), (2, 2), (4, 2), (6, 2)])), [LogTruncation::To(2)]);
}

#[test]
fn a_follower_that_is_sent_no_records_deletes_what_its_leader_has_as_far_as_it_has_committed() {
    let mut follower = replica(&[(0, 1), (2, 1), (4, 1)]);
    follower.high_watermark = 2;
    let (error_code, log_start_offset, high_watermark) = (ErrorCode::OffsetOutOfRange, 4, 6);
    let answer = PartitionData { error_code, log_start_offset, high_watermark, ..Default::default() };
    let plan = FetchState::default().process_response(&follower, answer.clone()).unwrap();
    assert!(plan.truncation.is_none() && follower.update_from_leader(plan.leader_offsets.unwrap()));
    assert_eq!((follower.offsets().log_start, follower.offsets().high_watermark), (2, 2));
    assert!(FetchState::default().process_response(&follower, answer).is_err());
}

#[test]
fn an_epoch_that_the_follower_lacks_takes_another_round() {
    let cuts = cuts(replica(&[(0, 1), (2, 3)]), &leader(&[(0, 2), (2, 4)]));
    assert_eq!(cuts, [LogTruncation::To(2), LogTruncation::To(0)]);
}

#[test]
fn the_followers_own_end_of_an_epoch_counts_if_it_is_earlier() {
    assert_eq!(cuts(replica(&[(0, 1), (2, 3)]), &leader(&[(0, 1), (2, 1), (4, 4)])), [LogTruncation::To(2)]);
}

#[test]
fn a_follower_behind_the_leaders_start_begins_with_the_batch_that_holds_it() {
    let mut leader = leader(&[(0, 1), (2, 1), (4, 1), (6, 1)]);
    leader.log.increment_start_offset(5);
    assert_eq!(
        cuts(replica(&[(0, 1)]), &leader),
        [LogTruncation::FullyAndStartAt(5), LogTruncation::FullyAndStartAt(4)]
    );
}

#[test]
fn a_log_that_ends_inside_the_leaders_first_batch_begins_again_with_that() {
    let mut leader = leader(&[(0, 1), (2, 2), (4, 2), (6, 2)]);
    leader.log.increment_start_offset(5);
    assert_eq!(cuts(replica(&[(0, 1), (3, 1)]), &leader), [LogTruncation::FullyAndStartAt(4)]);
}

#[test]
fn a_log_that_may_have_diverged_before_the_leaders_start_is_emptied() {
    let mut leader = leader(&[(0, 1), (2, 2), (4, 2)]);
    leader.log.increment_start_offset(4);
    let mut follower = replica(&[(0, 1), (2, 1), (4, 1)]);
    follower.high_watermark = 2;
    let (follower, cuts) = catch_up(follower, &mut FetchState::default(), &leader);
    assert_eq!(cuts, [LogTruncation::FullyAndStartAt(4)]);
    let verdict =
        follower.producers.check(batch(2, 1).view(), AppendOrigin::Client, EarlierBatches::Unknown, 6);
    assert!(!matches!(verdict, Ok(ProducerCheck::Duplicate(_))), "the leader never had that batch");
}

#[test]
fn an_empty_follower_past_the_leaders_end_starts_afresh() {
    let mut follower = replica(&[(0, 1), (2, 1)]);
    follower.log.increment_start_offset(4);
    assert_eq!(cuts(follower, &leader(&[(0, 2)])), [LogTruncation::FullyAndStartAt(0)]);
}

#[test]
fn an_answer_is_stale_after_an_election_or_a_write() {
    let mut follower = replica(&[(0, 1)]);
    let asked = follower.fetch_position();
    assert!(follower.is_following_at(asked));
    follower.make_follower(EPOCH + 2);
    assert!(!follower.is_following_at(asked));
    assert!(!replica(&[(0, 1), (2, 1)]).is_following_at(asked));
}

#[test]
fn a_truncated_batch_is_no_longer_a_duplicate() {
    let mut follower = replica(&[(0, 1), (2, 1)]);
    flush(&mut follower);
    let verdict = |replica: &Replica, offset| {
        replica
            .producers
            .check(batch(offset, 1).view(), AppendOrigin::Client, EarlierBatches::Unknown, 9)
            .unwrap()
    };
    assert!(matches!(verdict(&follower, 2), ProducerCheck::Duplicate(_)));
    let (follower, _) = catch_up(follower, &mut FetchState::default(), &leader(&[(0, 1)]));
    assert!(matches!(
        (verdict(&follower, 0), verdict(&follower, 2)),
        (ProducerCheck::Duplicate(_), ProducerCheck::Append)
    ));
}

#[test]
fn a_sequence_that_a_producer_could_not_send_is_copied_all_the_same() {
    let follower = replica(&[(0, 1), (40, 1)]);
    assert_eq!(
        follower.producers.check(batch(42, 1).view(), AppendOrigin::Client, EarlierBatches::Unknown, 42),
        Ok(ProducerCheck::Append)
    );
}

#[test]
fn a_follower_that_may_have_missed_a_tombstone_is_rebuilt() {
    let compacted = leader(&[(0, EPOCH), (2, EPOCH), (10, EPOCH)]);
    assert_eq!(cuts(replica(&[(0, EPOCH)]), &compacted), [LogTruncation::FullyAndStartAt(0)]);
    assert_eq!(cuts(replica(&[]), &compacted), []);

    let mut following = FetchState::default();
    let (caught_up, _) = catch_up(replica(&[(0, EPOCH)]), &mut following, &leader(&[(0, EPOCH)]));
    assert_eq!(catch_up(caught_up, &mut following, &compacted).1, []);
}

#[test]
fn a_position_is_reported_only_once_it_is_as_durable_as_promised() {
    let mut following = FetchState { leader_high_watermark: 20, ..Default::default() };
    let mut follower = replica(&[(0, 1), (10, 1)]);
    assert_eq!(
        [None, Some(13), Some(1)].map(|limit| following.next_action(&follower, limit)),
        [FollowerAction::Fetch, FollowerAction::Fetch, FollowerAction::Sync]
    );
    following.leader_high_watermark = 12;
    assert_eq!(following.next_action(&follower, None), FollowerAction::Flush);
    flush(&mut follower);
    assert_eq!(following.next_action(&follower, Some(1)), FollowerAction::Fetch);
}
