//! DeleteTopics (KIP-4): removes topics, by name or by id.

use crate::api::RequestContext;
use crate::api::common::authorization::{Delete, Describe, Resource, refusal, take_denied};
use crate::api::common::topics::outcomes;
use crate::controller::{ApiError, DeleteTopics};
use crate::shard::Stopped;
use crate::wire::messages::delete_topics::{
    DeletableTopicResult, DeleteTopicState, DeleteTopicsRequest, DeleteTopicsResponse,
};
use crate::wire::{ErrorCode, Uuid};

/// Older clients do not know `TOPIC_DELETION_DISABLED`.
const FIRST_VERSION_WITH_DISABLED_ERROR: i16 = 3;

/// Older clients do not know `THROTTLING_QUOTA_EXCEEDED`.
const FIRST_VERSION_WITH_QUOTA_ERROR: i16 = 5;

pub async fn handle(
    context: &RequestContext,
    request: DeleteTopicsRequest,
) -> Result<DeleteTopicsResponse, Stopped> {
    let DeleteTopicsRequest { mut topics, topic_names, timeout_ms } = request;
    topics.extend(
        topic_names.into_iter().map(|name| DeleteTopicState { name: Some(name), topic_id: Uuid::ZERO }),
    );
    let denied = if context.may(Delete, Resource::Cluster) {
        Vec::new()
    } else {
        take_denied(&mut topics, |topic| deny(context, topic))
    };
    let asked = topics.iter().map(|topic| (topic.name.clone(), topic.topic_id)).collect();
    let allowance = context.mutation_quota(context.version >= FIRST_VERSION_WITH_QUOTA_ERROR);
    let reply = context
        .shard
        .cluster
        .controller
        .command(DeleteTopics { topics, allowance: allowance.clone() }, timeout_ms)
        .await?;
    let responses = outcomes(asked, reply).map(|(asked, outcome)| {
        let (mut error_code, error_message) = ApiError::status(&outcome);
        if error_code == ErrorCode::TopicDeletionDisabled
            && context.version < FIRST_VERSION_WITH_DISABLED_ERROR
        {
            error_code = ErrorCode::InvalidRequest;
        }
        let (name, topic_id) = outcome.map_or(asked, |topic| (Some(topic.name.clone()), topic.id));
        DeletableTopicResult { name, topic_id, error_code, error_message }
    });
    Ok(DeleteTopicsResponse {
        responses: responses.chain(denied).collect(),
        throttle_time_ms: allowance.throttle_time_ms(),
    })
}

/// A topic that is given by id has its name revealed only to a client that may describe it.
fn deny(context: &RequestContext, wanted: &DeleteTopicState) -> Option<DeletableTopicResult> {
    let image = context.shard.core.image();
    let topic_id = wanted.topic_id;
    let answer = |name, ApiError { code, message }| {
        Some(DeletableTopicResult { name, topic_id, error_code: code, error_message: Some(message) })
    };
    let name = match (&wanted.name, image.topic_by_id(topic_id)) {
        (Some(name), _) if topic_id == Uuid::ZERO => name,
        (None, Some(topic)) => &topic.name,
        (None, None) if topic_id != Uuid::ZERO => return answer(None, ApiError::unknown_topic_id()),
        // The controller rejects an entry with both a name and an id, or neither, without looking at the
        // topics.
        _ => return None,
    };
    if let Err(code) = context.authorize(Describe, Resource::Topic(name)) {
        return answer(wanted.name.clone(), refusal(code));
    }
    let code = context.authorize(Delete, Resource::Topic(name)).err()?;
    answer(Some(name.clone()), image.topic(name).map_or_else(ApiError::unknown_topic, |_| refusal(code)))
}
