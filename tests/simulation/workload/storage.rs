//! Single requests, for the scenarios that follow one partition's storage.

use super::routing::{Connections, Leaders};
use super::{Clients, TOPIC, admin, producer, trimmer};
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};

pub async fn produce_one(clients: &Clients) {
    let mut batch = BatchBuilder::new(Compression::None);
    batch.push(clients.runtime.unix_ms(), None, Some(b"value"));
    producer::write(&mut Leaders::new(clients.topic_id.get()), &mut Connections::new(clients), 0, batch)
        .await;
}

pub async fn delete_records(clients: &Clients, offset: i64) {
    let request = trimmer::deletion(TOPIC, offset);
    clients
        .persist(async |connection| {
            clients.succeeded(connection.call(&request).await?.topics[0].partitions[0].error_code)
        })
        .await;
}

pub async fn delete_topic(clients: &Clients) {
    let topics = vec![DeleteTopicState { topic_id: clients.topic_id.get(), ..Default::default() }];
    let request = DeleteTopicsRequest { topics, timeout_ms: 1000, ..Default::default() };
    clients
        .persist(async |connection| {
            clients.succeeded(connection.call(&request).await?.responses[0].error_code)
        })
        .await;
}

/// The partition's start and end.
pub async fn range(clients: &Clients) -> std::ops::Range<i64> {
    let offset =
        async |timestamp| admin::offset(clients, (TOPIC, clients.topic_id.get()), 0, timestamp).await;
    offset(admin::EARLIEST).await..offset(admin::LATEST).await
}
