//! What happens to a connection that exceeds a limit.
//!
//! No limit may keep out the other brokers, or the operator who has to lift it. Only the first request tells
//! them from clients, so a connection from one of their addresses is served that far.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::limiter::{ExceededLimit, Exemptions};
use crate::api::ClientContext;
use crate::runtime::{Accepted, Socket};
use crate::server::authentication;
use crate::shard::Shard;
use crate::wire::{ApiKey, Decoder, RequestHeader};

/// A flood of connections must not cause a flood of log lines.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// How the client ids of Kafka's admin tools begin.
const ADMIN_TOOL: &str = "adminclient-";

/// Travels with an over-limit connection to the core that is to serve it.
pub struct OverLimit {
    pub penalty: Penalty,
    pub exemptions: Option<Exemptions>,
}

pub enum Penalty {
    WaitUntil(Instant),
    Reject { limit: ExceededLimit, rejections: Arc<RejectionLog> },
}

/// Counts rejected connections, and logs one in each `WARNING_INTERVAL`.
#[derive(Default)]
pub struct RejectionLog {
    last_warning: Mutex<Option<Instant>>,
}

/// Returns the socket to serve, once the connection has passed the limits and has authenticated.
pub async fn admit(
    client: &Rc<ClientContext>,
    listener: usize,
    mut accepted: Accepted,
) -> Option<Box<dyn Socket>> {
    match accepted.detach::<OverLimit>() {
        None => authentication::authenticate(client, listener, accepted).await,
        // Boxed, or every connection's task would keep room for it.
        Some(over_limit) => Box::pin(over_limit.admit(client, listener, accepted)).await,
    }
}

impl OverLimit {
    async fn admit(
        self,
        client: &Rc<ClientContext>,
        listener: usize,
        accepted: Accepted,
    ) -> Option<Box<dyn Socket>> {
        let Some(exemptions) = self.exemptions else {
            self.penalty.apply(client).await?;
            return authentication::authenticate(client, listener, accepted).await;
        };
        let socket = authentication::authenticate(client, listener, accepted).await?;
        let runtime = &client.shard.core.runtime;
        let reading = authentication::read_small_request(&*socket);
        let request = runtime.before(runtime.now() + FIRST_REQUEST_TIMEOUT, reading).await.flatten();
        let header = request.clone().and_then(|frame| RequestHeader::decode(&mut Decoder::new(frame)).ok());
        let is_node =
            exemptions.for_nodes && header.as_ref().is_some_and(|header| header.api_key == ApiKey::Hello);
        let client_id = header.and_then(|header| header.client_id).unwrap_or_default();
        let is_operator = exemptions.for_operator && client_id.starts_with(ADMIN_TOOL);
        drop(exemptions);
        if !is_node && !is_operator {
            self.penalty.apply(client).await?;
        }
        authentication::serve_request(client, &*socket, request?).await?;
        // The Hello handler sets `is_peer` only if the client is authorized to act as a node.
        (!is_node || client.is_peer.get()).then_some(socket)
    }
}

impl Penalty {
    /// `None` means that the connection must be closed.
    async fn apply(self, client: &ClientContext) -> Option<()> {
        match self {
            Self::WaitUntil(time) => client.shard.core.runtime.sleep_until(time).await,
            Self::Reject { limit, rejections } => {
                rejections.record(&client.shard, client.peer, limit);
                return None;
            }
        }
        Some(())
    }
}

impl RejectionLog {
    pub fn record(&self, shard: &Shard, peer: SocketAddr, limit: ExceededLimit) {
        let limit = limit.name();
        shard.core.metrics.record_refused_connection(limit);
        let now = shard.core.runtime.now();
        let mut last = self.last_warning.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| now - last >= WARNING_INTERVAL) {
            *last = Some(now);
            tracing::warn!(%peer, limit, "refused a connection; millrace_refused_connections_total counts the rest");
        }
    }
}
