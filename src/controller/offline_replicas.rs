//! OfflineReplicas: a running broker takes replicas that it cannot serve out of the ISR, permanently or for a
//! while.
//!
//! Kafka's nearest counterpart is its handling of failed log directories (KIP-858).

use super::decision::{ApiError, Command, Decision};
use super::partition_change_builder::{DataLoss, PartitionChangeBuilder};
use super::registration::check_broker_epoch;
use crate::metadata::BrokerId;
use crate::wire::messages::offline_replicas::{
    OfflineReplicasRequest, OfflineReplicasResponse, ReplicaAtEpoch,
};

/// Partitions that have since been deleted or reassigned are ignored.
impl Command for OfflineReplicasRequest {
    type Reply = OfflineReplicasResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        if let Err(error_code) = check_broker_epoch(decision.image(), self.broker_id, self.broker_epoch) {
            return Ok(Self::Reply { error_code, ..Default::default() });
        }
        let (stepped_aside, came_back) = decision.change_partitions(|changes, image| {
            for named in &self.topics {
                let Some(topic) = image.topic_by_id(named.topic_id) else { continue };
                for &index in &named.partitions {
                    changes.edit(topic, index, |builder| take_offline(builder, &self));
                }
            }
            let mut count =
                |replicas: &[ReplicaAtEpoch], step: fn(&mut PartitionChangeBuilder<'_>, BrokerId, i32)| {
                    let changed = replicas.iter().filter(|replica| {
                        let step = |builder: &mut PartitionChangeBuilder<'_>| {
                            step(builder, self.broker_id, replica.partition_epoch)
                        };
                        image
                            .topic_by_id(replica.topic_id)
                            .is_some_and(|topic| changes.edit(topic, replica.index, step))
                    });
                    changed.count() as i32
                };
            (count(&self.stepping_aside, step_aside), count(&self.coming_back, come_back))
        });
        let metadata_index = decision.last_index() as i64;
        Ok(Self::Reply { metadata_index, stepped_aside, came_back, ..Default::default() })
    }
}

fn take_offline(builder: &mut PartitionChangeBuilder<'_>, request: &OfflineReplicasRequest) {
    let id = request.broker_id;
    if request.is_rebuilding {
        // Otherwise a fetch sent before the replica truncates its log could put it back in the ISR.
        if builder.next.has_leader() && builder.next.replicas.contains(&id) {
            builder.bump_leader_epoch();
        }
        builder.remove_from_isr(id, DataLoss::Everything);
    } else if builder.next.replicas.contains(&id) {
        builder.remove_from_isr(id, DataLoss::Tail);
        builder.next.offline = builder.next.offline.with(&[id]);
        // Fences any earlier request from this replica to come back.
        builder.bump_partition_epoch();
    }
}

/// Takes a replica offline for a while. A leader with no successor stays, to serve what it can. The partition
/// epoch is ignored: an unhealthy broker may be behind on the metadata, and one that has recovered will ask
/// to come back.
fn step_aside(builder: &mut PartitionChangeBuilder<'_>, id: BrokerId, _partition_epoch: i32) {
    let can_be_spared =
        builder.next.leader != id || builder.next.has_other_in_sync(id) || builder.has_eligible_candidate();
    if builder.next.replicas.contains(&id) && can_be_spared {
        builder.remove_from_isr(id, DataLoss::Nothing);
        builder.next.offline = builder.next.offline.with(&[id]);
    }
}

/// A late request must not undo the report of a disk that has failed since.
fn come_back(builder: &mut PartitionChangeBuilder<'_>, id: BrokerId, partition_epoch: i32) {
    if builder.next.partition_epoch == partition_epoch {
        builder.next.offline = builder.next.offline.without(&[id]);
    }
}

impl From<ApiError> for OfflineReplicasResponse {
    fn from(error: ApiError) -> Self {
        Self { error_code: error.code, ..Default::default() }
    }
}
