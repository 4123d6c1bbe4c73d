//! A leader with no follower to hold a second copy.

use super::*;

fn alone(leader_epoch: i32) -> LeaderAndIsr {
    LeaderAndIsr { followers: Default::default(), ..leader_and_isr(leader_epoch, false) }
}

fn lone_leader(leader_and_isr: LeaderAndIsr) -> Replica {
    let mut replica = leader(0);
    replica.make_leader(&leader_and_isr);
    replica
}

impl Replica {
    fn sync(&mut self) {
        self.log.sync_now().unwrap();
        self.maybe_increment_high_watermark();
    }
}

#[test]
fn acks_all_is_neither_acknowledged_nor_read_before_it_is_synced() {
    let mut replica = lone_leader(alone(1));
    let one = replica.produce(0, Acks::Leader).unwrap();
    assert_eq!((replica.ack_status(&one), replica.needs_sync()), (AckStatus::Done, false));
    let (all, one) = (replica.produce(1, Acks::All).unwrap(), replica.produce(2, Acks::Leader).unwrap());
    assert_eq!(
        [all, one].map(|appended| replica.ack_status(&appended)),
        [AckStatus::AwaitsSync, AckStatus::Done]
    );
    assert_eq!((replica.offsets().high_watermark, replica.needs_sync()), (1, true));
    replica.sync();
    assert_eq!((replica.ack_status(&all), replica.offsets().high_watermark), (AckStatus::Done, 3));
}

#[test]
fn the_setting_gives_kafkas_behaviour() {
    let mut replica = lone_leader(LeaderAndIsr { syncs_alone: false, ..alone(1) });
    let all = replica.produce(0, Acks::All).unwrap();
    assert_eq!((replica.ack_status(&all), replica.needs_sync()), (AckStatus::Done, false));
}

#[test]
fn a_write_that_waited_for_the_last_follower_waits_for_the_disk_when_that_leaves() {
    let mut replica = lone_leader(LeaderAndIsr { min_isr: 1, ..leader_and_isr(1, true) });
    let all = replica.produce(0, Acks::All).unwrap();
    assert_eq!((replica.ack_status(&all), replica.needs_sync()), (AckStatus::AwaitsReplicas, false));
    let mut fenced = LeaderAndIsr { min_isr: 1, partition_epoch: 2, ..leader_and_isr(1, false) };
    fenced.followers[0].is_live = false;
    replica.make_leader(&fenced);
    assert_eq!((replica.ack_status(&all), replica.offsets().high_watermark), (AckStatus::AwaitsSync, 0));
    assert!(replica.needs_sync());
}

#[test]
fn a_retry_of_a_batch_that_a_killed_process_left_unsynced_waits_for_the_disk() {
    let mut replica = lone_leader(alone(1));
    replica.produce(0, Acks::All).unwrap();
    replica.make_leader(&alone(2));
    let retry = replica.produce(0, Acks::All).unwrap();
    assert_eq!((replica.offsets().high_watermark, replica.ack_status(&retry)), (1, AckStatus::AwaitsSync));
    replica.sync();
    assert_eq!(replica.ack_status(&retry), AckStatus::Done);
}
