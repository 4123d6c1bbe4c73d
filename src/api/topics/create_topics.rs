//! CreateTopics (KIP-4): creates topics, and returns their configs (KIP-525).

use crate::api::RequestContext;
use crate::api::common::authorization::{Create, DescribeConfigs, Resource, refusal, take_denied};
use crate::api::common::topics::outcomes;
use crate::config::Layers;
use crate::controller::{ApiError, CreateTopics};
use crate::metadata::Topic;
use crate::shard::Stopped;
use crate::wire::Str;
use crate::wire::messages::create_topics::{
    CreatableTopicConfigs, CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse,
};

/// Older clients do not know `THROTTLING_QUOTA_EXCEEDED`.
const FIRST_VERSION_WITH_QUOTA_ERROR: i16 = 6;

pub async fn handle(
    context: &RequestContext,
    request: CreateTopicsRequest,
) -> Result<CreateTopicsResponse, Stopped> {
    let CreateTopicsRequest { mut topics, timeout_ms, validate_only } = request;
    let creates_any = context.is_from_node() || context.may(Create, Resource::Cluster);
    let denied = take_denied(&mut topics, |topic| {
        let code = (!creates_any).then(|| context.authorize(Create, Resource::Topic(&topic.name)))?.err()?;
        Some((topic.name.clone(), Err(refusal(code))))
    });
    let names = topics.iter().map(|topic| topic.name.clone()).collect();
    let allowance = context.mutation_quota(context.version >= FIRST_VERSION_WITH_QUOTA_ERROR);
    let reply = context
        .shard
        .cluster
        .controller
        .command(CreateTopics { topics, validate_only, allowance: allowance.clone() }, timeout_ms)
        .await?;

    let image = context.shard.core.image();
    let layers = context.shard.core.layers(&image);
    let mut topics = Vec::new();
    for (name, outcome) in outcomes(names, reply).chain(denied) {
        let (error_code, error_message) = ApiError::status(&outcome);
        let details = outcome.map_or_else(|_| Default::default(), |topic| details(context, &topic, layers));
        topics.push(CreatableTopicResult { name, error_code, error_message, ..details });
        // Thousands of topics, each with all of its settings, are too much for one time slice.
        context.shard.core.runtime.yield_if_needed().await;
    }
    Ok(CreateTopicsResponse { topics, throttle_time_ms: allowance.throttle_time_ms() })
}

fn details(context: &RequestContext, topic: &Topic, layers: Layers<'_>) -> CreatableTopicResult {
    let resource = Resource::Topic(&topic.name);
    if !context.may(DescribeConfigs, resource) {
        return CreatableTopicResult {
            topic_id: topic.id,
            topic_config_error_code: resource.denial(),
            ..Default::default()
        };
    }
    let configs = layers.describe_topic(&topic.configs).map(|described| CreatableTopicConfigs {
        name: Str::new_static(described.setting.name),
        value: described.value.map(Str::from),
        read_only: described.read_only,
        config_source: described.source.code(),
        is_sensitive: false,
    });
    CreatableTopicResult {
        topic_id: topic.id,
        num_partitions: topic.partitions.len() as i32,
        replication_factor: topic.replication_factor() as i16,
        configs: Some(configs.collect()),
        ..Default::default()
    }
}
