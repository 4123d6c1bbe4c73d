//! Start-up: waiting for recovery, and clearing away what is left over.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::FutureExt;
use tracing::{error, info};

use super::assignment::PartitionCounts;
use super::frozen::find_frozen;
use super::reassigned::ClosedLog;
use super::{LocalDir, LogManager};
use crate::log::LogDir;
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::PartitionRef;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct UseDirs(pub(super) Vec<Arc<LogDir>>, pub(super) PartitionCounts);

impl Ask for UseDirs {
    type Reply = ();
}

impl Handler<UseDirs> for LogManager {
    fn handle(self: &Rc<Self>, message: UseDirs, reply: ReplyTo<UseDirs>) {
        let dirs = message.0.into_iter().map(|shared| LocalDir {
            shared,
            flusher: Default::default(),
            awaiting_space: Default::default(),
        });
        self.partition_counts.get_or_init(|| message.1);
        self.dirs.get_or_init(|| dirs.collect());
        reply.send(());
    }
}

/// Answered, with their number, once the core's logs have all been opened or have failed to be.
/// The core's periodic work starts then.
pub struct AwaitLogs;

impl Ask for AwaitLogs {
    type Reply = usize;
}

impl Handler<AwaitLogs> for LogManager {
    fn handle(self: &Rc<Self>, _: AwaitLogs, reply: ReplyTo<AwaitLogs>) {
        self.has_started.set(true);
        let (manager, ids) =
            (self.clone(), self.replicas.all().iter().map(PartitionRef::id).collect::<Vec<_>>());
        self.core.spawn(async move {
            for &id in &ids {
                let _ = manager.replicas.get_opened(id).await;
            }
            reply.send(ids.len());
            manager.core.spawn_background(manager.clone().flush_periodically());
            manager.core.spawn_background(manager.clone().checkpoint_high_watermarks());
            manager.core.spawn_background(manager.clone().enforce_retention());
            manager.core.spawn_background(manager.clone().expire_producers());
        });
    }
}

/// How many logs the core has yet to open.
pub struct CountOpening;

impl Ask for CountOpening {
    type Reply = usize;
}

impl Handler<CountOpening> for LogManager {
    fn handle(self: &Rc<Self>, _: CountOpening, reply: ReplyTo<CountOpening>) {
        reply.send(self.opening.get());
    }
}

impl LogManager {
    /// Returns once the logs of the first image have been recovered, which all cores do at once.
    pub async fn recover_logs(self: &Rc<Self>) -> Result<(), Stopped> {
        let started = self.core.runtime.now();
        let mut opened =
            pin!(self.core.ask_all(&*self.sender, || AwaitLogs).or(self.fail_dirs_that_freeze()));
        let logs: usize = loop {
            if let Some(counts) =
                self.core.runtime.before(self.core.runtime.now() + PROGRESS_INTERVAL, &mut opened).await
            {
                break counts?.iter().sum();
            }
            let remaining: usize = self.core.ask_all(&*self.sender, || CountOpening).await?.iter().sum();
            info!(remaining, "recovering logs");
        };
        if logs > 0 {
            info!(logs, took = ?(self.core.runtime.now() - started), "recovered the logs");
        }
        for dir in self.dirs().iter().map(|dir| &dir.shared).filter(|dir| dir.check().is_ok()) {
            self.remove_strays(dir.clone());
            self.core.spawn(self.clone().check_dir_periodically(dir.clone()));
        }
        Ok(())
    }

    /// That takes their partitions offline, which is all that recovery waits for. Never returns.
    async fn fail_dirs_that_freeze<T>(self: &Rc<Self>) -> T {
        loop {
            self.core.runtime.sleep(PROGRESS_INTERVAL).await;
            let working = || self.data_dirs().filter(|dir| dir.check().is_ok());
            let places = working().map(|dir| (dir.number(), dir.path()));
            let frozen = find_frozen(&self.core.runtime, &self.core.config, places).await;
            for dir in working().filter(|dir| frozen.iter().any(|path| path == dir.path())) {
                dir.fail(&LogDir::frozen());
                self.announce_change_of(dir);
            }
        }
    }

    /// Finishes, in the background, the deletions that a stop interrupted or that the broker was not there
    /// for, and sets aside unknown topics' records. The image must hold this life's registration.
    fn remove_strays(self: &Rc<Self>, dir: Arc<LogDir>) {
        // Listed in the same turn as the image is read, so that no newer topic is among them.
        let image = self.core.image();
        let partition =
            |(name, topic): &ClosedLog| image.partition(PartitionId { topic: *topic, index: name.index });
        let (unknown, mut reassigned): (Vec<_>, _) =
            dir.partitions().into_iter().partition(|it| partition(it).is_none());
        reassigned
            .retain(|it| partition(it).is_some_and(|it| !it.replicas.contains(&self.core.config.node_id)));
        self.core.spawn(self.clone().release_reassigned(dir.clone(), reassigned));
        drop(self.core.runtime.offload(Work::Flush(dir.number()), move || {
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
