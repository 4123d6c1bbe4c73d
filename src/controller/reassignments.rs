//! Starts, cancels and lists partition reassignments (KIP-455). A reassignment completes by itself, when the
//! ISR allows.
//!
//! Kafka's counterparts are `PartitionReassignmentReplicas` and `PartitionReassignmentRevert`.

use std::collections::BTreeSet;

use super::decision::{ApiError, Command, Decision};
use super::partition_change_builder::PartitionChangeBuilder;
use super::partition_changes::PartitionChanges;
use super::placement::check_brokers;
use crate::metadata::{BrokerId, Image, Partition, PartitionId, Replicas, Topic};
use crate::wire::ErrorCode;
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignablePartitionResponse,
    ReassignableTopic, ReassignableTopicResponse,
};
use crate::wire::messages::list_partition_reassignments::{
    ListPartitionReassignmentsRequest, OngoingPartitionReassignment, OngoingTopicReassignment,
};

/// A new replica is in two of its partition's lists.
const BYTES_PER_REPLICA: usize = 2 * size_of::<BrokerId>();

impl Command for AlterPartitionReassignmentsRequest {
    type Reply = Vec<ReassignableTopicResponse>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        decision.check_item_count(self.topics.iter().map(|topic| topic.partitions.len()).sum())?;
        let may_resize = self.allow_replication_factor_change;
        let spare_bytes = &mut decision.spare_bytes();
        Ok(decision.change_partitions(|changes, image| {
            let answer = |ReassignableTopic { name, partitions }| {
                let topic = image.topic(&name).ok_or_else(ApiError::unknown_topic);
                let answer = |ReassignablePartition { partition_index, replicas }| {
                    let outcome = topic.clone().and_then(|topic| match replicas {
                        Some(target) => {
                            start(changes, image, topic, partition_index, &target, may_resize, spare_bytes)
                        }
                        None => cancel(changes, topic, partition_index),
                    });
                    let (error_code, error_message) = ApiError::status(&outcome);
                    ReassignablePartitionResponse { partition_index, error_code, error_message }
                };
                ReassignableTopicResponse { partitions: partitions.into_iter().map(answer).collect(), name }
            };
            self.topics.into_iter().map(answer).collect()
        }))
    }
}

fn start(
    changes: &mut PartitionChanges,
    image: &Image,
    topic: &Topic,
    index: i32,
    target: &[BrokerId],
    may_resize: bool,
    spare_bytes: &mut usize,
) -> Result<(), ApiError> {
    let factor =
        changes.partition(topic, index).ok_or_else(ApiError::unknown_partition)?.replication_factor();
    check_brokers(image, index, target)?;
    if !may_resize && target.len() != factor {
        let message = format!("The replication factor would change from {factor} to {}.", target.len());
        return Err(ApiError::new(ErrorCode::InvalidReplicationFactor, message));
    }
    // A reassignment that keeps the replication factor is not charged: it takes space only while it lasts,
    // and may be replacing a dead broker.
    let growth = BYTES_PER_REPLICA * target.len().saturating_sub(factor);
    *spare_bytes = spare_bytes.checked_sub(growth).ok_or(ApiError::metadata_is_full())?;
    changes.edit(topic, index, |builder| set_target_replicas(builder, target.into()));
    Ok(())
}

/// Starts a reassignment to `target`, replacing any in progress. Replicas that only the old one was adding
/// are removed at once, unless they may be needed for their records.
pub(super) fn set_target_replicas(builder: &mut PartitionChangeBuilder<'_>, target: Replicas) {
    let unused = builder.next.adding.without(&target).without(&needed_for_records(&builder.next));
    builder.remove_replicas(&unused);

    let next = &mut builder.next;
    next.adding = target.without(&next.replicas.without(&next.adding));
    next.removing = next.replicas.without(&target);
    next.replicas = target.with(&next.removing);
}

fn cancel(changes: &mut PartitionChanges, topic: &Topic, index: i32) -> Result<(), ApiError> {
    let partition = changes.partition(topic, index).ok_or_else(ApiError::unknown_partition)?;
    if !partition.is_reassigning() {
        return Err(ApiError::constant(
            ErrorCode::NoReassignmentInProgress,
            "The partition is not being moved.",
        ));
    }
    if depends_on_adding_replicas(partition) && !changes.policy(topic).allows_unclean {
        let message =
            "None of the old replicas is in sync, so going back needs unclean.leader.election.enable.";
        return Err(ApiError::constant(ErrorCode::InvalidReplicaAssignment, message));
    }
    changes.edit(topic, index, |builder| {
        builder.remove_replicas(&builder.next.adding.clone());
        builder.next.removing = Replicas::default();
    });
    Ok(())
}

/// The replicas that are known to hold every committed record or, if none is, all that may hold one.
fn needed_for_records(partition: &Partition) -> Replicas {
    let complete = partition.isr.with(&partition.eligible);
    if complete.is_empty() { partition.replicas.clone() } else { complete }
}

/// Whether records could be lost, or the partition left without a leader, if the new replicas went.
fn depends_on_adding_replicas(partition: &Partition) -> bool {
    let claims = [&partition.isr, &partition.eligible].into_iter().find(|ids| !ids.is_empty());
    claims.map_or(!partition.adding.is_empty(), |ids| ids.iter().all(|id| partition.adding.contains(id)))
}

/// Listing is a command so that it sees every change that has been acknowledged. Unknown partitions are left
/// out.
impl Command for ListPartitionReassignmentsRequest {
    type Reply = Vec<OngoingTopicReassignment>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        decision.check_item_count(
            self.topics.iter().flatten().map(|topic| topic.partition_indexes.len()).sum(),
        )?;
        let image = decision.image();
        let wanted: Option<BTreeSet<_>> = self.topics.map(|topics| {
            let named = topics
                .iter()
                .flat_map(|topic| topic.partition_indexes.iter().map(|&index| (&topic.name, index)));
            named.filter_map(|(name, index)| image.partition_id(name, index)).collect()
        });
        let is_wanted = |id| wanted.as_ref().is_none_or(|wanted| wanted.contains(&id));
        let ongoing = image.topics().map(|topic| {
            let moving = topic.iter().filter(|&(id, partition)| partition.is_reassigning() && is_wanted(id));
            OngoingTopicReassignment { name: topic.name.clone(), partitions: moving.map(describe).collect() }
        });
        Ok(ongoing.filter(|topic| !topic.partitions.is_empty()).collect())
    }
}

fn describe((id, partition): (PartitionId, &Partition)) -> OngoingPartitionReassignment {
    OngoingPartitionReassignment {
        partition_index: id.index,
        replicas: partition.replicas.to_vec(),
        adding_replicas: partition.adding.to_vec(),
        removing_replicas: partition.removing.to_vec(),
    }
}
