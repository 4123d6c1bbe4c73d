//! Which directory a partition lives in, and what happens when one fills up or fails.

use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tracing::{error, warn};

use super::sweep;
use crate::log::{LogDir, is_out_of_space};
use crate::runtime::Work;
use crate::shard::health::Call;
use crate::shard::hosted::{Handle, Hosted, State};
use crate::shard::{Ask, Responder, Shard};
use crate::wire::ErrorCode;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How many partitions each of `log.dirs` has been given. The cores share it, so that they spread a new
/// topic evenly between them; only creating, moving and removing a partition takes the lock.
#[derive(Clone)]
pub(super) struct Tally(Arc<Mutex<Vec<usize>>>);

impl Tally {
    pub fn new(dirs: usize) -> Self {
        Self(Arc::new(Mutex::new(vec![0; dirs])))
    }

    fn with<T>(&self, change: impl FnOnce(&mut [usize]) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Tells a core that a directory has failed, or has room again.
pub struct DirChanged(usize);

impl Ask for DirChanged {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        let (core, number) = (shard.clone(), self.0);
        if shard.dirs()[number].shared.check().is_ok() {
            let starved = shard.dirs()[number].starved.take().into_iter();
            return shard
                .open_partitions(starved.filter(|it| matches!(it.borrow().state, State::Offline)).collect());
        }
        shard.spawn(async move {
            let is_there = |handle: &Handle| match *handle.borrow() {
                Hosted { state: State::Online(ref replica), .. } => replica.log.dir().number() == number,
                // A move that is about to end may yet save its log.
                Hosted { state: State::Opening, moving: None, dir, .. } => dir == Some(number),
                _ => false,
            };
            sweep(core.handles(), |handle| {
                if is_there(&handle) {
                    // Closing files on a dying disk can take long.
                    let replica = core.take_offline(&handle);
                    drop(core.runtime.offload(Work::Flush(number), move || drop(replica)));
                }
            })
            .await;
        });
    }
}

impl Shard {
    /// By number, with the metadata log's.
    pub(in crate::shard) fn all_dirs(&self) -> impl Iterator<Item = &Arc<LogDir>> {
        self.dirs().iter().map(|dir| &dir.shared)
    }

    /// The directories that may hold partitions.
    pub(in crate::shard) fn data_dirs(&self) -> impl Iterator<Item = &Arc<LogDir>> {
        self.all_dirs().take(self.config.log_dirs.len())
    }

    pub(super) fn is_cordoned(&self, dir: &LogDir) -> bool {
        self.layers(&self.image()).is_cordoned(dir.path())
    }

    /// The directory that holds a partition, or is to. `None`, with a line in the log, if that cannot be told.
    pub(super) fn place(&self, hosted: &mut Hosted) -> Option<Arc<LogDir>> {
        if let Some(number) = hosted.dir {
            return Some(self.dirs()[number].shared.clone());
        }
        let (partition, is_starting) = (&hosted.name, !self.storage.has_started.get());
        let holders: Vec<_> = self.data_dirs().filter(|dir| dir.holds(partition, hosted.id.topic)).collect();
        let candidates = match holders[..] {
            [_] => holders,
            [first, second, ..] => {
                error!(%partition, "both {:?} and {:?} hold the log; remove one copy and restart", first.path(), second.path());
                return None;
            }
            // Its records may be on the disk that has failed.
            [] if is_starting && self.data_dirs().any(|dir| dir.check().is_err()) => return None,
            [] => {
                if is_starting {
                    warn!(%partition, "no log directory holds the partition, so it starts empty");
                }
                // A log that never held a record need not have reached the disk, or have been made at all.
                if is_starting && self.data_dirs().any(|dir| dir.has_lost(partition)) {
                    self.storage.missing.borrow_mut().insert(hosted.id);
                }
                self.data_dirs().filter(|dir| dir.check().is_ok()).collect()
            }
        };
        let chosen = self.storage.tally.get()?.with(|counts| {
            let rank = |dir: &&Arc<LogDir>| {
                (
                    self.is_stalled(dir.number()),
                    self.is_cordoned(dir),
                    dir.is_nearly_full(),
                    counts[dir.number()],
                )
            };
            let chosen =
                if let [only] = candidates[..] { only } else { candidates.into_iter().min_by_key(rank)? };
            counts[chosen.number()] += 1;
            Some(chosen.clone())
        });
        hosted.dir = chosen.as_ref().map(|dir| dir.number());
        chosen
    }

    /// Notes that a partition has left directory `from`, for `to` if it has moved.
    pub(super) fn recount(&self, from: usize, to: Option<usize>) {
        self.storage.tally.get().into_iter().for_each(|tally| {
            tally.with(|counts| {
                counts[from] = counts[from].saturating_sub(1);
                to.into_iter().for_each(|to| counts[to] += 1);
            });
        });
    }

    /// Deals with a failed write, roll or sync, and returns what the client is told: a code that it retries.
    pub(in crate::shard) fn storage_failed(&self, handle: &Handle, error: &io::Error) -> ErrorCode {
        let hosted = handle.borrow();
        if let Some(dir) = hosted.dir.map(|number| &self.dirs()[number].shared) {
            // A directory that is full or has failed has said so once.
            if !self.blame(dir, error) && dir.check().is_ok() {
                error!(partition = %hosted.name, "cannot write to the log: {error}");
            }
        }
        ErrorCode::KafkaStorageError
    }

    /// Marks `dir` as full or as failed, if `error` shows that it is.
    pub(super) fn blame(&self, dir: &LogDir, error: &io::Error) -> bool {
        let is_broken =
            error.raw_os_error() == Some(libc::EIO) || error.kind() == io::ErrorKind::ReadOnlyFilesystem;
        if is_broken {
            dir.fail(error);
        } else if is_out_of_space(error) {
            dir.mark_full();
        }
        is_broken || is_out_of_space(error)
    }

    /// Watches one directory for the whole broker, until it fails.
    pub(super) async fn watch_dir(self: Rc<Self>, dir: Arc<LogDir>) {
        let (number, reserve) = (dir.number(), self.config.storage.disk_reserve_bytes);
        while dir.check().is_ok() {
            let (was_full, checked) = (dir.is_full(), dir.clone());
            let check = self.runtime.offload(Work::Append(number), move || {
                checked.disk().wait_until_unfrozen(checked.path());
                checked.check_space(reserve)
            });
            if let Err(error) = self.watched(number, Call::Check, check).await {
                // A directory that has vanished takes writes to its open files, and loses them all.
                if !self.blame(&dir, &error) && error.kind() == io::ErrorKind::NotFound {
                    dir.fail(&error);
                }
            } else if was_full && !dir.is_full() {
                self.announce_change_of(&dir);
            }
            self.runtime.sleep(CHECK_INTERVAL).await;
        }
        self.announce_change_of(&dir);
    }

    pub(super) fn announce_change_of(self: &Rc<Self>, dir: &LogDir) {
        self.cores().for_each(|core| self.tell(core, DirChanged(dir.number())));
    }
}
