//! An idempotent producer that reacts to errors as librdkafka does.
//!
//! It pipelines from its very first batch, and takes every answer before it retries. A batch that is out of order
//! behind a failed one makes it take a new epoch, in which the broker cannot tell its retries from new
//! records. Any other that is out of order ends it, and the test.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::time::Duration;

use super::routing::{Connections, Leader, Leaders};
use super::{Clients, PARTITIONS, Retry, producer};
use crate::client::Connection;
use crate::simulation::history::{Placed, Value};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::produce::{PartitionProduceData, PartitionProduceResponse};

const MAX_IN_FLIGHT: usize = 5;
const LONGEST_PAUSE_US: u64 = 500;

pub struct Producer<'a> {
    clients: &'a Clients,
    number: u32,
    id: i64,
    epoch: i16,
    wants_new_epoch: bool,
    leaders: Leaders,
    queues: [Queue; PARTITIONS as usize],
}

/// Records are numbered once. Their sequences start again with each epoch.
#[derive(Default)]
struct Queue {
    next_record: i32,
    /// The record that has sequence 0.
    first_of_epoch: i32,
    /// The first record that is neither acknowledged nor possibly stored.
    next_expected: i32,
    unacknowledged: VecDeque<Range<i32>>,
}

/// Writes until the clients wind down, and returns once all that it wrote is acknowledged.
pub async fn run(clients: &Clients, number: u32) {
    let (mut producer, mut connections) = (Producer::new(clients, number).await, Connections::new(clients));
    while !clients.winding_down.get() {
        let partition = clients.rng().i32(0..PARTITIONS);
        (0..clients.rng().usize(1..=3)).for_each(|_| producer.enqueue(partition));
        producer.visit(&mut connections, partition).await;
        clients.dawdle(15).await;
    }
    producer.flush(&mut connections).await;
}

impl<'a> Producer<'a> {
    pub async fn new(clients: &'a Clients, number: u32) -> Self {
        let identity = producer::identity(clients).await;
        Self {
            clients,
            number,
            id: identity.producer_id,
            epoch: identity.producer_epoch,
            wants_new_epoch: false,
            leaders: Leaders::new(clients.topic_id.get()),
            queues: Default::default(),
        }
    }

    /// Returns once every batch is acknowledged.
    pub async fn flush(&mut self, connections: &mut Connections<'_>) {
        while let Some(partition) = self.queues.iter().position(|queue| !queue.unacknowledged.is_empty()) {
            self.visit(connections, partition as i32).await;
        }
    }

    fn value(&self, record: i32) -> Value {
        Value { producer: self.number, sequence: record }
    }

    pub fn enqueue(&mut self, partition: i32) {
        let queue = &mut self.queues[partition as usize];
        if queue.unacknowledged.len() < MAX_IN_FLIGHT {
            let records = queue.next_record..queue.next_record + self.clients.rng().i32(1..=2);
            queue.next_record = records.end;
            queue.unacknowledged.push_back(records.clone());
            self.clients.history.borrow_mut().sent.extend(records.map(|it| (partition, self.value(it))));
        }
    }

    /// Sends a partition's batches once.
    pub async fn visit(&mut self, connections: &mut Connections<'_>, partition: i32) {
        let leader = self.leaders.find(connections, partition).await;
        if connections.visit(leader.id, async |it| self.send(it, partition).await).await.is_err() {
            self.leaders.doubt();
        }
        if std::mem::take(&mut self.wants_new_epoch) {
            tracing::warn!("producer {} takes a new epoch", self.number);
            self.epoch += 1;
            for queue in &mut self.queues {
                queue.first_of_epoch = queue.unacknowledged.front().map_or(queue.next_record, |it| it.start);
                queue.next_expected = queue.first_of_epoch;
            }
        }
    }

    /// The pauses let a broker's state change between two batches that are in flight together.
    async fn send(&mut self, connection: &mut Connection, partition: i32) -> Result<(), Retry> {
        let (runtime, mut unsent) =
            (&self.clients.runtime, self.queues[partition as usize].unacknowledged.clone());
        let (mut in_flight, mut outcome) = (VecDeque::new(), Ok(()));
        loop {
            if let Some(records) = unsent.pop_front().filter(|_| outcome.is_ok()) {
                let data = self.batch(partition, records.clone());
                let request = producer::request(self.clients, self.leaders.topic_id, vec![data]);
                in_flight.push_back((records, connection.send(&request)?));
            }
            let Some((records, oldest)) = in_flight.front() else { return outcome };
            let answered = poll_fn(|cx| connection.poll_receive(cx, oldest));
            let response = if unsent.is_empty() {
                Some(answered.await)
            } else {
                let pause = Duration::from_micros(self.clients.rng().u64(..LONGEST_PAUSE_US));
                runtime.before(runtime.now() + pause, answered).await
            };
            if let Some(response) = response {
                let answer = response?.responses.remove(0).partition_responses.remove(0);
                outcome = outcome.and(self.settle(records.clone(), &answer));
                in_flight.pop_front();
            }
        }
    }

    fn batch(&self, index: i32, records: Range<i32>) -> PartitionProduceData {
        let sequence = records.start - self.queues[index as usize].first_of_epoch;
        let mut batch = BatchBuilder::new(Compression::None).producer(self.id, self.epoch, sequence);
        for record in records {
            batch.push(self.clients.runtime.unix_ms(), Some(&self.value(record).to_bytes()), Some(&[]));
        }
        PartitionProduceData { index, records: Some(batch.finish().to_bytes()) }
    }

    fn settle(&mut self, records: Range<i32>, answer: &PartitionProduceResponse) -> Result<(), Retry> {
        let (partition, hint) = (answer.index, &answer.current_leader);
        self.leaders.learn(partition, Leader { id: hint.leader_id, epoch: hint.leader_epoch });
        let queue = &mut self.queues[partition as usize];
        tracing::debug!(
            partition,
            "records {records:?} of producer {} get {}",
            self.number,
            answer.error_code
        );
        match answer.error_code {
            ErrorCode::OutOfOrderSequenceNumber => {
                assert!(records.start > queue.next_expected, "{} ends librdkafka", answer.error_code);
                self.wants_new_epoch = true;
                return Err(Retry);
            }
            ErrorCode::None | ErrorCode::NotEnoughReplicasAfterAppend | ErrorCode::RequestTimedOut => {
                queue.next_expected = records.end;
            }
            _ => {}
        }
        // Even a lone node says this, of a batch that it cannot place yet.
        if answer.error_code == ErrorCode::NotEnoughReplicas {
            return Err(Retry);
        }
        self.clients.succeeded(answer.error_code)?;
        // Those before it count as stored too. If they are not, a reader finds the gap.
        queue.unacknowledged.retain(|it| it.start >= records.end);
        let offsets = records.zip(answer.base_offset..);
        let placed = offsets.map(|(record, offset)| Placed { partition, offset, value: self.value(record) });
        self.clients.history.borrow_mut().acknowledged.extend(placed);
        Ok(())
    }
}
