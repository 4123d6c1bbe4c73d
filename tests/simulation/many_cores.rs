//! What a record costs in messages and wake-ups must not grow with the number of cores. It is counted, since few
//! machines could time it.

use std::time::Duration;

use super::node::{HOST, Node, ONE_DISK, PORT, Settings};
use super::workload::{Clients, admin, producer};
use crate::client::{Connection, scrape};
use crate::config::Endpoint;
use crate::runtime::sim::{Sim, without_strays};
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use crate::wire::messages::produce::PartitionProduceData;
use crate::wire::{ErrorCode, Uuid};

const CORES: [usize; 3] = [2, 8, 64];
const RECORDS: usize = 192;
const HTTP_PORT: u16 = 9404;
const QUIET: Settings = &[
    ONE_DISK,
    ("log.roll.ms", "3600000"),
    ("log.flush.offset.checkpoint.interval.ms", "3600000"),
    ("log.cleaner.backoff.ms", "3600000"),
    ("millrace.sync.lone.replica", "false"),
    ("millrace.lane.capacity", "16"),
    ("millrace.partition.balancing", "load"),
    ("millrace.http.listener", "0.0.0.0:9404"),
];

/// For one record: its produce, and the waiting fetch that it ends.
#[derive(Debug)]
struct Cost {
    messages: f64,
    /// Of one core by another.
    wakeups: f64,
}

/// A producer that writes to each partition in turn, and a consumer of them all.
struct Traffic<'a> {
    clients: &'a Clients,
    topic_id: Uuid,
    producer: Connection,
    consumer: Connection,
    ends: Vec<i64>,
}

impl Traffic<'_> {
    async fn run(&mut self) {
        for index in (0..self.ends.len()).cycle().take(RECORDS) {
            let wanted = |(partition, &fetch_offset)| FetchPartition {
                partition,
                fetch_offset,
                partition_max_bytes: 1 << 20,
                ..Default::default()
            };
            let partitions = (0..).zip(&self.ends).map(wanted).collect();
            let topics = vec![FetchTopic { topic_id: self.topic_id, partitions, ..Default::default() }];
            let fetch = FetchRequest { max_wait_ms: 60_000, min_bytes: 1, topics, ..Default::default() };
            let waiting = self.consumer.send(&fetch).unwrap();

            let mut batch = BatchBuilder::new(Compression::None);
            batch.push(self.clients.runtime.unix_ms(), None, Some(b"value"));
            let data = PartitionProduceData { index: index as i32, records: Some(batch.finish().to_bytes()) };
            let request = producer::request(self.clients, self.topic_id, vec![data]);
            let (written, read) =
                futures_lite::future::zip(self.producer.call(&request), self.consumer.receive(waiting)).await;
            assert_eq!(written.unwrap().responses[0].partition_responses[0].error_code, ErrorCode::None);
            assert!(!read.unwrap().responses[0].partitions[index].records.is_empty());
            self.ends[index] += 1;
        }
    }
}

/// The messages and wake-ups of `work`, and of whatever else the node does meanwhile.
async fn count(node: &Node<'_>, clients: &Clients, work: impl Future<Output = ()>) -> (f64, f64) {
    let messages = async || {
        let page = scrape(&*clients.runtime, &Endpoint { host: HOST.into(), port: HTTP_PORT }).await.unwrap();
        let sent = page.iter().filter(|sample| sample.name == "millrace_cross_core_messages_sent_total");
        sent.map(|sample| sample.value).sum::<f64>()
    };
    let before = (messages().await, node.process.cross_core_wakeups());
    work.await;
    let wakeups = node.process.cross_core_wakeups() - before.1;
    (messages().await - before.0, wakeups as f64)
}

fn cost(cores: usize, partitions: usize) -> Cost {
    let sim = Sim::new(0);
    let node = Node::start(&sim, cores, QUIET);
    let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
    let runtime = &*clients.runtime;
    sim.block_on(async {
        let topic_id = admin::ensure(&clients, admin::topic("t", partitions as i32, &[])).await;
        runtime.sleep(Duration::from_secs(1)).await;
        let open = async || Connection::open(runtime, HOST, PORT, "counted").await.unwrap();
        let (producer, consumer) = (open().await, open().await);
        let mut traffic =
            Traffic { clients: &clients, topic_id, producer, consumer, ends: vec![0; partitions] };
        traffic.run().await;

        let (began, mut took) = (runtime.now(), Duration::ZERO);
        let busy = count(&node, &clients, async {
            traffic.run().await;
            took = runtime.now() - began;
        })
        .await;
        let idle = count(&node, &clients, runtime.sleep(took)).await;
        Cost { messages: (busy.0 - idle.0) / RECORDS as f64, wakeups: (busy.1 - idle.1) / RECORDS as f64 }
    })
}

#[test]
fn the_records_of_one_partition_cross_no_cores_however_many_there_are() {
    let costs = without_strays(|| CORES.map(|cores| cost(cores, 1)));
    assert!(costs.iter().all(|cost| cost.messages < 0.1 && cost.wakeups < 0.1), "{costs:?}");
}

/// One message takes the batch to its owner, and one tells the fetch. The reply to the first is a third wake-up.
#[test]
fn a_record_for_any_core_costs_two_messages_however_many_there_are() {
    let costs = without_strays(|| CORES.map(|cores| cost(cores, 64)));
    assert!(costs.iter().all(|cost| cost.messages < 2.5 && cost.wakeups < 3.5), "{costs:?}");
}
