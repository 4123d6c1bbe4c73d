//! An idempotent producer with up to five requests in flight.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use super::{Clients, PARTITIONS, Retry, succeeded};
use crate::client::Connection;
use crate::simulation::history::{Placed, Value};
use crate::wire::Uuid;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::wire::messages::produce::{
    PartitionProduceData, ProduceRequest, ProduceResponse, TopicProduceData,
};

const MAX_IN_FLIGHT: usize = 5;
/// Enough for a fetch to send the record from its file.
const LARGE_VALUE: usize = 17_000;

struct Producer<'a> {
    clients: &'a Clients,
    number: u32,
    identity: InitProducerIdResponse,
    next_sequences: [i32; PARTITIONS as usize],
    /// The batches of each request that is not acknowledged yet, oldest first.
    window: VecDeque<Vec<Outgoing>>,
}

struct Outgoing {
    partition: i32,
    sequences: Range<i32>,
    bytes: Bytes,
}

/// Writes until the clients wind down, and returns once all that it wrote is acknowledged.
pub async fn run(clients: &Clients, number: u32) {
    let (identity, next_sequences, window) = (identity(clients).await, Default::default(), VecDeque::new());
    let mut producer = Producer { clients, number, identity, next_sequences, window };
    clients.persist(async |connection| producer.produce(connection).await).await;
}

pub async fn identity(clients: &Clients) -> InitProducerIdResponse {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let identity = clients.persist(async |connection| {
        let response = connection.call(&request).await?;
        succeeded(response.error_code).map(|()| response)
    });
    identity.await
}

pub fn request(topic_id: Uuid, partition_data: Vec<PartitionProduceData>) -> ProduceRequest {
    let topic = TopicProduceData { topic_id, partition_data, ..Default::default() };
    ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data: vec![topic], ..Default::default() }
}

impl Producer<'_> {
    async fn produce(&mut self, connection: &mut Connection) -> Result<(), Retry> {
        let mut in_flight = VecDeque::new();
        loop {
            self.fill_window();
            for batches in self.window.iter().skip(in_flight.len()) {
                in_flight.push_back(connection.send(&self.request(batches))?);
            }
            let Some(oldest) = in_flight.pop_front() else { return Ok(()) };
            self.settle_oldest(connection.receive(oldest).await?)?;
            self.clients.pause_up_to(Duration::from_millis(6)).await;
        }
    }

    fn fill_window(&mut self) {
        let mut rng = self.clients.rng();
        let wanted = rng.usize(1..=MAX_IN_FLIGHT);
        while self.window.len() < wanted && !self.clients.winding_down.get() {
            let count = rng.usize(1..=3);
            let partitions = rng.choose_multiple(0..PARTITIONS, count);
            let batches = partitions.into_iter().map(|partition| self.next_batch(partition)).collect();
            self.window.push_back(batches);
        }
    }

    /// Compressed batches are validated off their core, so plain ones could overtake them.
    fn next_batch(&mut self, partition: i32) -> Outgoing {
        let mut rng = self.clients.rng();
        let first = self.next_sequences[partition as usize];
        let sequences = first..first + rng.i32(1..=3);
        self.next_sequences[partition as usize] = sequences.end;

        let compression = if rng.u8(..4) == 0 { Compression::Snappy } else { Compression::None };
        let InitProducerIdResponse { producer_id, producer_epoch, .. } = self.identity;
        let mut batch = BatchBuilder::new(compression).producer(producer_id, producer_epoch, first);
        for sequence in sequences.clone() {
            let key = Value { producer: self.number, sequence }.to_bytes();
            let padding = vec![0; if rng.u8(..100) == 0 { LARGE_VALUE } else { rng.usize(..40) }];
            batch.push(self.clients.runtime.unix_ms(), Some(&key), Some(&padding));
        }
        Outgoing { partition, sequences, bytes: batch.finish().to_bytes() }
    }

    fn request(&self, batches: &[Outgoing]) -> ProduceRequest {
        let data = |batch: &Outgoing| PartitionProduceData {
            index: batch.partition,
            records: Some(batch.bytes.clone()),
        };
        request(self.clients.topic_id.get(), batches.iter().map(data).collect())
    }

    /// If any batch must be retried, the whole request is, and the others come back as duplicates.
    fn settle_oldest(&mut self, mut response: ProduceResponse) -> Result<(), Retry> {
        let answers = response.responses.remove(0).partition_responses;
        answers.iter().try_for_each(|answer| succeeded(answer.error_code))?;
        for Outgoing { partition, sequences, .. } in self.window.pop_front().unwrap() {
            let answer = answers.iter().find(|answer| answer.index == partition).unwrap();
            let values = sequences.map(|sequence| Value { producer: self.number, sequence });
            let placed =
                values.zip(answer.base_offset..).map(|(value, offset)| Placed { partition, offset, value });
            self.clients.history.borrow_mut().acknowledged.extend(placed);
        }
        Ok(())
    }
}
