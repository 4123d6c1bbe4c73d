//! Every broker tells the same story, and takes any administrative request.

use crate::support::*;

#[test]
fn every_broker_describes_the_same_cluster() {
    let cluster = Cluster::healthy();
    let expected = [1, 2, 3].map(|id| (id, cluster.address(id).port().into(), format!("rack-{id}")));
    let cluster_id = cluster.any().cluster_id();
    for id in cluster.brokers() {
        let metadata = cluster.client(id).call(&metadata_request(&[], false));
        let brokers = metadata.brokers.into_iter();
        assert_eq!(sorted(brokers.map(|it| (it.node_id.0, it.port, it.rack.unwrap().to_string()))), expected);
        assert_eq!(metadata.cluster_id, Some(text(&cluster_id)));
        assert!(cluster.brokers().contains(&metadata.controller_id.0));

        let brokers = cluster.client(id).call(&DescribeClusterRequest::default()).brokers.into_iter();
        assert_eq!(
            sorted(brokers.map(|it| (it.broker_id.0, it.port, it.rack.unwrap().to_string()))),
            expected
        );
    }
}

#[test]
fn every_broker_describes_the_quorum() {
    let cluster = Cluster::healthy();
    let active = cluster.active_controller();
    for version in cluster.implementation.versions::<DescribeQuorumRequest>() {
        for id in cluster.brokers() {
            let quorum = cluster.client(id).pin::<DescribeQuorumRequest>(version).describe_quorum().unwrap();
            assert_eq!(quorum.leader_id.0, active);
            assert!(quorum.leader_epoch > 0 && quorum.high_watermark > 0, "{quorum:?}");
            assert_eq!(sorted(quorum.current_voters.iter().map(|voter| voter.replica_id.0)), [1, 2, 3]);
            assert_eq!(quorum.observers, []);
        }
    }
    eventually("every voter holds what is committed", || {
        let quorum = cluster.any().describe_quorum().unwrap();
        quorum.current_voters.iter().all(|voter| voter.log_end_offset >= quorum.high_watermark)
    });
}

#[test]
fn the_metadata_version_is_a_finalized_feature() {
    let cluster = Cluster::healthy();
    let request =
        new!(ApiVersionsRequest { client_software_name: text("tests"), client_software_version: text("1") });
    for id in cluster.brokers() {
        let response = cluster.client(id).call(&request);
        let supported = response.supported_features.iter().find(|it| it.name.as_str() == "metadata.version");
        let finalized = response.finalized_features.iter().find(|it| it.name.as_str() == "metadata.version");
        let (supported, level) = (supported.unwrap(), finalized.unwrap().max_version_level);
        assert!(level >= 1 && (supported.min_version..=supported.max_version).contains(&level));
        assert!(response.finalized_features_epoch >= 0);
    }
}

#[test]
fn a_change_made_through_any_broker_reaches_them_all() {
    let cluster = Cluster::healthy();
    for id in cluster.brokers() {
        let (mut client, name) = (cluster.client(id), unique("topic"));
        assert_eq!(client.create_topic(creatable(&name, 1, &[])), Ok(()));
        cluster.await_all(|client| client.partitions(&name).len(), 1);
        assert_eq!(client.create_topic(creatable(&name, 1, &[])), Err(TopicAlreadyExists));
        let topic = Topic { id: client.topic_metadata(&name).unwrap().topic_id, name };

        let grown = new!(create_partitions_request::CreatePartitionsTopic {
            name: text(&topic.name),
            count: 4,
            assignments: None,
        });
        let response =
            client.call(&new!(CreatePartitionsRequest { topics: vec![grown], timeout_ms: 30_000 }));
        assert_eq!(outcome(only(response.results).error_code), Ok(()));
        cluster.await_all(|client| client.partitions(&topic.name).len(), 4);

        client.set(&topic, "retention.ms", "123456");
        cluster.await_all(|client| client.config(Resource::Topic(&topic), "retention.ms").0, "123456");

        assert_eq!(client.delete_topic(&topic.name), Ok(()));
        cluster.await_all(|client| client.partitions(&topic.name).len(), 0);
    }
}

#[test]
fn a_brokers_own_setting_changes_on_that_broker_alone() {
    let cluster = Cluster::healthy();
    let (key, value) = ("log.cleaner.delete.retention.ms", "86400001");
    for id in cluster.brokers() {
        let (mut client, resource) = (cluster.client(id), Resource::Node(id));
        assert_eq!(client.config(resource, key).1, Source::Default as i8);
        assert_eq!(client.alter_configs(resource, &[(Operation::Set, key, value)]), Ok(()));
        client.await_config(resource, key, value, Source::DynamicBroker);
    }
    for id in cluster.brokers() {
        let changes = [(Operation::Delete, key, "")];
        assert_eq!(cluster.client(id).alter_configs(Resource::Node(id), &changes), Ok(()));
    }
}

#[test]
fn any_broker_makes_a_topic_on_first_use() {
    let cluster = Cluster::healthy();
    for id in cluster.brokers() {
        let name = unique("topic");
        cluster.client(id).call(&metadata_request(&[&name], true));
        cluster.await_all(|client| client.partitions(&name).pop().map(|it| it.isr), Some(vec![1, 2, 3]));
    }
}

#[test]
fn a_topic_cannot_use_brokers_that_are_not_there() {
    let cluster = Cluster::healthy();
    let topics = vec![creatable(&unique("topic"), 1, &[]).with_replication_factor(7)];
    let result = only(cluster.any().call(&new!(CreateTopicsRequest { topics })).topics);
    assert_eq!(outcome(result.error_code), Err(InvalidReplicationFactor));
    assert_has_line(&result.error_message.unwrap(), &["7", "3"]);

    for replicas in [[1, 9], [2, 2]] {
        assert_eq!(cluster.any().create_topic(assigned(&replicas, &[])), Err(InvalidReplicaAssignment));
    }
}

#[test]
fn replicas_and_leaders_are_spread_evenly() {
    let cluster = Cluster::healthy();
    let partitions = cluster.any().partitions(&cluster.topic(12, 2).name);
    for id in cluster.brokers() {
        assert_eq!(partitions.iter().filter(|partition| partition.leader == id).count(), 4);
        let replicas = partitions.iter().filter(|partition| partition.replicas.contains(&id)).count();
        // Kafka leaves the followers partly to chance.
        assert!(replicas == 8 || cluster.implementation == Implementation::Kafka, "{partitions:?}");
    }
    assert!(partitions.iter().all(|partition| partition.leader == partition.replicas[0]));
}
