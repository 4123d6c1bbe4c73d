//! What becomes of a connection that is past a limit.
//!
//! No limit may keep out the other brokers, or the operator who has to lift it. Only a first request tells
//! them from clients, so a connection from one of their addresses gets that far.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::limiter::Exemptions;
use crate::api::ClientContext;
use crate::runtime::{Accepted, Socket};
use crate::server::authentication;
use crate::shard::Shard;
use crate::wire::{ApiKey, Decoder, RequestHeader};

/// A flood of connections must not become one of log lines.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// How the client ids of Kafka's admin tools begin.
const ADMIN_TOOL: &str = "adminclient-";

/// Goes with such a connection to the core that is to serve it.
pub struct OverLimit {
    pub penalty: Penalty,
    pub exemptions: Option<Exemptions>,
}

pub enum Penalty {
    WaitUntil(Instant),
    Reject { limit: &'static str, rejections: Arc<RejectionLog> },
}

#[derive(Default)]
pub struct RejectionLog {
    last_warning: Mutex<Option<Instant>>,
}

/// The socket to serve, once the connection has got past the limits and has logged in.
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
        let (socket, runtime) =
            (authentication::authenticate(client, listener, accepted).await?, &client.shard.runtime);
        let reading = authentication::read_small_request(&*socket);
        let request = runtime.before(runtime.now() + FIRST_REQUEST_TIMEOUT, reading).await.flatten();
        let header = request.clone().and_then(|it| RequestHeader::decode(&mut Decoder::new(it)).ok());
        let is_node = exemptions.for_nodes && header.as_ref().is_some_and(|it| it.api_key == ApiKey::Hello);
        let client_id = header.and_then(|it| it.client_id).unwrap_or_default();
        let is_operator = exemptions.for_operator && client_id.starts_with(ADMIN_TOOL);
        drop(exemptions);
        if !is_node && !is_operator {
            self.penalty.apply(client).await?;
        }
        authentication::serve_request(client, &*socket, request?).await?;
        // Hello has checked the right to be a node.
        (!is_node || client.is_peer.get()).then_some(socket)
    }
}

impl Penalty {
    /// `None` ends the connection.
    async fn apply(self, client: &ClientContext) -> Option<()> {
        match self {
            Self::WaitUntil(time) => client.shard.runtime.sleep_until(time).await,
            Self::Reject { limit, rejections } => {
                rejections.record(&client.shard, client.peer, limit);
                return None;
            }
        }
        Some(())
    }
}

impl RejectionLog {
    pub fn record(&self, shard: &Shard, peer: SocketAddr, limit: &'static str) {
        shard.metrics.record_refused_connection(limit);
        let (now, mut last) =
            (shard.runtime.now(), self.last_warning.lock().unwrap_or_else(PoisonError::into_inner));
        if last.is_none_or(|last| now - last >= WARNING_INTERVAL) {
            *last = Some(now);
            tracing::warn!(%peer, limit, "refused a connection; millrace_refused_connections_total counts the rest");
        }
    }
}
