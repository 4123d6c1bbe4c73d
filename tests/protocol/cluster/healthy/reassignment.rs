//! Moving replicas between brokers.

use crate::support::*;

const BATCH_BYTES: usize = 900_000;
const BATCHES: i64 = 6;

/// A partition on broker 1 that takes several fetches to copy.
fn large_topic(cluster: &Cluster, configs: &[(&str, &str)]) -> Topic {
    let (topic, batch) = (cluster.topic_on(&[1], configs), Batch::sized(BATCH_BYTES).encode());
    for _ in 0..BATCHES {
        assert_eq!(outcome(cluster.client(1).produce_bytes(&topic, 0, batch.clone()).error_code), Ok(()));
    }
    topic
}

/// Starts to move a partition from broker 1 to 2 at a crawl, on the `leader` or the `follower` side.
/// That an unthrottled move overtakes it shows that it is held.
fn throttled_move(cluster: &Cluster, side: &str) -> Topic {
    let (rate, replicas) =
        (format!("{side}.replication.throttled.rate"), format!("{side}.replication.throttled.replicas"));
    for id in [1, 2] {
        let (mut client, broker) = (cluster.client(id), Resource::Node(id));
        assert_eq!(client.alter_configs(broker, &[(Operation::Set, &rate, "100")]), Ok(()));
    }
    let listed = if side == "leader" { "0:1" } else { "0:2" };
    let (held, free) = (large_topic(cluster, &[(&replicas, listed)]), large_topic(cluster, &[]));
    for topic in [&held, &free] {
        assert_eq!(cluster.any().reassign(topic, &[2]), Ok(()));
    }
    cluster.await_replicas(&free, &[2]);

    let in_progress = Reassignment { replicas: vec![1, 2], adding: vec![2], removing: vec![1] };
    for id in cluster.brokers() {
        assert_eq!(cluster.client(id).reassignment(&held), Some(in_progress.clone()));
    }
    held
}

#[test]
fn a_partition_moves_with_its_records_and_leaves_nothing_behind() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1], &[]);
    cluster.client(1).append(&topic, 0, &["a", "b"]);
    let moves = [(1, 2), (2, 3)];
    for (version, (from, to)) in
        cluster.implementation.versions::<AlterPartitionReassignmentsRequest>().zip(moves)
    {
        let mut client = cluster.client(from);
        assert_eq!(client.pin::<AlterPartitionReassignmentsRequest>(version).reassign(&topic, &[to]), Ok(()));
        cluster.await_replicas(&topic, &[to]);
        assert_eq!(client.reassignment(&topic), None);
        eventually_eq(|| cluster.client(to).high_watermark(&topic), Ok(2));
        assert_eq!(cluster.client(to).values(&topic, 0), ["a", "b"]);
        eventually_eq(|| client.replica_size(&topic), None);
    }
}

#[test]
fn the_replication_factor_changes_unless_the_request_forbids_it() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1], &[]);
    cluster.client(1).append(&topic, 0, &["a"]);
    let cautious = reassignment_request(&topic, Some(&[1, 2])).with_allow_replication_factor_change(false);
    assert_eq!(cluster.any().send_reassignment(&cautious), Err(InvalidReplicationFactor));

    assert_eq!(cluster.any().reassign(&topic, &[3, 2, 1]), Ok(()));
    assert_eq!(cluster.await_replicas(&topic, &[3, 2, 1]), 1);
    cluster.await_all(|client| client.readable(&topic), Ok(vec!["a".to_owned()]));

    assert_eq!(cluster.any().reassign(&topic, &[2, 3]), Ok(()));
    assert_eq!(cluster.await_replicas(&topic, &[2, 3]), 2);
    eventually_eq(|| cluster.client(2).high_watermark(&topic), Ok(1));
    assert_eq!(cluster.client(2).produce(&topic, 0, &Batch::of(["b"])), Ok(1));
}

#[test]
fn a_new_replica_starts_where_the_leaders_log_does_even_inside_a_batch() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1], &[]);
    cluster.client(1).append(&topic, 0, &["a"]);
    cluster.client(1).produce(&topic, 0, &Batch::of(["b", "c", "d"])).unwrap();
    assert_eq!(cluster.client(1).delete_records(&topic, 0, 2), Ok(2));

    assert_eq!(cluster.any().reassign(&topic, &[3]), Ok(()));
    cluster.await_replicas(&topic, &[3]);
    let mut leader = cluster.client(3);
    eventually_eq(|| leader.high_watermark(&topic), Ok(4));
    assert_eq!(leader.fetch(Fetch::of(&topic, 0, 2)).only().values(), ["b", "c", "d"]);
}

#[test]
fn a_move_that_the_leader_throttles_ends_once_the_throttle_is_lifted() {
    let cluster = Cluster::healthy();
    let topic = throttled_move(&cluster, "leader");
    let lift = [(Operation::Delete, "leader.replication.throttled.replicas", "")];
    assert_eq!(cluster.any().alter_configs(Resource::Topic(&topic), &lift), Ok(()));
    cluster.await_replicas(&topic, &[2]);
    assert_eq!(cluster.client(2).replica_size(&topic), Some(BATCHES * BATCH_BYTES as i64));
}

#[test]
fn a_move_that_the_follower_throttles_can_be_cancelled() {
    let cluster = Cluster::healthy();
    let topic = throttled_move(&cluster, "follower");
    let cancel = reassignment_request(&topic, None);
    assert_eq!(cluster.any().send_reassignment(&cancel), Ok(()));
    cluster.await_replicas(&topic, &[1]);
    assert_eq!(cluster.any().reassignment(&topic), None);
    assert_eq!(cluster.any().send_reassignment(&cancel), Err(NoReassignmentInProgress));
    eventually_eq(|| cluster.client(2).replica_size(&topic), None);
    assert_eq!(cluster.client(1).produce(&topic, 0, &Batch::of(["a"])), Ok(BATCHES));
}

#[test]
fn an_impossible_move_is_refused() {
    let cluster = Cluster::healthy();
    let (topic, mut client) = (cluster.topic_on(&[1, 2], &[]), cluster.any());
    for replicas in [&[][..], &[1, 1], &[1, 9], &[-1]] {
        assert_eq!(client.reassign(&topic, replicas), Err(InvalidReplicaAssignment), "{replicas:?}");
    }
    assert_eq!(client.reassign(&Topic::unknown(), &[1]), Err(UnknownTopicOrPartition));
    assert_eq!(client.partition(&topic).replicas, [1, 2]);
}
