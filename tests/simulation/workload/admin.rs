//! The requests that set a run up and sum it up.

use std::collections::BTreeMap;

use super::{Clients, PARTITIONS, TOPIC, succeeded};
use crate::wire::Uuid;
use crate::wire::messages::api_versions::{ApiVersion, ApiVersionsRequest};
use crate::wire::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use crate::wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};

const LATEST: i64 = -1;

pub async fn api_versions(clients: &Clients) -> Vec<ApiVersion> {
    let (client_software_name, client_software_version) = ("simulation".into(), "1".into());
    let request = ApiVersionsRequest { client_software_name, client_software_version, ..Default::default() };
    clients.persist(async |connection| Ok(connection.call(&request).await?.api_keys)).await
}

pub async fn await_start(clients: &Clients) {
    clients.persist(async |_| Ok(())).await;
}

pub async fn create_topic(clients: &Clients) -> Uuid {
    let topic = CreatableTopic {
        name: TOPIC.into(),
        num_partitions: PARTITIONS,
        replication_factor: 1,
        ..Default::default()
    };
    let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
    let created = clients.persist(async |connection| {
        let topic = connection.call(&request).await?.topics.remove(0);
        succeeded(topic.error_code).map(|()| topic.topic_id)
    });
    created.await
}

pub async fn end_offsets(clients: &Clients) -> BTreeMap<i32, i64> {
    let latest =
        |partition_index| ListOffsetsPartition { partition_index, timestamp: LATEST, ..Default::default() };
    let topic = ListOffsetsTopic { name: TOPIC.into(), partitions: (0..PARTITIONS).map(latest).collect() };
    let request = ListOffsetsRequest { replica_id: -1, topics: vec![topic], ..Default::default() };
    let ends = clients.persist(async |connection| {
        let partitions = connection.call(&request).await?.topics.remove(0).partitions.into_iter();
        partitions.map(|end| succeeded(end.error_code).map(|()| (end.partition_index, end.offset))).collect()
    });
    ends.await
}
