//! The broker that a benchmark starts when it is given none.

use std::env;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use super::generator::Flag;
use crate::config::Endpoint;
use crate::runtime::{Cpus, end_with_this_thread};

/// The broker gets half a minute to start, with a check for Ctrl-C this often.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const START_POLLS: usize = 300;

/// Dropping it ends the process and removes its data.
pub struct OwnBroker {
    pub address: Endpoint,
    pub metrics: Option<Endpoint>,
    pub cpus: Cpus,
    pub overrides: Vec<String>,
    _process: KillOnDrop,
    home: TempDir,
}

struct KillOnDrop(Child);

impl OwnBroker {
    /// Gives the broker half of the CPUs, and confines this thread, and those that it starts later, to the others.
    pub fn start(overrides: &[String], allowed: &Cpus, interrupted: &Flag) -> Result<Self, String> {
        let failed = |error: io::Error| format!("cannot start a broker in {:?}: {error}", env::temp_dir());
        let home = TempDir::with_prefix("millrace-bench-").map_err(failed)?;
        let (brokers, generators) = allowed.0.split_at(allowed.0.len().div_ceil(2));
        let cpus = Cpus(brokers.into());
        cpus.confine_this_thread();
        let mut process = KillOnDrop(
            command(home.path(), overrides).and_then(|mut command| command.spawn()).map_err(failed)?,
        );
        Cpus(generators.into()).confine_this_thread();

        let log = BufReader::new(process.0.stderr.take().expect("it is piped"));
        let (sender, start) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = log.lines().map_while(Result::ok);
            let _ = sender.send(read_start(&mut lines));
            lines.for_each(|line| pass_on(&line));
        });
        let mut polls = (0..START_POLLS).take_while(|_| !interrupted.is_raised());
        let started = polls.find_map(|_| start.recv_timeout(POLL_INTERVAL).ok());
        let (address, metrics) = started.ok_or("the broker has not started")??;
        Ok(Self { address, metrics, cpus, overrides: overrides.into(), _process: process, home })
    }

    pub fn directory(&self) -> &Path {
        self.home.path()
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn command(home: &Path, overrides: &[String]) -> io::Result<Command> {
    let own = ["listeners=PLAINTEXT://127.0.0.1:0", "millrace.http.listener=127.0.0.1:0"];
    // These come last, so that no override can point the broker at real data, or hide where it listens.
    let fixed = ["log.dirs=data", "metadata.log.dir=data", "millrace.log.level=info"];
    let settings = own.into_iter().chain(overrides.iter().map(String::as_str)).chain(fixed);
    let mut command = Command::new(env::current_exe()?);
    command.arg("server").args(settings.map(|setting| format!("--override={setting}")));
    command.current_dir(home).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // In a process group of its own, the broker outlives a Ctrl-C for long enough to finish the run.
    command.process_group(0);
    end_with_this_thread(&mut command);
    Ok(command)
}

/// Reads the broker's log until it has started. Returns its client and metrics endpoints.
fn read_start(lines: impl Iterator<Item = String>) -> Result<(Endpoint, Option<Endpoint>), String> {
    let mut address = None;
    let mut metrics = None;
    let mut last = String::new();
    for line in lines {
        let after = |words: &str| {
            let (_, url) = line.split_once(words)?;
            url.split_once("://")?.1.trim_end_matches("/metrics").parse::<Endpoint>().ok()
        };
        address = address.or(after(" listening on "));
        metrics = metrics.or(after(" serving metrics at "));
        if let Some(address) = address.take_if(|_| line.contains(" INFO started ")) {
            return Ok((address, metrics));
        }
        pass_on(&line);
        last = line;
    }
    Err(format!("the broker did not start: {}", last.trim_start_matches("millrace: ")))
}

fn pass_on(line: &str) {
    if line.contains(" WARN ") || line.contains(" ERROR ") {
        super::report::say(format_args!("the broker says: {line}"));
    }
}
