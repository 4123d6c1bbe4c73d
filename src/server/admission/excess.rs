//! What becomes of a connection that is past a limit.
//!
//! No limit may keep out the other brokers, or the operator who has to lift it. Only a first request tells
//! them from clients, so a connection from one of their addresses gets that far.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::rules::Exemptions;
use crate::api::Client;
use crate::runtime::{Accepted, Socket};
use crate::server::login;
use crate::shard::Shard;
use crate::wire::{ApiKey, Decoder, RequestHeader};

/// A flood of connections must not become one of log lines.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// How the client ids of Kafka's admin tools begin.
const ADMIN_TOOL: &str = "adminclient-";

/// Goes with such a connection to the core that is to serve it.
pub struct Excess {
    pub penalty: Penalty,
    pub exemptions: Option<Exemptions>,
}

pub enum Penalty {
    WaitUntil(Instant),
    Refusal { limit: &'static str, refusals: Arc<Refusals> },
}

#[derive(Default)]
pub struct Refusals {
    last_warning: Mutex<Option<Instant>>,
}

/// The socket to serve, once the connection has got past the limits and has logged in.
pub async fn let_in(client: &Rc<Client>, listener: usize, mut accepted: Accepted) -> Option<Box<dyn Socket>> {
    match accepted.unpack::<Excess>() {
        None => login::admit(client, listener, accepted).await,
        // Boxed, or every connection's task would keep room for it.
        Some(excess) => Box::pin(excess.let_in(client, listener, accepted)).await,
    }
}

impl Excess {
    async fn let_in(
        self,
        client: &Rc<Client>,
        listener: usize,
        accepted: Accepted,
    ) -> Option<Box<dyn Socket>> {
        let Some(exemptions) = self.exemptions else {
            self.penalty.apply(client).await?;
            return login::admit(client, listener, accepted).await;
        };
        let (socket, runtime) = (login::admit(client, listener, accepted).await?, &client.shard.runtime);
        let reading = login::read_small_request(&*socket);
        let request = runtime.before(runtime.now() + FIRST_REQUEST_TIMEOUT, reading).await.flatten();
        let header = request.clone().and_then(|it| RequestHeader::decode(&mut Decoder::new(it)).ok());
        let is_node = exemptions.for_nodes && header.as_ref().is_some_and(|it| it.api_key == ApiKey::Hello);
        let client_id = header.and_then(|it| it.client_id).unwrap_or_default();
        let is_operator = exemptions.for_operator && client_id.starts_with(ADMIN_TOOL);
        drop(exemptions);
        if !is_node && !is_operator {
            self.penalty.apply(client).await?;
        }
        login::serve_request(client, &*socket, request?).await?;
        // Hello has checked the right to be a node.
        (!is_node || client.is_peer.get()).then_some(socket)
    }
}

impl Penalty {
    /// `None` ends the connection.
    async fn apply(self, client: &Client) -> Option<()> {
        match self {
            Self::WaitUntil(time) => client.shard.runtime.sleep_until(time).await,
            Self::Refusal { limit, refusals } => {
                refusals.note(&client.shard, client.peer, limit);
                return None;
            }
        }
        Some(())
    }
}

impl Refusals {
    pub fn note(&self, shard: &Shard, peer: SocketAddr, limit: &'static str) {
        shard.metrics.record_refused_connection(limit);
        let (now, mut last) =
            (shard.runtime.now(), self.last_warning.lock().unwrap_or_else(PoisonError::into_inner));
        if last.is_none_or(|last| now - last >= WARNING_INTERVAL) {
            *last = Some(now);
            tracing::warn!(%peer, limit, "refused a connection; millrace_refused_connections_total counts the rest");
        }
    }
}
