//! A small load generator for any broker that speaks the Kafka protocol, driven by `bench/compare`.
//!
//! It talks over blocking sockets, and does little per record, because it shares the
//! machine with the broker that it measures. Each command prints its result as JSON.

mod acls;
mod admin;
mod batch;
mod cluster;
mod connection;
mod fetch;
mod groups;
mod pace;
mod produce;
mod steady;
mod topics;
mod transactions;
mod wire;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use connection::Connection;
use topics::Topics;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Puts load on a broker or a cluster.
#[derive(Parser)]
struct Arguments {
    /// Every broker, as IP:PORT,IP:PORT. Only `create`, `settle` and `steady` go beyond the first.
    #[arg(value_delimiter = ',', num_args = 1, required = true, action = clap::ArgAction::Set)]
    brokers: Vec<SocketAddr>,
    #[command(flatten)]
    topics: Topics,
    /// A TLS listener, as IP:PORT, for `fill` and `drain` to use.
    #[arg(long, requires = "trust")]
    tls: Option<SocketAddr>,
    /// A PEM file with that listener's certificate.
    #[arg(long, requires = "tls")]
    trust: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Creates the topics on every broker, with these KEY=VALUE settings, and waits until they serve.
    Create { settings: Vec<admin::Setting> },
    /// Changes KEY=VALUE settings of the topics.
    Alter { settings: Vec<admin::Setting> },
    /// Deletes the topics.
    Delete,
    /// Waits for a starting broker until every partition serves, and prints how many records they hold.
    Await,
    /// Writes records as fast as the broker takes them.
    Fill(produce::Fill),
    /// Reads every partition from offset 0 to its end, and prints how many records there were.
    Drain,
    /// Writes at a fixed rate until standard input ends.
    ///
    /// For each "FROM TO" line of the input, in Unix seconds, prints the latency of the records due then.
    Pace(pace::Pace),
    /// Starts members on the consumer protocol, a millisecond apart, and waits until they share the partitions.
    ///
    /// Prints how long that took, and the longest that their coordinator kept another request waiting.
    Gather(groups::Gather),
    /// Commits offsets, over 32 connections.
    Commit(groups::Commit),
    /// Makes ACLs that let the generator use the topics, and this many others.
    Grant { others: usize },
    /// Prints the id of the active controller.
    Controller,
    /// Waits until every replica is in sync and the preferred ones lead. Writes a record to each partition.
    Settle,
    /// Writes to each partition, wherever its leader goes, until standard input ends.
    ///
    /// Prints a line once it has begun, and then how many writes failed and how long the slowest took.
    Steady,
    /// Commits transactions in the newer protocol, each with one record for every partition.
    Transact(transactions::Transact),
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("load: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { brokers, topics, tls, trust, command }: Arguments) -> Result<()> {
    let address = brokers[0];
    let connect = || Connection::open(address);
    let connect_for_bulk = || match tls.zip(trust.as_ref()) {
        Some((listener, trusted)) => Connection::open_tls(listener, trusted),
        None => connect(),
    };
    match command {
        Command::Create { settings } => admin::create(&brokers, &topics, &settings)?,
        Command::Alter { settings } => admin::alter(&mut connect()?, &topics, &settings)?,
        Command::Delete => admin::delete(&mut connect()?, &topics)?,
        Command::Await => println!("{}", admin::await_start(address, &topics)?),
        Command::Fill(fill) => fill.run(&mut connect_for_bulk()?, &topics)?,
        Command::Drain => println!("{}", fetch::drain(&mut connect_for_bulk()?, &topics)?),
        Command::Pace(pace) => pace.run(connect()?, &topics)?,
        Command::Gather(gather) => gather.run(address, &topics)?,
        Command::Commit(commit) => commit.run(address, &topics)?,
        Command::Grant { others } => acls::grant(&mut connect()?, &topics, others)?,
        Command::Controller => println!("{}", cluster::active_controller(&mut connect()?)?),
        Command::Settle => cluster::settle(&brokers, &topics)?,
        Command::Steady => steady::run(&brokers, &topics)?,
        Command::Transact(transact) => transact.run(address, &topics)?,
    }
    Ok(())
}
