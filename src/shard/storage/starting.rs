//! Start-up: waiting for recovery, and clearing away what is left over.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::FutureExt;
use tracing::{error, info};

use super::frozen::find_frozen;
use super::releasing::Leftover;
use super::{Dir, Tally};
use crate::log::LogDir;
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::{Ask, Responder, Shard, Stopped};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct UseDirs(pub(super) Vec<Arc<LogDir>>, pub(super) Tally);

impl Ask for UseDirs {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        let dirs = self.0.into_iter().map(|shared| Dir {
            shared,
            flusher: Default::default(),
            starved: Default::default(),
        });
        shard.storage.tally.get_or_init(|| self.1);
        shard.storage.dirs.get_or_init(|| dirs.collect());
        reply.send(());
    }
}

/// Answered, with their number, once the core's logs have all been opened or have failed to be.
/// The core's periodic work starts then.
pub struct AwaitLogs;

impl Ask for AwaitLogs {
    type Reply = usize;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<usize>) {
        shard.storage.has_started.set(true);
        let (core, ids) = (shard.clone(), shard.partitions.borrow().keys().copied().collect::<Vec<_>>());
        shard.spawn(async move {
            for &id in &ids {
                let _ = core.opened(id).await;
            }
            reply.send(ids.len());
            core.spawn(core.clone().flush_periodically());
            core.spawn(core.clone().checkpoint_high_watermarks());
            core.spawn(core.clone().enforce_retention());
            core.spawn(core.clone().expire_producers());
        });
    }
}

/// How many logs the core has yet to open.
pub struct CountOpening;

impl Ask for CountOpening {
    type Reply = usize;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<usize>) {
        reply.send(shard.storage.opening.get());
    }
}

impl Shard {
    /// Returns once the logs of the first image have been recovered, which all cores do at once.
    pub async fn recover_logs(self: &Rc<Self>) -> Result<(), Stopped> {
        let started = self.runtime.now();
        let mut opened = pin!(self.ask_all(|| AwaitLogs).or(self.fail_dirs_that_freeze()));
        let logs: usize = loop {
            if let Some(counts) =
                self.runtime.before(self.runtime.now() + PROGRESS_INTERVAL, &mut opened).await
            {
                break counts?.iter().sum();
            }
            let remaining: usize = self.ask_all(|| CountOpening).await?.iter().sum();
            info!(remaining, "recovering logs");
        };
        if logs > 0 {
            info!(logs, took = ?(self.runtime.now() - started), "recovered the logs");
        }
        for dir in self.dirs().iter().map(|dir| &dir.shared).filter(|dir| dir.check().is_ok()) {
            self.clear_leftovers(dir.clone());
            self.spawn(self.clone().watch_dir(dir.clone()));
        }
        Ok(())
    }

    /// That takes their partitions offline, which is all that recovery waits for. Never returns.
    async fn fail_dirs_that_freeze<T>(self: &Rc<Self>) -> T {
        loop {
            self.runtime.sleep(PROGRESS_INTERVAL).await;
            let working = || self.data_dirs().filter(|dir| dir.check().is_ok());
            let places = working().map(|dir| (dir.number(), dir.path()));
            let frozen = find_frozen(&self.runtime, &self.config, places).await;
            for dir in working().filter(|dir| frozen.iter().any(|path| path == dir.path())) {
                dir.fail(&LogDir::frozen());
                self.announce_change_of(dir);
            }
        }
    }

    /// Finishes, in the background, the deletions that a stop interrupted or that the broker was not there
    /// for, and sets aside unknown topics' records. The image must hold this life's registration.
    fn clear_leftovers(self: &Rc<Self>, dir: Arc<LogDir>) {
        // Listed in the same turn as the image is read, so that no newer topic is among them.
        let image = self.image();
        let partition =
            |(name, topic): &Leftover| image.partition(PartitionId { topic: *topic, index: name.index });
        let (unknown, mut reassigned): (Vec<_>, _) =
            dir.partitions().into_iter().partition(|it| partition(it).is_none());
        reassigned.retain(|it| partition(it).is_some_and(|it| !it.replicas.contains(&self.config.node_id)));
        self.spawn(self.clone().release(dir.clone(), reassigned));
        drop(self.runtime.offload(Work::Flush(dir.number()), move || {
            let clear = || -> io::Result<()> {
                for (partition, topic_id) in &unknown {
                    dir.mark_stray(partition, *topic_id)?;
                }
                dir.discarded()?.iter().try_for_each(|path| dir.purge(path))
            };
            if let Err(error) = clear() {
                error!(directory = ?dir.path(), "cannot remove what deleted topics left: {error}");
            }
        }));
    }
}
