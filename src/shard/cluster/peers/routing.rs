//! Routes a request to the active controller, and retries when another takes over.

use std::time::{Duration, Instant};

use futures_lite::future;
use tracing::debug;

use super::Peers;
use crate::client::Connection;
use crate::shard::cluster::addresses::ControllerAddress;
use crate::shard::cluster::quorum_view::KnownControllers;
use crate::wire::messages::hello::HelloRequest;

const MIN_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_millis(500);
/// How long a controller that has been replaced gets to answer a request in flight.
const GRACE_AFTER_REPLACEMENT: Duration = Duration::from_millis(250);
const MAX_IDLE_CONNECTIONS: usize = 4;

/// Where the active controller is.
pub enum ControllerRoute<'a> {
    Local,
    Remote(&'a mut Connection),
}

/// Why there is no response.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ControllerCallError {
    /// The request has had no effect, and will have none.
    #[error("no active controller could be reached")]
    Unreachable,
    /// The request may have taken effect, or may still.
    #[error("the controller did not answer")]
    OutcomeUnknown,
}

/// Keeps a connection to the active controller from one request to the next.
#[derive(Default)]
pub struct ControllerConnection {
    connection: Option<Connection>,
    /// Whether a kept connection must answer a `Hello` before it is given a request. One to a controller that has
    /// just died still looks open, and would needlessly leave the request's outcome unknown.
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
        attempt: impl AsyncFn(ControllerRoute<'_>) -> Result<T, ControllerCallError>,
    ) -> Result<T, ControllerCallError> {
        let mut channel =
            ControllerConnection { connection: self.idle.borrow_mut().pop(), needs_check: true };
        let outcome = self.with_controller_on(&mut channel, deadline, attempt).await;
        let mut idle = self.idle.borrow_mut();
        idle.extend(channel.connection);
        idle.truncate(MAX_IDLE_CONNECTIONS);
        outcome
    }

    /// Repeats `attempt` for as long as it is certain to have had no effect. A local attempt has to keep the
    /// deadline by itself.
    pub(in crate::shard::cluster) async fn with_controller_on<T>(
        &self,
        channel: &mut ControllerConnection,
        deadline: Instant,
        attempt: impl AsyncFn(ControllerRoute<'_>) -> Result<T, ControllerCallError>,
    ) -> Result<T, ControllerCallError> {
        let mut backoff = MIN_BACKOFF;
        loop {
            let known = self.quorum.controllers();
            let outcome = if self.quorum.is_active_controller() {
                channel.connection = None;
                attempt(ControllerRoute::Local).await
            } else {
                self.attempt_remote(channel, &known, deadline, &attempt).await
            };
            if !matches!(outcome, Err(ControllerCallError::Unreachable)) {
                return outcome;
            }
            let retry_at = deadline.min(self.core.runtime.now() + backoff);
            self.core.runtime.before(retry_at, self.quorum.await_controller_change(&known)).await;
            if self.core.runtime.now() >= deadline {
                return outcome;
            }
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }

    async fn attempt_remote<T>(
        &self,
        channel: &mut ControllerConnection,
        known: &KnownControllers,
        deadline: Instant,
        attempt: &impl AsyncFn(ControllerRoute<'_>) -> Result<T, ControllerCallError>,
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
            Err(ControllerCallError::OutcomeUnknown)
        };
        let asking = future::or(attempt(ControllerRoute::Remote(&mut connection)), given_up);
        let outcome = self.core.runtime.before(deadline, asking).await;
        let outcome = outcome.unwrap_or(Err(ControllerCallError::OutcomeUnknown));
        // A connection on which a response may still come cannot be used again.
        channel.connection =
            Some(connection).filter(|_| !matches!(outcome, Err(ControllerCallError::OutcomeUnknown)));
        outcome
    }

    async fn connect_to_active(
        &self,
        channel: &mut ControllerConnection,
        known: &KnownControllers,
    ) -> Option<Connection> {
        if let Some(mut kept) = channel.connection.take().filter(|kept| Some(kept.node_id()) == known.active)
            && future::poll_once(kept.closed()).await.is_none()
            && (!channel.needs_check || self.answers_hello(&mut kept).await)
        {
            return Some(kept);
        }
        let address @ ControllerAddress { endpoint, .. } = known.active_address.as_ref()?;
        let dialled = self.dial_address(address, known.active).await;
        dialled.inspect_err(|error| debug!(%endpoint, "cannot reach the active controller: {error}")).ok()
    }

    async fn answers_hello(&self, connection: &mut Connection) -> bool {
        let deadline = self.core.runtime.now() + self.core.config.quorum.request_timeout;
        let answer = self.core.runtime.before(deadline, connection.call(&HelloRequest::default())).await;
        matches!(answer, Some(Ok(hello)) if hello.denial.is_none())
    }

    /// Resolves when some other controller is active.
    async fn await_successor(&self, known: &KnownControllers) {
        loop {
            let latest = self.quorum.controllers();
            if latest.active.is_some() && latest.active != known.active {
                return;
            }
            self.quorum.await_controller_change(&latest).await;
        }
    }
}
