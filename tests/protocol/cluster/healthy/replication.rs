//! Records reach the followers, and consumers may read them there.

use crate::support::*;

fn from_rack(rack: &str, fetch: Fetch) -> Fetch {
    Fetch(fetch.0.with_rack_id(text(rack)))
}

#[test]
fn every_replica_holds_a_write_once_it_is_acknowledged() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[2, 3, 1], &[("min.insync.replicas", "2")]);
    let mut leader = cluster.client(2);
    for written in 1..=3 {
        leader.produce(&topic, 0, &Batch::sized(50_000)).unwrap();
        assert_eq!(leader.high_watermark(&topic), Ok(written));
        for id in cluster.brokers() {
            assert_eq!(cluster.client(id).replica_size(&topic), Some(written * 50_000));
        }
    }
    let bytes = |client: &mut Client| -> Vec<Bytes> {
        client.fetch(Fetch::of(&topic, 0, 0)).only().batches.into_iter().map(|batch| batch.bytes).collect()
    };
    let expected = bytes(&mut leader);
    cluster.await_all(|client| bytes(client) == expected, true);
}

#[test]
fn partitions_of_every_leader_and_core_replicate() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic(18, 3);
    for (index, partition) in (0..).zip(cluster.any().partitions(&topic.name)) {
        let mut leader = cluster.client(partition.leader);
        eventually_eq(|| leader.list_offset(&topic, index, LATEST).err(), None);
        leader.append(&topic, index, &["a", "b"]);
    }
    let expected: Vec<_> = (0..18).map(|index| (index, 2)).collect();
    cluster.await_all(|client| client.fetch(Fetch::of_all(&topic, 0..18)).batch_counts(), expected);
}

#[test]
fn a_minimum_above_the_number_of_replicas_asks_for_them_all() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2], &[("min.insync.replicas", "3")]);
    assert_eq!(cluster.client(1).produce(&topic, 0, &Batch::of(["a"])), Ok(0));
}

#[test]
fn a_consumer_is_sent_to_the_replica_in_its_rack() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2], &[]);
    let mut leader = cluster.client(1);
    leader.append(&topic, 0, &["a"]);
    let mut ask = |rack| {
        let fetched = leader.fetch(from_rack(rack, Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1))).only();
        (fetched.outcome, fetched.data.preferred_read_replica.0, fetched.batches.len())
    };
    assert_eq!(ask("rack-2"), (Ok(()), 2, 0));
    for rack in ["rack-1", "rack-3", ""] {
        assert_eq!(ask(rack), (Ok(()), -1, 1), "{rack}");
    }

    let fetched = cluster.client(2).fetch(from_rack("rack-2", Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1)));
    let fetched = fetched.only();
    assert_eq!((fetched.values(), fetched.data.preferred_read_replica.0), (vec!["a".to_owned()], -1));
}

#[test]
fn a_write_ends_a_long_poll_on_a_follower() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[3, 1], &[]);
    cluster.client(3).append(&topic, 0, &["old"]);
    let mut reader = cluster.client(1);
    eventually_eq(|| reader.readable(&topic).map(|values| values.len()), Ok(1));
    let pending = reader.park(Fetch::of(&topic, 0, 1).wait(FOREVER_MS, 1));
    cluster.client(3).append(&topic, 0, &["news"]);
    assert_eq!(reader.receive_fetch(pending).only().values(), ["news"]);
}

#[test]
fn a_follower_refuses_what_only_a_leader_may_do() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2], &[]);
    cluster.client(1).append(&topic, 0, &["a"]);
    for id in [2, 3] {
        let mut client = cluster.client(id);
        assert_eq!(client.produce(&topic, 0, &Batch::of(["b"])), Err(NotLeaderOrFollower));
        assert_eq!(client.high_watermark(&topic), Err(NotLeaderOrFollower));
        assert_eq!(client.delete_records(&topic, 0, 1), Err(NotLeaderOrFollower));
        assert_eq!(client.pin::<FetchRequest>(10).readable(&topic), Err(NotLeaderOrFollower));
    }
}

#[test]
fn deleted_records_are_gone_from_every_replica_when_the_answer_comes() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    cluster.client(1).append(&topic, 0, &["a", "b", "c"]);
    assert_eq!(cluster.client(1).delete_records(&topic, 0, 2), Ok(2));
    for id in cluster.brokers() {
        assert_eq!(cluster.client(id).readable(&topic), Err(OffsetOutOfRange), "broker {id}");
    }
}
