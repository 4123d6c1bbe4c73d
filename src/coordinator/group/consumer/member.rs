//! One member of a consumer group: its metadata, its target assignment and its current assignment. Kafka's
//! counterpart is `ConsumerGroupMember`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::coordinator::group::record::consumer::{
    CurrentMemberAssignmentValue, MemberMetadata, TargetAssignmentMemberValue, TopicValue,
};
use crate::metadata::PartitionId;
use crate::wire::messages::consumer_group_heartbeat::TopicPartitions;
use crate::wire::{Str, Uuid};

/// The member epochs with which a member joins, leaves, and (if static) leaves temporarily.
pub const JOIN_EPOCH: i32 = 0;
pub const LEAVE_EPOCH: i32 = -1;
pub const STATIC_LEAVE_EPOCH: i32 = -2;

/// Sorted. Shared with the assignor's jobs.
pub type TargetAssignment = Arc<[PartitionId]>;

/// Partitions, each with the epoch at which it was assigned.
pub type PartitionEpochs = BTreeMap<PartitionId, i32>;

#[derive(Debug, Default, PartialEq)]
pub struct ConsumerMember {
    pub metadata: Arc<MemberMetadata>,
    pub target: TargetAssignment,
    pub current: CurrentAssignment,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CurrentAssignment {
    pub epoch: i32,
    /// Still accepted, since the response that carried `epoch` may have been lost.
    pub previous_epoch: i32,
    pub state: MemberState,
    pub assigned: PartitionEpochs,
    /// Partitions pending revocation: no other member gets them until this one reports that it no longer owns
    /// them.
    pub revoking: PartitionEpochs,
}

/// Numbered as in the records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MemberState {
    #[default]
    Stable = 0,
    UnrevokedPartitions = 1,
    /// Other members still own part of this member's target assignment.
    UnreleasedPartitions = 2,
}

impl ConsumerMember {
    pub fn is_classic(&self) -> bool {
        self.metadata.classic.is_some()
    }
}

impl MemberMetadata {
    /// The subscribed pattern. A member unsubscribes by sending an empty one.
    pub(super) fn pattern(&self) -> Option<&Str> {
        self.pattern.as_ref().filter(|pattern| !pattern.is_empty())
    }

    /// Whether the assignor would treat the two alike.
    pub(super) fn has_same_subscription(&self, other: &Self) -> bool {
        self.topics == other.topics && self.pattern() == other.pattern() && self.assignor == other.assignor
    }
}

impl CurrentAssignment {
    pub fn partitions(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    /// The epoch at which a partition that the member still holds was assigned.
    pub fn owned_since(&self, partition: &PartitionId) -> Option<i32> {
        self.assigned.get(partition).or(self.revoking.get(partition)).copied()
    }

    pub fn to_value(&self) -> CurrentMemberAssignmentValue {
        CurrentMemberAssignmentValue {
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            state: self.state as i8,
            assigned: epochs_to_value(&self.assigned),
            revoking: epochs_to_value(&self.revoking),
        }
    }

    pub fn from_value(value: &CurrentMemberAssignmentValue) -> Self {
        Self {
            epoch: value.epoch,
            previous_epoch: value.previous_epoch,
            state: match value.state {
                0 => MemberState::Stable,
                1 => MemberState::UnrevokedPartitions,
                _ => MemberState::UnreleasedPartitions,
            },
            assigned: epochs_from_value(&value.assigned, value.epoch),
            revoking: epochs_from_value(&value.revoking, value.epoch),
        }
    }
}

pub fn target_to_value(target: &[PartitionId]) -> TargetAssignmentMemberValue {
    let topics = by_topic(target).into_iter().map(|TopicPartitions { topic_id, partitions }| TopicValue {
        topic_id,
        partitions,
        epochs: None,
    });
    TargetAssignmentMemberValue { topics: topics.collect() }
}

pub fn target_from_value(value: &TargetAssignmentMemberValue) -> TargetAssignment {
    let mut target: Vec<_> =
        value.topics.iter().flat_map(|topic| ids(topic.topic_id, &topic.partitions)).collect();
    target.sort_unstable();
    target.into()
}

/// Sorted partitions, as the protocol lists them.
pub fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a PartitionId>) -> Vec<TopicPartitions> {
    let mut topics = Vec::<TopicPartitions>::new();
    for partition in partitions {
        match topics.last_mut() {
            Some(last) if last.topic_id == partition.topic => last.partitions.push(partition.index),
            _ => {
                topics.push(TopicPartitions { topic_id: partition.topic, partitions: vec![partition.index] })
            }
        }
    }
    topics
}

/// The inverse of [`by_topic`].
pub fn each_of(topics: &[TopicPartitions]) -> impl Iterator<Item = PartitionId> {
    topics.iter().flat_map(|topic| ids(topic.topic_id, &topic.partitions))
}

fn ids(topic: Uuid, indexes: &[i32]) -> impl Iterator<Item = PartitionId> {
    indexes.iter().map(move |&index| PartitionId { topic, index })
}

fn epochs_to_value(held: &PartitionEpochs) -> Vec<TopicValue> {
    let mut epochs = held.values().copied();
    let topics = by_topic(held.keys()).into_iter().map(|TopicPartitions { topic_id, partitions }| {
        TopicValue { topic_id, epochs: Some(epochs.by_ref().take(partitions.len()).collect()), partitions }
    });
    topics.collect()
}

fn epochs_from_value(topics: &[TopicValue], member_epoch: i32) -> PartitionEpochs {
    let held = topics.iter().flat_map(|topic| {
        let epochs = topic.epochs.iter().flatten().copied().chain(std::iter::repeat(member_epoch.max(0)));
        ids(topic.topic_id, &topic.partitions).zip(epochs)
    });
    held.collect()
}
