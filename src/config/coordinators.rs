//! The settings of transactions, and of the topics that coordinators keep their state in.

use std::time::Duration;

use super::consumer::ConsumerConfig;
use super::layers::Layers;

#[derive(Debug, Clone)]
pub struct CoordinatorLog {
    pub partitions: i32,
    pub replication_factor: i16,
    /// Whether the operator chose it.
    pub is_replication_factor_set: bool,
    pub segment_bytes: u64,
    pub min_insync_replicas: Option<i32>,
    pub load_buffer_size: usize,
    pub write_timeout: Duration,
}

impl CoordinatorLog {
    pub(super) fn of_groups(layers: Layers<'_>) -> Self {
        let get = |name| layers.broker_value(name);
        Self {
            partitions: get("offsets.topic.num.partitions").whole(),
            replication_factor: get("offsets.topic.replication.factor").whole(),
            is_replication_factor_set: layers.fixed.contains_key("offsets.topic.replication.factor"),
            segment_bytes: get("offsets.topic.segment.bytes").whole(),
            min_insync_replicas: None,
            load_buffer_size: get("offsets.load.buffer.size").whole(),
            write_timeout: get("offsets.commit.timeout.ms").millis(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct TransactionConfig {
    pub max_timeout_ms: i32,
    pub id_expiration_ms: i64,
    pub log: CoordinatorLog,
}

impl TransactionConfig {
    pub(super) fn new(layers: Layers<'_>) -> Self {
        let get = |name| layers.broker_value(name);
        Self {
            max_timeout_ms: get("transaction.max.timeout.ms").whole(),
            id_expiration_ms: get("transactional.id.expiration.ms").whole(),
            log: CoordinatorLog {
                partitions: get("transaction.state.log.num.partitions").whole(),
                replication_factor: get("transaction.state.log.replication.factor").whole(),
                is_replication_factor_set: layers
                    .fixed
                    .contains_key("transaction.state.log.replication.factor"),
                segment_bytes: get("transaction.state.log.segment.bytes").whole(),
                min_insync_replicas: Some(get("transaction.state.log.min.isr").whole()),
                load_buffer_size: get("transaction.state.log.load.buffer.size").whole(),
                write_timeout: get("offsets.commit.timeout.ms").millis(),
            },
        }
    }
}

#[derive(Debug, Clone)]
pub struct GroupConfig {
    pub initial_rebalance_delay: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub max_size: usize,
    pub consumer: ConsumerConfig,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention_ms: i64,
    pub offsets_retention_check_interval: Duration,
    pub log: CoordinatorLog,
}

impl GroupConfig {
    pub(super) fn new(layers: Layers<'_>) -> Self {
        let get = |name| layers.broker_value(name);
        Self {
            initial_rebalance_delay: get("group.initial.rebalance.delay.ms").millis(),
            min_session_timeout: get("group.min.session.timeout.ms").millis(),
            max_session_timeout: get("group.max.session.timeout.ms").millis(),
            max_size: get("group.max.size").whole(),
            consumer: ConsumerConfig::new(layers),
            offset_metadata_max_bytes: get("offset.metadata.max.bytes").whole(),
            offsets_retention_ms: get("offsets.retention.minutes").whole::<i64>() * 60_000,
            offsets_retention_check_interval: get("offsets.retention.check.interval.ms").millis(),
            log: CoordinatorLog::of_groups(layers),
        }
    }
}
