//! The logs' part in a partition's way from one core to another. Nothing on disk changes.

use std::rc::Rc;

use super::LogManager;
use super::deletion::RemovedLog;
use crate::runtime::Work;
use crate::shard::replicas::{CarriedPartition, PartitionRef};

impl LogManager {
    /// Puts a partition in the place of its stand-in. If an image has removed that, the log is removed too.
    pub fn receive(self: &Rc<Self>, carried: CarriedPartition) -> Option<PartitionRef> {
        let dir = carried.dir.as_ref()?.number();
        let stand_in = self.replicas.get(carried.id).ok();
        let Some(partition) = stand_in.filter(|partition| partition.borrow().arriving_from().is_some())
        else {
            let CarriedPartition { id, name, state, .. } = carried;
            self.recount(dir, None);
            self.discard_logs(dir, vec![RemovedLog { name, topic_id: id.topic, log: state.into_log() }]);
            return None;
        };
        if let Some(unwanted) = self.replicas.arrive(&partition, carried).into_log() {
            drop(self.core.runtime.offload(Work::Flush(dir), move || drop(unwanted)));
        }
        self.resume_after_transit(&partition);
        Some(partition)
    }

    /// Starts what was put off while the partition was leaving, whether it has left or stayed.
    pub fn resume_after_transit(self: &Rc<Self>, partition: &PartitionRef) {
        self.roll_and_flush_if_due(partition);
        if std::mem::take(&mut partition.borrow_mut().has_put_off_flush) {
            self.flush_soon(partition);
        }
        self.repair_if_corrupt(partition);
        if partition.borrow().moving.is_some() {
            self.core.spawn(self.clone().run_move(partition.clone()));
        }
    }
}
