//! The metadata quorum: without a majority, and for nodes that have fallen behind.

use crate::support::*;

#[test]
fn without_a_quorum_changes_time_out_while_leaders_go_on_serving() {
    let controllers = [11, 12, 13].map(|id| (id, Roles::Controller));
    let cluster = Cluster::of([(1, Roles::Broker), (2, Roles::Broker)].into_iter().chain(controllers));
    let mut cluster = cluster.set("broker.session.timeout.ms", 2000).started();
    let topic = cluster.topic_on(&[1, 2], &[("min.insync.replicas", "2")]);
    let active = cluster.active_controller();
    let others: Vec<i32> = [11, 12, 13].into_iter().filter(|&id| id != active).collect();
    others.iter().for_each(|&id| cluster.kill(id));

    // The two waits add up to more than a session.
    for id in cluster.brokers() {
        let topics = vec![creatable(&unique("topic"), 1, &[])];
        let response = cluster.client(id).call(&new!(CreateTopicsRequest { topics, timeout_ms: 1200 }));
        assert_eq!(outcome(only(response.topics).error_code), Err(RequestTimedOut));
    }
    cluster.client(1).append(&topic, 0, &["a"]);
    assert_eq!(cluster.client(1).values(&topic, 0), ["a"]);
    cluster.await_all(Client::broker_ids, [1, 2]);

    cluster.start(&others[..1]);
    cluster.topic_on(&[2, 1], &[]);
    cluster.await_leader(&topic, 1, &[1, 2]);
}

#[test]
fn a_voter_and_a_broker_that_missed_a_snapshot_catch_up() {
    let cluster = Cluster::of([(1, Roles::Both), (2, Roles::Both), (3, Roles::Both), (4, Roles::Broker)]);
    let mut cluster = cluster.set("metadata.log.max.record.bytes.between.snapshots", 1000).started();
    cluster.terminate(3);
    cluster.terminate(4);
    let topics: Vec<Topic> = (0..20).map(|_| cluster.topic_on(&[1], &[])).collect();

    cluster.start(&[3, 4]);
    let known = |client: &mut Client| topics.iter().flat_map(|it| client.partitions(&it.name)).count();
    cluster.await_all(known, topics.len());
    // A node's broker can catch up before its voter has been heard from.
    cluster.await_all(Client::are_voters_caught_up, true);
    // Now there is no majority without the voter that was behind.
    cluster.kill(2);
    cluster.topic_on(&[3, 4], &[]);
}

#[test]
fn each_voter_in_turn_may_lose_its_disk() {
    let mut cluster = Cluster::combined().started();
    let topic = cluster.topic_on(&[1, 2, 3], &[("min.insync.replicas", "2")]);
    let mut leader = 1;
    for id in [1, 2, 3] {
        cluster.client(leader).append(&topic, 0, &[&format!("before {id}")]);
        cluster.kill(id);
        cluster.wipe(id);
        cluster.start(&[id]);
        leader = cluster.await_isr(&topic, &[1, 2, 3]);
    }
    cluster.await_voters(&[1, 2, 3]);
    assert_eq!(cluster.await_identical_logs(&topic), ["before 1", "before 2", "before 3"]);
}

#[test]
fn a_majority_that_is_lost_for_good_takes_an_explicit_recovery() {
    let mut cluster = Cluster::combined().started();
    // Two replicas are wiped and the third is killed, so none is known to hold every record.
    let topic = cluster.topic_on(&[1, 2, 3], &[("unclean.leader.election.enable", "true")]);
    let cluster_id = cluster.any().cluster_id();
    cluster.client(1).append(&topic, 0, &["survives"]);
    assert!(cluster.node(1).run(&["quorum", "recover"]).is_err(), "a running node should be left alone");
    for id in [2, 3] {
        cluster.kill(id);
        cluster.wipe(id);
        cluster.launch(id);
    }
    // Two empty disks must neither vote nor found a cluster of their own.
    let topics = vec![creatable(&unique("topic"), 1, &[])];
    let response = cluster.client(1).call(&new!(CreateTopicsRequest { topics, timeout_ms: 2000 }));
    assert_eq!(outcome(only(response.topics).error_code), Err(RequestTimedOut));

    (1..=3).for_each(|id| cluster.kill(id));
    cluster.node(1).run(&["quorum", "recover"]).unwrap();
    cluster.start(&[1]);
    cluster.await_voters(&[1]);
    cluster.await_leader(&topic, 1, &[1]);
    cluster.start(&[2, 3]);
    cluster.await_all(Client::cluster_id, cluster_id);
    for id in [2, 3] {
        assert_eq!(cluster.any().add_voter(id, cluster.node(id)), Ok(()));
    }
    cluster.await_voters(&[1, 2, 3]);
    cluster.await_isr(&topic, &[1, 2, 3]);
    assert_eq!(cluster.await_identical_logs(&topic), ["survives"]);
}
