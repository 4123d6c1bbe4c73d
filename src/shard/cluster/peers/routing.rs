//! Finds the way to the active controller, and finds it again when that changes.

use std::time::{Duration, Instant};

use futures_lite::future;
use tracing::debug;

use super::Peers;
use crate::client::Connection;
use crate::shard::cluster::addresses::ControllerAddress;
use crate::shard::cluster::quorum_view::Controllers;
use crate::wire::messages::hello::HelloRequest;

const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// How long a controller that has been replaced gets to send what it still owes.
const GRACE_AFTER_REPLACEMENT: Duration = Duration::from_millis(250);
const MAX_IDLE_CONNECTIONS: usize = 4;

/// Where the active controller is.
pub enum Route<'a> {
    Here,
    There(&'a mut Connection),
}

/// Why there is no response.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ControllerCallError {
    /// Nothing has come of the request, and nothing will.
    #[error("no active controller could be reached")]
    Unreachable,
    /// The request may have taken effect, or may still.
    #[error("the controller did not answer")]
    Unknown,
}

/// Keeps a connection to the active controller from one request to the next.
#[derive(Default)]
pub struct ControllerConnection {
    connection: Option<Connection>,
    /// Whether a kept connection has to answer before it is given a request. One to a controller that has
    /// just died still looks open, and would leave the request's outcome unknown for nothing.
    needs_check: bool,
}

impl ControllerConnection {
    /// Resolves when there is a connection and the controller has closed it.
    pub async fn closed(&self) {
        match &self.connection {
            Some(connection) => connection.closed().await,
            None => future::pending().await,
        }
    }
}

impl Peers {
    /// Like [`Self::with_controller_on`], on a connection that nothing else is using meanwhile.
    pub async fn with_controller<T>(
        &self,
        deadline: Instant,
        attempt: impl AsyncFn(Route<'_>) -> Result<T, ControllerCallError>,
    ) -> Result<T, ControllerCallError> {
        let mut channel =
            ControllerConnection { connection: self.idle.borrow_mut().pop(), needs_check: true };
        let outcome = self.with_controller_on(&mut channel, deadline, attempt).await;
        let mut idle = self.idle.borrow_mut();
        idle.extend(channel.connection);
        idle.truncate(MAX_IDLE_CONNECTIONS);
        outcome
    }

    /// Repeats `attempt` for as long as it is certain that nothing has come of it.
    /// An attempt that is made `Here` has to keep the deadline by itself.
    pub async fn with_controller_on<T>(
        &self,
        channel: &mut ControllerConnection,
        deadline: Instant,
        attempt: impl AsyncFn(Route<'_>) -> Result<T, ControllerCallError>,
    ) -> Result<T, ControllerCallError> {
        let mut pause = MIN_PAUSE;
        loop {
            let known = self.quorum.controllers();
            let outcome = if self.quorum.is_active_controller() {
                channel.connection = None;
                attempt(Route::Here).await
            } else {
                self.attempt_there(channel, &known, deadline, &attempt).await
            };
            if !matches!(outcome, Err(ControllerCallError::Unreachable)) {
                return outcome;
            }
            let retry_at = deadline.min(self.core.runtime.now() + pause);
            self.core.runtime.before(retry_at, self.quorum.await_controller_change(&known)).await;
            if self.core.runtime.now() >= deadline {
                return outcome;
            }
            pause = MAX_PAUSE.min(2 * pause);
        }
    }

    async fn attempt_there<T>(
        &self,
        channel: &mut ControllerConnection,
        known: &Controllers,
        deadline: Instant,
        attempt: &impl AsyncFn(Route<'_>) -> Result<T, ControllerCallError>,
    ) -> Result<T, ControllerCallError> {
        let replaced = async {
            self.await_successor(known).await;
            None
        };
        let connecting = future::or(self.connect_to_active(channel, known), replaced);
        let connection = self.core.runtime.before(deadline, connecting).await.flatten();
        let mut connection = connection.ok_or(ControllerCallError::Unreachable)?;

        let given_up = async {
            self.await_successor(known).await;
            self.core.runtime.sleep(GRACE_AFTER_REPLACEMENT).await;
            Err(ControllerCallError::Unknown)
        };
        let asking = future::or(attempt(Route::There(&mut connection)), given_up);
        let outcome =
            self.core.runtime.before(deadline, asking).await.unwrap_or(Err(ControllerCallError::Unknown));
        channel.connection =
            Some(connection).filter(|_| !matches!(outcome, Err(ControllerCallError::Unknown)));
        outcome
    }

    async fn connect_to_active(
        &self,
        channel: &mut ControllerConnection,
        known: &Controllers,
    ) -> Option<Connection> {
        if let Some(mut kept) = channel.connection.take().filter(|kept| Some(kept.node_id()) == known.active)
            && future::poll_once(kept.closed()).await.is_none()
            && (!channel.needs_check || self.answers(&mut kept).await)
        {
            return Some(kept);
        }
        let address @ ControllerAddress { endpoint, .. } = known.active_address.as_ref()?;
        let dialled = self.dial_address(address, known.active).await;
        dialled.inspect_err(|error| debug!(%endpoint, "cannot reach the active controller: {error}")).ok()
    }

    async fn answers(&self, connection: &mut Connection) -> bool {
        let deadline = self.core.runtime.now() + self.core.config.quorum.request_timeout;
        let answer = self.core.runtime.before(deadline, connection.call(&HelloRequest::default())).await;
        matches!(answer, Some(Ok(hello)) if hello.denial.is_none())
    }

    /// Resolves when some other controller is active.
    async fn await_successor(&self, known: &Controllers) {
        loop {
            let latest = self.quorum.controllers();
            if latest.active.is_some() && latest.active != known.active {
                return;
            }
            self.quorum.await_controller_change(&latest).await;
        }
    }
}
