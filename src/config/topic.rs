//! A topic's settings, resolved and typed.

use super::Overrides;
use super::layers::{Layers, NOTHING};
use super::throttled::ThrottledReplicas;

/// The setting that marks a topic as being imported, and says from where.
pub const IMPORT_SOURCE: &str = "millrace.import.source";

/// Times are in milliseconds, like record timestamps, and may be as large as `i64::MAX`.
#[derive(Debug, Clone, PartialEq)]
pub struct TopicConfig {
    pub is_importing: bool,
    pub cleanup_policy: CleanupPolicy,
    /// `None` keeps records whatever their age.
    pub retention_ms: Option<i64>,
    /// `None` keeps records whatever their size.
    pub retention_bytes: Option<u64>,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: usize,
    pub index_interval_bytes: u64,
    /// `None` leaves syncing to the kernel, as does `flush_ms`.
    pub flush_messages: Option<u64>,
    pub flush_ms: Option<i64>,
    pub min_insync_replicas: usize,
    pub leader_throttled: ThrottledReplicas,
    pub follower_throttled: ThrottledReplicas,
    pub max_message_bytes: usize,
    pub max_decompressed_message_bytes: usize,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub compression_type: CompressionType,
    pub compression_levels: CompressionLevels,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CleanupPolicy {
    pub delete: bool,
    pub compact: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CompressionLevels {
    /// `None` is the codec's default.
    pub gzip: Option<u32>,
    pub zstd: i32,
}

impl Layers<'_> {
    /// For topics that do not say. Only the controller has a use for it.
    pub fn allows_unclean_elections(self) -> bool {
        self.broker_value("unclean.leader.election.enable").boolean()
    }

    /// The settings of a topic that has these overrides.
    pub fn topic(self, overrides: &Overrides) -> TopicConfig {
        let get = |name| self.topic_value(name, overrides);
        let finite = |name| Some(get(name)).filter(|value| value.whole::<i64>() != i64::MAX);
        let policy = |name| get("cleanup.policy").items().any(|item| item == name);
        let is_importing = overrides.contains_key(IMPORT_SOURCE);
        TopicConfig {
            is_importing,
            // The copy is compared with its source, and so must not lose what that still has.
            cleanup_policy: CleanupPolicy {
                delete: policy("delete"),
                compact: policy("compact") && !is_importing,
            },
            retention_ms: Some(get("retention.ms").whole()).filter(|&ms| ms >= 0),
            retention_bytes: get("retention.bytes").limit(),
            segment_bytes: get("internal.segment.bytes").optional().unwrap_or(get("segment.bytes")).whole(),
            segment_ms: get("segment.ms").whole(),
            segment_jitter_ms: get("segment.jitter.ms").whole(),
            segment_index_bytes: get("segment.index.bytes").whole(),
            index_interval_bytes: get("index.interval.bytes").whole(),
            flush_messages: finite("flush.messages").map(|value| value.whole()),
            flush_ms: finite("flush.ms").map(|value| value.whole()),
            min_insync_replicas: get("min.insync.replicas").whole(),
            leader_throttled: ThrottledReplicas::new(get("leader.replication.throttled.replicas")),
            follower_throttled: ThrottledReplicas::new(get("follower.replication.throttled.replicas")),
            max_message_bytes: get("max.message.bytes").whole(),
            max_decompressed_message_bytes: get("max.decompressed.message.bytes").whole(),
            timestamp_type: match get("message.timestamp.type").text() {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: get("message.timestamp.before.max.ms").whole(),
            timestamp_after_max_ms: get("message.timestamp.after.max.ms").whole(),
            compression_type: match get("compression.type").text() {
                "uncompressed" => CompressionType::Uncompressed,
                "gzip" => CompressionType::Gzip,
                "snappy" => CompressionType::Snappy,
                "lz4" => CompressionType::Lz4,
                "zstd" => CompressionType::Zstd,
                _ => CompressionType::Producer,
            },
            compression_levels: CompressionLevels {
                gzip: get("compression.gzip.level").limit(),
                zstd: get("compression.zstd.level").whole(),
            },
            delete_retention_ms: get("delete.retention.ms").whole(),
            min_compaction_lag_ms: get("min.compaction.lag.ms").whole(),
            max_compaction_lag_ms: get("max.compaction.lag.ms").whole(),
            min_cleanable_dirty_ratio: get("min.cleanable.dirty.ratio").real(),
        }
    }
}

/// Kafka's defaults.
impl Default for TopicConfig {
    fn default() -> Self {
        Layers::fixed(&NOTHING).topic(&NOTHING)
    }
}

#[cfg(any(test, fuzzing))]
impl TopicConfig {
    /// Kafka's defaults with these overrides, which must be valid.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Self {
        let overrides = pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        super::validate_topic_overrides(&overrides).unwrap();
        Layers::fixed(&NOTHING).topic(&overrides)
    }
}
