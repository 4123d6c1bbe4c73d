//! Fetch without a session: offsets, errors, long polls and size limits.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn every_version_reads_two_partitions() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(2);
    client.append(&topic, 0, &["a", "b"]);
    client.append(&topic, 1, &["c", "d"]);
    for version in broker.versions::<FetchRequest>() {
        let response = client.call_at(version, &Fetch::of_all(&topic, 0..2).wait(FOREVER_MS, 1).0);
        let answer = only(response.responses.clone());
        if version >= 13 {
            assert_eq!(answer.topic_id, topic.id);
        } else {
            assert_eq!(answer.topic.as_str(), topic.name);
        }

        let fetched = Fetched::from(response);
        assert_eq!((fetched.session_id, fetched.batch_counts()), (0, vec![(0, 2), (1, 2)]));
        for (partition, values) in fetched.partitions.iter().zip([["a", "b"], ["c", "d"]]) {
            let data = &partition.data;
            assert_eq!(partition.values(), values);
            assert_eq!((data.high_watermark, data.last_stable_offset), (2, 2));
            assert_eq!(data.log_start_offset, if version >= 5 { 0 } else { -1 });
            assert_eq!((data.preferred_read_replica.0, data.diverging_epoch.epoch), (-1, -1));
            assert_eq!(data.aborted_transactions.as_deref().unwrap_or_default(), []);
        }
    }
}

#[test]
fn read_committed_sees_plain_records() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["a"]);
    let fetched = client.fetch(Fetch(Fetch::of(&topic, 0, 0).0.with_isolation_level(1))).only();
    assert_eq!(fetched.values(), ["a"]);
    assert_eq!(fetched.data.last_stable_offset, 1);
}

#[test]
fn every_offset_finds_the_batch_that_holds_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("index.interval.bytes", "500")]);
    let mut holder = Vec::new();
    for n in 0..40 {
        let records = 1 + n % 4;
        let base_offset = client.produce(&topic, 0, &Batch::of(vec![[0; 50]; records])).unwrap();
        holder.extend(vec![base_offset; records]);
    }
    for (offset, base_offset) in (0..).zip(holder) {
        let fetched = client.fetch(Fetch::of(&topic, 0, offset).partition_max_bytes(1)).only();
        assert_eq!(only(fetched.batches).base_offset, base_offset, "offset {offset}");
    }
}

#[test]
fn the_end_of_the_log_is_empty_and_beyond_it_is_out_of_range() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for end in 0..2 {
        let at_end = client.fetch(Fetch::of(&topic, 0, end)).only();
        assert_eq!((at_end.outcome, at_end.batches, at_end.data.high_watermark), (Ok(()), vec![], end));
        for offset in [end + 1, i64::MAX, -1] {
            let fetched = client.fetch(Fetch::of(&topic, 0, offset).wait(FOREVER_MS, 1)).only();
            assert_eq!((fetched.outcome, fetched.data.high_watermark), (Err(OffsetOutOfRange), -1));
        }
        client.append(&topic, 0, &["a"]);
    }
}

#[test]
fn every_version_reports_unknown_topics_and_partitions_without_waiting() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for version in broker.versions::<FetchRequest>() {
        client.pin::<FetchRequest>(version);
        let mut fetch = |topic, partition| {
            let fetched = client.fetch(Fetch::of(topic, partition, 0).wait(FOREVER_MS, 1)).only();
            assert_eq!((fetched.data.partition_index, fetched.data.high_watermark), (partition, -1));
            fetched.outcome
        };
        let (unknown, no_such_topic) =
            (Topic::unknown(), if version >= 13 { UnknownTopicId } else { UnknownTopicOrPartition });
        assert_eq!(fetch(&unknown, 0), Err(no_such_topic));
        assert_eq!(fetch(&topic, 1), Err(UnknownTopicOrPartition));
        assert_eq!(fetch(&topic, -1), Err(UnknownTopicOrPartition));
    }
}

#[test]
fn an_error_on_one_partition_ends_the_wait_for_all() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(4);
    let fetched = client.fetch(Fetch::of_all(&topic, 0..3).and(&topic, 3, 9).wait(FOREVER_MS, 1));
    let outcomes: Vec<_> = fetched.partitions.iter().map(|partition| partition.outcome).collect();
    assert_eq!(outcomes, [Ok(()), Ok(()), Ok(()), Err(OffsetOutOfRange)]);
}

#[test]
fn a_leader_epoch_from_the_future_is_refused_without_waiting() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let in_epoch =
        |epoch| Fetch::of(&topic, 0, 0).each_partition(|partition| partition.current_leader_epoch = epoch);
    assert_eq!(client.fetch(in_epoch(0)).only().outcome, Ok(()));
    assert_eq!(client.fetch(in_epoch(1).wait(FOREVER_MS, 1)).only().outcome, Err(UnknownLeaderEpoch));
}

#[test]
fn a_reader_that_is_past_the_end_of_its_epoch_is_told_where_the_log_diverges() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["a", "b"]);
    let after_epoch_0 = |offset| {
        Fetch::of(&topic, 0, offset)
            .wait(FOREVER_MS, 1)
            .each_partition(|partition| partition.last_fetched_epoch = 0)
    };
    assert_eq!(client.fetch(after_epoch_0(1)).only().values(), ["b"]);

    let diverged = client.fetch(after_epoch_0(5)).only();
    assert_eq!((diverged.outcome, diverged.batches), (Ok(()), vec![]));
    assert_eq!((diverged.data.diverging_epoch.epoch, diverged.data.diverging_epoch.end_offset), (0, 2));
}

#[test]
fn a_fetch_of_nothing_or_for_no_bytes_does_not_wait() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    assert_eq!(client.fetch(Fetch::default().wait(FOREVER_MS, 1)).batch_counts(), []);
    assert_eq!(client.fetch(Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 0)).batch_counts(), [(0, 0)]);
    assert_eq!(client.fetch(Fetch::of(&topic, 0, 0).wait(-1, 1)).batch_counts(), [(0, 0)]);
}

#[test]
fn a_long_poll_lasts_its_full_time_and_then_returns_what_there_is() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(2);
    client.append(&topic, 1, &["too little"]);
    let start = Instant::now();
    let fetched = client.fetch(Fetch::of_all(&topic, 0..2).wait(300, 10_000));
    assert!(start.elapsed() >= Duration::from_millis(290), "answered after {:?}", start.elapsed());
    assert_eq!(fetched.batch_counts(), [(0, 0), (1, 1)]);
}

#[test]
fn a_write_to_any_partition_ends_a_long_poll() {
    let broker = Broker::start();
    let (mut reader, mut writer) = (broker.client(), broker.client());
    let topic = writer.topic(3);
    for written in 0..3 {
        let fetch = (0..3).fold(Fetch::default(), |fetch, n| fetch.and(&topic, n, i64::from(n < written)));
        let pending = reader.park(fetch.wait(FOREVER_MS, 1));
        writer.append(&topic, written, &["news"]);
        assert_eq!(
            reader.receive_fetch(pending).batch_counts(),
            [0, 1, 2].map(|n| (n, usize::from(n == written)))
        );
    }
}

#[test]
fn one_write_wakes_every_reader_even_if_some_have_hung_up() {
    let broker = Broker::start();
    let mut writer = broker.client();
    let topic = writer.topic(1);
    let mut readers: Vec<_> = (0..12)
        .map(|_| {
            let mut reader = broker.client();
            (reader.send(&Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1).0), reader)
        })
        .collect();
    readers[11].1.assert_no_response_yet();
    readers.truncate(7);

    writer.append(&topic, 0, &["news"]);
    for (pending, mut reader) in readers {
        assert_eq!(reader.receive_fetch(pending).only().values(), ["news"]);
    }
}

#[test]
fn min_bytes_counts_all_partitions_together() {
    let broker = Broker::start();
    let (mut reader, mut writer) = (broker.client(), broker.client());
    let (topic, batch) = (writer.topic(3), Batch::sized(1000));
    writer.produce(&topic, 0, &batch).unwrap();

    let pending = reader.park(Fetch::of_all(&topic, 0..3).wait(FOREVER_MS, 3000));
    writer.produce(&topic, 1, &batch).unwrap();
    reader.assert_no_response_yet();
    writer.produce(&topic, 2, &batch).unwrap();
    assert_eq!(reader.receive_fetch(pending).batch_counts(), [(0, 1), (1, 1), (2, 1)]);
}

#[test]
fn bytes_beyond_a_partitions_limit_do_not_count_towards_min_bytes() {
    let broker = Broker::start();
    let (mut reader, mut writer) = (broker.client(), broker.client());
    let (topic, batch) = (writer.topic(2), Batch::sized(1000));
    let pending = reader.park(Fetch::of_all(&topic, 0..2).partition_max_bytes(1000).wait(FOREVER_MS, 2000));
    for _ in 0..3 {
        writer.produce(&topic, 0, &batch).unwrap();
    }
    reader.assert_no_response_yet();
    writer.produce(&topic, 1, &batch).unwrap();
    assert_eq!(reader.receive_fetch(pending).batch_counts(), [(0, 1), (1, 1)]);
}

/// Partition 0 is empty; 1, 2 and 3 each hold three batches of 1,000 bytes.
fn backlog(client: &mut Client) -> Topic {
    let topic = client.topic(4);
    for n in 0..9 {
        client.produce(&topic, 1 + n % 3, &Batch::sized(1000)).unwrap();
    }
    topic
}

#[test]
fn only_the_first_partition_with_data_may_exceed_the_limits() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = backlog(&mut client);
    for first in 1..4 {
        let others = (1..4).filter(|&partition| partition != first);
        let fetch = Fetch::of_all(&topic, [0, first].into_iter().chain(others)).wait(FOREVER_MS, 1);
        let expected = [0, 1, 2, 3].map(|partition| (partition, usize::from(partition == first)));
        assert_eq!(client.fetch(fetch.clone().max_bytes(1)).batch_counts(), expected);
        assert_eq!(client.fetch(fetch.clone().partition_max_bytes(1)).batch_counts(), expected);
        assert_eq!(client.fetch(fetch.max_bytes(1).partition_max_bytes(1)).batch_counts(), expected);
    }
}

#[test]
fn limits_of_zero_still_make_progress() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = backlog(&mut client);
    let fetch = Fetch::of_all(&topic, 1..3).max_bytes(0).partition_max_bytes(0);
    assert_eq!(client.fetch(fetch).batch_counts(), [(1, 1), (2, 0)]);
}

#[test]
fn the_limits_are_spent_in_request_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = backlog(&mut client);
    let fetch = Fetch::of_all(&topic, [3, 1, 2]);
    let each_limited = fetch.clone().partition_max_bytes(2999);
    assert_eq!(client.fetch(each_limited).batch_counts(), [(1, 2), (2, 2), (3, 2)]);

    let fetched = client.fetch(fetch.max_bytes(4500));
    assert_eq!(fetched.batch_counts(), [(1, 1), (2, 0), (3, 3)]);
    let order: Vec<_> = fetched.partitions.iter().map(|partition| partition.data.partition_index).collect();
    assert_eq!(order, [3, 1, 2]);
    let sizes = fetched.partitions.iter().map(|partition| partition.data.records.as_ref().unwrap().len());
    assert!(sizes.sum::<usize>() <= 4500);
    assert!(fetched.partitions.iter().all(|partition| partition.data.high_watermark == 3));
}

#[test]
fn a_stalled_reader_delays_nobody_and_later_gets_its_bytes_intact() {
    const BATCHES: usize = 8;
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, other) = (client.topic(3), client.topic(1));
    let batch = Batch::sized(500_000).encode();
    for n in 0..3 * BATCHES {
        assert_eq!(client.produce_bytes(&topic, n as i32 % 3, batch.clone()).error_code, 0);
    }

    // More than the sockets' buffers hold.
    let mut stalled = broker.client();
    let pending = [(); 2].map(|()| stalled.send(&Fetch::of_all(&topic, 0..3).0));
    stalled.await_first_byte();

    // Enough connections that some share the stalled one's core.
    for (offset, mut bystander) in (0..).zip([(); 6].map(|()| broker.client())) {
        bystander.append(&other, 0, &["through"]);
        assert_eq!(bystander.fetch(Fetch::of(&other, 0, offset)).only().values(), ["through"]);
    }

    // Decoding 24 MB would be the slowest thing in the suite; comparing it is quick.
    for pending in pending {
        for partition in only(stalled.receive(pending).responses).partitions {
            let records = partition.records.unwrap();
            assert_eq!(records.len(), BATCHES * batch.len());
            let intact = |stored: &[u8]| stored[Batch::MAGIC_AT..] == batch[Batch::MAGIC_AT..];
            assert!(records.chunks(batch.len()).all(intact));
        }
    }
}

#[test]
fn a_reader_may_hang_up_in_the_middle_of_a_response() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, batch) = (client.topic(1), Batch::sized(1_000_000).encode());
    for _ in 0..8 {
        client.produce_bytes(&topic, 0, batch.clone());
    }
    for _ in 0..6 {
        let mut reader = broker.client();
        let _abandoned = reader.send(&Fetch::of(&topic, 0, 0).0);
        reader.await_first_byte();
    }
    assert_eq!(client.fetch(Fetch::of(&topic, 0, 7)).batch_counts(), [(0, 1)]);
}

/// A broker may copy small reads and send large ones from the file, all in one response.
#[test]
fn small_and_large_partitions_mix_in_one_response() {
    let broker = Broker::start();
    let mut client = broker.client();
    let batches = [100, 200_000, 16_383, 16_384, 200, 70_000].map(Batch::sized);
    let topic = client.topic(batches.len() as i32);
    for (partition, batch) in (0..).zip(&batches) {
        client.produce(&topic, partition, batch).unwrap();
    }
    for version in [4, 12, FetchRequest::NEWEST] {
        let fetched = client.pin::<FetchRequest>(version).fetch(Fetch::of_all(&topic, 0..6));
        let records = fetched.partitions.into_iter().map(|partition| only(partition.batches).records);
        assert!(records.eq(batches.iter().map(|batch| batch.records.clone())));
    }
}

/// A plain batch, one that needs a codec and one that waits for a flush each take their own path.
#[test]
fn an_acknowledged_record_can_be_read_at_once_by_a_reader_that_was_at_the_end() {
    let broker = Broker::start();
    let mut clients = [(); 3].map(|()| broker.client());
    let (plain, flushed) = (clients[0].topic(3), clients[0].topic_with(3, &[("flush.messages", "1")]));
    for (topic, codec) in
        [(&plain, Compression::None), (&plain, Compression::Lz4), (&flushed, Compression::None)]
    {
        for n in 0..27 {
            let (reader, writer, partition) = (n % 3, n / 3 % 3, n as i32 / 9);
            let at_end = Fetch::of(topic, partition, clients[reader].bounds(topic, partition).1);
            assert_eq!(clients[reader].fetch(at_end.clone()).batch_counts(), [(partition, 0)]);
            clients[writer].produce(topic, partition, &Batch::of(["news"]).compressed(codec)).unwrap();
            assert_eq!(clients[reader].fetch(at_end).batch_counts(), [(partition, 1)]);
        }
    }
}
