//! Calls on the configured controllers at the start, to say what the wait is for, and to find out
//! whether this node has been sent to another cluster.

use std::time::Duration;

use futures_lite::future;
use tracing::{info, warn};

use super::{BrokerLifecycleManager, MembershipError};
use crate::client::ClientError;

const PAUSE: Duration = Duration::from_millis(500);
const ROUNDS_PER_REMINDER: usize = 20;

impl BrokerLifecycleManager {
    /// Resolves only if most of the controllers belong to another cluster. If a few do, they are the strangers.
    pub async fn check_controllers(&self) -> MembershipError {
        let mut reported = Vec::new();
        for round in 0.. {
            let findings = match self.dial_controllers().await {
                Ok(findings) => findings,
                Err(error) => return error,
            };
            if self
                .core
                .runtime
                .before(self.core.runtime.now() + PAUSE, self.quorum.await_active_controller())
                .await
                .is_some()
            {
                break;
            }
            if findings != reported || round % ROUNDS_PER_REMINDER == 0 {
                info!("waiting for the quorum to have an active controller{}", findings.concat());
                reported = findings;
            }
        }
        future::pending().await
    }

    async fn dial_controllers(&self) -> Result<Vec<String>, MembershipError> {
        let (quorum, seeds) = (&self.core.config.quorum, self.core.config.quorum.seeds());
        let is_own =
            |seed| quorum.voters.iter().any(|(id, it)| *id == self.core.config.node_id && it == seed);
        let (mut findings, mut strangers) = (Vec::new(), 0);
        for endpoint in seeds.iter().filter(|&seed| !is_own(seed)) {
            let dialled = self.peers.dial_controller(endpoint).await;
            findings.push(match &dialled {
                Ok(connection) => format!("; node {} is up at {endpoint}", connection.node_id()),
                Err(error) => format!("; {endpoint}: {error}"),
            });
            if let Err(ClientError::OtherCluster { theirs, ours }) = dialled {
                strangers += 1;
                if 2 * strangers > seeds.len() {
                    return Err(MembershipError::OtherCluster { ours, theirs, endpoint: endpoint.clone() });
                } else if self.quorum.controllers().active.is_some() {
                    warn!(
                        "the controller at {endpoint} belongs to cluster {theirs:?}, and this node to {ours:?}"
                    );
                }
            }
        }
        Ok(findings)
    }
}
