//! Readers of committed records and offsets.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{PARTITIONS, Router, Subject, Topics, group_of};
use crate::client::Connection;
use crate::partition::READ_COMMITTED;
use crate::simulation::ledger::{Found, Place, Reading};
use crate::simulation::workload::consumer::whole_batches;
use crate::simulation::workload::{Clients, Retry, admin};
use crate::wire::ErrorCode;
use crate::wire::batch::Marker;
use crate::wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic, PartitionData};
use crate::wire::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};

pub struct Reader {
    topics: Topics,
    place: Place,
    /// With none, it reads from the leader and now and then from any broker.
    replica: Option<i32>,
    position: i64,
    found: Vec<Found>,
}

/// Reads until the clients wind down.
pub async fn follow(clients: &Clients, readers: &mut [Reader]) {
    let mut router = Router::new(clients);
    while !clients.winding_down.get() {
        readers[clients.rng().usize(..PARTITIONS.len())].read_on(&mut router).await;
    }
}

/// Takes those readers, and a new one for each replica, as far as they get. Then it fetches the offsets.
pub async fn audit(clients: &Clients, topics: Topics, followed: [Reader; 3]) {
    let deadline = clients.runtime.now() + clients.patience() / 2;
    let (mut router, view) = (Router::new(clients), admin::view(clients, clients.any_broker()).await);
    for reader in followed {
        let (place, (name, id, index)) = (reader.place, topics.locate(reader.place));
        let end = admin::offset(clients, (name, id), index, admin::LATEST).await;
        let topic = view.topics.iter().find(|topic| topic.topic_id == id).unwrap();
        let replicas = topic.partitions[index as usize].replica_nodes.iter();
        for mut reader in replicas.map(|&broker| Reader::new(topics, place, Some(broker))).chain([reader]) {
            while reader.position < end && clients.runtime.now() < deadline {
                reader.read_on(&mut router).await;
            }
            clients.history.borrow_mut().ledger.readings.push(reader.report(end));
        }
    }
    let offsets = read_offsets(&mut router, topics, deadline).await;
    clients.history.borrow_mut().ledger.readings.push(offsets);
}

async fn read_offsets(router: &mut Router<'_>, topics: Topics, deadline: Instant) -> Reading {
    let (clients, mut found) = (router.connections.clients, Vec::new());
    let mut left = with_offsets(clients);
    while let Some(&transaction) = left.last().filter(|_| clients.runtime.now() < deadline) {
        if let Ok(offset) = fetch_offset(router, topics, transaction).await {
            found.extend(offset);
            left.pop();
        }
    }
    Reading { reader: "a reader of offsets".into(), place: Place::Offsets, found, left: left.len() as i64 }
}

fn with_offsets(clients: &Clients) -> Vec<usize> {
    let history = clients.history.borrow();
    let attempts = history.ledger.attempts.iter().enumerate();
    attempts.filter(|(_, it)| it.writes.contains(&(Place::Offsets, 0))).map(|(number, _)| number).collect()
}

async fn fetch_offset(
    router: &mut Router<'_>,
    topics: Topics,
    transaction: usize,
) -> Result<Option<Found>, Retry> {
    let (clients, (name, topic_id, index)) = (router.connections.clients, topics.locate(Place::Offsets));
    let topic = OffsetFetchRequestTopics { name: name.into(), topic_id, partition_indexes: vec![index] };
    let group_id = group_of(transaction);
    let subject = Subject::Group(group_id.clone());
    let groups = vec![OffsetFetchRequestGroup { group_id, topics: Some(vec![topic]), ..Default::default() }];
    let request = OffsetFetchRequest { groups, require_stable: true, ..Default::default() };
    let fetched = router.visit(&subject, async |connection| {
        let group = connection.call(&request).await?.groups.remove(0);
        clients.succeeded(group.error_code)?;
        let partition = &group.topics[0].partitions[0];
        match partition.error_code {
            ErrorCode::UnstableOffsetCommit => Err(Retry),
            code => clients.succeeded(code).map(|()| partition.committed_offset),
        }
    });
    Ok(usize::try_from(fetched.await?).ok().map(|transaction| Found { transaction, key: 0 }))
}

impl Reader {
    pub fn new(topics: Topics, place: Place, replica: Option<i32>) -> Self {
        Self { topics, place, replica, position: 0, found: Vec::new() }
    }

    async fn read_on(&mut self, router: &mut Router<'_>) {
        let (clients, (_, topic_id, index)) = (router.connections.clients, self.topics.locate(self.place));
        let broker = self.replica.or((clients.rng().u8(..4) == 0).then(|| clients.any_broker()));
        let fetch = async |connection: &mut Connection| self.fetch(clients, connection).await;
        let _ = match broker {
            Some(broker) => router.connections.visit(broker, fetch).await,
            None => router.visit(&Subject::Partition(topic_id, index), fetch).await,
        };
    }

    async fn fetch(&mut self, clients: &Clients, connection: &mut Connection) -> Result<(), Retry> {
        let (_, topic_id, partition) = self.topics.locate(self.place);
        let partition_max_bytes = clients.rng().choice([1, 300, 1 << 20]).unwrap();
        let asked = FetchPartition {
            partition,
            fetch_offset: self.position,
            partition_max_bytes,
            ..Default::default()
        };
        let request = FetchRequest {
            topics: vec![FetchTopic { topic_id, partitions: vec![asked], ..Default::default() }],
            isolation_level: READ_COMMITTED,
            min_bytes: clients.rng().choice([1, 1, 500]).unwrap(),
            max_wait_ms: 100,
            ..Default::default()
        };
        let data = connection.call(&request).await?.responses.remove(0).partitions.remove(0);
        // It gives no epoch, so a deposed leader cannot know that the reader is ahead.
        if data.error_code == ErrorCode::OffsetOutOfRange {
            return Err(Retry);
        }
        clients.succeeded(data.error_code).map(|()| self.take(&data))
    }

    /// As in Kafka's consumer, an abort holds from its first offset to its marker, within one answer.
    fn take(&mut self, data: &PartitionData) {
        let mut announced: Vec<_> = data.aborted_transactions.iter().flatten().collect();
        let mut aborting = BTreeSet::new();
        for batch in whole_batches(data) {
            let (producer_id, last) = (batch.header.producer_id, batch.header.last_offset());
            assert!(last < data.last_stable_offset, "offset {last} is not stable");
            aborting.extend(announced.extract_if(.., |it| it.first_offset <= last).map(|it| it.producer_id));
            if batch.header.is_control() {
                if Marker::read(batch).is_some_and(|marker| !marker.commits) {
                    aborting.remove(&producer_id);
                }
            } else if !aborting.contains(&producer_id) {
                let mut records = batch.records();
                while let Some(record) = records.next_record().unwrap() {
                    let transaction = usize::from_be_bytes(record.value.unwrap().try_into().unwrap());
                    self.found.push(Found { transaction, key: record.key.unwrap()[0] });
                }
            }
            self.position = last + 1;
        }
    }

    fn report(self, end: i64) -> Reading {
        let reader = self.replica.map_or("the live reader".into(), |id| format!("a reader of broker {id}"));
        Reading { reader, place: self.place, found: self.found, left: (end - self.position).max(0) }
    }
}
