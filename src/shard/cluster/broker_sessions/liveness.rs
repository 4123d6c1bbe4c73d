//! The controller's end of the connections by which every voter learns at once that a broker's process has ended.
//!
//! Kafka has none, and waits for the session to time out.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use super::BrokerSessions;
use crate::metadata::{Broker, BrokerId};
use crate::runtime::TaskQueue;

/// How often a broker sends `Hello`. That keeps the connection from going idle, and shows when the voter's machine
/// has lost it.
pub const HELLO_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

impl BrokerSessions {
    /// A `Hello` that names a broker epoch has come on `connection`.
    pub async fn on_liveness_hello(self: &Rc<Self>, id: BrokerId, epoch: i64, connection: u64) {
        // The broker can have heard of its registration before this voter has.
        let deadline = self.core.runtime.now() + HELLO_INTERVAL;
        self.core.runtime.before(deadline, self.quorum.await_index(epoch.try_into().unwrap_or(0))).await;
        let Some(broker) = self.core.image().broker(id).filter(|broker| broker.epoch == epoch).cloned()
        else {
            return;
        };
        if self.liveness.borrow_mut().opened(id, epoch, connection) {
            let sessions = self.clone();
            self.core.runtime.spawn(TaskQueue::Controller, async move {
                if sessions.probe_port(&broker).await.is_ok() {
                    sessions.liveness.borrow_mut().reached(id, epoch);
                }
            });
        }
    }

    /// Called when any connection to a controller listener ends.
    pub fn end_liveness_connection(&self, connection: u64, was_closed_by_client: bool) {
        let mut liveness = self.liveness.borrow_mut();
        if was_closed_by_client {
            liveness.closed(connection, self.core.runtime.now())
        } else {
            liveness.broken(connection)
        }
    }

    /// True is proof. After false, the broker may be dead all the same.
    pub(super) async fn has_process_ended(&self, id: BrokerId) -> bool {
        let Some(broker) = self.core.image().broker(id).cloned() else { return false };
        let is_refusal_proof =
            || self.liveness.borrow().is_gone_if_refused(id, broker.epoch, self.core.runtime.now());
        // Checked again afterwards, since the broker may reconnect during the probe.
        is_refusal_proof()
            && self.probe_port(&broker).await.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
            && is_refusal_proof()
    }

    async fn probe_port(&self, broker: &Broker) -> io::Result<()> {
        let endpoint = broker.endpoints.first().ok_or(ErrorKind::AddrNotAvailable)?;
        let connecting = self.core.runtime.connect(&endpoint.host, endpoint.port);
        let connected = self.core.runtime.before(self.core.runtime.now() + PROBE_TIMEOUT, connecting).await;
        connected.ok_or(ErrorKind::TimedOut)?.map(drop)
    }
}
