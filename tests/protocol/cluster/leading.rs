//! What a leader, and a coordinator on it, do while a follower cannot answer.

use super::in_sync::patient;
use crate::support::*;

/// A follower that is paused stays in sync, so nothing commits.
fn stubborn(brokers: i32) -> Cluster {
    patient(brokers).set("replica.lag.time.max.ms", FOREVER_MS)
}

fn coordinated() -> (Cluster, Topic, String, i32) {
    let cluster =
        stubborn(3).set("offsets.topic.num.partitions", 1).set("offsets.commit.timeout.ms", 500).started();
    let (topic, group) = (cluster.topic_on(&[1, 2, 3], &[]), unique("group"));
    let coordinator = cluster.await_coordinator(&group);
    (cluster, topic, group, coordinator)
}

#[test]
fn a_new_leader_names_no_end_until_it_knows_the_high_watermark() {
    let mut cluster = stubborn(3).started();
    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    cluster.pause(3);
    cluster.client(1).produce_unreplicated(&topic, 0, "a");
    eventually("the successor has the record", || cluster.client(2).replica_size(&topic) > Some(0));
    cluster.lead_with(&topic, &[2, 1, 3]);

    let mut leader = cluster.client(2);
    assert_eq!(leader.high_watermark(&topic), Err(OffsetNotAvailable));
    assert_eq!(leader.list_offset(&topic, 0, 0).map(|found| found.offset), Err(OffsetNotAvailable));
    assert_eq!(
        cluster.client(2).pin::<ListOffsetsRequest>(4).high_watermark(&topic),
        Err(LeaderNotAvailable)
    );
    for id in [1, 2] {
        let debugging = list_offsets_request(&topic, &[(0, LATEST)]).with_replica_id(BrokerId(-2));
        assert_eq!(only(only(cluster.client(id).call(&debugging).topics).partitions).offset, 1);
    }
    cluster.resume(3);
    eventually_eq(|| leader.high_watermark(&topic), Ok(1));
}

#[test]
fn a_deletion_times_out_while_a_live_follower_has_the_records() {
    let mut cluster = stubborn(2).started();
    let (topic, mut leader) = (cluster.topic_on(&[1, 2], &[]), cluster.client(1));
    leader.append(&topic, 0, &["a", "b"]);
    cluster.pause(2);
    let response = leader.call(&delete_records_request(&topic, 0, 1).with_timeout_ms(50));
    let result = only(only(response.topics).partitions);
    assert_eq!((outcome(result.error_code), result.low_watermark), (Err(RequestTimedOut), 0));
    cluster.resume(2);
    assert_eq!(leader.delete_records(&topic, 0, 1), Ok(1));
}

#[test]
fn a_commit_that_timed_out_is_seen_once_it_has_committed() {
    let (mut cluster, topic, group, coordinator) = coordinated();
    let mut member = cluster.client(coordinator).member(&group).settle();
    assert_eq!(member.commit(&topic, 1), Ok(()));
    let follower = cluster.brokers_but(coordinator)[0];
    cluster.pause(follower);
    assert_eq!(member.commit(&topic, 2), Err(CoordinatorNotAvailable));
    let meanwhile = member.client.committed(&group, &topic, 0);
    assert!(matches!(meanwhile, Err(CoordinatorNotAvailable | CoordinatorLoadInProgress)), "{meanwhile:?}");

    cluster.resume(follower);
    eventually_eq(|| member.client.committed(&group, &topic, 0), Ok(Commit::at(2)));
    assert_eq!((member.heartbeat(), member.commit(&topic, 3)), (Ok(()), Ok(())));
}

#[test]
fn a_waiting_join_is_refused_when_its_coordinator_moves() {
    let (cluster, _, group, coordinator) = coordinated();
    let mut client = cluster.client(coordinator);
    let (_silent, mut newcomer) = (client.member(&group).settle(), client.member(&group));
    let joining = newcomer.start_join();
    client.await_group(&group, "PreparingRebalance", 2);

    let offsets = client.await_topic("__consumer_offsets", 1);
    cluster.lead_with(&offsets, &[cluster.brokers_but(coordinator), vec![coordinator]].concat());
    assert_eq!(newcomer.finish_join(joining).err(), Some(NotCoordinator));
}

#[test]
fn the_metrics_follow_a_caught_up_follower_out_of_sync_and_back_with_no_write() {
    let mut cluster = Cluster::isolated(2).set("broker.session.timeout.ms", 2000).started();
    let topic = cluster.topic_on(&[1, 2], &[("min.insync.replicas", "2")]);
    cluster.topic_on(&[2], &[]);
    let read = |cluster: &Cluster, id, prefix: &str, names: &[&str]| -> Vec<f64> {
        names.iter().flat_map(|name| cluster.process(id).metric(&format!("{prefix}_{name}"))).collect()
    };
    let of_broker = |cluster: &Cluster, id| {
        let gauges = [
            "leadercount",
            "underreplicatedpartitions",
            "underminisrpartitioncount",
            "atminisrpartitioncount",
        ];
        let names = [&gauges[..], &["isrshrinks_total", "isrexpands_total"]].concat();
        read(cluster, id, "kafka_server_replicamanager", &names)
    };
    let of_controller = |cluster: &Cluster, id| {
        let names =
            ["activecontrollercount", "offlinepartitionscount", "activebrokercount", "fencedbrokercount"];
        read(cluster, id, "kafka_controller_kafkacontroller", &names)
    };
    assert!(of_broker(&cluster, CONTROLLER).is_empty() && of_controller(&cluster, 1).is_empty());
    assert_eq!(of_broker(&cluster, 1), [1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    cluster.pause(2);
    cluster.await_leader(&topic, 1, &[1]);
    assert_eq!(of_broker(&cluster, 1), [1.0, 1.0, 1.0, 0.0, 1.0, 0.0]);
    eventually_eq(|| of_controller(&cluster, CONTROLLER), [1.0, 1.0, 1.0, 1.0]);

    cluster.resume(2);
    cluster.await_leader(&topic, 1, &[1, 2]);
    assert_eq!(of_broker(&cluster, 1), [1.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    eventually_eq(|| of_controller(&cluster, CONTROLLER), [1.0, 0.0, 2.0, 0.0]);
}
