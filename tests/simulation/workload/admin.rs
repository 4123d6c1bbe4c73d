//! The requests that set a run up and sum it up.

use std::collections::BTreeMap;

use super::routing::TIMEOUT_MS;
use super::{Clients, PARTITIONS, Retry, TOPIC};
use crate::client::Connection;
use crate::simulation::node::Settings;
use crate::wire::messages::api_versions::{ApiVersion, ApiVersionsRequest};
use crate::wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use crate::wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use crate::wire::messages::metadata::{MetadataRequest, MetadataRequestTopic, MetadataResponse};
use crate::wire::{ErrorCode, Uuid};

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const ANY_EPOCH: i32 = -1;

pub async fn api_versions(clients: &Clients) -> Vec<ApiVersion> {
    let (client_software_name, client_software_version) = ("simulation".into(), "1".into());
    let request = ApiVersionsRequest { client_software_name, client_software_version, ..Default::default() };
    clients.persist(async |connection| Ok(connection.call(&request).await?.api_keys)).await
}

pub async fn await_start(clients: &Clients, broker: i32) {
    clients.persist_at(|| broker, async |_| Ok(())).await;
}

pub async fn create_topic(clients: &Clients) -> Uuid {
    ensure(clients, topic(TOPIC, PARTITIONS, &[])).await
}

/// A topic with the brokers' default number of replicas.
pub fn topic(name: &str, num_partitions: i32, configs: Settings) -> CreatableTopic {
    let config =
        |&(name, value): &(&str, &str)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) };
    let configs = configs.iter().map(config).collect();
    CreatableTopic {
        name: name.into(),
        num_partitions,
        replication_factor: -1,
        configs,
        ..Default::default()
    }
}

/// Makes a topic, or finds it if an earlier try did.
pub async fn ensure(clients: &Clients, topic: CreatableTopic) -> Uuid {
    let topics = Some(vec![MetadataRequestTopic { name: Some(topic.name.clone()), ..Default::default() }]);
    let find = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    let create = CreateTopicsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, ..Default::default() };
    let ensured = clients.persist(async |connection| {
        let created = connection.call(&create).await?.topics.remove(0);
        match created.error_code {
            ErrorCode::TopicAlreadyExists => {
                let found = connection.call(&find).await?.topics.remove(0);
                clients.succeeded(found.error_code).map(|()| found.topic_id)
            }
            // Too few brokers are up. Even a lone one is fenced for a moment when it registers again.
            ErrorCode::InvalidReplicationFactor => Err(Retry),
            code => clients.succeeded(code).map(|()| created.topic_id),
        }
    });
    ensured.await
}

/// All that one broker says of the cluster.
pub async fn view(clients: &Clients, broker: i32) -> MetadataResponse {
    let request = MetadataRequest { topics: None, ..Default::default() };
    clients.persist_at(|| broker, async |connection| Ok(connection.call(&request).await?)).await
}

pub async fn end_offsets(clients: &Clients) -> BTreeMap<i32, i64> {
    let mut ends = BTreeMap::new();
    for partition in 0..PARTITIONS {
        ends.insert(partition, offset(clients, (TOPIC, clients.topic_id.get()), partition, LATEST).await);
    }
    ends
}

pub async fn offset(clients: &Clients, (name, id): (&str, Uuid), partition: i32, timestamp: i64) -> i64 {
    let listed = clients.persist_at_leader((id, partition), async |connection| {
        list_offset(clients, connection, (name, partition), ANY_EPOCH, timestamp).await
    });
    listed.await
}

pub async fn list_offset(
    clients: &Clients,
    connection: &mut Connection,
    (name, partition_index): (&str, i32),
    current_leader_epoch: i32,
    timestamp: i64,
) -> Result<i64, Retry> {
    let partition =
        ListOffsetsPartition { partition_index, current_leader_epoch, timestamp, ..Default::default() };
    let topic = ListOffsetsTopic { name: name.into(), partitions: vec![partition] };
    let request = ListOffsetsRequest { replica_id: -1, topics: vec![topic], ..Default::default() };
    let found = connection.call(&request).await?.topics.remove(0).partitions.remove(0);
    clients.succeeded(found.error_code).map(|()| found.offset)
}
