//! ListOffsets and OffsetForLeaderEpoch.

use crate::support::*;

/// An offset and its timestamp.
#[track_caller]
fn look_up(client: &mut Client, topic: &Topic, timestamp: i64) -> (i64, i64) {
    let found = client.list_offset(topic, 0, timestamp).unwrap();
    (found.offset, found.timestamp)
}

#[test]
fn every_version_finds_the_ends_and_a_time() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for timestamp in [2, 4, 8, 6] {
        client.produce(&topic, 0, &Batch::at([timestamp])).unwrap();
    }
    for version in broker.versions::<ListOffsetsRequest>() {
        client.pin::<ListOffsetsRequest>(version);
        assert_eq!(look_up(&mut client, &topic, EARLIEST), (0, -1));
        assert_eq!(look_up(&mut client, &topic, LATEST), (4, -1));
        assert_eq!(client.list_offset(&topic, 1, LATEST).err(), Some(UnknownTopicOrPartition));
        assert_eq!(client.list_offset(&Topic::unknown(), 0, LATEST).err(), Some(UnknownTopicOrPartition));
        if version >= 1 {
            assert_eq!(look_up(&mut client, &topic, 3), (1, 4));
            assert_eq!(look_up(&mut client, &topic, 9), (-1, -1));
        }
        if version >= 4 {
            let epochs =
                [EARLIEST, LATEST, 3, 9].map(|at| client.list_offset(&topic, 0, at).unwrap().leader_epoch);
            assert_eq!(epochs, [0, 0, 0, -1]);
        }
    }
}

#[test]
fn each_special_timestamp_needs_the_version_that_brought_it() {
    const EARLIEST_LOCAL: i64 = -4;
    const LATEST_TIERED: i64 = -5;
    const EARLIEST_PENDING_UPLOAD: i64 = -6;
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    client.produce(&topic, 0, &Batch::at([2, 8, 6])).unwrap();
    for (timestamp, since, offset) in [
        (MAX_TIMESTAMP, 7, 1),
        (EARLIEST_LOCAL, 8, 0),
        (LATEST_TIERED, 9, -1),
        (EARLIEST_PENDING_UPLOAD, 11, -1),
    ] {
        let mut ask = |version| {
            client
                .pin::<ListOffsetsRequest>(version)
                .list_offset(&topic, 0, timestamp)
                .map(|found| found.offset)
        };
        assert_eq!((ask(since - 1), ask(since)), (Err(UnsupportedVersion), Ok(offset)), "{timestamp}");
    }
    assert_eq!(client.list_offset(&topic, 0, -99).err(), Some(UnsupportedVersion));
}

#[test]
fn a_new_partition_starts_and_ends_at_zero() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let answers =
        [EARLIEST, LATEST, MAX_TIMESTAMP, 0].map(|timestamp| look_up(&mut client, &topic, timestamp));
    assert_eq!(answers, [(0, -1), (0, -1), (-1, -1), (-1, -1)]);
}

#[test]
fn lookups_agree_with_a_plain_scan_of_unordered_timestamps() {
    let broker = Broker::start();
    let mut client = broker.client();
    // Timestamps drift upwards, so the small `segment.ms` spreads the log over several segments.
    let topic = client.topic_with(1, &[("index.interval.bytes", "200"), ("segment.ms", "60")]);
    let mut random = fastrand::Rng::with_seed(29);
    for n in 0..60 {
        let timestamps: Vec<_> = (0..random.usize(1..6)).map(|_| 1000 + 4 * n + random.i64(0..40)).collect();
        client.produce(&topic, 0, &Batch::at(timestamps).compressed(CODECS[n as usize % 5])).unwrap();
    }

    let records = client.records(&topic, 0);
    let scan = |timestamp| {
        let found = records.iter().find(|record| record.timestamp >= timestamp);
        found.map_or((-1, -1), |record| (record.offset, record.timestamp))
    };
    for timestamp in (995..1285).chain([0, i64::MAX]) {
        assert_eq!(look_up(&mut client, &topic, timestamp), scan(timestamp), "at {timestamp}");
    }
    let newest = records.iter().map(|record| record.timestamp).max().unwrap();
    assert_eq!(look_up(&mut client, &topic, MAX_TIMESTAMP), scan(newest));
}

#[test]
fn max_timestamp_finds_the_first_such_record_inside_its_batch() {
    let broker = Broker::start();
    let mut client = broker.client();
    for codec in CODECS {
        let topic = client.topic(1);
        for timestamps in [[1, 2, 3], [5, 9, 9], [9, 4, 4]] {
            client.produce(&topic, 0, &Batch::at(timestamps).compressed(codec)).unwrap();
        }
        assert_eq!(look_up(&mut client, &topic, MAX_TIMESTAMP), (4, 9), "{codec:?}");
    }
}

#[test]
fn under_append_time_lookups_use_the_brokers_timestamps() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("message.timestamp.type", "LogAppendTime")]);
    let appended_at = client.produce_bytes(&topic, 0, Batch::at([1, 9]).encode()).log_append_time_ms;
    for timestamp in [5, appended_at, MAX_TIMESTAMP] {
        assert_eq!(look_up(&mut client, &topic, timestamp), (0, appended_at));
    }
    assert_eq!(look_up(&mut client, &topic, appended_at + 1), (-1, -1));
}

#[test]
fn one_request_covers_many_partitions_but_none_twice() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(5);
    for partition in 0..4 {
        client.produce(&topic, partition, &Batch::of(vec!["a"; 1 + partition as usize])).unwrap();
    }
    let queries = [(3, LATEST), (4, LATEST), (0, LATEST), (2, EARLIEST), (1, LATEST), (4, EARLIEST)];
    let response = client.call(&list_offsets_request(&topic, &queries).with_isolation_level(1));
    let partitions = only(response.topics).partitions;
    let mut answers =
        sorted(partitions.iter().map(|found| (found.partition_index, found.error_code, found.offset)));
    answers.dedup();

    assert_eq!(answers, [(0, 0, 1), (1, 0, 2), (2, 0, 0), (3, 0, 4), (4, InvalidRequest.code(), -1)]);
}

#[test]
fn a_leader_epoch_from_the_future_is_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for (epoch, expected) in [(0, Ok(())), (1, Err(UnknownLeaderEpoch))] {
        let mut request = list_offsets_request(&topic, &[(0, LATEST)]);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        assert_eq!(outcome(only(only(client.call(&request).topics).partitions).error_code), expected);
    }
}

/// The epoch that the broker answers for, and where it ends.
#[track_caller]
fn end_of_epoch(
    client: &mut Client,
    topic: &Topic,
    leader_epoch: i32,
    current_leader_epoch: i32,
) -> Result<(i32, i64), ResponseError> {
    use offset_for_leader_epoch_request::*;
    let partitions = vec![new!(OffsetForLeaderPartition { leader_epoch, current_leader_epoch })];
    let topics = vec![new!(OffsetForLeaderTopic { topic: text(&topic.name), partitions })];
    let response = client.call(&new!(OffsetForLeaderEpochRequest { replica_id: BrokerId(-1), topics }));
    let end = only(only(response.topics).partitions);
    outcome(end.error_code).map(|()| (end.leader_epoch, end.end_offset))
}

#[test]
fn every_version_of_offset_for_leader_epoch_gives_the_end_of_the_current_epoch() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    assert_eq!(end_of_epoch(&mut client, &topic, 0, -1), Ok((0, 0)));
    client.append(&topic, 0, &["a", "b"]);
    for version in broker.versions::<OffsetForLeaderEpochRequest>() {
        let client = client.pin::<OffsetForLeaderEpochRequest>(version);
        assert_eq!(end_of_epoch(client, &topic, 0, 0), Ok((if version >= 1 { 0 } else { -1 }, 2)));
        assert_eq!(end_of_epoch(client, &topic, 1, -1), Ok((-1, -1)));
        assert_eq!(end_of_epoch(client, &topic, -1, -1), Ok((-1, -1)));
        assert_eq!(end_of_epoch(client, &Topic::unknown(), 0, -1), Err(UnknownTopicOrPartition));
        if version >= 2 {
            assert_eq!(end_of_epoch(client, &topic, 0, 1), Err(UnknownLeaderEpoch));
        }
    }
}
