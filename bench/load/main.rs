//! A small load generator for any broker that speaks the Kafka protocol, driven by `bench/compare`.
//!
//! It talks to a single node over blocking sockets, and does little per record, because it shares the
//! machine with the broker that it measures. Each command prints its result as JSON.

mod admin;
mod batch;
mod connection;
mod fetch;
mod pace;
mod produce;
mod topics;

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use connection::Connection;
use topics::Topics;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Puts load on one broker.
#[derive(Parser)]
struct Arguments {
    /// The broker, as IP:PORT.
    address: SocketAddr,
    #[command(flatten)]
    topics: Topics,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Creates the topics, with these KEY=VALUE settings, and waits until they serve.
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

fn run(Arguments { address, topics, command }: Arguments) -> Result<()> {
    let connect = || Connection::open(address);
    match command {
        Command::Create { settings } => admin::create(&mut connect()?, &topics, &settings)?,
        Command::Alter { settings } => admin::alter(&mut connect()?, &topics, &settings)?,
        Command::Delete => admin::delete(&mut connect()?, &topics)?,
        Command::Await => println!("{}", admin::await_start(address, &topics)?),
        Command::Fill(fill) => fill.run(&mut connect()?, &topics)?,
        Command::Drain => println!("{}", fetch::drain(&mut connect()?, &topics)?),
        Command::Pace(pace) => pace.run(connect()?, &topics)?,
    }
    Ok(())
}
