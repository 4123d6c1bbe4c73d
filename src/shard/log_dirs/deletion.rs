//! Deletes the logs of the partitions that an image takes away: deleted, or reassigned to other brokers.
//!
//! Kafka's `LogManager.asyncDelete`.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use tracing::error;

use super::LogManager;
use crate::log::{Log, LogDir, PartitionName};
use crate::metadata::PartitionId;
use crate::runtime::Work;
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef};
use crate::wire::Uuid;

pub(super) struct RemovedLog {
    pub name: PartitionName,
    pub topic_id: Uuid,
    pub log: Option<Log>,
}

impl RemovedLog {
    pub fn new(hosted: &HostedPartition, log: Option<Log>) -> Self {
        Self { name: hosted.name.clone(), topic_id: hosted.id.topic, log }
    }

    /// The replica may be given back at any moment. Only holding its log keeps it from being opened again.
    fn discard(self, dir: &LogDir) -> io::Result<Option<PathBuf>> {
        match self.log {
            Some(_) => dir.discard(&self.name, self.topic_id),
            None => dir.discard_if_closed(&self.name, self.topic_id),
        }
    }
}

impl LogManager {
    pub fn remove_partitions(self: &Rc<Self>, partitions: Vec<PartitionRef>) {
        for partition in partitions.iter().filter(|partition| partition.borrow().dir.is_none()) {
            self.replicas.transition(partition, LogState::Removed);
        }
        for (dir, partitions) in self.by_dir(partitions) {
            let remove = |partition: PartitionRef| {
                let before = self.replicas.transition(&partition, LogState::Removed);
                if !matches!(before, LogState::Removed) {
                    self.recount(dir.number(), None);
                }
                RemovedLog::new(&partition.borrow(), before.into_log())
            };
            self.discard_logs(dir.number(), partitions.into_iter().map(remove).collect());
        }
    }

    /// Frees the names first, which a recreated topic may be waiting for, and then the space.
    /// Each log is dropped by the job too, so that closing its files costs the core nothing.
    pub(super) fn discard_logs(self: &Rc<Self>, dir: usize, removed: Vec<RemovedLog>) {
        let dir = self.dirs()[dir].shared.clone();
        let image = self.core.image();
        // A log can go at once if its topic is deleted, or if a leader that lacks nothing has taken over.
        let (removed, doubtful): (Vec<_>, Vec<_>) = removed.into_iter().partition(|log| {
            let partition = image.partition(PartitionId { topic: log.topic_id, index: log.name.index });
            partition.is_none_or(|partition| partition.has_leader() && !partition.is_recovering)
        });
        if !doubtful.is_empty() {
            let close = move || doubtful.into_iter().map(|log| (log.name, log.topic_id)).collect();
            let manager = self.clone();
            let dir = dir.clone();
            let closed = self.core.runtime.offload(Work::Flush(dir.number()), close);
            self.core.spawn(async move { manager.dispose_of_reassigned(dir, closed.await).await });
        }
        drop(self.core.runtime.offload(Work::Flush(dir.number()), move || {
            let discarded: Vec<_> =
                removed.into_iter().map(|log| (log.name.clone(), log.discard(&dir))).collect();
            for (partition, path) in discarded {
                if let Err(error) = path.and_then(|path| path.map_or(Ok(()), |path| dir.purge(&path))) {
                    error!(%partition, "cannot remove the log: {error}");
                }
            }
        }));
    }
}
