//! Checks each log directory for space and failure, and takes the partitions of a failed one offline (KIP-112).

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::LogManager;
use crate::log::LogDir;
use crate::runtime::Work;
use crate::shard::core::{Ask, Handler, ReplyTo};
use crate::shard::health::DiskCall;
use crate::shard::replicas::{LogState, PartitionRef, mark_dir_if_at_fault};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Tells a core that a directory has failed, or has room again.
pub struct DirChanged(usize);

impl Ask for DirChanged {
    type Reply = ();
}

impl Handler<DirChanged> for LogManager {
    fn handle(self: &Rc<Self>, message: DirChanged, _: ReplyTo<DirChanged>) {
        let DirChanged(number) = message;
        if self.dirs()[number].shared.check().is_ok() {
            let awaiting_space = self.dirs()[number].awaiting_space.take().into_iter();
            return self.open_partitions(
                awaiting_space.filter(|it| matches!(it.borrow().state, LogState::Offline)).collect(),
            );
        }
        let manager = self.clone();
        self.core.spawn(async move {
            let is_there = |partition: &PartitionRef| {
                let hosted = partition.borrow();
                // A move that is about to end may yet save its log.
                let is_opening = matches!(hosted.state, LogState::Opening) && hosted.moving.is_none();
                (is_opening || matches!(hosted.state, LogState::Online(_)))
                    && hosted.dir_number() == Some(number)
            };
            manager
                .core
                .for_each(manager.replicas.all(), |partition| {
                    if is_there(&partition) {
                        // Closing files on a dying disk can take long.
                        let replica = manager.lost_replicas.take_offline(&partition);
                        drop(manager.core.runtime.offload(Work::Flush(number), move || drop(replica)));
                    }
                })
                .await;
        });
    }
}

impl LogManager {
    /// Watches one directory for the whole broker, until it fails.
    pub(super) async fn check_dir_periodically(self: Rc<Self>, dir: Arc<LogDir>) {
        let (number, reserve) = (dir.number(), self.core.config.storage.disk_reserve_bytes);
        while dir.check().is_ok() {
            let (was_full, checked) = (dir.is_full(), dir.clone());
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
                self.announce_change_of(&dir);
            }
            self.core.runtime.sleep(CHECK_INTERVAL).await;
        }
        self.announce_change_of(&dir);
    }

    pub(super) fn announce_change_of(self: &Rc<Self>, dir: &LogDir) {
        self.core.cores().for_each(|core| self.sender.tell(core, DirChanged(dir.number())));
    }
}
