//! How a client finds the broker for a request, and gives up on one that is silent.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Clients, Retry};
use crate::client::Connection;
use crate::simulation::node::{PORT, host};
use crate::wire::Uuid;
use crate::wire::messages::metadata::{MetadataRequest, MetadataRequestTopic};

/// The timeout that requests to a cluster carry.
pub const TIMEOUT_MS: i32 = 400;
/// How long a client waits for a broker of a cluster.
const LONGEST_VISIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF_MS: u64 = 10;

/// One client's open connections.
pub struct Connections<'a> {
    pub clients: &'a Clients,
    client_id: &'static str,
    open: BTreeMap<i32, Connection>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Leader {
    pub id: i32,
    pub epoch: i32,
}

/// What one client knows of a topic's leaders. It never goes back to an older epoch.
pub struct Leaders {
    pub topic_id: Uuid,
    known: BTreeMap<i32, Leader>,
    in_doubt: bool,
}

impl<'a> Connections<'a> {
    pub fn new(clients: &'a Clients) -> Self {
        Self::named(clients, "simulation")
    }

    pub fn named(clients: &'a Clients, client_id: &'static str) -> Self {
        Self { clients, client_id, open: BTreeMap::new() }
    }

    /// Makes some requests of one broker. If that fails, it closes the connection and backs off.
    pub async fn visit<T>(
        &mut self,
        broker: i32,
        attempt: impl AsyncFnOnce(&mut Connection) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        let clients @ Clients { runtime, .. } = self.clients;
        let visit = async {
            let mut connection = match self.open.remove(&broker) {
                Some(connection) => connection,
                None => Connection::open(&**runtime, &host(broker), PORT, self.client_id).await?,
            };
            let output = attempt(&mut connection).await?;
            self.open.insert(broker, connection);
            Ok(output)
        };
        let outcome = if clients.face_a_cluster() {
            runtime.before(runtime.now() + LONGEST_VISIT, visit).await.unwrap_or(Err(Retry))
        } else {
            visit.await
        };
        if outcome.is_err() {
            clients.dawdle(LONGEST_BACKOFF_MS).await;
        }
        outcome
    }
}

impl Leaders {
    pub fn new(topic_id: Uuid) -> Self {
        Self { topic_id, known: BTreeMap::new(), in_doubt: true }
    }

    /// Has the next `find` ask some broker.
    pub fn doubt(&mut self) {
        self.in_doubt = true;
    }

    /// Takes in what a broker says, in its metadata or beside an error.
    pub fn learn(&mut self, partition: i32, leader: Leader) {
        if leader.id >= 0 && self.known.get(&partition).is_none_or(|known| known.epoch < leader.epoch) {
            self.known.insert(partition, leader);
        }
    }

    pub fn of(&self, partition: i32) -> Option<Leader> {
        self.known.get(&partition).copied()
    }

    pub async fn find(&mut self, connections: &mut Connections<'_>, partition: i32) -> Leader {
        loop {
            match self.of(partition) {
                Some(leader) if !self.in_doubt => return leader,
                None if !self.in_doubt => connections.clients.dawdle(LONGEST_BACKOFF_MS).await,
                _ => {}
            }
            self.in_doubt = self.refresh(connections).await.is_err();
        }
    }

    /// Runs `attempt` at whichever broker leads the partition, until it succeeds.
    pub async fn persist<T>(
        &mut self,
        connections: &mut Connections<'_>,
        partition: i32,
        mut attempt: impl AsyncFnMut(&mut Connection) -> Result<T, Retry>,
    ) -> T {
        loop {
            let leader = self.find(connections, partition).await;
            match connections.visit(leader.id, &mut attempt).await {
                Ok(output) => return output,
                Err(Retry) => self.doubt(),
            }
        }
    }

    async fn refresh(&mut self, connections: &mut Connections<'_>) -> Result<(), Retry> {
        let clients = connections.clients;
        let topics = Some(vec![MetadataRequestTopic { topic_id: self.topic_id, name: None }]);
        let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
        let described = connections.visit(clients.any_broker(), async |connection| {
            let topic = connection.call(&request).await?.topics.remove(0);
            clients.succeeded(topic.error_code).map(|()| topic.partitions)
        });
        for partition in described.await? {
            self.learn(
                partition.partition_index,
                Leader { id: partition.leader_id, epoch: partition.leader_epoch },
            );
        }
        Ok(())
    }
}
