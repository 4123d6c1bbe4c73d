//! A leading replica, on a simulated disk.

mod aborts;
mod lone_replica;
mod transactions;

use std::path::PathBuf;
use std::sync::Arc;

use super::leader::AssignedFollower;
use super::*;
use crate::config::TopicConfig;
use crate::log::{LogConfig, LogDirs, PartitionName};
use crate::partition::producers::{AppendOrigin, EarlierBatches};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::batch::{Batch, BatchBuilder, Compression};
use crate::wire::{ErrorCode, Uuid};

const FOLLOWER: ReplicaIdentity = ReplicaIdentity { id: 2, broker_epoch: 7 };
const CONSUMER: FetchClient = FetchClient::Consumer { needs_leader: true, read_committed: false };

/// One follower, which must be in sync too.
fn leader_and_isr(leader_epoch: i32, is_in_sync: bool) -> LeaderAndIsr {
    let follower =
        AssignedFollower { id: FOLLOWER.id, is_in_sync, broker_epoch: FOLLOWER.broker_epoch, is_live: true };
    let followers = [follower].into_iter().collect();
    LeaderAndIsr {
        leader_epoch,
        partition_epoch: leader_epoch,
        min_isr: 2,
        syncs_alone: true,
        is_recovering: false,
        followers,
    }
}

fn leader(leader_epoch: i32) -> Replica {
    let (disk, paths) = (SimDisk::new(0) as Arc<dyn Disk>, [PathBuf::from("/data")]);
    let id = Uuid::from_random(1 << 20, 1);
    let dir = LogDirs::open(&disk, &paths, &[], &paths[0], 1, None, || id).unwrap().dirs.remove(0);
    let (name, config) =
        (PartitionName { topic: "t".into(), index: 0 }, LogConfig::of(&TopicConfig::default(), 0));
    let mut restored = ProducerStateLoader::new(0);
    let log = dir.open_log(&name, id, config, &mut restored, 0).unwrap();
    let mut replica = Replica::new(log, restored.producers, 0);
    replica.make_leader(&leader_and_isr(leader_epoch, true));
    replica
}

fn batch(sequence: i32) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None).producer(1, 0, sequence);
    builder.push(0, None, Some(b"value"));
    builder.finish()
}

fn at(offset: i64, last_fetched_epoch: i32) -> FetchPosition {
    FetchPosition { offset, current_leader_epoch: -1, last_fetched_epoch, log_start: 0, wants_check: false }
}

impl Replica {
    fn produce_flushing(
        &mut self,
        sequence: i32,
        acks: Acks,
        flush: Option<u64>,
    ) -> Result<AppendInfo, ErrorCode> {
        let mut batch = batch(sequence);
        match self.prepare_append(&mut batch, AppendOrigin::Client, EarlierBatches::Unknown, acks, flush, 0) {
            Ok(Some(duplicate)) => Ok(duplicate),
            Ok(None) => {
                self.log.tail().write([&batch]).unwrap();
                Ok(self.appended_as_leader(&batch, acks, flush, 0))
            }
            Err(AppendRejection::Rejected(code)) => Err(code),
            Err(other) => panic!("{other:?}"),
        }
    }

    fn produce(&mut self, sequence: i32, acks: Acks) -> Result<AppendInfo, ErrorCode> {
        self.produce_flushing(sequence, acks, None)
    }

    fn replicate(&mut self) {
        self.record_follower_fetch(FOLLOWER, at(self.log.end_offset().0, -1)).unwrap();
    }

    fn report(&self, watching: &mut PartitionWatch) -> Option<ReadResult> {
        watching.poll(self, true, 0).map(|lookup| match lookup {
            ReplicaRead::Done(report) => report,
            ReplicaRead::Cold(lookup) => lookup.run().unwrap(),
        })
    }

    fn read_as(&self, reader: FetchClient, offset: i64) -> ReadResult {
        self.report(&mut PartitionWatch::new(reader, at(offset, -1), 1 << 20)).unwrap()
    }
}

#[test]
fn only_acks_all_waits_for_the_followers() {
    let mut replica = leader(0);
    let (one, all) = (replica.produce(0, Acks::Leader).unwrap(), replica.produce(1, Acks::All).unwrap());
    assert_eq!(
        [one, all].map(|appended| replica.ack_status(&appended)),
        [AckStatus::Done, AckStatus::AwaitsReplicas]
    );
    replica.record_follower_fetch(FOLLOWER, at(1, 0)).unwrap();
    assert_eq!(replica.ack_status(&all), AckStatus::AwaitsReplicas);
    replica.replicate();
    assert_eq!(replica.ack_status(&all), AckStatus::Done);
}

#[test]
fn a_write_is_never_acknowledged_in_another_epoch() {
    let mut replica = leader(0);
    let waiting = replica.produce(0, Acks::All).unwrap();
    replica.make_follower(1);
    assert_eq!(replica.produce(1, Acks::All), Err(ErrorCode::NotLeaderOrFollower));
    replica.make_leader(&leader_and_isr(2, true));
    replica.replicate();
    assert_eq!(replica.ack_status(&waiting), AckStatus::Indeterminate(ErrorCode::NotLeaderOrFollower));
}

#[test]
fn a_duplicate_gets_its_first_offset_once_that_has_committed() {
    let mut replica = leader(0);
    (0..3).for_each(|sequence| _ = replica.produce(sequence, Acks::All).unwrap());
    replica.make_leader(&leader_and_isr(1, true));
    let retry = replica.produce(1, Acks::Leader).unwrap();
    assert_eq!((retry.base_offset, replica.ack_status(&retry)), (1, AckStatus::AwaitsReplicas));
    replica.record_follower_fetch(FOLLOWER, at(2, 0)).unwrap();
    assert_eq!((replica.log.end_offset().0, replica.ack_status(&retry)), (3, AckStatus::Done));
}

#[test]
fn with_too_few_in_sync_only_a_batch_that_is_not_in_the_log_is_refused_for_certain() {
    let mut replica = leader(0);
    let waiting = replica.produce(0, Acks::All).unwrap();
    replica.make_leader(&leader_and_isr(0, false));
    let retry = replica.produce(0, Acks::All).unwrap();
    let unknown = AckStatus::Indeterminate(ErrorCode::NotEnoughReplicasAfterAppend);
    assert_eq!([waiting, retry].map(|appended| replica.ack_status(&appended)), [unknown; 2]);
    assert_eq!(replica.produce(1, Acks::All), Err(ErrorCode::NotEnoughReplicas));
    assert_eq!(replica.produce(1, Acks::Leader).map(|appended| appended.base_offset), Ok(1));
    assert_eq!(replica.offsets().high_watermark, 0);
}

#[test]
fn too_few_in_sync_is_said_before_a_wrong_sequence_and_a_refusal_leaves_no_state() {
    let mut replica = leader(0);
    replica.make_leader(&leader_and_isr(0, false));
    assert_eq!(replica.produce(0, Acks::All), Err(ErrorCode::NotEnoughReplicas));
    assert_eq!(replica.producers, Default::default());
    replica.produce(0, Acks::Leader).unwrap();
    assert_eq!(
        [1, 2].map(|sequence| replica.produce(sequence, Acks::All)),
        [Err(ErrorCode::NotEnoughReplicas); 2]
    );
}

#[test]
fn a_pending_sync_holds_back_what_the_followers_have() {
    let mut replica = leader(0);
    let waiting = replica.produce_flushing(0, Acks::All, Some(1)).unwrap();
    replica.replicate();
    assert_eq!((replica.offsets().high_watermark, replica.ack_status(&waiting)), (0, AckStatus::AwaitsSync));
    replica.log.sync_now().unwrap();
    replica.maybe_increment_high_watermark();
    assert_eq!(replica.ack_status(&waiting), AckStatus::Done);
}

#[test]
fn a_follower_with_another_history_is_told_where_it_ends_and_commits_nothing() {
    let mut replica = leader(1);
    replica.produce(0, Acks::All).unwrap();
    replica.make_leader(&leader_and_isr(3, true));
    (1..4).for_each(|sequence| _ = replica.produce(sequence, Acks::All).unwrap());
    for (position, answer) in [(at(3, 1), (1, 1)), (at(1, 2), (1, 1)), (at(1, 0), (0, 0)), (at(5, 3), (3, 4))]
    {
        let report = replica.record_follower_fetch(FOLLOWER, position);
        assert!(
            matches!(report, Err(ReadResult::Diverged { epoch, end_offset, .. }) if (epoch, end_offset) == answer)
        );
    }
    assert!(matches!(replica.record_follower_fetch(FOLLOWER, at(5, -1)), Err(ReadResult::OutOfRange(_))));
    assert_eq!(replica.offsets().high_watermark, 0);

    replica.replicate();
    replica.log.increment_start_offset(4);
    assert!(matches!(
        replica.record_follower_fetch(FOLLOWER, at(3, 1)),
        Err(ReadResult::OutOfRange(PartitionOffsets { log_start: 4, .. }))
    ));
}

#[test]
fn a_wrong_epoch_is_refused_before_a_wrong_role() {
    let mut replica = leader(0);
    replica.make_follower(5);
    let refusals = [4, 5, 6, -1].map(|epoch| replica.check_leader(epoch, true).unwrap_err());
    let not_leader = ErrorCode::NotLeaderOrFollower;
    assert_eq!(
        refusals,
        [ErrorCode::FencedLeaderEpoch, not_leader, ErrorCode::UnknownLeaderEpoch, not_leader]
    );
    assert_eq!(replica.check_leader(5, false), Ok(()));
}

#[test]
fn a_consumer_that_is_ahead_of_a_follower_is_out_of_range_only_if_it_knows_who_leads() {
    let (mut replica, reader) =
        (leader(0), FetchClient::Consumer { needs_leader: false, read_committed: false });
    replica.make_follower(1);
    assert!(matches!(replica.read_as(reader, 0), ReadResult::Read(_)));
    assert!(matches!(replica.read_as(reader, 1), ReadResult::Failed(ErrorCode::NotLeaderOrFollower)));
    let mut informed = PartitionWatch::new(reader, FetchPosition { current_leader_epoch: 1, ..at(1, -1) }, 1);
    assert!(matches!(replica.report(&mut informed), Some(ReadResult::OutOfRange(_))));
}

#[test]
fn a_new_leader_does_not_know_the_high_watermark_until_that_reaches_its_epoch() {
    let mut replica = leader(0);
    replica.produce(0, Acks::All).unwrap();
    assert!(replica.knows_high_watermark());
    replica.make_leader(&leader_and_isr(1, true));
    assert!(!replica.knows_high_watermark());
    replica.replicate();
    assert!(replica.knows_high_watermark());
}

#[test]
fn past_the_high_watermark_a_follower_gets_records_and_a_consumer_waits() {
    let mut replica = leader(0);
    (0..2).for_each(|sequence| _ = replica.produce(sequence, Acks::All).unwrap());
    assert_eq!(replica.read_as(FetchClient::Follower(FOLLOWER), 1).bytes(), batch(0).header.size());
    assert!(matches!(replica.read_as(CONSUMER, 3), ReadResult::OutOfRange(_)));
    let mut watching = PartitionWatch::new(CONSUMER, at(1, -1), 1 << 20);
    assert!(matches!(replica.report(&mut watching), Some(ReadResult::Read(FetchData { records: None, .. }))));
    replica.replicate();
    assert_eq!(replica.report(&mut watching).unwrap().bytes(), batch(0).header.size());
    replica.make_follower(1);
    assert!(matches!(replica.report(&mut watching), Some(ReadResult::Outdated)));
}

#[test]
fn a_leader_that_is_reopened_still_counts_the_follower_that_it_proposed() {
    let mut replica = leader(0);
    replica.make_leader(&LeaderAndIsr { min_isr: 1, ..leader_and_isr(1, false) });
    replica.replicate();
    replica.leader_mut().unwrap().propose(0).unwrap();
    let mut reopened = leader(0);
    reopened.restore_volatile_state(replica.take_volatile_state());
    let mut fenced = LeaderAndIsr { min_isr: 1, ..leader_and_isr(1, false) };
    fenced.followers[0].is_live = false;
    reopened.make_leader(&fenced);
    let waiting = reopened.produce(0, Acks::All).unwrap();
    assert_eq!(reopened.ack_status(&waiting), AckStatus::AwaitsReplicas);
    assert!(reopened.leader().unwrap().has_proposal(0));
}

#[test]
fn a_fenced_follower_is_sent_nothing_even_if_its_fetch_is_waiting() {
    let mut replica = leader(0);
    let mut waiting = PartitionWatch::new(FetchClient::Follower(FOLLOWER), at(0, -1), 1 << 20);
    replica.report(&mut waiting).unwrap();
    let mut fenced = leader_and_isr(0, false);
    fenced.followers[0].is_live = false;
    replica.make_leader(&fenced);
    replica.produce(0, Acks::Leader).unwrap();
    assert!(matches!(replica.report(&mut waiting), Some(ReadResult::Outdated)));
    assert!(matches!(replica.record_follower_fetch(FOLLOWER, at(0, -1)), Err(ReadResult::Failed(_))));
    replica.raise_high_watermark(1);
    replica.log.increment_start_offset(1);
    assert!(matches!(replica.record_follower_fetch(FOLLOWER, at(1, -1)), Err(ReadResult::OutOfRange(_))));
}
