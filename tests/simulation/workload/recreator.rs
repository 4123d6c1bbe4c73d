//! Makes a topic, writes one record to it and deletes it, over and over, under one name.

use std::time::Duration;

use super::{Clients, Retry, producer, succeeded};
use crate::client::Connection;
use crate::simulation::history::Incarnation;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use crate::wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use crate::wire::messages::init_producer_id::InitProducerIdResponse;
use crate::wire::messages::metadata::{MetadataRequest, MetadataRequestTopic};
use crate::wire::messages::produce::PartitionProduceData;
use crate::wire::{ErrorCode, Uuid};

const NAME: &str = "passing";

pub async fn run(clients: &Clients) {
    let identity = producer::identity(clients).await;
    while !clients.winding_down.get() {
        let id = clients.persist(create).await;
        let first_offset =
            clients.persist(async |connection| write(clients, id, &identity, connection).await).await;
        clients.history.borrow_mut().incarnations.push(Incarnation { id, first_offset });
        clients.pause_up_to(Duration::from_millis(60)).await;
        clients.persist(async |connection| delete(id, connection).await).await;
    }
}

async fn create(connection: &mut Connection) -> Result<Uuid, Retry> {
    let topic =
        CreatableTopic { name: NAME.into(), num_partitions: 2, replication_factor: 1, ..Default::default() };
    let response =
        connection.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() }).await?;
    done_now_or_before(response.topics[0].error_code, ErrorCode::TopicAlreadyExists)?;

    let topics = Some(vec![MetadataRequestTopic { name: Some(NAME.into()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    let found = connection.call(&request).await?.topics.remove(0);
    succeeded(found.error_code).map(|()| found.topic_id)
}

async fn write(
    clients: &Clients,
    id: Uuid,
    identity: &InitProducerIdResponse,
    connection: &mut Connection,
) -> Result<i64, Retry> {
    let mut batch =
        BatchBuilder::new(Compression::None).producer(identity.producer_id, identity.producer_epoch, 0);
    batch.push(clients.runtime.unix_ms(), None, None);
    let data = PartitionProduceData { index: 1, records: Some(batch.finish().to_bytes()) };
    let response = connection.call(&producer::request(id, vec![data])).await?;
    let answer = &response.responses[0].partition_responses[0];
    succeeded(answer.error_code).map(|()| answer.base_offset)
}

async fn delete(topic_id: Uuid, connection: &mut Connection) -> Result<(), Retry> {
    let request =
        DeleteTopicsRequest { topics: vec![DeleteTopicState { name: None, topic_id }], ..Default::default() };
    done_now_or_before(connection.call(&request).await?.responses[0].error_code, ErrorCode::UnknownTopicId)
}

/// A retry gets `already` if it was only the answer that was lost.
#[track_caller]
fn done_now_or_before(code: ErrorCode, already: ErrorCode) -> Result<(), Retry> {
    if code == already { Ok(()) } else { succeeded(code) }
}
