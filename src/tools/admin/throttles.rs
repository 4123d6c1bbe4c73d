//! Sets and clears the throttles that `kafka-reassign-partitions` uses.

use super::{ClusterState, Reassignment};
use crate::client::{Cluster, ClusterError, ConfigResourceType, ResourceConfigs, ResourceEdits, by_topic};
use crate::wire::Str;

const RATES: [&str; 3] = [
    "leader.replication.throttled.rate",
    "follower.replication.throttled.rate",
    "replica.alter.log.dirs.io.max.bytes.per.second",
];
const LISTS: [&str; 2] = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];

pub fn is_set(settings: &ResourceConfigs) -> bool {
    RATES.iter().chain(&LISTS).any(|key| settings.own.get(*key).is_some_and(|value| !value.is_empty()))
}

/// Holds each broker's part in these moves, and in moves between its disks, to `rate` bytes a second.
pub async fn set(
    cluster: &Cluster,
    state: &ClusterState,
    moves: &[Reassignment],
    rate: u64,
) -> Result<(), ClusterError> {
    cluster.change_settings(ConfigResourceType::Broker, of_brokers(state, Some(rate.to_string()))).await?;
    let copying = moves
        .iter()
        .filter(|reassignment| reassignment.added().next().is_some())
        .map(|reassignment| (&reassignment.topic_partition, reassignment));
    let lists = by_topic(copying).map(|(topic, moves)| {
        let lists = [
            list(&moves, |reassignment| reassignment.from.clone()),
            list(&moves, |reassignment| reassignment.added().collect()),
        ];
        (topic, LISTS.into_iter().map(String::from).zip(lists.map(Some)).collect())
    });
    cluster.change_settings(ConfigResourceType::Topic, lists.collect()).await
}

/// Clears every throttle, since an earlier command may have been killed before it could clear its own.
pub async fn clear(cluster: &Cluster) -> Result<(), ClusterError> {
    let state = ClusterState::fetch(cluster).await?;
    let lists = state
        .throttled_topics
        .iter()
        .map(|topic| (topic.clone(), LISTS.map(|key| (key.into(), None)).into()));
    cluster.change_settings(ConfigResourceType::Topic, lists.collect()).await?;
    cluster.change_settings(ConfigResourceType::Broker, of_brokers(&state, None)).await
}

fn of_brokers(state: &ClusterState, rate: Option<String>) -> Vec<ResourceEdits> {
    let brokers = state.nodes.iter().filter(|(_, node)| node.address.is_some());
    brokers
        .map(|(id, _)| (Str::from(id.to_string()), RATES.map(|key| (key.into(), rate.clone())).into()))
        .collect()
}

/// The value of a `throttled.replicas` setting. It is `*` if the list would be too long for a setting.
fn list(moves: &[&Reassignment], brokers: fn(&Reassignment) -> Vec<i32>) -> String {
    let replicas = moves.iter().flat_map(|reassignment| {
        brokers(reassignment).into_iter().map(|id| format!("{}:{id}", reassignment.topic_partition.index))
    });
    Some(replicas.collect::<Vec<_>>().join(","))
        .filter(|list| list.len() <= i16::MAX as usize)
        .unwrap_or("*".into())
}
