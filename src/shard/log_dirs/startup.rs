//! Start-up: waits for the logs to be recovered, clears away stray directories, and starts the periodic tasks.
//!
//! Kafka's `LogManager.startup`.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::FutureExt;
use tracing::{error, info};

use super::LogManager;
use super::frozen::find_frozen;
use super::reassigned::ClosedLog;
use crate::log::LogDir;
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::PartitionRef;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Answered, with their number, once the core's logs have all been opened or have failed to be.
/// The core's periodic work starts then.
pub struct AwaitRecovery;

impl Ask for AwaitRecovery {
    type Reply = usize;
}

impl Handler<AwaitRecovery> for LogManager {
    fn handle(self: &Rc<Self>, _: AwaitRecovery, reply: ReplyTo<AwaitRecovery>) {
        self.has_started.set(true);
        let manager = self.clone();
        let ids: Vec<_> = self.replicas.all().iter().map(PartitionRef::id).collect();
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
pub struct CountOpeningLogs;

impl Ask for CountOpeningLogs {
    type Reply = usize;
}

impl Handler<CountOpeningLogs> for LogManager {
    fn handle(self: &Rc<Self>, _: CountOpeningLogs, reply: ReplyTo<CountOpeningLogs>) {
        reply.send(self.opening.get());
    }
}

impl LogManager {
    /// Returns once the logs of the first image have been recovered, which all cores do at once.
    pub async fn recover_logs(self: &Rc<Self>) -> Result<(), Stopped> {
        let started = self.core.runtime.now();
        let mut opened =
            pin!(self.core.ask_all(&*self.sender, || AwaitRecovery).or(self.fail_dirs_that_freeze()));
        let logs: usize = loop {
            let next_progress = self.core.runtime.now() + PROGRESS_INTERVAL;
            if let Some(counts) = self.core.runtime.before(next_progress, &mut opened).await {
                break counts?.iter().sum();
            }
            let remaining: usize = self.core.ask_all(&*self.sender, || CountOpeningLogs).await?.iter().sum();
            info!(remaining, "recovering logs");
        };
        if logs > 0 {
            info!(logs, took = ?(self.core.runtime.now() - started), "recovered the logs");
        }
        for dir in self.all_dirs().filter(|dir| dir.check().is_ok()) {
            self.remove_strays(dir.clone());
            self.core.spawn(self.clone().check_dir_periodically(dir.clone()));
        }
        Ok(())
    }

    /// Failing a directory takes its partitions offline, so that recovery stops waiting for them. Never returns.
    async fn fail_dirs_that_freeze<T>(self: &Rc<Self>) -> T {
        loop {
            self.core.runtime.sleep(PROGRESS_INTERVAL).await;
            let working = || self.data_dirs().filter(|dir| dir.check().is_ok());
            let paths = working().map(|dir| (dir.number(), dir.path()));
            let frozen = find_frozen(&self.core.runtime, &self.core.config, paths).await;
            for dir in working().filter(|dir| frozen.iter().any(|path| path == dir.path())) {
                dir.fail(&LogDir::frozen());
                self.announce_dir_change(dir);
            }
        }
    }

    /// Finishes, in the background, the deletions that a shutdown interrupted or that the broker missed, and marks
    /// the logs of unknown topics as stray. The image must hold this process's registration.
    fn remove_strays(self: &Rc<Self>, dir: Arc<LogDir>) {
        // Listed in the same turn as the image is read, so that no newer topic is among them.
        let image = self.core.image();
        let partition =
            |(name, topic): &ClosedLog| image.partition(PartitionId { topic: *topic, index: name.index });
        let (unknown, mut reassigned): (Vec<_>, _) =
            dir.partitions().into_iter().partition(|log| partition(log).is_none());
        reassigned.retain(|log| {
            partition(log).is_some_and(|state| !state.replicas.contains(&self.core.config.node_id))
        });
        self.core.spawn(self.clone().dispose_of_reassigned(dir.clone(), reassigned));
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
