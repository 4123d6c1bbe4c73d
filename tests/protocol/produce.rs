//! Produce: what is accepted, and how it is stored.

use crate::support::*;

#[test]
fn every_version_appends() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<ProduceRequest>() {
        let topic = client.topic(1);
        client.pin::<ProduceRequest>(version);
        assert_eq!(client.produce(&topic, 0, &Batch::of(["a", "b"])), Ok(0));

        let answer = only(client.call(&produce_request(&topic, [(0, Batch::of(["c"]).encode())])).responses);
        if version >= 13 {
            assert_eq!(answer.topic_id, topic.id);
        } else {
            assert_eq!(answer.name.as_str(), topic.name);
        }
        let partition = only(answer.partition_responses);
        assert_eq!((partition.error_code, partition.base_offset, partition.log_append_time_ms), (0, 2, -1));
        assert_eq!(partition.log_start_offset, if version >= 5 { 0 } else { -1 });
        assert_eq!(client.values(&topic, 0), ["a", "b", "c"]);
    }
}

#[test]
fn every_codec_is_stored_as_sent_but_for_offset_and_epoch() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let values = || (0..100).map(|n| format!("{n} ").repeat(200));
    let sent = CODECS.map(|codec| Batch::of(values()).compressed(codec).encode());
    for bytes in &sent {
        assert_eq!(outcome(client.produce_bytes(&topic, 0, bytes.clone()).error_code), Ok(()));
    }

    let stored = client.batches(&topic, 0);
    assert_eq!(stored.len(), sent.len());
    for (n, (stored, sent)) in stored.iter().zip(&sent).enumerate() {
        assert_eq!((stored.base_offset, stored.leader_epoch, stored.codec), (100 * n as i64, 0, CODECS[n]));
        assert!(stored.bytes[Batch::MAGIC_AT..] == sent[Batch::MAGIC_AT..], "{:?} was changed", stored.codec);
    }
}

#[test]
fn null_and_empty_keys_values_and_headers_stay_distinct() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let headers =
        vec![("null".to_owned(), None), (String::new(), Some(Bytes::new())), ("é".into(), Some("v".into()))];
    let batch = Batch::new([
        Record::keyed("", ""),
        Record::tombstone("key"),
        Record { value: None, ..Record::new("") },
        Record { headers, ..Record::new([0, 255]) },
    ]);
    assert_eq!(client.produce(&topic, 0, &batch), Ok(0));
    assert_eq!(client.records(&topic, 0), batch.records);
}

#[test]
fn acks_1_is_answered_and_acks_0_is_not() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let request = |value, acks| produce_request(&topic, [(0, Batch::of([value]).encode())]).with_acks(acks);

    let _never_answered = client.send(&request("unanswered", 0));
    let response = client.call(&request("answered", 1));
    assert_eq!(only(only(response.responses).partition_responses).base_offset, 1);
    eventually_eq(|| client.values(&topic, 0), ["unanswered", "answered"]);
}

#[test]
fn a_failed_acks_0_request_closes_the_connection_since_nothing_else_can_tell_the_client() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let _never_answered =
        client.send(&produce_request(&topic, [(1, Batch::of(["a"]).encode())]).with_acks(0));
    client.assert_closed();
}

#[test]
fn other_acks_are_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for acks in [2, -2] {
        let response =
            client.call(&produce_request(&topic, [(0, Batch::of(["a"]).encode())]).with_acks(acks));
        let partition = only(only(response.responses).partition_responses);
        assert_eq!((outcome(partition.error_code), partition.base_offset), (Err(InvalidRequiredAcks), -1));
    }
    assert_eq!(client.bounds(&topic, 0), (0, 0));
}

#[test]
fn unknown_topics_and_partitions_are_refused_and_not_created() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, unknown, batch) = (client.topic(1), Topic::unknown(), Batch::of(["a"]));
    for version in broker.versions::<ProduceRequest>() {
        client.pin::<ProduceRequest>(version);
        let no_such_topic = if version >= 13 { UnknownTopicId } else { UnknownTopicOrPartition };
        assert_eq!(client.produce(&unknown, 0, &batch), Err(no_such_topic));
        assert_eq!(client.produce(&topic, 1, &batch), Err(UnknownTopicOrPartition));
        assert_eq!(client.produce(&topic, -1, &batch), Err(UnknownTopicOrPartition));
    }
    assert_eq!(client.topic_metadata(&unknown.name).err(), Some(UnknownTopicOrPartition));
}

#[test]
fn clients_cannot_write_to_the_offsets_topic() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.group();
    let offsets = client.await_topic("__consumer_offsets", 6);
    assert_eq!(
        client.produce(&offsets, 0, &Batch::new([Record::keyed("k", "v")])),
        Err(InvalidTopicException)
    );
}

#[test]
fn each_partition_of_a_request_succeeds_or_fails_alone() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (first, second) = (client.topic(4), client.topic(1));
    let good = || Batch::of(["good"]).encode();
    let mut corrupt = good();
    *corrupt.last_mut().unwrap() ^= 1;

    let mut request =
        produce_request(&first, [(3, good()), (1, corrupt), (9, good()), (0, good()), (2, good())]);
    request.topic_data.extend(produce_request(&second, [(0, good())]).topic_data);
    let response = client.call(&request);

    let outcomes = |topic: &Topic| {
        let topics = response.responses.iter().filter(|answer| answer.topic_id == topic.id);
        let partitions = topics.flat_map(|answer| &answer.partition_responses);
        sorted(partitions.map(|partition| (partition.index, partition.error_code)))
    };
    let (corrupt, unknown) = (CorruptMessage.code(), UnknownTopicOrPartition.code());
    assert_eq!(outcomes(&first), [(0, 0), (1, corrupt), (2, 0), (3, 0), (9, unknown)]);
    assert_eq!(outcomes(&second), [(0, 0)]);
    assert_eq!([0, 1, 2, 3].map(|partition| client.bounds(&first, partition).1), [1, 0, 1, 1]);
}

#[test]
fn a_request_with_no_topics_is_answered() {
    let broker = Broker::start();
    let response = broker.client().call(&new!(ProduceRequest { acks: -1, timeout_ms: 30_000 }));
    assert_eq!(response.responses, []);
}

#[test]
fn max_message_bytes_limits_the_batch_as_sent() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("max.message.bytes", "2000")]);
    assert_eq!(client.produce(&topic, 0, &Batch::sized(2001)), Err(MessageTooLarge));
    assert_eq!(client.produce(&topic, 0, &Batch::sized(2000)), Ok(0));
    assert_eq!(client.produce(&topic, 0, &Batch::of([[0; 50_000]]).compressed(Compression::Gzip)), Ok(1));
}

#[test]
fn the_default_limit_is_a_mebibyte_and_twelve_bytes() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let sized = |size: usize| {
        let base = Batch::of([vec![0; 1_000_000]]).encode().len();
        Batch::of([vec![0; 1_000_000 + size - base]])
    };
    assert_eq!(client.produce(&topic, 0, &sized(1_048_589)), Err(MessageTooLarge));
    assert_eq!(client.produce(&topic, 0, &sized(1_048_588)), Ok(0));
}

#[test]
fn min_insync_replicas_above_the_replica_count_does_not_block_writes() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("min.insync.replicas", "2")]);
    assert_eq!(client.produce(&topic, 0, &Batch::of(["a"])), Ok(0));
}

#[test]
fn append_time_replaces_the_producers_timestamps() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("message.timestamp.type", "LogAppendTime")]);
    for codec in CODECS {
        let before = now_ms();
        let appended_at = client.produce_bytes(&topic, 0, Batch::at([5, 7]).compressed(codec).encode());
        let appended_at = appended_at.log_append_time_ms;
        assert!((before - 1000..=now_ms() + 1000).contains(&appended_at), "{appended_at} is not now");

        let stored = client.batches(&topic, 0).pop().unwrap();
        assert_eq!((stored.log_append_time, stored.max_timestamp, stored.codec), (true, appended_at, codec));
    }
}

/// sarama leaves the field at -1.
#[test]
fn the_max_timestamp_is_derived_from_the_records() {
    let broker = Broker::start();
    let mut client = broker.client();
    for codec in CODECS {
        let topic = client.topic(1);
        for max_timestamp in [-1, 9000] {
            let batch = Batch { max_timestamp, ..Batch::at([1000, 3000, 2000]).compressed(codec) };
            client.produce(&topic, 0, &batch).unwrap();
            assert_eq!(client.batches(&topic, 0).pop().unwrap().max_timestamp, 3000, "{codec:?}");
        }
        assert_eq!(client.list_offset(&topic, 0, 2500).unwrap().offset, 1);
    }
}

#[test]
fn timestamps_far_from_the_brokers_clock_are_refused() {
    const HOUR: i64 = 3_600_000;
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("message.timestamp.before.max.ms", "3600000")]);
    let now = now_ms();
    for codec in CODECS {
        for stray in [now - 2 * HOUR, now + 2 * HOUR] {
            let batch = Batch::at([now, stray]).compressed(codec);
            assert_eq!(client.produce(&topic, 0, &batch), Err(InvalidTimestamp), "{codec:?}");
        }
    }
    assert_eq!(client.produce(&topic, 0, &Batch::at([now - HOUR / 2, now + HOUR / 2])), Ok(0));
    assert_eq!(client.produce(&topic, 0, &Batch::at([-1])), Ok(2), "-1 means no timestamp");
}

#[test]
fn zstd_needs_version_7() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, batch) = (client.topic(1), Batch::of(["a"]).compressed(Compression::Zstd));
    assert_eq!(client.pin::<ProduceRequest>(6).produce(&topic, 0, &batch), Err(UnsupportedCompressionType));
    assert_eq!(client.pin::<ProduceRequest>(7).produce(&topic, 0, &batch), Ok(0));
}

/// librdkafka sends one raw block where Java sends a framed stream.
#[test]
fn snappy_without_framing_is_accepted() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let mut bytes = Batch::of(["raw", "block"]).encode();
    let records = bytes.split_off(Batch::HEADER_BYTES);
    bytes.extend(snap::raw::Encoder::new().compress_vec(&records).unwrap());
    bytes[Batch::ATTRIBUTES_AT + 1] = Compression::Snappy as u8;

    assert_eq!(outcome(client.produce_bytes(&topic, 0, reseal(bytes)).error_code), Ok(()));
    assert_eq!(client.values(&topic, 0), ["raw", "block"]);
}

#[test]
fn a_producer_cannot_claim_append_time() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for codec in CODECS {
        let batch = Batch { flags: Batch::LOG_APPEND_TIME, ..Batch::at([5, 7]).compressed(codec) };
        client.produce(&topic, 0, &batch).unwrap();
        let stored = client.batches(&topic, 0).pop().unwrap();
        assert_eq!((stored.log_append_time, stored.max_timestamp), (false, 7), "{codec:?}");
    }
}
