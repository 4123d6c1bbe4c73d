//! The topics that a load works on: creating them, and waiting until they serve.

use std::num::NonZeroU32;
use std::slice;
use std::time::Duration;

use super::{LoadResult, encode_batch};
use crate::client::{
    Cluster, ClusterError, ClusterMetadata, ConfigResourceType, NewTopic, OffsetSpec, Timeouts,
};
use crate::config::{Endpoint, Overrides};
use crate::text::counted;
use crate::tools::bench::workload::default_replication_factor;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::{ErrorCode, Str};

/// Kafka's controller refuses to create some ten thousand partitions in one request.
pub(super) const PARTITIONS_PER_TOPIC: u32 = 1000;
/// A Kafka broker that is out of file descriptors accepts a topic, and then never serves it.
const NEW_TOPIC_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct TopicSet {
    /// The topics are PREFIX.0, PREFIX.1 and so on, each of at most 1,000 partitions
    #[arg(long, value_name = "PREFIX")]
    topic_prefix: String,
    /// How many partitions they have in all
    #[arg(long, value_name = "N")]
    partitions: NonZeroU32,
}

impl TopicSet {
    pub fn names(&self) -> Vec<Str> {
        self.topics().map(|(name, _)| name).collect()
    }

    /// Each topic's name and number of partitions.
    fn topics(&self) -> impl Iterator<Item = (Str, usize)> {
        let total = self.partitions.get();
        (0..total.div_ceil(PARTITIONS_PER_TOPIC)).map(move |index| {
            let partitions = (total - index * PARTITIONS_PER_TOPIC).min(PARTITIONS_PER_TOPIC);
            (format!("{}.{index}", self.topic_prefix).into(), partitions as usize)
        })
    }

    /// Fails if a topic is missing, or was created with another number of partitions.
    pub async fn metadata(&self, cluster: &Cluster) -> LoadResult<ClusterMetadata> {
        let metadata = cluster.metadata(&self.names()).await?;
        for ((name, expected), topic) in self.topics().zip(&metadata.topics) {
            if topic.leaders.len() != expected {
                let found = counted(topic.leaders.len(), "partition");
                return Err(format!("{name} has {found}, but --partitions gives it {expected}").into());
            }
        }
        Ok(metadata)
    }

    /// Creates one topic at a time, and waits until it serves or, if it is replicated, until it has settled.
    pub async fn create(
        &self,
        cluster: &Cluster,
        replication_factor: Option<i16>,
        settings: &Overrides,
    ) -> Result<(), ClusterError> {
        let brokers = cluster.metadata(&[]).await?.brokers.len();
        let replicas = replication_factor.unwrap_or(default_replication_factor(brokers));
        let mut impatient = cluster.clone();
        impatient.timeouts = Timeouts { retry_limit: NEW_TOPIC_TIMEOUT, ..cluster.timeouts };
        for (name, partitions) in self.topics() {
            let topic = NewTopic { name: &name, partitions: partitions as i32, replicas, settings };
            cluster.create_topic(&topic).await?;
            if brokers == 1 {
                await_end_offsets(&impatient, &name, partitions).await?;
            } else {
                settle_topic(cluster, &name).await?;
            }
        }
        Ok(())
    }

    pub async fn alter(&self, cluster: &Cluster, settings: &Overrides) -> Result<(), ClusterError> {
        let edits: Vec<_> = settings.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
        let changes = self.topics().map(|(name, _)| (name, edits.clone())).collect();
        cluster.change_settings(ConfigResourceType::Topic, changes).await
    }

    pub async fn delete(&self, cluster: &Cluster) -> Result<(), ClusterError> {
        for (name, _) in self.topics() {
            cluster.delete_topics(&[name]).await?;
        }
        Ok(())
    }

    /// Waits until every partition serves, and returns the sum of their end offsets.
    pub async fn await_serving(&self, cluster: &Cluster) -> Result<i64, ClusterError> {
        let mut sum = 0;
        for (name, partitions) in self.topics() {
            sum += await_end_offsets(cluster, &name, partitions).await?;
        }
        Ok(sum)
    }

    pub async fn settle(&self, cluster: &Cluster) -> Result<(), ClusterError> {
        for (name, _) in self.topics() {
            settle_topic(cluster, &name).await?;
        }
        Ok(())
    }
}

async fn await_end_offsets(cluster: &Cluster, name: &Str, partitions: usize) -> Result<i64, ClusterError> {
    let attempt = async || {
        let metadata = cluster.metadata(slice::from_ref(name)).await?;
        cluster.offsets(&metadata, &metadata.topics[0], 0..partitions, OffsetSpec::Latest).await
    };
    Ok(cluster.retrying(attempt).await?.values().sum())
}

/// Waits until every broker reports full ISRs and preferred leaders, and then until each partition has
/// replicated one more record.
async fn settle_topic(cluster: &Cluster, name: &Str) -> Result<(), ClusterError> {
    for broker in &cluster.config.bootstrap {
        cluster.retrying(async || check_settled(cluster, broker, name).await).await?;
    }
    let write = async || {
        let metadata = cluster.metadata(slice::from_ref(name)).await?;
        let batch = encode_batch(BatchBuilder::new(Compression::None), cluster.runtime.unix_ms(), [0], &[]);
        cluster.produce_to_each(&metadata, &metadata.topics[0], &batch, None).await
    };
    cluster.retrying(write).await
}

/// Fails with a retriable error until the topic has settled, and asks for the elections that it needs.
async fn check_settled(cluster: &Cluster, broker: &Endpoint, name: &Str) -> Result<(), ClusterError> {
    let metadata = cluster.metadata_from(broker, slice::from_ref(name)).await?;
    let topic = &metadata.topics[0];
    let unsettled =
        |code, reason: &str| ClusterError::check(code, Some(reason.into()), || format!("settle {name}"));
    if topic.partitions.iter().any(|partition| partition.isr_nodes.len() < partition.replica_nodes.len()) {
        return unsettled(ErrorCode::NotEnoughReplicas, "a replica is not in the ISR");
    }
    if topic.partitions.iter().any(|partition| partition.replica_nodes.first() != Some(&partition.leader_id))
    {
        cluster.elect_preferred_leaders(Some(topic)).await?;
        return unsettled(ErrorCode::LeaderNotAvailable, "a preferred replica does not lead");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_are_spread_over_topics_of_a_thousand() {
        let topics = |partitions| {
            let set = TopicSet { topic_prefix: "t".into(), partitions: NonZeroU32::new(partitions).unwrap() };
            set.topics().map(|(name, partitions)| format!("{name}:{partitions}")).collect::<Vec<_>>()
        };
        assert_eq!(topics(1000), ["t.0:1000"]);
        assert_eq!(topics(2001), ["t.0:1000", "t.1:1000", "t.2:1"]);
    }
}
