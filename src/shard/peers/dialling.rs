//! Opens connections to other nodes, and makes sure of who answers.

use std::sync::Arc;

use crate::client::{ClientError, Connection, Expected};
use crate::config::Endpoint;
use crate::metadata::BrokerId;
use crate::security::Pass;
use crate::shard::Shard;

impl Shard {
    /// Connects to a registered broker's inter-broker listener.
    pub async fn dial_broker(&self, id: BrokerId) -> Result<Connection, ClientError> {
        let listener = &self.config.inter_broker_listener;
        let image = self.image();
        let endpoint = image.broker(id).and_then(|broker| broker.endpoint(listener));
        let endpoint = endpoint.map(|it| Endpoint { host: it.host.to_string(), port: it.port });
        drop(image);
        let endpoint = endpoint.ok_or_else(|| ClientError::NoEndpoint { id, listener: listener.into() })?;
        self.dial(&endpoint, &self.keyring.to_brokers, Some(id)).await
    }

    /// Connects to whichever of this cluster's controllers is there. The connection says which.
    pub async fn dial_controller(&self, endpoint: &Endpoint) -> Result<Connection, ClientError> {
        self.dial(endpoint, &self.keyring.to_controllers, None).await
    }

    /// Connects to a node of this cluster, which must be `node_id` if that is given.
    pub(super) async fn dial(
        &self,
        endpoint: &Endpoint,
        pass: &Arc<Pass>,
        node_id: Option<i32>,
    ) -> Result<Connection, ClientError> {
        let expected = Expected { cluster_id: self.cluster_id(), node_id };
        let dialled =
            Connection::to_peer(&self.runtime, endpoint, pass, expected, self.config.quorum.request_timeout)
                .await;
        dialled.inspect_err(|error| self.note_refusal(endpoint, error))
    }
}
