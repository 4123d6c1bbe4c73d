//! OffsetFetch: the committed offsets of one group or, from version 8, several.

use std::collections::BTreeMap;

use crate::api::RequestContext;
use crate::api::common::authorization::{Describe, Resource, take_denied};
use crate::coordinator::group::FetchOffsets;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponse, OffsetFetchResponseGroup, OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions, OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};

/// Before this version a group's error is repeated in each partition.
const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_BATCHED_VERSION: i16 = 8;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;
/// How often one request may name a group. Each mention takes a few bytes, and can ask for all of the group's
/// offsets.
const MAX_MENTIONS: usize = 4;

pub async fn handle(
    context: &RequestContext,
    request: OffsetFetchRequest,
) -> Result<OffsetFetchResponse, Stopped> {
    if context.version < FIRST_BATCHED_VERSION {
        return fetch_one(context, request).await;
    }
    let mut mentions = BTreeMap::<_, usize>::new();
    let mut groups = Vec::new();
    for group in request.groups {
        let group_id = group.group_id.clone();
        let outcome = match mentions.entry(group_id.clone()).and_modify(|count| *count += 1).or_insert(1) {
            ..=MAX_MENTIONS => fetch(context, group, request.require_stable).await?,
            _ => Err(ErrorCode::InvalidRequest),
        };
        groups.push(match outcome {
            Ok(topics) => OffsetFetchResponseGroup { group_id, topics, error_code: ErrorCode::None },
            Err(error_code) => OffsetFetchResponseGroup { group_id, topics: Vec::new(), error_code },
        });
    }
    Ok(OffsetFetchResponse { groups, ..Default::default() })
}

async fn fetch_one(
    context: &RequestContext,
    request: OffsetFetchRequest,
) -> Result<OffsetFetchResponse, Stopped> {
    let OffsetFetchRequest { group_id, topics, require_stable, .. } = request;
    let request = OffsetFetchRequestGroup {
        group_id,
        topics: topics.as_ref().map(|topics| topics.iter().map(batched_form).collect()),
        ..Default::default()
    };
    let mut response = OffsetFetchResponse::default();
    match fetch(context, request, require_stable).await? {
        Ok(found) => response.topics = found.into_iter().map(single_form).collect(),
        Err(error) if context.version >= FIRST_VERSION_WITH_GROUP_ERROR => response.error_code = error,
        Err(error) => {
            response.topics = topics.into_iter().flatten().map(|topic| refuse(topic, error)).collect()
        }
    }
    Ok(response)
}

async fn fetch(
    context: &RequestContext,
    mut request: OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<Result<Vec<OffsetFetchResponseTopics>, ErrorCode>, Stopped> {
    let group_id = request.group_id.clone();
    if let Err(error_code) = context.authorize(Describe, Resource::Group(&group_id)) {
        return Ok(Err(error_code));
    }
    let denied = request.topics.as_mut().map(|topics| take_denied(topics, |topic| deny(context, topic)));
    let fetch = FetchOffsets { request, version: context.version, require_stable };
    Ok(context.shard.coordinators.ask_group(&group_id, fetch).await?.flatten().map(|mut topics| {
        match denied {
            Some(denied) => topics.extend(denied),
            None => topics.retain(|topic| context.may(Describe, Resource::Topic(&topic.name))),
        }
        topics
    }))
}

fn deny(context: &RequestContext, topic: &OffsetFetchRequestTopics) -> Option<OffsetFetchResponseTopics> {
    let id = (context.version >= FIRST_VERSION_WITH_TOPIC_IDS).then_some(topic.topic_id);
    let error_code = context.authorize_topic(Describe, &topic.name, id).err()?;
    let partitions = topic.partition_indexes.iter().map(|&partition_index| OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: -1,
        error_code,
        ..Default::default()
    });
    Some(OffsetFetchResponseTopics {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    })
}

fn batched_form(topic: &OffsetFetchRequestTopic) -> OffsetFetchRequestTopics {
    let OffsetFetchRequestTopic { name, partition_indexes } = topic.clone();
    OffsetFetchRequestTopics { name, partition_indexes, ..Default::default() }
}

fn single_form(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| OffsetFetchResponsePartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        metadata: partition.metadata,
        error_code: partition.error_code,
    });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}

fn refuse(topic: OffsetFetchRequestTopic, error_code: ErrorCode) -> OffsetFetchResponseTopic {
    let partitions =
        topic.partition_indexes.into_iter().map(|partition_index| OffsetFetchResponsePartition {
            partition_index,
            committed_offset: -1,
            error_code,
            ..Default::default()
        });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}
