//! A consumer of every partition, from offset 0, that tracks leader epochs. It visits one broker at a time.

use std::collections::BTreeMap;

use super::routing::{Connections, Leader, Leaders};
use super::{Clients, PARTITIONS, Retry};
use crate::client::Connection;
use crate::simulation::history::{Placed, Value};
use crate::wire::batch::{BatchError, BatchView, batches};
use crate::wire::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic, PartitionData,
};
use crate::wire::{ErrorCode, Records, Str, Uuid};

/// Longer than any scenario waits for a reader.
const LONG_POLL_MS: i32 = 600_000;
/// In a cluster, the other brokers must have their turns.
const SHORT_POLL_MS: i32 = 150;
const NO_SESSION: i32 = -1;
const NEW_SESSION: i32 = 0;

#[derive(Clone, Default)]
pub struct ConsumerOptions {
    pub uses_sessions: bool,
    /// With a rack, it reads from the follower that a leader names.
    pub rack: Str,
}

struct Consumer<'a> {
    clients: &'a Clients,
    number: usize,
    options: ConsumerOptions,
    leaders: Leaders,
    positions: [Position; PARTITIONS as usize],
    followers: BTreeMap<i32, i32>,
    /// One for each broker. It is kept over a lost connection, as Kafka's consumer keeps it.
    sessions: BTreeMap<i32, Session>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Position {
    offset: i64,
    last_epoch: i32,
}

/// Where to read each partition, and its leader's epoch.
type Wanted = BTreeMap<i32, (Position, i32)>;

#[derive(Default)]
struct Session {
    id: i32,
    epoch: i32,
    /// What the broker's side of the session holds.
    told: Wanted,
}

const START: Position = Position { offset: 0, last_epoch: -1 };

/// Reads for ever.
pub async fn run(clients: &Clients, number: usize, options: ConsumerOptions) {
    let (leaders, positions) = (Leaders::new(clients.topic_id.get()), [START; PARTITIONS as usize]);
    let (followers, sessions) = Default::default();
    let mut consumer = Consumer { clients, number, options, leaders, positions, followers, sessions };
    let mut connections = Connections::new(clients);
    for partition in (0..PARTITIONS).cycle() {
        let leader = consumer.leaders.find(&mut connections, partition).await;
        let broker = consumer.source(partition, leader);
        let fetched =
            connections.visit(broker, async |connection| consumer.fetch(broker, connection).await).await;
        // Metadata also grows old, which is how a client leaves a broker that is cut off from the rest.
        if fetched.is_err() || clients.rng().u8(..16) == 0 {
            consumer.leaders.doubt();
            consumer.followers.clear();
        }
    }
}

/// The whole batches of an answer. A size limit may cut the last one short.
pub fn whole_batches(data: &PartitionData) -> impl Iterator<Item = BatchView<'_>> {
    let Records::Bytes(bytes) = &data.records else { unreachable!("decoded records are bytes") };
    let whole = batches(bytes).filter(|batch| !matches!(batch, Err(BatchError::Truncated)));
    whole.map(Result::unwrap).inspect(|batch| {
        batch.check_crc().unwrap();
        let last = batch.header.last_offset();
        assert!(last < data.high_watermark, "offset {last} is not committed");
    })
}

impl Consumer<'_> {
    fn source(&self, partition: i32, leader: Leader) -> i32 {
        self.followers.get(&partition).copied().unwrap_or(leader.id)
    }

    fn wanted_from(&self, broker: i32) -> Wanted {
        let led = (0..PARTITIONS).filter_map(|partition| Some((partition, self.leaders.of(partition)?)));
        let there = led.filter(|&(partition, leader)| self.source(partition, leader) == broker);
        there
            .map(|(partition, leader)| (partition, (self.positions[partition as usize], leader.epoch)))
            .collect()
    }

    async fn fetch(&mut self, broker: i32, connection: &mut Connection) -> Result<(), Retry> {
        let (clients, mut rng, mut wanted) = (self.clients, self.clients.rng(), self.wanted_from(broker));
        let is_pausing = wanted.len() > 1 && rng.u8(..8) == 0;
        if is_pausing {
            wanted.remove(&rng.i32(0..PARTITIONS));
        }
        let epoch = if self.options.uses_sessions { NEW_SESSION } else { NO_SESSION };
        let session = self.sessions.entry(broker).or_insert(Session { epoch, ..Session::default() });
        let longest_wait = if clients.face_a_cluster() { SHORT_POLL_MS } else { LONG_POLL_MS };
        let request = FetchRequest {
            max_wait_ms: if is_pausing { 5 } else { longest_wait },
            min_bytes: if is_pausing { rng.i32(0..2000) } else { 1 },
            max_bytes: rng.choice([1, 1000, i32::MAX]).unwrap(),
            rack_id: self.options.rack.clone(),
            ..session.request(self.leaders.topic_id, &wanted, &mut rng)
        };
        let response = connection.call(&request).await?;
        session.advance(clients, &response, wanted)?;
        let answers = response.responses.iter().flat_map(|topic| &topic.partitions);
        answers.map(|data| self.take(data)).fold(Ok(()), Result::and)
    }

    fn take(&mut self, data: &PartitionData) -> Result<(), Retry> {
        let (partition, hint) = (data.partition_index, &data.current_leader);
        self.leaders.learn(partition, Leader { id: hint.leader_id, epoch: hint.leader_epoch });
        let position = &mut self.positions[partition as usize];
        if data.error_code == ErrorCode::OffsetOutOfRange || data.diverging_epoch.end_offset >= 0 {
            // A follower may only be behind. From a leader, this is a loss, for the checkers to find.
            if !self.followers.contains_key(&partition) {
                tracing::error!(
                    "reader {} starts again from {}, after {data:?}",
                    self.number,
                    position.offset
                );
                *position = START;
            }
            return Err(Retry);
        }
        self.clients.succeeded(data.error_code)?;
        if data.preferred_read_replica >= 0 {
            self.followers.insert(partition, data.preferred_read_replica);
        }
        let mut history = self.clients.history.borrow_mut();
        let reads = history.reads.entry(self.number).or_default();
        for batch in whole_batches(data) {
            let mut records = batch.records();
            while let Some(record) = records.next_record().unwrap() {
                let value = Value::from_bytes(record.key.unwrap());
                reads.push(Placed { partition, offset: record.offset, value });
            }
            *position =
                Position { offset: batch.header.next_offset(), last_epoch: batch.header.leader_epoch };
        }
        Ok(())
    }
}

impl Session {
    /// Names only what the session does not hold already.
    fn request(&self, topic_id: Uuid, wanted: &Wanted, rng: &mut fastrand::Rng) -> FetchRequest {
        let changed = wanted.iter().filter(|(partition, place)| self.told.get(partition) != Some(place));
        let changed = changed.map(|(&partition, &(position, current_leader_epoch))| FetchPartition {
            partition,
            current_leader_epoch,
            fetch_offset: position.offset,
            last_fetched_epoch: position.last_epoch,
            partition_max_bytes: rng.choice([1, 500, 1 << 20]).unwrap(),
            ..Default::default()
        });
        let topic = FetchTopic { topic_id, partitions: changed.collect(), ..Default::default() };
        let dropped = self.told.keys().copied().filter(|partition| !wanted.contains_key(partition));
        let forgotten = ForgottenTopic { topic_id, partitions: dropped.collect(), ..Default::default() };
        FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            topics: Vec::from_iter((!topic.partitions.is_empty()).then_some(topic)),
            forgotten_topics_data: Vec::from_iter((!forgotten.partitions.is_empty()).then_some(forgotten)),
            ..Default::default()
        }
    }

    fn advance(&mut self, clients: &Clients, response: &FetchResponse, told: Wanted) -> Result<(), Retry> {
        match response.error_code {
            _ if self.epoch == NO_SESSION => return clients.succeeded(response.error_code),
            ErrorCode::FetchSessionIdNotFound => *self = Self::default(),
            // The broker got a request whose answer was lost.
            ErrorCode::InvalidFetchSessionEpoch => *self = Self { id: self.id, ..Self::default() },
            code => {
                clients.succeeded(code)?;
                assert_ne!(response.session_id, 0, "there is room for a session");
                *self = Self { id: response.session_id, epoch: self.epoch + 1, told };
            }
        }
        Ok(())
    }
}
