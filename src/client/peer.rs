//! A connection from one node to another.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{ClientError, Connection};
use crate::config::Endpoint;
use crate::runtime::Runtime;
use crate::security::ClientSecurity;
use crate::wire::messages::hello::HelloRequest;
use crate::wire::{ApiKey, Str};

/// The client id in a node's requests.
const PEER_CLIENT_ID: &str = "millrace-peer";

/// The cluster and node that should be at an address. `None` accepts any.
pub struct ExpectedPeer {
    pub cluster_id: Option<Str>,
    pub node_id: Option<i32>,
}

impl Connection {
    /// Connects, authenticates, and learns the peer's identity and supported versions from a Hello request.
    pub async fn to_peer(
        runtime: &Rc<dyn Runtime>,
        endpoint: &Endpoint,
        security: &Arc<ClientSecurity>,
        expected: ExpectedPeer,
        timeout: Duration,
    ) -> Result<Self, ClientError> {
        let greeting = Box::pin(Self::greet(runtime, endpoint, security, expected));
        let greeted = runtime.before(runtime.now() + timeout, greeting).await;
        greeted.unwrap_or_else(|| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
    }

    /// The id of the node at the other end, if [`Self::to_peer`] made this connection.
    pub fn node_id(&self) -> i32 {
        self.node_id
    }

    async fn greet(
        runtime: &Rc<dyn Runtime>,
        endpoint: &Endpoint,
        security: &Arc<ClientSecurity>,
        expected: ExpectedPeer,
    ) -> Result<Self, ClientError> {
        let socket = super::connect(&**runtime, endpoint, security).await?;
        let mut connection = Self::new(socket, PEER_CLIENT_ID, ApiKey::Hello);
        connection.authenticate(runtime, security).await?;
        let hello = connection.call(&HelloRequest::default()).await?;
        if let Some(advice) = hello.denial {
            return Err(ClientError::Denied(advice));
        }
        if let Some((theirs, ours)) = hello.cluster_id.zip(expected.cluster_id)
            && theirs != ours
        {
            return Err(ClientError::OtherCluster { theirs, ours });
        }
        if let Some(expected) = expected.node_id.filter(|&id| id != hello.node_id) {
            return Err(ClientError::OtherNode { found: hello.node_id, expected });
        }
        connection.node_id = hello.node_id;
        connection.learn_versions(&hello.api_keys);
        Ok(connection)
    }
}
