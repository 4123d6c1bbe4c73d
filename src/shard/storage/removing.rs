//! Removing the logs of the partitions that an image takes away: deleted, or reassigned to other brokers.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use tracing::error;

use crate::log::{Log, LogDir, PartitionName};
use crate::runtime::Work;
use crate::shard::Shard;
use crate::shard::hosted::{Handle, State};
use crate::wire::Uuid;

pub(super) struct Removed {
    pub name: PartitionName,
    pub topic_id: Uuid,
    pub log: Option<Log>,
}

impl Removed {
    /// The replica may be given back at any moment. Only holding its log keeps it from being opened again.
    fn discard(self, dir: &LogDir) -> io::Result<Option<PathBuf>> {
        match self.log {
            Some(_) => dir.discard(&self.name, self.topic_id),
            None => dir.discard_if_closed(&self.name, self.topic_id),
        }
    }
}

impl Shard {
    pub(in crate::shard) fn remove_partitions(self: &Rc<Self>, handles: Vec<Handle>) {
        let homeless = handles.iter().filter(|handle| handle.borrow().dir.is_none());
        homeless.for_each(|handle| drop(self.transition(handle, State::Removed)));
        for (dir, handles) in self.by_dir(handles) {
            let remove = |handle: Handle| {
                let before = self.transition(&handle, State::Removed);
                if !matches!(before, State::Removed) {
                    self.recount(dir.number(), None);
                }
                let log = if let State::Online(replica) = before { Some(replica.log) } else { None };
                Removed { name: handle.borrow().name.clone(), topic_id: handle.borrow().id.topic, log }
            };
            self.discard_logs(dir.number(), handles.into_iter().map(remove).collect());
        }
    }

    /// Frees the names first, which a recreated topic may be waiting for, and then the space.
    /// Each log is dropped by the job too, so that closing its files costs the core nothing.
    pub(super) fn discard_logs(&self, dir: usize, removed: Vec<Removed>) {
        let dir = self.dirs()[dir].shared.clone();
        drop(self.runtime.offload(Work::Flush(dir.number()), move || {
            let discarded: Vec<_> =
                removed.into_iter().map(|it| (it.name.clone(), it.discard(&dir))).collect();
            for (partition, path) in discarded {
                if let Err(error) = path.and_then(|path| path.map_or(Ok(()), |path| dir.purge(&path))) {
                    error!(%partition, "cannot remove the log: {error}");
                }
            }
        }));
    }
}
