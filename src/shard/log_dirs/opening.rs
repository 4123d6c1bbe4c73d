//! Creates or recovers the logs of the partitions that an image assigns to this core.
//!
//! Kafka's `LogManager.getOrCreateLog` and `loadLogs`.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::error;

use super::LogManager;
use super::deletion::RemovedLog;
use super::lost_replicas::ReplicaLoss;
use crate::log::{Log, LogConfig, LogDir, is_out_of_space};
use crate::partition::{ProducerStateLoader, Replica};
use crate::runtime::Work;
use crate::shard::replicas::{LogState, PartitionRef};

/// Jobs at once for each core and directory: one can compute while another waits for the disk.
const JOBS_PER_DIR: usize = 3;
const MAX_LOGS_PER_JOB: usize = 32;
/// How soon to try again when a deleted topic's log still has the directory name.
const RETRY_DELAY: Duration = Duration::from_millis(5);

pub(super) type OpenedLog = io::Result<(Log, ProducerStateLoader)>;

impl LogManager {
    pub fn open_partitions(self: &Rc<Self>, partitions: Vec<PartitionRef>) {
        let (placed, lost): (Vec<_>, _) = partitions
            .into_iter()
            .partition(|partition| self.assign_dir(&mut partition.borrow_mut()).is_some());
        lost.iter().for_each(|partition| drop(self.lost_replicas.take_offline(partition)));
        self.opening.update(|opening| opening + placed.len());
        for (dir, partitions) in self.by_dir(placed) {
            let jobs = partitions.len().min(JOBS_PER_DIR);
            let queue = Rc::new(RefCell::new(VecDeque::from(partitions)));
            (0..jobs).for_each(|_| self.core.spawn(self.clone().open_from(dir.clone(), queue.clone())));
        }
    }

    /// Leaves out the partitions that have no directory.
    pub(super) fn by_dir(
        &self,
        partitions: Vec<PartitionRef>,
    ) -> impl Iterator<Item = (Arc<LogDir>, Vec<PartitionRef>)> + use<> {
        let mut groups = BTreeMap::new();
        for partition in partitions {
            let Some(dir) = partition.borrow().dir.clone() else {
                continue;
            };
            groups.entry(dir.number()).or_insert((dir, Vec::new())).1.push(partition);
        }
        groups.into_values()
    }

    async fn open_from(self: Rc<Self>, dir: Arc<LogDir>, queue: Rc<RefCell<VecDeque<PartitionRef>>>) {
        while !queue.borrow().is_empty() {
            // Shares shrink toward the end, so that a few long recoveries do not land in one job.
            let share = (queue.borrow().len() / (8 * JOBS_PER_DIR)).clamp(1, MAX_LOGS_PER_JOB);
            let partitions: Vec<_> = queue.borrow_mut().drain(..share).collect();
            let jobs: Vec<_> = partitions.iter().map(|partition| self.open_job(&dir, partition)).collect();
            let open = move || jobs.into_iter().map(|job| job()).collect::<Vec<_>>();
            let outcomes = self.core.runtime.offload(Work::Disk(dir.number()), open).await;

            let waiting = queue.borrow().len();
            for (partition, opened) in partitions.into_iter().zip(outcomes) {
                let is_busy = opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy);
                if is_busy && matches!(partition.borrow().state, LogState::Opening) {
                    queue.borrow_mut().push_back(partition);
                } else {
                    self.opening.update(|opening| opening - 1);
                    self.finish_once_reported(&dir, partition, opened);
                }
            }
            if queue.borrow().len() > waiting {
                self.core.runtime.sleep(RETRY_DELAY).await;
            }
        }
    }

    fn open_job(
        &self,
        dir: &Arc<LogDir>,
        partition: &PartitionRef,
    ) -> impl FnOnce() -> OpenedLog + Send + use<> {
        let hosted = partition.borrow();
        let dir = dir.clone();
        let name = hosted.name.clone();
        let topic_id = hosted.id.topic;
        let leader_epoch = hosted.leader_epoch;
        let config = LogConfig::of(&hosted.config, 0);
        let syncs_before_commit = hosted.config.flush_messages.is_some();
        let now_ms = self.core.runtime.unix_ms();
        move || {
            let mut loader = ProducerStateLoader::new(now_ms);
            let mut log = dir.open_log(&name, topic_id, config, &mut loader, now_ms)?;
            log.reject_epochs_after(leader_epoch);
            // All that is found counts as committed, but a killed process may not have synced it.
            if syncs_before_commit {
                log.sync_now()?;
            }
            Ok((log, loader))
        }
    }

    /// A replica that has lost records stays closed until the controller no longer counts on it. Otherwise
    /// it could be elected, and the others would truncate their logs to match.
    fn finish_once_reported(self: &Rc<Self>, dir: &Arc<LogDir>, partition: PartitionRef, opened: OpenedLog) {
        let id = partition.id();
        let has_lost_records = opened.as_ref().is_ok_and(|(log, _)| {
            self.missing.borrow_mut().remove(&id) || log.first_corrupt_offset().is_some()
        });
        if !(has_lost_records && self.core.is_replicated(id) && self.core.could_be_elected(id)) {
            return self.finish_opening(dir, partition, opened);
        }
        let reported = self.lost_replicas.report(ReplicaLoss::Records, id);
        let manager = self.clone();
        let dir = dir.clone();
        self.core.spawn(async move {
            reported.await;
            manager.finish_opening(&dir, partition, opened);
        });
    }

    pub(super) fn finish_opening(self: &Rc<Self>, dir: &LogDir, partition: PartitionRef, opened: OpenedLog) {
        let hosted = partition.borrow();
        let state = match (&hosted.state, opened) {
            // The partition was removed while this job had its log, so deleting the files was left until now.
            (LogState::Removed, opened) => {
                let removed = RemovedLog::new(&hosted, opened.ok().map(|(log, _)| log));
                return self.discard_logs(dir.number(), vec![removed]);
            }
            (LogState::Offline, opened) if dir.check().is_err() => {
                return drop(self.core.runtime.offload(Work::Flush(dir.number()), move || drop(opened)));
            }
            _ if self.replicas.is_shutting_down() => LogState::Closed,
            (_, Ok((mut log, loader))) => {
                log.reconfigure(LogConfig::of(&hosted.config, self.core.runtime.random()));
                debug_assert_eq!(
                    hosted.dir_number(),
                    Some(log.dir().number()),
                    "a log opens in its assigned directory"
                );
                let high_watermark = log.checkpointed_high_watermark();
                LogState::Online(Box::new(Replica::new(log, loader.producers, high_watermark)))
            }
            (_, Err(error)) if is_out_of_space(&error) => {
                dir.mark_full();
                self.dirs()[dir.number()].awaiting_space.borrow_mut().push(partition.clone());
                LogState::Offline
            }
            (_, Err(error)) => {
                if dir.check().is_ok() {
                    error!(partition = %hosted.name, "cannot open the log: {error}");
                }
                drop(hosted);
                return drop(self.lost_replicas.take_offline(&partition));
            }
        };
        drop(hosted);
        self.replicas.transition(&partition, state);
        self.roll_and_flush_if_due(&partition);
        self.repair_if_corrupt(&partition);
    }
}
