//! DescribeTopicPartitions (KIP-966): topics in order of name, a page of partitions at a time.

use std::collections::BTreeSet;

use crate::api::RequestContext;
use crate::api::common::authorization::{Describe, Resource, take_denied};
use crate::api::common::topics::{PartitionAvailability, missing_topic_error};
use crate::metadata::{Image, NO_LEADER, Partition, PartitionId, is_internal};
use crate::shard::Stopped;
use crate::wire::messages::describe_topic_partitions::{
    Cursor, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition as ResponsePartition,
    DescribeTopicPartitionsResponseTopic as ResponseTopic,
};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: DescribeTopicPartitionsRequest,
) -> Result<DescribeTopicPartitionsResponse, Stopped> {
    let names: BTreeSet<_> = request.topics.iter().map(|topic| &topic.name).collect();
    let is_valid = |cursor: &Cursor| {
        cursor.partition_index >= 0 && (names.is_empty() || names.contains(&cursor.topic_name))
    };
    if !request.cursor.as_ref().is_none_or(is_valid) {
        let topics = request.topics.into_iter().map(|topic| ResponseTopic {
            error_code: ErrorCode::InvalidRequest,
            name: Some(topic.name),
            ..Default::default()
        });
        return Ok(DescribeTopicPartitionsResponse { topics: topics.collect(), ..Default::default() });
    }

    let image = context.shard.core.image();
    let from = request.cursor.unwrap_or_default();
    let limit = (request.response_partition_limit.max(1) as usize)
        .min(context.shard.core.config.network.max_request_partition_size_limit);
    if names.is_empty() {
        let names = image.topics_from(&from.topic_name).map(|topic| &topic.name);
        return Ok(page(
            context,
            &image,
            names.filter(|name| context.may(Describe, Resource::Topic(name))),
            &from,
            limit,
        ));
    }
    let mut names: Vec<_> = names.into_iter().filter(|&name| *name >= from.topic_name).collect();
    let denied = take_denied(&mut names, |&name| {
        let error_code = context.authorize(Describe, Resource::Topic(name)).err()?;
        Some(ResponseTopic { error_code, name: Some(name.clone()), ..Default::default() })
    });
    let mut response = page(context, &image, names.into_iter(), &from, limit);
    response.topics.extend(denied);
    Ok(response)
}

fn page<'a>(
    context: &RequestContext,
    image: &Image,
    names: impl Iterator<Item = &'a Str>,
    from: &Cursor,
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    for name in names {
        let cursor_at = |index| Some(Cursor { topic_name: name.clone(), partition_index: index as i32 });
        if room == 0 {
            response.next_cursor = cursor_at(0);
            break;
        }
        let entry = ResponseTopic {
            name: Some(name.clone()),
            is_internal: is_internal(name),
            topic_authorized_operations: context.authorized_operations(Resource::Topic(name)),
            ..Default::default()
        };
        let Some(topic) = image.topic(name) else {
            response.topics.push(ResponseTopic { error_code: missing_topic_error(name), ..entry });
            continue;
        };
        let first = if *name == from.topic_name { from.partition_index as usize } else { 0 };
        let partitions: Vec<_> = topic
            .iter()
            .skip(first)
            .take(room)
            .map(|(id, partition)| describe(context, image, id, partition))
            .collect();
        let end = first + partitions.len();
        room -= partitions.len();
        response.topics.push(ResponseTopic { topic_id: topic.id, partitions, ..entry });
        if end < topic.partitions.len() {
            response.next_cursor = cursor_at(end);
            break;
        }
    }
    response
}

fn describe(
    context: &RequestContext,
    image: &Image,
    id: PartitionId,
    partition: &Partition,
) -> ResponsePartition {
    let PartitionAvailability { leader, offline_replicas } =
        PartitionAvailability::new(image, &context.listener, partition);
    ResponsePartition {
        error_code: ErrorCode::None,
        partition_index: id.index,
        leader_id: leader.unwrap_or(NO_LEADER),
        leader_epoch: partition.leader_epoch,
        replica_nodes: partition.replicas.to_vec(),
        isr_nodes: partition.isr.to_vec(),
        eligible_leader_replicas: Some(partition.eligible.to_vec()),
        last_known_elr: Some(partition.last_leader.into_iter().collect()),
        offline_replicas,
    }
}
