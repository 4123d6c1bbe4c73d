//! Evens out each broker's disks, and empties those that are cordoned.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use super::moves::{LOOK_AGAIN_AFTER, unless};
use super::progress::Progress;
use super::survey::{log_dirs, sizes};
use super::{Ending, Survey, throttles};
use crate::client::{Cluster, ClusterError, Place};
use crate::config::Endpoint;
use crate::runtime::Flag;
use crate::text::say;
use crate::wire::messages::alter_replica_log_dirs::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic, AlterReplicaLogDirsRequest,
};
use crate::wire::messages::describe_log_dirs::DescribeLogDirsResult;
use crate::wire::{ErrorCode, Str};

/// Disks whose loads differ by less than one part in this many are even enough.
const TOLERANCE: f64 = 10.0;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DiskMove {
    pub node: i32,
    pub broker: Endpoint,
    pub place: Place,
    pub from: Str,
    pub to: Str,
    pub bytes: u64,
}

/// Fails if a cordoned disk cannot be emptied. A broker that is cordoned whole is left to `drain`.
pub fn plan_disks(survey: &Survey) -> Result<Vec<DiskMove>, String> {
    let brokers = survey.nodes.iter().filter(|(_, node)| !node.is_cordoned);
    let plans = brokers.filter_map(|(&id, node)| Some(plan_broker(id, node.address.as_ref()?, &node.dirs)));
    Ok(plans.collect::<Result<Vec<_>, _>>()?.concat())
}

/// Takes the largest logs first. A disk's load is the share of it that logs take.
fn plan_broker(
    node: i32,
    broker: &Endpoint,
    dirs: &[DescribeLogDirsResult],
) -> Result<Vec<DiskMove>, String> {
    let logs =
        |at: usize| sizes(slice::from_ref(&dirs[at]), false).map(move |(place, bytes)| (bytes, place, at));
    let mut held: Vec<u64> = (0..dirs.len()).map(|at| logs(at).map(|(bytes, ..)| bytes).sum()).collect();
    let mut room: Vec<u64> = dirs.iter().map(|dir| dir.usable_bytes.try_into().unwrap_or(u64::MAX)).collect();
    let load = |at: usize, bytes: u64| bytes as f64 / dirs[at].total_bytes.max(1) as f64;
    let (mut largest_first, mut moves): (Vec<_>, _) = ((0..dirs.len()).flat_map(logs).collect(), Vec::new());
    largest_first.sort_by(|a, b| b.cmp(a));
    for (bytes, place, from) in largest_first {
        let takers = (0..dirs.len()).filter(|&at| {
            dirs[at].error_code == ErrorCode::None && !dirs[at].is_cordoned && room[at] > bytes
        });
        let Some(to) = takers.min_by(|&a, &b| load(a, held[a] + bytes).total_cmp(&load(b, held[b] + bytes)))
        else {
            if dirs[from].is_cordoned {
                return Err(format!(
                    "{:?} of node {node} cannot be emptied: no other disk can take {place}",
                    dirs[from].log_dir
                ));
            }
            continue;
        };
        let (before, after) = (load(from, held[from]), load(to, held[to] + bytes));
        let is_uneven = before - load(to, held[to]) > before / TOLERANCE;
        if dirs[from].is_cordoned || (bytes > 0 && is_uneven && after < before) {
            (held[from], held[to], room[to]) = (held[from] - bytes, held[to] + bytes, room[to] - bytes);
            let (from, to) = (dirs[from].log_dir.clone(), dirs[to].log_dir.clone());
            moves.push(DiskMove { node, broker: broker.clone(), place, from, to, bytes });
        }
    }
    Ok(moves)
}

pub async fn move_between_disks(
    cluster: &Cluster,
    survey: &Survey,
    moves: &[DiskMove],
    throttle: Option<u64>,
    interrupted: &Flag,
) -> Result<Ending, ClusterError> {
    if let Some(rate) = throttle {
        throttles::set(cluster, survey, &[], rate).await?;
    }
    let moving = async {
        for it in moves {
            send(cluster, it, &it.to).await?;
        }
        watch(cluster, moves).await
    };
    let ending = unless(interrupted, moving).await;
    if ending.as_ref().is_ok_and(|&ending| ending == Ending::Interrupted) {
        for (it, _) in unfinished(cluster, moves).await? {
            send(cluster, it, &it.from).await?;
        }
    }
    throttles::clear(cluster).await.and(ending)
}

async fn send(
    cluster: &Cluster,
    DiskMove { broker, place, .. }: &DiskMove,
    to: &Str,
) -> Result<(), ClusterError> {
    let topics = vec![AlterReplicaLogDirTopic { name: place.topic.clone(), partitions: vec![place.index] }];
    let request = AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path: to.clone(), topics }] };
    let response = cluster.ask(broker, &request).await?;
    let mut results = response.results.iter().flat_map(|topic| &topic.partitions);
    results.try_for_each(|it| ClusterError::check(it.error_code, None, || format!("move {place} to {to}")))
}

async fn watch(cluster: &Cluster, moves: &[DiskMove]) -> Result<(), ClusterError> {
    let (mut progress, bytes) = (Progress::default(), moves.iter().map(|it| it.bytes).sum::<u64>());
    loop {
        let left = cluster.retrying(async || unfinished(cluster, moves).await).await?;
        if left.is_empty() {
            Progress::finish(moves.len());
            return Ok(());
        }
        let mut missing = 0;
        for (it, copied) in &left {
            // As when the broker has restarted, or the disk has filled up.
            let (action, message) =
                (format!("move {} to {}", it.place, it.to), Some("the broker has given the move up".into()));
            missing += it.bytes.saturating_sub(copied.ok_or(ClusterError::Refused {
                action,
                code: ErrorCode::KafkaStorageError,
                message,
            })?);
        }
        progress
            .line(cluster.runtime.now(), (moves.len() - left.len(), moves.len()), (bytes - missing, bytes))
            .into_iter()
            .for_each(say);
        cluster.runtime.sleep(LOOK_AGAIN_AFTER).await;
    }
}

/// The moves whose logs are still where they were, each with the size of its copy if there is one.
async fn unfinished<'a>(
    cluster: &Cluster,
    moves: &'a [DiskMove],
) -> Result<Vec<(&'a DiskMove, Option<u64>)>, ClusterError> {
    let mut left = Vec::new();
    for moves in moves.chunk_by(|a, b| a.node == b.node) {
        let dirs = log_dirs(cluster, &moves[0].broker).await?;
        let held = dirs
            .iter()
            .flat_map(|dir| sizes(slice::from_ref(dir), false).map(|(place, _)| (&dir.log_dir, place)));
        let (held, copies): (BTreeSet<_>, BTreeMap<_, _>) = (held.collect(), sizes(&dirs, true).collect());
        let unmoved = moves.iter().filter(|it| held.contains(&(&it.from, it.place.clone())));
        left.extend(unmoved.map(|it| (it, copies.get(&it.place).copied())));
    }
    Ok(left)
}
