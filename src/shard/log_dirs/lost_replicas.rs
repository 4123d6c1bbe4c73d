//! Reports replicas that are offline or have lost records to the controller, and retries until it accepts.
//!
//! Kafka reports failed directories in its heartbeats (KIP-858). Millrace names the replicas.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::metadata::PartitionId;
use crate::shard::cluster::ClusterServices;
use crate::shard::core::{Core, Responder};
use crate::shard::replicas::{LogState, PartitionRef, ReplicaManager};
use crate::wire::ErrorCode;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineTopic};

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_PER_REQUEST: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ReplicaLoss {
    /// The replica is out of service until a restart.
    Offline,
    /// Its log lacks records that it once had. It can catch up again.
    Records,
}

pub(super) struct LostReplicas {
    core: Rc<Core>,
    cluster: Rc<ClusterServices>,
    replicas: Rc<ReplicaManager>,
    /// The reports that the controller has yet to accept, each with whoever waits for that.
    pending: RefCell<BTreeMap<(ReplicaLoss, PartitionId), Responder<()>>>,
    is_sending: Cell<bool>,
}

impl LostReplicas {
    pub fn new(core: &Rc<Core>, cluster: &Rc<ClusterServices>, replicas: &Rc<ReplicaManager>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            cluster: cluster.clone(),
            replicas: replicas.clone(),
            pending: RefCell::default(),
            is_sending: Cell::default(),
        })
    }

    /// Returns the state before. A sole replica is not reported, since no other could lead in its place.
    pub fn take_offline(self: &Rc<Self>, partition: &PartitionRef) -> LogState {
        if self.core.is_replicated(partition.id()) {
            drop(self.report(ReplicaLoss::Offline, partition.id()));
        }
        self.replicas.transition(partition, LogState::Offline)
    }

    /// The future resolves when this broker's image shows what the controller has made of the report.
    pub fn report(self: &Rc<Self>, loss: ReplicaLoss, id: PartitionId) -> impl Future<Output = ()> + use<> {
        let (reply, accepted) = Responder::new();
        self.pending.borrow_mut().insert((loss, id), reply);
        if !self.is_sending.replace(true) {
            self.core.spawn(self.clone().send_reports());
        }
        async move { accepted.await.unwrap_or(()) }
    }

    async fn send_reports(self: Rc<Self>) {
        while let Some((loss, partitions)) = self.next_report() {
            let request = OfflineReplicasRequest {
                broker_id: self.core.config.node_id,
                broker_epoch: self.core.broker_epoch().unwrap_or(-1),
                topics: partitions.chunk_by(|a, b| a.topic == b.topic).map(offline_topic).collect(),
                is_rebuilding: loss == ReplicaLoss::Records,
                ..Default::default()
            };
            match self.cluster.controller.call(request, TIMEOUT).await {
                Ok(response) if response.error_code == ErrorCode::None => {
                    self.cluster.quorum.await_index(response.metadata_index.try_into().unwrap_or(0)).await;
                    let waiting =
                        partitions.into_iter().filter_map(|id| self.pending.borrow_mut().remove(&(loss, id)));
                    waiting.for_each(|reply| reply.send(()));
                }
                _ => self.core.runtime.sleep(RETRY_DELAY).await,
            }
        }
        // Reports are left over only if the broker is shutting down.
        self.pending.take();
        self.is_sending.set(false);
    }

    fn next_report(&self) -> Option<(ReplicaLoss, Vec<PartitionId>)> {
        let pending = self.pending.borrow();
        let &(loss, _) = pending.keys().next().filter(|_| !self.replicas.is_shutting_down())?;
        let same_kind = pending.keys().filter(|&&(other, _)| other == loss);
        Some((loss, same_kind.map(|&(_, id)| id).take(MAX_PER_REQUEST).collect()))
    }
}

fn offline_topic(partitions: &[PartitionId]) -> OfflineTopic {
    OfflineTopic { topic_id: partitions[0].topic, partitions: partitions.iter().map(|id| id.index).collect() }
}
