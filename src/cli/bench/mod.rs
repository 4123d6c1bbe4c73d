//! `millrace bench`.

mod load;

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::io::{self, Write};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;

use super::output::unless_closed;
use crate::config::{ClientConfig, quote};
use crate::runtime::INTERRUPTED;
use crate::text::say;
use crate::tools::bench::{self, BenchPlan, NamedBootstrap, Rate, Workload, WorkloadSetting};

const INVALID_RUN: u8 = 3;
const ROUNDS_OF_A_COMPARISON: usize = 3;

/// Measures the latency of a broker of its own, or of any that speaks the Kafka protocol.
///
/// Each record is timed from when it was due, so a stall is never skipped. Exits with 3 if a run is invalid.
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<BenchCommand>,

    /// An OpenMessaging Benchmark workload. Flags go over what it says
    workload: Option<PathBuf>,

    /// A target. Repeat it to compare several. Without one, a broker is started for the run
    #[arg(long = "bootstrap-server", value_name = "[NAME=]HOST:PORT,...", help_heading = "Targets")]
    addresses: Vec<NamedBootstrap>,
    /// A Kafka client's properties, for TLS, SASL and the producers
    #[arg(long, value_name = "FILE", help_heading = "Targets")]
    command_config: Option<PathBuf>,
    /// Sets a property of the broker that is started
    #[arg(
        long = "override",
        value_name = "KEY=VALUE",
        conflicts_with = "addresses",
        help_heading = "Targets"
    )]
    overrides: Vec<String>,
    /// How many runs each target gets, in turn [default: 1, or 3 with several targets]
    #[arg(long, value_name = "N", conflicts_with = "sweep", help_heading = "Targets")]
    rounds: Option<NonZeroU16>,

    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    producers: ProducerFlags,

    /// Prints the result as JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Writes report.html, result.json and each run's HdrHistogram log there
    #[arg(long, value_name = "DIRECTORY", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Shows no progress
    #[arg(long, short, help_heading = "Output")]
    quiet: bool,
}

#[derive(clap::Subcommand)]
enum BenchCommand {
    Load(load::Arguments),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Load")]
struct LoadFlags {
    /// Records a second from all producers together, or `max` for a closed loop [default: 5000]
    #[arg(long, value_name = "N")]
    rate: Option<String>,
    /// Finds the highest rate that gives a valid run, starting from --rate
    #[arg(long)]
    sweep: bool,
    /// Bytes in each value, from 16 [default: 1024]
    #[arg(long, value_name = "BYTES")]
    record_size: Option<String>,
    /// `none`, `random`, or how many there are [default: none]
    #[arg(long)]
    keys: Option<String>,
    /// Such as 500ms, 10s or 5m [default: 10s]
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,
    /// Load before the measuring starts [default: 1s]
    #[arg(long, value_name = "TIME")]
    warm_up: Option<String>,
    /// Between two lines of progress, and two histograms of the log [default: 1s]
    #[arg(long, value_name = "TIME")]
    interval: Option<String>,
    /// Holds the consumers back until they are this far behind, and lasts until they have caught up
    #[arg(long, value_name = "GIB")]
    backlog: Option<String>,
    /// [default: 1]
    #[arg(long, value_name = "N")]
    topics: Option<String>,
    /// Of each topic [default: 6]
    #[arg(long, value_name = "N")]
    partitions: Option<String>,
    /// [default: 3, or as many as there are brokers]
    #[arg(long, value_name = "N")]
    replication_factor: Option<String>,
    /// A setting of the topics
    #[arg(long, value_name = "KEY=VALUE")]
    topic_config: Vec<String>,
    /// Of each topic [default: 1]
    #[arg(long, value_name = "N")]
    producers: Option<String>,
    /// How many times each record is read [default: 1]
    #[arg(long, value_name = "N")]
    subscriptions: Option<String>,
    /// Of each subscription. They share its partitions [default: 1]
    #[arg(long, value_name = "N")]
    consumers: Option<String>,
    /// The generator's [default: one for each client, on at most half of the CPUs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Producers")]
struct ProducerFlags {
    /// 0, 1 or all [default: all]
    #[arg(long)]
    acks: Option<String>,
    /// true or false [default: true, where the other settings allow it]
    #[arg(long, value_name = "BOOL")]
    idempotence: Option<String>,
    /// Before compression. 0 is one record in each batch [default: 16384]
    #[arg(long, value_name = "BYTES")]
    batch_size: Option<String>,
    /// How long a batch waits for more records [default: 0]
    #[arg(long, value_name = "MS")]
    linger_ms: Option<String>,
    /// Unanswered requests on a connection [default: 5]
    #[arg(long, value_name = "N")]
    max_in_flight: Option<String>,
    /// 0 is one batch in each request [default: 1048576]
    #[arg(long, value_name = "BYTES")]
    max_request_size: Option<String>,
    /// none, gzip, snappy, lz4 or zstd [default: none]
    #[arg(long, value_name = "CODEC")]
    compression: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    if let Some(BenchCommand::Load(arguments)) = arguments.command {
        return load::run(arguments);
    }
    let plan = arguments.plan()?;
    if let Some(directory) = &arguments.output {
        // Fail now, and not after an hour of measuring.
        let probe = fs::create_dir_all(directory).and_then(|()| tempfile::tempfile_in(directory));
        probe.map_err(|error| format!("cannot write to {directory:?}: {error}"))?;
    }
    let report = bench::run(plan)?;
    let result = if arguments.json { report.to_json() } else { report.to_text() };
    let printed = io::stdout().write_all(result.as_bytes());
    arguments.output.iter().try_for_each(|directory| report.save(directory))?;
    unless_closed(printed)?;
    match report.failure {
        Some(failure) => Err(failure.into()),
        None if report.interrupted => Ok(INTERRUPTED.into()),
        None if report.is_valid() => Ok(ExitCode::SUCCESS),
        None => Ok(INVALID_RUN.into()),
    }
}

impl Arguments {
    fn plan(&self) -> Result<BenchPlan, Box<dyn Error>> {
        let mut names = BTreeSet::new();
        if let Some(address) = self.addresses.iter().find(|address| !names.insert(&address.name)) {
            return Err(format!("two targets are called {}; name them with NAME=", address.name).into());
        }
        let client = self.command_config.as_deref().map(ClientConfig::load).transpose()?.unwrap_or_default();
        let workload = self.workload(&client)?;
        if self.rounds.is_some() && matches!(workload.rate, Rate::Sweep(_)) {
            return Err("a rate of 0 asks for a sweep, which has no --rounds".into());
        }
        let usual_rounds = if self.addresses.len() > 1 { ROUNDS_OF_A_COMPARISON } else { 1 };
        Ok(BenchPlan {
            workload,
            addresses: self.addresses.clone(),
            overrides: self.overrides.clone(),
            client,
            rounds: self.rounds.map_or(usual_rounds, |rounds| rounds.get().into()),
            threads: self.load.threads.and_then(|threads| NonZeroUsize::new(threads.into())),
            shows_progress: !self.quiet,
        })
    }

    /// The workload file, overridden by the client's properties, and those by the flags.
    fn workload(&self, client: &ClientConfig) -> Result<Workload, String> {
        let (mut workload, mut warnings) =
            self.workload.as_deref().map(Workload::from_file).transpose()?.unwrap_or_default();
        for (key, value) in &client.others {
            match WorkloadSetting::of_producer(key) {
                Some(setting) => workload
                    .set(setting, value)
                    .map_err(|problem| format!("--command-config: {key}: {problem}"))?,
                None => warnings.push(format!("--command-config: {} has no effect here", quote(key))),
            }
        }
        for (flag, setting, text) in self.flags() {
            workload.set(setting, text).map_err(|problem| format!("--{flag}: {problem}"))?;
        }
        workload.rate = match workload.rate {
            Rate::PerSecond(rate) if self.load.sweep => Rate::Sweep(rate),
            Rate::Max if self.load.sweep => return Err("a sweep starts from a rate, not from max".into()),
            rate => rate,
        };
        warnings.iter().for_each(|warning| say(format_args!("millrace: warning: {warning}")));
        workload.check().map(|()| workload)
    }

    fn flags(&self) -> impl Iterator<Item = (&'static str, WorkloadSetting, &String)> {
        let Self { load, producers, .. } = self;
        let single = [
            ("rate", WorkloadSetting::Rate, &load.rate),
            ("record-size", WorkloadSetting::RecordSize, &load.record_size),
            ("keys", WorkloadSetting::Keys, &load.keys),
            ("duration", WorkloadSetting::Duration, &load.duration),
            ("warm-up", WorkloadSetting::WarmUp, &load.warm_up),
            ("interval", WorkloadSetting::Interval, &load.interval),
            ("backlog", WorkloadSetting::BacklogGib, &load.backlog),
            ("topics", WorkloadSetting::Topics, &load.topics),
            ("partitions", WorkloadSetting::Partitions, &load.partitions),
            ("replication-factor", WorkloadSetting::ReplicationFactor, &load.replication_factor),
            ("producers", WorkloadSetting::Producers, &load.producers),
            ("subscriptions", WorkloadSetting::Subscriptions, &load.subscriptions),
            ("consumers", WorkloadSetting::Consumers, &load.consumers),
            ("acks", WorkloadSetting::Acks, &producers.acks),
            ("idempotence", WorkloadSetting::Idempotence, &producers.idempotence),
            ("batch-size", WorkloadSetting::BatchSize, &producers.batch_size),
            ("linger-ms", WorkloadSetting::LingerMs, &producers.linger_ms),
            ("max-in-flight", WorkloadSetting::MaxInFlight, &producers.max_in_flight),
            ("max-request-size", WorkloadSetting::MaxRequestSize, &producers.max_request_size),
            ("compression", WorkloadSetting::Compression, &producers.compression),
        ];
        let given =
            single.into_iter().filter_map(|(flag, setting, text)| Some((flag, setting, text.as_ref()?)));
        given
            .chain(load.topic_config.iter().map(|text| ("topic-config", WorkloadSetting::TopicSetting, text)))
    }
}
