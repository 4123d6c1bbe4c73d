//! Transactional producers, and readers of what they commit.

mod producer;
mod reader;
mod script;

use std::collections::BTreeMap;

use futures_lite::future::zip;

use self::reader::Reader;
use super::routing::{Connections, Leaders};
use super::{Clients, Retry, admin, table};
use crate::client::Connection;
use crate::partition::producers::TransactionVersion;
use crate::simulation::ledger::Place;
use crate::wire::messages::find_coordinator::FindCoordinatorRequest;
use crate::wire::{Str, Uuid};

pub const JOURNAL: &str = "journal";
pub const BALANCES: &str = "balances";
const PARTITIONS: [Place; 3] = [Place::Journal(0), Place::Journal(1), Place::Balances];

#[derive(Clone, Copy)]
struct Topics {
    journal: Uuid,
    balances: Uuid,
}

/// What a request is about, which decides the broker that it goes to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Partition(Uuid, i32),
    Group(Str),
    Transaction(Str),
}

struct Router<'a> {
    connections: Connections<'a>,
    leaders: BTreeMap<Uuid, Leaders>,
    coordinators: BTreeMap<Subject, i32>,
}

/// Works until the clients wind down, and then reads everything back from every replica.
pub async fn run(clients: &Clients) {
    let topics = Topics {
        journal: admin::ensure(clients, admin::topic(JOURNAL, 2, &[])).await,
        balances: admin::ensure(clients, admin::topic(BALANCES, 1, table::CONFIGS)).await,
    };
    let either = TransactionVersion::bumping_if(clients.rng().bool());
    let writing = zip(
        script::run(clients, topics, 0, TransactionVersion::Bumping),
        script::run(clients, topics, 1, either),
    );
    let mut readers = PARTITIONS.map(|place| Reader::new(topics, place, None));
    zip(writing, reader::follow(clients, &mut readers)).await;
    reader::audit(clients, topics, readers).await;
}

impl Topics {
    /// Offsets are committed for the journal's first partition.
    fn locate(self, place: Place) -> (&'static str, Uuid, i32) {
        match place {
            Place::Journal(index) => (JOURNAL, self.journal, index),
            Place::Balances => (BALANCES, self.balances, 0),
            Place::Offsets => (JOURNAL, self.journal, 0),
        }
    }
}

fn group_of(transaction: usize) -> Str {
    format!("group-of-{transaction}").into()
}

impl<'a> Router<'a> {
    fn new(clients: &'a Clients) -> Self {
        Self {
            connections: Connections::new(clients),
            leaders: BTreeMap::new(),
            coordinators: BTreeMap::new(),
        }
    }

    /// Tries once. After a failure, it looks the broker up again.
    async fn visit<T>(
        &mut self,
        subject: &Subject,
        attempt: impl AsyncFnOnce(&mut Connection) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        let broker = self.find(subject).await?;
        let outcome = self.connections.visit(broker, attempt).await;
        if outcome.is_err() {
            self.coordinators.remove(subject);
            self.leaders.values_mut().for_each(Leaders::doubt);
        }
        outcome
    }

    async fn find(&mut self, subject: &Subject) -> Result<i32, Retry> {
        let (key_type, key) = match subject {
            Subject::Partition(topic_id, index) => {
                let leaders = self.leaders.entry(*topic_id).or_insert_with(|| Leaders::new(*topic_id));
                return Ok(leaders.find(&mut self.connections, *index).await.id);
            }
            Subject::Group(id) => (0, id.clone()),
            Subject::Transaction(id) => (1, id.clone()),
        };
        if let Some(&known) = self.coordinators.get(subject) {
            return Ok(known);
        }
        let clients = self.connections.clients;
        let request = FindCoordinatorRequest { key_type, coordinator_keys: vec![key], ..Default::default() };
        let found = self.connections.visit(clients.any_broker(), async |connection| {
            let coordinator = connection.call(&request).await?.coordinators.remove(0);
            clients.succeeded(coordinator.error_code).map(|()| coordinator.node_id)
        });
        let broker = found.await?;
        self.coordinators.insert(subject.clone(), broker);
        Ok(broker)
    }
}
