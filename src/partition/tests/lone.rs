//! A leader with no follower to hold a second copy.

use super::*;

fn alone(leader_epoch: i32) -> Roster {
    Roster { followers: Default::default(), ..roster(leader_epoch, false) }
}

fn lone_leader(roster: Roster) -> Replica {
    let mut replica = leader(0);
    replica.lead(&roster);
    replica
}

impl Replica {
    fn sync(&mut self) {
        self.log.sync_now().unwrap();
        self.commit();
    }
}

#[test]
fn acks_all_is_neither_acknowledged_nor_read_before_it_is_synced() {
    let mut replica = lone_leader(alone(1));
    let one = replica.produce(0, Acks::Leader).unwrap();
    assert_eq!((replica.standing(&one), replica.owes_sync()), (Standing::Done, false));
    let (all, one) = (replica.produce(1, Acks::All).unwrap(), replica.produce(2, Acks::Leader).unwrap());
    assert_eq!([all, one].map(|it| replica.standing(&it)), [Standing::AwaitsSync, Standing::Done]);
    assert_eq!((replica.marks().high_watermark, replica.owes_sync()), (1, true));
    replica.sync();
    assert_eq!((replica.standing(&all), replica.marks().high_watermark), (Standing::Done, 3));
}

#[test]
fn the_setting_gives_kafkas_behaviour() {
    let mut replica = lone_leader(Roster { syncs_alone: false, ..alone(1) });
    let all = replica.produce(0, Acks::All).unwrap();
    assert_eq!((replica.standing(&all), replica.owes_sync()), (Standing::Done, false));
}

#[test]
fn a_write_that_waited_for_the_last_follower_waits_for_the_disk_when_that_leaves() {
    let mut replica = lone_leader(Roster { min_in_sync: 1, ..roster(1, true) });
    let all = replica.produce(0, Acks::All).unwrap();
    assert_eq!((replica.standing(&all), replica.owes_sync()), (Standing::AwaitsReplicas, false));
    let mut fenced = Roster { min_in_sync: 1, partition_epoch: 2, ..roster(1, false) };
    fenced.followers[0].is_live = false;
    replica.lead(&fenced);
    assert_eq!((replica.standing(&all), replica.marks().high_watermark), (Standing::AwaitsSync, 0));
    assert!(replica.owes_sync());
}

#[test]
fn a_retry_of_a_batch_that_a_killed_process_left_unsynced_waits_for_the_disk() {
    let mut replica = lone_leader(alone(1));
    replica.produce(0, Acks::All).unwrap();
    replica.lead(&alone(2));
    let retry = replica.produce(0, Acks::All).unwrap();
    assert_eq!((replica.marks().high_watermark, replica.standing(&retry)), (1, Standing::AwaitsSync));
    replica.sync();
    assert_eq!(replica.standing(&retry), Standing::Done);
}
