//! Carries out reassignments (KIP-455): throttle, reassign, wait, elect leaders, and clear the throttles.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_lite::future;

use super::progress::MoveProgress;
use super::state::{log_dirs, moving, sizes};
use super::{ClusterState, Reassignment, throttles};
use crate::client::{Cluster, ClusterError, ConfigResourceType, TopicPartition, by_topic, join_all};
use crate::config::{CORDONED_DIRS, EVERY_DIR};
use crate::runtime::Flag;
use crate::text::say;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MoveOutcome {
    Done,
    /// The unfinished moves have been cancelled.
    Interrupted,
}

pub async fn cordon(cluster: &Cluster, node: i32, is_cordoned: bool) -> Result<(), ClusterError> {
    let edit = (CORDONED_DIRS.to_owned(), is_cordoned.then(|| EVERY_DIR.to_owned()));
    cluster.change_settings(ConfigResourceType::Broker, vec![(node.to_string().into(), vec![edit])]).await
}

/// Also waits for the reassignments that were under way in `state`. After an error they all go on, still throttled.
pub async fn reassign_and_wait(
    cluster: &Cluster,
    state: &ClusterState,
    moves: &[Reassignment],
    throttle: Option<u64>,
    interrupted: &Flag,
) -> Result<MoveOutcome, ClusterError> {
    let awaited: Vec<_> = moves.iter().cloned().chain(state.moves_under_way()).collect();
    if let Some(rate) =
        throttle.filter(|_| awaited.iter().any(|reassignment| reassignment.added().next().is_some()))
    {
        cluster.retrying(async || throttles::set(cluster, state, &awaited, rate).await).await?;
    }
    reassign(
        cluster,
        moves
            .iter()
            .map(|reassignment| (&reassignment.topic_partition, Some(reassignment.to.clone())))
            .collect(),
    )
    .await?;
    let outcome = unless_interrupted(interrupted, watch(cluster, state, &awaited)).await?;
    match outcome {
        // A preferred replica that is not in the ISR just now takes over later, by automatic leader balancing.
        MoveOutcome::Done => cluster.retrying(async || cluster.elect_preferred_leaders(None).await).await?,
        MoveOutcome::Interrupted => {
            reassign(
                cluster,
                moves.iter().map(|reassignment| (&reassignment.topic_partition, None)).collect(),
            )
            .await?
        }
    }
    if outcome == MoveOutcome::Done || state.moving.is_empty() {
        cluster.retrying(async || throttles::clear(cluster).await).await?;
    }
    Ok(outcome)
}

pub(super) async fn unless_interrupted(
    interrupted: &Flag,
    work: impl Future<Output = Result<(), ClusterError>>,
) -> Result<MoveOutcome, ClusterError> {
    let interruption = async {
        interrupted.wait().await;
        Ok(MoveOutcome::Interrupted)
    };
    future::or(async { work.await.map(|()| MoveOutcome::Done) }, interruption).await
}

impl ClusterState {
    fn moves_under_way(&self) -> impl Iterator<Item = Reassignment> {
        self.partitions.iter().filter_map(|partition| {
            let adding = self.moving.get(&partition.topic_partition)?;
            let from = partition.replicas.iter().copied().filter(|id| !adding.contains(id)).collect();
            Some(Reassignment {
                topic_partition: partition.topic_partition.clone(),
                from,
                to: partition.replicas.clone(),
                bytes: partition.bytes,
            })
        })
    }
}

/// `None` in place of the replicas cancels a reassignment.
async fn reassign(
    cluster: &Cluster,
    targets: Vec<(&TopicPartition, Option<Vec<i32>>)>,
) -> Result<(), ClusterError> {
    let partitions = targets.into_iter().map(|(topic_partition, replicas)| {
        (topic_partition, ReassignablePartition { partition_index: topic_partition.index, replicas })
    });
    let topics = by_topic(partitions).map(|(name, partitions)| ReassignableTopic { name, partitions });
    let request = AlterPartitionReassignmentsRequest { topics: topics.collect(), ..Default::default() };
    let attempt = async || {
        let response = cluster.ask_any(&request).await?;
        ClusterError::check(response.error_code, response.error_message, || "reassign partitions".into())?;
        for topic in response.responses {
            // The move has just ended, or the topic has been deleted.
            let is_moot = |code| {
                matches!(code, ErrorCode::NoReassignmentInProgress | ErrorCode::UnknownTopicOrPartition)
            };
            for result in topic.partitions.into_iter().filter(|result| !is_moot(result.error_code)) {
                ClusterError::check(result.error_code, result.error_message, || {
                    format!("move {}-{}", topic.name, result.partition_index)
                })?;
            }
        }
        Ok(())
    };
    cluster.retrying(attempt).await
}

async fn watch(cluster: &Cluster, state: &ClusterState, moves: &[Reassignment]) -> Result<(), ClusterError> {
    let mut progress = MoveProgress::default();
    let bytes = moves.iter().map(Reassignment::bytes_to_copy).sum::<u64>();
    loop {
        let under_way = cluster.retrying(async || moving(cluster).await).await?;
        let left: Vec<_> = moves
            .iter()
            .filter(|reassignment| under_way.contains_key(&reassignment.topic_partition))
            .collect();
        if left.is_empty() {
            MoveProgress::finish(moves.len());
            return Ok(());
        }
        let copied = bytes - missing_bytes(cluster, state, &left).await;
        progress
            .line(cluster.runtime.now(), (moves.len() - left.len(), moves.len()), (copied, bytes))
            .into_iter()
            .for_each(say);
        cluster.runtime.sleep(POLL_INTERVAL).await;
    }
}

/// A broker that does not answer counts as having nothing yet.
async fn missing_bytes(cluster: &Cluster, state: &ClusterState, moves: &[&Reassignment]) -> u64 {
    let destinations: BTreeSet<_> = moves.iter().flat_map(|reassignment| reassignment.added()).collect();
    let held = destinations.into_iter().map(async |id| {
        let dirs = log_dirs(cluster, state.nodes.get(&id)?.address.as_ref()?).await.ok()?;
        Some(
            sizes(&dirs, false)
                .map(|(topic_partition, bytes)| ((id, topic_partition), bytes))
                .collect::<Vec<_>>(),
        )
    });
    let held: BTreeMap<_, _> = join_all(held).await.into_iter().flatten().flatten().collect();
    let missing = |reassignment: &Reassignment, id| {
        reassignment
            .bytes
            .saturating_sub(held.get(&(id, reassignment.topic_partition.clone())).copied().unwrap_or(0))
    };
    moves.iter().flat_map(|reassignment| reassignment.added().map(|id| missing(reassignment, id))).sum()
}
