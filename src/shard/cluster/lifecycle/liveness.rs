//! The broker's end of the connections by which every voter learns at once that its process has ended.
//!
//! Kafka has none. The voter's end is in `broker_sessions`.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::FutureExt;

use super::BrokerLifecycleManager;
use crate::client::Connection;
use crate::metadata::BrokerId;
use crate::runtime::TaskQueue;
use crate::shard::cluster::addresses::ControllerAddress;
use crate::shard::cluster::broker_sessions::HELLO_INTERVAL;
use crate::wire::messages::hello::HelloRequest;

const MIN_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_millis(500);

impl BrokerLifecycleManager {
    /// Call it once the broker is registered.
    pub fn open_liveness_connections(self: &Rc<Self>) {
        self.core.runtime.spawn(TaskQueue::Controller, self.clone().connect_to_each_voter());
    }

    async fn connect_to_each_voter(self: Rc<Self>) {
        let mut seen = BTreeSet::from([self.core.config.node_id]);
        loop {
            let known = self.quorum.controllers();
            for voter in known.voters.iter().filter(|voter| seen.insert(voter.node_id)) {
                self.core.runtime.spawn(TaskQueue::Controller, self.clone().stay_connected(voter.node_id));
            }
            self.quorum.await_controller_change(&known).await;
        }
    }

    async fn stay_connected(self: Rc<Self>, id: BrokerId) {
        let mut backoff = MIN_BACKOFF;
        loop {
            let known = self.quorum.controllers();
            let index = self.core.image().index();
            let Some(voter) = known.voter(id) else {
                self.quorum.await_controller_change(&known).await;
                continue;
            };
            let addresses = match &known.active_address {
                Some(working) if known.active == Some(id) => vec![working.clone()],
                _ => ControllerAddress::of_voter(&self.core.config, voter),
            };
            for address in addresses {
                if let Ok(connection) = self.peers.dial_address(&address, Some(id)).await {
                    self.hold_open(connection).await;
                    backoff = MIN_BACKOFF;
                    break;
                }
            }
            self.core.runtime.sleep(MIN_BACKOFF).await;
            // A new image may mean that the voter is back, since its broker then registers.
            let news = self.quorum.await_controller_change(&known).or(self.quorum.await_index(index + 1));
            self.core.runtime.before(self.core.runtime.now() + backoff - MIN_BACKOFF, news).await;
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }

    /// It has no timeout, because the voter would take the close for this process's end.
    async fn hold_open(&self, mut connection: Connection) {
        loop {
            let hello = HelloRequest {
                broker_id: self.core.config.node_id,
                broker_epoch: self.core.broker_epoch().unwrap_or(-1),
            };
            let next = self.core.runtime.now() + HELLO_INTERVAL;
            if connection.call(&hello).await.is_err()
                || self.core.runtime.before(next, connection.closed()).await.is_some()
            {
                return;
            }
        }
    }
}
