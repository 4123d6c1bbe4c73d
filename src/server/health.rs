//! Whether a node is alive, healthy and ready, for probes and for systemd.

use std::cell::Cell;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::{env, io};

use super::Standby;
use crate::metadata::{BrokerId, Image, Partition};
use crate::shard::Shard;

/// Why not, if not.
pub type Verdict = Result<(), String>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Starting,
    Started,
    /// It has been in sync everywhere once. Falling behind later is no reason to keep clients away.
    CaughtUp,
    Stopping,
}

pub struct Health {
    phase: Cell<Phase>,
    pub standby: Arc<Standby>,
}

impl Health {
    pub fn new(standby: Arc<Standby>) -> Self {
        Self { phase: Cell::default(), standby }
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.set(phase);
        let state = if phase == Phase::Stopping { "STOPPING=1" } else { "READY=1" };
        if let Err(error) = notify_systemd(state) {
            tracing::warn!("cannot tell systemd {state}: {error}");
        }
    }

    /// Alive means that a restart would not help. It would make no room on a disk, and thaw none.
    pub fn is_alive(shard: &Shard) -> Verdict {
        unless_any(&shard.stuck_cores())
    }

    pub fn is_healthy(shard: &Shard) -> Verdict {
        unless_any(&shard.faults())
    }

    /// Ready means that a rolling restart may go on to the next node.
    pub fn is_ready(&self, shard: &Shard) -> Verdict {
        let (image, id) = (shard.image(), shard.config.node_id);
        match self.phase.get() {
            Phase::Starting => Err("starting".into()),
            Phase::Stopping => Err("stopping".into()),
            _ if shard.config.roles.broker && !image.is_usable(id) => Err("fenced".into()),
            Phase::CaughtUp => Ok(()),
            Phase::Started => match count_behind(&image, id) {
                0 => {
                    self.phase.set(Phase::CaughtUp);
                    Ok(())
                }
                behind => Err(format!("catching up: {behind} replica(s) are not in sync yet")),
            },
        }
    }
}

fn unless_any(faults: &[String]) -> Verdict {
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
}

/// Leaves out the replicas that waiting would not help, and those that nothing depends on yet.
fn count_behind(image: &Image, id: BrokerId) -> usize {
    let is_behind = |it: &&Partition| {
        it.has_leader()
            && it.replicas.contains(&id)
            && [&it.isr, &it.offline, &it.adding].iter().all(|ids| !ids.contains(&id))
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
