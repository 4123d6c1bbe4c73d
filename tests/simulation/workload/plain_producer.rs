//! A producer without idempotence. It sends each record once, so an error is its last word on that record.

use super::routing::{Connections, Leaders};
use super::{Clients, PARTITIONS, producer};
use crate::simulation::history::{Placed, Value};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::produce::{PartitionProduceData, ProduceRequest};

/// No broker could tell a repeat of this client's request from a new one.
pub const CLIENT_ID: &str = "plain";
/// Each record counts as the first of a producer of its own, since any before it may be missing.
const FIRST_NUMBER: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    /// Promises nothing, and leaves tails that have to be truncated.
    Leader = 1,
    All = -1,
}

pub struct PlainProducer<'a> {
    connections: Connections<'a>,
    leaders: Leaders,
}

pub async fn run(clients: &Clients) {
    let mut producer = PlainProducer::new(clients);
    while !clients.winding_down.get() {
        let mut rng = clients.rng();
        producer.write(rng.i32(0..PARTITIONS), rng.choice([Acks::Leader, Acks::All]).unwrap()).await;
        clients.dawdle(15).await;
    }
}

impl<'a> PlainProducer<'a> {
    pub fn new(clients: &'a Clients) -> Self {
        Self {
            connections: Connections::named(clients, CLIENT_ID),
            leaders: Leaders::new(clients.topic_id.get()),
        }
    }

    /// Writes records until one is acknowledged, which commits all that are before it.
    pub async fn get_one_through(&mut self, partition: i32) {
        while !self.write(partition, Acks::All).await {}
    }

    /// Whether the record was acknowledged.
    pub async fn write(&mut self, partition: i32, acks: Acks) -> bool {
        let clients = self.connections.clients;
        let leader = self.leaders.find(&mut self.connections, partition).await;
        let (value, request) = next_request(clients, partition, acks);
        let written = self.connections.visit(leader.id, async |connection| {
            let answer = connection.call(&request).await?.responses.remove(0).partition_responses.remove(0);
            let mut history = clients.history.borrow_mut();
            match answer.error_code {
                ErrorCode::None if acks == Acks::All => {
                    history.acknowledged.push(Placed { partition, offset: answer.base_offset, value });
                }
                ErrorCode::NotEnoughReplicas => history.refused.push(value),
                _ => {}
            }
            clients.succeeded(answer.error_code)
        });
        written.await.map_err(|_| self.leaders.doubt()).is_ok()
    }
}

fn next_request(clients: &Clients, index: i32, acks: Acks) -> (Value, ProduceRequest) {
    let sent = &mut clients.history.borrow_mut().sent;
    let value = Value { producer: FIRST_NUMBER + sent.len() as u32, sequence: 0 };
    sent.insert((index, value));
    let mut batch = BatchBuilder::new(Compression::None);
    batch.push(clients.runtime.unix_ms(), Some(&value.to_bytes()), None);
    let data = PartitionProduceData { index, records: Some(batch.finish().to_bytes()) };
    (
        value,
        ProduceRequest {
            acks: acks as i16,
            ..producer::request(clients, clients.topic_id.get(), vec![data])
        },
    )
}
