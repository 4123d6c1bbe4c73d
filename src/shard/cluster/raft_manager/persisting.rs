//! Takes the quorum's writes and snapshots to the disk, one at a time.

use tracing::{info, warn};

use super::driver::QuorumDriver;
use crate::config::BrokerConfig;
use crate::controller::{self, ApiError};
use crate::metadata::{Image, records};
use crate::quorum::{MetadataLogFile, RaftWrite, WriteError};
use crate::runtime::{TaskQueue, Work};
use crate::wire::ErrorCode;

/// A helper thread of the metadata log's own, so that it never queues behind a partition's I/O.
pub(super) fn disk_work(config: &BrokerConfig) -> Work {
    Work::Disk(config.log_dirs.len())
}

pub(super) struct Persister {
    /// `None` while it is on the helper thread.
    store: Option<MetadataLogFile>,
    is_failing: bool,
}

impl Persister {
    pub fn new(store: MetadataLogFile) -> Self {
        Self { store: Some(store), is_failing: false }
    }
}

impl QuorumDriver {
    /// Gives the disk its next job, unless it has one.
    pub(super) fn persist(&mut self) {
        let Some(store) = self.persister.store.take() else { return };
        let quorum = &mut self.controller.quorum;
        let is_due = quorum.needs_snapshot()
            || store.wants_snapshot(self.raft.core.config.storage.metadata_snapshot_bytes);
        if is_due && quorum.can_compact() {
            self.take_snapshot(store);
        } else if let Some(write) = quorum.next_write() {
            self.write(store, write);
        } else {
            self.persister.store = Some(store);
        }
    }

    fn write(&mut self, store: MetadataLogFile, write: RaftWrite) {
        let raft_id = self.quorum().me().raft_id;
        let job = move |store: &mut MetadataLogFile, now_ms| {
            // Here, so that it does not hold up the core. If it cannot be replayed, the core finds that out too.
            let replay = |snapshot| controller::replay(&Image::default(), Some(snapshot), &[]).ok();
            let image = write.snapshot.as_ref().and_then(replay);
            store.write(raft_id, write, now_ms).map(|()| image)
        };
        self.offload(store, job, |driver, written| {
            let outcome = match written {
                Ok(image) => {
                    if std::mem::take(&mut driver.persister.is_failing) {
                        info!("the metadata log can be written again");
                    }
                    driver.controller.finish_write(image)
                }
                Err(error) => driver.abandon(&error),
            };
            outcome.unwrap_or_else(|error| driver.retire(error));
        });
    }

    fn abandon(&mut self, error: &WriteError) -> Result<(), raft::Error> {
        if !std::mem::replace(&mut self.persister.is_failing, true) {
            warn!("{error}");
        }
        self.complete();
        let is_alone = self.quorum().is_alone();
        // Both codes are retriable. Only the first says that the change was not made, here or anywhere.
        let code = match error {
            WriteError::Refused(_) if is_alone => ErrorCode::KafkaStorageError,
            _ => ErrorCode::RequestTimedOut,
        };
        self.deferred
            .drain(..)
            .for_each(|deferred| (deferred.complete)(Err(ApiError::new(code, error.to_string()))));
        self.controller.abandon_write()
    }

    fn take_snapshot(&mut self, store: MetadataLogFile) {
        let (image, mut history) = (self.controller.image().clone(), self.quorum().log().clone());
        let job = move |store: &mut MetadataLogFile, now_ms| {
            let encoded = records::encode(image.snapshot());
            history.compact(image.index(), encoded.clone());
            if let Err(error) = store.replace(&history, now_ms) {
                warn!("no snapshot was stored: {error}");
            }
            (image.index(), encoded)
        };
        self.offload(store, job, |driver, (index, image)| driver.quorum().compact(index, image));
    }

    fn offload<T: Send + 'static>(
        &self,
        mut store: MetadataLogFile,
        job: impl FnOnce(&mut MetadataLogFile, i64) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let (raft, runtime) = (self.raft.clone(), &self.raft.core.runtime);
        let now_ms = runtime.unix_ms();
        let done = runtime.offload(disk_work(&raft.core.config), move || (job(&mut store, now_ms), store));
        runtime.spawn(TaskQueue::Controller, async move {
            let (output, store) = done.await;
            raft.inbox.push(|driver| {
                let has_failed = driver.persister.store.insert(store).has_failed();
                then(driver, output);
                if has_failed && !driver.quorum().is_alone() {
                    driver.retire("its metadata log's disk has failed");
                }
            });
        });
    }
}
