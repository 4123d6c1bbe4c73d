//! What a core does about the watchdog's verdict: it fails the requests that wait for a stalled disk, and asks
//! the controller to take its replicas offline or bring them back.
//!
//! Each tick compares the verdict with the image afresh, so a request that is lost or late does no harm.

use std::rc::Rc;
use std::sync::Arc;

use tracing::{info, warn};

use super::Watchdog;
use crate::metadata::{Partition, PartitionId, is_internal};
use crate::shard::core::FIRST_CORE;
use crate::shard::health::{DiskCall, Fitness, HealthVerdict, OfflineChange};
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef};
use crate::text::counted;
use crate::wire::ErrorCode;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, ReplicaAtEpoch};

const MAX_PER_REQUEST: usize = 4096;

type OfflineChanges = Vec<(OfflineChange, ReplicaAtEpoch)>;

impl Watchdog {
    /// While all is well, no partition is visited.
    pub(super) fn act_on_verdict(self: &Rc<Self>) {
        let verdict = self.health.verdict();
        let may_have_offline = self.has_offline_replicas.take() | self.replicas.take_has_seen_offline();
        if may_have_offline || verdict.has_fault() || self.health.has_abandoned_calls() {
            self.core.spawn(self.clone().review(verdict));
        }
    }

    async fn review(self: Rc<Self>, verdict: Arc<HealthVerdict>) {
        let mut changes = OfflineChanges::new();
        self.core
            .for_each(self.replicas.all(), |partition| {
                self.fail_stalled_requests(&partition);
                changes.extend(self.needed_change(&partition.borrow(), &verdict));
            })
            .await;
        if self.core.id == FIRST_CORE && !verdict.stuck.is_empty() {
            self.add_changes_of_stuck_cores(&verdict, &mut changes).await;
        }
        if !changes.is_empty()
            && !self.replicas.is_shutting_down()
            && !self.is_request_in_flight.replace(true)
        {
            for chunk in changes.chunks(MAX_PER_REQUEST) {
                self.request_changes(chunk).await;
            }
            self.is_request_in_flight.set(false);
        }
    }

    /// Requests that wait for a stalled disk hold memory, and delay their connections' responses for other disks.
    fn fail_stalled_requests(&self, partition: &PartitionRef) {
        self.replicas.fail_stalled_writes(partition);
        let dir = partition.borrow().dir_number();
        if dir.is_some_and(|dir| self.health.has_stalled(dir, DiskCall::Sync)) {
            partition.fail_unsynced(ErrorCode::KafkaStorageError);
        }
    }

    fn needed_change(
        &self,
        hosted: &HostedPartition,
        verdict: &HealthVerdict,
    ) -> Option<(OfflineChange, ReplicaAtEpoch)> {
        let image = self.core.borrow_image();
        let is_open = matches!(hosted.state, LogState::Online(_));
        let partition = image.partition(hosted.id)?;
        if is_open && partition.offline.contains(&self.core.config.node_id) {
            self.has_offline_replicas.set(true);
        }
        let is_internal = is_internal(&hosted.name.topic);
        let fitness = hosted.dirs_in_use().map(|dir| verdict.fitness(Some(dir), is_internal));
        let fitness = fitness.fold(verdict.fitness(None, is_internal), Fitness::max);
        let keeps_failing = self.health.writes_keep_failing(hosted.id);
        let fitness = if keeps_failing { fitness.max(Fitness::Impaired) } else { fitness };
        let is_stranded = hosted.arriving_from().is_some_and(|from| verdict.stuck.contains(&from));
        let fitness = if is_stranded { Fitness::Unfit } else { fitness };
        let change =
            fitness.offline_change(partition, self.core.config.node_id, hosted.config.min_insync_replicas)?;
        // A replica whose disk has failed is offline too, and must stay so.
        (is_open || change == OfflineChange::GoOffline)
            .then(|| (change, replica_at_epoch(hosted.id, partition)))
    }

    /// A stuck core cannot review its own replicas, so the first core does.
    async fn add_changes_of_stuck_cores(&self, verdict: &HealthVerdict, changes: &mut OfflineChanges) {
        let image = self.core.image();
        self.core
            .for_each(image.topics().flat_map(|topic| topic.iter()), |(id, partition)| {
                if self.core.owner(id).is_some_and(|owner| verdict.stuck.contains(&owner)) {
                    let change = Fitness::Unfit.offline_change(partition, self.core.config.node_id, 1);
                    changes.extend(change.map(|change| (change, replica_at_epoch(id, partition))));
                }
            })
            .await;
    }

    async fn request_changes(&self, changes: &[(OfflineChange, ReplicaAtEpoch)]) {
        let Some(broker_epoch) = self.core.broker_epoch() else { return };
        let replicas_to = |wanted| {
            changes.iter().filter(move |(change, _)| *change == wanted).map(|(_, replica)| replica.clone())
        };
        let request = OfflineReplicasRequest {
            broker_id: self.core.config.node_id,
            broker_epoch,
            stepping_aside: replicas_to(OfflineChange::GoOffline).collect(),
            coming_back: replicas_to(OfflineChange::ComeOnline).collect(),
            ..Default::default()
        };
        let timeout = self.core.config.quorum.request_timeout;
        let Ok(response) = self.cluster.controller.call(request, timeout).await else { return };
        if let count @ 1.. = response.stepped_aside {
            warn!(
                "{} stepped aside, as this broker cannot take their writes",
                counted(count as usize, "replica")
            );
        }
        if let count @ 1.. = response.came_back {
            info!("{} that had stepped aside may be in sync again", counted(count as usize, "replica"));
        }
    }
}

fn replica_at_epoch(id: PartitionId, partition: &Partition) -> ReplicaAtEpoch {
    ReplicaAtEpoch { topic_id: id.topic, index: id.index, partition_epoch: partition.partition_epoch }
}
