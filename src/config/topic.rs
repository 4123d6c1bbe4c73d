//! A topic's settings, resolved and typed. Kafka's counterpart is `LogConfig`.

use super::declare::{boolean, double, int, int_between, long, settings, text};
use super::error::OverrideError;
use super::layers::Layers;
use super::overrides::{self, NOTHING, Overrides};
use super::replication::{ThrottledReplicas, throttled_replicas};
use super::setting::{Setting, allow_if};
use super::topic_defaults::{
    COMPRESSION_TYPE, GZIP_LEVEL, MAX_DECOMPRESSED_BYTES, TopicDefaults as Broker, ZSTD_LEVEL,
    cleanup_policy, segment_size, timestamp_type,
};

/// The setting that marks a topic as being imported, and says from where.
pub const IMPORT_SOURCE: &str = TopicConfig::import_source.name;

settings! {
    /// Times are in milliseconds, like record timestamps, and may be as large as `i64::MAX`. `None` is no limit.
    #[derive(Debug, Clone, PartialEq)]
    pub struct TopicConfig {
        /// A segment is deleted when its newest record is this old. -1 is never.
        pub retention_ms: Option<i64> = long("retention.ms", -1)
            .or(&[Broker::retention_ms, Broker::retention_minutes, Broker::retention_hours])
            .map(|ms: i64| (ms >= 0).then_some(ms));
        /// Old segments are deleted while a partition would still hold this much. -1 is no limit.
        pub retention_bytes: Option<u64> = long("retention.bytes", i64::MIN).or(&[Broker::retention_bytes]);
        /// The age at which a new segment starts.
        pub segment_ms: i64 = long("segment.ms", 1).or(&[Broker::roll_ms, Broker::roll_hours]);
        /// Up to this much is taken off segment.ms at random, so that partitions do not roll together.
        pub segment_jitter_ms: i64 =
            long("segment.jitter.ms", 0).or(&[Broker::roll_jitter_ms, Broker::roll_jitter_hours]);
        /// The size of an index at which a new segment starts.
        pub segment_index_bytes: usize = int("segment.index.bytes", 4).or(&[Broker::index_size_max_bytes]);
        /// The bytes of log between two index entries.
        pub index_interval_bytes: u64 = int("index.interval.bytes", 0).or(&[Broker::index_interval_bytes]);
        /// The log is synced after this many records. With 1, each acknowledgement waits for a sync.
        pub flush_messages: Option<u64> = long("flush.messages", 1)
            .or(&[Broker::flush_messages])
            .map(|count: u64| (count < i64::MAX as u64).then_some(count));
        /// The log is synced when a record has waited this long.
        pub flush_ms: Option<i64> = long("flush.ms", 0)
            .or(&[Broker::flush_ms, Broker::flush_scheduler_ms])
            .map(|ms: i64| (ms < i64::MAX).then_some(ms));
        /// The in-sync replicas that a write with acks=all needs.
        pub min_insync_replicas: usize = int("min.insync.replicas", 1).or(&[Broker::min_insync_replicas]);
        /// The replicas, as partition:broker or *, that keep to leader.replication.throttled.rate when they lead.
        pub leader_throttled: ThrottledReplicas = throttled_replicas("leader.replication.throttled.replicas");
        /// The replicas, as partition:broker or *, that keep to follower.replication.throttled.rate while they are
        /// out of sync.
        pub follower_throttled: ThrottledReplicas = throttled_replicas("follower.replication.throttled.replicas");
        /// The largest batch, as it is stored.
        pub max_message_bytes: usize = int("max.message.bytes", 0).or(&[Broker::message_max_bytes]);
        /// The most that one record of a compressed batch may expand to.
        pub max_decompressed_message_bytes: usize =
            MAX_DECOMPRESSED_BYTES.or(&[Broker::max_decompressed_message_bytes]);
        /// Whether records keep the producer's time or get the broker's.
        pub timestamp_type: TimestampType = timestamp_type("message.timestamp.type")
            .or(&[Broker::timestamp_type])
            .map(|name| TimestampType::from_name(&name));
        /// How far a producer's timestamp may be behind the broker's clock.
        pub timestamp_before_max_ms: i64 =
            long("message.timestamp.before.max.ms", 0).or(&[Broker::timestamp_before_max_ms]);
        /// How far a producer's timestamp may be ahead of the broker's clock.
        pub timestamp_after_max_ms: i64 =
            long("message.timestamp.after.max.ms", 0).or(&[Broker::timestamp_after_max_ms]);
        /// The codec that batches are stored in. With producer, they are stored as sent.
        pub compression_type: CompressionType =
            COMPRESSION_TYPE.or(&[Broker::compression_type]).map(|name| CompressionType::from_name(&name));
        /// How long a tombstone is kept after compaction first passes it.
        pub delete_retention_ms: i64 = long("delete.retention.ms", 0).or(&[Broker::delete_retention_ms]);
        /// Records younger than this are not compacted.
        pub min_compaction_lag_ms: i64 = long("min.compaction.lag.ms", 0).or(&[Broker::min_compaction_lag_ms]);
        /// A record this old makes its partition due for compaction, whatever the dirty ratio.
        pub max_compaction_lag_ms: i64 = long("max.compaction.lag.ms", 1).or(&[Broker::max_compaction_lag_ms]);
        /// The share of a partition that must be uncompacted for the cleaner to take it.
        pub min_cleanable_dirty_ratio: f64 =
            double("min.cleanable.dirty.ratio", 0.0, 1.0).or(&[Broker::min_cleanable_ratio]);
    }
    inputs {
        /// Whether old segments are deleted, compacted, both or, if empty, neither.
        policies: Vec<String> = cleanup_policy("cleanup.policy").or(&[Broker::cleanup_policy]);
        /// The size at which a new segment starts.
        public_segment_bytes: u64 = segment_size("segment.bytes").or(&[Broker::segment_bytes]);
        /// Replaces segment.bytes and has no minimum, for tests.
        internal_segment_bytes: Option<u64> = int("internal.segment.bytes", 1).internal();
        /// The level at which the broker writes gzip, from 1 to 9. -1 is the codec's default.
        gzip_level: Option<u32> = GZIP_LEVEL.or(&[Broker::gzip_level]);
        /// The level at which the broker writes zstd.
        zstd_level: i32 = ZSTD_LEVEL.or(&[Broker::zstd_level]);
    }
    unread {
        // The controller looks this one up in the topic's overrides.
        /// Whether a replica that may lack committed records leads when no better one is running.
        unclean_election: bool = boolean("unclean.leader.election.enable").or(&[Broker::unclean_election]);
        /// Set by millrace import until the cut-over. Meanwhile the topic takes no other writes, and is not compacted.
        import_source: String = text("millrace.import.source").internal();

        // Clients and mirroring tools send these with the rest, so a topic accepts them.
        /// No effect: a deleted segment's files go at once, and reads in flight still finish.
        file_delete_delay_ms: i64 = long("file.delete.delay.ms", 0).or(&[Broker::segment_delete_delay_ms]);
        /// No effect: the broker writes lz4 at one level.
        lz4_level: i32 = int_between("compression.lz4.level", 1, 17).default("9");
        /// No effect: segments grow as they are written.
        preallocate: bool = boolean("preallocate").default("false");
        /// No effect: there are no share groups.
        dead_letter_queue: bool = boolean("errors.deadletterqueue.group.enable").default("false");
        /// Must be false: there is no remote storage.
        remote_storage: bool = boolean("remote.storage.enable").default("false").check(check_no_remote_storage);
        /// No effect: there is no remote storage.
        remote_copy_disable: bool = boolean("remote.log.copy.disable").default("false");
        /// No effect: there is no remote storage.
        remote_delete_on_disable: bool = boolean("remote.log.delete.on.disable").default("false");
        /// No effect: there is no remote storage.
        remote_copy_lag_bytes: i64 = long("remote.copy.lag.bytes", -1).default("-1");
        /// No effect: there is no remote storage.
        remote_copy_lag_ms: i64 = long("remote.copy.lag.ms", -1).default("0");
        /// No effect: there is no remote storage.
        local_retention_bytes: i64 = long("local.retention.bytes", -2).default("-2");
        /// No effect: there is no remote storage.
        local_retention_ms: i64 = long("local.retention.ms", -2).default("-2");
    }
    derived(values) {
        pub is_importing: bool = values.is_set(Self::import_source);
        pub cleanup_policy: CleanupPolicy = CleanupPolicy::new(&policies, is_importing);
        pub segment_bytes: u64 = internal_segment_bytes.unwrap_or(public_segment_bytes);
        pub compression_levels: CompressionLevels = CompressionLevels { gzip: gzip_level, zstd: zstd_level };
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CleanupPolicy {
    pub delete: bool,
    pub compact: bool,
}

impl CleanupPolicy {
    fn new(policies: &[String], is_importing: bool) -> Self {
        let has = |name| policies.iter().any(|policy| policy == name);
        // An imported copy is compared with its source, so it must not lose records that the source still has.
        Self { delete: has("delete"), compact: has("compact") && !is_importing }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

impl TimestampType {
    fn from_name(name: &str) -> Self {
        if name == "LogAppendTime" { Self::LogAppendTime } else { Self::CreateTime }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CompressionType {
    /// Whatever the producer sent.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl CompressionType {
    fn from_name(name: &str) -> Self {
        match name {
            "uncompressed" => Self::Uncompressed,
            "gzip" => Self::Gzip,
            "snappy" => Self::Snappy,
            "lz4" => Self::Lz4,
            "zstd" => Self::Zstd,
            _ => Self::Producer,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CompressionLevels {
    /// `None` is the codec's default.
    pub gzip: Option<u32>,
    pub zstd: i32,
}

fn check_no_remote_storage(text: &str) -> Result<(), String> {
    allow_if(text.trim().eq_ignore_ascii_case("false"), text, "false, as remote storage is not supported")
}

impl Layers<'_> {
    /// The settings of a topic that has these overrides.
    pub fn topic(self, overrides: &Overrides) -> TopicConfig {
        TopicConfig::read(self.under_topic(overrides))
    }
}

impl TopicConfig {
    /// Checks all of a topic's overrides, as they would stand after a change.
    pub(super) fn validate(overrides: &Overrides) -> Result<(), OverrideError> {
        overrides::validate_each(overrides, |key| overrides::find(Self::TABLE, key))?;
        Layers::fixed(&NOTHING).topic(overrides).check_compaction_lags(Self::min_compaction_lag_ms)
    }

    /// Checks the defaults that a broker with these settings gives its topics.
    pub(super) fn check_defaults(broker: &Overrides) -> Result<(), OverrideError> {
        Layers::fixed(broker).topic(&NOTHING).check_compaction_lags(Broker::min_compaction_lag_ms)
    }

    fn check_compaction_lags(&self, changed: &Setting) -> Result<(), OverrideError> {
        let &Self { min_compaction_lag_ms: min, max_compaction_lag_ms: max, .. } = self;
        if min > max {
            let problem = format!("{min} is not allowed; use at most the maximum compaction lag, {max}");
            return Err(OverrideError::Invalid { key: changed.name, problem });
        }
        Ok(())
    }

    /// Kafka's defaults with these overrides, which must be valid.
    #[cfg(any(test, fuzzing))]
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Self {
        let overrides = pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Self::validate(&overrides).unwrap();
        Layers::fixed(&NOTHING).topic(&overrides)
    }
}

/// Kafka's defaults.
impl Default for TopicConfig {
    fn default() -> Self {
        Layers::fixed(&NOTHING).topic(&NOTHING)
    }
}
