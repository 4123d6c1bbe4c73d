//! Clients notice nothing while leaders and followers change cores.

use std::ops::Range;

use crate::support::*;

const PARTITIONS: Range<i32> = 0..4;
const IN_FLIGHT: i64 = 8;

#[test]
fn no_request_fails_or_is_reordered_while_partitions_change_cores() {
    let cluster = Cluster::combined().set("millrace.partition.balancing", "random").started();
    let topics = [("min.insync.replicas", "3"), ("flush.messages", "1")]
        .map(|config| PARTITIONS.map(|_| cluster.topic_on(&[1, 2, 3], &[config])).collect::<Vec<_>>());
    let topics = topics.iter().flatten();
    let (mut producer, mut consumer) = (cluster.client(1), cluster.client(1));
    let from = |offset| topics.clone().fold(Fetch::default(), |fetch, topic| fetch.and(topic, 0, offset));
    let handovers = |id| cluster.process(id).metric("millrace_partition_handovers_total").iter().sum::<f64>();
    let mut end = 0;
    while cluster.brokers().into_iter().any(|id| handovers(id) < 200.0) {
        assert!(end < 100_000, "partitions do not change cores");
        // The producer is not idempotent, so nothing but the order of arrival keeps its batches in order.
        let request = |offset: i64| {
            let batch = Batch::of([offset.to_string()]).compressed(CODECS[offset as usize % CODECS.len()]);
            let data =
                topics.clone().flat_map(|topic| produce_request(topic, [(0, batch.encode())]).topic_data);
            let acks = if offset % 2 == 0 { 1 } else { -1 };
            new!(ProduceRequest { acks, timeout_ms: 30_000, topic_data: data.collect() })
        };
        let pending: Vec<_> = (end..end + IN_FLIGHT).map(|offset| producer.send(&request(offset))).collect();
        for (sent, offset) in pending.into_iter().zip(end..) {
            for answer in
                producer.receive(sent).responses.into_iter().flat_map(|topic| topic.partition_responses)
            {
                assert_eq!((outcome(answer.error_code), answer.base_offset), (Ok(()), offset));
            }
        }
        let written: Vec<_> = (end..end + IN_FLIGHT).map(|offset| offset.to_string()).collect();
        for partition in consumer.fetch(from(end)).partitions {
            assert_eq!((partition.outcome, &partition.values()), (Ok(()), &written));
        }
        end += IN_FLIGHT;
        for topic in topics.clone() {
            assert_eq!(consumer.bounds(topic, 0), (0, end));
            assert!(consumer.replica_size(topic) > Some(0));
        }
    }
    topics.for_each(|topic| assert_eq!(cluster.await_identical_logs(topic).len() as i64, end));
}
