//! Creates, grows and deletes topics, elects their leaders, and lists their offsets.

use std::collections::BTreeMap;

use super::timeouts::REQUEST_TIMEOUT_MS;
use super::{Cluster, ClusterError, ClusterMetadata, TopicMetadata, TopicPartition, by_topic, join_all};
use crate::config::Overrides;
use crate::wire::messages::create_partitions::{CreatePartitionsRequest, CreatePartitionsTopic};
use crate::wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use crate::wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use crate::wire::messages::elect_leaders::{ElectLeadersRequest, TopicPartitions};
use crate::wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use crate::wire::{ErrorCode, Request, Str};

pub struct NewTopic<'a> {
    pub name: &'a Str,
    pub partitions: i32,
    pub replicas: i16,
    pub settings: &'a Overrides,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetSpec {
    Earliest,
    Latest,
    /// The last stable offset: where the first open transaction begins, or else the high watermark.
    LastStable,
}

impl Cluster {
    pub async fn create_topic(&self, topic: &NewTopic<'_>) -> Result<(), ClusterError> {
        let setting = |(key, value): (&String, &String)| CreatableTopicConfig {
            name: key.into(),
            value: Some(value.into()),
        };
        let creatable = CreatableTopic {
            name: topic.name.clone(),
            num_partitions: topic.partitions,
            replication_factor: topic.replicas,
            assignments: Vec::new(),
            configs: topic.settings.iter().map(setting).collect(),
        };
        let request = CreateTopicsRequest {
            topics: vec![creatable],
            timeout_ms: REQUEST_TIMEOUT_MS,
            validate_only: false,
        };
        self.ask_controller(&request).await?.topics.into_iter().try_for_each(|result| {
            ClusterError::check(result.error_code, result.error_message, || {
                format!("create the topic {:?}", result.name)
            })
        })
    }

    /// A topic that does not exist counts as deleted.
    pub async fn delete_topics(&self, names: &[Str]) -> Result<(), ClusterError> {
        let named = |name: &Str| DeleteTopicState { name: Some(name.clone()), ..Default::default() };
        let request = DeleteTopicsRequest {
            topics: names.iter().map(named).collect(),
            topic_names: names.to_vec(),
            timeout_ms: REQUEST_TIMEOUT_MS,
        };
        let results = self.ask_controller(&request).await?.responses.into_iter();
        results.filter(|result| result.error_code != ErrorCode::UnknownTopicOrPartition).try_for_each(
            |result| {
                let action = || format!("remove the topic {:?}", result.name.unwrap_or_default());
                ClusterError::check(result.error_code, result.error_message, action)
            },
        )
    }

    pub async fn grow_topic(&self, name: &Str, partitions: i32) -> Result<(), ClusterError> {
        let topic = CreatePartitionsTopic { name: name.clone(), count: partitions, assignments: None };
        let request = CreatePartitionsRequest {
            topics: vec![topic],
            timeout_ms: REQUEST_TIMEOUT_MS,
            validate_only: false,
        };
        self.ask_controller(&request).await?.results.into_iter().try_for_each(|result| {
            ClusterError::check(result.error_code, result.error_message, || {
                format!("add partitions to {name:?}")
            })
        })
    }

    /// Asks that the preferred replicas lead, in one topic or in all. One that is not in the ISR is passed over.
    pub async fn elect_preferred_leaders(&self, topic: Option<&TopicMetadata>) -> Result<(), ClusterError> {
        let topic_partitions = topic.map(|topic| {
            vec![TopicPartitions {
                topic: topic.name.clone(),
                partitions: (0..topic.leaders.len() as i32).collect(),
            }]
        });
        let response = self.ask_any(&ElectLeadersRequest { topic_partitions, ..Default::default() }).await?;
        ClusterError::check(response.error_code, None, || "elect leaders".into())
    }

    /// The offsets of these partitions of one topic.
    pub async fn offsets(
        &self,
        metadata: &ClusterMetadata,
        topic: &TopicMetadata,
        partitions: impl Iterator<Item = usize>,
        spec: OffsetSpec,
    ) -> Result<BTreeMap<usize, i64>, ClusterError> {
        let topic_partitions: Vec<_> =
            partitions.map(|index| TopicPartition::new(&topic.name, index as i32)).collect();
        let offsets = self.offsets_of(metadata, &topic_partitions, spec).await?;
        Ok(offsets
            .into_iter()
            .map(|(topic_partition, offset)| (topic_partition.index as usize, offset))
            .collect())
    }

    /// An offset for each of the partitions, from their leaders.
    pub async fn offsets_of(
        &self,
        metadata: &ClusterMetadata,
        topic_partitions: &[TopicPartition],
        spec: OffsetSpec,
    ) -> Result<BTreeMap<TopicPartition, i64>, ClusterError> {
        let led = metadata.by_leader(
            topic_partitions.iter().map(|topic_partition| (topic_partition, topic_partition.index)),
        )?;
        let asked =
            led.into_iter().map(async |(leader, led)| self.ask(leader, &list_offsets(led, spec)).await);
        let mut found = BTreeMap::new();
        for response in join_all(asked).await {
            for topic in response?.topics {
                found.extend(topic.partitions.into_iter().map(|partition| {
                    (TopicPartition::new(&topic.name, partition.partition_index), partition)
                }));
            }
        }
        let offset = |topic_partition: &TopicPartition| {
            let (code, offset) =
                found.get(topic_partition).map_or((ErrorCode::UnknownTopicOrPartition, -1), |partition| {
                    (partition.error_code, partition.offset)
                });
            ClusterError::check(code, None, || format!("find the offsets of {topic_partition}"))
                .map(|()| (topic_partition.clone(), offset))
        };
        topic_partitions.iter().map(offset).collect()
    }

    async fn ask_controller<R: Request>(&self, request: &R) -> Result<R::Response, ClusterError> {
        let metadata = self.metadata(&[]).await?;
        match metadata.brokers.get(&metadata.controller) {
            Some(controller) => self.ask(controller, request).await,
            None => self.ask_any(request).await,
        }
    }
}

fn list_offsets(partitions: Vec<(&TopicPartition, i32)>, spec: OffsetSpec) -> ListOffsetsRequest {
    let timestamp = if spec == OffsetSpec::Earliest { -2 } else { -1 };
    let wanted = |partition_index| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
    let topics = by_topic(partitions).map(|(name, indexes)| ListOffsetsTopic {
        name,
        partitions: indexes.into_iter().map(wanted).collect(),
    });
    ListOffsetsRequest {
        replica_id: -1,
        isolation_level: (spec == OffsetSpec::LastStable).into(),
        topics: topics.collect(),
        timeout_ms: REQUEST_TIMEOUT_MS,
    }
}
