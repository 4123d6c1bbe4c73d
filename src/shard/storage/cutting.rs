//! Truncates a follower's log on a helper thread. Meanwhile the partition counts as opening.

use std::rc::Rc;

use tracing::{info, warn};

use super::losses::Loss;
use crate::partition::{LogTruncation, ProducerStateLoader, Replica};
use crate::shard::Shard;
use crate::shard::hosted::{Handle, Hosted, State, disk_of};

impl Shard {
    /// For whoever holds the partition's queue of writes, which this gives back.
    pub(in crate::shard) async fn cut_log(self: &Rc<Self>, handle: &Handle, cut: LogTruncation) {
        let Some(replica) = handle.borrow_mut().close_for(cut) else { return self.resume_writes(handle) };
        let (dir, disk, now_ms) = (replica.log.dir().clone(), disk_of(&replica), self.runtime.unix_ms());
        self.storage.cutting.update(|cutting| cutting + 1);
        // Only one of two syncs that overlap would hear of a failure.
        let under_way = handle.borrow_mut().last_sync.take();
        if let Some(under_way) = under_way {
            let _ = under_way.await;
        }
        let syncs_before_commit = handle.borrow().config.flush_messages.is_some();
        let (may_delete, name) = (replica.may_delete(cut), replica.log.name().clone());
        let to_refetch = replica.is_only_corrupt().then(|| replica.offsets().high_watermark);
        let job = move || {
            let (Replica { log, .. }, mut restored) = (*replica, ProducerStateLoader::new(now_ms));
            let aside = (!may_delete).then(|| log.dir().stray_path(&name)).transpose()?;
            let mut log = match cut {
                LogTruncation::To(offset) => log.truncate(offset, aside.as_deref(), &mut restored, now_ms)?,
                LogTruncation::FullyAndStartAt(offset) => {
                    log.truncate_fully_and_start_at(offset, aside.as_deref())?
                }
            };
            if let Some(directory) = &aside {
                warn!(?directory, "set aside the records that were cut, since the leader may lack them");
            }
            // A stop does not flush a damaged log that is waiting for the controller.
            if syncs_before_commit || log.first_corrupt_offset().is_some() {
                log.sync_now()?;
            }
            Ok(((log, restored), aside))
        };
        let opened = self.runtime.offload(disk, job).await.map(|(opened, aside)| {
            if let Some((aside, offset)) = aside.zip(to_refetch) {
                self.spawn(self.clone().purge_once_refetched(handle.clone(), dir.clone(), aside, offset));
            }
            opened
        });
        self.storage.cutting.update(|cutting| cutting - 1);
        // Recovery has met damage further back. The epoch that the report starts has the log cut again.
        if opened.as_ref().is_ok_and(|(log, _)| log.first_corrupt_offset().is_some()) {
            let id = handle.borrow().id;
            self.report_loss(Loss::Records, id).await;
        }
        self.finish_opening(&dir, handle.clone(), opened);
        // Its newest snapshots are gone.
        self.flush_soon(handle);
    }
}

impl Hosted {
    fn close_for(&mut self, cut: LogTruncation) -> Option<Box<Replica>> {
        let (partition, leader) = (&self.name, self.leader);
        let replica = self.state.replica().ok()?;
        let (end, high_watermark) = (replica.log.end_offset().0, replica.offsets().high_watermark);
        replica.note_high_watermark();
        match cut {
            LogTruncation::To(offset) if offset < high_watermark => {
                warn!(%partition, leader, offset, end, high_watermark, "truncating the log below its high watermark");
            }
            LogTruncation::To(offset) => info!(%partition, leader, offset, end, "truncating the log"),
            LogTruncation::FullyAndStartAt(offset) => {
                info!(%partition, leader, offset, end, "emptying the log, to copy it afresh")
            }
        }
        match std::mem::replace(&mut self.state, State::Opening) {
            State::Online(replica) => Some(replica),
            _ => None,
        }
    }
}
