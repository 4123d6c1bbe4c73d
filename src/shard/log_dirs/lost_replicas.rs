//! Tells the controller of replicas that can no longer be counted on, until it has heard.
//!
//! Kafka reports failed directories in its heartbeats (KIP-858). Millrace names the replicas.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::metadata::PartitionId;
use crate::shard::cluster::Cluster;
use crate::shard::core::{Core, Responder};
use crate::shard::replicas::{LogState, PartitionRef, ReplicaManager};
use crate::wire::ErrorCode;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineTopic};

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_PER_REQUEST: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    /// The replica is out of service until a restart.
    Offline,
    /// Its log lacks records that it once had. It can catch up again.
    Records,
}

pub(super) struct LostReplicas {
    core: Rc<Core>,
    cluster: Rc<Cluster>,
    replicas: Rc<ReplicaManager>,
    /// The reports that have yet to be heard, each with whoever waits for that.
    unheard: RefCell<BTreeMap<(Loss, PartitionId), Responder<()>>>,
    is_sending: Cell<bool>,
}

impl LostReplicas {
    pub fn new(core: &Rc<Core>, cluster: &Rc<Cluster>, replicas: &Rc<ReplicaManager>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            cluster: cluster.clone(),
            replicas: replicas.clone(),
            unheard: RefCell::default(),
            is_sending: Cell::default(),
        })
    }

    /// Returns the state before. A sole replica is not reported, since no other could lead in its place.
    pub fn take_offline(self: &Rc<Self>, partition: &PartitionRef) -> LogState {
        if self.core.is_replicated(partition.id()) {
            drop(self.report(Loss::Offline, partition.id()));
        }
        self.replicas.transition(partition, LogState::Offline)
    }

    /// The future resolves when this broker's image shows what the controller has made of the report.
    pub fn report(self: &Rc<Self>, loss: Loss, id: PartitionId) -> impl Future<Output = ()> + use<> {
        let (reply, heard) = Responder::new();
        self.unheard.borrow_mut().insert((loss, id), reply);
        if !self.is_sending.replace(true) {
            self.core.spawn(self.clone().send_reports());
        }
        async move { heard.await.unwrap_or(()) }
    }

    async fn send_reports(self: Rc<Self>) {
        while let Some((loss, partitions)) = self.next_report() {
            let request = OfflineReplicasRequest {
                broker_id: self.core.config.node_id,
                broker_epoch: self.core.broker_epoch().unwrap_or(-1),
                topics: partitions.chunk_by(|a, b| a.topic == b.topic).map(offline_topic).collect(),
                is_rebuilding: loss == Loss::Records,
                ..Default::default()
            };
            match self.cluster.controller.call(request, TIMEOUT).await {
                Ok(response) if response.error_code == ErrorCode::None => {
                    self.cluster.quorum.await_index(response.metadata_index.try_into().unwrap_or(0)).await;
                    let waiting =
                        partitions.into_iter().filter_map(|id| self.unheard.borrow_mut().remove(&(loss, id)));
                    waiting.for_each(|reply| reply.send(()));
                }
                _ => self.core.runtime.sleep(RETRY_DELAY).await,
            }
        }
        // Any that are left are given up, since the broker is stopping.
        self.unheard.take();
        self.is_sending.set(false);
    }

    fn next_report(&self) -> Option<(Loss, Vec<PartitionId>)> {
        let unheard = self.unheard.borrow();
        let &(loss, _) = unheard.keys().next().filter(|_| !self.replicas.is_shutting_down())?;
        let alike = unheard.keys().filter(|&&(other, _)| other == loss);
        Some((loss, alike.map(|&(_, id)| id).take(MAX_PER_REQUEST).collect()))
    }
}

fn offline_topic(partitions: &[PartitionId]) -> OfflineTopic {
    OfflineTopic { topic_id: partitions[0].topic, partitions: partitions.iter().map(|id| id.index).collect() }
}
