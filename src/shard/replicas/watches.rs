//! Reads on the owning core.
//!
//! A read that gets to the end of its partition stays on as a watch. The partition then reports each
//! append together with its file region, so a waiting fetch is answered after one hop, not three.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::ReplicaManager;
use super::changes::Change;
use super::hosted::{HostedPartition, PartitionRef};
use super::notifier::Notifier;
use crate::metadata::{BrokerId, PartitionId};
use crate::partition::{FetchClient, FetchPosition, PartitionWatch, ReadResult, Replica};
use crate::runtime::CoreId;
use crate::session::{PartitionRead, ReadId, SessionKey};
use crate::shard::core::{Ask, Handler, ReplyTo};
use crate::wire::Str;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Watcher {
    pub core: CoreId,
    pub session: SessionKey,
}

pub(super) type Watches = FxHashMap<Watcher, (ReadId, PartitionWatch)>;

/// One fetch's reads from one core, in the order of its answer. A follower's also say how far it has got.
pub struct Watch {
    pub watcher: Watcher,
    pub reader: FetchClient,
    /// Of a consumer that may be sent to a replica there.
    pub rack: Option<Box<Str>>,
    pub questions: Vec<PartitionRead>,
    pub max_bytes: usize,
}

impl Ask for Watch {
    type Reply = ();
}

impl Handler<Watch> for ReplicaManager {
    fn handle(self: &Rc<Self>, message: Watch, _: ReplyTo<Watch>) {
        let (mut notifier, mut fetched) =
            (Notifier::new(self, message.max_bytes), SmallVec::<[Change; 4]>::new());
        for question in &message.questions {
            match self.get(question.partition) {
                Ok(partition) => {
                    message.begin(self, &mut partition.borrow_mut(), question, &mut notifier);
                    fetched.extend(message.reader.is_follower().then(|| Change::of(partition)));
                }
                Err(code) => notifier.add(message.watcher, question.id, ReadResult::Failed(code)),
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
        question: &PartitionRead,
        notifier: &mut Notifier<'_>,
    ) {
        let PartitionRead { id: ticket, position, max_bytes, .. } = *question;
        let mut watching = PartitionWatch::new(self.reader, position, max_bytes.min(self.max_bytes));
        let admitted =
            hosted.state.replica().map_or(Ok(()), |replica| self.admit(manager, replica, position));
        let goes_on = match admitted {
            Ok(()) => notifier.serve(hosted, self.watcher, ticket, &mut watching),
            Err(report) => {
                notifier.add(self.watcher, ticket, report);
                false
            }
        };
        if goes_on {
            hosted.watches.insert(self.watcher, (ticket, watching));
        } else {
            hosted.watches.remove(&self.watcher);
        }
    }

    fn admit(
        &self,
        manager: &ReplicaManager,
        replica: &mut Replica,
        position: FetchPosition,
    ) -> Result<(), ReadResult> {
        match (self.reader, &self.rack) {
            (FetchClient::Follower(fetcher), _) => replica.record_follower_fetch(fetcher, position),
            (_, None) => Ok(()),
            (reader, Some(rack)) => {
                replica.check_position(reader, position)?;
                let near = manager.replica_in(rack, replica, position.offset);
                near.map_or(Ok(()), |near| {
                    Err(ReadResult::Redirected { offsets: replica.offsets(), replica: near })
                })
            }
        }
    }
}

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
        let mut notifier = Notifier::new(self, usize::MAX);
        for partition in partitions {
            let hosted = &mut *partition.borrow_mut();
            let mut watches = std::mem::take(&mut hosted.watches);
            watches.retain(|&watcher, (ticket, watching)| notifier.serve(hosted, watcher, *ticket, watching));
            hosted.watches = watches;
        }
        notifier.send();
    }

    /// The follower that a consumer in `rack` should read from, if this replica leads and is elsewhere.
    fn replica_in(&self, rack: &str, replica: &Replica, offset: i64) -> Option<BrokerId> {
        let image = self.core.borrow_image();
        let is_near = |id| image.broker(id).is_some_and(|broker| broker.rack.as_deref() == Some(rack));
        replica
            .leader()
            .filter(|_| !is_near(self.core.config.node_id))?
            .preferred_read_replica(offset, is_near)
    }
}
