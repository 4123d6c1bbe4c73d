//! Who may lead when no in-sync replica is left.

use crate::support::*;

/// Broker 2 has "both" and is up. Broker 1 has "only on 1" as well, and has crashed.
fn with_only_a_stale_replica(configs: &[(&str, &str)]) -> (Cluster, Topic) {
    let mut cluster = Cluster::isolated(2).started();
    let topic = cluster.topic_on(&[1, 2], configs);
    cluster.client(1).append(&topic, 0, &["both"]);
    cluster.terminate(2);
    cluster.client(1).append(&topic, 0, &["only on 1"]);
    cluster.kill(1);
    cluster.start(&[2]);
    cluster.await_all(Client::broker_ids, [2]);
    (cluster, topic)
}

#[track_caller]
fn assert_the_stale_replica_prevails(mut cluster: Cluster, topic: &Topic) {
    cluster.await_leader(topic, 2, &[2]);
    assert_eq!(cluster.client(2).produce(topic, 0, &Batch::of(["after"])), Ok(1));
    cluster.start(&[1]);
    cluster.await_leader(topic, 2, &[1, 2]);
    assert_eq!(cluster.await_identical_logs(topic), ["both", "after"]);
}

#[test]
fn an_eligible_replica_is_elected_and_a_stale_one_is_not() {
    let mut cluster = Cluster::isolated(3).started();
    let topic = cluster.topic_on(&[1, 2, 3], &[("min.insync.replicas", "2")]);
    cluster.terminate(3);
    cluster.client(1).append(&topic, 0, &["committed"]);
    cluster.terminate(2);
    cluster.await_leader(&topic, 1, &[1]);
    assert_eq!(cluster.any().partition(&topic).eligible, [2]);

    cluster.kill(1);
    cluster.start(&[3]);
    cluster.await_leader(&topic, NO_LEADER, &[]);
    assert_eq!(cluster.any().partition(&topic).eligible, [1, 2]);

    cluster.start(&[2]);
    cluster.await_leader(&topic, 2, &[2, 3]);
    assert_eq!(cluster.any().partition(&topic).eligible, [0; 0]);
    cluster.await_all(|client| client.readable(&topic), Ok(vec!["committed".to_owned()]));
}

#[test]
fn a_crashed_leader_yields_to_an_eligible_replica_that_stopped_cleanly() {
    let mut cluster = Cluster::isolated(2).started();
    let topic = cluster.topic_on(&[1, 2], &[("min.insync.replicas", "2")]);
    cluster.client(1).append(&topic, 0, &["committed"]);
    cluster.terminate(2);
    cluster.kill(1);
    cluster.node(1).lose_records(&topic);

    cluster.start(&[1]);
    cluster.await_leader(&topic, NO_LEADER, &[]);
    assert_eq!(cluster.any().partition(&topic).eligible, [2]);
    cluster.start(&[2]);
    cluster.await_leader(&topic, 2, &[1, 2]);
    assert_eq!(cluster.await_identical_logs(&topic), ["committed"]);
}

#[test]
fn a_replica_that_may_hold_more_is_waited_for_and_elected_with_a_warning() {
    let (mut cluster, topic) = with_only_a_stale_replica(&[]);
    cluster.await_leader(&topic, NO_LEADER, &[]);
    assert_eq!(cluster.any().produce(&topic, 0, &Batch::of(["refused"])), Err(NotLeaderOrFollower));
    assert_eq!(cluster.any().elect(&topic, Election::Preferred), Err(PreferredLeaderNotAvailable));
    let described = only(cluster.any().topic_metadata(&topic.name).unwrap().partitions);
    assert_eq!(
        (outcome(described.error_code), ids(&described.offline_replicas)),
        (Err(LeaderNotAvailable), vec![1])
    );

    cluster.start(&[1]);
    cluster.await_leader(&topic, 1, &[1, 2]);
    assert_eq!(cluster.await_identical_logs(&topic), ["both", "only on 1"]);
    assert_has_line(&cluster.node(CONTROLLER).log(), &["WARN", &topic.name]);
}

#[test]
fn a_wiped_leader_yields_to_a_replica_that_has_data() {
    let (mut cluster, topic) = with_only_a_stale_replica(&[]);
    cluster.wipe(1);
    cluster.start(&[1]);
    cluster.await_leader(&topic, 2, &[1, 2]);
    assert_eq!(cluster.await_identical_logs(&topic), ["both"]);
}

#[test]
fn a_record_outlives_the_losses_of_all_its_replicas_but_one() {
    let mut cluster = Cluster::isolated(3).started();
    let topic = cluster.topic_on(&[1, 2, 3], &[("min.insync.replicas", "2")]);
    cluster.client(1).append(&topic, 0, &["committed"]);
    for id in [1, 2, 3] {
        cluster.kill(id);
    }
    cluster.wipe(2);
    cluster.node(3).lose_records(&topic);

    cluster.start(&[2, 3]);
    cluster.await_leader(&topic, NO_LEADER, &[]);
    cluster.start(&[1]);
    cluster.await_leader(&topic, 1, &[1, 2, 3]);
    assert_eq!(cluster.await_identical_logs(&topic), ["committed"]);
}

#[test]
fn an_unclean_election_takes_the_fullest_replica() {
    let mut cluster = Cluster::isolated(3).started();
    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    cluster.terminate(2);
    cluster.client(1).append(&topic, 0, &["on 1 and 3"]);
    cluster.terminate(3);
    cluster.kill(1);
    cluster.start(&[2, 3]);
    cluster.await_all(Client::broker_ids, [2, 3]);
    assert_eq!(cluster.any().elect(&topic, Election::Unclean), Ok(()));
    cluster.await_leader(&topic, 3, &[2, 3]);
}

#[test]
fn a_topic_may_allow_unclean_elections() {
    let (cluster, topic) = with_only_a_stale_replica(&[("unclean.leader.election.enable", "true")]);
    assert_the_stale_replica_prevails(cluster, &topic);
}

#[test]
fn allowing_unclean_elections_revives_a_partition_that_is_already_offline() {
    let (cluster, topic) = with_only_a_stale_replica(&[]);
    cluster.await_leader(&topic, NO_LEADER, &[]);
    cluster.any().set(&topic, "unclean.leader.election.enable", "true");
    assert_the_stale_replica_prevails(cluster, &topic);
}

#[test]
fn an_operator_may_ask_for_one_unclean_election() {
    let (cluster, topic) = with_only_a_stale_replica(&[]);
    assert_eq!(cluster.any().elect(&topic, Election::Unclean), Ok(()));
    assert_the_stale_replica_prevails(cluster, &topic);
}
