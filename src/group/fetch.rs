//! OffsetFetch. A missing group, topic or offset is no error: it reads as offset -1.

use std::collections::BTreeSet;

use super::Coordinator;
use super::commit::USES_TOPIC_IDS;
use super::offsets::{Offset, Offsets};
use super::operation::FetchOffsets;
use crate::wire::ErrorCode;
use crate::wire::messages::offset_fetch::{
    OffsetFetchRequestTopics, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};

impl Coordinator {
    pub(super) fn fetch(
        &self,
        FetchOffsets { request, version }: FetchOffsets,
    ) -> Vec<OffsetFetchResponseTopics> {
        let none = Offsets::default();
        let offsets = self.groups.get(&request.group_id).map_or(&none, |group| &group.offsets);
        match request.topics {
            Some(topics) => self.fetch_listed(offsets, topics, version),
            None => self.fetch_all(offsets),
        }
    }

    fn fetch_all(&self, offsets: &Offsets) -> Vec<OffsetFetchResponseTopics> {
        let topics = offsets.topics().iter().filter(|topic| topic.exists_in(&self.cx.image));
        topics
            .map(|topic| OffsetFetchResponseTopics {
                name: topic.name.clone(),
                topic_id: topic.id,
                partitions: topic.partitions.iter().map(found).collect(),
            })
            .collect()
    }

    fn fetch_listed(
        &self,
        offsets: &Offsets,
        topics: Vec<OffsetFetchRequestTopics>,
        version: i16,
    ) -> Vec<OffsetFetchResponseTopics> {
        let image = &self.cx.image;
        // Metadata is sent once, however often its partition is listed: four bytes must not buy thousands.
        let mut metadata_sent = BTreeSet::new();
        let fetch_topic = |OffsetFetchRequestTopics { name, topic_id, partition_indexes }| {
            let (topic, if_missing) = match version {
                USES_TOPIC_IDS.. => (image.topic_by_id(topic_id), ErrorCode::UnknownTopicId),
                _ => (image.topic(&name), ErrorCode::None),
            };
            let stored =
                topic.and_then(|topic| offsets.topic(&topic.name).filter(|stored| stored.id == topic.id));
            let partitions = partition_indexes.into_iter().filter_map(|index| {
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

fn found(offset: &Offset) -> OffsetFetchResponsePartitions {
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
