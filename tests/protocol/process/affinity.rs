//! A connection moves to the core that owns its traffic, and its client notices nothing.

use crate::support::*;

const PARTITIONS: i32 = 3;

/// Partitions stay where they are, or they might come to the connection instead.
fn start() -> Millrace {
    Stopped::new().set("millrace.partition.balancing", "off").start()
}

fn total(millrace: &Millrace, metric: &str) -> f64 {
    millrace.metric(&format!("millrace_{metric}_total")).iter().sum()
}

/// Repeats `round` until one crosses cores for fewer than half of its `requests`.
fn until_local(millrace: &Millrace, requests: usize, mut round: impl FnMut()) {
    eventually_eq(
        || {
            let before = total(millrace, "cross_core_messages_sent");
            round();
            total(millrace, "cross_core_messages_sent") - before < requests as f64 / 2.0
        },
        true,
    );
}

#[test]
fn a_producer_that_is_never_quiet_follows_its_partitions_and_keeps_its_order() {
    let millrace = start();
    let mut client = millrace.client();
    let topic = client.topic(PARTITIONS);
    // The larger requests take memory from their core's pool.
    for (partition, size) in (0..PARTITIONS).zip([1, 40_000, 1]) {
        let request = produce_request(&topic, [(partition, Batch::of(["x".repeat(size)]).encode())]);
        let mut pending: std::collections::VecDeque<_> = (0..5).map(|_| client.send(&request)).collect();
        let mut offsets = 0..;
        until_local(&millrace, 100, || {
            for offset in offsets.by_ref().take(100) {
                pending.push_back(client.send(&request));
                let response = client.receive(pending.pop_front().unwrap());
                assert_eq!(response.responses[0].partition_responses[0].base_offset, offset);
            }
        });
        pending.into_iter().for_each(|sent| drop(client.receive(sent)));
    }
}

#[test]
fn a_consumer_takes_its_session_along() {
    let millrace = start();
    let (mut reader, mut writer) = (millrace.client(), millrace.client());
    let topic = writer.topic(PARTITIONS);
    let (mut session, _) = Session::open(&mut reader, Fetch::of_all(&topic, 0..PARTITIONS));
    for partition in 0..PARTITIONS {
        let mut offsets = 0..;
        until_local(&millrace, 100, || {
            for offset in offsets.by_ref().take(100) {
                let pending = reader.send(&session.poll().wait(FOREVER_MS, 1).0);
                writer.append(&topic, partition, &["news"]);
                assert_eq!(reader.receive_fetch(pending).batch_counts(), [(partition, 1)]);
                let caught_up = reader.fetch(session.next(Fetch::of(&topic, partition, offset + 1)));
                assert_eq!(caught_up.batch_counts(), []);
            }
        });
    }
    assert!(total(&millrace, "connection_moves") > 0.0);
    assert_eq!(millrace.metric("millrace_fetch_sessions").iter().sum::<f64>(), 1.0);
}
