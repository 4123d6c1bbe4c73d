//! Questions every broker, once the faults have stopped.

use std::collections::BTreeMap;
use std::ops::Range;

use super::consumer::whole_batches;
use super::{Clients, Retry, admin};
use crate::client::Connection;
use crate::simulation::checkers::{Verdict, has_healed};
use crate::wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use crate::wire::{ErrorCode, Uuid};

/// Returns once all brokers agree that every replica is in sync.
pub async fn await_healing(clients: &Clients) -> Verdict {
    let mut verdict = Err("a broker does not answer".into());
    let healing = async {
        while verdict.is_err() {
            clients.dawdle(10).await;
            for &broker in &clients.brokers {
                let view = admin::view(clients, broker).await;
                clients.history.borrow_mut().views.insert(broker, view);
            }
            verdict = has_healed(&clients.history.borrow());
        }
    };
    let _ = clients.in_time("healing", healing).await;
    verdict
}

/// What each replica of a partition serves, from its leader's start to its leader's end.
pub async fn copies(clients: &Clients, topic: (&str, Uuid), partition: i32) -> BTreeMap<i32, Vec<u8>> {
    let offset = async |timestamp| admin::offset(clients, topic, partition, timestamp).await;
    let offsets = offset(admin::EARLIEST).await..offset(admin::LATEST).await;
    let view = admin::view(clients, clients.any_broker()).await;
    let described = view.topics.iter().find(|it| it.topic_id == topic.1).unwrap();
    let mut copies = BTreeMap::new();
    for &broker in &described.partitions[partition as usize].replica_nodes {
        let read = async |connection: &mut Connection| {
            copy(clients, connection, topic.1, partition, offsets.clone()).await
        };
        copies.insert(broker, clients.persist_at(|| broker, read).await);
    }
    copies
}

async fn copy(
    clients: &Clients,
    connection: &mut Connection,
    topic_id: Uuid,
    partition: i32,
    offsets: Range<i64>,
) -> Result<Vec<u8>, Retry> {
    let (mut fetch_offset, mut bytes) = (offsets.start, Vec::new());
    while fetch_offset < offsets.end {
        let asked =
            FetchPartition { partition, fetch_offset, partition_max_bytes: i32::MAX, ..Default::default() };
        let topics = vec![FetchTopic { topic_id, partitions: vec![asked], ..Default::default() }];
        let request = FetchRequest { topics, min_bytes: 1, max_wait_ms: 100, ..Default::default() };
        let data = connection.call(&request).await?.responses.remove(0).partitions.remove(0);
        assert_ne!(data.error_code, ErrorCode::OffsetOutOfRange, "a replica in sync lacks {fetch_offset}");
        clients.succeeded(data.error_code)?;
        for batch in whole_batches(&data) {
            bytes.extend([&batch.header.to_bytes()[..], batch.body].concat());
            fetch_offset = batch.header.next_offset();
        }
    }
    Ok(bytes)
}
