//! `millrace import`: copies a live cluster's topics and commits, with their offsets. docs/migration.md has the steps.
//!
//! The importer stores no state. A setting on each target topic names its source, and each log's end offset shows
//! how far the copy has come. The source is only ever asked to describe and to fetch.

mod checks;
mod clients;
mod commits;
mod copy;
mod dropped;
mod progress;
mod settings;
mod topics;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::Serialize;

use self::commits::ImportedGroup;
use self::progress::PartitionImport;
use crate::client::{Cluster, ClusterError, ClusterMetadata, TopicPartition};
use crate::runtime::Flag;
use crate::text::{counted, grouped, say, size};
use crate::wire::{ErrorCode, Str};

/// How often topics, settings and commits are refreshed, unless that would take over a fifth of the time.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const IDLE_WAIT_MS: i32 = 200;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long transient errors are retried before the command gives up.
const RETRY_LIMIT: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("the source: {0}")]
    Source(ClusterError),
    #[error("the target: {0}")]
    Target(ClusterError),
    #[error("{0}")]
    Refused(String),
}

pub struct ImportOptions {
    /// With none, every topic that is not internal.
    pub topics: Vec<Str>,
    /// With none, every group that has commits on those.
    pub groups: Vec<Str>,
    /// The groups whose members may stay on the source.
    pub ignored_groups: Vec<Str>,
    /// `None` is the source's, up to the number of the target's brokers.
    pub replication_factor: Option<i16>,
    /// How long the source must have had no writes or commits before the cut-over.
    pub quiet_period: Duration,
}

/// What one run has done. An earlier one may have copied the rest.
#[derive(Debug, Default, Serialize)]
pub struct ImportSummary {
    pub topics: usize,
    pub partitions: usize,
    pub groups: usize,
    pub records_copied: u64,
    pub bytes_copied: u64,
    pub records_verified: u64,
}

pub struct Importer {
    source: Cluster,
    target: Cluster,
    options: ImportOptions,
    source_metadata: ClusterMetadata,
    target_metadata: ClusterMetadata,
    /// The topics in which the source may have dropped records since they were copied.
    compacted: BTreeSet<Str>,
    progress: BTreeMap<TopicPartition, PartitionImport>,
    groups: BTreeMap<Str, ImportedGroup>,
    summary: ImportSummary,
    rounds: usize,
    /// When the source was last seen to get records or commits.
    last_change: Instant,
    warnings: BTreeSet<String>,
}

impl Importer {
    pub fn new(source: Cluster, target: Cluster, options: ImportOptions) -> Self {
        let (source_metadata, target_metadata, compacted, progress, groups, summary, warnings) =
            Default::default();
        let last_change = source.runtime.now();
        Self {
            source,
            target,
            options,
            source_metadata,
            target_metadata,
            compacted,
            progress,
            groups,
            summary,
            rounds: 0,
            last_change,
            warnings,
        }
    }

    /// Follows the source until `cut_over` has been raised and the source is quiet, and then opens the topics to writes.
    pub async fn run(mut self, cut_over: &Flag) -> Result<ImportSummary, ImportError> {
        self.check_target().await?;
        self.check_groups().await?;
        let runtime = self.source.runtime.clone();
        let mut failing_since = None;
        let mut last_line = String::new();
        loop {
            match self.period(cut_over, &mut last_line).await {
                Ok(true) => break,
                Ok(false) => failing_since = None,
                Err(error)
                    if error.is_transient()
                        && runtime.now() < *failing_since.get_or_insert(runtime.now()) + RETRY_LIMIT =>
                {
                    say_if_new(&mut last_line, format!("retrying, after {error}"));
                    runtime.sleep(RETRY_PAUSE).await;
                }
                Err(error) => return Err(error),
            }
        }
        self.open_topics().await?;
        self.check_source_is_unchanged().await?;
        Ok(ImportSummary {
            topics: self.source_metadata.topics.len(),
            partitions: self.progress.len(),
            groups: self.groups.len(),
            ..self.summary
        })
    }

    /// Refreshes both clusters' state, and copies until the next refresh. Returns whether all is ready for the cut-over.
    async fn period(&mut self, cut_over: &Flag, last_line: &mut String) -> Result<bool, ImportError> {
        let runtime = self.source.runtime.clone();
        let was_asked = cut_over.is_raised();
        let began = runtime.now();
        self.refresh().await?;
        self.check_no_key_is_revived()?;
        self.copy_commits(false).await?;
        let client =
            if was_asked { self.find_live_client().await.map_err(ImportError::Source)? } else { None };
        if was_asked && client.is_none() && self.blocker().is_none() {
            self.copy_commits(true).await?;
        }
        let blocker = client.or_else(|| self.blocker());
        if was_asked && blocker.is_none() {
            return Ok(true);
        }
        let next_step = match (blocker, was_asked) {
            (Some(blocker), true) => format!("the cut-over waits: {blocker}"),
            _ if self.unverified() > 0 => format!("{} to go", counted(self.unverified() as usize, "offset")),
            _ => "caught up. Stop the source's clients, and press Enter to cut over".into(),
        };
        let ImportSummary { records_copied, bytes_copied, records_verified, .. } = self.summary;
        let copied = counted(records_copied as usize, "record");
        let verified = grouped(records_verified);
        say_if_new(
            last_line,
            format!("copied {copied} ({}), verified {verified}; {next_step}", size(bytes_copied)),
        );

        let earliest = runtime.now() + 4 * (runtime.now() - began);
        let until = earliest.max(runtime.now() + REFRESH_INTERVAL);
        let mut is_busy = true;
        let mut was_busy = false;
        // A cut-over that has been asked for does not wait out the interval once the copy has caught up.
        while runtime.now() < if was_asked && was_busy && !is_busy { earliest } else { until } {
            self.rounds += 1;
            is_busy = self.copy(if is_busy { 0 } else { IDLE_WAIT_MS }).await? | self.verify().await?;
            was_busy |= is_busy;
        }
        Ok(false)
    }

    fn unverified(&self) -> i64 {
        self.progress.values().fold(0, |sum, progress| sum.saturating_add(progress.unverified()))
    }

    fn blocker(&self) -> Option<String> {
        let is_moving = self.source.runtime.now() - self.last_change < self.options.quiet_period;
        if let Some((topic_partition, _)) =
            self.progress.iter().find(|(_, progress)| progress.source_stable < progress.source_end)
        {
            // The two offsets are asked for in turn, so any write between them looks the same.
            Some(format!("a transaction is open in {topic_partition}, or records are still arriving"))
        } else if let Some((name, _)) = self.groups.iter().find(|(_, group)| group.is_held_on_target) {
            Some(format!("the group {name:?} has members on the target, which keep its commits out"))
        } else if self.unverified() > 0 {
            Some(format!("{} to go", counted(self.unverified() as usize, "offset")))
        } else {
            is_moving.then(|| format!("the source must be still for {:?}", self.options.quiet_period))
        }
    }

    /// The positions to fetch, rotated differently in each round, so that no partition waits for the others to end.
    fn in_turn(&self, position: impl Fn(&PartitionImport) -> Option<i64>) -> Vec<(TopicPartition, i64)> {
        let mut positions: Vec<_> = self
            .progress
            .iter()
            .filter_map(|(topic_partition, progress)| Some((topic_partition.clone(), position(progress)?)))
            .collect();
        let first = fastrand::Rng::with_seed(self.rounds as u64).usize(..=positions.len());
        positions.rotate_left(first);
        positions
    }

    fn warn_once(&mut self, warning: String) {
        if self.warnings.insert(warning.clone()) {
            say(format_args!("millrace: warning: {warning}"));
        }
    }
}

impl ImportError {
    /// The next refresh corrects an offset that is out of range: retention has moved on, or a response was lost.
    fn is_transient(&self) -> bool {
        match self {
            Self::Source(error) | Self::Target(error) => {
                error.is_transient() || error.code() == Some(ErrorCode::OffsetOutOfRange)
            }
            Self::Refused(_) => false,
        }
    }
}

fn say_if_new(last: &mut String, line: String) {
    if *last != line {
        say(&line);
        *last = line;
    }
}
