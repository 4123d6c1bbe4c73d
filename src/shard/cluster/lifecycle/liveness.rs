//! The broker's end of the connections by which every voter learns at once that its process has ended.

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

const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(500);

impl BrokerLifecycleManager {
    /// Call it once the broker is registered.
    pub fn open_liveness_connections(self: &Rc<Self>) {
        let lifecycle = self.clone();
        self.core.runtime.spawn(TaskQueue::Controller, async move {
            let mut seen = BTreeSet::from([lifecycle.core.config.node_id]);
            loop {
                let known = lifecycle.quorum.controllers();
                for voter in known.voters.iter().filter(|voter| seen.insert(voter.node_id)) {
                    lifecycle
                        .core
                        .runtime
                        .spawn(TaskQueue::Controller, lifecycle.clone().stay_connected(voter.node_id));
                }
                lifecycle.quorum.await_controller_change(&known).await;
            }
        });
    }

    async fn stay_connected(self: Rc<Self>, id: BrokerId) {
        let mut pause = MIN_PAUSE;
        loop {
            let (known, index) = (self.quorum.controllers(), self.core.image().index());
            let Some(voter) = known.voter(id) else {
                self.quorum.await_controller_change(&known).await;
                continue;
            };
            let working = known.active_address.clone().filter(|_| known.active == Some(id));
            for address in
                working.map_or_else(|| ControllerAddress::of_voter(&self.core.config, voter), |it| vec![it])
            {
                if let Ok(connection) = self.peers.dial_address(&address, Some(id)).await {
                    self.hold_open(connection).await;
                    pause = MIN_PAUSE;
                    break;
                }
            }
            self.core.runtime.sleep(MIN_PAUSE).await;
            // A voter that is back often shows in the metadata, as its broker registers.
            let news = self.quorum.await_controller_change(&known).or(self.quorum.await_index(index + 1));
            self.core.runtime.before(self.core.runtime.now() + pause - MIN_PAUSE, news).await;
            pause = MAX_PAUSE.min(2 * pause);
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
