//! Lists groups, finds their coordinators, and fetches and commits their offsets.

use std::collections::BTreeMap;

use super::{Cluster, ClusterError, TopicPartition, by_topic, join_all};
use crate::config::Endpoint;
use crate::wire::messages::find_coordinator::FindCoordinatorRequest;
use crate::wire::messages::list_groups::{ListGroupsRequest, ListedGroup};
use crate::wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use crate::wire::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestTopic};
use crate::wire::{ErrorCode, Request, Str};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OffsetAndMetadata {
    pub offset: i64,
    pub metadata: Str,
}

pub type CommittedOffsets = BTreeMap<TopicPartition, OffsetAndMetadata>;

/// Numbered as on the wire.
#[derive(Debug, Clone, Copy)]
pub enum CoordinatorType {
    Group = 0,
    Transaction = 1,
}

impl Cluster {
    /// The groups of every broker, in order of name.
    pub async fn groups(&self) -> Result<Vec<ListedGroup>, ClusterError> {
        let metadata = self.metadata(&[]).await?;
        let request = ListGroupsRequest::default();
        let mut groups = Vec::new();
        for response in join_all(metadata.brokers.values().map(|broker| self.ask(broker, &request))).await {
            let response = response?;
            ClusterError::check(response.error_code, None, || "list the groups".into())?;
            groups.extend(response.groups);
        }
        groups.sort_by(|a, b| a.group_id.cmp(&b.group_id));
        Ok(groups)
    }

    pub async fn ask_coordinator<R: Request>(
        &self,
        group: &Str,
        request: &R,
    ) -> Result<R::Response, ClusterError> {
        self.ask(&self.find_coordinator(CoordinatorType::Group, group).await?, request).await
    }

    /// `key` is a group's name or a transactional id.
    pub async fn find_coordinator(
        &self,
        key_type: CoordinatorType,
        key: &Str,
    ) -> Result<Endpoint, ClusterError> {
        let request =
            FindCoordinatorRequest { key: key.clone(), key_type: key_type as i8, ..Default::default() };
        let found = self.ask_any(&request).await?;
        ClusterError::check(found.error_code, found.error_message, || {
            format!("find the coordinator of {key:?}")
        })?;
        Ok(Endpoint { host: found.host.into(), port: found.port as u16 })
    }

    pub async fn commits(&self, group: &Str) -> Result<CommittedOffsets, ClusterError> {
        let request = OffsetFetchRequest { group_id: group.clone(), topics: None, ..Default::default() };
        let response = self.ask_coordinator(group, &request).await?;
        let action = || format!("read the commits of {group:?}");
        ClusterError::check(response.error_code, None, action)?;
        let mut commits = CommittedOffsets::new();
        for topic in response.topics {
            for found in topic.partitions {
                ClusterError::check(found.error_code, None, action)?;
                let committed = OffsetAndMetadata {
                    offset: found.committed_offset,
                    metadata: found.metadata.unwrap_or_default(),
                };
                commits.extend(
                    (committed.offset >= 0)
                        .then(|| (TopicPartition::new(&topic.name, found.partition_index), committed)),
                );
            }
        }
        Ok(commits)
    }

    /// Whether an open transaction has a pending offset commit of this group for any of these partitions.
    pub async fn has_pending_commits(
        &self,
        group: &Str,
        topic_partitions: impl Iterator<Item = &TopicPartition>,
    ) -> Result<bool, ClusterError> {
        let topics =
            by_topic(topic_partitions.map(|topic_partition| (topic_partition, topic_partition.index)))
                .map(|(name, partition_indexes)| OffsetFetchRequestTopic { name, partition_indexes });
        let group_id = group.clone();
        let topics = Some(topics.collect());
        let request = OffsetFetchRequest { group_id, topics, require_stable: true, ..Default::default() };
        let response = self.ask_coordinator(group, &request).await?;
        ClusterError::check(response.error_code, None, || format!("read the commits of {group:?}"))?;
        let mut partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(partitions.any(|partition| partition.error_code == ErrorCode::UnstableOffsetCommit))
    }

    /// Commits without a member id or leader epochs. A group that has members refuses with `UNKNOWN_MEMBER_ID`.
    pub async fn commit(&self, group: &Str, commits: &CommittedOffsets) -> Result<(), ClusterError> {
        self.commit_to(&self.find_coordinator(CoordinatorType::Group, group).await?, group, commits).await
    }

    /// Like [`Self::commit`], for a caller that knows the coordinator.
    pub async fn commit_to(
        &self,
        coordinator: &Endpoint,
        group: &Str,
        commits: &CommittedOffsets,
    ) -> Result<(), ClusterError> {
        let partitions = commits.iter().map(|(topic_partition, OffsetAndMetadata { offset, metadata })| {
            let partition_index = topic_partition.index;
            let committed_metadata = Some(metadata.clone());
            (
                topic_partition,
                OffsetCommitRequestPartition {
                    partition_index,
                    committed_offset: *offset,
                    committed_metadata,
                    ..Default::default()
                },
            )
        });
        let topics = by_topic(partitions).map(|(name, partitions)| OffsetCommitRequestTopic {
            name,
            partitions,
            ..Default::default()
        });
        let request =
            OffsetCommitRequest { group_id: group.clone(), topics: topics.collect(), ..Default::default() };
        let response = self.ask(coordinator, &request).await?;
        response.topics.iter().flat_map(|topic| &topic.partitions).try_for_each(|partition| {
            let hint = (partition.error_code == ErrorCode::UnknownMemberId)
                .then(|| "the group has members; stop them first".into());
            ClusterError::check(partition.error_code, hint, || format!("commit for the group {group:?}"))
        })
    }
}
