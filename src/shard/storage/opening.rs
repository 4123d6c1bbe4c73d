//! Opening the logs of the partitions that an image brings.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::error;

use super::losses::Loss;
use super::removing::Removed;
use crate::log::{Log, LogConfig, LogDir, is_out_of_space};
use crate::partition::{ProducerStateLoader, Replica};
use crate::runtime::Work;
use crate::shard::Shard;
use crate::shard::hosted::{Handle, State};

/// Jobs at once for each core and directory: one can compute while another waits for the disk.
const OPENERS: usize = 3;
const MAX_LOGS_PER_JOB: usize = 32;
/// How soon to try a name again that a deleted topic's log still has.
const NAME_RETRY: Duration = Duration::from_millis(5);

pub(super) type Opened = io::Result<(Log, ProducerStateLoader)>;

impl Shard {
    pub(in crate::shard) fn open_partitions(self: &Rc<Self>, handles: Vec<Handle>) {
        let (placed, lost): (Vec<_>, _) =
            handles.into_iter().partition(|it| self.place(&mut it.borrow_mut()).is_some());
        lost.iter().for_each(|handle| drop(self.take_offline(handle)));
        self.storage.opening.update(|opening| opening + placed.len());
        for (dir, handles) in self.by_dir(placed) {
            let openers = handles.len().min(OPENERS);
            let queue = Rc::new(RefCell::new(VecDeque::from(handles)));
            (0..openers).for_each(|_| self.spawn(self.clone().open_from(dir.clone(), queue.clone())));
        }
    }

    pub(super) fn by_dir(
        &self,
        handles: Vec<Handle>,
    ) -> impl Iterator<Item = (Arc<LogDir>, Vec<Handle>)> + use<> {
        let mut groups = BTreeMap::new();
        for handle in handles {
            let Some(dir) = handle.borrow().dir.map(|number| self.dirs()[number].shared.clone()) else {
                continue;
            };
            groups.entry(dir.number()).or_insert((dir, Vec::new())).1.push(handle);
        }
        groups.into_values()
    }

    async fn open_from(self: Rc<Self>, dir: Arc<LogDir>, queue: Rc<RefCell<VecDeque<Handle>>>) {
        while !queue.borrow().is_empty() {
            // Shares shrink toward the end, so that a few long recoveries do not land in one job.
            let share = (queue.borrow().len() / (8 * OPENERS)).clamp(1, MAX_LOGS_PER_JOB);
            let handles: Vec<_> = queue.borrow_mut().drain(..share).collect();
            let jobs: Vec<_> = handles.iter().map(|handle| self.open_job(&dir, handle)).collect();
            let open = move || jobs.into_iter().map(|job| job()).collect::<Vec<_>>();
            let outcomes = self.runtime.offload(Work::Disk(dir.number()), open).await;

            let waiting = queue.borrow().len();
            for (handle, opened) in handles.into_iter().zip(outcomes) {
                let is_busy = opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy);
                if is_busy && matches!(handle.borrow().state, State::Opening) {
                    queue.borrow_mut().push_back(handle);
                } else {
                    self.storage.opening.update(|opening| opening - 1);
                    self.finish_if_whole(&dir, handle, opened);
                }
            }
            if queue.borrow().len() > waiting {
                self.runtime.sleep(NAME_RETRY).await;
            }
        }
    }

    fn open_job(&self, dir: &Arc<LogDir>, handle: &Handle) -> impl FnOnce() -> Opened + Send + use<> {
        let hosted = handle.borrow();
        let (dir, name, topic_id) = (dir.clone(), hosted.name.clone(), hosted.id.topic);
        let (config, now_ms) = (LogConfig::of(&hosted.config, 0), self.runtime.unix_ms());
        let (syncs_before_commit, leader_epoch) =
            (hosted.config.flush_messages.is_some(), hosted.leader_epoch);
        move || {
            let mut restored = ProducerStateLoader::new(now_ms);
            let mut log = dir.open_log(&name, topic_id, config, &mut restored, now_ms)?;
            log.reject_epochs_after(leader_epoch);
            // All that is found counts as committed, but a killed process may not have synced it.
            if syncs_before_commit {
                log.sync_now()?;
            }
            Ok((log, restored))
        }
    }

    /// A replica that has lost records stays closed until the controller no longer counts on it. Otherwise
    /// it could be elected, and the others would truncate their logs to match.
    fn finish_if_whole(self: &Rc<Self>, dir: &Arc<LogDir>, handle: Handle, opened: Opened) {
        let id = handle.borrow().id;
        let has_lost_records = opened.as_ref().is_ok_and(|(log, _)| {
            self.storage.missing.borrow_mut().remove(&id) || log.first_corrupt_offset().is_some()
        });
        if !(has_lost_records && self.is_replicated(id) && self.could_be_elected(id)) {
            return self.finish_opening(dir, handle, opened);
        }
        let (shard, dir, heard) = (self.clone(), dir.clone(), self.report_loss(Loss::Records, id));
        self.spawn(async move {
            heard.await;
            shard.finish_opening(&dir, handle, opened);
        });
    }

    pub(super) fn finish_opening(self: &Rc<Self>, dir: &LogDir, handle: Handle, opened: Opened) {
        let hosted = handle.borrow();
        let state = match (&hosted.state, opened) {
            // Its removal has left the directory to whoever had the log.
            (State::Removed, opened) => {
                let removed = Removed::new(&hosted, opened.ok().map(|(log, _)| log));
                return self.discard_logs(dir.number(), vec![removed]);
            }
            (State::Offline, opened) if dir.check().is_err() => {
                return drop(self.runtime.offload(Work::Flush(dir.number()), move || drop(opened)));
            }
            _ if self.storage.is_stopping.get() => State::Closed,
            (_, Ok((mut log, restored))) => {
                log.reconfigure(LogConfig::of(&hosted.config, self.runtime.random()));
                let high_watermark = log.checkpointed_high_watermark();
                State::Online(Box::new(Replica::new(log, restored.producers, high_watermark)))
            }
            (_, Err(error)) if is_out_of_space(&error) => {
                dir.mark_full();
                self.dirs()[dir.number()].starved.borrow_mut().push(handle.clone());
                State::Offline
            }
            (_, Err(error)) => {
                if dir.check().is_ok() {
                    error!(partition = %hosted.name, "cannot open the log: {error}");
                }
                drop(hosted);
                return drop(self.take_offline(&handle));
            }
        };
        drop(hosted);
        self.transition(&handle, state);
        self.tend(&handle);
        self.rebuild_if_damaged(&handle);
    }
}
