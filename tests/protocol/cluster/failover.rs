//! A leader dies, hangs or is stopped, and another takes its place.

use std::collections::BTreeSet;

use crate::support::*;

/// A topic whose leader is the active controller, or a node that is not.
fn led_by(cluster: &Cluster, is_active: bool) -> (Topic, i32) {
    let active = cluster.active_controller();
    let leader = if is_active { active } else { cluster.brokers_but(active)[0] };
    let topic = cluster.topic_on(&[vec![leader], cluster.brokers_but(leader)].concat(), &[]);
    cluster.client(leader).append(&topic, 0, &["before"]);
    (topic, leader)
}

#[test]
fn a_killed_leader_is_replaced_without_waiting_out_its_session() {
    let cluster = Cluster::combined().set("broker.session.timeout.ms", FOREVER_MS);
    let mut cluster = cluster.set("replica.lag.time.max.ms", FOREVER_MS).started();
    for is_active in [false, true] {
        let (topic, leader) = led_by(&cluster, is_active);
        cluster.kill(leader);
        let successor = cluster.await_isr(&topic, &cluster.brokers());
        cluster.client(successor).append(&topic, 0, &["after"]);

        cluster.start(&[leader]);
        cluster.await_leader(&topic, successor, &[1, 2, 3]);
        assert_eq!(cluster.await_identical_logs(&topic), ["before", "after"]);
    }
}

#[test]
fn a_leader_that_wakes_up_deposed_acknowledges_nothing() {
    let mut cluster = Cluster::combined().set("broker.session.timeout.ms", 2000).started();
    let (topic, leader) = led_by(&cluster, true);
    let mut stale = cluster.client(leader);
    stale.readable(&topic).unwrap();
    cluster.pause(leader);
    let successor = cluster.await_isr(&topic, &cluster.brokers());
    cluster.client(successor).append(&topic, 0, &["after"]);

    let pending = stale.send(&produce_request(&topic, [(0, Batch::of(["too late"]).encode())]));
    cluster.resume(leader);
    assert_eq!(produced(stale.receive(pending)), Err(NotLeaderOrFollower));
    cluster.await_leader(&topic, successor, &[1, 2, 3]);
    assert_eq!(cluster.await_identical_logs(&topic), ["before", "after"]);
}

#[test]
fn a_terminated_leader_hands_over_and_tells_its_clients_before_it_exits() {
    let mut cluster = Cluster::combined().started();
    for is_active in [false, true] {
        let (topic, leader) = led_by(&cluster, is_active);
        let mut reader = cluster.client(leader);
        let epoch = reader.partition(&topic).epoch;
        let fetch =
            Fetch::of(&topic, 0, 1).each_partition(|partition| partition.current_leader_epoch = epoch);
        let pending = reader.park(fetch.wait(FOREVER_MS, 1));
        cluster.terminate(leader);

        let farewell = reader.receive_fetch(pending).only();
        assert!(matches!(farewell.outcome, Err(FencedLeaderEpoch | NotLeaderOrFollower)), "{farewell:?}");
        let successor = farewell.data.current_leader.leader_id.0;
        cluster.await_leader(&topic, successor, &cluster.brokers());
        cluster.client(successor).append(&topic, 0, &["after"]);
        assert_ne!(cluster.active_controller(), leader);

        cluster.start(&[leader]);
        cluster.await_leader(&topic, successor, &[1, 2, 3]);
    }
}

#[test]
fn leadership_returns_to_the_preferred_replica_by_itself() {
    let cluster = Cluster::isolated(2).set("auto.leader.rebalance.enable", true);
    let mut cluster = cluster.set("leader.imbalance.check.interval.seconds", 1).started();
    let topic = cluster.topic_on(&[1, 2], &[]);
    cluster.terminate(1);
    cluster.await_leader(&topic, 2, &[2]);
    cluster.start(&[1]);
    cluster.await_leader(&topic, 1, &[1, 2]);
}

#[test]
fn a_group_moves_with_its_members_and_offsets() {
    let mut cluster = Cluster::combined().started();
    let (topic, group) = (cluster.topic_on(&[1, 2, 3], &[]), unique("group"));
    let mut coordinator = cluster.await_coordinator(&group);
    let mut member = cluster.client(coordinator).member(&group).settle();
    for (offset, stop) in (1..).zip([Cluster::kill, Cluster::terminate, Cluster::kill]) {
        assert_eq!(member.commit(&topic, offset), Ok(()));
        let stopped = coordinator;
        stop(&mut cluster, stopped);
        coordinator = cluster.await_coordinator(&group);
        member.client = cluster.client(coordinator);
        assert_eq!(member.client.committed(&group, &topic, 0), Ok(Commit::at(offset)));
        assert_eq!((member.heartbeat(), member.sync(&[])), (Ok(()), Ok("all".into())));

        cluster.start(&[stopped]);
        let in_sync =
            |client: &mut Client| client.partitions("__consumer_offsets").iter().all(|it| it.isr.len() == 3);
        cluster.await_all(in_sync, true);
        assert_eq!(cluster.client(stopped).committed(&group, &topic, 0), Err(NotCoordinator));
    }
}

#[test]
fn a_group_does_not_move_to_a_replica_that_has_lost_its_commit_to_corruption() {
    let mut cluster = Cluster::combined().set("offsets.topic.num.partitions", 1).started();
    let (topic, group) = (cluster.topic_on(&[1, 2, 3], &[]), unique("group"));
    let coordinator = cluster.await_coordinator(&group);
    let offsets = |client: &mut Client| only(client.partitions("__consumer_offsets"));
    cluster.await_all(|client| offsets(client).isr.len(), 3);
    assert_eq!(cluster.client(coordinator).member(&group).settle().commit(&topic, 7), Ok(()));

    let others = offsets(&mut cluster.any()).replicas.into_iter().filter(|&id| id != coordinator);
    let [corrupted, sound] = others.collect::<Vec<_>>()[..] else { panic!("not three replicas") };
    let segment = cluster.node(corrupted).data().join(format!("__consumer_offsets-0/{:020}.log", 0));
    let mut bytes = std::fs::read(&segment).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(segment, bytes).unwrap();

    cluster.terminate(coordinator);
    eventually_eq(|| cluster.client(sound).committed(&group, &topic, 0), Ok(Commit::at(7)));
}

#[test]
fn producer_ids_stay_unique_through_crashes_and_wipes() {
    let mut cluster = Cluster::combined().started();
    let mut seen = BTreeSet::new();
    let mut take_ids = |cluster: &Cluster| {
        for id in cluster.brokers().repeat(3) {
            assert!(seen.insert(cluster.client(id).producer().id), "broker {id} repeated an id");
        }
    };
    take_ids(&cluster);
    for is_wiped in [false, true] {
        let active = cluster.active_controller();
        cluster.kill(active);
        if is_wiped {
            cluster.wipe(active);
        }
        cluster.start(&[active]);
        take_ids(&cluster);
    }
}

#[test]
fn a_reassignment_to_a_stopped_broker_outlives_the_controller_that_began_it() {
    let mut cluster = Cluster::combined().started();
    let (topic, active) = led_by(&cluster, true);
    cluster.add(4, Roles::Broker, cluster.newcomer(4, Roles::Broker));
    cluster.start(&[4]);
    cluster.terminate(4);
    assert_eq!(cluster.any().reassign(&topic, &[4]), Ok(()));
    cluster.kill(active);
    cluster.await_isr(&topic, &cluster.brokers());
    assert_eq!(cluster.any().reassignment(&topic).map(|moving| moving.adding), Some(vec![4]));

    cluster.start(&[4]);
    cluster.await_replicas(&topic, &[4]);
    eventually_eq(|| cluster.client(4).readable(&topic), Ok(vec!["before".to_owned()]));
}
