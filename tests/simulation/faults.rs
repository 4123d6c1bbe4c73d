//! What is done to one node while the clients work. Each fault is over when it returns.

use std::time::Duration;

use super::node::{LOG_DIRS, Node};
use super::workload::{Clients, admin};
use crate::runtime::Disk;
use crate::runtime::sim::DiskOperation;

const MAX_CORES: usize = 4;
const ROOMY: u64 = 1 << 40;
const LONGEST_FAULT_MS: u64 = 40;
const STALL: Duration = Duration::from_millis(40);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    ResetConnections,
    /// Helper threads wait on one disk.
    StallDisk,
    /// One core runs nothing, while the others go on.
    StickCore,
    /// Writes to one disk block whoever makes them.
    SlowWrites,
    EvictPageCache,
    /// One disk runs out of room for a while. A node on its own may have to start that way.
    FillDisk,
    /// One kind of operation fails on one disk. The operator repairs it and restarts the machine.
    IoErrors,
    /// A clean stop, after which the power goes: all must be on the disk by then.
    Stop,
    /// A stop that may come during start-up, when it promises no more than a kill.
    Interrupt,
    /// The process dies, between two file operations or in the middle of one.
    Kill,
    /// As `Kill`, and any part of what was not synced is lost.
    LosePower,
    /// As SIGSTOP and SIGCONT do.
    Pause,
    /// The node dies, and comes back with empty disks.
    Wipe,
}

impl Fault {
    pub async fn inflict(self, node: &mut Node<'_>, clients: &Clients) {
        tracing::warn!("fault: {self:?} on node {}", node.id);
        let mut rng = clients.rng();
        let disk = rng.usize(..LOG_DIRS.len());
        match self {
            Self::ResetConnections => (0..rng.u8(1..8)).for_each(|_| node.process.reset_a_connection()),
            Self::StallDisk => {
                node.process.stall_disk(disk);
                clients.dawdle(LONGEST_FAULT_MS).await;
                node.process.resume_disk(disk);
            }
            Self::StickCore => {
                let core = rng.usize(..node.process.cores());
                node.process.stick_core(core);
                clients.dawdle(LONGEST_FAULT_MS).await;
                node.process.free_core(core);
            }
            Self::SlowWrites => {
                node.disk.stall_writes(LOG_DIRS[disk], STALL);
                clients.pause_up_to(STALL * 5).await;
                node.disk.heal();
            }
            Self::EvictPageCache => node.disk.evict_all(),
            Self::FillDisk => fill_disk(node, clients, LOG_DIRS[disk]).await,
            Self::IoErrors => {
                await_start(node, clients).await;
                let operation =
                    rng.choice([DiskOperation::Write, DiskOperation::Sync, DiskOperation::Name]).unwrap();
                node.disk.fail(operation, LOG_DIRS[disk], rng.u64(1..4));
                clients.dawdle(LONGEST_FAULT_MS * 2).await;
                node.kill();
                node.disk.heal();
                node.disk.lose_power();
                restart(node, clients).await;
            }
            Self::Stop => {
                await_start(node, clients).await;
                node.stop().await;
                node.disk.lose_power();
                restart(node, clients).await;
            }
            Self::Interrupt => {
                node.stop().await;
                restart(node, clients).await;
            }
            Self::Kill => {
                near_a_crash(node, clients).await;
                node.kill();
                restart(node, clients).await;
            }
            Self::LosePower => {
                cut_power(node, clients).await;
                restart(node, clients).await;
            }
            Self::Pause => {
                node.process.pause();
                clients.dawdle(LONGEST_FAULT_MS).await;
                node.process.resume();
            }
            Self::Wipe => {
                cut_power(node, clients).await;
                node.wipe();
                restart(node, clients).await;
            }
        }
    }
}

async fn fill_disk(node: &mut Node<'_>, clients: &Clients, disk: &str) {
    await_format(node, clients).await;
    node.disk.set_capacity(disk, ROOMY);
    let used = ROOMY - node.disk.space(disk.as_ref()).unwrap().available;
    node.disk.set_capacity(disk, used + clients.rng().u64(..3000));
    clients.dawdle(LONGEST_FAULT_MS * 2).await;
    if !clients.face_a_cluster() && clients.rng().bool() {
        node.kill();
        restart(node, clients).await;
        await_start(node, clients).await;
    }
    node.disk.set_capacity(disk, ROOMY);
}

async fn await_start(node: &Node<'_>, clients: &Clients) {
    if clients.brokers.contains(&node.id) {
        return admin::await_start(clients, node.id).await;
    }
    // A controller serves no clients, and is up a moment after it has its directories.
    await_format(node, clients).await;
    clients.runtime.sleep(STALL).await;
}

/// A node rightly refuses to start on a new disk that it cannot write to.
async fn await_format(node: &Node<'_>, clients: &Clients) {
    clients.wait_until(clients.patience(), || node.is_formatted()).await;
}

async fn cut_power(node: &Node<'_>, clients: &Clients) {
    near_a_crash(node, clients).await;
    if clients.face_a_cluster() && clients.rng().bool() {
        node.switch_off()
    } else {
        node.kill()
    }
    node.disk.lose_power();
}

/// Half the time, lets the disk get into the middle of something.
async fn near_a_crash(node: &Node<'_>, clients: &Clients) {
    if clients.rng().bool() {
        node.disk.crash_after(clients.rng().u64(..30));
        clients.wait_until(STALL, || node.disk.has_crashed()).await;
    }
}

/// Nothing on the disk names a core, so the count may differ each time.
async fn restart(node: &mut Node<'_>, clients: &Clients) {
    clients.dawdle(LONGEST_FAULT_MS).await;
    node.restart(clients.rng().usize(1..=MAX_CORES));
}
