//! Checkpoints the high watermarks that have moved.

use std::collections::BTreeSet;
use std::rc::Rc;

use tracing::error;

use super::flushing::MIN_INTERVAL;
use super::sweep;
use crate::runtime::Work;
use crate::shard::Shard;
use crate::shard::hosted::{Handle, Hosted, State};

impl Shard {
    pub(super) async fn checkpoint_high_watermarks(self: Rc<Self>) {
        loop {
            self.runtime
                .sleep(self.config.replication.high_watermark_checkpoint_interval.max(MIN_INTERVAL))
                .await;
            let mut changed = BTreeSet::new();
            sweep(self.handles(), |handle| changed.extend(self.note_high_watermark(&handle))).await;
            for dir in changed.into_iter().map(|number| self.dirs()[number].shared.clone()) {
                // Nobody waits, so a stalled disk holds up no other's checkpoint.
                drop(self.runtime.offload(Work::Flush(dir.number()), move || {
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

    /// The directory whose checkpoint is due. A sole replica needs none: all that it holds is committed.
    fn note_high_watermark(&self, handle: &Handle) -> Option<usize> {
        let Hosted { id, state: State::Online(replica), dir, .. } = &mut *handle.borrow_mut() else {
            return None;
        };
        let has_moved = replica.log.checkpointed_high_watermark() != replica.offsets().high_watermark;
        dir.filter(|_| has_moved && self.is_replicated(*id) && replica.note_high_watermark())
    }
}
