//! Truncates a follower's log on a helper thread. Meanwhile the partition counts as opening.
//!
//! Kafka's `LogManager.truncateTo` and `truncateFullyAndStartAt` (KIP-101).

use std::rc::Rc;

use tracing::{info, warn};

use super::LogManager;
use super::lost_replicas::ReplicaLoss;
use crate::partition::{LogTruncation, ProducerStateLoader, Replica};
use crate::shard::replicas::{HostedPartition, PartitionRef, WriteGuard, disk_of};

impl LogManager {
    /// Records that the leader may lack are moved to a stray directory, and not deleted.
    pub async fn truncate(
        self: &Rc<Self>,
        partition: &PartitionRef,
        guard: WriteGuard,
        truncation: LogTruncation,
    ) {
        let Some(mut replica) = guard.close_log() else { return };
        replica.note_high_watermark();
        log_truncation(&partition.borrow(), &replica, truncation);
        let dir = replica.log.dir().clone();
        let disk = disk_of(&replica);
        let now_ms = self.core.runtime.unix_ms();
        self.truncating.update(|truncating| truncating + 1);
        let syncs_before_commit = partition.borrow().config.flush_messages.is_some();
        let leader_epoch = partition.borrow().leader_epoch;
        let may_delete = replica.may_delete(truncation);
        let to_refetch = replica.is_only_corrupt().then(|| replica.offsets().high_watermark);
        let job = move || {
            let Replica { log, .. } = *replica;
            let mut loader = ProducerStateLoader::new(now_ms);
            let stray = (!may_delete).then(|| log.dir().stray_path(log.name())).transpose()?;
            let mut log = match truncation {
                LogTruncation::To(offset) => log.truncate(offset, stray.as_deref(), &mut loader, now_ms)?,
                LogTruncation::FullyAndStartAt(offset) => {
                    log.truncate_fully_and_start_at(offset, stray.as_deref())?
                }
            };
            // The batch that contradicted a corrupt epoch may just have been cut off.
            log.reject_epochs_after(leader_epoch);
            if let Some(directory) = &stray {
                warn!(?directory, "set aside the records that were cut, since the leader may lack them");
            }
            // A shutdown does not flush a corrupt log that is waiting for the controller.
            if syncs_before_commit || log.first_corrupt_offset().is_some() {
                log.sync_now()?;
            }
            Ok(((log, loader), stray))
        };
        let opened = self.core.runtime.offload(disk, job).await.map(|(opened, stray)| {
            if let Some((stray, offset)) = stray.zip(to_refetch) {
                let purge = self.clone().purge_once_refetched(partition.clone(), dir.clone(), stray, offset);
                self.core.spawn(purge);
            }
            opened
        });
        self.truncating.update(|truncating| truncating - 1);
        // Recovery has found corruption further back. The report starts a leader epoch, in which that is cut too.
        if opened.as_ref().is_ok_and(|(log, _)| log.first_corrupt_offset().is_some()) {
            self.lost_replicas.report(ReplicaLoss::Records, partition.id()).await;
        }
        self.finish_opening(&dir, partition.clone(), opened);
        // The truncation has removed the newest producer snapshots.
        self.flush_soon(partition);
    }
}

fn log_truncation(hosted: &HostedPartition, replica: &Replica, truncation: LogTruncation) {
    let HostedPartition { name: partition, leader, .. } = hosted;
    let end = replica.log.end_offset().0;
    let high_watermark = replica.offsets().high_watermark;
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
