//! Makes and removes topics, and reads their settings and offsets.

use std::collections::BTreeMap;

use super::cluster::REQUEST_TIMEOUT_MS;
use super::{Cluster, ClusterError, Layout, TopicLayout};
use crate::config::{Endpoint, Overrides};
use crate::wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use crate::wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use crate::wire::messages::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};
use crate::wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use crate::wire::{ErrorCode, Request, Str};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

pub struct NewTopic<'a> {
    pub name: &'a Str,
    pub partitions: i32,
    pub replicas: i16,
    pub settings: &'a Overrides,
}

/// Numbered as ListOffsets has them.
#[derive(Debug, Clone, Copy)]
pub enum Position {
    Start = -2,
    End = -1,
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
        self.ask_controller(&request).await?.topics.into_iter().try_for_each(|it| {
            ClusterError::check(it.error_code, it.error_message, || format!("create the topic {:?}", it.name))
        })
    }

    /// A topic that is not there counts as removed.
    pub async fn delete_topics(&self, names: &[Str]) -> Result<(), ClusterError> {
        let named = |name: &Str| DeleteTopicState { name: Some(name.clone()), ..Default::default() };
        let request = DeleteTopicsRequest {
            topics: names.iter().map(named).collect(),
            topic_names: names.to_vec(),
            timeout_ms: REQUEST_TIMEOUT_MS,
        };
        let results = self.ask_controller(&request).await?.responses.into_iter();
        results.filter(|it| it.error_code != ErrorCode::UnknownTopicOrPartition).try_for_each(|it| {
            let action = || format!("remove the topic {:?}", it.name.unwrap_or_default());
            ClusterError::check(it.error_code, it.error_message, action)
        })
    }

    pub async fn topic_settings(&self, at: &Endpoint, name: &Str) -> Result<Overrides, ClusterError> {
        self.settings(at, TOPIC, name.clone()).await
    }

    pub async fn broker_settings(&self, at: &Endpoint, node: i32) -> Result<Overrides, ClusterError> {
        self.settings(at, BROKER, node.to_string().into()).await
    }

    /// The offsets of these partitions, from their leaders.
    pub async fn offsets(
        &self,
        layout: &Layout,
        topic: &TopicLayout,
        partitions: impl Iterator<Item = usize>,
        position: Position,
    ) -> Result<BTreeMap<usize, i64>, ClusterError> {
        let mut offsets = BTreeMap::new();
        for (leader, led) in topic.by_leader(partitions) {
            let response = self.ask(layout.endpoint(leader)?, &list_offsets(topic, &led, position)).await?;
            for found in response.topics.iter().flat_map(|topic| &topic.partitions) {
                let action = || format!("read partition {} of {:?}", found.partition_index, topic.name);
                ClusterError::check(found.error_code, None, action)?;
                offsets.insert(found.partition_index as usize, found.offset);
            }
        }
        Ok(offsets)
    }

    async fn ask_controller<R: Request>(&self, request: &R) -> Result<R::Response, ClusterError> {
        let layout = self.layout(&[]).await?;
        match layout.brokers.get(&layout.controller) {
            Some(controller) => self.ask(controller, request).await,
            None => self.ask_any(request).await,
        }
    }

    async fn settings(&self, at: &Endpoint, kind: i8, name: Str) -> Result<Overrides, ClusterError> {
        let resource =
            DescribeConfigsResource { resource_type: kind, resource_name: name, configuration_keys: None };
        let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
        let mut settings = Overrides::new();
        for result in self.ask(at, &request).await?.results {
            let action = || format!("read the settings of {:?}", result.resource_name);
            ClusterError::check(result.error_code, result.error_message, action)?;
            settings.extend(
                result
                    .configs
                    .iter()
                    .filter_map(|it| Some((it.name.to_string(), it.value.as_ref()?.to_string()))),
            );
        }
        Ok(settings)
    }
}

fn list_offsets(topic: &TopicLayout, partitions: &[usize], position: Position) -> ListOffsetsRequest {
    let wanted = |&index: &usize| ListOffsetsPartition {
        partition_index: index as i32,
        timestamp: position as i64,
        ..Default::default()
    };
    let topic =
        ListOffsetsTopic { name: topic.name.clone(), partitions: partitions.iter().map(wanted).collect() };
    ListOffsetsRequest {
        replica_id: -1,
        isolation_level: 0,
        topics: vec![topic],
        timeout_ms: REQUEST_TIMEOUT_MS,
    }
}
