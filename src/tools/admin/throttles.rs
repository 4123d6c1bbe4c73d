//! Sets and clears the throttles that `kafka-reassign-partitions` uses.

use super::{Move, Survey};
use crate::client::{Change, Cluster, ClusterError, Owner, Settings, by_topic};
use crate::wire::Str;

const RATES: [&str; 3] = [
    "leader.replication.throttled.rate",
    "follower.replication.throttled.rate",
    "replica.alter.log.dirs.io.max.bytes.per.second",
];
const LISTS: [&str; 2] = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];

pub fn is_set(settings: &Settings) -> bool {
    RATES.iter().chain(&LISTS).any(|key| settings.own.get(*key).is_some_and(|value| !value.is_empty()))
}

/// Holds each broker's part in these moves, and in moves between its disks, to `rate` bytes a second.
pub async fn set(cluster: &Cluster, survey: &Survey, moves: &[Move], rate: u64) -> Result<(), ClusterError> {
    cluster.change_settings(Owner::Broker, of_brokers(survey, Some(rate.to_string()))).await?;
    let copying = moves.iter().filter(|it| it.added().next().is_some()).map(|it| (&it.place, it));
    let lists = by_topic(copying).map(|(topic, moves)| {
        let lists = [list(&moves, |it| it.from.clone()), list(&moves, |it| it.added().collect())];
        (topic, LISTS.into_iter().map(String::from).zip(lists.map(Some)).collect())
    });
    cluster.change_settings(Owner::Topic, lists.collect()).await
}

/// All that there are, as an earlier command may have been killed before it could clear its own.
pub async fn clear(cluster: &Cluster) -> Result<(), ClusterError> {
    let survey = Survey::take(cluster).await?;
    let lists = survey
        .throttled_topics
        .iter()
        .map(|topic| (topic.clone(), LISTS.map(|key| (key.into(), None)).into()));
    cluster.change_settings(Owner::Topic, lists.collect()).await?;
    cluster.change_settings(Owner::Broker, of_brokers(&survey, None)).await
}

fn of_brokers(survey: &Survey, rate: Option<String>) -> Vec<Change> {
    let brokers = survey.nodes.iter().filter(|(_, node)| node.address.is_some());
    brokers
        .map(|(id, _)| (Str::from(id.to_string()), RATES.map(|key| (key.into(), rate.clone())).into()))
        .collect()
}

/// All of the topic's replicas, if the list would be too long for a setting.
fn list(moves: &[&Move], brokers: fn(&Move) -> Vec<i32>) -> String {
    let replicas =
        moves.iter().flat_map(|it| brokers(it).into_iter().map(|id| format!("{}:{id}", it.place.index)));
    Some(replicas.collect::<Vec<_>>().join(","))
        .filter(|list| list.len() <= i16::MAX as usize)
        .unwrap_or("*".into())
}
