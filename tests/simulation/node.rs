//! A broker in the simulator: the production code, on a disk that outlives it.

use std::cell::Cell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future::pending;

use crate::config::BrokerConfig;
use crate::runtime::sim::{Process, Sim, SimDisk};
use crate::runtime::{Disk, Lanes, TaskQueue};
use crate::security::Keyring;
use crate::server::{FirstCoreMonitor, ServerError, run_core};

/// The id of a node that is on its own.
pub const LONE_ID: i32 = 1;
pub const HOST: &str = "node1";
pub const PORT: u16 = 9092;
pub const LOG_DIRS: [&str; 2] = ["/disk0", "/disk1"];

/// Only then does a core write for itself.
pub const ONE_DISK: (&str, &str) = ("log.dirs", "/disk0");

pub type Settings = &'static [(&'static str, &'static str)];

/// Everything is small or short, so that a run of a second rolls, checkpoints and overflows.
const SETTINGS: Settings = &[
    ("listeners", "PLAINTEXT://0.0.0.0:9092"),
    ("advertised.listeners", "PLAINTEXT://node1:9092"),
    ("log.dirs", "/disk0,/disk1"),
    ("log.roll.ms", "60"),
    ("log.index.interval.bytes", "200"),
    ("log.flush.offset.checkpoint.interval.ms", "40"),
    ("log.initial.task.delay.ms", "10"),
    ("log.cleaner.backoff.ms", "30"),
    ("offsets.topic.num.partitions", "3"),
    ("group.min.session.timeout.ms", "1"),
    ("group.consumer.session.timeout.ms", "300"),
    ("group.consumer.min.session.timeout.ms", "300"),
    ("group.consumer.heartbeat.interval.ms", "60"),
    ("group.consumer.min.heartbeat.interval.ms", "60"),
    ("group.consumer.assignment.interval.ms", "50"),
    ("millrace.disk.reserve.bytes", "1024"),
    ("millrace.journal.bytes", "16384"),
    ("millrace.lane.capacity", "2"),
    ("millrace.partition.balancing", "random"),
    ("millrace.http.listener", ""),
];

pub fn host(id: i32) -> String {
    format!("node{id}")
}

pub struct Node<'a> {
    sim: &'a Sim,
    pub id: i32,
    config: Arc<BrokerConfig>,
    pub disk: Arc<SimDisk>,
    pub process: Process,
    signal: Cell<Option<Signal>>,
}

/// Asks the broker to stop, and hears when it has.
struct Signal {
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl<'a> Node<'a> {
    pub fn start(sim: &'a Sim, cores: usize, settings: Settings) -> Self {
        Self::start_as(sim, LONE_ID, cores, settings)
    }

    pub fn start_as(sim: &'a Sim, id: i32, cores: usize, settings: &[(&str, &str)]) -> Self {
        Self::boot(sim, id, cores, config(settings), sim.disk())
    }

    /// The file that names the first log directory, once that is formatted.
    pub fn meta_properties(&self) -> Option<String> {
        let bytes = self.disk.read(format!("{}/meta.properties", LOG_DIRS[0]).as_ref()).ok()?;
        String::from_utf8(bytes).ok()
    }

    pub fn is_formatted(&self) -> bool {
        self.config.log_dirs.iter().all(|dir| self.disk.read(&dir.join("meta.properties")).is_ok())
    }

    /// Takes effect at the next restart.
    pub fn configure(&mut self, settings: &[(&str, &str)]) {
        self.config = config(settings);
    }

    /// Starts a new process in place of one that has ended.
    pub fn restart(&mut self, cores: usize) {
        *self = Self::boot(self.sim, self.id, cores, self.config.clone(), self.disk.clone());
    }

    /// As `kill -9` does. The disk goes first, so that no destructor can tidy up.
    pub fn kill(&self) {
        self.disk.crash_after(0);
        self.process.kill();
        self.disk.restart();
    }

    /// As `kill`, but the node's peers hear nothing of it.
    pub fn switch_off(&self) {
        self.disk.crash_after(0);
        self.process.switch_off();
        self.disk.restart();
    }

    /// Replaces the disks of a node that is down with empty ones.
    pub fn wipe(&mut self) {
        self.disk = self.sim.disk();
    }

    /// As SIGTERM does.
    pub async fn stop(&self) {
        let Signal { stop, stopped } = self.signal.take().expect("a process stops once");
        stop.send(()).unwrap();
        stopped.await.unwrap();
        self.kill();
    }

    fn boot(sim: &'a Sim, id: i32, cores: usize, config: Arc<BrokerConfig>, disk: Arc<SimDisk>) -> Self {
        let process = sim.start(&host(id), cores, disk.clone());
        let ((stop, on_stop), (report, stopped)) = (oneshot::channel(), oneshot::channel());
        let mut meshed = Lanes::mesh(cores, config.process.lane_capacity).into_iter();

        let keyring = Keyring::load(&config, &*disk).unwrap();
        let (first, watched) = (process.core(0), disk.clone());
        let monitor = FirstCoreMonitor::new(&config);
        let on_stop = async { on_stop.await.unwrap() };
        let main = run_core(
            Rc::clone(&first),
            config.clone(),
            keyring.clone(),
            meshed.next().unwrap(),
            monitor.clone(),
            on_stop,
        );
        first.spawn(TaskQueue::Requests, async move {
            match main.await {
                Ok(()) => report.send(()).unwrap(),
                Err(ServerError::Flush(error)) if error.kind() == ErrorKind::TimedOut => {
                    report.send(()).unwrap()
                }
                // A wiped node takes its new disk into use only when it has reached the quorum.
                Err(ServerError::Directory(_)) if watched.is_failing() => {}
                Err(error) => assert!(watched.has_crashed(), "node {id} gave up: {error}"),
            }
        });
        for lanes in meshed {
            let core = process.core(lanes.core().0);
            let main = run_core(
                Rc::clone(&core),
                config.clone(),
                keyring.clone(),
                lanes,
                monitor.clone(),
                pending(),
            );
            core.spawn(TaskQueue::Requests, async { main.await.unwrap() });
        }
        Self { sim, id, config, disk, process, signal: Cell::new(Some(Signal { stop, stopped })) }
    }
}

fn config(settings: &[(&str, &str)]) -> Arc<BrokerConfig> {
    Arc::new(BrokerConfig::from_pairs(&[SETTINGS, settings].concat()).unwrap())
}
