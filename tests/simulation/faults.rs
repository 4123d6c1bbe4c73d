//! What is done to the broker while its clients work.

use std::time::Duration;

use super::node::{LOG_DIRS, Node};
use super::workload::{Clients, admin};
use crate::runtime::Disk;
use crate::runtime::sim::Operation;

const MAX_CORES: usize = 4;
const ROOMY: u64 = 1 << 40;
const LONGEST_FAULT: Duration = Duration::from_millis(40);

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    ResetConnections,
    /// Helper threads wait on one disk.
    StallDisk,
    /// Writes to one disk block whoever makes them.
    SlowWrites,
    EvictPageCache,
    /// One disk runs out of room for a while. The broker may have to start that way.
    FillDisk,
    /// One kind of operation fails on one disk. The operator mends it and restarts the machine.
    IoErrors,
    /// A clean stop, after which the power goes: all must be on the disk by then.
    Stop,
    /// A stop that may come during start-up, when it promises no more than a kill.
    Interrupt,
    /// The process dies, between two file operations or in the middle of one.
    Kill,
    /// As `Kill`, and any part of what was not synced is lost.
    LosePower,
}

impl Fault {
    pub async fn inflict(self, node: &mut Node<'_>, clients: &Clients) {
        tracing::warn!("fault: {self:?}");
        let mut rng = clients.rng();
        let disk = rng.usize(..LOG_DIRS.len());
        match self {
            Self::ResetConnections => (0..rng.u8(1..8)).for_each(|_| node.process.reset_a_connection()),
            Self::StallDisk => {
                node.process.stall_disk(disk);
                clients.pause_up_to(LONGEST_FAULT).await;
                node.process.resume_disk(disk);
            }
            Self::SlowWrites => {
                node.disk.stall_writes(LOG_DIRS[disk], LONGEST_FAULT);
                clients.pause_up_to(LONGEST_FAULT * 5).await;
                node.disk.heal();
            }
            Self::EvictPageCache => node.disk.evict_all(),
            Self::FillDisk => fill_disk(node, clients, LOG_DIRS[disk]).await,
            Self::IoErrors => {
                admin::await_start(clients).await;
                let operation = rng.choice([Operation::Write, Operation::Sync, Operation::Name]).unwrap();
                node.disk.fail(operation, LOG_DIRS[disk], rng.u64(1..4));
                clients.pause_up_to(LONGEST_FAULT * 3).await;
                node.kill();
                node.disk.heal();
                node.disk.lose_power();
                restart(node, clients).await;
            }
            Self::Stop => {
                admin::await_start(clients).await;
                node.stop().await;
                node.disk.lose_power();
                restart(node, clients).await;
            }
            Self::Interrupt => {
                node.stop().await;
                restart(node, clients).await;
            }
            Self::Kill => {
                crash(node, clients).await;
                restart(node, clients).await;
            }
            Self::LosePower => {
                crash(node, clients).await;
                node.disk.lose_power();
                restart(node, clients).await;
            }
        }
    }
}

async fn fill_disk(node: &mut Node<'_>, clients: &Clients, disk: &str) {
    node.disk.set_capacity(disk, ROOMY);
    let used = ROOMY - node.disk.space(disk.as_ref()).unwrap().available;
    node.disk.set_capacity(disk, used + clients.rng().u64(..3000));
    clients.pause_up_to(LONGEST_FAULT * 3).await;
    if clients.rng().bool() {
        node.kill();
        restart(node, clients).await;
        admin::await_start(clients).await;
    }
    node.disk.set_capacity(disk, ROOMY);
}

async fn crash(node: &Node<'_>, clients: &Clients) {
    if clients.rng().bool() {
        node.disk.crash_after(clients.rng().u64(..30));
        clients.wait_until(LONGEST_FAULT, || node.disk.has_crashed()).await;
    }
    node.kill();
}

/// Nothing on the disk names a core, so the count may differ each time.
async fn restart(node: &mut Node<'_>, clients: &Clients) {
    clients.pause_up_to(LONGEST_FAULT).await;
    node.restart(clients.rng().usize(1..=MAX_CORES));
}
