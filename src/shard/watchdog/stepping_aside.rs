//! What a core does about the watchdog's verdict: it answers those who wait for a stalled disk, and has
//! its replicas step aside or come back.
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
        let may_be_aside = self.has_stepped_aside.take() | self.replicas.take_has_seen_offline();
        if may_be_aside || verdict.has_fault() || self.health.has_abandoned_calls() {
            self.core.spawn(self.clone().review(verdict));
        }
    }

    async fn review(self: Rc<Self>, verdict: Arc<HealthVerdict>) {
        let mut changes = OfflineChanges::new();
        self.core
            .for_each(self.replicas.all(), |partition| {
                self.answer_stalled(&partition);
                changes.extend(self.change_of(&partition.borrow(), &verdict));
            })
            .await;
        if self.core.id == FIRST_CORE && !verdict.stuck.is_empty() {
            self.add_changes_of_stuck_cores(&verdict, &mut changes).await;
        }
        if !changes.is_empty() && !self.replicas.is_shutting_down() && !self.is_asking.replace(true) {
            for some in changes.chunks(MAX_PER_REQUEST) {
                self.ask_for(some).await;
            }
            self.is_asking.set(false);
        }
    }

    /// Their requests hold memory, and hold up their connections' replies for other disks.
    fn answer_stalled(self: &Rc<Self>, partition: &PartitionRef) {
        self.replicas.fail_stalled_writes(partition);
        let dir = partition.borrow().dir_number();
        if dir.is_some_and(|dir| self.health.has_stalled(dir, DiskCall::Sync)) {
            partition.fail_unsynced(ErrorCode::KafkaStorageError);
        }
    }

    fn change_of(
        &self,
        hosted: &HostedPartition,
        verdict: &HealthVerdict,
    ) -> Option<(OfflineChange, ReplicaAtEpoch)> {
        let (image, is_open) = (self.core.borrow_image(), matches!(hosted.state, LogState::Online(_)));
        let partition = image.partition(hosted.id)?;
        if is_open && partition.offline.contains(&self.core.config.node_id) {
            self.has_stepped_aside.set(true);
        }
        let is_internal = is_internal(&hosted.name.topic);
        let fitness = hosted.dirs_in_use().map(|dir| verdict.fitness(Some(dir), is_internal));
        let fitness = fitness.fold(verdict.fitness(None, is_internal), Fitness::max);
        let keeps_failing = self.health.writes_keep_failing(hosted.id);
        let fitness = if keeps_failing { fitness.max(Fitness::Impaired) } else { fitness };
        let change =
            fitness.offline_change(partition, self.core.config.node_id, hosted.config.min_insync_replicas)?;
        // One whose disk has failed is offline too, and stays so.
        (is_open || change == OfflineChange::Aside).then(|| (change, named(hosted.id, partition)))
    }

    async fn add_changes_of_stuck_cores(&self, verdict: &HealthVerdict, changes: &mut OfflineChanges) {
        let image = self.core.image();
        self.core
            .for_each(image.topics().flat_map(|topic| topic.iter()), |(id, partition)| {
                if self.core.owner(id).is_some_and(|owner| verdict.stuck.contains(&owner)) {
                    let change = Fitness::Unfit.offline_change(partition, self.core.config.node_id, 1);
                    changes.extend(change.map(|change| (change, named(id, partition))));
                }
            })
            .await;
    }

    async fn ask_for(self: &Rc<Self>, changes: &[(OfflineChange, ReplicaAtEpoch)]) {
        let Some(broker_epoch) = self.core.broker_epoch() else { return };
        let taking = |wanted| changes.iter().filter(move |it| it.0 == wanted).map(|it| it.1.clone());
        let request = OfflineReplicasRequest {
            broker_id: self.core.config.node_id,
            broker_epoch,
            stepping_aside: taking(OfflineChange::Aside).collect(),
            coming_back: taking(OfflineChange::Back).collect(),
            ..Default::default()
        };
        let timeout = self.core.config.quorum.request_timeout;
        let Ok(response) = self.cluster.controller.call(request, timeout).await else { return };
        if let aside @ 1.. = response.stepped_aside {
            warn!(
                "{} stepped aside, as this broker cannot take their writes",
                counted(aside as usize, "replica")
            );
        }
        if let back @ 1.. = response.came_back {
            info!("{} that had stepped aside may be in sync again", counted(back as usize, "replica"));
        }
    }
}

fn named(id: PartitionId, partition: &Partition) -> ReplicaAtEpoch {
    ReplicaAtEpoch { topic_id: id.topic, index: id.index, partition_epoch: partition.partition_epoch }
}
