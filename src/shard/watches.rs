//! Reads on the owning core.
//!
//! A read that gets to the end of its partition stays on as a watch. The partition then reports each
//! append together with its file region, so a waiting fetch is answered after one hop, not three.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::hosted::{Handle, Hosted};
use super::outbox::Outbox;
use super::{Ask, Responder, Shard};
use crate::metadata::{BrokerId, PartitionId};
use crate::partition::{FetchClient, FetchPosition, PartitionWatch, ReadResult, Replica};
use crate::runtime::CoreId;
use crate::session::{PartitionRead, ReadId, SessionKey};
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

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        let (mut outbox, mut fetched) = (Outbox::new(shard, self.max_bytes), SmallVec::<[Handle; 4]>::new());
        for question in &self.questions {
            match shard.hosted(question.partition) {
                Ok(handle) => {
                    self.begin(shard, &mut handle.borrow_mut(), question, &mut outbox);
                    fetched.extend(self.reader.is_follower().then_some(handle));
                }
                Err(code) => outbox.add(self.watcher, question.id, ReadResult::Failed(code)),
            }
        }
        outbox.send();
        shard.report(&fetched);
        fetched.iter().for_each(|handle| shard.settle(handle));
    }
}

impl Watch {
    fn begin(&self, shard: &Shard, hosted: &mut Hosted, question: &PartitionRead, outbox: &mut Outbox<'_>) {
        let PartitionRead { id: ticket, position, max_bytes, .. } = *question;
        let mut watching = PartitionWatch::new(self.reader, position, max_bytes.min(self.max_bytes));
        let admitted = hosted.state.replica().map_or(Ok(()), |replica| self.admit(shard, replica, position));
        let goes_on = match admitted {
            Ok(()) => outbox.serve(hosted, self.watcher, ticket, &mut watching),
            Err(report) => {
                outbox.add(self.watcher, ticket, report);
                false
            }
        };
        if goes_on {
            hosted.watches.insert(self.watcher, (ticket, watching));
        } else {
            hosted.watches.remove(&self.watcher);
        }
    }

    fn admit(&self, shard: &Shard, replica: &mut Replica, position: FetchPosition) -> Result<(), ReadResult> {
        match (self.reader, &self.rack) {
            (FetchClient::Follower(fetcher), _) => replica.record_follower_fetch(fetcher, position),
            (_, None) => Ok(()),
            (reader, Some(rack)) => {
                replica.check_position(reader, position)?;
                let near = shard.replica_in(rack, replica, position.offset);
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

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        for handle in self.partitions.into_iter().filter_map(|partition| shard.hosted(partition).ok()) {
            handle.borrow_mut().watches.remove(&self.watcher);
        }
    }
}

impl Shard {
    /// Tells these partitions' watchers what has changed, with one message to each core.
    pub(super) fn report<'a>(self: &Rc<Self>, handles: impl IntoIterator<Item = &'a Handle>) {
        let mut outbox = Outbox::new(self, usize::MAX);
        for handle in handles {
            let hosted = &mut *handle.borrow_mut();
            let mut watches = std::mem::take(&mut hosted.watches);
            watches.retain(|&watcher, (ticket, watching)| outbox.serve(hosted, watcher, *ticket, watching));
            hosted.watches = watches;
        }
        outbox.send();
    }

    /// The follower that a consumer in `rack` should read from, if this replica leads and is elsewhere.
    fn replica_in(&self, rack: &str, replica: &Replica, offset: i64) -> Option<BrokerId> {
        let image = self.image.borrow();
        let is_near = |id| image.broker(id).is_some_and(|broker| broker.rack.as_deref() == Some(rack));
        replica.leader().filter(|_| !is_near(self.config.node_id))?.preferred_read_replica(offset, is_near)
    }
}
