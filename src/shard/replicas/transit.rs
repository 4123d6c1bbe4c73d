//! A partition's way from one core to another, at both ends. `balancer` says when each step is taken.
//!
//! The new core hosts a stand-in that counts as opening, so requests wait there in order. The old core finishes
//! what it was sent, and then lets go of the replica, and of the producers that wait for other brokers.

use std::rc::Rc;
use std::sync::Arc;

use super::ReplicaManager;
use super::callback::CarriedCallback;
use super::delayed_produce::CarriedProduce;
use super::hosted::{HostedPartition, LogState, PartitionRef, PendingMove};
use super::notifier::Notifier;
use crate::config::TopicConfig;
use crate::log::{LogConfig, LogDir, PartitionName};
use crate::metadata::{PartitionId, is_internal};
use crate::partition::producers::{AppendOrigin, RejectedBatches};
use crate::partition::{QueueEntry, ReadResult};
use crate::runtime::{CoreId, LocalFuture};
use crate::shard::core::Responder;
use crate::wire::batch::Batch;
use crate::wire::{ErrorCode, Uuid};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transit {
    /// Nothing long may begin on it, since requests wait on another core until it is let go of.
    Leaving,
    /// It is a stand-in, for a log of this size.
    Arriving { from: CoreId, bytes: u64 },
}

/// What the new core needs to make a stand-in.
pub struct Offer {
    pub id: PartitionId,
    pub from: CoreId,
    dir: Arc<LogDir>,
    bytes: u64,
}

/// A partition between two cores.
pub struct CarriedPartition {
    pub id: PartitionId,
    pub name: PartitionName,
    pub dir: Option<Arc<LogDir>>,
    pub state: LogState,
    moving: Option<PendingMove>,
    has_put_off_flush: bool,
    rejected: RejectedBatches,
    delayed: Vec<CarriedProduce>,
    unverified: Vec<(Batch, CarriedCallback)>,
}

impl HostedPartition {
    pub fn is_leaving(&self) -> bool {
        self.transit == Some(Transit::Leaving)
    }

    /// The core that still has the log, if this is a stand-in.
    pub fn arriving_from(&self) -> Option<CoreId> {
        if let Some(Transit::Arriving { from, .. }) = self.transit { Some(from) } else { None }
    }

    /// Coordinators live with their partitions. An import's markers are decided before they queue.
    pub fn is_tied_to_core(&self) -> bool {
        is_internal(&self.name.topic) || self.config.is_importing
    }
}

impl ReplicaManager {
    /// Marks a partition as leaving, unless something holds it that is not known to let go soon: a flush, a
    /// compaction, a search, a change of its ISR, or anything else. `is_followed` says whether a fetcher has it.
    pub fn offer(&self, id: PartitionId, is_followed: bool) -> Option<Offer> {
        let partitions = self.partitions.borrow();
        let partition = partitions.get(&id)?;
        let hosted = &mut *partition.borrow_mut();
        let is_syncing = hosted.syncs.is_under_way();
        let brief_holders = [
            hosted.is_expiration_due,
            hosted.appends.has_driver(),
            is_syncing,
            is_followed,
            // A follower waits for its sync in a task of its own.
            is_followed && is_syncing,
        ];
        let LogState::Online(replica) = &hosted.state else { return None };
        let dir = replica.log.dir();
        let is_held_up = hosted.is_tied_to_core()
            || self.is_shutting_down()
            || self.health.is_stalled(dir.number())
            || self.health.writes_keep_failing(hosted.id)
            || partition.holders() > 1 + brief_holders.into_iter().filter(|&holds| holds).count();
        if is_held_up {
            return None;
        }
        debug_assert_eq!(hosted.transit, None, "one handover at a time");
        hosted.transit = Some(Transit::Leaving);
        Some(Offer { id: hosted.id, from: self.core.id, dir: dir.clone(), bytes: replica.log.size() })
    }

    /// For a message that names many partitions, whose handler awaits the results one by one. `work` runs once the
    /// log is open. For a leaving partition it runs by itself, or its requests would wait for the others' disks.
    pub fn with_opened<T: 'static>(
        self: &Rc<Self>,
        id: PartitionId,
        work: impl AsyncFnOnce(PartitionRef) -> Result<T, ErrorCode> + 'static,
    ) -> LocalFuture<Result<T, ErrorCode>> {
        let opened = self.get_opened(id);
        let outcome = async move { work(opened.await?).await };
        if !self.get(id).is_ok_and(|partition| partition.borrow().is_leaving()) {
            return Box::pin(outcome);
        }
        let (reply, answer) = Responder::new();
        self.core.spawn(async move { reply.send(outcome.await) });
        Box::pin(async { answer.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower)) })
    }

    /// Every partition but those that are leaving, for a slow round that can catch them up next time.
    pub fn all_staying(&self) -> Vec<PartitionRef> {
        self.partitions
            .borrow()
            .values()
            .filter(|partition| !partition.borrow().is_leaving())
            .cloned()
            .collect()
    }

    /// Makes the stand-ins. The offers must be from the image that this core has.
    pub fn expect(&self, offers: Vec<Offer>) {
        let image = self.core.borrow_image();
        let mut last_config: Option<(Uuid, Rc<TopicConfig>)> = None;
        for Offer { id, from, dir, bytes } in offers {
            let Some((topic, assigned)) = image.topic_by_id(id.topic).zip(image.partition(id)) else {
                continue;
            };
            last_config.take_if(|(last, _)| *last != id.topic);
            let (_, config) = last_config
                .get_or_insert_with(|| (id.topic, Rc::new(self.core.layers(&image).topic(&topic.configs))));
            let name = PartitionName { topic: topic.name.clone(), index: id.index };
            let partition = PartitionRef::new(id, name, config.clone(), assigned);
            partition.borrow_mut().dir = Some(dir);
            partition.borrow_mut().transit = Some(Transit::Arriving { from, bytes });
            // What this core rejected while it was not the owner may have been accepted since.
            self.rejected.borrow_mut().take_partition(id);
            let before = self.partitions.borrow_mut().insert(id, partition);
            debug_assert!(before.is_none(), "a partition arrives where it is not");
        }
    }

    /// Undoes [`Self::offer`] or [`Self::expect`], before the placement has changed. Returns a partition that stays.
    pub fn cancel_transit(self: &Rc<Self>, id: PartitionId) -> Option<PartitionRef> {
        let partition = self.get(id).ok()?;
        if partition.borrow().is_leaving() {
            partition.borrow_mut().transit = None;
            self.after_change(&partition);
            self.role_changes.push(partition.clone());
            return Some(partition);
        }
        self.partitions.borrow_mut().remove(&id);
        self.transition(&partition, LogState::Closed);
        None
    }

    /// Lets go of those of these leaving partitions that nothing on this core uses any more. Every request that was
    /// sent here for them must have been handled.
    pub fn depart(self: &Rc<Self>, leaving: impl Iterator<Item = PartitionId>) -> Vec<CarriedPartition> {
        let mut notifier = Notifier::new(self, usize::MAX);
        let mut carried = Vec::new();
        for id in leaving {
            if self.partitions.borrow().get(&id).is_some_and(is_unused)
                && let Some(partition) = self.partitions.borrow_mut().remove(&id)
            {
                carried.push(self.pack(&mut partition.borrow_mut(), &mut notifier));
            }
        }
        // Before the new core can answer a producer, which could then fetch from a watch that reports no more.
        notifier.send();
        self.count_partitions();
        carried
    }

    fn pack(&self, hosted: &mut HostedPartition, notifier: &mut Notifier<'_>) -> CarriedPartition {
        debug_assert!(hosted.is_leaving(), "only a partition that was offered departs");
        for (watcher, (read_id, _)) in hosted.watches.drain() {
            notifier.add(watcher, read_id, ReadResult::Outdated);
        }
        let unverified = hosted.appends.take_unverified();
        CarriedPartition {
            id: hosted.id,
            name: hosted.name.clone(),
            dir: hosted.dir.take(),
            state: std::mem::replace(&mut hosted.state, LogState::Removed),
            moving: hosted.moving.take(),
            has_put_off_flush: hosted.has_put_off_flush,
            rejected: self.rejected.borrow_mut().take_partition(hosted.id),
            delayed: hosted.delayed.carry(&self.core),
            unverified: unverified.map(|(batch, callback)| (batch, callback.carry(&self.core))).collect(),
        }
    }

    /// Gives a stand-in what it has waited for. Returns the state that is left over, which has the replica if the
    /// stand-in was taken out of service meanwhile. This core's image must be no older than the old core's was.
    pub fn arrive(self: &Rc<Self>, partition: &PartitionRef, carried: CarriedPartition) -> LogState {
        let CarriedPartition { mut state, moving, has_put_off_flush, rejected, delayed, unverified, .. } =
            carried;
        self.rejected.borrow_mut().absorb(rejected);
        self.count_partitions();
        let mut hosted = partition.borrow_mut();
        hosted.transit = None;
        if !matches!(hosted.state, LogState::Opening) {
            return state;
        }
        hosted.moving = moving;
        hosted.has_put_off_flush = has_put_off_flush;
        // Their verifications start again, and so after any marker that has been sent here meanwhile.
        for (batch, callback) in unverified.into_iter().rev() {
            let callback = callback.unpack(&self.rejected);
            hosted.appends.push_front(QueueEntry::produced(batch, AppendOrigin::Client, callback));
        }
        let first_deadline = hosted.delayed.unpack(delayed, &self.rejected);
        if let Ok(replica) = state.replica() {
            debug_assert!(replica.leader_epoch() <= hosted.leader_epoch, "a leader epoch never goes back");
            if replica.leader_epoch() != hosted.leader_epoch {
                replica.make_follower(hosted.leader_epoch);
            }
            replica.log.reconfigure(LogConfig::of(&hosted.config, self.core.runtime.random()));
        }
        let has_lost_timer = hosted.config.flush_ms.is_some();
        drop(hosted);
        let before = self.transition(partition, state);
        first_deadline.into_iter().for_each(|deadline| self.expire_by(deadline));
        if has_lost_timer {
            let (manager, partition) = (self.clone(), partition.clone());
            self.core.spawn(async move { manager.sync(&partition).await.unwrap_or(()) });
        }
        before
    }
}

/// Every task that works on a partition holds a reference to it. The ISR's timer may keep its own, to no effect.
fn is_unused(partition: &PartitionRef) -> bool {
    let hosted = partition.borrow();
    partition.holders() == 1 + usize::from(hosted.is_expiration_due) && !hosted.appends.is_busy()
}
