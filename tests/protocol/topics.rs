//! CreateTopics, CreatePartitions and DeleteTopics.

use create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use delete_topics_request::DeleteTopicState;

use crate::support::*;

fn fresh(partitions: i32) -> CreatableTopic {
    creatable(&unique("topic"), partitions, &[])
}

fn assigned(assignments: &[(i32, &[i32])]) -> CreatableTopic {
    let assignment = |&(partition_index, brokers): &(i32, &[i32])| {
        new!(CreatableReplicaAssignment {
            partition_index,
            broker_ids: brokers.iter().copied().map(BrokerId).collect(),
        })
    };
    fresh(-1).with_replication_factor(-1).with_assignments(assignments.iter().map(assignment).collect())
}

#[test]
fn every_version_creates_a_topic_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<CreateTopicsRequest>() {
        let name = unique("topic");
        let request =
            new!(CreateTopicsRequest { topics: vec![creatable(&name, 3, &[("retention.bytes", "5000")])] });
        let created = only(client.call_at(version, &request).topics);
        assert_eq!((created.name.as_str(), outcome(created.error_code)), (&*name, Ok(())));
        let topic = client.await_topic(&name, 3);
        assert_eq!(client.config(Resource::Topic(&topic), "retention.bytes").0, "5000");

        assert_eq!(created.topic_id, if version >= 7 { topic.id } else { Uuid::nil() });
        if version >= 5 {
            assert_eq!((created.num_partitions, created.replication_factor), (3, 1));
            let configs = created.configs.unwrap();
            let config = |key| {
                let config = configs.iter().find(|config| config.name.as_str() == key).unwrap();
                (config.value.as_deref(), config.config_source)
            };
            assert_eq!(config("retention.bytes"), (Some("5000"), Source::Topic as i8));
            assert_eq!(config("cleanup.policy"), (Some("delete"), Source::Default as i8));
        }

        let again = only(client.call_at(version, &request).topics);
        assert_eq!(outcome(again.error_code), Err(TopicAlreadyExists));
        assert_eq!(again.error_message.is_some_and(|message| message.contains(&name)), version >= 1);
    }
}

#[test]
fn minus_one_means_the_brokers_default() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = fresh(-1).with_replication_factor(-1);
    assert_eq!(client.pin::<CreateTopicsRequest>(4).create_topic(topic.clone()), Ok(()));
    client.await_topic(&topic.name, 2);
}

#[test]
fn replicas_can_be_assigned_by_hand() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = assigned(&[(2, &[NODE_ID]), (0, &[NODE_ID]), (1, &[NODE_ID])]);
    assert_eq!(client.create_topic(topic.clone()), Ok(()));
    client.await_topic(&topic.name, 3);
}

#[test]
fn the_longest_name_works_from_creation_to_deletion() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_from(creatable(&format!("{:x<249}", unique("Aa.9")), 1, &[]));
    client.append(&topic, 0, &["a"]);
    assert_eq!(client.values(&topic, 0), ["a"]);
    assert_eq!(client.delete_topic(&topic.name), Ok(()));
}

#[test]
fn a_bad_topic_is_refused_with_a_reason() {
    let broker = Broker::start();
    let mut client = broker.client();
    let named = |name: &str| creatable(name, 1, &[]);
    let configured = |key, value| creatable(&unique("topic"), 1, &[(key, value)]);
    let mut null_value = configured("retention.ms", "");
    null_value.configs[0].value = None;
    let cases = [
        (named(""), InvalidTopicException),
        (named("."), InvalidTopicException),
        (named(".."), InvalidTopicException),
        (named("../escape"), InvalidTopicException),
        (named("sp ace"), InvalidTopicException),
        (named("naïve"), InvalidTopicException),
        (named(&"x".repeat(250)), InvalidTopicException),
        (named("__cluster_metadata"), InvalidRequest),
        (fresh(0), InvalidPartitions),
        (fresh(-2), InvalidPartitions),
        (fresh(i32::MAX), PolicyViolation),
        (fresh(1).with_replication_factor(0), InvalidReplicationFactor),
        (fresh(1).with_replication_factor(2), InvalidReplicationFactor),
        (assigned(&[(0, &[NODE_ID])]).with_num_partitions(1), InvalidRequest),
        (assigned(&[(0, &[NODE_ID])]).with_replication_factor(1), InvalidRequest),
        (assigned(&[(0, &[])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[99])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[NODE_ID, NODE_ID])]), InvalidReplicaAssignment),
        (assigned(&[(1, &[NODE_ID])]), InvalidReplicaAssignment),
        (configured("no.such.setting", "1"), InvalidConfig),
        (configured("retention.ms", "soon"), InvalidConfig),
        (configured("cleanup.policy", "shred"), InvalidConfig),
        (configured("segment.bytes", "1"), InvalidConfig),
        (null_value, InvalidConfig),
    ];
    for (topic, error) in cases {
        let result = only(client.call(&new!(CreateTopicsRequest { topics: vec![topic.clone()] })).topics);
        assert_eq!(outcome(result.error_code), Err(error), "{topic:?}");
        assert!(result.error_message.is_some_and(|message| !message.is_empty()), "{topic:?}");
        assert!(client.topic_metadata(&topic.name).is_err(), "{topic:?}");
    }
}

#[test]
fn names_that_differ_only_in_dots_and_underscores_collide() {
    let broker = Broker::start();
    let mut client = broker.client();
    let prefix = unique("topic");
    assert_eq!(client.create_topic(creatable(&format!("{prefix}.a"), 1, &[])), Ok(()));
    assert_eq!(client.create_topic(creatable(&format!("{prefix}_a"), 1, &[])), Err(InvalidTopicException));
}

#[test]
fn each_topic_of_a_request_succeeds_or_fails_alone() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (good, bad, twice) = (fresh(1), fresh(0), fresh(1));
    let topics = vec![twice.clone(), bad.clone(), good.clone(), twice.clone()];
    let results = client.call(&new!(CreateTopicsRequest { topics })).topics;
    let outcome_of = |topic: &CreatableTopic| {
        outcome(results.iter().find(|result| result.name == topic.name).unwrap().error_code)
    };
    assert_eq!([&good, &bad, &twice].map(outcome_of), [Ok(()), Err(InvalidPartitions), Err(InvalidRequest)]);
    client.await_topic(&good.name, 1);
    assert_eq!(client.topic_metadata(&twice.name).err(), Some(UnknownTopicOrPartition));
}

#[test]
fn validate_only_creates_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = fresh(1);
    for (topic, expected) in [(topic.clone(), Ok(())), (fresh(0), Err(InvalidPartitions))] {
        let response = client.call(&new!(CreateTopicsRequest { topics: vec![topic], validate_only: true }));
        assert_eq!(outcome(only(response.topics).error_code), expected);
    }
    assert_eq!(client.create_topic(topic), Ok(()));
}

#[test]
fn of_racing_creations_exactly_one_wins() {
    let broker = Broker::start();
    let request = new!(CreateTopicsRequest { topics: vec![fresh(1)] });
    let racers = [(); 6].map(|()| broker.client()).map(|mut client| (client.send(&request), client));
    let codes = racers.map(|(pending, mut client)| only(client.receive(pending).topics).error_code);
    let lost = TopicAlreadyExists.code();
    assert_eq!(sorted(codes), [0, lost, lost, lost, lost, lost]);
}

fn grow(name: &str, count: i32, assignments: Option<&[i32]>) -> CreatePartitionsRequest {
    let assignment = |&broker| new!(CreatePartitionsAssignment { broker_ids: vec![BrokerId(broker)] });
    let assignments = assignments.map(|brokers| brokers.iter().map(assignment).collect());
    let topics = vec![new!(CreatePartitionsTopic { name: text(name), count, assignments })];
    new!(CreatePartitionsRequest { topics, timeout_ms: 30_000 })
}

#[test]
fn every_version_adds_partitions_and_keeps_the_old_ones() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["0"]);
    for (new, version) in (1..).zip(broker.versions::<CreatePartitionsRequest>()) {
        let assignments = (version % 2 == 1).then_some(&[NODE_ID][..]);
        let result = only(client.call_at(version, &grow(&topic.name, new + 1, assignments)).results);
        assert_eq!((result.name.as_str(), outcome(result.error_code)), (&*topic.name, Ok(())));
        assert_eq!(client.await_topic(&topic.name, new + 1), topic);
        client.append(&topic, new, &[&new.to_string()]);
        for partition in 0..=new {
            assert_eq!(client.values(&topic, partition), [partition.to_string()]);
        }
    }
}

#[test]
fn refused_or_merely_validated_growth_changes_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    let name = client.topic(2).name;
    let mut twice = grow(&name, 5, None);
    twice.topics.extend(twice.topics.clone());
    let cases = [
        (grow(&name, 2, None), Err(InvalidPartitions)),
        (grow(&name, 1, None), Err(InvalidPartitions)),
        (grow(&name, 4, Some(&[NODE_ID])), Err(InvalidReplicaAssignment)),
        (grow(&name, 3, Some(&[99])), Err(InvalidReplicaAssignment)),
        (grow(&unique("unknown"), 3, None), Err(UnknownTopicOrPartition)),
        (twice, Err(InvalidRequest)),
        (grow(&name, 9, None).with_validate_only(true), Ok(())),
        (grow(&name, 3, None), Ok(())),
    ];
    for (request, expected) in cases {
        assert_eq!(outcome(client.call(&request).results[0].error_code), expected, "{request:?}");
    }
    client.await_topic(&name, 3);
}

#[test]
fn every_version_deletes_a_topic_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<DeleteTopicsRequest>() {
        let topic = client.pin::<DeleteTopicsRequest>(version).topic(2);
        assert_eq!(client.delete_topic(&topic.name), Ok(()));
        assert_eq!(client.delete_topic(&topic.name), Err(UnknownTopicOrPartition));
        assert_eq!(client.produce(&topic, 0, &Batch::of(["late"])), Err(UnknownTopicId));
    }
}

#[test]
fn a_topic_is_deleted_by_id_or_by_name_but_not_both() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let mut delete = |name: Option<&str>, topic_id| {
        let topics = vec![new!(DeleteTopicState { name: name.map(text), topic_id })];
        only(client.call(&new!(DeleteTopicsRequest { topics, timeout_ms: 30_000 })).responses)
    };
    assert_eq!(outcome(delete(Some(&topic.name), topic.id).error_code), Err(InvalidRequest));
    assert_eq!(outcome(delete(None, Uuid::nil()).error_code), Err(InvalidRequest));

    let deleted = delete(None, topic.id);
    assert_eq!((deleted.error_code, deleted.name, deleted.topic_id), (0, Some(text(&topic.name)), topic.id));
    assert_eq!(outcome(delete(None, topic.id).error_code), Err(UnknownTopicId));
}

#[test]
fn a_recreated_topic_inherits_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    let producer = client.producer();
    let mut topic = client.topic_with(3, &[("retention.bytes", "5000")]);
    for round in ["first", "second", "third"] {
        for partition in 0..3 {
            assert_eq!(client.produce(&topic, partition, &Batch::of([round]).sent_by(producer, 0)), Ok(0));
            assert_eq!(client.values(&topic, partition), [round]);
        }
        client.delete_topic(&topic.name).unwrap();
        let recreated = client.topic_from(creatable(&topic.name, 3, &[]));
        assert_ne!(recreated.id, topic.id);
        topic = recreated;
        assert_eq!(client.config(Resource::Topic(&topic), "retention.bytes").0, "-1");
    }
}

#[test]
fn deleting_a_topic_ends_the_long_polls_on_it() {
    let broker = Broker::start();
    let (mut reader, mut admin) = (broker.client(), broker.client());
    let topic = admin.topic(1);
    let pending = reader.park(Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1));
    admin.delete_topic(&topic.name).unwrap();
    let outcome = reader.receive_fetch(pending).only().outcome;
    // Each makes a client refresh its metadata.
    assert!(
        matches!(outcome, Err(UnknownTopicOrPartition | UnknownTopicId | NotLeaderOrFollower)),
        "{outcome:?}"
    );
}

#[test]
fn deleting_a_topic_does_not_break_a_response_in_flight() {
    let broker = Broker::start();
    let (mut reader, mut admin) = (broker.client(), broker.client());
    let (topic, batch) = (admin.topic(1), Batch::sized(1_000_000));
    let bytes = batch.encode();
    for _ in 0..10 {
        admin.produce_bytes(&topic, 0, bytes.clone());
    }
    let pending = reader.send(&Fetch::of(&topic, 0, 0).0);
    reader.await_first_byte();
    admin.delete_topic(&topic.name).unwrap();

    let batches = reader.receive_fetch(pending).only().batches;
    assert_eq!(batches.len(), 10);
    assert!(batches.iter().all(|stored| stored.records[0].value == batch.records[0].value));
}
