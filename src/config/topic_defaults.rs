//! The broker's settings for topics: how they are created, and the defaults for their own settings. Kafka's
//! counterparts are `ServerLogConfigs` and `ServerTopicConfigSynonyms`.

use std::time::Duration;

use super::declare::{
    Declaration, FromWhole, HOUR, MINUTE, NO_LIMIT, boolean, double, int, int_between, list_of, long, one_of,
    settings,
};
use super::layers::Layers;
use super::setting::allow_if;

settings! {
    #[derive(Debug, Clone)]
    pub struct TopicsConfig {
        /// Whether asking for a missing topic creates it.
        pub auto_create_topics: bool = boolean("auto.create.topics.enable").default("true");
        /// Whether topics may be deleted.
        pub delete_topic_enable: bool = boolean("delete.topic.enable").default("true");
        /// The partitions of a topic that is created without a count.
        pub num_partitions: i32 = int("num.partitions", 1).default("1");
        /// The replicas of a topic that is created without a count.
        pub default_replication_factor: i16 =
            int_between("default.replication.factor", 1, i16::MAX as i32).default("1");
        /// A partition forgets an idempotent producer that is silent for this long.
        pub producer_id_expiration_ms: i64 = int("producer.id.expiration.ms", 1).default("86400000");
        /// How often expired producer ids are looked for.
        pub producer_id_expiration_check_interval: Duration =
            int("producer.id.expiration.check.interval.ms", 1).default("600000").internal();
    }
    derived(values) {
        pub is_num_partitions_set: bool = values.is_set(Self::num_partitions);
        pub is_replication_factor_set: bool = values.is_set(Self::default_replication_factor);
    }
}

settings! {
    /// `TopicConfig` reads these, as the synonyms of its own settings.
    pub struct TopicDefaults {
        /// The default unclean.leader.election.enable. It is the active controller that reads it.
        unclean_election: bool = boolean("unclean.leader.election.enable").default("false").dynamic();
    }
    unread {
        /// The default cleanup.policy.
        cleanup_policy: Vec<String> = cleanup_policy("log.cleanup.policy").default("delete").dynamic();
        /// The default retention.ms.
        retention_ms: i64 = long("log.retention.ms", i64::MIN)
            .or(&[Self::retention_minutes, Self::retention_hours])
            .check(check_retention)
            .dynamic();
        /// log.retention.ms in minutes, if that is unset.
        retention_minutes: Option<i64> = int("log.retention.minutes", -1).unit_ms(MINUTE).check(check_retention);
        /// log.retention.ms in hours, if neither that nor the minutes are set.
        retention_hours: i64 = int("log.retention.hours", -1).default("168").unit_ms(HOUR).check(check_retention);
        /// The default retention.bytes.
        retention_bytes: i64 = long("log.retention.bytes", i64::MIN).default("-1").dynamic();
        /// The default segment.bytes.
        segment_bytes: u64 = segment_size("log.segment.bytes").default("1073741824").dynamic();
        /// The default segment.ms.
        roll_ms: i64 = long("log.roll.ms", 1).or(&[Self::roll_hours]).dynamic();
        /// log.roll.ms in hours, if that is unset.
        roll_hours: i64 = int("log.roll.hours", 1).default("168").unit_ms(HOUR);
        /// The default segment.jitter.ms.
        roll_jitter_ms: i64 = long("log.roll.jitter.ms", 0).or(&[Self::roll_jitter_hours]).dynamic();
        /// log.roll.jitter.ms in hours, if that is unset.
        roll_jitter_hours: i64 = int("log.roll.jitter.hours", 0).default("0").unit_ms(HOUR);
        /// The default segment.index.bytes.
        index_size_max_bytes: usize = int("log.index.size.max.bytes", 4).default("10485760").dynamic();
        /// The default index.interval.bytes.
        index_interval_bytes: u64 = int("log.index.interval.bytes", 0).default("4096").dynamic();
        /// The default file.delete.delay.ms, which has no effect.
        segment_delete_delay_ms: i64 = long("log.segment.delete.delay.ms", 0).default("60000").dynamic();
        /// The default flush.messages.
        flush_messages: u64 = long("log.flush.interval.messages", 1).default(NO_LIMIT).dynamic();
        /// The default flush.ms.
        flush_ms: i64 = long("log.flush.interval.ms", 0).or(&[Self::flush_scheduler_ms]).dynamic();
        /// The default flush.ms, if log.flush.interval.ms is unset.
        flush_scheduler_ms: i64 = long("log.flush.scheduler.interval.ms", 0).default(NO_LIMIT);
        /// The default min.insync.replicas.
        min_insync_replicas: usize = int("min.insync.replicas", 1).default("1").dynamic();
        /// The default max.message.bytes.
        message_max_bytes: usize = int("message.max.bytes", 0).default("1048588").dynamic();
        /// The default max.decompressed.message.bytes.
        max_decompressed_message_bytes: usize = MAX_DECOMPRESSED_BYTES.default("2147483639").dynamic();
        /// The default message.timestamp.type.
        timestamp_type: String = timestamp_type("log.message.timestamp.type").default("CreateTime").dynamic();
        /// The default message.timestamp.before.max.ms.
        timestamp_before_max_ms: i64 = long("log.message.timestamp.before.max.ms", 0).default(NO_LIMIT).dynamic();
        /// The default message.timestamp.after.max.ms.
        timestamp_after_max_ms: i64 = long("log.message.timestamp.after.max.ms", 0).default("3600000").dynamic();
        /// The default compression.type.
        compression_type: String = COMPRESSION_TYPE.default("producer").dynamic();
        /// The default compression.gzip.level.
        gzip_level: Option<u32> = GZIP_LEVEL.default("-1").dynamic();
        /// The default compression.zstd.level.
        zstd_level: i32 = ZSTD_LEVEL.default("3").dynamic();
        /// The default delete.retention.ms.
        delete_retention_ms: i64 = long("log.cleaner.delete.retention.ms", 0).default("86400000").dynamic();
        /// The default min.compaction.lag.ms.
        min_compaction_lag_ms: i64 = long("log.cleaner.min.compaction.lag.ms", 0).default("0").dynamic();
        /// The default max.compaction.lag.ms.
        max_compaction_lag_ms: i64 = long("log.cleaner.max.compaction.lag.ms", 1).default(NO_LIMIT).dynamic();
        /// The default min.cleanable.dirty.ratio.
        min_cleanable_ratio: f64 = double("log.cleaner.min.cleanable.ratio", 0.0, 1.0).default("0.5").dynamic();
    }
}

// What a topic's setting shares with the broker's default for it.

pub const MAX_DECOMPRESSED_BYTES: Declaration<usize> =
    int_between("max.decompressed.message.bytes", 1, i32::MAX - 8);
pub const COMPRESSION_TYPE: Declaration<String> =
    one_of("compression.type", &["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]);
pub const GZIP_LEVEL: Declaration<Option<u32>> = int_between("compression.gzip.level", -1, 9)
    .check(|text| allow_if(!is_zero(text), text, "a level from 1 to 9, or -1"));
pub const ZSTD_LEVEL: Declaration<i32> = int_between("compression.zstd.level", -131_072, 22);

pub const fn cleanup_policy(name: &'static str) -> Declaration<Vec<String>> {
    list_of(name, &["compact", "delete"])
}

pub const fn timestamp_type(name: &'static str) -> Declaration<String> {
    one_of(name, &["CreateTime", "LogAppendTime"])
}

pub const fn segment_size<T: FromWhole>(name: &'static str) -> Declaration<T> {
    int(name, 1 << 20)
}

fn check_retention(text: &str) -> Result<(), String> {
    allow_if(!is_zero(text), text, "a time above 0, or -1 to keep records for ever")
}

fn is_zero(text: &str) -> bool {
    text.trim().parse() == Ok(0_i64)
}

impl Layers<'_> {
    /// For topics that have no setting of their own. Only the controller uses it.
    pub fn allows_unclean_elections(self) -> bool {
        TopicDefaults::read(self).unclean_election
    }
}
