//! A transactional producer, in either of Kafka's protocols.

use add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};

use super::*;

pub const COMMIT: bool = true;
pub const ABORT: bool = false;
const TRANSACTION_KEY: i8 = 1;

/// KIP-890 made the new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Old,
    New,
}

pub const PROTOCOLS: [Protocol; 2] = [Protocol::Old, Protocol::New];

impl Protocol {
    /// Makes `client` send the newest versions of this protocol.
    pub fn pin(self, mut client: Client) -> Client {
        client.pin::<AddPartitionsToTxnRequest>(3);
        if self == Self::Old {
            client.pin::<ProduceRequest>(11).pin::<EndTxnRequest>(4).pin::<TxnOffsetCommitRequest>(4);
        }
        client
    }
}

pub struct Transactor {
    /// To its coordinator.
    pub client: Client,
    pub id: String,
    pub producer: Producer,
    pub protocol: Protocol,
    /// One partition's worth.
    pub sequence: i32,
    pub timeout_ms: i32,
}

/// Repeats a request for as long as a client would.
#[track_caller]
fn settled<T>(mut attempt: impl FnMut() -> Result<T, ResponseError>) -> Result<T, ResponseError> {
    let mut last = Err(UnknownServerError);
    eventually("the coordinator is ready", || {
        last = attempt();
        !matches!(
            last,
            Err(ConcurrentTransactions
                | CoordinatorLoadInProgress
                | CoordinatorNotAvailable
                | NotCoordinator
                | NotEnoughReplicas)
        )
    });
    last
}

impl Client {
    #[track_caller]
    pub fn transaction_coordinator(&mut self, id: &str) -> i32 {
        let find =
            new!(FindCoordinatorRequest { key_type: TRANSACTION_KEY, coordinator_keys: vec![text(id)] });
        settled(|| {
            let found = only(self.call(&find).coordinators);
            outcome(found.error_code).map(|()| found.node_id.0)
        })
        .unwrap()
    }

    /// What a `read_committed` consumer passes on from one fetch, and the last stable offset.
    #[track_caller]
    pub fn read_committed(&mut self, topic: &Topic, offset: i64) -> (Vec<String>, i64) {
        let fetched = self.fetch(Fetch::of(topic, 0, offset).committed()).only();
        (fetched.committed_values(), fetched.data.last_stable_offset)
    }

    #[track_caller]
    pub fn await_stable(&mut self, topic: &Topic, offset: i64) {
        eventually_eq(
            || self.fetch(Fetch::of(topic, 0, 0).committed()).only().data.last_stable_offset,
            offset,
        );
    }
}

impl Fetch {
    pub fn committed(self) -> Self {
        Self(self.0.with_isolation_level(1))
    }
}

impl super::fetch::FetchedPartition {
    /// What a `read_committed` consumer passes on.
    pub fn committed_values(&self) -> Vec<String> {
        let (mut aborted, mut skipping, mut values) = (self.aborted(), Vec::new(), Vec::new());
        for batch in &self.batches {
            skipping.extend(
                aborted.extract_if(.., |&mut (_, first)| first < batch.next_offset).map(|(id, _)| id),
            );
            match batch.marker() {
                Some(commits) => skipping.retain(|&id| commits || id != batch.producer().id),
                None if skipping.contains(&batch.producer().id) => {}
                None => values.extend(batch.records.iter().map(Record::value_text)),
            }
        }
        values
    }

    /// Producer ids and first offsets.
    pub fn aborted(&self) -> Vec<(i64, i64)> {
        self.data
            .aborted_transactions
            .iter()
            .flatten()
            .map(|it| (it.producer_id.0, it.first_offset))
            .collect()
    }
}

impl StoredBatch {
    /// Whether it commits, if it is a marker.
    pub fn marker(&self) -> Option<bool> {
        let is_control = i16::from(self.bytes[Batch::ATTRIBUTES_AT + 1]) & Batch::CONTROL != 0;
        is_control.then(|| self.records.first().is_some_and(|marker| marker.key.as_ref().unwrap()[3] == 1))
    }

    pub fn producer(&self) -> Producer {
        let mut fields = &self.bytes[43..];
        Producer { id: bytes::Buf::get_i64(&mut fields), epoch: bytes::Buf::get_i16(&mut fields) }
    }
}

impl Transactor {
    #[track_caller]
    pub fn new(client: Client, protocol: Protocol) -> Self {
        Self::named(client, protocol, &unique("transactional"))
    }

    #[track_caller]
    pub fn named(mut client: Client, protocol: Protocol, id: &str) -> Self {
        client.transaction_coordinator(id);
        let producer = Producer { id: -1, epoch: -1 };
        let mut new = Self {
            client: protocol.pin(client),
            id: id.into(),
            producer,
            protocol,
            sequence: 0,
            timeout_ms: 60_000,
        };
        new.init().unwrap();
        new
    }

    /// Asks for the next epoch after its own.
    #[track_caller]
    pub fn init(&mut self) -> Result<(), ResponseError> {
        let request = new!(InitProducerIdRequest {
            transactional_id: Some(text(&self.id)),
            transaction_timeout_ms: self.timeout_ms,
            producer_id: self.producer.id.into(),
            producer_epoch: self.producer.epoch,
        });
        self.producer = settled(|| {
            let response = self.client.call(&request);
            outcome(response.error_code)
                .map(|()| Producer { id: response.producer_id.0, epoch: response.producer_epoch })
        })?;
        self.sequence = 0;
        Ok(())
    }

    pub fn add_request(&self, topic: &Topic, partitions: &[i32]) -> AddPartitionsToTxnRequest {
        new!(AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: text(&self.id),
            v3_and_below_producer_id: self.producer.id.into(),
            v3_and_below_producer_epoch: self.producer.epoch,
            v3_and_below_topics: vec![new!(AddPartitionsToTxnTopic {
                name: text(&topic.name),
                partitions: partitions.into()
            })],
        })
    }

    #[track_caller]
    pub fn add(&mut self, topic: &Topic, partition: i32) -> Result<(), ResponseError> {
        let request = self.add_request(topic, &[partition]);
        settled(|| {
            let topic = only(self.client.call(&request).results_by_topic_v3_and_below);
            outcome(only(topic.results_by_partition).partition_error_code)
        })
    }

    /// Of the next record, for partition 0.
    pub fn produce_request(&self, topic: &Topic, record: Record) -> ProduceRequest {
        let batch = Batch {
            flags: Batch::TRANSACTIONAL,
            ..Batch::new([record]).sent_by(self.producer, self.sequence)
        };
        produce_request(topic, [(0, batch.encode())]).with_transactional_id(Some(text(&self.id)))
    }

    #[track_caller]
    pub fn write(&mut self, topic: &Topic, value: &str) -> Result<i64, ResponseError> {
        self.write_to(&mut self.client.another(), topic, Record::new(value))
    }

    #[track_caller]
    pub fn write_to(
        &mut self,
        leader: &mut Client,
        topic: &Topic,
        record: Record,
    ) -> Result<i64, ResponseError> {
        if self.protocol == Protocol::Old {
            self.add(topic, 0)?;
        }
        let (request, version) =
            (self.produce_request(topic, record), self.client.version::<ProduceRequest>());
        settled(|| produced(leader.call_at(version, &request))).inspect(|_| self.sequence += 1)
    }

    #[track_caller]
    pub fn add_offsets(&mut self, group: &str) -> Result<(), ResponseError> {
        let request = new!(AddOffsetsToTxnRequest {
            transactional_id: text(&self.id),
            producer_id: self.producer.id.into(),
            producer_epoch: self.producer.epoch,
            group_id: text(group),
        });
        settled(|| outcome(self.client.call(&request).error_code))
    }

    pub fn offset_request(
        &self,
        group: &str,
        topic: &Topic,
        committed_offset: i64,
    ) -> TxnOffsetCommitRequest {
        let by_id = self.client.version::<TxnOffsetCommitRequest>() >= 6;
        let topic = new!(TxnOffsetCommitRequestTopic {
            name: text(&if by_id { topic.id.to_string() } else { topic.name.clone() }),
            partitions: vec![new!(TxnOffsetCommitRequestPartition { committed_offset })],
        });
        new!(TxnOffsetCommitRequest {
            transactional_id: text(&self.id),
            group_id: text(group),
            producer_id: self.producer.id.into(),
            producer_epoch: self.producer.epoch,
            topics: vec![topic],
        })
    }

    #[track_caller]
    pub fn send_offset(&mut self, request: &TxnOffsetCommitRequest) -> Result<(), ResponseError> {
        settled(|| outcome(only(only(self.client.call(request).topics).partitions).error_code))
    }

    #[track_caller]
    pub fn commit_offset(&mut self, group: &str, topic: &Topic, offset: i64) -> Result<(), ResponseError> {
        if self.protocol == Protocol::Old {
            self.add_offsets(group)?;
        }
        self.send_offset(&self.offset_request(group, topic, offset))
    }

    pub fn end_request(&self, committed: bool) -> EndTxnRequest {
        new!(EndTxnRequest {
            transactional_id: text(&self.id),
            producer_id: self.producer.id.into(),
            producer_epoch: self.producer.epoch,
            committed,
        })
    }

    #[track_caller]
    pub fn end(&mut self, committed: bool) -> Result<(), ResponseError> {
        let next = self.send_end(&self.end_request(committed))?;
        if self.protocol == Protocol::New {
            (self.producer, self.sequence) = (next, 0);
        }
        Ok(())
    }

    #[track_caller]
    pub fn send_end(&mut self, request: &EndTxnRequest) -> Result<Producer, ResponseError> {
        settled(|| {
            let response = self.client.call(request);
            outcome(response.error_code)
                .map(|()| Producer { id: response.producer_id.0, epoch: response.producer_epoch })
        })
    }

    #[track_caller]
    pub fn describe(&mut self) -> describe_transactions_response::TransactionState {
        let request = new!(DescribeTransactionsRequest { transactional_ids: vec![text(&self.id)] });
        only(self.client.call(&request).transaction_states)
    }

    #[track_caller]
    pub fn await_state(&mut self, state: &str) {
        eventually_eq(|| self.describe().transaction_state.to_string(), state);
    }
}
