//! Checkpoints the high watermarks that have moved, in Kafka's `replication-offset-checkpoint`.

use std::collections::BTreeSet;
use std::rc::Rc;

use tracing::error;

use super::{LogManager, MIN_INTERVAL};
use crate::runtime::Work;
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef};

impl LogManager {
    pub(super) async fn checkpoint_high_watermarks(self: Rc<Self>) {
        let interval = self.core.config.replication.high_watermark_checkpoint_interval.max(MIN_INTERVAL);
        loop {
            self.core.runtime.sleep(interval).await;
            let mut changed = BTreeSet::new();
            let note = |partition| changed.extend(self.note_high_watermark(&partition));
            self.core.for_each(self.replicas.all_staying(), note).await;
            for dir in changed.into_iter().map(|number| self.dirs()[number].shared.clone()) {
                // Nobody waits, so a stalled disk holds up no other's checkpoint.
                drop(self.core.runtime.offload(Work::Flush(dir.number()), move || {
                    if let Err(error) = dir.write_checkpoints()
                        && dir.check().is_ok()
                        && !dir.is_full()
                    {
                        error!(directory = ?dir.path(), "cannot checkpoint the high watermarks: {error}");
                    }
                }));
            }
        }
    }

    /// Returns the partition's directory if its checkpoint is now out of date. A sole replica needs no
    /// checkpoint, since all that it holds is committed.
    fn note_high_watermark(&self, partition: &PartitionRef) -> Option<usize> {
        let HostedPartition { id, state: LogState::Online(replica), dir, .. } = &mut *partition.borrow_mut()
        else {
            return None;
        };
        let has_moved = replica.log.checkpointed_high_watermark() != replica.offsets().high_watermark;
        let number = dir.as_ref()?.number();
        (has_moved && self.core.is_replicated(*id) && replica.note_high_watermark()).then_some(number)
    }
}
