//! Moving leadership on purpose, and what clients are told of it.

use crate::support::*;

#[test]
fn an_election_gives_a_partition_to_its_preferred_replica() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    let orders = [[2, 3, 1], [3, 1, 2], [1, 2, 3]];
    for (version, order) in cluster.implementation.versions::<ElectLeadersRequest>().zip(orders) {
        let mut client = cluster.client(order[1]);
        client.pin::<ElectLeadersRequest>(version);
        let before = client.partition(&topic);
        assert_eq!(client.reassign(&topic, &order), Ok(()));
        assert_eq!(cluster.await_replicas(&topic, &order), before.leader);

        assert_eq!(client.elect(&topic, Election::Preferred), Ok(()));
        cluster.await_leader(&topic, order[0], &[1, 2, 3]);
        assert!(client.partition(&topic).epoch > before.epoch);
        assert_eq!(client.elect(&topic, Election::Preferred), Err(ElectionNotNeeded));
    }
    assert_eq!(cluster.any().elect(&topic, Election::Unclean), Err(ElectionNotNeeded));
    assert_eq!(cluster.any().elect(&Topic::unknown(), Election::Preferred), Err(UnknownTopicOrPartition));
}

#[test]
fn errors_carry_the_new_leader_and_its_address() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2], &[]);
    let mut old = cluster.client(1);
    let old_epoch = old.partition(&topic).epoch;
    cluster.lead_with(&topic, &[2, 1]);
    let (leader, port) = ((2, old.partition(&topic).epoch), i32::from(cluster.address(2).port()));
    eventually_eq(|| old.high_watermark(&topic), Err(NotLeaderOrFollower));

    let response = old.call(&produce_request(&topic, [(0, Batch::of(["a"]).encode())]));
    let (endpoint, refusal) =
        (only(response.node_endpoints), only(only(response.responses).partition_responses));
    assert_eq!(outcome(refusal.error_code), Err(NotLeaderOrFollower));
    assert_eq!((refusal.current_leader.leader_id.0, refusal.current_leader.leader_epoch), leader);
    assert_eq!((endpoint.node_id.0, endpoint.port, endpoint.rack), (2, port, Some(text("rack-2"))));

    let stale =
        Fetch::of(&topic, 0, 0).each_partition(|partition| partition.current_leader_epoch = old_epoch);
    for (id, error) in [(1, FencedLeaderEpoch), (2, FencedLeaderEpoch), (3, NotLeaderOrFollower)] {
        let response = cluster.client(id).call(&stale.0);
        let (endpoint, refusal) = (only(response.node_endpoints), only(only(response.responses).partitions));
        assert_eq!(outcome(refusal.error_code), Err(error), "broker {id}");
        assert_eq!((refusal.current_leader.leader_id.0, refusal.current_leader.leader_epoch), leader);
        assert_eq!((endpoint.node_id.0, endpoint.port), (2, port));
    }
}

#[test]
fn a_new_leader_knows_the_producers_of_the_old_one() {
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    let producer = cluster.any().producer();
    let batch = |sequence: i32| Batch::of([sequence.to_string()]).sent_by(producer, sequence);
    for sequence in 0..5 {
        assert_eq!(cluster.client(1).produce(&topic, 0, &batch(sequence)), Ok(sequence.into()));
    }
    cluster.lead_with(&topic, &[3, 2, 1]);

    let mut leader = cluster.client(3);
    eventually_eq(|| leader.high_watermark(&topic), Ok(5));
    assert_eq!(leader.produce(&topic, 0, &batch(7)), Err(OutOfOrderSequenceNumber));
    for sequence in 0..6 {
        assert_eq!(leader.produce(&topic, 0, &batch(sequence)), Ok(sequence.into()));
    }
    assert_eq!(leader.values(&topic, 0), ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn a_new_leader_knows_where_the_old_ones_epoch_ended() {
    use offset_for_leader_epoch_request::*;
    let cluster = Cluster::healthy();
    let topic = cluster.topic_on(&[1, 2], &[]);
    let leader_epoch = cluster.any().partition(&topic).epoch;
    cluster.client(1).append(&topic, 0, &["a", "b"]);
    cluster.lead_with(&topic, &[2, 1]);
    let mut leader = cluster.client(2);
    eventually_eq(|| leader.high_watermark(&topic), Ok(2));
    leader.append(&topic, 0, &["c"]);

    let partitions = vec![new!(OffsetForLeaderPartition { leader_epoch })];
    let topics = vec![new!(OffsetForLeaderTopic { topic: text(&topic.name), partitions })];
    let end = only(only(leader.call(&new!(OffsetForLeaderEpochRequest { topics })).topics).partitions);
    assert_eq!((outcome(end.error_code), end.leader_epoch, end.end_offset), (Ok(()), leader_epoch, 2));
    let epochs: Vec<i32> = leader.batches(&topic, 0).iter().map(|batch| batch.leader_epoch).collect();
    assert_eq!(epochs, [leader_epoch, leader_epoch, leader.partition(&topic).epoch]);
}
