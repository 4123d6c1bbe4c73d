//! A consumer of every partition, from offset 0, with or without a fetch session.

use std::collections::BTreeMap;

use super::{Clients, PARTITIONS, Retry, succeeded};
use crate::client::Connection;
use crate::simulation::history::{Placed, Value};
use crate::wire::batch::{BatchError, batches};
use crate::wire::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic, PartitionData,
};
use crate::wire::{ErrorCode, Records};

/// Longer than any scenario waits for a reader.
const LONG_POLL_MS: i32 = 600_000;
const NO_SESSION: i32 = -1;
const NEW_SESSION: i32 = 0;

type Positions = BTreeMap<i32, i64>;

struct Consumer<'a> {
    clients: &'a Clients,
    number: usize,
    positions: Positions,
    /// It is kept over a lost connection, as Kafka's consumer keeps it.
    session: Session,
}

#[derive(Default)]
struct Session {
    id: i32,
    epoch: i32,
    /// What the broker's side of the session holds.
    told: Positions,
}

/// Reads for ever.
pub async fn run(clients: &Clients, number: usize, with_session: bool) {
    let positions = (0..PARTITIONS).map(|partition| (partition, 0)).collect();
    let session =
        Session { epoch: if with_session { NEW_SESSION } else { NO_SESSION }, ..Session::default() };
    let mut consumer = Consumer { clients, number, positions, session };
    let read = clients.persist(async |connection| {
        loop {
            consumer.fetch(connection).await?;
        }
    });
    read.await
}

impl Consumer<'_> {
    async fn fetch(&mut self, connection: &mut Connection) -> Result<(), Retry> {
        let mut rng = self.clients.rng();
        let mut wanted = self.positions.clone();
        let is_pausing = rng.u8(..8) == 0;
        if is_pausing {
            wanted.remove(&rng.i32(0..PARTITIONS));
        }
        let request = FetchRequest {
            max_wait_ms: if is_pausing { 5 } else { LONG_POLL_MS },
            min_bytes: if is_pausing { rng.i32(0..2000) } else { 1 },
            max_bytes: rng.choice([1, 1000, i32::MAX]).unwrap(),
            ..self.request(&wanted)
        };
        let response = connection.call(&request).await?;
        self.session.advance(&response, wanted)?;
        response.responses.iter().flat_map(|topic| &topic.partitions).try_for_each(|data| self.take(data))
    }

    /// Names only what the session does not hold already.
    fn request(&self, wanted: &Positions) -> FetchRequest {
        let Session { id, epoch, ref told } = self.session;
        let (topic_id, mut rng) = (self.clients.topic_id.get(), self.clients.rng());
        let changed = wanted.iter().filter(|(partition, offset)| told.get(partition) != Some(offset));
        let changed = changed.map(|(&partition, &fetch_offset)| FetchPartition {
            partition,
            fetch_offset,
            partition_max_bytes: rng.choice([1, 500, 1 << 20]).unwrap(),
            ..Default::default()
        });
        let topic = FetchTopic { topic_id, partitions: changed.collect(), ..Default::default() };
        let dropped = told.keys().copied().filter(|partition| !wanted.contains_key(partition));
        let forgotten = ForgottenTopic { topic_id, partitions: dropped.collect(), ..Default::default() };
        FetchRequest {
            session_id: id,
            session_epoch: epoch,
            topics: Vec::from_iter((!topic.partitions.is_empty()).then_some(topic)),
            forgotten_topics_data: Vec::from_iter((!forgotten.partitions.is_empty()).then_some(forgotten)),
            ..Default::default()
        }
    }

    fn take(&mut self, data: &PartitionData) -> Result<(), Retry> {
        succeeded(data.error_code)?;
        let (partition, mut history) = (data.partition_index, self.clients.history.borrow_mut());
        let reads = history.reads.entry(self.number).or_default();
        let Records::Bytes(bytes) = &data.records else { unreachable!("decoded records are bytes") };
        // A size limit may cut the last batch short.
        for batch in batches(bytes).filter(|batch| !matches!(batch, Err(BatchError::Truncated))) {
            let batch = batch.unwrap();
            batch.check_crc().unwrap();
            let mut records = batch.records();
            while let Some(record) = records.next_record().unwrap() {
                assert!(record.offset < data.high_watermark, "offset {} is not committed", record.offset);
                reads.push(Placed {
                    partition,
                    offset: record.offset,
                    value: Value::from_bytes(record.key.unwrap()),
                });
            }
            self.positions.insert(partition, batch.header.next_offset());
        }
        Ok(())
    }
}

impl Session {
    fn advance(&mut self, response: &FetchResponse, told: Positions) -> Result<(), Retry> {
        match response.error_code {
            _ if self.epoch == NO_SESSION => return succeeded(response.error_code),
            ErrorCode::FetchSessionIdNotFound => *self = Self::default(),
            // The broker got a request whose answer was lost.
            ErrorCode::InvalidFetchSessionEpoch => *self = Self { id: self.id, ..Self::default() },
            code => {
                succeeded(code)?;
                assert_ne!(response.session_id, 0, "there is room for a session");
                *self = Self { id: response.session_id, epoch: self.epoch + 1, told };
            }
        }
        Ok(())
    }
}
