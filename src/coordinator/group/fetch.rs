//! OffsetFetch. A missing group, topic or offset is no error: it reads as offset -1.
//!
//! Kafka's counterpart is `OffsetMetadataManager.fetchOffsets`. `require_stable` is from KIP-447.

use std::collections::BTreeSet;

use super::commit::USES_TOPIC_IDS;
use super::offsets::{OffsetAndMetadata, TopicOffsets};
use super::operation::FetchOffsets;
use super::record::{OffsetCommitKey, Record};
use super::{Group, GroupCoordinator, GroupKind};
use crate::coordinator::StateMachine;
use crate::wire::messages::offset_fetch::{
    OffsetFetchRequestTopics, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};
use crate::wire::{ErrorCode, Str};

/// Says whether a partition's offset is to be withheld.
type Unstable<'a> = &'a dyn Fn(&Str, i32) -> bool;

impl GroupCoordinator {
    pub(super) fn fetch(&mut self, fetch: FetchOffsets) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
        let FetchOffsets { request, version, require_stable } = fetch;
        // A coordinator that is cut off cannot tell that it has been replaced, and would return stale
        // offsets. A consumer that rewound to those after an abort would process committed records again.
        if require_stable && self.could_be_replaced(&request.group_id) {
            let filler = OffsetCommitKey { group: Str::default(), topic: Str::default(), partition: -1 };
            self.cx.output.confirm_leadership(&Record::Offset(filler, None));
        }
        let none = Group::default();
        let group = self.groups.get(&request.group_id).unwrap_or(&none);
        if let GroupKind::Consumer(members) = &group.kind {
            members.validate_offset_fetch(&request)?;
        }
        let is_unstable = |topic: &Str, partition| require_stable && group.pending.holds(topic, partition);
        Ok(match request.topics {
            Some(topics) => self.fetch_listed(group, &is_unstable, topics, version),
            None => self.fetch_all(group, &is_unstable),
        })
    }

    fn could_be_replaced(&self, group_id: &str) -> bool {
        let image = &self.cx.image;
        let partition = Self::partition_of(image, group_id).and_then(|id| image.partition(id));
        partition.is_some_and(|partition| partition.replicas.len() > 1)
    }

    fn fetch_all(&self, group: &Group, is_unstable: Unstable) -> Vec<OffsetFetchResponseTopics> {
        let topics = group.offsets.topics().iter().filter(|topic| topic.exists_in(&self.cx.image));
        let fetch_topic = |topic: &TopicOffsets| {
            let partitions =
                topic.partitions.iter().map(|offset| match is_unstable(&topic.name, offset.partition) {
                    true => no_offset(offset.partition, ErrorCode::UnstableOffsetCommit),
                    false => found(offset),
                });
            OffsetFetchResponseTopics {
                name: topic.name.clone(),
                topic_id: topic.id,
                partitions: partitions.collect(),
            }
        };
        topics.map(fetch_topic).collect()
    }

    fn fetch_listed(
        &self,
        Group { offsets, .. }: &Group,
        is_unstable: Unstable,
        topics: Vec<OffsetFetchRequestTopics>,
        version: i16,
    ) -> Vec<OffsetFetchResponseTopics> {
        let image = &self.cx.image;
        // An offset with metadata is sent once, however often its partition is listed. Otherwise each four
        // bytes of request could cost thousands in the response.
        let mut metadata_sent = BTreeSet::new();
        let fetch_topic = |OffsetFetchRequestTopics { name, topic_id, partition_indexes }| {
            let (topic, if_missing) = match version {
                USES_TOPIC_IDS.. => (image.topic_by_id(topic_id), ErrorCode::UnknownTopicId),
                _ => (image.topic(&name), ErrorCode::None),
            };
            let stored =
                topic.and_then(|topic| offsets.topic(&topic.name).filter(|stored| stored.id == topic.id));
            let partitions = partition_indexes.into_iter().filter_map(|index| {
                if topic.is_some_and(|topic| is_unstable(&topic.name, index)) {
                    return Some(no_offset(index, ErrorCode::UnstableOffsetCommit));
                }
                match stored.and_then(|stored| Some((stored.id, stored.get(index)?))) {
                    Some((id, offset)) => (offset.metadata().is_empty() || metadata_sent.insert((id, index)))
                        .then(|| found(offset)),
                    None => Some(no_offset(index, topic.map_or(if_missing, |_| ErrorCode::None))),
                }
            });
            OffsetFetchResponseTopics { partitions: partitions.collect(), name, topic_id }
        };
        topics.into_iter().map(fetch_topic).collect()
    }
}

fn found(offset: &OffsetAndMetadata) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index: offset.partition,
        committed_offset: offset.offset,
        committed_leader_epoch: offset.leader_epoch,
        metadata: Some(offset.metadata()),
        error_code: ErrorCode::None,
    }
}

fn no_offset(partition_index: i32, error_code: ErrorCode) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions { partition_index, committed_offset: -1, error_code, ..Default::default() }
}
