//! `millrace consume`. Kafka's counterpart is `ConsoleConsumer`.

mod format;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::ValueEnum;
use futures_lite::future;

use self::format::RecordFormat;
use super::connect::{Connect, pair};
use super::{Failure, Outcome};
use crate::client::{
    Cluster, ClusterError, ClusterMetadata, CompletedFetch, FetchOptions, IsolationLevel, OffsetAndMetadata,
    OffsetSpec, TopicPartition,
};
use crate::config::quote;
use crate::runtime::StopSignals;
use crate::text::say;
use crate::wire::{ErrorCode, Str};

const COMMIT_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_WAIT_MS: i32 = 100;

/// Prints a topic's records as they come, until Ctrl-C.
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, value_name = "NAME")]
    topic: Str,
    /// [default: all of them]
    #[arg(long, value_name = "N")]
    partition: Option<u32>,
    /// Starts at the oldest record, and not with the next to come
    #[arg(long)]
    from_beginning: bool,
    /// A number, `earliest` or `latest`
    #[arg(long, requires = "partition", conflicts_with = "from_beginning", value_parser = start)]
    offset: Option<Start>,
    /// Starts at the group's commits, and commits what it has printed. The group must have no members
    #[arg(long, value_name = "NAME")]
    group: Option<Str>,
    /// Exits after this many records
    #[arg(long, value_name = "N")]
    max_messages: Option<u64>,
    /// Exits when no record has come for this long
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u32>,
    /// Exits at the end of the topic
    #[arg(long, short = 'e')]
    exit_at_end: bool,
    /// [default: read_uncommitted]
    #[arg(long, value_name = "LEVEL")]
    isolation_level: Option<IsolationLevel>,
    /// key.separator=TEXT, or print.key=true; likewise value, timestamp, partition, offset and headers
    #[arg(long = "formatter-property", value_name = "KEY=VALUE", value_parser = pair)]
    properties: Vec<(String, String)>,
    /// Prints each record whole, as a line of JSON
    #[arg(long, conflicts_with = "properties")]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Clone, Copy)]
enum Start {
    At(OffsetSpec),
    Offset(i64),
}

struct ConsoleConsumer<'a> {
    cluster: &'a Cluster,
    arguments: &'a Arguments,
    isolation: IsolationLevel,
    metadata: ClusterMetadata,
    /// For each partition, the offset after the last record that has been printed.
    positions: BTreeMap<TopicPartition, i64>,
    left: u64,
}

pub fn run(mut arguments: Arguments) -> Outcome {
    let mut client = arguments.connect.load()?;
    let format = RecordFormat::new(arguments.json, &arguments.properties)?;
    let isolation = client
        .setting(arguments.isolation_level, "isolation.level", |text| IsolationLevel::from_str(text, true))?;
    arguments.group = client.setting(arguments.group.take(), "group.id", |name| Ok(name.into()))?;
    let from_beginning = arguments.from_beginning.then_some(Start::At(OffsetSpec::Earliest));
    let fallback =
        client.setting(from_beginning, "auto.offset.reset", start)?.unwrap_or(Start::At(OffsetSpec::Latest));
    let interrupted = StopSignals::block().into_flag()?;
    client.run(async move |cluster| {
        let mut consumer =
            ConsoleConsumer::new(cluster, &arguments, isolation.unwrap_or(IsolationLevel::ReadUncommitted))
                .await?;
        consumer.seek(fallback).await?;
        let interruption = async {
            interrupted.wait().await;
            Ok(())
        };
        future::or(interruption, consumer.follow(&format)).await?;
        consumer.commit().await?;
        Ok(ExitCode::SUCCESS)
    })
}

impl<'a> ConsoleConsumer<'a> {
    async fn new(
        cluster: &'a Cluster,
        arguments: &'a Arguments,
        isolation: IsolationLevel,
    ) -> Result<Self, ClusterError> {
        let metadata = cluster.metadata(std::slice::from_ref(&arguments.topic)).await?;
        Ok(Self {
            cluster,
            arguments,
            isolation,
            metadata,
            positions: BTreeMap::new(),
            left: arguments.max_messages.unwrap_or(u64::MAX),
        })
    }

    async fn seek(&mut self, fallback: Start) -> Result<(), Failure> {
        let Arguments { topic, partition, offset, group, .. } = self.arguments;
        let topic_partitions: Vec<_> = self
            .metadata
            .topic_partitions()
            .filter(|candidate| partition.is_none_or(|index| index == candidate.index as u32))
            .collect();
        if let (Some(partition), []) = (partition, &topic_partitions[..]) {
            return Err(format!("{topic} has no partition {partition}").into());
        }
        self.positions = match offset.unwrap_or(fallback) {
            Start::Offset(offset) => {
                topic_partitions.into_iter().map(|topic_partition| (topic_partition, offset)).collect()
            }
            Start::At(OffsetSpec::Latest) if self.isolation == IsolationLevel::ReadCommitted => {
                self.offsets(&topic_partitions, OffsetSpec::LastStable).await?
            }
            Start::At(position) => self.offsets(&topic_partitions, position).await?,
        };
        if let Some(group) = group {
            let commits = self.cluster.retrying(async || self.cluster.commits(group).await).await?;
            for (topic_partition, position) in self.positions.iter_mut().filter(|_| offset.is_none()) {
                *position = commits.get(topic_partition).map_or(*position, |committed| committed.offset);
            }
        }
        // This also shows, before anything is printed, whether the group has members.
        Ok(self.commit().await?)
    }

    async fn offsets(
        &self,
        topic_partitions: &[TopicPartition],
        position: OffsetSpec,
    ) -> Result<BTreeMap<TopicPartition, i64>, ClusterError> {
        let cluster = self.cluster;
        let topic = std::slice::from_ref(&self.arguments.topic);
        cluster
            .retrying(async || {
                cluster.offsets_of(&cluster.metadata(topic).await?, topic_partitions, position).await
            })
            .await
    }

    async fn follow(&mut self, format: &RecordFormat) -> Result<(), Failure> {
        let runtime = &self.cluster.runtime;
        let mut out = BufWriter::new(io::stdout());
        let mut last_record = runtime.now();
        let mut last_commit = runtime.now();
        let mut wait_ms = 0;
        let timeout = self.arguments.timeout_ms.map(|ms| Duration::from_millis(ms.into()));
        while self.left > 0 {
            let fetches = self.read(wait_ms).await?;
            fetches.iter().try_for_each(|fetched| self.print(fetched, format, &mut out))?;
            out.flush()?;
            if runtime.now() - last_commit >= COMMIT_INTERVAL {
                self.commit().await?;
                last_commit = runtime.now();
            }
            let is_idle = fetches.iter().all(|fetched| fetched.next == fetched.from);
            (last_record, wait_ms) = if is_idle { (last_record, IDLE_WAIT_MS) } else { (runtime.now(), 0) };
            let is_at_end = fetches.len() == self.positions.len()
                && fetches.iter().all(|fetched| fetched.next >= fetched.end);
            if (self.arguments.exit_at_end && is_at_end)
                || (is_idle && timeout.is_some_and(|timeout| runtime.now() - last_record >= timeout))
            {
                break;
            }
        }
        Ok(())
    }

    async fn read(&mut self, wait_ms: i32) -> Result<Vec<CompletedFetch>, ClusterError> {
        let cluster = self.cluster;
        let mut is_retry = false;
        let mut positions: Vec<_> = self.positions.clone().into_iter().collect();
        fastrand::shuffle(&mut positions);
        let attempt = async || {
            if std::mem::replace(&mut is_retry, true) {
                self.metadata = cluster.metadata(std::slice::from_ref(&self.arguments.topic)).await?;
            }
            cluster.fetch(&self.metadata, &positions, FetchOptions::new(self.isolation, wait_ms)).await
        };
        match cluster.retrying(attempt).await {
            Err(error)
                if error.code() == Some(ErrorCode::OffsetOutOfRange) && self.skip_deleted().await? =>
            {
                Ok(Vec::new())
            }
            outcome => outcome,
        }
    }

    /// Moves up the positions that are before their log's start offset. Returns whether there were any.
    async fn skip_deleted(&mut self) -> Result<bool, ClusterError> {
        let mut starts =
            self.offsets(&Vec::from_iter(self.positions.keys().cloned()), OffsetSpec::Earliest).await?;
        starts.retain(|topic_partition, start| *start > self.positions[topic_partition]);
        starts.iter().for_each(|(topic_partition, start)| {
            say(format_args!(
                "millrace: warning: {topic_partition} has no records before offset {start} any more"
            ))
        });
        self.positions.extend(starts.clone());
        Ok(!starts.is_empty())
    }

    fn print(
        &mut self,
        fetched: &CompletedFetch,
        format: &RecordFormat,
        out: &mut impl Write,
    ) -> Result<(), Failure> {
        let mut next = fetched.next;
        fetched.each_record(|record| {
            if self.left == 0 {
                next = record.offset;
                return Ok::<_, Failure>(false);
            }
            self.left -= 1;
            format.print(out, &fetched.topic_partition, &record)?;
            Ok(true)
        })?;
        self.positions.insert(fetched.topic_partition.clone(), next);
        Ok(())
    }

    async fn commit(&self) -> Result<(), ClusterError> {
        let Some(group) = &self.arguments.group else { return Ok(()) };
        let commits = self
            .positions
            .iter()
            .map(|(topic_partition, &offset)| {
                (topic_partition.clone(), OffsetAndMetadata { offset, ..OffsetAndMetadata::default() })
            })
            .collect();
        self.cluster.retrying(async || self.cluster.commit(group, &commits).await).await
    }
}

fn start(text: &str) -> Result<Start, String> {
    match (text, text.parse()) {
        ("earliest", _) => Ok(Start::At(OffsetSpec::Earliest)),
        ("latest", _) => Ok(Start::At(OffsetSpec::Latest)),
        (_, Ok(offset @ 0..)) => Ok(Start::Offset(offset)),
        _ => Err(format!("{} is not allowed; use earliest, latest or an offset", quote(text))),
    }
}
