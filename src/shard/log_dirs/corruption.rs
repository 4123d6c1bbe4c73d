//! A replica whose log is corrupt leaves the ISR, and then copies the corrupt part from its leader.
//!
//! Kafka has no such repair.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info, warn};

use super::LogManager;
use super::lost_replicas::Loss;
use crate::log::LogDir;
use crate::metadata::Partition;
use crate::runtime::Work;
use crate::shard::replicas::{LogState, PartitionRef};

/// How often a damaged replica looks whether it has a successor, or has been mended.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

impl LogManager {
    /// With no other in sync a leader stays, since it has more than any that it could wait for. A follower holds
    /// nobody up, so it waits until all are in sync.
    pub(super) fn repair_if_corrupt(self: &Rc<Self>, partition: &PartitionRef) {
        if !partition.is_corrupt() {
            return;
        }
        let (manager, partition, id) = (self.clone(), partition.clone(), partition.id());
        self.core.spawn(async move {
            // A controller of 0.1.0 starts no epoch for a follower, which then rejoins as it is.
            let (me, mut left_in) = (manager.core.config.node_id, None);
            while partition.is_corrupt() {
                let can_be_spared = |it: &&Partition| {
                    it.isr.len() > 1 && (it.leader == me || it.isr.len() == it.replicas.len())
                };
                let epoch = manager.core.image().partition(id).filter(can_be_spared).map(|it| it.leader_epoch);
                if epoch > left_in {
                    warn!(partition = %partition.borrow().name, "giving up the damaged replica, to copy it from one in sync");
                    manager.lost_replicas.report(Loss::Records, id).await;
                    left_in = epoch;
                }
                manager.core.runtime.sleep(LOOK_INTERVAL).await;
            }
        });
    }

    /// What was cut from a damaged log is kept until the replica has it again, as its leader may be damaged too.
    pub(super) async fn purge_once_refetched(
        self: Rc<Self>,
        partition: PartitionRef,
        dir: Arc<LogDir>,
        aside: PathBuf,
        offset: i64,
    ) {
        let id = partition.id();
        loop {
            self.core.runtime.sleep(LOOK_INTERVAL).await;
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
        info!(directory = ?aside, "the replica is whole again; removing what was set aside");
        if let Err(error) =
            self.core.runtime.offload(Work::Flush(dir.number()), move || dir.purge(&aside)).await
        {
            error!("cannot remove what was set aside: {error}");
        }
    }
}
