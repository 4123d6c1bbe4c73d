//! A leading replica, on a simulated disk.

mod aborts;
mod lone;
mod transactions;

use std::path::PathBuf;
use std::sync::Arc;

use super::leader::Member;
use super::*;
use crate::config::TopicConfig;
use crate::log::{LogConfig, LogDirs, PartitionName};
use crate::partition::producers::{Earlier, Origin};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::batch::{Batch, BatchBuilder, Compression};
use crate::wire::{ErrorCode, Uuid};

const FOLLOWER: Fetcher = Fetcher { id: 2, broker_epoch: 7 };
const CONSUMER: Reader = Reader::Consumer { needs_leader: true, read_committed: false };

/// One follower, which must be in sync too.
fn roster(leader_epoch: i32, is_in_sync: bool) -> Roster {
    let follower = Member { id: FOLLOWER.id, is_in_sync, broker_epoch: FOLLOWER.broker_epoch, is_live: true };
    let followers = [follower].into_iter().collect();
    Roster {
        leader_epoch,
        partition_epoch: leader_epoch,
        min_in_sync: 2,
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
    let mut restored = Restored::new(0);
    let log = dir.open_log(&name, id, config, &mut restored, 0).unwrap();
    let mut replica = Replica::new(log, restored.producers, 0);
    replica.lead(&roster(leader_epoch, true));
    replica
}

fn batch(sequence: i32) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None).producer(1, 0, sequence);
    builder.push(0, None, Some(b"value"));
    builder.finish()
}

fn at(offset: i64, last_fetched_epoch: i32) -> Position {
    Position { offset, current_leader_epoch: -1, last_fetched_epoch, log_start: 0, wants_check: false }
}

impl Replica {
    fn produce_flushing(
        &mut self,
        sequence: i32,
        acks: Acks,
        flush: Option<u64>,
    ) -> Result<Appended, ErrorCode> {
        let mut batch = batch(sequence);
        match self.admit(&mut batch, Origin::Client, Earlier::Unknown, acks, flush, 0) {
            Ok(Some(duplicate)) => Ok(duplicate),
            Ok(None) => Ok(self.written(&batch, self.log.tail().write(&batch), acks, flush, 0).unwrap()),
            Err(NotAppended::Refused(code)) => Err(code),
            Err(other) => panic!("{other:?}"),
        }
    }

    fn produce(&mut self, sequence: i32, acks: Acks) -> Result<Appended, ErrorCode> {
        self.produce_flushing(sequence, acks, None)
    }

    fn replicate(&mut self) {
        self.fetched_by(FOLLOWER, at(self.log.end_offset().0, -1)).unwrap();
    }

    fn report(&self, watching: &mut Watching) -> Option<Report> {
        watching.look(self, true, 0).map(|lookup| match lookup {
            Lookup::Done(report) => report,
            Lookup::Cold(lookup) => lookup.run().unwrap(),
        })
    }

    fn read_as(&self, reader: Reader, offset: i64) -> Report {
        self.report(&mut Watching::new(reader, at(offset, -1), 1 << 20)).unwrap()
    }
}

#[test]
fn only_acks_all_waits_for_the_followers() {
    let mut replica = leader(0);
    let (one, all) = (replica.produce(0, Acks::Leader).unwrap(), replica.produce(1, Acks::All).unwrap());
    assert_eq!([one, all].map(|it| replica.standing(&it)), [Standing::Done, Standing::AwaitsReplicas]);
    replica.fetched_by(FOLLOWER, at(1, 0)).unwrap();
    assert_eq!(replica.standing(&all), Standing::AwaitsReplicas);
    replica.replicate();
    assert_eq!(replica.standing(&all), Standing::Done);
}

#[test]
fn a_write_is_never_acknowledged_in_another_epoch() {
    let mut replica = leader(0);
    let waiting = replica.produce(0, Acks::All).unwrap();
    replica.follow(1);
    assert_eq!(replica.produce(1, Acks::All), Err(ErrorCode::NotLeaderOrFollower));
    replica.lead(&roster(2, true));
    replica.replicate();
    assert_eq!(replica.standing(&waiting), Standing::Unknown(ErrorCode::NotLeaderOrFollower));
}

#[test]
fn a_duplicate_gets_its_first_offset_once_that_has_committed() {
    let mut replica = leader(0);
    (0..3).for_each(|sequence| _ = replica.produce(sequence, Acks::All).unwrap());
    replica.lead(&roster(1, true));
    let retry = replica.produce(1, Acks::Leader).unwrap();
    assert_eq!((retry.base_offset, replica.standing(&retry)), (1, Standing::AwaitsReplicas));
    replica.fetched_by(FOLLOWER, at(2, 0)).unwrap();
    assert_eq!((replica.log.end_offset().0, replica.standing(&retry)), (3, Standing::Done));
}

#[test]
fn with_too_few_in_sync_only_a_batch_that_is_not_in_the_log_is_refused_for_certain() {
    let mut replica = leader(0);
    let waiting = replica.produce(0, Acks::All).unwrap();
    replica.lead(&roster(0, false));
    let retry = replica.produce(0, Acks::All).unwrap();
    let unknown = Standing::Unknown(ErrorCode::NotEnoughReplicasAfterAppend);
    assert_eq!([waiting, retry].map(|it| replica.standing(&it)), [unknown; 2]);
    assert_eq!(replica.produce(1, Acks::All), Err(ErrorCode::NotEnoughReplicas));
    assert_eq!(replica.produce(1, Acks::Leader).map(|it| it.base_offset), Ok(1));
    assert_eq!(replica.marks().high_watermark, 0);
}

#[test]
fn too_few_in_sync_is_said_before_a_wrong_sequence_and_a_refusal_leaves_no_state() {
    let mut replica = leader(0);
    replica.lead(&roster(0, false));
    assert_eq!(replica.produce(0, Acks::All), Err(ErrorCode::NotEnoughReplicas));
    assert_eq!(replica.producers, Default::default());
    replica.produce(0, Acks::Leader).unwrap();
    assert_eq!([1, 2].map(|it| replica.produce(it, Acks::All)), [Err(ErrorCode::NotEnoughReplicas); 2]);
}

#[test]
fn an_owed_sync_holds_back_what_the_followers_have() {
    let mut replica = leader(0);
    let waiting = replica.produce_flushing(0, Acks::All, Some(1)).unwrap();
    replica.replicate();
    assert_eq!((replica.marks().high_watermark, replica.standing(&waiting)), (0, Standing::AwaitsSync));
    replica.log.sync_now().unwrap();
    replica.commit();
    assert_eq!(replica.standing(&waiting), Standing::Done);
}

#[test]
fn a_follower_with_another_history_is_told_where_it_ends_and_commits_nothing() {
    let mut replica = leader(1);
    replica.produce(0, Acks::All).unwrap();
    replica.lead(&roster(3, true));
    (1..4).for_each(|sequence| _ = replica.produce(sequence, Acks::All).unwrap());
    for (position, answer) in [(at(3, 1), (1, 1)), (at(1, 2), (1, 1)), (at(1, 0), (0, 0)), (at(5, 3), (3, 4))]
    {
        let report = replica.fetched_by(FOLLOWER, position);
        assert!(
            matches!(report, Err(Report::Diverged { epoch, end_offset, .. }) if (epoch, end_offset) == answer)
        );
    }
    assert!(matches!(replica.fetched_by(FOLLOWER, at(5, -1)), Err(Report::OutOfRange(_))));
    assert_eq!(replica.marks().high_watermark, 0);

    replica.replicate();
    replica.log.advance_start(4);
    assert!(matches!(
        replica.fetched_by(FOLLOWER, at(3, 1)),
        Err(Report::OutOfRange(Marks { log_start: 4, .. }))
    ));
}

#[test]
fn a_wrong_epoch_is_refused_before_a_wrong_role() {
    let mut replica = leader(0);
    replica.follow(5);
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
    let (mut replica, reader) = (leader(0), Reader::Consumer { needs_leader: false, read_committed: false });
    replica.follow(1);
    assert!(matches!(replica.read_as(reader, 0), Report::Read(_)));
    assert!(matches!(replica.read_as(reader, 1), Report::Failed(ErrorCode::NotLeaderOrFollower)));
    let mut informed = Watching::new(reader, Position { current_leader_epoch: 1, ..at(1, -1) }, 1);
    assert!(matches!(replica.report(&mut informed), Some(Report::OutOfRange(_))));
}

#[test]
fn a_new_leader_does_not_know_the_high_watermark_until_that_reaches_its_epoch() {
    let mut replica = leader(0);
    replica.produce(0, Acks::All).unwrap();
    assert!(replica.knows_high_watermark());
    replica.lead(&roster(1, true));
    assert!(!replica.knows_high_watermark());
    replica.replicate();
    assert!(replica.knows_high_watermark());
}

#[test]
fn past_the_high_watermark_a_follower_gets_records_and_a_consumer_waits() {
    let mut replica = leader(0);
    (0..2).for_each(|sequence| _ = replica.produce(sequence, Acks::All).unwrap());
    assert_eq!(replica.read_as(Reader::Follower(FOLLOWER), 1).bytes(), batch(0).header.size());
    assert!(matches!(replica.read_as(CONSUMER, 3), Report::OutOfRange(_)));
    let mut watching = Watching::new(CONSUMER, at(1, -1), 1 << 20);
    assert!(matches!(replica.report(&mut watching), Some(Report::Read(Reading { records: None, .. }))));
    replica.replicate();
    assert_eq!(replica.report(&mut watching).unwrap().bytes(), batch(0).header.size());
    replica.follow(1);
    assert!(matches!(replica.report(&mut watching), Some(Report::Outdated)));
}

#[test]
fn a_leader_that_is_reopened_still_counts_the_follower_that_it_proposed() {
    let mut replica = leader(0);
    replica.lead(&Roster { min_in_sync: 1, ..roster(1, false) });
    replica.replicate();
    replica.leader_mut().unwrap().propose(0).unwrap();
    let mut reopened = leader(0);
    reopened.recall(replica.take_memory());
    let mut fenced = Roster { min_in_sync: 1, ..roster(1, false) };
    fenced.followers[0].is_live = false;
    reopened.lead(&fenced);
    let waiting = reopened.produce(0, Acks::All).unwrap();
    assert_eq!(reopened.standing(&waiting), Standing::AwaitsReplicas);
    assert!(reopened.leader().unwrap().has_proposal(0));
}

#[test]
fn a_fenced_follower_is_sent_nothing_even_if_its_fetch_is_waiting() {
    let mut replica = leader(0);
    let mut waiting = Watching::new(Reader::Follower(FOLLOWER), at(0, -1), 1 << 20);
    replica.report(&mut waiting).unwrap();
    let mut fenced = roster(0, false);
    fenced.followers[0].is_live = false;
    replica.lead(&fenced);
    replica.produce(0, Acks::Leader).unwrap();
    assert!(matches!(replica.report(&mut waiting), Some(Report::Outdated)));
    assert!(matches!(replica.fetched_by(FOLLOWER, at(0, -1)), Err(Report::Failed(_))));
    replica.log.advance_start(1);
    assert!(matches!(replica.fetched_by(FOLLOWER, at(1, -1)), Err(Report::OutOfRange(_))));
}
