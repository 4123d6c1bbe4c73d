//! The life of this core's logs on disk: opening, upkeep, deletion and the clean stop.

mod flushing;
mod opening;
mod retention;
mod starting;
mod stopping;
mod upkeep;

use std::cell::{Cell, OnceCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future::yield_now;
use tracing::error;

pub use self::retention::DeleteRecords;
pub use self::starting::{AwaitLogs, CountOpening, UseDirs};
pub use self::stopping::CloseLogs;

use self::flushing::Flusher;
use super::Shard;
use super::hosted::{Handle, Hosted};
use crate::log::LogDir;
use crate::wire::ErrorCode;

/// How many partitions a sweep visits before the core's other tasks get a turn.
const PARTITIONS_PER_TURN: usize = 64;

#[derive(Default)]
pub(super) struct Storage {
    /// By number: `log.dirs`, and then `metadata.log.dir` if it is not one of them.
    dirs: OnceCell<Vec<Dir>>,
    /// How many logs are being made or recovered.
    opening: Cell<usize>,
    is_stopping: Cell<bool>,
}

/// A log directory as one core sees it.
struct Dir {
    shared: Arc<LogDir>,
    flusher: Flusher,
}

pub(super) fn read_failed(error: &io::Error) -> ErrorCode {
    error!("cannot read a log: {error}");
    ErrorCode::KafkaStorageError
}

impl Shard {
    /// Whether the broker is closing its logs, so that failing to use one is no news.
    pub(super) fn is_stopping(&self) -> bool {
        self.storage.is_stopping.get()
    }

    fn dirs(&self) -> &[Dir] {
        self.storage.dirs.get().map_or(&[], Vec::as_slice)
    }

    /// The directory that holds a partition, or that is to.
    fn dir_for(&self, hosted: &Hosted) -> Arc<LogDir> {
        let holder = self.dirs().iter().find(|dir| dir.shared.holds(&hosted.name, hosted.id.topic));
        holder.unwrap_or(&self.dirs()[0]).shared.clone()
    }

    fn handles(&self) -> Vec<Handle> {
        self.partitions.borrow().values().cloned().collect()
    }

    /// Deals with a failed write, roll or sync, and returns what the client is told.
    pub(super) fn storage_failed(self: &Rc<Self>, handle: &Handle, error: &io::Error) -> ErrorCode {
        error!(partition = %handle.borrow().name, "cannot write to the log: {error}");
        ErrorCode::KafkaStorageError
    }
}

/// Visits any number of partitions without holding up the core.
async fn sweep<T>(items: impl IntoIterator<Item = T>, mut visit: impl FnMut(T)) {
    for (visited, item) in (1..).zip(items) {
        visit(item);
        if visited % PARTITIONS_PER_TURN == 0 {
            yield_now().await;
        }
    }
}
