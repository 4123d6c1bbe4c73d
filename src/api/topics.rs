//! What the APIs that describe and change topics have in common.

use std::collections::BTreeSet;

use crate::controller::{Refusal, check_topic_name};
use crate::metadata::{BrokerId, Image, Partition};
use crate::wire::{ErrorCode, Str};

/// Sets of operations, each a bit at its ACL code. With no authorizer, all that apply are allowed.
pub mod operations {
    const READ: i32 = 1 << 3;
    const WRITE: i32 = 1 << 4;
    const CREATE: i32 = 1 << 5;
    const DELETE: i32 = 1 << 6;
    const ALTER: i32 = 1 << 7;
    const DESCRIBE: i32 = 1 << 8;
    const CLUSTER_ACTION: i32 = 1 << 9;
    const DESCRIBE_CONFIGS: i32 = 1 << 10;
    const ALTER_CONFIGS: i32 = 1 << 11;
    const IDEMPOTENT_WRITE: i32 = 1 << 12;

    const SHARED: i32 = CREATE | ALTER | DESCRIBE | DESCRIBE_CONFIGS | ALTER_CONFIGS;
    pub const ON_TOPIC: i32 = SHARED | READ | WRITE | DELETE;
    pub const ON_GROUP: i32 = READ | DELETE | DESCRIBE | DESCRIBE_CONFIGS | ALTER_CONFIGS;
    pub const ON_CLUSTER: i32 = SHARED | CLUSTER_ACTION | IDEMPOTENT_WRITE;

    pub fn if_asked(asked: bool, operations: i32) -> i32 {
        if asked { operations } else { i32::MIN }
    }
}

/// The error for a name that no topic has.
pub fn absent(name: &str) -> ErrorCode {
    check_topic_name(name).map_or_else(|refusal| refusal.code, |()| ErrorCode::UnknownTopicOrPartition)
}

/// A partition as the clients of one listener can reach it.
pub struct Reach {
    pub leader: Result<BrokerId, ErrorCode>,
    pub offline_replicas: Vec<BrokerId>,
}

impl Reach {
    pub fn new(image: &Image, listener: &str, partition: &Partition) -> Self {
        let listens = |id| image.broker(id).map(|broker| broker.endpoint(listener).is_some());
        let leader = match listens(partition.leader) {
            Some(true) => Ok(partition.leader),
            Some(false) => Err(ErrorCode::ListenerNotFound),
            None => Err(ErrorCode::LeaderNotAvailable),
        };
        let offline_replicas =
            partition.replicas.iter().copied().filter(|&id| listens(id) != Some(true)).collect();
        Self { leader, offline_replicas }
    }
}

/// Pairs what a command was about with what became of each. What was repeated is answered once.
pub fn outcomes<K: Ord + Clone, T: Clone>(
    keys: Vec<K>,
    reply: Result<Vec<Result<T, Refusal>>, Refusal>,
) -> impl Iterator<Item = (K, Result<T, Refusal>)> {
    let results = reply.unwrap_or_else(|refusal| vec![Err(refusal); keys.len()]);
    let mut answered = BTreeSet::new();
    keys.into_iter().zip(results).filter(move |(key, _)| answered.insert(key.clone()))
}

/// An outcome as a response's error code and message.
pub fn status<T>(outcome: &Result<T, Refusal>) -> (ErrorCode, Option<Str>) {
    outcome
        .as_ref()
        .err()
        .map_or((ErrorCode::None, None), |refusal| (refusal.code, Some(refusal.message.clone())))
}
