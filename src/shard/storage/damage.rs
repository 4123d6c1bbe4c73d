//! A replica whose log is damaged leaves those in sync, and then copies the damaged part from one of them.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info, warn};

use super::losses::Loss;
use super::read_failed;
use crate::log::LogDir;
use crate::metadata::{Partition, PartitionId};
use crate::runtime::Work;
use crate::shard::Shard;
use crate::shard::hosted::{Handle, State};
use crate::wire::ErrorCode;

/// How often a damaged replica looks whether it has a successor, or has been mended.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

impl Shard {
    /// Deals with a read that failed on a helper thread, and returns what its reader is told.
    pub(in crate::shard) fn lookup_failed(self: &Rc<Self>, id: PartitionId, error: &io::Error) -> ErrorCode {
        let is_damage = self.hosted(id).is_ok_and(|handle| self.note_damage(&handle, error));
        if is_damage { ErrorCode::KafkaStorageError } else { read_failed(error) }
    }

    /// Says whether `error` shows that the log is damaged.
    pub(in crate::shard) fn note_damage(self: &Rc<Self>, handle: &Handle, error: &io::Error) -> bool {
        let was_damaged = is_damaged(handle);
        let is_damage = handle.borrow_mut().state.replica().is_ok_and(|it| it.log.record_corruption(error));
        if !was_damaged {
            self.rebuild_if_damaged(handle);
        }
        is_damage
    }

    /// With no other in sync a leader stays, since it has more than any that it could wait for. A follower holds
    /// nobody up, so it waits until all are in sync.
    pub(super) fn rebuild_if_damaged(self: &Rc<Self>, handle: &Handle) {
        if !is_damaged(handle) {
            return;
        }
        let (shard, handle, id) = (self.clone(), handle.clone(), handle.borrow().id);
        self.spawn(async move {
            // A controller of 0.1.0 starts no epoch for a follower, which then rejoins as it is.
            let (me, mut left_in) = (shard.config.node_id, None);
            while is_damaged(&handle) {
                let can_be_spared = |it: &&Partition| {
                    it.isr.len() > 1 && (it.leader == me || it.isr.len() == it.replicas.len())
                };
                let epoch = shard.image().partition(id).filter(can_be_spared).map(|it| it.leader_epoch);
                if epoch > left_in {
                    warn!(partition = %handle.borrow().name, "giving up the damaged replica, to copy it from one in sync");
                    shard.report_loss(Loss::Records, id).await;
                    left_in = epoch;
                }
                shard.runtime.sleep(LOOK_INTERVAL).await;
            }
        });
    }

    /// What was cut from a damaged log is kept until the replica has it again, as its leader may be damaged too.
    pub(super) async fn purge_once_refetched(
        self: Rc<Self>,
        handle: Handle,
        dir: Arc<LogDir>,
        aside: PathBuf,
        offset: i64,
    ) {
        let id = handle.borrow().id;
        loop {
            self.runtime.sleep(LOOK_INTERVAL).await;
            match &handle.borrow().state {
                State::Online(replica) if replica.log.end_offset().0 >= offset && self.is_in_sync(id) => {
                    break;
                }
                State::Online(_) | State::Opening => {}
                _ => return,
            }
        }
        info!(directory = ?aside, "the replica is whole again; removing what was set aside");
        if let Err(error) = self.runtime.offload(Work::Flush(dir.number()), move || dir.purge(&aside)).await {
            error!("cannot remove what was set aside: {error}");
        }
    }
}

fn is_damaged(handle: &Handle) -> bool {
    handle.borrow_mut().state.replica().is_ok_and(|replica| replica.log.first_corrupt_offset().is_some())
}
