//! How followers fetch from their leaders, and how replication is throttled (KIP-73). Kafka's counterparts are
//! `ReplicationConfigs` and `QuotaConfig`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::declare::{Declaration, NO_LIMIT, int, list, long, one_of, settings};
use super::layers::Layers;
use super::setting::allow_if;
use super::value::items;

const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

settings! {
    #[derive(Debug, Clone)]
    pub struct ReplicationConfig {
        /// A follower that stays behind its leader for this long leaves the in-sync replicas.
        pub replica_lag_time_max: Duration = long("replica.lag.time.max.ms", 1).default("30000");
        /// If set, a consumer with client.rack is sent to an in-sync replica in its rack.
        pub selects_replicas: bool =
            one_of("replica.selector.class", &[RACK_AWARE_SELECTOR]).map(|class| !class.is_empty());
        /// How often the high watermarks that have moved are checkpointed.
        pub high_watermark_checkpoint_interval: Duration =
            long("replica.high.watermark.checkpoint.interval.ms", 0).default("5000");
    }
}

settings! {
    #[derive(Debug, Clone)]
    pub struct FetcherConfig {
        /// How long a follower's fetch waits for records.
        pub wait_max_ms: i32 = int("replica.fetch.wait.max.ms", 0).default("500");
        /// How many bytes end a follower's wait for records.
        pub min_bytes: i32 = int("replica.fetch.min.bytes", 0).default("1");
        /// The most that a follower fetches of one partition at a time, unless one batch is larger.
        pub partition_max_bytes: i32 = int("replica.fetch.max.bytes", 0).default("1048576");
        /// The most that a follower fetches of all partitions at a time, unless one batch is larger.
        pub response_max_bytes: i32 = int("replica.fetch.response.max.bytes", 0).default("10485760");
        /// The longest pause after a failed fetch. The first is 2 ms, and each doubles.
        pub backoff: Duration = int("replica.fetch.backoff.ms", 0).default("1000");
    }
    inputs {
        /// How long past replica.fetch.wait.max.ms a fetch may go unanswered before the follower connects again.
        socket_timeout: Duration = int("replica.socket.timeout.ms", 1).default("30000");
    }
    derived(_) {
        /// For a whole request, its wait for records included.
        pub timeout: Duration = Duration::from_millis(wait_max_ms.unsigned_abs().into()) + socket_timeout;
    }
}

settings! {
    /// `None` is no limit.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct ThrottledRates {
        /// The bytes a second that this broker copies to move partitions between its log directories.
        pub moves: Option<u64> = throttled_rate("replica.alter.log.dirs.io.max.bytes.per.second");
        /// The bytes a second that this broker sends from throttled replicas to followers that are out of sync.
        pub leader: Option<u64> = throttled_rate("leader.replication.throttled.rate");
        /// The bytes a second that this broker fetches for throttled replicas that are out of sync.
        pub follower: Option<u64> = throttled_rate("follower.replication.throttled.rate");
    }
}

/// A rate of zero is taken for one byte a second.
const fn throttled_rate(name: &'static str) -> Declaration<u64, Option<u64>> {
    long(name, 0).default(NO_LIMIT).dynamic().map(|rate: u64| (rate < i64::MAX as u64).then_some(rate.max(1)))
}

impl Layers<'_> {
    pub fn throttled_rates(self) -> ThrottledRates {
        ThrottledRates::read(self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ThrottledReplicas {
    All,
    /// Partition indexes, each with a broker's id.
    Listed(BTreeSet<(i32, i32)>),
}

impl ThrottledReplicas {
    pub fn contains(&self, partition: i32, broker: i32) -> bool {
        match self {
            Self::All => true,
            Self::Listed(replicas) => replicas.contains(&(partition, broker)),
        }
    }
}

pub const fn throttled_replicas(name: &'static str) -> Declaration<Vec<String>, ThrottledReplicas> {
    list(name).default("").check(check_replicas).map(|replicas| match &replicas[..] {
        [only] if only == "*" => ThrottledReplicas::All,
        _ => ThrottledReplicas::Listed(replicas.iter().filter_map(|item| parse_replica(item)).collect()),
    })
}

fn check_replicas(list: &str) -> Result<(), String> {
    let is_replica = |item: &str| !item.contains('-') && parse_replica(item).is_some();
    allow_if(list.trim() == "*" || items(list).all(is_replica), list, "* or a list of partition:broker")
}

fn parse_replica(item: &str) -> Option<(i32, i32)> {
    let (partition, broker) = item.split_once(':')?;
    Some((partition.parse().ok()?, broker.parse().ok()?))
}
