//! Pipelined requests take effect, and are answered, in order. The client checks every correlation id.

use std::thread;

use crate::support::*;

const PARTITIONS: i32 = 6;

/// Large compressed batches take longer to validate than the plain ones behind them.
#[test]
fn pipelined_produces_keep_their_order_on_every_partition() {
    const REQUESTS: i64 = 120;
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(PARTITIONS);
    let request = |n: i64| {
        let padding = if n % 20 == 1 { 100_000 } else { 0 };
        let batch = Batch::new([Record::keyed(&n.to_string(), vec![0; padding])]);
        let bytes = batch.compressed(CODECS[n as usize % CODECS.len()]).encode();
        let partitions = (0..PARTITIONS).map(|partition| (partition, bytes.clone()));
        produce_request(&topic, partitions).with_acks(if n % 3 == 0 { -1 } else { 1 })
    };
    let (frames, pending): (Vec<_>, Vec<_>) =
        (0..REQUESTS).map(|n| client.frame(ProduceRequest::NEWEST, &request(n))).unzip();
    client.write(&frames.concat());

    for (n, pending) in (0..).zip(pending) {
        let partitions = only(client.receive(pending).responses).partition_responses;
        let offsets: Vec<_> = partitions.iter().map(|partition| partition.base_offset).collect();
        assert_eq!(offsets, [n; PARTITIONS as usize]);
    }
    let expected: Vec<_> = (0..REQUESTS).map(|n| Some(Bytes::from(n.to_string()))).collect();
    for partition in 0..PARTITIONS {
        let keys: Vec<_> = client.records(&topic, partition).into_iter().map(|record| record.key).collect();
        assert_eq!(keys, expected);
    }
}

#[test]
fn a_flood_of_unacknowledged_produces_arrives_whole_and_in_order() {
    const ROUNDS: i32 = 300;
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(PARTITIONS);
    for n in 0..ROUNDS * PARTITIONS {
        let batch = Batch::of([(n / PARTITIONS).to_string()]);
        let _never_answered =
            client.send(&produce_request(&topic, [(n % PARTITIONS, batch.encode())]).with_acks(0));
    }
    // What the broker has been sent counts, even if the sender is gone.
    drop(client);

    let mut client = broker.client();
    let expected: Vec<_> = (0..ROUNDS).map(|round| round.to_string()).collect();
    for partition in 0..PARTITIONS {
        eventually_eq(|| client.bounds(&topic, partition), (0, ROUNDS.into()));
        assert_eq!(client.values(&topic, partition), expected);
    }
}

#[test]
fn quick_requests_wait_behind_a_long_poll() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(PARTITIONS);

    let fetch = client.send(&Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1).0);
    let produces: Vec<_> = (1..PARTITIONS)
        .map(|partition| client.send(&produce_request(&topic, [(partition, Batch::of(["quick"]).encode())])))
        .collect();
    let metadata = client.send(&metadata_request(&[], false));
    client.assert_no_response_yet();

    broker.client().append(&topic, 0, &["wakes the fetch"]);
    assert_eq!(client.receive_fetch(fetch).only().values(), ["wakes the fetch"]);
    for pending in produces {
        assert_eq!(only(only(client.receive(pending).responses).partition_responses).base_offset, 0);
    }
    assert_eq!(client.receive(metadata).brokers.len(), 1);
}

#[test]
fn a_pipelined_read_sees_the_write_before_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(PARTITIONS);
    for (partition, codec) in (0..PARTITIONS).zip(CODECS) {
        let request = produce_request(&topic, [(partition, Batch::of(["a"]).compressed(codec).encode())]);
        let (produce_frame, produce) = client.frame(ProduceRequest::NEWEST, &request);
        let (fetch_frame, fetch) = client.frame(FetchRequest::NEWEST, &Fetch::of(&topic, partition, 0).0);
        client.write(&[produce_frame, fetch_frame].concat());

        client.receive(produce);
        assert_eq!(client.receive_fetch(fetch).only().values(), ["a"], "{codec:?}");
    }
}

#[test]
fn concurrent_producers_each_find_their_record_at_the_offset_they_were_given() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let write = |producer: usize| {
        let mut client = broker.client();
        let values = (0..50).map(|n| format!("{producer}-{n}"));
        values
            .map(|value| (client.produce(&topic, 0, &Batch::of([&value])).unwrap(), value))
            .collect::<Vec<_>>()
    };
    let acknowledged = thread::scope(|scope| {
        let producers: Vec<_> = (0..6).map(|producer| scope.spawn(move || write(producer))).collect();
        sorted(producers.into_iter().flat_map(|producer| producer.join().unwrap()))
    });
    assert_eq!((0..).zip(client.values(&topic, 0)).collect::<Vec<_>>(), acknowledged);
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let request = produce_request(&topic, [(0, Batch::of(["slowly"]).encode())]);
    let (frame, pending) = client.frame(ProduceRequest::NEWEST, &request);
    let mut bystander = broker.client();
    for byte in frame {
        assert_eq!(bystander.bounds(&topic, 0), (0, 0));
        client.write(&[byte]);
    }
    client.receive(pending);
    assert_eq!(client.values(&topic, 0), ["slowly"]);
}
