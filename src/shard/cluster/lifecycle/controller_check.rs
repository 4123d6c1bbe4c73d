//! Contacts the configured controllers during start-up, to log what the node is waiting for, and to find out
//! whether it has been pointed at another cluster.

use std::time::Duration;

use futures_lite::future;
use tracing::{info, warn};

use super::{BrokerLifecycleManager, MembershipError};
use crate::client::ClientError;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const ROUNDS_PER_REMINDER: usize = 20;

impl BrokerLifecycleManager {
    /// Resolves only if most of the controllers belong to another cluster. A minority is taken to be misconfigured
    /// itself.
    pub async fn check_controllers(&self) -> MembershipError {
        let mut reported = Vec::new();
        for round in 0.. {
            let states = match self.dial_controllers().await {
                Ok(states) => states,
                Err(error) => return error,
            };
            let next_round = self.core.runtime.now() + CHECK_INTERVAL;
            if self.core.runtime.before(next_round, self.quorum.await_active_controller()).await.is_some() {
                break;
            }
            if states != reported || round % ROUNDS_PER_REMINDER == 0 {
                info!("waiting for the quorum to have an active controller{}", states.concat());
                reported = states;
            }
        }
        future::pending().await
    }

    /// Returns each controller's state, as a clause for the log.
    async fn dial_controllers(&self) -> Result<Vec<String>, MembershipError> {
        let quorum = &self.core.config.quorum;
        let seeds = quorum.seeds();
        let is_own = |seed| {
            quorum.voters.iter().any(|(id, endpoint)| *id == self.core.config.node_id && endpoint == seed)
        };
        let mut states = Vec::new();
        let mut in_other_cluster = 0;
        for endpoint in seeds.iter().filter(|&seed| !is_own(seed)) {
            let dialled = self.peers.dial_controller(endpoint).await;
            states.push(match &dialled {
                Ok(connection) => format!("; node {} is up at {endpoint}", connection.node_id()),
                Err(error) => format!("; {endpoint}: {error}"),
            });
            if let Err(ClientError::OtherCluster { theirs, ours }) = dialled {
                in_other_cluster += 1;
                if 2 * in_other_cluster > seeds.len() {
                    return Err(MembershipError::OtherCluster { ours, theirs, endpoint: endpoint.clone() });
                } else if self.quorum.controllers().active.is_some() {
                    warn!(
                        "the controller at {endpoint} belongs to cluster {theirs:?}, and this node to {ours:?}"
                    );
                }
            }
        }
        Ok(states)
    }
}
