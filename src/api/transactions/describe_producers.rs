//! DescribeProducers (KIP-664): the producers that are active on a partition. Any replica answers.

use std::collections::BTreeSet;

use crate::api::RequestContext;
use crate::api::common::authorization::{Read, Resource};
use crate::controller::check_topic_name;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::describe_producers::{
    DescribeProducersRequest, DescribeProducersResponse, PartitionResponse, TopicResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: DescribeProducersRequest,
) -> Result<DescribeProducersResponse, Stopped> {
    let image = context.shard.core.image();
    let mut seen = BTreeSet::new();
    let named = request
        .topics
        .iter()
        .flat_map(|topic| topic.partition_indexes.iter().map(|&index| (&topic.name, index)));
    let partitions = named.map(|(topic, index)| {
        check_topic_name(topic).map_err(|_| ErrorCode::InvalidTopicException)?;
        context.authorize(Read, Resource::Topic(topic))?;
        let partition = image.partition_id(topic, index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        // With repeats, a small request could ask for a response of any size.
        seen.insert(partition).then_some(partition).ok_or(ErrorCode::InvalidRequest)
    });
    let mut answers = context.shard.lookups.describe_producers(partitions).await?.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partition_indexes.into_iter().zip(&mut answers).map(|(partition_index, answer)| {
                let error_code = *answer.as_ref().err().unwrap_or(&ErrorCode::None);
                PartitionResponse {
                    partition_index,
                    error_code,
                    error_message: None,
                    active_producers: answer.unwrap_or_default(),
                }
            });
        TopicResponse { name: topic.name, partitions: partitions.collect() }
    });
    Ok(DescribeProducersResponse { topics: topics.collect(), ..Default::default() })
}
