//! Every place where Millrace deliberately answers otherwise than Kafka 4.4, with both answers.
//! docs/differences.md lists the same.

use crate::support::*;

impl Broker {
    fn expects<T>(&self, from_millrace: T, from_kafka: T) -> T {
        match self.implementation {
            Implementation::Millrace => from_millrace,
            Implementation::Kafka => from_kafka,
        }
    }
}

/// Clients that do not negotiate still send them. Each API's own tests cover the answers.
#[test]
fn versions_that_kafka_4_dropped_are_served() {
    fn is_served<R: Api>(broker: &Broker, request: R) -> bool {
        broker.client().pin::<R>(0).try_call(&request).is_ok()
    }
    let broker = Broker::start();
    let served = [
        is_served(&broker, ListOffsetsRequest::default()),
        is_served(&broker, OffsetCommitRequest::default()),
        is_served(&broker, OffsetFetchRequest::default()),
        is_served(&broker, CreateTopicsRequest::default()),
        is_served(&broker, DeleteTopicsRequest::default()),
        is_served(&broker, OffsetForLeaderEpochRequest::default()),
        is_served(&broker, DescribeConfigsRequest::default()),
        is_served(&broker, AlterReplicaLogDirsRequest::default()),
        is_served(&broker, DescribeLogDirsRequest::default()),
    ];
    assert_eq!(served, [broker.expects(true, false); 9]);
}

/// Otherwise the second of two batches in flight can overtake a first that has to be retried.
#[test]
fn a_log_that_never_held_a_record_has_a_later_sequence_retried() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, producer) = (client.topic(1), client.producer());
    let mut send = |sequence| client.produce(&topic, 0, &Batch::of(["value"]).sent_by(producer, sequence));
    assert_eq!(send(1), broker.expects(Err(NotEnoughReplicas), Ok(0)));
    assert_eq!(send(2), broker.expects(Err(NotEnoughReplicas), Ok(1)));
    assert_eq!(send(0), broker.expects(Ok(0), Err(OutOfOrderSequenceNumber)));
}

/// Java would retry it until its delivery timeout, and hold up the partition's other batches.
#[test]
fn a_retry_from_before_the_last_five_batches_is_known_as_a_duplicate() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, producer) = (client.topic(1), client.producer());
    let mut send = |sequence| client.produce(&topic, 0, &Batch::of(["value"]).sent_by(producer, sequence));
    (0..7).for_each(|sequence| assert_eq!(send(sequence), Ok(sequence.into())));
    assert_eq!(send(0), Err(broker.expects(DuplicateSequenceNumber, OutOfOrderSequenceNumber)));
    assert_eq!(send(7), Ok(7));
}

#[test]
fn a_batch_behind_one_that_found_no_partition_is_retried() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, producer) = (client.topic(1), client.producer());
    client.append(&topic, 0, &["from another producer"]);
    let batch = |sequence| Batch::of(["value"]).sent_by(producer, sequence);
    assert_eq!(client.produce(&topic, 1, &batch(0)), Err(UnknownTopicOrPartition));
    assert_eq!(client.produce(&topic, 0, &batch(1)), broker.expects(Err(NotEnoughReplicas), Ok(1)));
    assert_eq!(client.produce(&topic, 0, &batch(1)), Ok(1));
}

#[test]
fn null_records_are_invalid_where_kafka_never_answers() {
    let broker = Broker::start();
    let mut client = broker.client();
    let mut request = produce_request(&client.topic(1), [(0, Vec::new())]);
    request.topic_data[0].partition_data[0].records = None;
    let pending = client.send(&request);
    if broker.implementation == Implementation::Kafka {
        return client.assert_no_response_yet();
    }
    let response = only(only(client.receive(pending).responses).partition_responses);
    assert_eq!(outcome(response.error_code), Err(InvalidRecord));
}

#[test]
fn records_whose_offsets_skip_are_renumbered() {
    let broker = Broker::start();
    let mut client = broker.client();
    let mut batch = Batch::of(["a", "b", "c"]);
    batch.records[1].offset = 5;
    let mut stored_offsets = |codec| {
        let topic = client.topic(1);
        client.produce(&topic, 0, &batch.clone().compressed(codec))?;
        Ok(client.records(&topic, 0).iter().map(|record| record.offset).collect())
    };
    assert_eq!(stored_offsets(Compression::None), Ok(broker.expects(vec![0, 1, 2], vec![0, 5, 2])));
    assert_eq!(stored_offsets(Compression::Gzip), broker.expects(Ok(vec![0, 1, 2]), Err(UnknownServerError)));
}

#[test]
fn a_batch_larger_than_a_segment_is_stored() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("segment.bytes", "1048576"), ("max.message.bytes", "4000000")]);
    client.append(&topic, 0, &["small"]);
    assert_eq!(
        client.produce(&topic, 0, &Batch::sized(1_500_000)),
        broker.expects(Ok(1), Err(RecordListTooLarge))
    );
    assert_eq!(client.batches(&topic, 0).len(), broker.expects(2, 1));
}

/// Kafka keeps any key, in case a plug-in reads it.
#[test]
fn a_change_to_a_broker_setting_that_nothing_reads_is_refused() {
    let broker = Broker::start();
    let request =
        Resource::Broker.alter(&[(Operation::Set, "no.such.setting", "1")]).with_validate_only(true);
    let response = only(broker.client().call(&request).responses);
    assert_eq!(outcome(response.error_code), broker.expects(Err(InvalidRequest), Ok(())));
}

/// Otherwise a small request could ask for a response of any size.
#[test]
fn a_request_has_each_resource_described_once() {
    let broker = Broker::start();
    let mut request = Resource::Broker.describe(None);
    request.resources.extend_from_within(..);
    let results = broker.client().call(&request).results;
    let outcomes: Vec<_> = results.iter().map(|result| outcome(result.error_code)).collect();
    assert_eq!(outcomes, [Ok(()), broker.expects(Err(InvalidRequest), Ok(()))]);
}

#[test]
fn a_join_that_its_member_repeats_is_answered_where_kafka_drops_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    let (mut leader, mut member) = (client.member(&group).settle(), client.member(&group));
    let first = member.start_join();
    client.await_group(&group, "PreparingRebalance", 2);
    let repeated = client.send(&member.request);
    client.assert_no_response_yet();
    match broker.implementation {
        Implementation::Millrace => assert_eq!(member.finish_join(first).err(), Some(RebalanceInProgress)),
        Implementation::Kafka => member.client.assert_no_response_yet(),
    }
    leader.join().unwrap();
    assert_eq!(client.receive(repeated).generation_id, 2);
}

/// Otherwise a small request could ask for a response of any size.
#[test]
fn repeating_a_group_in_a_request_does_not_multiply_the_response() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    client.commit(&group, &topic, 0, Commit::at(1)).unwrap();

    let described = client.call(&new!(DescribeGroupsRequest { groups: vec![text(&group); 6] })).groups;
    assert_eq!(described.len(), broker.expects(1, 6));

    let all = new!(offset_fetch_request::OffsetFetchRequestGroup { group_id: text(&group), topics: None });
    let answers = client.call(&new!(OffsetFetchRequest { groups: vec![all; 6] })).groups;
    let refused = answers.iter().filter(|answer| outcome(answer.error_code) == Err(InvalidRequest));
    assert_eq!((answers.len(), refused.count()), (6, broker.expects(2, 0)));
}

#[test]
fn a_topic_made_on_first_use_is_described_in_the_same_response() {
    let broker = Broker::start();
    let first = only(broker.client().call(&metadata_request(&[&unique("automatic")], true)).topics);
    assert_eq!(outcome(first.error_code), broker.expects(Ok(()), Err(UnknownTopicOrPartition)));
}

#[test]
fn colliding_names_are_refused_within_one_request_too() {
    let broker = Broker::start();
    let prefix = unique("topic");
    let topics = ['.', '_'].map(|separator| creatable(&format!("{prefix}{separator}a"), 1, &[])).into();
    let results = broker.client().call(&new!(CreateTopicsRequest { topics })).topics;
    let codes = sorted(results.iter().map(|result| result.error_code));
    assert_eq!(codes, [0, broker.expects(InvalidTopicException.code(), 0)]);
}

#[test]
fn a_partition_that_a_produce_names_twice_takes_the_first_batch() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let batches = ["first", "second"].map(|value| (0, Batch::of([value]).encode()));
    let answers = only(client.call(&produce_request(&topic, batches)).responses).partition_responses;
    let outcomes: Vec<_> = answers.iter().map(|answer| outcome(answer.error_code)).collect();
    assert_eq!(outcomes, broker.expects(vec![Ok(()), Err(InvalidRequest)], vec![Ok(())]));
    assert_eq!(client.values(&topic, 0), [broker.expects("first", "second")]);
}

/// Its first answer may have been lost, and the error would end the client.
#[test]
fn a_static_consumer_may_repeat_its_join() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let mut member = client.consumer(&group, &topic).with_instance("i").settle(&topic, 1);
    assert_eq!(member.join().map(drop), broker.expects(Ok(()), Err(UnreleasedInstanceId)));
}

#[test]
fn consumers_heartbeat_more_often_while_their_group_changes() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let joined = client.consumer(&group, &topic).join().unwrap();
    assert_eq!(joined.heartbeat_interval_ms, broker.expects(500, 5000));
}
