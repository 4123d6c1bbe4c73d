//! A cluster's nodes and partitions at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::internal_topics::INTERNAL_TOPICS;
use super::throttles;
use crate::client::{Cluster, ClusterError, ClusterMetadata, ConfigResourceType, TopicPartition, join_all};
use crate::config::{Endpoint, is_broker_cordoned};
use crate::log::METADATA_TOPIC;
use crate::wire::messages::describe_cluster::{DescribeClusterBroker, DescribeClusterRequest};
use crate::wire::messages::describe_log_dirs::{
    DescribeLogDirsRequest, DescribeLogDirsResponse, DescribeLogDirsResult,
};
use crate::wire::messages::describe_quorum::{
    DescribeQuorumPartition, DescribeQuorumRequest, DescribeQuorumTopic, PartitionData,
};
use crate::wire::messages::list_partition_reassignments::ListPartitionReassignmentsRequest;
use crate::wire::{ErrorCode, Str};

/// A broker holds a request for much longer while there is no active controller.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(5);
/// A voter that the leader has not heard from for this long is not counted on.
const SILENCE_MS: i64 = 2000;

#[derive(Debug, Default)]
pub struct ClusterState {
    pub cluster_id: Str,
    pub nodes: BTreeMap<i32, NodeState>,
    /// In order of topic and index.
    pub partitions: Vec<PartitionStatus>,
    /// `None` if there is no active controller.
    pub controller: Option<i32>,
    /// The reassignments under way, each with the brokers that it is adding.
    pub moving: BTreeMap<TopicPartition, Vec<i32>>,
    pub throttled_topics: Vec<Str>,
}

#[derive(Debug, Default)]
pub struct NodeState {
    /// `None` unless it is a registered broker.
    pub address: Option<Endpoint>,
    pub rack: Option<Str>,
    pub is_up: bool,
    /// The node does not answer, but is not fenced, so it may be serving others.
    pub is_unreachable: bool,
    pub is_voter: bool,
    /// A voter that is running and has caught up.
    pub is_caught_up_voter: bool,
    pub is_cordoned: bool,
    pub is_throttled: bool,
    /// How many replicas its settings ask for the topics of groups and of transactions.
    pub internal_replicas: [usize; 2],
    pub dirs: Vec<DescribeLogDirsResult>,
    /// The problems that the node reports about itself. Kafka reports none.
    pub faults: Vec<Str>,
}

#[derive(Debug, Clone)]
pub struct PartitionStatus {
    pub topic_partition: TopicPartition,
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    /// As brokers apply it: at most the number of replicas.
    pub min_isr: usize,
    pub bytes: u64,
}

impl ClusterState {
    pub async fn fetch(cluster: &Cluster) -> Result<Self, ClusterError> {
        cluster.retrying(async || Self::try_fetch(cluster).await).await
    }

    async fn try_fetch(cluster: &Cluster) -> Result<Self, ClusterError> {
        let described = cluster
            .ask_any(&DescribeClusterRequest { include_fenced_brokers: true, ..Default::default() })
            .await?;
        ClusterError::check(described.error_code, described.error_message, || "describe the cluster".into())?;
        let mut state = Self { cluster_id: described.cluster_id, ..Self::default() };
        let nodes = described
            .brokers
            .into_iter()
            .map(async |broker| Ok((broker.broker_id, NodeState::describe(cluster, broker).await?)));
        state.nodes = join_all(nodes).await.into_iter().collect::<Result<_, ClusterError>>()?;
        if let Some(quorum) = describe_quorum(cluster).await? {
            state.count_votes(&quorum);
            state.moving = moving(cluster).await?;
        }
        state.list_partitions(cluster).await?;
        Ok(state)
    }

    fn count_votes(&mut self, quorum: &PartitionData) {
        self.controller = Some(quorum.leader_id);
        let now_ms = quorum.current_voters.iter().map(|voter| voter.last_fetch_timestamp).max().unwrap_or(0);
        for voter in &quorum.current_voters {
            let is_current = now_ms.saturating_sub(voter.last_caught_up_timestamp) < SILENCE_MS;
            let node = self
                .nodes
                .entry(voter.replica_id)
                .or_insert(NodeState { is_up: is_current, ..NodeState::default() });
            (node.is_voter, node.is_caught_up_voter) = (true, is_current && node.is_up);
        }
    }

    async fn list_partitions(&mut self, cluster: &Cluster) -> Result<(), ClusterError> {
        let metadata = cluster.all_metadata().await?;
        self.check_none_is_hidden(cluster, &metadata).await?;
        let settings = cluster
            .settings_of_topics(&metadata.topics.iter().map(|topic| topic.name.clone()).collect::<Vec<_>>())
            .await?;
        let mut largest = BTreeMap::<_, u64>::new();
        for (topic_partition, bytes) in self.nodes.values().flat_map(|node| sizes(&node.dirs, false)) {
            largest.entry(topic_partition).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        }
        for topic in metadata.topics {
            let settings = &settings[&topic.name];
            let min_isr =
                settings.in_force.get("min.insync.replicas").and_then(|text| text.parse().ok()).unwrap_or(1);
            self.throttled_topics.extend(throttles::is_set(settings).then(|| topic.name.clone()));
            self.partitions.extend(topic.topic_partitions().zip(&topic.partitions).map(
                |(topic_partition, partition)| PartitionStatus {
                    bytes: largest.get(&topic_partition).copied().unwrap_or(0),
                    topic_partition,
                    leader: partition.leader_id,
                    min_isr: partition.replica_nodes.len().min(min_isr),
                    replicas: partition.replica_nodes.to_vec(),
                    isr: partition.isr_nodes.to_vec(),
                },
            ));
        }
        // Adds the brokers that have been unregistered, and still have replicas.
        for &id in self.partitions.iter().flat_map(|partition| &partition.replicas) {
            self.nodes.entry(id).or_default();
        }
        Ok(())
    }

    /// Metadata leaves out the topics that the principal may not describe, but DescribeLogDirs still shows their logs.
    async fn check_none_is_hidden(
        &self,
        cluster: &Cluster,
        metadata: &ClusterMetadata,
    ) -> Result<(), ClusterError> {
        let stored = self.nodes.values().flat_map(|node| &node.dirs).flat_map(|dir| &dir.topics);
        let unlisted: BTreeSet<_> =
            stored.map(|topic| &topic.name).filter(|name| metadata.topic(name).is_none()).collect();
        for name in unlisted {
            match cluster.metadata(std::slice::from_ref(name)).await {
                Err(error) if error.code() != Some(ErrorCode::UnknownTopicOrPartition) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn is_up(&self, id: i32) -> bool {
        self.nodes.get(&id).is_some_and(|node| node.is_up)
    }
}

impl NodeState {
    /// A broker that does not answer is down, though it may not be fenced yet.
    async fn describe(cluster: &Cluster, broker: DescribeClusterBroker) -> Result<Self, ClusterError> {
        let address = Endpoint { host: broker.host.into(), port: broker.port as u16 };
        let absent = Self { address: Some(address.clone()), rack: broker.rack, ..Self::default() };
        if broker.is_fenced {
            return Ok(absent);
        }
        let asked = async {
            let settings = cluster
                .settings(&address, ConfigResourceType::Broker, broker.broker_id.to_string().into())
                .await?;
            Ok((settings, describe_dirs(cluster, &address).await?))
        };
        match asked.await {
            Ok((settings, DescribeLogDirsResponse { results: dirs, faults, .. })) => {
                let is_cordoned = is_broker_cordoned(&settings.own);
                let is_throttled = throttles::is_set(&settings);
                let internal_replicas = INTERNAL_TOPICS.map(|(_, key)| {
                    settings.in_force.get(key).and_then(|text| text.parse().ok()).unwrap_or(0)
                });
                Ok(Self { is_up: true, is_cordoned, is_throttled, internal_replicas, dirs, faults, ..absent })
            }
            Err(ClusterError::Unreachable { .. }) => Ok(Self { is_unreachable: true, ..absent }),
            Err(error) => Err(error),
        }
    }

    pub fn bytes(&self) -> u64 {
        sizes(&self.dirs, false).fold(0, |sum, (_, bytes)| sum.saturating_add(bytes))
    }
}

pub(super) async fn log_dirs(
    cluster: &Cluster,
    broker: &Endpoint,
) -> Result<Vec<DescribeLogDirsResult>, ClusterError> {
    Ok(describe_dirs(cluster, broker).await?.results)
}

async fn describe_dirs(
    cluster: &Cluster,
    broker: &Endpoint,
) -> Result<DescribeLogDirsResponse, ClusterError> {
    let response = cluster.ask(broker, &DescribeLogDirsRequest { topics: None }).await?;
    ClusterError::check(response.error_code, None, || format!("describe the disks of {broker}"))?;
    Ok(response)
}

/// The logs in these directories or, with `future`, the copies that moves between them are making.
pub(super) fn sizes(
    dirs: &[DescribeLogDirsResult],
    future: bool,
) -> impl Iterator<Item = (TopicPartition, u64)> {
    dirs.iter().flat_map(|dir| &dir.topics).flat_map(move |topic| {
        let logs = topic.partitions.iter().filter(move |log| log.is_future_key == future);
        // The clamp keeps any sum of sizes from overflowing.
        logs.map(|log| {
            (
                TopicPartition::new(&topic.name, log.partition_index),
                log.partition_size.clamp(0, 1 << 46) as u64,
            )
        })
    })
}

pub(super) async fn moving(cluster: &Cluster) -> Result<BTreeMap<TopicPartition, Vec<i32>>, ClusterError> {
    let response = cluster.ask_any(&ListPartitionReassignmentsRequest::default()).await?;
    ClusterError::check(response.error_code, response.error_message, || "list the reassignments".into())?;
    let moves = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| {
            (TopicPartition::new(&topic.name, partition.partition_index), partition.adding_replicas.clone())
        })
    });
    Ok(moves.collect())
}

async fn describe_quorum(cluster: &Cluster) -> Result<Option<PartitionData>, ClusterError> {
    let log = DescribeQuorumTopic {
        topic_name: METADATA_TOPIC.into(),
        partitions: vec![DescribeQuorumPartition::default()],
    };
    let request = DescribeQuorumRequest { topics: vec![log] };
    let runtime = &cluster.runtime;
    let Some(response) = runtime.before(runtime.now() + QUORUM_TIMEOUT, cluster.ask_any(&request)).await
    else {
        return Ok(None);
    };
    let response = response?;
    ClusterError::check(response.error_code, response.error_message, || "describe the quorum".into())?;
    let quorum = response.topics.into_iter().flat_map(|topic| topic.partitions).next();
    Ok(quorum.filter(|quorum| quorum.error_code == ErrorCode::None))
}
