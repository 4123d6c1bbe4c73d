//! `millrace server`: loads the settings, and starts a thread for each core. Kafka's counterpart is `kafka.Kafka`.

use std::error::Error;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;

use crate::config::{BrokerConfig, ConfigError};
use crate::runtime::{Lanes, Machine, OsDisk, StopSignals, is_in_private_tmp};
use crate::security::Keyring;
use crate::server::{self, FirstCoreMonitor, ServerError};

/// Where a node's settings come from.
#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Kafka's server.properties. Without one: 127.0.0.1:9092, with data in ./millrace-data
    file: Option<PathBuf>,
    /// Sets a property, over the file and the KAFKA_* variables
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

impl Arguments {
    pub fn load(&self) -> Result<BrokerConfig, ConfigError> {
        BrokerConfig::load(self.file.as_deref(), &self.overrides)
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let signals = StopSignals::block();
    abort_on_panic();
    let config = arguments.load()?;
    check_data_lasts(&config)?;
    let machine = Machine::new(config.process.cores.and_then(NonZeroUsize::new), config.process.io_backend)?
        .polling_for(config.process.idle_poll);
    let config = Arc::new(config.with_io_backend(machine.backend()));
    let _logging = super::logging::start(config.process.log_level)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if let Some(reason) = machine.fallback_reason() {
        tracing::warn!(
            "running on epoll, as io_uring is not available: {reason}; to use it, {}",
            reason.fix()
        );
    }
    let keyring = Keyring::load(&config, &OsDisk::with_descriptors(1))?;

    let (stop, stopping) = oneshot::channel();
    thread::Builder::new().name("signals".into()).spawn(move || {
        signals.wait();
        let _ = stop.send(());
    })?;

    let (ended, first_end) = mpsc::channel::<Result<(), ServerError>>();
    let mut stopping = Some(stopping);
    let monitor = FirstCoreMonitor::new(&config);
    for (index, lanes) in Lanes::mesh(machine.cores(), config.process.lane_capacity).into_iter().enumerate() {
        let machine = machine.clone();
        let config = config.clone();
        let ended = ended.clone();
        let stopping = stopping.take();
        let keyring = keyring.clone();
        let monitor = monitor.clone();
        let stop = async move {
            if let Some(stopping) = stopping {
                let _ = stopping.await;
            }
        };
        thread::Builder::new().name(format!("core-{index}")).spawn(move || {
            let outcome = machine.run_core(index, async |runtime| {
                server::run_core(runtime, config, keyring, lanes, monitor, stop).await
            });
            let _ = ended.send(outcome.unwrap_or_else(|error| Err(error.into())));
        })?;
    }
    loop {
        match first_end.recv_timeout(monitor.tick_length()) {
            Err(mpsc::RecvTimeoutError::Timeout) => monitor.tick(),
            ended => return Ok(ended?.map(|()| ExitCode::SUCCESS)?),
        }
    }
}

fn check_data_lasts(config: &BrokerConfig) -> Result<(), String> {
    let doomed = config.log_dirs.iter().chain([&config.metadata_log_dir]).find(|dir| is_in_private_tmp(dir));
    doomed.map_or(Ok(()), |dir| {
        Err(format!(
            "systemd's PrivateTmp deletes {dir:?} at each stop; put log.dirs and metadata.log.dir in a lasting \
             place, such as /var/lib/millrace"
        ))
    })
}

/// Aborts in every build profile, since a panic that unwound would end one core silently.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
