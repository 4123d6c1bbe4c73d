//! DeleteTopics. Kafka's counterpart is `ReplicationControlManager.deleteTopics`.

use std::sync::Arc;

use super::decision::{ApiError, Command, Decision, each_distinct};
use super::limits;
use crate::metadata::records::RemoveTopicRecord;
use crate::metadata::{Image, Record, Topic};
use crate::quota::MutationQuota;
use crate::wire::messages::delete_topics::DeleteTopicState;
use crate::wire::{ErrorCode, Uuid};

#[derive(Debug)]
pub struct DeleteTopics {
    pub topics: Vec<DeleteTopicState>,
    pub allowance: MutationQuota,
}

impl Command for DeleteTopics {
    /// Each deleted topic, in the request's order.
    type Reply = Vec<Result<Arc<Topic>, ApiError>>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        if !decision.config.topics.delete_topic_enable {
            let message = "Topics cannot be deleted, because delete.topic.enable is false.";
            return Err(ApiError::new(ErrorCode::TopicDeletionDisabled, message));
        }
        decision.check_item_count(self.topics.len())?;
        let before = decision.image().clone();
        // A topic that is named once by name and once by id counts as a duplicate too.
        let key = |wanted: &DeleteTopicState| match find(&before, wanted) {
            Ok(topic) => (None, topic.id),
            Err(_) => (wanted.name.clone(), wanted.topic_id),
        };
        Ok(each_distinct(&self.topics, key, |wanted| {
            let topic = find(&before, wanted)?;
            limits::spend(&self.allowance, topic.partitions.len())?;
            decision.record(Record::RemoveTopic(RemoveTopicRecord { topic_id: topic.id }));
            Ok(topic.clone())
        }))
    }
}

fn find<'a>(image: &'a Image, wanted: &DeleteTopicState) -> Result<&'a Arc<Topic>, ApiError> {
    match (&wanted.name, wanted.topic_id) {
        (Some(name), Uuid::ZERO) => image.topic(name).ok_or_else(ApiError::unknown_topic),
        (None, Uuid::ZERO) | (Some(_), _) => {
            Err(ApiError::new(ErrorCode::InvalidRequest, "Give a topic's name or its id, and not both."))
        }
        (None, id) => image.topic_by_id(id).ok_or_else(ApiError::unknown_topic_id),
    }
}
