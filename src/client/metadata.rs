//! A cluster's brokers, topics and leaders, from a Metadata response. Kafka's counterpart is `MetadataSnapshot`.

use std::collections::BTreeMap;
use std::fmt;

use super::{Cluster, ClusterError};
use crate::config::Endpoint;
use crate::wire::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponsePartition, MetadataResponseTopic,
};
use crate::wire::{ErrorCode, Str, Uuid};

/// A topic's name and a partition's index.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: Str,
    pub index: i32,
}

impl TopicPartition {
    pub fn new(topic: &Str, index: i32) -> Self {
        Self { topic: topic.clone(), index }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

/// Groups consecutive parts of a request by their topic.
pub fn by_topic<'a, T>(
    parts: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (Str, Vec<T>)> {
    let mut topics: Vec<(Str, Vec<T>)> = Vec::new();
    for (topic_partition, part) in parts {
        match topics.last_mut().filter(|(topic, _)| *topic == topic_partition.topic) {
            Some((_, parts)) => parts.push(part),
            None => topics.push((topic_partition.topic.clone(), vec![part])),
        }
    }
    topics.into_iter()
}

#[derive(Debug, Clone, Default)]
pub struct ClusterMetadata {
    pub cluster_id: Str,
    pub brokers: BTreeMap<i32, Endpoint>,
    /// The broker to send topic changes to. It forwards them to the active controller.
    pub controller: i32,
    /// In the order in which they were asked for, or else by name.
    pub topics: Vec<TopicMetadata>,
    positions: BTreeMap<Str, usize>,
}

#[derive(Debug, Clone, Default)]
pub struct TopicMetadata {
    pub name: Str,
    pub id: Uuid,
    pub is_internal: bool,
    /// The leader's id for each partition, or -1 for none.
    pub leaders: Vec<i32>,
    /// The replication factor of its first partition.
    pub replicas: usize,
    pub partitions: Vec<MetadataResponsePartition>,
}

impl Cluster {
    pub async fn metadata(&self, topics: &[Str]) -> Result<ClusterMetadata, ClusterError> {
        self.request_metadata(topics, false).await
    }

    /// With `creates`, a broker that has `auto.create.topics.enable` creates the topics that are missing.
    pub async fn request_metadata(
        &self,
        topics: &[Str],
        creates: bool,
    ) -> Result<ClusterMetadata, ClusterError> {
        ClusterMetadata::new(&self.ask_any(&metadata_request(topics, creates)).await?, topics)
    }

    /// One broker's view, which may lag behind the others'.
    pub async fn metadata_from(
        &self,
        broker: &Endpoint,
        topics: &[Str],
    ) -> Result<ClusterMetadata, ClusterError> {
        ClusterMetadata::new(&self.ask(broker, &metadata_request(topics, false)).await?, topics)
    }

    /// The metadata of every topic that this principal may describe.
    pub async fn all_metadata(&self) -> Result<ClusterMetadata, ClusterError> {
        let response = self.ask_any(&MetadataRequest { topics: None, ..Default::default() }).await?;
        let mut names: Vec<_> = response.topics.iter().filter_map(|topic| topic.name.clone()).collect();
        names.sort_unstable();
        ClusterMetadata::new(&response, &names)
    }
}

fn metadata_request(topics: &[Str], allow_auto_topic_creation: bool) -> MetadataRequest {
    let named = |name: &Str| MetadataRequestTopic { name: Some(name.clone()), ..Default::default() };
    MetadataRequest {
        topics: Some(topics.iter().map(named).collect()),
        allow_auto_topic_creation,
        ..Default::default()
    }
}

impl ClusterMetadata {
    fn new(response: &MetadataResponse, names: &[Str]) -> Result<Self, ClusterError> {
        let found: BTreeMap<_, _> =
            response.topics.iter().map(|topic| (topic.name.as_deref(), topic)).collect();
        let brokers = (response.brokers.iter()).filter_map(|broker| {
            Some((broker.node_id, format!("[{}]:{}", broker.host, broker.port).parse().ok()?))
        });
        let topics = names.iter().map(|name| TopicMetadata::new(name, found.get(&Some(name)).copied()));
        Ok(Self {
            cluster_id: response.cluster_id.clone().unwrap_or_default(),
            brokers: brokers.collect(),
            controller: response.controller_id,
            topics: topics.collect::<Result<_, _>>()?,
            positions: names.iter().cloned().zip(0..).collect(),
        })
    }

    pub fn topic(&self, name: &str) -> Option<&TopicMetadata> {
        self.topics.get(*self.positions.get(name)?)
    }

    /// Zero for an unknown topic.
    pub fn topic_id(&self, name: &str) -> Uuid {
        self.topic(name).map_or(Uuid::ZERO, |topic| topic.id)
    }

    pub fn topic_partitions(&self) -> impl Iterator<Item = TopicPartition> {
        self.topics.iter().flat_map(TopicMetadata::topic_partitions)
    }

    pub fn endpoint(&self, node: i32) -> Result<&Endpoint, ClusterError> {
        let action = || "find a partition's leader".into();
        let code = ErrorCode::LeaderNotAvailable;
        self.brokers.get(&node).ok_or_else(|| ClusterError::Refused { action: action(), code, message: None })
    }

    pub fn leader(&self, topic_partition: &TopicPartition) -> Result<&Endpoint, ClusterError> {
        let leader = self
            .topic(&topic_partition.topic)
            .map_or(-1, |topic| topic.leader(topic_partition.index as usize));
        let action = || format!("find the leader of {topic_partition}");
        let code = ErrorCode::LeaderNotAvailable;
        self.brokers.get(&leader).ok_or_else(|| ClusterError::Refused {
            action: action(),
            code,
            message: None,
        })
    }

    /// Groups the parts of a request by the leader that each is for.
    #[allow(clippy::type_complexity)]
    pub fn by_leader<'a, T>(
        &self,
        parts: impl IntoIterator<Item = (&'a TopicPartition, T)>,
    ) -> Result<BTreeMap<&Endpoint, Vec<(&'a TopicPartition, T)>>, ClusterError> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for (topic_partition, part) in parts {
            led.entry(self.leader(topic_partition)?).or_default().push((topic_partition, part));
        }
        Ok(led)
    }
}

impl TopicMetadata {
    fn new(name: &Str, found: Option<&MetadataResponseTopic>) -> Result<Self, ClusterError> {
        let code = found.map_or(ErrorCode::UnknownTopicOrPartition, |topic| topic.error_code);
        ClusterError::check(code, None, || format!("describe the topic {name:?}"))?;
        let mut partitions = found.map(|topic| topic.partitions.clone()).unwrap_or_default();
        partitions.sort_by_key(|partition| partition.partition_index);
        Ok(Self {
            name: name.clone(),
            id: found.map_or(Uuid::ZERO, |topic| topic.topic_id),
            is_internal: found.is_some_and(|topic| topic.is_internal),
            leaders: partitions.iter().map(|partition| partition.leader_id).collect(),
            replicas: partitions.first().map_or(0, |partition| partition.replica_nodes.len()),
            partitions,
        })
    }

    pub fn topic_partitions(&self) -> impl Iterator<Item = TopicPartition> {
        (0..self.leaders.len() as i32).map(|index| TopicPartition::new(&self.name, index))
    }

    /// Groups these partitions by their leader's id.
    pub fn by_leader(&self, partitions: impl Iterator<Item = usize>) -> BTreeMap<i32, Vec<usize>> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        partitions.for_each(|partition| led.entry(self.leader(partition)).or_default().push(partition));
        led
    }

    pub fn leader(&self, partition: usize) -> i32 {
        self.leaders.get(partition).copied().unwrap_or(-1)
    }
}
