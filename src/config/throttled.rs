//! Which replicas are throttled while they catch up, and to what rate.

use std::collections::BTreeSet;

use super::layers::Layers;
use super::setting::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ThrottledReplicas {
    All,
    /// Partition indexes, each with a broker's id.
    Listed(BTreeSet<(i32, i32)>),
}

impl ThrottledReplicas {
    pub(super) fn new(list: Value<'_>) -> Self {
        let replica = |item: &str| {
            let (partition, broker) = item.split_once(':')?;
            Some((partition.parse().ok()?, broker.parse().ok()?))
        };
        match list.text() {
            "*" => Self::All,
            _ => Self::Listed(list.items().filter_map(replica).collect()),
        }
    }

    pub fn contains(&self, partition: i32, broker: i32) -> bool {
        match self {
            Self::All => true,
            Self::Listed(replicas) => replicas.contains(&(partition, broker)),
        }
    }
}

/// In bytes a second. `None` is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ThrottledRates {
    pub leader: Option<u64>,
    pub follower: Option<u64>,
    /// Between a broker's own directories.
    pub moves: Option<u64>,
}

impl Layers<'_> {
    pub fn throttled_rates(self) -> ThrottledRates {
        // A rate of zero is taken for the least that there is.
        let rate =
            |name| Some(self.broker_value(name).whole::<u64>().max(1)).filter(|&it| it < i64::MAX as u64);
        ThrottledRates {
            leader: rate("leader.replication.throttled.rate"),
            follower: rate("follower.replication.throttled.rate"),
            moves: rate("replica.alter.log.dirs.io.max.bytes.per.second"),
        }
    }
}
