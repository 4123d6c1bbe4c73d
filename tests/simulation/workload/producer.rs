//! An idempotent producer with up to five requests in flight.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::routing::{Connections, Leader, Leaders, TIMEOUT_MS};
use super::{Clients, PARTITIONS, Retry};
use crate::client::Connection;
use crate::simulation::history::{Placed, Value};
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::wire::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, TopicProduceData,
};
use crate::wire::{ErrorCode, Uuid};

const MAX_IN_FLIGHT: usize = 5;
/// Enough for a fetch to send the record from its file.
const LARGE_VALUE: usize = 17_000;

pub struct Producer<'a> {
    clients: &'a Clients,
    number: u32,
    identity: InitProducerIdResponse,
    leaders: Leaders,
    queues: [Queue; PARTITIONS as usize],
}

#[derive(Default)]
struct Queue {
    next_sequence: i32,
    unacknowledged: VecDeque<Outgoing>,
}

struct Outgoing {
    sequences: Range<i32>,
    bytes: Bytes,
}

/// Writes until the clients wind down, and returns once all that it wrote is acknowledged.
pub async fn run(clients: &Clients, number: u32) {
    let (mut producer, mut connections) = (Producer::new(clients, number).await, Connections::new(clients));
    while !clients.winding_down.get() {
        let mut rng = clients.rng();
        let leader = producer.leaders.find(&mut connections, rng.i32(0..PARTITIONS)).await.id;
        for _ in 0..rng.choice([1, 1, 2, 3, MAX_IN_FLIGHT]).unwrap() {
            let count = rng.usize(1..=3);
            let partitions = rng.choose_multiple(producer.led_by(leader), count);
            partitions.into_iter().for_each(|partition| producer.enqueue(partition));
        }
        producer.visit(&mut connections, leader).await;
        clients.dawdle(15).await;
    }
    producer.flush(&mut connections).await;
}

pub async fn identity(clients: &Clients) -> InitProducerIdResponse {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let identity = clients.persist(async |connection| {
        let response = connection.call(&request).await?;
        clients.succeeded(response.error_code).map(|()| response)
    });
    let identity = identity.await;
    clients.history.borrow_mut().producer_ids.push(identity.producer_id);
    identity
}

pub fn request(
    clients: &Clients,
    topic_id: Uuid,
    partition_data: Vec<PartitionProduceData>,
) -> ProduceRequest {
    let topic = TopicProduceData { topic_id, partition_data, ..Default::default() };
    let timeout_ms = if clients.face_a_cluster() { TIMEOUT_MS } else { 30_000 };
    ProduceRequest { acks: -1, timeout_ms, topic_data: vec![topic], ..Default::default() }
}

/// Sends one batch until it is acknowledged, and returns its offset.
pub async fn write(
    leaders: &mut Leaders,
    connections: &mut Connections<'_>,
    index: i32,
    batch: BatchBuilder,
) -> i64 {
    let clients = connections.clients;
    let data = PartitionProduceData { index, records: Some(batch.finish().to_bytes()) };
    let request = request(clients, leaders.topic_id, vec![data]);
    let written = leaders.persist(connections, index, async |connection| {
        let answer = connection.call(&request).await?.responses.remove(0).partition_responses.remove(0);
        accepted(clients, &answer)
    });
    written.await
}

/// A deposed leader may lack what its successor acknowledged, and find the next batch out of order.
/// If the records are really lost, the retries never end.
#[track_caller]
fn accepted(clients: &Clients, answer: &PartitionProduceResponse) -> Result<i64, Retry> {
    if answer.error_code == ErrorCode::OutOfOrderSequenceNumber && clients.face_a_cluster() {
        tracing::info!("a batch for partition {} is out of order", answer.index);
        return Err(Retry);
    }
    clients.succeeded(answer.error_code).map(|()| answer.base_offset)
}

impl<'a> Producer<'a> {
    pub async fn new(clients: &'a Clients, number: u32) -> Self {
        let (identity, leaders) = (identity(clients).await, Leaders::new(clients.topic_id.get()));
        Self { clients, number, identity, leaders, queues: Default::default() }
    }

    /// Queues a batch, if there is room. Compressed ones are validated off their core, so others could overtake.
    pub fn enqueue(&mut self, partition: i32) {
        let (mut rng, queue) = (self.clients.rng(), &mut self.queues[partition as usize]);
        // A broker that becomes the leader between a producer's first two batches would take the second
        // for that of a producer whose state has expired. So the first goes alone, as franz-go sends it.
        let is_first = queue.unacknowledged.front().is_some_and(|batch| batch.sequences.start == 0);
        if queue.unacknowledged.len() == MAX_IN_FLIGHT || is_first && self.clients.face_a_cluster() {
            return;
        }
        let sequences = queue.next_sequence..queue.next_sequence + rng.i32(1..=3);
        queue.next_sequence = sequences.end;

        let compression = if rng.u8(..4) == 0 { Compression::Snappy } else { Compression::None };
        let InitProducerIdResponse { producer_id, producer_epoch, .. } = self.identity;
        let mut batch = BatchBuilder::new(compression).producer(producer_id, producer_epoch, sequences.start);
        for value in sequences.clone().map(|sequence| Value { producer: self.number, sequence }) {
            let padding = vec![0; if rng.u8(..200) == 0 { LARGE_VALUE } else { rng.usize(..40) }];
            batch.push(self.clients.runtime.unix_ms(), Some(&value.to_bytes()), Some(&padding));
            self.clients.history.borrow_mut().sent.insert((partition, value));
        }
        queue.unacknowledged.push_back(Outgoing { sequences, bytes: batch.finish().to_bytes() });
    }

    /// Returns once every batch is acknowledged.
    pub async fn flush(&mut self, connections: &mut Connections<'_>) {
        while let Some(partition) = self.queues.iter().position(|queue| !queue.unacknowledged.is_empty()) {
            let leader = self.leaders.find(connections, partition as i32).await;
            self.visit(connections, leader.id).await;
        }
    }

    fn led_by(&self, broker: i32) -> Vec<i32> {
        (0..PARTITIONS).filter(|it| self.leaders.of(*it).is_some_and(|leader| leader.id == broker)).collect()
    }

    async fn visit(&mut self, connections: &mut Connections<'_>, broker: i32) {
        let partitions = self.led_by(broker);
        if connections
            .visit(broker, async |connection| self.send(connection, &partitions).await)
            .await
            .is_err()
        {
            self.leaders.doubt();
        }
    }

    /// Sends all that is queued for `partitions`, one batch of each to a request, and then takes the answers.
    async fn send(&mut self, connection: &mut Connection, partitions: &[i32]) -> Result<(), Retry> {
        let requests = (0..).map_while(|place| self.request(partitions, place));
        let in_flight: Result<Vec<_>, _> = requests.map(|request| connection.send(&request)).collect();
        for pending in in_flight? {
            let answers = connection.receive(pending).await?.responses.remove(0).partition_responses;
            answers.iter().map(|answer| self.settle_oldest(answer)).fold(Ok(()), Result::and)?;
        }
        Ok(())
    }

    fn request(&self, partitions: &[i32], place: usize) -> Option<ProduceRequest> {
        let data = |&index: &i32| {
            let batch = self.queues[index as usize].unacknowledged.get(place)?;
            Some(PartitionProduceData { index, records: Some(batch.bytes.clone()) })
        };
        let data: Vec<_> = partitions.iter().filter_map(data).collect();
        (!data.is_empty()).then(|| request(self.clients, self.leaders.topic_id, data))
    }

    fn settle_oldest(&mut self, answer: &PartitionProduceResponse) -> Result<(), Retry> {
        let (partition, hint) = (answer.index, &answer.current_leader);
        self.leaders.learn(partition, Leader { id: hint.leader_id, epoch: hint.leader_epoch });
        let base_offset = accepted(self.clients, answer)?;
        let batch = self.queues[partition as usize].unacknowledged.pop_front().unwrap();
        let values = batch.sequences.map(|sequence| Value { producer: self.number, sequence });
        let placed = values.zip(base_offset..).map(|(value, offset)| Placed { partition, offset, value });
        self.clients.history.borrow_mut().acknowledged.extend(placed);
        Ok(())
    }
}
