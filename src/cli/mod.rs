//! The command line, with one file for each subcommand.

mod bench;
pub mod dump_log;
mod logging;
mod quorum;
mod server;

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

/// A thread-per-core broker that speaks the Kafka protocol.
#[derive(Parser)]
#[command(name = "millrace", version)]
enum Command {
    Server(server::Arguments),
    Bench(Box<bench::Arguments>),
    DumpLog(dump_log::Arguments),
    #[command(subcommand)]
    Quorum(quorum::Command),
}

/// Runs the `millrace` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome: Result<ExitCode, Box<dyn Error>> = match Command::parse() {
        Command::Server(arguments) => server::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Quorum(command) => quorum::run(&command),
        Command::DumpLog(arguments) => Ok(dump_log::run(&arguments)),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("millrace: {error}");
        ExitCode::FAILURE
    })
}
