//! Serves a fetch's reads on the owning core. Kafka's `ReplicaManager.fetchMessages`, and the watchers of its
//! fetch purgatory.
//!
//! A read that gets to the end of its partition stays on as a watch. The partition then reports each
//! append together with its file region, so a waiting fetch is answered after one hop, not three.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::ReplicaManager;
use super::changes::PartitionChange;
use super::hosted::{HostedPartition, PartitionRef};
use super::notifier::Notifier;
use crate::metadata::{BrokerId, PartitionId};
use crate::partition::{FetchClient, FetchPosition, PartitionWatch, ReadResult, Replica};
use crate::runtime::CoreId;
use crate::session::{PartitionRead, ReadId, SessionKey};
use crate::shard::core::{Ask, Handler, ReplyTo};
use crate::wire::Str;

/// A fetch session, and the core that it is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Watcher {
    pub core: CoreId,
    pub session: SessionKey,
}

pub(super) type Watches = FxHashMap<Watcher, (ReadId, PartitionWatch)>;

/// One fetch's reads from one core, in the order of its response.
pub struct Watch {
    pub watcher: Watcher,
    pub client: FetchClient,
    /// The consumer's rack, if it may be redirected to a replica there (KIP-392).
    pub rack: Option<Box<Str>>,
    pub reads: Vec<PartitionRead>,
    pub max_bytes: usize,
}

impl Ask for Watch {
    type Reply = ();
}

impl Handler<Watch> for ReplicaManager {
    fn handle(self: &Rc<Self>, message: Watch, _: ReplyTo<Watch>) {
        let mut notifier = Notifier::new(self, message.max_bytes);
        let mut fetched = SmallVec::<[PartitionChange; 4]>::new();
        for read in &message.reads {
            match self.get(read.partition) {
                Ok(partition) => {
                    message.begin(self, &mut partition.borrow_mut(), read, &mut notifier);
                    fetched.extend(message.client.is_follower().then(|| PartitionChange::of(partition)));
                }
                Err(code) => notifier.add(message.watcher, read.id, ReadResult::Failed(code)),
            }
        }
        notifier.send();
        // A follower's fetch says how far it has got, which may commit records.
        self.after_changes(&mut fetched);
    }
}

impl Watch {
    fn begin(
        &self,
        manager: &ReplicaManager,
        hosted: &mut HostedPartition,
        read: &PartitionRead,
        notifier: &mut Notifier<'_>,
    ) {
        let PartitionRead { id: read_id, position, max_bytes, .. } = *read;
        let mut watch = PartitionWatch::new(self.client, position, max_bytes.min(self.max_bytes));
        let admitted =
            hosted.state.replica().map_or(Ok(()), |replica| self.admit(manager, replica, position));
        let is_watched = match admitted {
            Ok(()) => notifier.poll_watch(hosted, self.watcher, read_id, &mut watch),
            Err(result) => {
                notifier.add(self.watcher, read_id, result);
                false
            }
        };
        if is_watched {
            hosted.watches.insert(self.watcher, (read_id, watch));
        } else {
            hosted.watches.remove(&self.watcher);
        }
    }

    /// Records a follower's position, or looks for a replica nearer to a consumer. An error replaces the read.
    fn admit(
        &self,
        manager: &ReplicaManager,
        replica: &mut Replica,
        position: FetchPosition,
    ) -> Result<(), ReadResult> {
        match (self.client, &self.rack) {
            (FetchClient::Follower(fetcher), _) => replica.record_follower_fetch(fetcher, position),
            (_, None) => Ok(()),
            (client, Some(rack)) => {
                replica.check_position(client, position)?;
                match manager.preferred_read_replica(rack, replica, position.offset) {
                    Some(nearer) => {
                        Err(ReadResult::Redirected { offsets: replica.offsets(), replica: nearer })
                    }
                    None => Ok(()),
                }
            }
        }
    }
}

/// Ends a session's watches on some of one core's partitions.
pub struct Unwatch {
    pub watcher: Watcher,
    pub partitions: Vec<PartitionId>,
}

impl Ask for Unwatch {
    type Reply = ();
}

impl Handler<Unwatch> for ReplicaManager {
    fn handle(self: &Rc<Self>, message: Unwatch, _: ReplyTo<Unwatch>) {
        for partition in message.partitions.into_iter().filter_map(|id| self.get(id).ok()) {
            partition.borrow_mut().watches.remove(&message.watcher);
        }
    }
}

impl ReplicaManager {
    /// Tells these partitions' watchers what has changed, with one message to each core.
    pub(super) fn notify_watchers<'a>(
        self: &Rc<Self>,
        partitions: impl IntoIterator<Item = &'a PartitionRef>,
    ) {
        let mut watched = partitions.into_iter().filter(|partition| !partition.borrow().watches.is_empty());
        let Some(first) = watched.next() else { return };
        let mut notifier = Notifier::new(self, usize::MAX);
        for partition in std::iter::once(first).chain(watched) {
            let hosted = &mut *partition.borrow_mut();
            let mut watches = std::mem::take(&mut hosted.watches);
            watches
                .retain(|&watcher, (read_id, watch)| notifier.poll_watch(hosted, watcher, *read_id, watch));
            hosted.watches = watches;
        }
        notifier.send();
    }

    /// The follower that a consumer in `rack` should read from, if this replica leads and is elsewhere.
    fn preferred_read_replica(&self, rack: &str, replica: &Replica, offset: i64) -> Option<BrokerId> {
        let image = self.core.borrow_image();
        let is_near = |id| image.broker(id).is_some_and(|broker| broker.rack.as_deref() == Some(rack));
        replica
            .leader()
            .filter(|_| !is_near(self.core.config.node_id))?
            .preferred_read_replica(offset, is_near)
    }
}
