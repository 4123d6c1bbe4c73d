//! A replica whose log is corrupt leaves the ISR, and then copies the corrupt part from its leader.
//!
//! Kafka has no such repair.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info, warn};

use super::LogManager;
use super::lost_replicas::ReplicaLoss;
use crate::log::LogDir;
use crate::metadata::{Partition, PartitionId};
use crate::runtime::Work;
use crate::shard::replicas::{LogState, PartitionRef};

/// How often a repair looks at the replica and its ISR.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl LogManager {
    pub(super) fn repair_if_corrupt(self: &Rc<Self>, partition: &PartitionRef) {
        if partition.is_corrupt() && !partition.borrow().is_leaving() {
            self.core.spawn(self.clone().leave_isr_while_corrupt(partition.clone()));
        }
    }

    /// Reports the loss at most once in a leader epoch. The fetcher truncates the log in the next.
    async fn leave_isr_while_corrupt(self: Rc<Self>, partition: PartitionRef) {
        let id = partition.id();
        let mut reported_epoch = None;
        while partition.is_corrupt() {
            let epoch = self.epoch_if_replaceable(id);
            if epoch > reported_epoch {
                warn!(partition = %partition.borrow().name, "giving up the damaged replica, to copy it from one in sync");
                self.lost_replicas.report(ReplicaLoss::Records, id).await;
                reported_epoch = epoch;
            }
            self.core.runtime.sleep(POLL_INTERVAL).await;
        }
    }

    /// The leader epoch, if this broker's replica can leave the ISR now. A leader needs one other replica in sync
    /// to take over. A corrupt follower holds no client up, so it waits until all are in sync.
    fn epoch_if_replaceable(&self, id: PartitionId) -> Option<i32> {
        let image = self.core.borrow_image();
        let Partition { leader, leader_epoch, isr, replicas, .. } = image.partition(id)?;
        let is_leader = *leader == self.core.config.node_id;
        (isr.len() > 1 && (is_leader || isr.len() == replicas.len())).then_some(*leader_epoch)
    }

    /// Keeps what was cut from a corrupt log until the replica is in sync up to `offset`, since the leader's log
    /// may be corrupt too.
    pub(super) async fn purge_once_refetched(
        self: Rc<Self>,
        partition: PartitionRef,
        dir: Arc<LogDir>,
        stray: PathBuf,
        offset: i64,
    ) {
        let id = partition.id();
        loop {
            self.core.runtime.sleep(POLL_INTERVAL).await;
            match &partition.borrow().state {
                LogState::Online(replica)
                    if replica.log.end_offset().0 >= offset && self.core.is_in_isr(id) =>
                {
                    break;
                }
                LogState::Online(_) | LogState::Opening => {}
                _ => return,
            }
        }
        info!(directory = ?stray, "the replica is whole again; removing what was set aside");
        if let Err(error) =
            self.core.runtime.offload(Work::Flush(dir.number()), move || dir.purge(&stray)).await
        {
            error!("cannot remove what was set aside: {error}");
        }
    }
}
