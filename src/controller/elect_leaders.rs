//! Elections that no failure forces: ElectLeaders (KIP-183, KIP-460), and those that the controller starts
//! itself.
//!
//! Kafka's counterparts are in `ReplicationControlManager`.

use super::decision::{ApiError, Command, Decision};
use super::partition_changes::PartitionChanges;
use crate::metadata::{Image, Partition, Topic};
use crate::wire::ErrorCode;
use crate::wire::messages::elect_leaders::{
    ElectLeadersRequest, PREFERRED, PartitionResult, ReplicaElectionResult, TopicPartitions, UNCLEAN,
};

#[derive(Clone, Copy)]
enum ElectionType {
    Preferred,
    Unclean,
}

impl Command for ElectLeadersRequest {
    type Reply = Vec<ReplicaElectionResult>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        let election = match self.election_type {
            PREFERRED => ElectionType::Preferred,
            UNCLEAN => ElectionType::Unclean,
            other => {
                return Err(ApiError::new(
                    ErrorCode::InvalidRequest,
                    format!("{other} is not a type of election."),
                ));
            }
        };
        let wanted = self.topic_partitions.unwrap_or_else(|| election.all_needed(decision.image()));
        decision.check_item_count(wanted.iter().map(|topic| topic.partitions.len()).sum())?;
        Ok(decision.change_partitions(|changes, image| {
            let answer = |TopicPartitions { topic: name, partitions }| {
                let topic = image.topic(&name).ok_or_else(ApiError::unknown_topic);
                let answer = |partition_id| {
                    let outcome =
                        topic.clone().and_then(|topic| election.elect(changes, topic, partition_id));
                    let (error_code, error_message) = ApiError::status(&outcome);
                    PartitionResult { partition_id, error_code, error_message }
                };
                ReplicaElectionResult {
                    partition_result: partitions.into_iter().map(answer).collect(),
                    topic: name,
                }
            };
            wanted.into_iter().map(answer).collect()
        }))
    }
}

impl ElectionType {
    fn is_needed(self, partition: &Partition) -> bool {
        match self {
            Self::Preferred => !partition.has_preferred_leader(),
            Self::Unclean => !partition.has_leader(),
        }
    }

    fn all_needed(self, image: &Image) -> Vec<TopicPartitions> {
        let needed = |topic: &Topic| TopicPartitions {
            topic: topic.name.clone(),
            partitions: topic.iter().filter(|(_, it)| self.is_needed(it)).map(|(id, _)| id.index).collect(),
        };
        image.topics().map(|topic| needed(topic)).collect()
    }

    fn elect(self, changes: &mut PartitionChanges, topic: &Topic, index: i32) -> Result<(), ApiError> {
        if !self.is_needed(changes.partition(topic, index).ok_or_else(ApiError::unknown_partition)?) {
            return Err(ApiError::constant(ErrorCode::ElectionNotNeeded, "No election is needed."));
        }
        changes.edit(topic, index, |builder| match self {
            Self::Preferred => builder.elect_preferred(),
            Self::Unclean => builder.elect_uncleanly(),
        });
        if changes.partition(topic, index).is_some_and(|partition| !self.is_needed(partition)) {
            return Ok(());
        }
        let (code, message) = match self {
            Self::Preferred => (ErrorCode::PreferredLeaderNotAvailable, "The first replica is not in sync."),
            Self::Unclean => (ErrorCode::EligibleLeadersNotAvailable, "No replica is running."),
        };
        Err(ApiError::constant(code, message))
    }
}

/// Elects each partition's preferred replica, where it is in the ISR (`auto.leader.rebalance.enable`).
#[derive(Debug, Clone, Copy)]
pub struct RestorePreferredLeaders;

impl Command for RestorePreferredLeaders {
    type Reply = ();

    fn decide(self, decision: &mut Decision<'_>) -> Result<(), ApiError> {
        decision.change_partitions(|changes, _| {
            changes
                .edit_each(|partition| !partition.has_preferred_leader(), |builder| builder.elect_preferred())
        });
        Ok(())
    }
}

/// Retries the election of every partition that has no leader. A newly active controller runs this, because
/// its static configuration may allow unclean elections that its predecessor's did not.
#[derive(Debug, Clone, Copy)]
pub struct ElectMissingLeaders;

impl Command for ElectMissingLeaders {
    type Reply = ();

    fn decide(self, decision: &mut Decision<'_>) -> Result<(), ApiError> {
        decision.change_partitions(|changes, _| changes.elect_missing_leaders());
        Ok(())
    }
}
