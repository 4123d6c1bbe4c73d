//! Retention by time and by size, and DeleteRecords.

use crate::support::*;

const HOUR: i64 = 3_600_000;

/// Three batches of two records, at offsets 0, 2 and 4, with timestamps from 10 to 15.
fn six_records(client: &mut Client) -> Topic {
    let topic = client.topic(1);
    for timestamp in [10, 12, 14] {
        client.produce(&topic, 0, &Batch::at([timestamp, timestamp + 1])).unwrap();
    }
    topic
}

#[test]
fn a_shorter_retention_time_deletes_the_segments_that_are_older() {
    let broker = Broker::start();
    let mut client = broker.client();
    // Record timestamps drive the roll, so each of these batches gets a segment.
    let topic = client.topic_with(1, &[("segment.ms", "60000")]);
    for hours_ago in [5, 3, 1, 0] {
        client.produce(&topic, 0, &Batch::at([now_ms() - hours_ago * HOUR])).unwrap();
    }
    assert_eq!(client.bounds(&topic, 0), (0, 4));

    for (hours, start) in [(4, 1), (2, 2)] {
        client.set(&topic, "retention.ms", &(hours * HOUR).to_string());
        eventually_eq(|| client.bounds(&topic, 0), (start, 4));
        assert_eq!(client.fetch(Fetch::of(&topic, 0, start - 1)).only().outcome, Err(OffsetOutOfRange));
        assert_eq!(client.fetch(Fetch::of(&topic, 0, start)).only().data.log_start_offset, start);
    }
}

#[test]
fn when_everything_has_expired_the_log_is_empty_and_offsets_go_on() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = six_records(&mut client);
    client.set(&topic, "retention.ms", &HOUR.to_string());
    eventually_eq(|| client.bounds(&topic, 0), (6, 6));

    let response = client.produce_bytes(&topic, 0, Batch::of(["new"]).encode());
    assert_eq!((response.base_offset, response.log_start_offset), (6, 6));
    assert_eq!(client.values(&topic, 0), ["new"]);
}

#[test]
fn a_smaller_retention_size_deletes_whole_segments_but_keeps_at_least_that_size() {
    let broker = Broker::start();
    let mut client = broker.client();
    // Two batches fill a segment.
    let topic = client.topic_with(1, &[("segment.bytes", "1048576")]);
    let batch = Batch::sized(400_000).encode();
    for _ in 0..7 {
        client.produce_bytes(&topic, 0, batch.clone());
    }
    for (bytes, start) in [("1300000", 2), ("1200000", 4)] {
        client.set(&topic, "retention.bytes", bytes);
        eventually_eq(|| client.bounds(&topic, 0), (start, 7));
        assert_eq!(client.batches(&topic, 0).len() as i64, 7 - start);
    }
}

#[test]
fn an_old_segment_behind_a_young_one_is_kept() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("segment.bytes", "1048576")]);
    for timestamp in [1000, now_ms(), 1000, now_ms()] {
        let record = Record { timestamp, ..Record::new(vec![0; 600_000]) };
        client.produce(&topic, 0, &Batch::new([record])).unwrap();
    }
    client.set(&topic, "retention.ms", &HOUR.to_string());
    eventually_eq(|| client.bounds(&topic, 0), (1, 4));
    assert_eq!(client.batches(&topic, 0).len(), 3);
}

#[test]
fn every_version_of_delete_records_moves_the_log_start() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = six_records(&mut client);
    for (start, version) in (1..).zip(broker.versions::<DeleteRecordsRequest>()) {
        assert_eq!(client.pin::<DeleteRecordsRequest>(version).delete_records(&topic, 0, start), Ok(start));
        assert_eq!(client.bounds(&topic, 0), (start, 6));
        assert_eq!(client.fetch(Fetch::of(&topic, 0, start - 1)).only().outcome, Err(OffsetOutOfRange));
    }
}

#[test]
fn a_log_start_inside_a_batch_hides_the_earlier_records_from_lookups() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = six_records(&mut client);
    assert_eq!(client.delete_records(&topic, 0, 3), Ok(3));
    let found = client.list_offset(&topic, 0, 0).unwrap();
    assert_eq!((found.offset, found.timestamp), (3, 13));
    assert_eq!(
        client.fetch(Fetch::of(&topic, 0, 3)).only().batches[0].base_offset,
        2,
        "batches are sent whole"
    );
}

#[test]
fn the_log_start_never_moves_back_and_minus_one_deletes_everything() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = six_records(&mut client);
    assert_eq!([4, 2, -1].map(|offset| client.delete_records(&topic, 0, offset)), [Ok(4), Ok(4), Ok(6)]);
    assert_eq!(client.produce(&topic, 0, &Batch::of(["new"])), Ok(6));
    assert_eq!(client.values(&topic, 0), ["new"]);
}

#[test]
fn delete_records_refuses_what_it_cannot_do() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, compacted) =
        (six_records(&mut client), client.topic_with(1, &[("cleanup.policy", "compact")]));
    assert_eq!(client.delete_records(&topic, 0, 7), Err(OffsetOutOfRange));
    assert_eq!(client.delete_records(&topic, 0, -2), Err(OffsetOutOfRange));
    assert_eq!(client.delete_records(&topic, 1, 0), Err(UnknownTopicOrPartition));
    assert_eq!(client.delete_records(&Topic::unknown(), 0, 0), Err(UnknownTopicOrPartition));
    assert_eq!(client.delete_records(&compacted, 0, 0), Err(PolicyViolation));
    assert_eq!(client.bounds(&topic, 0), (0, 6));
}

#[test]
fn a_producer_goes_on_after_all_its_records_are_deleted() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, producer) = (client.topic(1), client.producer());
    let batch = |sequence| Batch::of(["value"]).sent_by(producer, sequence);
    assert_eq!(client.produce(&topic, 0, &batch(0)), Ok(0));
    assert_eq!(client.delete_records(&topic, 0, -1), Ok(1));
    assert_eq!(client.produce(&topic, 0, &batch(1)), Ok(1));
}
