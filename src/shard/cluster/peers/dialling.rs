//! Opens connections to other nodes, and checks the cluster id and node id of whoever answers.

use std::io::ErrorKind;
use std::sync::Arc;

use super::Peers;
use crate::client::{ClientError, Connection, ExpectedPeer};
use crate::config::Endpoint;
use crate::metadata::{Broker, BrokerId};
use crate::quorum::MAX_LOG_BYTES;
use crate::security::{ClientSecurity, Keyring};
use crate::shard::cluster::addresses::ControllerAddress;

impl Peers {
    /// Connects to a registered broker, on the listener that this node uses between brokers.
    pub async fn dial_broker(&self, id: BrokerId) -> Result<Connection, ClientError> {
        let listener = &self.core.config.inter_broker_listener;
        let image = self.core.image();
        let endpoint = image.broker(id).and_then(|broker| broker.endpoint(listener));
        let endpoint = endpoint.map(|found| Endpoint { host: found.host.to_string(), port: found.port });
        // A slow connect must not keep an old image alive.
        drop(image);
        let endpoint = endpoint.ok_or_else(|| ClientError::NoEndpoint { id, listener: listener.into() })?;
        let dialled = self.dial(&endpoint, &self.core.keyring.to_brokers, Some(id)).await;
        dialled.inspect_err(|error| self.log_denial(&endpoint, error))
    }

    /// Whether any broker takes `listener` for the inter-broker listener. Brokers differ while the setting is being
    /// changed, and each registers its own as its first endpoint.
    pub fn is_inter_broker_listener(&self, listener: &str) -> bool {
        let uses_it =
            |broker: &Broker| broker.endpoints.first().is_some_and(|first| first.listener == listener);
        listener == self.core.config.inter_broker_listener || self.core.image().brokers().any(uses_it)
    }

    /// Connects to whichever of this cluster's controllers is there. The connection says which.
    pub(in crate::shard::cluster) async fn dial_controller(
        &self,
        endpoint: &Endpoint,
    ) -> Result<Connection, ClientError> {
        let address = ControllerAddress::new(&self.core.config, endpoint, &self.quorum.controllers().voters);
        self.dial_address(&address, None).await
    }

    /// Connects to a controller of this cluster, which must be `node_id` if that is given.
    pub(in crate::shard::cluster) async fn dial_address(
        &self,
        ControllerAddress { endpoint, listener }: &ControllerAddress,
        node_id: Option<i32>,
    ) -> Result<Connection, ClientError> {
        let dialled = dial_any_listener(&self.core.keyring, *listener, |security| {
            self.dial(endpoint, security, node_id)
        })
        .await;
        let mut connection = dialled.inspect_err(|error| self.log_denial(endpoint, error))?;
        connection.allow_responses_of(MAX_LOG_BYTES);
        Ok(connection)
    }

    async fn dial(
        &self,
        endpoint: &Endpoint,
        security: &Arc<ClientSecurity>,
        node_id: Option<i32>,
    ) -> Result<Connection, ClientError> {
        let expected = ExpectedPeer { cluster_id: self.cluster_id(), node_id };
        let timeout = self.core.config.quorum.request_timeout;
        Connection::to_peer(&self.core.runtime, endpoint, security, expected, timeout).await
    }
}

/// Dials a controller with the settings of the `likely` listener. If what is there speaks another
/// protocol, those of the others in `controller.listener.names` are tried.
pub async fn dial_any_listener<'a, F: Future<Output = Result<Connection, ClientError>>>(
    keyring: &'a Keyring,
    likely: usize,
    dial: impl Fn(&'a Arc<ClientSecurity>) -> F,
) -> Result<Connection, ClientError> {
    let by_listener = &keyring.to_controllers;
    let error = match dial(&by_listener[likely]).await {
        Err(error) if may_be_another_protocol(&error) => error,
        outcome => return outcome,
    };
    for other in (0..by_listener.len()).filter(|&other| other != likely) {
        if let Ok(connection) = dial(&by_listener[other]).await {
            return Ok(connection);
        }
    }
    Err(error)
}

/// A certificate or a password that is refused is no reason to try something weaker.
fn may_be_another_protocol(error: &ClientError) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match error {
        ClientError::Io(error) => {
            matches!(error.kind(), UnexpectedEof | ConnectionAborted | ConnectionReset | BrokenPipe)
        }
        ClientError::Malformed(_) | ClientError::MechanismRefused { .. } => true,
        _ => false,
    }
}
