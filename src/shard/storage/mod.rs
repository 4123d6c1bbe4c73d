//! The life of this core's logs on disk: opening, upkeep, deletion and the clean stop.

mod claiming;
mod cutting;
mod damage;
mod disks;
mod flushing;
mod frozen;
mod losses;
mod marks;
mod moving;
mod opening;
mod releasing;
mod removing;
mod retention;
mod starting;
mod stopping;
mod upkeep;
mod usage;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use futures_lite::future::yield_now;
use tracing::error;

pub(super) use self::claiming::open_directories;
pub use self::disks::DirChanged;
pub(super) use self::moving::Move;
pub use self::moving::MovePartition;
pub use self::retention::DeleteRecords;
pub use self::starting::{AwaitLogs, CountOpening, UseDirs};
pub use self::stopping::CloseLogs;
pub use self::usage::{DirUsage, LogUsage, MeasureLogs};

use self::disks::Tally;
use self::flushing::Flusher;
use self::losses::Losses;
use super::Shard;
use super::hosted::Handle;
use crate::log::LogDir;
use crate::metadata::PartitionId;
use crate::wire::ErrorCode;

/// How many partitions a sweep visits before the core's other tasks get a turn.
const PARTITIONS_PER_TURN: usize = 64;

#[derive(Default)]
pub(super) struct Storage {
    /// By number: `log.dirs`, and then `metadata.log.dir` if it is not one of them.
    dirs: OnceCell<Vec<Dir>>,
    /// How many logs are being made or recovered.
    opening: Cell<usize>,
    /// How many are being truncated.
    cutting: Cell<usize>,
    losses: Losses,
    /// Partitions whose logs had records and were not found at the start, until new ones have been made.
    missing: RefCell<BTreeSet<PartitionId>>,
    tally: OnceCell<Tally>,
    /// Whether the partitions of the first image have been placed.
    has_started: Cell<bool>,
    is_stopping: Cell<bool>,
}

/// A log directory as one core sees it.
struct Dir {
    shared: Arc<LogDir>,
    flusher: Flusher,
    /// Partitions that could not be opened for lack of room.
    starved: RefCell<Vec<Handle>>,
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

    pub(super) fn handles(&self) -> Vec<Handle> {
        self.partitions.borrow().values().cloned().collect()
    }
}

/// Visits any number of partitions without holding up the core.
pub(super) async fn sweep<T>(items: impl IntoIterator<Item = T>, mut visit: impl FnMut(T)) {
    for (visited, item) in (1..).zip(items) {
        visit(item);
        if visited % PARTITIONS_PER_TURN == 0 {
            yield_now().await;
        }
    }
}
