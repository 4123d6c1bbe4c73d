//! AlterPartition: validates and applies the ISR changes that leaders propose. Where several things are
//! wrong, the error is the one that Kafka gives.
//!
//! Kafka's counterpart is `ReplicationControlManager.alterPartition` (KIP-497, with the broker epochs of
//! KIP-903).

use super::decision::{ApiError, Command, Decision};
use super::partition_changes::PartitionChanges;
use super::registration::check_broker_epoch;
use crate::metadata::{BrokerId, Image, Partition, Replicas};
use crate::wire::messages::alter_partition::{
    AlterPartitionRequest, AlterPartitionResponse, BrokerState, PartitionData, PartitionResult, RECOVERED,
    RECOVERING, TopicData, TopicResult,
};
use crate::wire::{ErrorCode, Uuid};

const ANY_EPOCH: i64 = -1;

impl Command for AlterPartitionRequest {
    type Reply = AlterPartitionResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        if let Err(error_code) = check_broker_epoch(decision.image(), self.broker_id, self.broker_epoch) {
            return Ok(Self::Reply { error_code, ..Default::default() });
        }
        let topics = decision.change_partitions(|changes, image| {
            let answer = |&TopicData { topic_id, ref partitions }: &TopicData| {
                let answer = |proposal: &PartitionData| PartitionResult {
                    partition_index: proposal.partition_index,
                    ..alter_isr(changes, image, self.broker_id, topic_id, proposal)
                        .unwrap_or_else(|error_code| PartitionResult { error_code, ..Default::default() })
                };
                TopicResult { topic_id, partitions: partitions.iter().map(answer).collect() }
            };
            self.topics.iter().map(answer).collect()
        });
        Ok(Self::Reply { topics, ..Default::default() })
    }
}

impl From<ApiError> for AlterPartitionResponse {
    fn from(error: ApiError) -> Self {
        Self { error_code: error.code, ..Default::default() }
    }
}

fn alter_isr(
    changes: &mut PartitionChanges,
    image: &Image,
    sender: BrokerId,
    topic_id: Uuid,
    proposal: &PartitionData,
) -> Result<PartitionResult, ErrorCode> {
    let index = proposal.partition_index;
    let topic = image.topic_by_id(topic_id).ok_or(ErrorCode::UnknownTopicId)?;
    let partition = changes.partition(topic, index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    check_epochs(partition, sender, proposal)?;
    let isr = check_isr(partition, proposal)?;
    let is_accepted =
        proposal.new_isr_with_epochs.iter().all(|member| may_be_in_sync(image, partition, member));

    changes.edit(topic, index, |builder| {
        // Bumped even on a rejection: the leader then drops its proposal, so a delayed copy must never
        // succeed.
        builder.bump_partition_epoch();
        if is_accepted {
            builder.set_isr(isr);
            builder.next.is_recovering = proposal.leader_recovery_state == RECOVERING;
        }
    });
    match changes.partition(topic, index) {
        _ if !is_accepted => Err(ErrorCode::IneligibleReplica),
        Some(partition) if partition.leader == sender => Ok(describe(partition)),
        // The change completed a reassignment that removed the sender.
        _ => Err(ErrorCode::NewLeaderElected),
    }
}

fn check_epochs(partition: &Partition, sender: BrokerId, proposal: &PartitionData) -> Result<(), ErrorCode> {
    if proposal.leader_epoch > partition.leader_epoch || proposal.partition_epoch > partition.partition_epoch
    {
        // The sender has heard from a later controller.
        Err(ErrorCode::NotController)
    } else if proposal.leader_epoch < partition.leader_epoch {
        Err(ErrorCode::FencedLeaderEpoch)
    } else if sender != partition.leader {
        Err(ErrorCode::InvalidRequest)
    } else if proposal.partition_epoch < partition.partition_epoch {
        Err(ErrorCode::InvalidUpdateVersion)
    } else {
        Ok(())
    }
}

/// Returns the proposed ISR if it is well formed.
fn check_isr(partition: &Partition, proposal: &PartitionData) -> Result<Replicas, ErrorCode> {
    let isr: Replicas = proposal.new_isr_with_epochs.iter().map(|member| member.broker_id).collect();
    let are_distinct_replicas = partition.replicas.only(|id| isr.contains(&id)).len() == isr.len();
    let fits_recovery = match proposal.leader_recovery_state {
        RECOVERED => true,
        RECOVERING => partition.is_recovering && isr.len() == 1,
        _ => false,
    };
    let is_valid = are_distinct_replicas && isr.contains(&partition.leader) && fits_recovery;
    is_valid.then_some(isr).ok_or(ErrorCode::InvalidRequest)
}

/// The proposal names the broker epoch in which the leader saw the replica catch up. A later incarnation may
/// have an empty disk.
fn may_be_in_sync(image: &Image, partition: &Partition, member: &BrokerState) -> bool {
    image.broker(member.broker_id).is_some_and(|broker| {
        broker.is_usable()
            && [ANY_EPOCH, broker.epoch].contains(&member.broker_epoch)
            && !partition.offline.contains(&broker.id)
    })
}

fn describe(partition: &Partition) -> PartitionResult {
    PartitionResult {
        leader_id: partition.leader,
        leader_epoch: partition.leader_epoch,
        isr: partition.isr.to_vec(),
        leader_recovery_state: if partition.is_recovering { RECOVERING } else { RECOVERED },
        partition_epoch: partition.partition_epoch,
        ..Default::default()
    }
}
