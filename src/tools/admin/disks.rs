//! Evens out each broker's log directories, and empties those that are cordoned, with AlterReplicaLogDirs (KIP-113).

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use super::moves::{POLL_INTERVAL, unless_interrupted};
use super::progress::MoveProgress;
use super::state::{log_dirs, sizes};
use super::{ClusterState, MoveOutcome, throttles};
use crate::client::{Cluster, ClusterError, TopicPartition};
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
    pub topic_partition: TopicPartition,
    pub from: Str,
    pub to: Str,
    pub bytes: u64,
}

/// Fails if a cordoned disk cannot be emptied. A broker that is cordoned whole is left to `drain`.
pub fn plan_disks(state: &ClusterState) -> Result<Vec<DiskMove>, String> {
    let brokers = state.nodes.iter().filter(|(_, node)| !node.is_cordoned);
    let plans = brokers.filter_map(|(&id, node)| Some(plan_broker(id, node.address.as_ref()?, &node.dirs)));
    Ok(plans.collect::<Result<Vec<_>, _>>()?.concat())
}

/// Takes the largest logs first. A disk's load is the share of it that logs take.
fn plan_broker(
    node: i32,
    broker: &Endpoint,
    dirs: &[DescribeLogDirsResult],
) -> Result<Vec<DiskMove>, String> {
    let logs = |at: usize| {
        sizes(slice::from_ref(&dirs[at]), false)
            .map(move |(topic_partition, bytes)| (bytes, topic_partition, at))
    };
    let mut held: Vec<u64> = (0..dirs.len()).map(|at| logs(at).map(|(bytes, ..)| bytes).sum()).collect();
    let mut room: Vec<u64> = dirs.iter().map(|dir| dir.usable_bytes.try_into().unwrap_or(u64::MAX)).collect();
    let load = |at: usize, bytes: u64| bytes as f64 / dirs[at].total_bytes.max(1) as f64;
    let (mut largest_first, mut moves): (Vec<_>, _) = ((0..dirs.len()).flat_map(logs).collect(), Vec::new());
    largest_first.sort_by(|a, b| b.cmp(a));
    for (bytes, topic_partition, from) in largest_first {
        let destinations = (0..dirs.len()).filter(|&at| {
            dirs[at].error_code == ErrorCode::None && !dirs[at].is_cordoned && room[at] > bytes
        });
        let Some(to) =
            destinations.min_by(|&a, &b| load(a, held[a] + bytes).total_cmp(&load(b, held[b] + bytes)))
        else {
            if dirs[from].is_cordoned {
                return Err(format!(
                    "{:?} of node {node} cannot be emptied: no other disk can take {topic_partition}",
                    dirs[from].log_dir
                ));
            }
            continue;
        };
        let before = load(from, held[from]);
        let after = load(to, held[to] + bytes);
        let is_uneven = before - load(to, held[to]) > before / TOLERANCE;
        if dirs[from].is_cordoned || (bytes > 0 && is_uneven && after < before) {
            (held[from], held[to], room[to]) = (held[from] - bytes, held[to] + bytes, room[to] - bytes);
            let from = dirs[from].log_dir.clone();
            let to = dirs[to].log_dir.clone();
            moves.push(DiskMove { node, broker: broker.clone(), topic_partition, from, to, bytes });
        }
    }
    Ok(moves)
}

pub async fn move_between_disks(
    cluster: &Cluster,
    state: &ClusterState,
    moves: &[DiskMove],
    throttle: Option<u64>,
    interrupted: &Flag,
) -> Result<MoveOutcome, ClusterError> {
    if let Some(rate) = throttle {
        throttles::set(cluster, state, &[], rate).await?;
    }
    let moving = async {
        for disk_move in moves {
            send(cluster, disk_move, &disk_move.to).await?;
        }
        watch(cluster, moves).await
    };
    let outcome = unless_interrupted(interrupted, moving).await;
    if outcome.as_ref().is_ok_and(|&outcome| outcome == MoveOutcome::Interrupted) {
        for (disk_move, _) in unfinished(cluster, moves).await? {
            send(cluster, disk_move, &disk_move.from).await?;
        }
    }
    throttles::clear(cluster).await.and(outcome)
}

async fn send(
    cluster: &Cluster,
    DiskMove { broker, topic_partition, .. }: &DiskMove,
    to: &Str,
) -> Result<(), ClusterError> {
    let topics = vec![AlterReplicaLogDirTopic {
        name: topic_partition.topic.clone(),
        partitions: vec![topic_partition.index],
    }];
    let request = AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path: to.clone(), topics }] };
    let response = cluster.ask(broker, &request).await?;
    let mut results = response.results.iter().flat_map(|topic| &topic.partitions);
    results.try_for_each(|result| {
        ClusterError::check(result.error_code, None, || format!("move {topic_partition} to {to}"))
    })
}

async fn watch(cluster: &Cluster, moves: &[DiskMove]) -> Result<(), ClusterError> {
    let mut progress = MoveProgress::default();
    let bytes = moves.iter().map(|disk_move| disk_move.bytes).sum::<u64>();
    loop {
        let left = cluster.retrying(async || unfinished(cluster, moves).await).await?;
        if left.is_empty() {
            MoveProgress::finish(moves.len());
            return Ok(());
        }
        let mut missing = 0;
        for (disk_move, copied) in &left {
            // A move without a future log has been dropped, as when the broker has restarted or the disk has filled up.
            let action = format!("move {} to {}", disk_move.topic_partition, disk_move.to);
            let message = Some("the broker has given the move up".into());
            missing += disk_move.bytes.saturating_sub(copied.ok_or(ClusterError::Refused {
                action,
                code: ErrorCode::KafkaStorageError,
                message,
            })?);
        }
        progress
            .line(cluster.runtime.now(), (moves.len() - left.len(), moves.len()), (bytes - missing, bytes))
            .into_iter()
            .for_each(say);
        cluster.runtime.sleep(POLL_INTERVAL).await;
    }
}

/// The moves whose logs are still in their old directory, each with the size of its future log if there is one.
async fn unfinished<'a>(
    cluster: &Cluster,
    moves: &'a [DiskMove],
) -> Result<Vec<(&'a DiskMove, Option<u64>)>, ClusterError> {
    let mut left = Vec::new();
    for moves in moves.chunk_by(|a, b| a.node == b.node) {
        let dirs = log_dirs(cluster, &moves[0].broker).await?;
        let held = dirs.iter().flat_map(|dir| {
            sizes(slice::from_ref(dir), false).map(|(topic_partition, _)| (&dir.log_dir, topic_partition))
        });
        let (held, copies): (BTreeSet<_>, BTreeMap<_, _>) = (held.collect(), sizes(&dirs, true).collect());
        let unmoved = moves
            .iter()
            .filter(|disk_move| held.contains(&(&disk_move.from, disk_move.topic_partition.clone())));
        left.extend(unmoved.map(|disk_move| (disk_move, copies.get(&disk_move.topic_partition).copied())));
    }
    Ok(left)
}
