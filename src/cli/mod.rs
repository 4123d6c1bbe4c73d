//! The command line, with one file for each subcommand. The flags follow Kafka's tools, where it has one for the job.

mod bench;
mod cluster;
mod connect;
mod consume;
mod doctor;
pub mod dump_log;
mod group;
mod import;
mod logging;
mod output;
mod produce;
mod quorum;
mod server;
mod top;
mod topic;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::text::say;

type Failure = Box<dyn Error>;
type Outcome = Result<ExitCode, Failure>;

/// A thread-per-core broker that speaks the Kafka protocol.
#[derive(Parser)]
#[command(name = "millrace", version)]
enum Command {
    /// Runs a broker until SIGTERM or SIGINT
    Server(server::Arguments),
    Doctor(doctor::Arguments),
    Top(top::Arguments),
    Topic(topic::Arguments),
    Produce(produce::Arguments),
    Consume(consume::Arguments),
    Group(group::Arguments),
    #[command(subcommand)]
    Cluster(cluster::Command),
    Import(import::Arguments),
    Bench(Box<bench::Arguments>),
    DumpLog(dump_log::Arguments),
    #[command(subcommand)]
    Quorum(quorum::Command),
    /// Prints a script that completes these commands in a shell
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the `millrace` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Server(arguments) => server::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Top(arguments) => top::run(arguments),
        Command::Topic(arguments) => topic::run(arguments),
        Command::Produce(arguments) => produce::run(arguments),
        Command::Consume(arguments) => consume::run(arguments),
        Command::Group(arguments) => group::run(arguments),
        Command::Cluster(command) => cluster::run(command),
        Command::Import(arguments) => import::run(arguments),
        Command::Bench(arguments) => bench::run(*arguments),
        Command::Quorum(command) => quorum::run(&command),
        Command::DumpLog(arguments) => Ok(dump_log::run(&arguments)),
        Command::Completions { shell } => complete(shell),
    };
    outcome.unwrap_or_else(|error| {
        if output::is_closed_pipe(&*error) {
            return ExitCode::SUCCESS;
        }
        say(format_args!("millrace: {error}"));
        ExitCode::FAILURE
    })
}

fn complete(shell: clap_complete::Shell) -> Outcome {
    // `generate` panics if its writer fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "millrace", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Command::command().debug_assert();
    }
}
