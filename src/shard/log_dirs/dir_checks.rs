//! Checks each log directory for space and failure, and takes the partitions of a failed one offline.
//!
//! Kafka's `ReplicaManager.handleLogDirFailure` (KIP-112).

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::LogManager;
use crate::log::LogDir;
use crate::runtime::Work;
use crate::shard::core::{Ask, Handler, ReplyTo};
use crate::shard::health::DiskCall;
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef, mark_dir_if_at_fault};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Tells a core that a directory has failed, or has room again.
pub struct LogDirChanged(usize);

impl Ask for LogDirChanged {
    type Reply = ();
}

impl Handler<LogDirChanged> for LogManager {
    fn handle(self: &Rc<Self>, LogDirChanged(number): LogDirChanged, _: ReplyTo<LogDirChanged>) {
        let dir = &self.dirs()[number];
        if dir.shared.check().is_ok() {
            let mut awaiting_space = dir.awaiting_space.take();
            awaiting_space.retain(|partition| matches!(partition.borrow().state, LogState::Offline));
            self.open_partitions(awaiting_space);
        } else {
            self.core.spawn(self.clone().handle_dir_failure(number));
        }
    }
}

impl LogManager {
    async fn handle_dir_failure(self: Rc<Self>, dir: usize) {
        let take_offline = |partition: PartitionRef| {
            if is_served_from(&partition.borrow(), dir) {
                // Closing files on a dying disk can take long.
                let replica = self.lost_replicas.take_offline(&partition);
                drop(self.core.runtime.offload(Work::Flush(dir), move || drop(replica)));
            }
        };
        self.core.for_each(self.replicas.all(), take_offline).await;
    }

    /// Watches one directory for the whole broker, until it fails.
    pub(super) async fn check_dir_periodically(self: Rc<Self>, dir: Arc<LogDir>) {
        let number = dir.number();
        let reserve = self.core.config.storage.disk_reserve_bytes;
        while dir.check().is_ok() {
            let was_full = dir.is_full();
            let checked = dir.clone();
            let check = self.core.runtime.offload(Work::Append(number), move || {
                checked.disk().wait_until_unfrozen(checked.path());
                checked.check_space(reserve)
            });
            if let Err(error) = self.health.monitor(number, DiskCall::Check, check).await {
                // A directory that has vanished takes writes to its open files, and loses them all.
                if !mark_dir_if_at_fault(&dir, &error) && error.kind() == io::ErrorKind::NotFound {
                    dir.fail(&error);
                }
            } else if was_full && !dir.is_full() {
                self.announce_dir_change(&dir);
            }
            self.core.runtime.sleep(CHECK_INTERVAL).await;
        }
        self.announce_dir_change(&dir);
    }

    pub(super) fn announce_dir_change(self: &Rc<Self>, dir: &LogDir) {
        self.core.cores().for_each(|core| self.sender.tell(core, LogDirChanged(dir.number())));
    }
}

fn is_served_from(hosted: &HostedPartition, dir: usize) -> bool {
    // A move that is about to end may yet save its log.
    let is_opening = matches!(hosted.state, LogState::Opening) && hosted.moving.is_none();
    (is_opening || matches!(hosted.state, LogState::Online(_))) && hosted.dir_number() == Some(dir)
}
