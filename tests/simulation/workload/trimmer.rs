//! Writes to a topic and deletes its older records, mostly up to the middle of a batch.

use super::routing::{Connections, Leaders, TIMEOUT_MS};
use super::{Clients, Retry, admin, producer};
use crate::client::Connection;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use crate::wire::{ErrorCode, Uuid};

pub const NAME: &str = "trimmed";
const BATCH_LEN: i64 = 3;

pub async fn create(clients: &Clients) -> Uuid {
    admin::ensure(clients, admin::topic(NAME, 1, &[("segment.ms", "100")])).await
}

pub async fn run(clients: &Clients, topic_id: Uuid) {
    let (mut leaders, mut connections) = (Leaders::new(topic_id), Connections::new(clients));
    let mut start = 0;
    while !clients.winding_down.get() {
        let mut batch = BatchBuilder::new(Compression::None);
        (0..BATCH_LEN).for_each(|_| batch.push(clients.runtime.unix_ms(), None, None));
        let end = producer::write(&mut leaders, &mut connections, 0, batch).await + BATCH_LEN;
        clients.dawdle(15).await;

        start = start.max(end - clients.rng().i64(0..2 * BATCH_LEN));
        let leader = leaders.find(&mut connections, 0).await;
        let _ =
            connections.visit(leader.id, async |connection| delete(clients, connection, start).await).await;
        clients.dawdle(15).await;
    }
    // A deletion that was not acknowledged may have happened on some replicas only.
    leaders.persist(&mut connections, 0, async |connection| delete(clients, connection, start).await).await;
}

async fn delete(clients: &Clients, connection: &mut Connection, offset: i64) -> Result<(), Retry> {
    match connection.call(&deletion(NAME, offset)).await?.topics[0].partitions[0].error_code {
        // A new leader may not know yet that the offset is committed.
        ErrorCode::OffsetOutOfRange => Err(Retry),
        code => clients.succeeded(code),
    }
}

/// Deletes what is before `offset` in a topic's first partition.
pub fn deletion(topic: &str, offset: i64) -> DeleteRecordsRequest {
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset }];
    DeleteRecordsRequest {
        topics: vec![DeleteRecordsTopic { name: topic.into(), partitions }],
        timeout_ms: TIMEOUT_MS,
    }
}
