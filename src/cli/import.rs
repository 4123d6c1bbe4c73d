//! `millrace import`.

use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures_lite::future;

use super::Outcome;
use super::connect::{CommandClient, Connect, on_a_core};
use super::output::Output;
use crate::runtime::{Flag, INTERRUPTED, StopSignals};
use crate::text::{counted, say};
use crate::tools::import::{ImportError, ImportOptions, ImportSummary, Importer};
use crate::wire::Str;

/// Copies topics and groups' commits from a live Kafka cluster, with their offsets and timestamps.
///
/// It follows the source, and verifies the copy, until you press Enter. Then it waits for the source to be still, and
/// opens the topics to writes. After an interruption, the same command goes on where it was.
#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster to copy. Nothing is written to it
    #[arg(long, value_name = "HOST:PORT,...")]
    source: String,
    /// A Kafka client's properties, for the source
    #[arg(long, value_name = "FILE")]
    source_config: Option<PathBuf>,
    /// It may be repeated [default: every topic that is not internal]
    #[arg(long = "topic", value_name = "NAME")]
    topics: Vec<Str>,
    /// It may be repeated [default: every group that has commits on those topics]
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<Str>,
    /// Cuts over although this group has members on the source. It may be repeated
    #[arg(long = "ignore-group", value_name = "NAME")]
    ignored_groups: Vec<Str>,
    /// [default: the source's, as far as there are brokers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Cuts over as soon as the source is still, without Enter
    #[arg(long)]
    cut_over: bool,
    /// How long the source must have had no writes or commits before the cut-over
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    still_for: u32,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connect: Connect,
}

pub fn run(arguments: Arguments) -> Outcome {
    let source = CommandClient::load(Some(&arguments.source), arguments.source_config.as_deref())?;
    let target = arguments.connect.load()?;
    let interrupted = StopSignals::block().into_flag()?;
    let cut_over = Arc::new(Flag::default());
    if arguments.cut_over {
        cut_over.raise();
    } else {
        raise_on_enter(cut_over.clone())?;
    }
    let options = ImportOptions {
        topics: Vec::from_iter(BTreeSet::from_iter(arguments.topics)),
        groups: arguments.groups,
        ignored_groups: arguments.ignored_groups,
        replication_factor: arguments.replication_factor,
        quiet_period: Duration::from_secs(arguments.still_for.into()),
    };
    on_a_core(async move |runtime| {
        let importing = async {
            let source = source.bootstrap(runtime.clone()).await.map_err(ImportError::Source)?;
            let target = target.bootstrap(runtime).await.map_err(ImportError::Target)?;
            report(&Importer::new(source, target, options).run(&cut_over).await?, arguments.output)
        };
        let interruption = async {
            interrupted.wait().await;
            say("Interrupted. The same command goes on from here.");
            Ok(INTERRUPTED.into())
        };
        future::or(importing, interruption).await
    })
}

/// The end of the input does not count as Enter.
fn raise_on_enter(cut_over: Arc<Flag>) -> io::Result<()> {
    let listen = move || {
        if io::stdin().lock().split(b'\n').next().is_some_and(|line| line.is_ok()) {
            cut_over.raise();
        }
    };
    thread::Builder::new().name("input".into()).spawn(listen).map(drop)
}

fn report(summary: &ImportSummary, output: Output) -> Outcome {
    let topics = counted(summary.topics, "topic");
    let groups = counted(summary.groups, "group");
    let records = counted(summary.records_verified as usize, "record");
    let line = format!("Cut over: {topics} and {groups}, with {records} verified. Point the clients here.");
    output.report(&[], &[line], serde_json::to_value(summary)?)?;
    Ok(ExitCode::SUCCESS)
}
