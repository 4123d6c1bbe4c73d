//! Writes the metadata log's entries and snapshots (KIP-630) on a helper thread, one job at a time.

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
    file: Option<MetadataLogFile>,
    is_failing: bool,
}

impl Persister {
    pub fn new(file: MetadataLogFile) -> Self {
        Self { file: Some(file), is_failing: false }
    }
}

impl QuorumDriver {
    /// Gives the disk its next job, unless it has one.
    pub(super) fn persist(&mut self) {
        let Some(file) = self.persister.file.take() else { return };
        let quorum = &mut self.controller.quorum;
        let is_due = quorum.needs_snapshot()
            || file.wants_snapshot(self.raft.core.config.storage.metadata_snapshot_bytes);
        if is_due && quorum.can_compact() {
            self.take_snapshot(file);
        } else if let Some(write) = quorum.next_write() {
            self.write(file, write);
        } else {
            self.persister.file = Some(file);
        }
    }

    fn write(&mut self, file: MetadataLogFile, write: RaftWrite) {
        let raft_id = self.quorum().me().raft_id;
        let job = move |file: &mut MetadataLogFile, now_ms| {
            // A leader's snapshot is replayed here, off the core. If that fails, the core meets the same error.
            let replay = |snapshot| controller::replay(&Image::default(), Some(snapshot), &[]).ok();
            let image = write.snapshot.as_ref().and_then(replay);
            file.write(raft_id, write, now_ms).map(|()| image)
        };
        self.offload(file, job, |driver, written| {
            let outcome = match written {
                Ok(image) => {
                    if std::mem::take(&mut driver.persister.is_failing) {
                        info!("the metadata log can be written again");
                    }
                    driver.controller.finish_write(image)
                }
                Err(error) => driver.fail_write(&error),
            };
            outcome.unwrap_or_else(|error| driver.retire(error));
        });
    }

    fn fail_write(&mut self, error: &WriteError) -> Result<(), raft::Error> {
        if !std::mem::replace(&mut self.persister.is_failing, true) {
            warn!("{error}");
        }
        self.complete_deferred();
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

    fn take_snapshot(&mut self, file: MetadataLogFile) {
        let image = self.controller.image().clone();
        let mut log = self.quorum().log().clone();
        let job = move |file: &mut MetadataLogFile, now_ms| {
            let encoded = records::encode(image.snapshot());
            log.compact(image.index(), encoded.clone());
            if let Err(error) = file.replace(&log, now_ms) {
                warn!("no snapshot was stored: {error}");
            }
            (image.index(), encoded)
        };
        self.offload(file, job, |driver, (index, image)| driver.quorum().compact(index, image));
    }

    /// Runs `job` on the helper thread, and `then` in the driver once the file is back.
    fn offload<T: Send + 'static>(
        &self,
        mut file: MetadataLogFile,
        job: impl FnOnce(&mut MetadataLogFile, i64) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let raft = self.raft.clone();
        let runtime = &self.raft.core.runtime;
        let now_ms = runtime.unix_ms();
        let done = runtime.offload(disk_work(&raft.core.config), move || (job(&mut file, now_ms), file));
        runtime.spawn(TaskQueue::Controller, async move {
            let (output, file) = done.await;
            raft.inbox.push(|driver| {
                debug_assert!(driver.persister.file.is_none(), "the file has one job at a time");
                let has_failed = driver.persister.file.insert(file).has_failed();
                then(driver, output);
                if has_failed && !driver.quorum().is_alone() {
                    driver.retire("its metadata log's disk has failed");
                }
            });
        });
    }
}
