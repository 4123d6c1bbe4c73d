//! Log directories, and the background work on them. Kafka's counterparts are `ServerLogConfigs` and
//! `CleanerConfig`.

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use super::declare::{boolean, double, int, list, long, optional_text, settings};
use super::error::ConfigError;
use super::given::Given;
use super::layers::{Layers, Values};
use super::overrides::Overrides;
use super::setting::allow_if;
use super::value::{items, quote};

pub const CORDONED_DIRS: &str = CordonConfig::dirs.name;
pub const EVERY_DIR: &str = "*";

settings! {
    pub struct LogDirSettings {
        /// The log directories, one for each disk.
        log_dirs: Vec<String> = list("log.dirs").or(&[Self::log_dir]);
        /// The directory of the metadata log. Unset, it is the first log directory.
        metadata_log_dir: Option<String> = optional_text("metadata.log.dir");
    }
    unread {
        /// The log directories, if log.dirs is unset.
        log_dir: Vec<String> = list("log.dir").default("/tmp/kafka-logs");
    }
}

settings! {
    pub struct CordonConfig {
        /// The log directories that get new partitions only if no other can. With * set at run time, the same goes
        /// for the whole broker.
        dirs: Vec<String> = list("cordoned.log.dirs").default("").check(check_cordoned).dynamic();
    }
}

settings! {
    #[derive(Debug, Clone)]
    pub struct StorageConfig {
        /// How much the metadata log grows before a snapshot replaces it.
        pub metadata_snapshot_bytes: u64 =
            long("metadata.log.max.record.bytes.between.snapshots", 1).default("20971520");
        /// How often segments are checked against retention.
        pub log_retention_check_interval: Duration = long("log.retention.check.interval.ms", 1).default("300000");
        /// How long after the start the first retention check runs.
        pub log_initial_task_delay: Duration = long("log.initial.task.delay.ms", 0).default("30000").internal();
        /// How often recovery points are checkpointed.
        pub log_flush_offset_checkpoint_interval: Duration =
            int("log.flush.offset.checkpoint.interval.ms", 0).default("60000");
        /// Held in a file in each log directory, and freed when the disk fills, so that deletes and restarts still
        /// work.
        pub disk_reserve_bytes: u64 = long("millrace.disk.reserve.bytes", 0).default("67108864");
        /// The most that each core adds to a log directory's journal, in which one write makes many partitions'
        /// records durable. With 0 there is no journal, and each partition is synced by itself.
        pub journal_bytes: u64 = long("millrace.journal.bytes", 0).default("67108864");
        /// Whether a leader with no follower in sync waits for its disk before it acknowledges acks=all, an offset
        /// commit or a transaction. If false it does not, as in Kafka, and a loss of power can lose them.
        pub syncs_lone_replica: bool = boolean("millrace.sync.lone.replica").default("true");
        /// Whether a partition that takes over 1 MiB a second gives up the cached pages that its consumers have passed.
        /// It keeps twice the longest lag that it has seen in the last half day. If false, the kernel decides.
        pub evicts_consumed: bool = boolean("millrace.page.cache.evict.consumed").default("true");
    }
}

settings! {
    #[derive(Debug, Clone)]
    pub struct CleanerConfig {
        /// Whether compaction runs.
        pub enable: bool = boolean("log.cleaner.enable").default("true");
        /// How long the cleaner sleeps when there is nothing to compact.
        pub backoff: Duration = long("log.cleaner.backoff.ms", 0).default("15000");
        /// The cleaner's memory for keys. With more keys than fit, it works in passes.
        pub dedupe_buffer_size: usize = long("log.cleaner.dedupe.buffer.size", 1).default("134217728");
        /// A limit on the cleaner's reads and writes.
        pub io_max_bytes_per_second: Option<f64> = double("log.cleaner.io.max.bytes.per.second", 1.0, f64::MAX)
            .default("1.7976931348623157E308")
            .map(|rate| (rate < f64::MAX).then_some(rate));
    }
}

/// The log directories, which are distinct and at least one, and the metadata log's. All are absolute.
pub fn directories(given: &Given, layers: Layers<'_>) -> Result<(Vec<PathBuf>, PathBuf), ConfigError> {
    let settings = LogDirSettings::read(layers);
    let written = if layers.is_set(LogDirSettings::log_dirs) {
        LogDirSettings::log_dirs
    } else {
        LogDirSettings::log_dir
    };
    let mut dirs = Vec::new();
    for item in &settings.log_dirs {
        let dir = absolute(item).map_err(|problem| given.error(written, problem))?;
        if dirs.contains(&dir) {
            return Err(
                given.error(written, format!("{} appears twice; name each directory once", quote(item)))
            );
        }
        dirs.push(dir);
    }
    let first =
        dirs.first().ok_or_else(|| given.error(written, "it is empty; name at least one directory"))?;
    let metadata_dir = match &settings.metadata_log_dir {
        Some(dir) => {
            absolute(dir).map_err(|problem| given.error(LogDirSettings::metadata_log_dir, problem))?
        }
        None => first.clone(),
    };
    Ok((dirs, metadata_dir))
}

fn absolute(dir: &str) -> Result<PathBuf, String> {
    let path =
        path::absolute(dir).map_err(|error| format!("{} is not a usable path: {error}", quote(dir)))?;
    Ok(path.components().collect())
}

fn check_cordoned(list: &str) -> Result<(), String> {
    let is_allowed = list.trim() == EVERY_DIR || items(list).all(|dir| dir.starts_with('/'));
    allow_if(is_allowed, list, "* or a list of absolute paths")
}

impl Layers<'_> {
    /// Whether the log directory is to get no new partitions (KIP-1066).
    pub fn is_cordoned(self, dir: &Path) -> bool {
        CordonConfig::read(self).dirs.iter().any(|item| item == EVERY_DIR || Path::new(item) == dir)
    }
}

/// Takes the settings that were changed for the broker at run time, since other nodes know only those.
pub fn is_broker_cordoned(overrides: &Overrides) -> bool {
    overrides.get(CORDONED_DIRS).is_some_and(|dirs| dirs.trim() == EVERY_DIR)
}
