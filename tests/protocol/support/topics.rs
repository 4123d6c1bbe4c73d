//! Creating, describing and deleting topics.

use create_topics_request::{CreatableTopic, CreatableTopicConfig};
use metadata_response::MetadataResponseTopic;

use super::*;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

impl Topic {
    /// A name and an id that the broker has never seen.
    pub fn unknown() -> Self {
        Self { name: unique("unknown"), id: Uuid::from_u128(fastrand::u128(..)) }
    }
}

pub fn creatable(name: &str, num_partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let config = |&(name, value)| new!(CreatableTopicConfig { name: text(name), value: Some(text(value)) });
    new!(CreatableTopic {
        name: text(name),
        num_partitions,
        replication_factor: 1,
        configs: configs.iter().map(config).collect(),
    })
}

pub fn metadata_request(names: &[&str], allow_auto_topic_creation: bool) -> MetadataRequest {
    let topic = |&name| new!(metadata_request::MetadataRequestTopic { name: Some(text(name)) });
    new!(MetadataRequest { topics: Some(names.iter().map(topic).collect()), allow_auto_topic_creation })
}

pub fn delete_records_request(topic: &Topic, partition_index: i32, offset: i64) -> DeleteRecordsRequest {
    use delete_records_request::*;
    let partitions = vec![new!(DeleteRecordsPartition { partition_index, offset })];
    let topics = vec![new!(DeleteRecordsTopic { name: text(&topic.name), partitions })];
    new!(DeleteRecordsRequest { topics, timeout_ms: 30_000 })
}

impl Client {
    /// A new topic, ready for use.
    #[track_caller]
    pub fn topic(&mut self, partitions: i32) -> Topic {
        self.topic_with(partitions, &[])
    }

    #[track_caller]
    pub fn topic_with(&mut self, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        self.topic_from(creatable(&unique("topic"), partitions, configs))
    }

    #[track_caller]
    pub fn topic_from(&mut self, topic: CreatableTopic) -> Topic {
        let (name, partitions) = (topic.name.to_string(), topic.num_partitions);
        assert_eq!(self.create_topic(topic), Ok(()));
        self.await_topic(&name, partitions)
    }

    pub fn create_topic(&mut self, topic: CreatableTopic) -> Result<(), ResponseError> {
        outcome(only(self.call(&new!(CreateTopicsRequest { topics: vec![topic] })).topics).error_code)
    }

    /// Waits until the topic has this many partitions, and all of them serve.
    #[track_caller]
    pub fn await_topic(&mut self, name: &str, partitions: i32) -> Topic {
        eventually_eq(
            || self.topic_metadata(name).map(|topic| topic.partitions.len() as i32),
            Ok(partitions),
        );
        let topic = Topic { name: name.to_owned(), id: self.topic_metadata(name).unwrap().topic_id };
        for partition in 0..partitions {
            eventually_eq(|| self.list_offset(&topic, partition, LATEST).err(), None);
        }
        topic
    }

    pub fn topic_metadata(&mut self, name: &str) -> Result<MetadataResponseTopic, ResponseError> {
        let request = metadata_request(&[name], false);
        let topic = only(self.call_at(MetadataRequest::NEWEST, &request).topics);
        outcome(topic.error_code).map(|()| topic)
    }

    /// Deletes a topic by name. Kafka's broker learns of it a moment later; this waits for that.
    #[track_caller]
    pub fn delete_topic(&mut self, name: &str) -> Result<(), ResponseError> {
        let mut request = new!(DeleteTopicsRequest { timeout_ms: 30_000 });
        if self.version::<DeleteTopicsRequest>() >= 6 {
            request.topics = vec![new!(delete_topics_request::DeleteTopicState { name: Some(text(name)) })];
        } else {
            request.topic_names = vec![text(name)];
        }
        let result = only(self.call(&request).responses);
        assert_eq!(result.name, Some(text(name)));
        outcome(result.error_code)?;
        eventually_eq(|| self.topic_metadata(name).err(), Some(UnknownTopicOrPartition));
        Ok(())
    }

    /// Deletes the records below `offset`, and returns the new log start.
    pub fn delete_records(
        &mut self,
        topic: &Topic,
        partition: i32,
        offset: i64,
    ) -> Result<i64, ResponseError> {
        let response = self.call(&delete_records_request(topic, partition, offset));
        let result = only(only(response.topics).partitions);
        outcome(result.error_code).map(|()| result.low_watermark)
    }
}
