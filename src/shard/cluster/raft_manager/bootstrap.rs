//! Asks the listed controllers whether they have a metadata log, until one has or all agree to bootstrap a quorum.
//!
//! This takes the place of `kafka-storage.sh format`. The rules are in `crate::quorum::bootstrap`.

use std::rc::Rc;
use std::time::Duration;

use tracing::{error, info};

use super::RaftManager;
use super::start::{QuorumStartError, new_cluster_id};
use crate::config::{Endpoint, QuorumConfig};
use crate::controller::bootstrap_snapshot;
use crate::quorum::bootstrap::{BootstrapDecision, ListedController, check_agreement, decide};
use crate::runtime::TaskQueue;
use crate::shard::core::Responder;
use crate::wire::Str;
use crate::wire::messages::meet_controller::{Introduction, MeetControllerRequest, MeetControllerResponse};

const RETRY_BACKOFF: Duration = Duration::from_millis(50);
/// How often to say who is being waited for.
const ROUNDS_PER_REPORT: u64 = 200;
const FIRST_REPORT: u64 = 20;

impl RaftManager {
    /// For the first core, which serves the controller's listeners.
    pub async fn meet_controller(&self, request: MeetControllerRequest) -> MeetControllerResponse {
        let answerer = self.introduce().await;
        // The asker stops at a disagreement, perhaps before this node has asked it in turn.
        if let Some(me) = answerer.as_ref().filter(|me| !me.has_log)
            && let Err(disagreement) = check_agreement(me, &request.asker)
        {
            error!("{disagreement}");
        }
        MeetControllerResponse { answerer, ..Default::default() }
    }

    /// Returns when some controller has a log, which may be this one. `log_lost` is the error to fail with if none
    /// has, although this node has partitions.
    pub(super) async fn form_quorum(
        self: &Rc<Self>,
        log_lost: Option<QuorumStartError>,
    ) -> Result<(), QuorumStartError> {
        for round in 0.. {
            let Some(me) = self.introduce().await.filter(|me| !me.has_log) else { break };
            self.is_bootstrapping.set(true);
            let controllers = self.ask_listed_controllers(&me).await;
            match decide(&me, &controllers)? {
                BootstrapDecision::Follow => {
                    info!(
                        "a quorum exists, and this controller's log is empty; it follows until it is sent one"
                    );
                    break;
                }
                BootstrapDecision::LogLost => return log_lost.map_or(Ok(()), Err),
                BootstrapDecision::Bootstrap { voters, cluster_id } => {
                    let cluster_id = cluster_id.unwrap_or_else(|| new_cluster_id(&*self.core.runtime));
                    let snapshot = bootstrap_snapshot(
                        cluster_id,
                        voters,
                        &self.core.keyring.initial_users,
                        self.core.runtime.random(),
                    );
                    self.with_driver(|driver| driver.quorum().bootstrap(snapshot)).await;
                }
                BootstrapDecision::Wait if round % ROUNDS_PER_REPORT == FIRST_REPORT => {
                    log_wait(&controllers)
                }
                BootstrapDecision::Wait => {}
            }
            self.core.runtime.sleep(RETRY_BACKOFF).await;
        }
        Ok(())
    }

    async fn introduce(&self) -> Option<Introduction> {
        let cluster_id = self.peers.cluster_id();
        let listed = listed(&self.core.config.quorum);
        self.with_driver(|driver| Introduction {
            member: driver.quorum().me().clone(),
            cluster_id,
            listed,
            has_log: !driver.quorum().log().is_empty(),
            has_partitions: driver.has_partitions,
        })
        .await
    }

    /// Asks all at once, so that a round takes one timeout at most.
    async fn ask_listed_controllers(self: &Rc<Self>, me: &Introduction) -> Vec<ListedController> {
        let config = &self.core.config.quorum;
        let ids = config.voters.iter().map(|&(id, _)| Some(id)).chain(std::iter::repeat(None));
        let ask = |(node_id, address): (Option<i32>, Endpoint)| {
            let raft = self.clone();
            let asker = me.clone();
            let (responder, pending) = Responder::new();
            self.core.runtime.spawn(TaskQueue::Controller, async move {
                let is_me = node_id == Some(asker.member.node_id);
                let answer = if is_me { Some(asker) } else { raft.meet(&address, asker).await };
                responder.send(ListedController { node_id, address, answer });
            });
            pending
        };
        let mut controllers = Vec::new();
        for pending in ids.zip(config.seeds()).map(ask).collect::<Vec<_>>() {
            // Without all of them, there would seem to be fewer controllers than there are.
            let Ok(controller) = pending.await else { return Vec::new() };
            controllers.push(controller);
        }
        controllers
    }

    async fn meet(&self, address: &Endpoint, asker: Introduction) -> Option<Introduction> {
        let mut connection = self.peers.dial_controller(address).await.ok()?;
        let deadline = self.core.runtime.now() + self.core.config.quorum.request_timeout;
        let request = MeetControllerRequest { asker };
        self.core.runtime.before(deadline, connection.call(&request)).await?.ok()?.answerer
    }
}

/// The configured controllers, in a form that two nodes can compare.
fn listed(config: &QuorumConfig) -> Vec<Str> {
    let mut items: Vec<Str> = if config.voters.is_empty() {
        config.bootstrap_servers.iter().map(|address| address.to_string().into()).collect()
    } else {
        config.voters.iter().map(|(id, address)| format!("{id}@{address}").into()).collect()
    };
    items.sort();
    items
}

fn log_wait(controllers: &[ListedController]) {
    let silent = controllers.iter().filter(|controller| controller.answer.is_none());
    let silent: Vec<_> = silent.map(|controller| controller.address.to_string()).collect();
    if silent.is_empty() {
        info!("waiting for the listed controllers to found a quorum");
    } else {
        info!("a new cluster forms when every listed controller is up; waiting for {}", silent.join(", "));
    }
}
