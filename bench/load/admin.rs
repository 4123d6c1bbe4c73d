//! Creates, changes and deletes topics, and waits for them to serve.

use std::net::SocketAddr;
use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use crate::connection::{Connection, PATIENCE, PATIENCE_MS, check};
use crate::topics::{Topic, Topics};
use crate::{Result, cluster};

const TOPIC_RESOURCE: i8 = 2;
const LATEST_OFFSET: i64 = -1;
/// A Kafka that is out of descriptors accepts a topic, and then never serves it.
const NEW_TOPIC_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Setting {
    key: StrBytes,
    value: StrBytes,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        Ok(Self { key: key.to_owned().into(), value: value.to_owned().into() })
    }
}

/// Each partition has a replica on every broker.
pub fn create(brokers: &[SocketAddr], topics: &Topics, settings: &[Setting]) -> Result<()> {
    let connection = &mut Connection::open(brokers[0])?;
    let config =
        |Setting { key, value }| CreatableTopicConfig::default().with_name(key).with_value(Some(value));
    for topic in topics.iter() {
        let creatable = CreatableTopic::default()
            .with_name(topic.name.clone())
            .with_num_partitions(topic.partitions)
            .with_replication_factor(brokers.len().try_into()?)
            .with_configs(settings.iter().cloned().map(config).collect());
        let request =
            CreateTopicsRequest::default().with_topics(vec![creatable]).with_timeout_ms(PATIENCE_MS);
        connection
            .call(&request)?
            .topics
            .iter()
            .try_for_each(|result| check(result.error_code, &topic.name))?;
        if brokers.len() == 1 {
            await_topic(connection, &topic, Wait::up_to(NEW_TOPIC_PATIENCE))?;
        } else {
            cluster::settle_topic(brokers, &topic)?;
        }
    }
    Ok(())
}

pub fn alter(connection: &mut Connection, topics: &Topics, settings: &[Setting]) -> Result<()> {
    let config = |Setting { key, value }| AlterableConfig::default().with_name(key).with_value(Some(value));
    let resource = |topic: Topic| {
        AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(topic.name.0)
            .with_configs(settings.iter().cloned().map(config).collect())
    };
    let request =
        IncrementalAlterConfigsRequest::default().with_resources(topics.iter().map(resource).collect());
    let results = connection.call(&request)?.responses;
    results.iter().try_for_each(|result| check(result.error_code, &result.resource_name))
}

pub fn delete(connection: &mut Connection, topics: &Topics) -> Result<()> {
    topics.iter().try_for_each(|Topic { name, .. }| {
        let request =
            DeleteTopicsRequest::default().with_topic_names(vec![name.clone()]).with_timeout_ms(PATIENCE_MS);
        connection.call(&request)?.responses.iter().try_for_each(|result| check(result.error_code, &name))
    })
}

/// The sum of the partitions' end offsets, once a broker that is starting gives them all.
pub fn await_start(address: SocketAddr, topics: &Topics) -> Result<i64> {
    let wait = Wait::up_to(PATIENCE);
    let mut connection = wait.retry(|| Ok(Connection::open(address)))?;
    topics.iter().map(|topic| await_topic(&mut connection, &topic, wait)).sum()
}

fn await_topic(connection: &mut Connection, topic: &Topic, wait: Wait) -> Result<i64> {
    let latest =
        |index| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(LATEST_OFFSET);
    let wanted = ListOffsetsTopic::default()
        .with_name(topic.name.clone())
        .with_partitions((0..topic.partitions).map(latest).collect());
    let request = ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![wanted]);
    wait.retry(|| {
        let response = connection.call(&request)?;
        let ends = response.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(ends.map(|end| check(end.error_code, &topic.name).map(|()| end.offset)).sum())
    })
}

#[derive(Clone, Copy)]
pub struct Wait {
    began: Instant,
    patience: Duration,
}

impl Wait {
    pub fn up_to(patience: Duration) -> Self {
        Self { began: Instant::now(), patience }
    }

    /// Repeats an attempt while its inner result is an error.
    ///
    /// Each pause is 2% of the wait so far. That bounds the error of a timing without taking the CPU from a
    /// broker that is slow to start.
    pub fn retry<T>(self, mut attempt: impl FnMut() -> Result<Result<T>>) -> Result<T> {
        loop {
            let (outcome, waited) = (attempt()?, self.began.elapsed());
            if outcome.is_ok() || waited > self.patience {
                return outcome;
            }
            sleep((waited / 50).max(Duration::from_millis(1)));
        }
    }
}
