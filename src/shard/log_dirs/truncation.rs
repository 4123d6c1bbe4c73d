//! Truncates a follower's log on a helper thread. Meanwhile the partition counts as opening.

use std::rc::Rc;

use tracing::{info, warn};

use super::LogManager;
use super::lost_replicas::Loss;
use crate::partition::{LogTruncation, ProducerStateLoader, Replica};
use crate::shard::replicas::{HostedPartition, PartitionRef, WriteGuard, disk_of};

impl LogManager {
    pub async fn truncate(
        self: &Rc<Self>,
        partition: &PartitionRef,
        guard: WriteGuard,
        truncation: LogTruncation,
    ) {
        let Some(mut replica) = guard.close_log() else { return };
        replica.note_high_watermark();
        log_truncation(&partition.borrow(), &replica, truncation);
        let (dir, disk, now_ms) = (replica.log.dir().clone(), disk_of(&replica), self.core.runtime.unix_ms());
        self.truncating.update(|truncating| truncating + 1);
        // Only one of two syncs that overlap would hear of a failure.
        partition.await_syncs().await;
        let syncs_before_commit = partition.borrow().config.flush_messages.is_some();
        let (may_delete, name) = (replica.may_delete(truncation), replica.log.name().clone());
        let to_refetch = replica.is_only_corrupt().then(|| replica.offsets().high_watermark);
        let job = move || {
            let (Replica { log, .. }, mut restored) = (*replica, ProducerStateLoader::new(now_ms));
            let aside = (!may_delete).then(|| log.dir().stray_path(&name)).transpose()?;
            let mut log = match truncation {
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
        let opened = self.core.runtime.offload(disk, job).await.map(|(opened, aside)| {
            if let Some((aside, offset)) = aside.zip(to_refetch) {
                self.core.spawn(self.clone().purge_once_refetched(
                    partition.clone(),
                    dir.clone(),
                    aside,
                    offset,
                ));
            }
            opened
        });
        self.truncating.update(|truncating| truncating - 1);
        // Recovery has met damage further back. The epoch that the report starts has the log cut again.
        if opened.as_ref().is_ok_and(|(log, _)| log.first_corrupt_offset().is_some()) {
            let id = partition.id();
            self.lost_replicas.report(Loss::Records, id).await;
        }
        self.finish_opening(&dir, partition.clone(), opened);
        // Its newest snapshots are gone.
        self.flush_soon(partition);
    }
}

fn log_truncation(hosted: &HostedPartition, replica: &Replica, truncation: LogTruncation) {
    let (partition, leader) = (&hosted.name, hosted.leader);
    let (end, high_watermark) = (replica.log.end_offset().0, replica.offsets().high_watermark);
    match truncation {
        LogTruncation::To(offset) if offset < high_watermark => {
            warn!(%partition, leader, offset, end, high_watermark, "truncating the log below its high watermark");
        }
        LogTruncation::To(offset) => info!(%partition, leader, offset, end, "truncating the log"),
        LogTruncation::FullyAndStartAt(offset) => {
            info!(%partition, leader, offset, end, "emptying the log, to copy it afresh")
        }
    }
}
