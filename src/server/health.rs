//! Whether a node is alive, healthy and ready, for probes and for systemd.

use std::cell::Cell;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::{env, io};

use super::FirstCoreMonitor;
use crate::metadata::{BrokerId, Image, Partition};
use crate::shard::Shard;

/// The error is the reason that the probe reports.
pub type ProbeResult = Result<(), String>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NodePhase {
    #[default]
    Starting,
    Started,
    /// Every replica on this broker has been in its ISR once. Falling behind later is no reason to keep
    /// clients away.
    CaughtUp,
    Stopping,
}

pub struct NodeHealth {
    phase: Cell<NodePhase>,
    pub monitor: Arc<FirstCoreMonitor>,
}

impl NodeHealth {
    pub fn new(monitor: Arc<FirstCoreMonitor>) -> Self {
        Self { phase: Cell::default(), monitor }
    }

    pub fn enter(&self, phase: NodePhase) {
        self.phase.set(phase);
        let state = if phase == NodePhase::Stopping { "STOPPING=1" } else { "READY=1" };
        if let Err(error) = notify_systemd(state) {
            tracing::warn!("cannot tell systemd {state}: {error}");
        }
    }

    /// Alive means that a restart would not help. A full or hung disk therefore does not fail this probe.
    pub fn is_alive(shard: &Shard) -> ProbeResult {
        unless_any(&shard.watchdog.stuck_cores())
    }

    pub fn is_healthy(shard: &Shard) -> ProbeResult {
        unless_any(&shard.watchdog.faults())
    }

    /// Ready means that a rolling restart may go on to the next node.
    pub fn is_ready(&self, shard: &Shard) -> ProbeResult {
        let image = shard.core.image();
        let id = shard.core.config.node_id;
        match self.phase.get() {
            NodePhase::Starting => Err("starting".into()),
            NodePhase::Stopping => Err("stopping".into()),
            _ if shard.core.config.roles.broker && !image.is_usable(id) => Err("fenced".into()),
            NodePhase::CaughtUp => Ok(()),
            NodePhase::Started => match count_behind(&image, id) {
                0 => {
                    self.phase.set(NodePhase::CaughtUp);
                    Ok(())
                }
                behind => Err(format!("catching up: {behind} replica(s) are not in sync yet")),
            },
        }
    }
}

fn unless_any(faults: &[String]) -> ProbeResult {
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
}

/// Counts this broker's replicas that are outside their ISR. It leaves out those that waiting would not help
/// (offline or leaderless), and those that a reassignment is still adding.
fn count_behind(image: &Image, id: BrokerId) -> usize {
    let is_behind = |partition: &&Partition| {
        partition.has_leader()
            && partition.replicas.contains(&id)
            && [&partition.isr, &partition.offline, &partition.adding].iter().all(|ids| !ids.contains(&id))
    };
    image.topics().flat_map(|topic| &topic.partitions).filter(is_behind).count()
}

fn notify_systemd(state: &str) -> io::Result<()> {
    let Some(name) = env::var_os("NOTIFY_SOCKET").filter(|_| !cfg!(test)) else { return Ok(()) };
    let address = match name.as_bytes() {
        [b'@', rest @ ..] => SocketAddr::from_abstract_name(rest)?,
        _ => SocketAddr::from_pathname(name)?,
    };
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to_addr(state.as_bytes(), &address).map(drop)
}
