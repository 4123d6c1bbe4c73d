//! `millrace bench load`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;

use serde_json::{Value, json};

use crate::cli::connect::{Connect, pair};
use crate::cli::output::to_json;
use crate::cli::{Failure, Outcome};
use crate::client::Cluster;
use crate::tools::bench::loads::{
    CommitLoad, DrainLoad, FailoverLoad, FillLoad, GrantLoad, LOAD_TIMEOUT, PaceLoad, RebalanceLoad,
    TopicSet, TransactLoad, load_timeouts,
};

/// Puts one kind of load on a cluster, for a script that measures the brokers. Results are lines of JSON.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    topics: TopicSet,
    #[command(flatten)]
    connect: Connect,
    #[command(subcommand)]
    load: LoadCommand,
}

#[derive(clap::Subcommand)]
enum LoadCommand {
    /// Creates the topics, and waits until they serve. With several brokers, it also settles them
    Create {
        /// [default: 3, or as many as there are brokers]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
        replication_factor: Option<i16>,
        /// Settings of the topics
        #[arg(value_name = "KEY=VALUE", value_parser = pair)]
        settings: Vec<(String, String)>,
    },
    /// Changes settings of the topics
    Alter {
        #[arg(value_name = "KEY=VALUE", value_parser = pair, required = true)]
        settings: Vec<(String, String)>,
    },
    /// Deletes the topics
    Delete,
    /// Waits for a starting broker until every partition serves, and prints the sum of their end offsets
    Await,
    /// Waits until every replica is in sync and the preferred ones lead. Writes a record to each partition
    Settle,
    /// Writes records as fast as the brokers take them
    Fill(FillLoad),
    /// Reads every partition from its start to its end, and prints how many records there were
    Drain(DrainLoad),
    /// Writes at a fixed rate until standard input ends, and prints the latency
    ///
    /// For each "FROM TO" line of the input, in Unix seconds, it prints that of the records that were due then.
    Pace(PaceLoad),
    /// Writes to each partition, wherever its leader goes, until standard input ends
    ///
    /// Prints how many writes failed, and how long the slowest took.
    Failover(FailoverLoad),
    /// Starts members on the consumer protocol, a millisecond apart, and waits until they share the partitions
    ///
    /// Prints how long that took, and the longest that their coordinator kept another request waiting.
    Rebalance(RebalanceLoad),
    /// Commits offsets, from 32 clients
    Commit(CommitLoad),
    /// Commits transactions, each with one record for every partition
    Transact(TransactLoad),
    /// Creates ACLs that let a principal use the topics, and many others
    Grant(GrantLoad),
}

pub fn run(Arguments { topics, connect, load }: Arguments) -> Outcome {
    let mut client = connect.load()?.with_timeouts(load_timeouts());
    if matches!(load, LoadCommand::Await) {
        client = client.waiting(LOAD_TIMEOUT);
    }
    client.run(async move |cluster| {
        for result in load.run(cluster, &topics).await? {
            writeln!(io::stdout(), "{}", to_json(&result))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl LoadCommand {
    /// Returns the lines to print.
    async fn run(self, cluster: &Cluster, topics: &TopicSet) -> Result<Vec<Value>, Failure> {
        let metadata = async || topics.metadata(cluster).await;
        let mut results = Vec::new();
        match self {
            Self::Create { replication_factor, settings } => {
                topics.create(cluster, replication_factor, &settings.into_iter().collect()).await?;
            }
            Self::Alter { settings } => topics.alter(cluster, &settings.into_iter().collect()).await?,
            Self::Delete => topics.delete(cluster).await?,
            Self::Await => results.push(json!({ "end_offsets": topics.await_serving(cluster).await? })),
            Self::Settle => topics.settle(cluster).await?,
            Self::Fill(load) => load.run(cluster, &metadata().await?).await?,
            Self::Drain(load) => results.push(load.run(cluster, &metadata().await?).await?),
            Self::Pace(load) => results = load.run(cluster, metadata().await?, read_input()).await?,
            Self::Failover(load) => results.push(load.run(cluster, &metadata().await?, read_input()).await?),
            Self::Rebalance(load) => results.push(load.run(cluster, &metadata().await?).await?),
            Self::Commit(load) => load.run(cluster, metadata().await?).await?,
            Self::Transact(load) => load.run(cluster, metadata().await?).await?,
            Self::Grant(load) => load.run(cluster, &topics.names()).await?,
        }
        Ok(results)
    }
}

/// All of standard input, read on another thread so that the load goes on meanwhile.
async fn read_input() -> Result<String, Failure> {
    let (sender, input) = oneshot::channel();
    thread::Builder::new()
        .name("input".into())
        .spawn(move || drop(sender.send(io::read_to_string(io::stdin()))))?;
    Ok(input.await?.map_err(|error| format!("cannot read standard input: {error}"))?)
}
