//! Single requests, for the scenarios that follow one partition's storage.

use super::{Clients, TOPIC, producer, succeeded};
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use crate::wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use crate::wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use crate::wire::messages::produce::PartitionProduceData;

pub async fn produce_one(clients: &Clients) {
    let mut batch = BatchBuilder::new(Compression::None);
    batch.push(clients.runtime.unix_ms(), None, Some(b"value"));
    let data = PartitionProduceData { index: 0, records: Some(batch.finish().to_bytes()) };
    let request = producer::request(clients.topic_id.get(), vec![data]);
    let produced = clients.persist(async |connection| {
        succeeded(connection.call(&request).await?.responses[0].partition_responses[0].error_code)
    });
    produced.await;
}

pub async fn delete_records(clients: &Clients, offset: i64) {
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset }];
    let request = DeleteRecordsRequest {
        topics: vec![DeleteRecordsTopic { name: TOPIC.into(), partitions }],
        timeout_ms: 1000,
    };
    clients
        .persist(async |connection| {
            succeeded(connection.call(&request).await?.topics[0].partitions[0].error_code)
        })
        .await;
}

pub async fn delete_topic(clients: &Clients) {
    let topics = vec![DeleteTopicState { topic_id: clients.topic_id.get(), ..Default::default() }];
    let request = DeleteTopicsRequest { topics, timeout_ms: 1000, ..Default::default() };
    clients
        .persist(async |connection| succeeded(connection.call(&request).await?.responses[0].error_code))
        .await;
}

/// The partition's start and end.
pub async fn range(clients: &Clients) -> std::ops::Range<i64> {
    let offset = async |timestamp| {
        let partitions = vec![ListOffsetsPartition { partition_index: 0, timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions }];
        let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
        let listed = clients.persist(async |connection| {
            let found = connection.call(&request).await?.topics.remove(0).partitions.remove(0);
            succeeded(found.error_code).map(|()| found.offset)
        });
        listed.await
    };
    offset(-2).await..offset(-1).await
}
