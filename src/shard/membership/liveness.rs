//! Both ends of the connections by which every voter learns at once that a broker's process has ended.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use futures_lite::FutureExt;

use crate::client::Connection;
use crate::metadata::{Broker, BrokerId};
use crate::runtime::TaskQueue;
use crate::shard::Shard;
use crate::shard::peers::Address;
use crate::wire::messages::hello::HelloRequest;

const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// Keeps the connection from being idle, and finds out when the voter's machine has forgotten it.
const HELLO_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

/// The broker's end.
impl Shard {
    /// Call it once the broker is registered.
    pub fn open_liveness_connections(self: &Rc<Self>) {
        let shard = self.clone();
        self.runtime.spawn(TaskQueue::Controller, async move {
            let mut seen = BTreeSet::from([shard.config.node_id]);
            loop {
                let known = shard.controllers();
                for voter in known.voters.iter().filter(|voter| seen.insert(voter.node_id)) {
                    shard.runtime.spawn(TaskQueue::Controller, shard.clone().stay_connected(voter.node_id));
                }
                shard.await_controller_change(&known).await;
            }
        });
    }

    async fn stay_connected(self: Rc<Self>, id: BrokerId) {
        let mut pause = MIN_PAUSE;
        loop {
            let (known, index) = (self.controllers(), self.image().index());
            let Some(voter) = known.voter(id) else {
                self.await_controller_change(&known).await;
                continue;
            };
            let working = known.active_address.clone().filter(|_| known.active == Some(id));
            for address in working.map_or_else(|| Address::of_voter(&self.config, voter), |it| vec![it]) {
                if let Ok(connection) = self.dial_address(&address, Some(id)).await {
                    self.hold_open(connection).await;
                    pause = MIN_PAUSE;
                    break;
                }
            }
            self.runtime.sleep(MIN_PAUSE).await;
            // A voter that is back often shows in the metadata, as its broker registers.
            let news = self.await_controller_change(&known).or(self.await_index(index + 1));
            self.runtime.before(self.runtime.now() + pause - MIN_PAUSE, news).await;
            pause = MAX_PAUSE.min(2 * pause);
        }
    }

    /// It has no timeout, because the voter would take the close for this process's end.
    async fn hold_open(&self, mut connection: Connection) {
        loop {
            let hello = HelloRequest {
                broker_id: self.config.node_id,
                broker_epoch: self.broker_epoch().unwrap_or(-1),
            };
            let next = self.runtime.now() + HELLO_INTERVAL;
            if connection.call(&hello).await.is_err()
                || self.runtime.before(next, connection.closed()).await.is_some()
            {
                return;
            }
        }
    }
}

/// The controller's end.
impl Shard {
    pub async fn take_liveness_connection(self: &Rc<Self>, id: BrokerId, epoch: i64, connection: u64) {
        // The broker can have heard of its registration before this voter has.
        let deadline = self.runtime.now() + HELLO_INTERVAL;
        self.runtime.before(deadline, self.await_index(epoch.try_into().unwrap_or(0))).await;
        let Some(broker) = self.image().broker(id).filter(|it| it.epoch == epoch).cloned() else { return };
        if self.membership.liveness.borrow_mut().opened(id, epoch, connection) {
            let shard = self.clone();
            self.runtime.spawn(TaskQueue::Controller, async move {
                if shard.try_port(&broker).await.is_ok() {
                    shard.membership.liveness.borrow_mut().reached(id, epoch);
                }
            });
        }
    }

    /// For each connection to a controller's listener.
    pub fn end_liveness_connection(&self, connection: u64, was_closed_by_client: bool) {
        let mut liveness = self.membership.liveness.borrow_mut();
        if was_closed_by_client {
            liveness.closed(connection, self.runtime.now())
        } else {
            liveness.broken(connection)
        }
    }

    /// False says nothing: the broker may be dead all the same.
    pub(super) async fn has_process_ended(&self, id: BrokerId) -> bool {
        let Some(broker) = self.image().broker(id).cloned() else { return false };
        let would_show =
            || self.membership.liveness.borrow().is_gone_if_refused(id, broker.epoch, self.runtime.now());
        would_show()
            && self.try_port(&broker).await.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
            && would_show()
    }

    async fn try_port(&self, broker: &Broker) -> io::Result<()> {
        let endpoint = broker.endpoints.first().ok_or(ErrorKind::AddrNotAvailable)?;
        let connecting = self.runtime.connect(&endpoint.host, endpoint.port);
        let connected = self.runtime.before(self.runtime.now() + PROBE_TIMEOUT, connecting).await;
        connected.ok_or(ErrorKind::TimedOut)?.map(drop)
    }
}
