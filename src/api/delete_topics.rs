//! DeleteTopics: removes topics, by name or by id.

use super::Call;
use super::topics::outcomes;
use crate::controller::{DeleteTopics, Refusal};
use crate::shard::Stopped;
use crate::wire::messages::delete_topics::{
    DeletableTopicResult, DeleteTopicState, DeleteTopicsRequest, DeleteTopicsResponse,
};
use crate::wire::{ErrorCode, Uuid};

/// Older clients do not know `TOPIC_DELETION_DISABLED`.
const DISABLED_ERROR_FROM: i16 = 3;

pub async fn handle(call: &Call, request: DeleteTopicsRequest) -> Result<DeleteTopicsResponse, Stopped> {
    let DeleteTopicsRequest { mut topics, topic_names, timeout_ms } = request;
    topics.extend(
        topic_names.into_iter().map(|name| DeleteTopicState { name: Some(name), topic_id: Uuid::ZERO }),
    );
    let asked = topics.iter().map(|topic| (topic.name.clone(), topic.topic_id)).collect();
    let reply = call.shard.command(DeleteTopics { topics }, timeout_ms).await?;
    let responses = outcomes(asked, reply).map(|(asked, outcome)| {
        let (mut error_code, error_message) = Refusal::status(&outcome);
        if error_code == ErrorCode::TopicDeletionDisabled && call.version < DISABLED_ERROR_FROM {
            error_code = ErrorCode::InvalidRequest;
        }
        let (name, topic_id) = outcome.map_or(asked, |topic| (Some(topic.name.clone()), topic.id));
        DeletableTopicResult { name, topic_id, error_code, error_message }
    });
    Ok(DeleteTopicsResponse { responses: responses.collect(), ..Default::default() })
}
