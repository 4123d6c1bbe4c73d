//! The settings of the group and transaction coordinators, and of the internal topics that hold their state. Kafka's
//! counterparts are `GroupCoordinatorConfig` and `TransactionLogConfig`.

use std::time::Duration;

use super::consumer::ConsumerConfig;
use super::declare::{MINUTE, int, long, settings, short};
use super::error::ConfigError;
use super::given::Given;
use super::topic_defaults::segment_size;

/// A coordinator's internal topic.
#[derive(Debug, Clone)]
pub struct CoordinatorLog {
    pub partitions: i32,
    pub replication_factor: i16,
    /// Whether the operator chose the factor.
    pub is_replication_factor_set: bool,
    pub segment_bytes: u64,
    pub min_insync_replicas: Option<i32>,
    pub load_buffer_size: usize,
    pub write_timeout: Duration,
}

settings! {
    #[derive(Debug, Clone)]
    pub struct GroupConfig {
        /// How long an empty group waits for more members before its first rebalance.
        pub initial_rebalance_delay: Duration = int("group.initial.rebalance.delay.ms", 0).default("3000");
        /// The shortest session timeout that a member may ask for.
        pub min_session_timeout: Duration = int("group.min.session.timeout.ms", 0).default("6000");
        /// The longest session timeout that a member may ask for.
        pub max_session_timeout: Duration = int("group.max.session.timeout.ms", 0).default("1800000");
        /// The most members in one classic group.
        pub max_size: usize = int("group.max.size", 1).default("2147483647");
        /// The longest metadata that a committed offset may carry.
        pub offset_metadata_max_bytes: usize = int("offset.metadata.max.bytes", 0).default("4096");
        /// How long offsets outlive their group's last member, or their commit if no member uses them.
        pub offsets_retention_ms: i64 = int("offsets.retention.minutes", 1).default("10080").unit_ms(MINUTE);
        /// How often expired offsets are looked for.
        pub offsets_retention_check_interval: Duration =
            long("offsets.retention.check.interval.ms", 1).default("600000");
    }
    inputs {
        /// How long a coordinator, of groups or of transactions, waits for a write.
        write_timeout: Duration = int("offsets.commit.timeout.ms", 1).default("5000");
        /// How many bytes of __consumer_offsets are read at a time when groups are loaded, up to 64 KiB.
        load_buffer_size: usize = int("offsets.load.buffer.size", 1).default("5242880");
        /// The partitions that __consumer_offsets is created with.
        partitions: i32 = int("offsets.topic.num.partitions", 1).default("50");
        /// The replicas of __consumer_offsets. Groups wait for that many brokers, unless it is unset on a lone node.
        replication_factor: i16 = short("offsets.topic.replication.factor", 1).default("3");
        /// The segment.bytes that __consumer_offsets is created with.
        segment_bytes: u64 = segment_size("offsets.topic.segment.bytes").default("104857600");
    }
    derived(values) {
        pub consumer: ConsumerConfig = ConsumerConfig::read(values);
        pub log: CoordinatorLog = CoordinatorLog {
            partitions,
            replication_factor,
            is_replication_factor_set: values.is_set(Self::replication_factor),
            segment_bytes,
            min_insync_replicas: None,
            load_buffer_size,
            write_timeout,
        };
    }
}

settings! {
    #[derive(Debug, Clone)]
    pub struct TransactionConfig {
        /// The longest transaction.timeout.ms that a producer may ask for.
        pub max_timeout_ms: i32 = int("transaction.max.timeout.ms", 1).default("900000");
        /// How long a transactional id is kept after its last transaction.
        pub id_expiration_ms: i64 = int("transactional.id.expiration.ms", 1).default("604800000");
    }
    inputs {
        /// The partitions that __transaction_state is created with.
        partitions: i32 = int("transaction.state.log.num.partitions", 1).default("50");
        /// The replicas of __transaction_state. Transactions wait for that many brokers, unless it is unset on a lone
        /// node.
        replication_factor: i16 = short("transaction.state.log.replication.factor", 1).default("3");
        /// The min.insync.replicas of __transaction_state, once that has its replicas.
        min_isr: i32 = int("transaction.state.log.min.isr", 1).default("2");
        /// The segment.bytes that __transaction_state is created with.
        segment_bytes: u64 = segment_size("transaction.state.log.segment.bytes").default("104857600");
        /// How many bytes of __transaction_state are read at a time when it is loaded, up to 64 KiB.
        load_buffer_size: usize = int("transaction.state.log.load.buffer.size", 1).default("5242880");
    }
    derived(values) {
        pub log: CoordinatorLog = CoordinatorLog {
            partitions,
            replication_factor,
            is_replication_factor_set: values.is_set(Self::replication_factor),
            segment_bytes,
            min_insync_replicas: Some(min_isr),
            load_buffer_size,
            write_timeout: GroupConfig::read(values).log.write_timeout,
        };
    }
}

impl GroupConfig {
    pub(super) fn check(&self, given: &Given) -> Result<(), ConfigError> {
        if self.min_session_timeout > self.max_session_timeout {
            let max = self.max_session_timeout.as_millis();
            let problem = format!("it may be at most group.max.session.timeout.ms, which is {max}");
            return Err(given.error(Self::min_session_timeout, problem));
        }
        self.consumer.check_defaults(given)
    }
}
