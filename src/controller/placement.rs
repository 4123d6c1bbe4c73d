//! Validates the replica assignments of new partitions, and sets their first leader and ISR. Kafka does this
//! in `ReplicationControlManager`.

use std::ops::Range;

use super::decision::{ApiError, Decision, repeated};
use super::policy::ElectionPolicy;
use super::replica_placer::ReplicaPlacer;
use crate::metadata::records::{PartitionState, PartitionsRecord};
use crate::metadata::{BrokerId, Image, Partition, Record, ReplicaEnd, Replicas};
use crate::wire::{ErrorCode, Uuid};

/// Kafka's bound, which keeps one request from taking all of the memory or of the controller's time.
const MAX_NEW_PARTITIONS: i64 = 10_000;

/// Refuses a request whose topics ask for too many new partitions between them.
pub(super) fn check_total(counts: impl Iterator<Item = i64>) -> Result<(), ApiError> {
    let total: i64 = counts.filter(|&count| count > 0).sum();
    if total > MAX_NEW_PARTITIONS {
        let message = format!("One request may make at most {MAX_NEW_PARTITIONS} partitions, not {total}.");
        return Err(ApiError::new(ErrorCode::PolicyViolation, message));
    }
    Ok(())
}

/// New partitions on brokers that the placer chooses, for a topic that already has `existing`.
pub(super) fn place(
    image: &Image,
    placer: &mut ReplicaPlacer,
    existing: &[Partition],
    indexes: Range<i32>,
    factor: usize,
) -> Result<Vec<PartitionState>, ApiError> {
    let count = image.brokers().count();
    let problem = if !(1..=count).contains(&factor) {
        format!("{count} broker(s) are registered")
    } else if let Some(rows) = placer.place(existing, indexes.len(), factor) {
        return Ok(indexes
            .zip(rows)
            .map(|(index, replicas)| new_partition(image, index, replicas))
            .collect());
    } else {
        format!("all {count} broker(s) are fenced or stopping")
    };
    let message = format!("The replication factor is {factor}, but {problem}.");
    Err(ApiError::new(ErrorCode::InvalidReplicationFactor, message))
}

/// A partition on the brokers that a client chose. `factor` is that of the topic's other partitions.
pub(super) fn assign(
    image: &Image,
    index: i32,
    replicas: &[BrokerId],
    factor: usize,
) -> Result<PartitionState, ApiError> {
    check_brokers(image, index, replicas)?;
    let problem = if replicas.len() != factor {
        format!("{} broker(s), but the topic's other partitions have {factor}", replicas.len())
    } else if !replicas.iter().any(|&id| image.is_usable(id)) {
        "only brokers that are fenced or stopping".into()
    } else {
        return Ok(new_partition(image, index, replicas.into()));
    };
    Err(misassigned(index, &problem))
}

pub(super) fn check_brokers(image: &Image, index: i32, replicas: &[BrokerId]) -> Result<(), ApiError> {
    let problem = if replicas.is_empty() {
        "no brokers".into()
    } else if let Some(id) = replicas.iter().find(|&&id| image.broker(id).is_none()) {
        format!("broker {id}, which is not registered")
    } else if let Some(id) = repeated(replicas).first() {
        format!("broker {id} more than once")
    } else {
        return Ok(());
    };
    Err(misassigned(index, &problem))
}

fn misassigned(index: i32, problem: &str) -> ApiError {
    ApiError::new(ErrorCode::InvalidReplicaAssignment, format!("Partition {index} is assigned {problem}."))
}

fn new_partition(image: &Image, index: i32, replicas: Replicas) -> PartitionState {
    let isr = replicas.only(|id| image.is_usable(id));
    let absent = replicas.without(&isr).only(|_| replicas.len() > 1);
    let empty = |&broker| ReplicaEnd { broker, is_absent: true, end: Some(Default::default()) };
    let log_ends = absent.iter().map(empty).collect();
    PartitionState { index, partition: Partition { log_ends, ..Partition::new(replicas, isr) } }
}

/// Records new partitions. The topic's configs must have been recorded already.
///
/// A partition that starts below `min.insync.replicas` commits nothing, so its other replicas miss nothing
/// and start in the ELR.
pub(super) fn record_new(decision: &mut Decision<'_>, topic_id: Uuid, mut partitions: Vec<PartitionState>) {
    let image = decision.image();
    let policy = ElectionPolicy::of_cluster(decision.config, decision.image());
    let min_isr = image.topic_by_id(topic_id).map_or(policy, |topic| policy.for_topic(topic)).min_isr;
    for PartitionState { partition, .. } in
        partitions.iter_mut().filter(|state| state.partition.isr.len() < min_isr)
    {
        partition.eligible = partition.replicas.without(&partition.isr);
    }
    debug_assert!(
        partitions.iter().all(|state| state.partition.is_consistent() && !state.partition.isr.is_empty()),
        "a new partition has a leader in its ISR, and its ISR among its replicas"
    );
    decision.record(Record::Partitions(PartitionsRecord { topic_id, partitions }));
}
