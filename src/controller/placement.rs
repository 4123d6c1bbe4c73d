//! Which brokers hold a new partition.

use std::ops::Range;

use super::decision::{Decision, Refusal, repeated};
use crate::metadata::records::PartitionState;
use crate::metadata::{BrokerId, Image, Partition};
use crate::wire::ErrorCode;

/// Kafka's bound, which keeps one request from taking all of the memory or of the controller's time.
const MAX_NEW_PARTITIONS: i64 = 10_000;

/// Refuses a request whose topics ask for too many new partitions between them.
pub(super) fn check_total(counts: impl Iterator<Item = i64>) -> Result<(), Refusal> {
    let total: i64 = counts.filter(|&count| count > 0).sum();
    if total > MAX_NEW_PARTITIONS {
        let message = format!("One request may make at most {MAX_NEW_PARTITIONS} partitions, not {total}.");
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    Ok(())
}

/// Deals partitions round the brokers. It starts anywhere, so that small topics do not pile up on one.
pub(super) fn spread(
    decision: &mut Decision<'_>,
    indexes: Range<i32>,
    factor: usize,
) -> Result<Vec<PartitionState>, Refusal> {
    let brokers: Vec<_> = decision.image().brokers().map(|broker| broker.id).collect();
    if !(1..=brokers.len()).contains(&factor) {
        let count = brokers.len();
        let message = format!("The replication factor is {factor}, but {count} broker(s) are registered.");
        return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
    }
    let start = decision.random.usize(..brokers.len());
    let place = |(index, first)| {
        let replicas = (first..first + factor).map(|at| brokers[at % brokers.len()]).collect();
        new_partition(index, replicas)
    };
    Ok(indexes.zip(start..).map(place).collect())
}

/// A partition on the brokers that a client chose. `factor` is that of the topic's other partitions.
pub(super) fn assign(
    image: &Image,
    index: i32,
    replicas: &[BrokerId],
    factor: usize,
) -> Result<PartitionState, Refusal> {
    let problem = if replicas.is_empty() {
        "no brokers".into()
    } else if let Some(id) = replicas.iter().find(|&&id| image.broker(id).is_none()) {
        format!("broker {id}, which is not registered")
    } else if let Some(id) = repeated(replicas).first() {
        format!("broker {id} more than once")
    } else if replicas.len() != factor {
        format!("{} broker(s), but the topic's other partitions have {factor}", replicas.len())
    } else {
        return Ok(new_partition(index, replicas.to_vec()));
    };
    Err(Refusal::new(
        ErrorCode::InvalidReplicaAssignment,
        format!("Partition {index} is assigned {problem}."),
    ))
}

/// Empty replicas are all in sync, so the first can lead.
fn new_partition(index: i32, replicas: Vec<BrokerId>) -> PartitionState {
    PartitionState { index, partition: Partition::new(replicas[..].into(), replicas[..].into()) }
}
