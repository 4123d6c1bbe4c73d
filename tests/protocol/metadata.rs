//! Metadata, DescribeCluster and DescribeTopicPartitions.

use describe_topic_partitions_request::{Cursor, TopicRequest};
use metadata_request::MetadataRequestTopic;

use crate::support::*;

fn names(response: &MetadataResponse) -> Vec<&str> {
    response.topics.iter().map(|topic| topic.name.as_ref().unwrap().as_str()).collect()
}

#[test]
fn every_version_describes_the_broker_and_a_topic() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(3);
    for version in broker.versions::<MetadataRequest>() {
        let response = client.call_at(version, &metadata_request(&[&topic.name], true));
        assert_eq!(names(&response), [&topic.name]);
        // Older librdkafka cannot skip a tagged field that it does not know.
        let printed = format!("{response:?}");
        assert_eq!(printed.matches("tagged_fields").count(), printed.matches("tagged_fields: {}").count());

        let node = only(response.brokers);
        assert_eq!((node.node_id.0, node.port, node.rack), (NODE_ID, broker.address.port().into(), None));
        assert_eq!(node.host.as_str(), "127.0.0.1");
        assert_eq!(response.controller_id.0, if version >= 1 { NODE_ID } else { -1 });
        assert_eq!(response.cluster_id.map(|id| id.len()), (version >= 2).then_some(22));
        assert_eq!((response.error_code, response.cluster_authorized_operations), (0, i32::MIN));

        let described = only(response.topics);
        assert_eq!((described.error_code, described.is_internal), (0, false));
        assert_eq!(described.topic_id, if version >= 10 { topic.id } else { Uuid::nil() });
        assert_eq!(described.topic_authorized_operations, i32::MIN);
        assert_eq!(sorted(described.partitions.iter().map(|partition| partition.partition_index)), [0, 1, 2]);
        for partition in described.partitions {
            assert_eq!((partition.error_code, partition.leader_id.0), (0, NODE_ID));
            assert_eq!(partition.leader_epoch, if version >= 7 { 0 } else { -1 });
            assert_eq!([partition.replica_nodes, partition.isr_nodes], [[BrokerId(NODE_ID)]; 2]);
            assert!(partition.offline_replicas.is_empty());
        }
    }
}

#[test]
fn every_version_describes_thousands_of_partitions() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(2100);
    for version in broker.versions::<MetadataRequest>() {
        let response = client.call_at(version, &metadata_request(&[&topic.name], true));
        assert_eq!((response.throttle_time_ms, only(response.brokers).node_id.0), (0, NODE_ID));
        let partitions = only(response.topics).partitions;
        assert!(sorted(partitions.iter().map(|partition| partition.partition_index)).into_iter().eq(0..2100));
        assert!(partitions.iter().all(|partition| partition.isr_nodes == [BrokerId(NODE_ID)]));
    }
    client.delete_topic(&topic.name).unwrap();
}

#[test]
fn null_means_all_topics_and_so_does_an_empty_list_in_version_0() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for version in broker.versions::<MetadataRequest>() {
        let empty = client.call_at(version, &metadata_request(&[], true));
        if version == 0 {
            assert!(names(&empty).contains(&&*topic.name));
        } else {
            assert_eq!(empty.topics, []);
            assert!(
                names(&client.call_at(version, &new!(MetadataRequest { topics: None })))
                    .contains(&&*topic.name)
            );
        }
    }
}

/// librdkafka writes the null count in four bytes where one belongs, which leaves three spare at the end.
#[test]
fn librdkafkas_overlong_request_for_all_topics_is_understood() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let (frame, pending) = client.frame_body::<MetadataRequest>(12, &[0, 0, 0, 0, 1, 0, 0]);
    client.write(&frame);
    assert!(names(&client.receive(pending)).contains(&&*topic.name));
}

#[test]
fn topics_are_found_by_id() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, unknown) = (client.topic(1), Topic::unknown());
    let mut by_id = |topic_id| {
        let topics = Some(vec![new!(MetadataRequestTopic { topic_id, name: None })]);
        let found = only(client.call(&new!(MetadataRequest { topics })).topics);
        (outcome(found.error_code), found.topic_id, found.name)
    };
    assert_eq!(by_id(topic.id), (Ok(()), topic.id, Some(text(&topic.name))));
    assert_eq!(by_id(unknown.id), (Err(UnknownTopicId), unknown.id, None));
}

#[test]
fn a_topic_asked_for_twice_is_described_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    assert_eq!(names(&client.call(&metadata_request(&[&topic.name, &topic.name], false))), [&topic.name]);
}

#[test]
fn asking_creates_a_topic_with_the_default_partitions_only_if_the_client_allows_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let refused = unique("refused");
    assert_eq!(client.topic_metadata(&refused).err(), Some(UnknownTopicOrPartition));
    for version in [0, 3, 4, MetadataRequest::NEWEST] {
        let name = unique("automatic");
        let first = only(client.call_at(version, &metadata_request(&[&name], true)).topics);
        assert!(matches!(
            outcome(first.error_code),
            Ok(()) | Err(UnknownTopicOrPartition | LeaderNotAvailable)
        ));
        client.await_topic(&name, 2);
    }
    assert_eq!(client.topic_metadata(&refused).err(), Some(UnknownTopicOrPartition));
}

#[test]
fn an_illegal_name_is_invalid_rather_than_unknown() {
    let broker = Broker::start();
    let mut client = broker.client();
    for name in ["", "..", "a/b", &"x".repeat(250)] {
        for create in [true, false] {
            let topic = only(client.call(&metadata_request(&[name], create)).topics);
            assert_eq!(outcome(topic.error_code), Err(InvalidTopicException), "{name:?}");
        }
    }
}

#[test]
fn the_offsets_topic_is_internal_and_compacted() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.group();
    let offsets = client.await_topic("__consumer_offsets", 6);
    assert!(client.topic_metadata(&offsets.name).unwrap().is_internal);
    assert_eq!(client.config(Resource::Topic(&offsets), "cleanup.policy").0, "compact");
}

#[test]
fn without_an_authorizer_every_operation_is_authorized() {
    const ON_A_TOPIC: i32 = 0b1101_1111_1000;
    const ON_THE_CLUSTER: i32 = 0b1_1111_1010_0000;
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let request = metadata_request(&[&topic.name], false)
        .with_include_topic_authorized_operations(true)
        .with_include_cluster_authorized_operations(true);
    let response = client.call_at(10, &request);
    assert_eq!(response.cluster_authorized_operations, ON_THE_CLUSTER);
    assert_eq!(only(response.topics).topic_authorized_operations, ON_A_TOPIC);

    let cluster = client.call(&new!(DescribeClusterRequest { include_cluster_authorized_operations: true }));
    assert_eq!(cluster.cluster_authorized_operations, ON_THE_CLUSTER);
}

#[test]
fn every_version_of_describe_cluster_agrees_with_metadata() {
    let broker = Broker::start();
    let mut client = broker.client();
    let metadata = client.call(&metadata_request(&[], false));
    let expected = only(metadata.brokers);
    for version in broker.versions::<DescribeClusterRequest>() {
        let cluster = client.call_at(version, &DescribeClusterRequest::default());
        assert_eq!((cluster.error_code, cluster.endpoint_type, cluster.controller_id.0), (0, 1, NODE_ID));
        assert_eq!(Some(cluster.cluster_id), metadata.cluster_id);
        assert_eq!(cluster.cluster_authorized_operations, i32::MIN);
        let node = only(cluster.brokers);
        assert_eq!(
            (node.broker_id, &node.host, node.port),
            (expected.node_id, &expected.host, expected.port)
        );
        assert!(!node.is_fenced);
    }
}

#[test]
fn a_broker_does_not_describe_other_kinds_of_endpoint() {
    let broker = Broker::start();
    for (endpoint_type, error) in [(2, MismatchedEndpointType), (9, UnsupportedEndpointType)] {
        let response = broker.client().call(&new!(DescribeClusterRequest { endpoint_type }));
        assert_eq!(outcome(response.error_code), Err(error));
    }
}

fn describe_partitions(names: &[&str]) -> DescribeTopicPartitionsRequest {
    let topics = names.iter().map(|name| new!(TopicRequest { name: text(name) })).collect();
    new!(DescribeTopicPartitionsRequest { topics })
}

#[test]
fn describe_topic_partitions_gives_leaders_and_replicas_and_creates_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, unknown) = (client.topic(1), Topic::unknown());
    let response = client.call(&describe_partitions(&[&unknown.name, &topic.name]));
    assert_eq!(response.next_cursor, None);
    let [found, missing] = response.topics.try_into().unwrap();
    assert_eq!(
        (missing.name, outcome(missing.error_code)),
        (Some(text(&unknown.name)), Err(UnknownTopicOrPartition))
    );
    assert_eq!((found.error_code, found.topic_id, found.is_internal), (0, topic.id, false));

    let partition = only(found.partitions);
    assert_eq!((partition.leader_id.0, partition.leader_epoch), (NODE_ID, 0));
    assert_eq!([partition.replica_nodes, partition.isr_nodes], [[BrokerId(NODE_ID)]; 2]);
    assert_eq!([partition.eligible_leader_replicas, partition.last_known_elr], [Some(vec![]), Some(vec![])]);

    let all = client.call(&describe_partitions(&[])).topics;
    assert!(all.iter().any(|described| described.topic_id == topic.id));
    assert!(all.iter().all(|described| described.name != Some(text(&unknown.name))));
}

#[test]
fn describe_topic_partitions_pages_in_name_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    let prefix = unique("paged");
    let [a, b] = ["a", "b"].map(|suffix| client.topic_from(creatable(&format!("{prefix}-{suffix}"), 3, &[])));
    let all: Vec<_> = [a.id, b.id].into_iter().flat_map(|id| [(id, 0), (id, 1), (id, 2)]).collect();
    for limit in [1, 2, 3, 4, 6] {
        let mut request = describe_partitions(&[&b.name, &a.name]).with_response_partition_limit(limit);
        for (n, expected) in all.chunks(limit as usize).enumerate() {
            assert_eq!(request.cursor.is_some(), n > 0);
            let response = client.call(&request);
            let page = response.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(|partition| (topic.topic_id, partition.partition_index))
            });
            assert_eq!(page.collect::<Vec<_>>(), expected);
            request.cursor = response.next_cursor.map(|next| {
                new!(Cursor { topic_name: next.topic_name, partition_index: next.partition_index })
            });
        }
        assert_eq!(request.cursor, None);
    }
}

#[test]
fn a_cursor_outside_the_request_is_invalid() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for (name, partition_index) in [("elsewhere", 0), (&topic.name, -1)] {
        let cursor = Some(new!(Cursor { topic_name: text(name), partition_index }));
        let response = client.call(&describe_partitions(&[&topic.name]).with_cursor(cursor));
        assert_eq!(outcome(only(response.topics).error_code), Err(InvalidRequest));
    }
}
