//! Asks the listed controllers about their disks, until a quorum is found or founded.

use std::rc::Rc;
use std::time::Duration;

use tracing::{error, info};

use super::StartError;
use super::start::new_cluster_id;
use crate::config::{Endpoint, QuorumConfig};
use crate::controller::bootstrap_snapshot;
use crate::quorum::bootstrap::{BootstrapDecision, ListedController, check_agreement, decide};
use crate::runtime::TaskQueue;
use crate::shard::{Responder, Shard};
use crate::wire::Str;
use crate::wire::messages::meet_controller::{Introduction, MeetControllerRequest, MeetControllerResponse};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// How often to say who is being waited for.
const ROUNDS_PER_REPORT: u64 = 200;
const FIRST_REPORT: u64 = 20;

impl Shard {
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

    /// Returns when some controller has a log, which may be this one.
    pub(super) async fn form_quorum(self: &Rc<Self>, log_lost: Option<StartError>) -> Result<(), StartError> {
        for round in 0.. {
            let Some(me) = self.introduce().await.filter(|me| !me.has_log) else { break };
            self.admit_initial_users();
            let enquiries = self.enquire(&me).await;
            match decide(&me, &enquiries)? {
                BootstrapDecision::Follow => {
                    info!(
                        "a quorum exists, and this controller's log is empty; it follows until it is sent one"
                    );
                    break;
                }
                BootstrapDecision::LogLost => return log_lost.map_or(Ok(()), Err),
                BootstrapDecision::Bootstrap { voters, cluster_id } => {
                    let cluster_id = cluster_id.unwrap_or_else(|| new_cluster_id(&*self.runtime));
                    let snapshot = bootstrap_snapshot(
                        cluster_id,
                        voters,
                        &self.keyring.initial_users,
                        self.runtime.random(),
                    );
                    self.drive(|driver| driver.quorum().bootstrap(snapshot)).await;
                }
                BootstrapDecision::Wait if round % ROUNDS_PER_REPORT == FIRST_REPORT => report(&enquiries),
                BootstrapDecision::Wait => {}
            }
            self.runtime.sleep(ASK_AGAIN_AFTER).await;
        }
        Ok(())
    }

    async fn introduce(&self) -> Option<Introduction> {
        let (cluster_id, listed) = (self.cluster_id(), listed(&self.config.quorum));
        self.drive(|driver| Introduction {
            member: driver.quorum().me().clone(),
            cluster_id,
            listed,
            has_log: !driver.quorum().log().is_empty(),
            has_partitions: driver.has_partitions,
        })
        .await
    }

    /// Asks all at once, so that a round takes one timeout at most.
    async fn enquire(self: &Rc<Self>, me: &Introduction) -> Vec<ListedController> {
        let config = &self.config.quorum;
        let ids = config.voters.iter().map(|&(id, _)| Some(id)).chain(std::iter::repeat(None));
        let ask = |(node_id, address): (Option<i32>, Endpoint)| {
            let (shard, asker, (responder, enquiry)) = (self.clone(), me.clone(), Responder::new());
            self.runtime.spawn(TaskQueue::Controller, async move {
                let is_me = node_id == Some(asker.member.node_id);
                let answer = if is_me { Some(asker) } else { shard.ask_about_disk(&address, asker).await };
                responder.send(ListedController { node_id, address, answer });
            });
            enquiry
        };
        let mut enquiries = Vec::new();
        for enquiry in ids.zip(config.seeds()).map(ask).collect::<Vec<_>>() {
            // Without all of them, there would seem to be fewer controllers than there are.
            let Ok(enquiry) = enquiry.await else { return Vec::new() };
            enquiries.push(enquiry);
        }
        enquiries
    }

    async fn ask_about_disk(&self, address: &Endpoint, asker: Introduction) -> Option<Introduction> {
        let mut connection = self.dial_controller(address).await.ok()?;
        let deadline = self.runtime.now() + self.config.quorum.request_timeout;
        self.runtime.before(deadline, connection.call(&MeetControllerRequest { asker })).await?.ok()?.answerer
    }
}

fn listed(config: &QuorumConfig) -> Vec<Str> {
    let mut items: Vec<Str> = if config.voters.is_empty() {
        config.bootstrap_servers.iter().map(|address| address.to_string().into()).collect()
    } else {
        config.voters.iter().map(|(id, address)| format!("{id}@{address}").into()).collect()
    };
    items.sort();
    items
}

fn report(enquiries: &[ListedController]) {
    let silent = enquiries.iter().filter(|enquiry| enquiry.answer.is_none());
    let silent: Vec<_> = silent.map(|enquiry| enquiry.address.to_string()).collect();
    if silent.is_empty() {
        info!("waiting for the listed controllers to found a quorum");
    } else {
        info!("a new cluster forms when every listed controller is up; waiting for {}", silent.join(", "));
    }
}
