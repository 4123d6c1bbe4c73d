//! Makes a topic, writes one record to it and deletes it, over and over, under one name.

use super::routing::{Connections, Leaders, TIMEOUT_MS};
use super::{Clients, Retry, admin, producer};
use crate::client::Connection;
use crate::simulation::history::Incarnation;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use crate::wire::{ErrorCode, Uuid};

const NAME: &str = "passing";

pub async fn run(clients: &Clients) {
    while !clients.winding_down.get() {
        let id = admin::ensure(clients, admin::topic(NAME, 2, &[])).await;
        // A broker that is behind may name one that is already gone.
        if clients.history.borrow().incarnations.iter().all(|known| known.id != id) {
            let first_offset = write(clients, id).await;
            clients.history.borrow_mut().incarnations.push(Incarnation { id, first_offset });
        }
        clients.dawdle(60).await;
        clients.persist(async |connection| delete(clients, id, connection).await).await;
        clients.dawdle(if clients.face_a_cluster() { 60 } else { 0 }).await;
    }
}

async fn write(clients: &Clients, id: Uuid) -> i64 {
    let identity = producer::identity(clients).await;
    let mut batch =
        BatchBuilder::new(Compression::None).producer(identity.producer_id, identity.producer_epoch, 0);
    batch.push(clients.runtime.unix_ms(), None, None);
    producer::write(&mut Leaders::new(id), &mut Connections::new(clients), 1, batch).await
}

async fn delete(clients: &Clients, topic_id: Uuid, connection: &mut Connection) -> Result<(), Retry> {
    let topics = vec![DeleteTopicState { name: None, topic_id }];
    let request = DeleteTopicsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() };
    match connection.call(&request).await?.responses[0].error_code {
        // An earlier try may have done it, or a deposed controller may not have heard of the topic.
        ErrorCode::UnknownTopicId if clients.face_a_cluster() => return Ok(()),
        ErrorCode::UnknownTopicId => {}
        code => clients.succeeded(code)?,
    }
    clients.history.borrow_mut().deleted.push(topic_id);
    Ok(())
}
