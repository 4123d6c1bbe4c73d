//! Carries out a plan: throttle, reassign, wait, elect, and clear the throttles.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_lite::future;

use super::progress::Progress;
use super::survey::{log_dirs, moving, sizes};
use super::{Move, Survey, throttles};
use crate::client::{Cluster, ClusterError, Owner, Place, by_topic, join_all};
use crate::config::{CORDONED_DIRS, EVERY_DIR};
use crate::runtime::Flag;
use crate::text::say;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use crate::wire::messages::elect_leaders::ElectLeadersRequest;

pub(super) const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// The moves that were not done have been called off.
    Interrupted,
}

pub async fn cordon(cluster: &Cluster, node: i32, is_cordoned: bool) -> Result<(), ClusterError> {
    let edit = (CORDONED_DIRS.to_owned(), is_cordoned.then(|| EVERY_DIR.to_owned()));
    cluster.change_settings(Owner::Broker, vec![(node.to_string().into(), vec![edit])]).await
}

/// Also sees out the moves that the survey found under way. If it fails, the moves go on, and stay throttled.
pub async fn carry_out(
    cluster: &Cluster,
    survey: &Survey,
    moves: &[Move],
    throttle: Option<u64>,
    interrupted: &Flag,
) -> Result<Ending, ClusterError> {
    let awaited: Vec<_> = moves.iter().cloned().chain(survey.moves_under_way()).collect();
    if let Some(rate) = throttle.filter(|_| awaited.iter().any(|it| it.added().next().is_some())) {
        cluster.retrying(async || throttles::set(cluster, survey, &awaited, rate).await).await?;
    }
    reassign(cluster, moves.iter().map(|it| (&it.place, Some(it.to.clone()))).collect()).await?;
    let ending = unless(interrupted, watch(cluster, survey, &awaited)).await?;
    match ending {
        Ending::Done => elect_preferred(cluster).await?,
        Ending::Interrupted => reassign(cluster, moves.iter().map(|it| (&it.place, None)).collect()).await?,
    }
    if ending == Ending::Done || survey.moving.is_empty() {
        cluster.retrying(async || throttles::clear(cluster).await).await?;
    }
    Ok(ending)
}

pub(super) async fn unless(
    interrupted: &Flag,
    work: impl Future<Output = Result<(), ClusterError>>,
) -> Result<Ending, ClusterError> {
    let interruption = async {
        interrupted.wait().await;
        Ok(Ending::Interrupted)
    };
    future::or(async { work.await.map(|()| Ending::Done) }, interruption).await
}

impl Survey {
    fn moves_under_way(&self) -> impl Iterator<Item = Move> {
        self.partitions.iter().filter_map(|it| {
            let adding = self.moving.get(&it.place)?;
            let from = it.replicas.iter().copied().filter(|id| !adding.contains(id)).collect();
            Some(Move { place: it.place.clone(), from, to: it.replicas.clone(), bytes: it.bytes })
        })
    }
}

/// No replicas cancel a move.
async fn reassign(cluster: &Cluster, targets: Vec<(&Place, Option<Vec<i32>>)>) -> Result<(), ClusterError> {
    let partitions = targets
        .into_iter()
        .map(|(place, replicas)| (place, ReassignablePartition { partition_index: place.index, replicas }));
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
            for it in topic.partitions.into_iter().filter(|it| !is_moot(it.error_code)) {
                ClusterError::check(it.error_code, it.error_message, || {
                    format!("move {}-{}", topic.name, it.partition_index)
                })?;
            }
        }
        Ok(())
    };
    cluster.retrying(attempt).await
}

async fn watch(cluster: &Cluster, survey: &Survey, moves: &[Move]) -> Result<(), ClusterError> {
    let (mut progress, bytes) = (Progress::default(), moves.iter().map(Move::bytes_to_copy).sum::<u64>());
    loop {
        let under_way = cluster.retrying(async || moving(cluster).await).await?;
        let left: Vec<_> = moves.iter().filter(|it| under_way.contains_key(&it.place)).collect();
        if left.is_empty() {
            Progress::finish(moves.len());
            return Ok(());
        }
        let copied = bytes - missing_bytes(cluster, survey, &left).await;
        progress
            .line(cluster.runtime.now(), (moves.len() - left.len(), moves.len()), (copied, bytes))
            .into_iter()
            .for_each(say);
        cluster.runtime.sleep(LOOK_AGAIN_AFTER).await;
    }
}

/// A broker that does not answer counts as having nothing yet.
async fn missing_bytes(cluster: &Cluster, survey: &Survey, moves: &[&Move]) -> u64 {
    let takers: BTreeSet<_> = moves.iter().flat_map(|it| it.added()).collect();
    let held = takers.into_iter().map(async |id| {
        let dirs = log_dirs(cluster, survey.nodes.get(&id)?.address.as_ref()?).await.ok()?;
        Some(sizes(&dirs, false).map(|(place, bytes)| ((id, place), bytes)).collect::<Vec<_>>())
    });
    let held: BTreeMap<_, _> = join_all(held).await.into_iter().flatten().flatten().collect();
    let missing =
        |it: &Move, id| it.bytes.saturating_sub(held.get(&(id, it.place.clone())).copied().unwrap_or(0));
    moves.iter().flat_map(|it| it.added().map(|id| missing(it, id))).sum()
}

/// A preferred leader that is out of sync just now takes over by itself, later.
async fn elect_preferred(cluster: &Cluster) -> Result<(), ClusterError> {
    let request = ElectLeadersRequest { topic_partitions: None, ..Default::default() };
    let attempt = async || {
        ClusterError::check(cluster.ask_any(&request).await?.error_code, None, || "elect leaders".into())
    };
    cluster.retrying(attempt).await
}
