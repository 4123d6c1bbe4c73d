//! The life of this core's logs on disk: opening, upkeep, removal and the clean stop.

use std::cell::OnceCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::hosted::{Handle, State};
use super::{Ask, Responder, Shard, Stopped};
use crate::log::{DirError, Flush, LogConfig, LogDir, LogDirs};
use crate::partition::{Replica, Restored};
use crate::runtime::Work;
use crate::wire::{ErrorCode, Str, Uuid};

/// How soon to try a name again that a deleted topic's log still has.
const NAME_RETRY: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Storage {
    dirs: OnceCell<Vec<Arc<LogDir>>>,
}

pub struct UseDirs(Vec<Arc<LogDir>>);

impl Ask for UseDirs {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        shard.storage.dirs.get_or_init(|| self.0);
        reply.send(());
    }
}

/// Answered once every log of the core has been opened, or has failed to be.
pub struct AwaitLogs;

impl Ask for AwaitLogs {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        let (core, ids) = (shard.clone(), shard.partitions.borrow().keys().copied().collect::<Vec<_>>());
        shard.spawn(async move {
            for id in ids {
                let _ = core.opened(id).await;
            }
            reply.send(());
        });
    }
}

/// Takes the core's logs out of service and flushes them. The answer says whether all were.
pub struct CloseLogs;

impl Ask for CloseLogs {
    type Reply = bool;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<bool>) {
        let core = shard.clone();
        let handles: Vec<_> = shard.partitions.take().into_values().collect();
        shard.spawn(async move {
            let mut flushes = Vec::new();
            for handle in handles {
                if let State::Online(mut replica) = core.transition(&handle, State::Offline) {
                    flushes.extend(replica.log.flush(|| replica.producers.to_snapshot()));
                }
            }
            let dir = core.dirs()[0].clone();
            let flush = move || Flush::run_all(&dir, flushes);
            core.runtime.offload(Work::Disk(0), flush).await;
            reply.send(true);
        });
    }
}

pub(super) fn read_failed(error: &io::Error) -> ErrorCode {
    tracing::error!("cannot read a log: {error}");
    ErrorCode::KafkaStorageError
}

impl Shard {
    /// Claims the log directories for every core, and returns the cluster's id.
    pub async fn claim_directories(self: &Rc<Self>) -> Result<Str, DirError> {
        let (disk, config) = (self.runtime.disk(), self.config.clone());
        let mut random = fastrand::Rng::with_seed(self.runtime.random());
        let mut paths = config.log_dirs.clone();
        paths.extend(Some(config.metadata_log_dir.clone()).filter(|dir| !config.log_dirs.contains(dir)));
        let open = move || {
            let new_id = || Uuid::from_random(random.u64(..), random.u64(..));
            LogDirs::open(&disk, &paths, config.node_id, config.cluster_id.as_deref(), new_id)
        };
        let LogDirs { cluster_id, dirs } = self.runtime.offload(Work::Disk(0), open).await?;
        // Lanes keep their order, so this arrives before the first image.
        self.cores().for_each(|core| self.tell(core, UseDirs(dirs.clone())));
        Ok(cluster_id)
    }

    /// Returns once the logs of the first image have been recovered.
    pub async fn recover_logs(self: &Rc<Self>) -> Result<(), Stopped> {
        self.ask_all(|| AwaitLogs).await.map(drop)
    }

    /// Flushes every log, and marks the stop as clean.
    pub async fn stop_storage(self: &Rc<Self>) -> io::Result<()> {
        self.ask_all(|| CloseLogs).await.map_err(io::Error::other)?;
        let dirs = self.dirs().to_vec();
        self.runtime
            .offload(Work::Disk(0), move || dirs.iter().try_for_each(|dir| dir.mark_clean_stop()))
            .await
    }

    fn dirs(&self) -> &[Arc<LogDir>] {
        self.storage.dirs.get().map_or(&[], Vec::as_slice)
    }

    pub(super) fn open_partitions(self: &Rc<Self>, handles: Vec<Handle>) {
        handles.into_iter().for_each(|handle| self.spawn(self.clone().open_partition(handle)));
    }

    async fn open_partition(self: Rc<Self>, handle: Handle) {
        let (name, topic_id) = (handle.borrow().name.clone(), handle.borrow().id.topic);
        let opened = loop {
            let (dir, name, config) = (
                self.dirs()[0].clone(),
                name.clone(),
                LogConfig::of(&handle.borrow().config, self.runtime.random()),
            );
            let now_ms = self.runtime.unix_ms();
            let open = move || {
                let mut restored = Restored::new(now_ms);
                dir.open_log(&name, topic_id, config, &mut restored, now_ms)
                    .map(|log| (log, restored.producers))
            };
            match self.runtime.offload(Work::Disk(0), open).await {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    self.runtime.sleep(NAME_RETRY).await
                }
                opened => break opened,
            }
        };
        if !matches!(handle.borrow().state, State::Opening) {
            return self.remove_partitions(vec![handle]);
        }
        let state = match opened {
            Ok((mut log, producers)) => {
                log.reconfigure(LogConfig::of(&handle.borrow().config, self.runtime.random()));
                State::Online(Box::new(Replica::new(log, producers, handle.borrow().leader_epoch)))
            }
            Err(error) => {
                tracing::error!(partition = %name, "cannot open the log: {error}");
                State::Offline
            }
        };
        self.transition(&handle, state);
    }

    pub(super) fn remove_partitions(self: &Rc<Self>, handles: Vec<Handle>) {
        for handle in handles {
            let before = self.transition(&handle, State::Removed);
            let (dir, name, topic_id) =
                (self.dirs()[0].clone(), handle.borrow().name.clone(), handle.borrow().id.topic);
            drop(self.runtime.offload(Work::Disk(0), move || {
                let discarded = dir.discard(&name, topic_id);
                drop(before);
                if let Err(error) = discarded.and_then(|path| path.map_or(Ok(()), |path| dir.purge(&path))) {
                    tracing::error!(partition = %name, "cannot remove the log: {error}");
                }
            }));
        }
    }

    /// Starts whatever upkeep an append or a roll has made due. It runs for every batch.
    pub(super) fn after_append(self: &Rc<Self>, handle: &Handle) {
        if handle.borrow_mut().state.replica().is_ok_and(|replica| replica.log.wants_roll()) {
            self.request_roll(handle);
        }
    }

    /// Deals with a failed write, roll or sync, and returns what the client is told.
    pub(super) fn storage_failed(self: &Rc<Self>, handle: &Handle, error: &io::Error) -> ErrorCode {
        tracing::error!(partition = %handle.borrow().name, "cannot write to the log: {error}");
        ErrorCode::KafkaStorageError
    }
}
