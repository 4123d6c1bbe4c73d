//! What follows from any change to one partition: who leads it, who stays eligible, and its epochs.

use super::policy::Policy;
use crate::metadata::{BrokerId, Image, NO_LEADER, Partition, Replicas};

/// What a replica that leaves may have lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Nothing,
    /// Whatever was not synced.
    Tail,
    Everything,
}

/// An election of a replica that is not known to hold every committed record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unclean {
    LastLeader,
    AnyReplica,
}

/// A partition on its way to its next state.
pub(super) struct Draft<'a> {
    pub next: Partition,
    pub policy: Policy,
    before: &'a Partition,
    image: &'a Image,
    emptied: Option<BrokerId>,
    unclean: Option<Unclean>,
    ends_epoch: bool,
}

impl<'a> Draft<'a> {
    pub fn new(before: &'a Partition, policy: Policy, image: &'a Image) -> Self {
        let last_leader = before.has_leader().then_some(before.leader).or(before.last_leader);
        let next = Partition { last_leader, ..before.clone() };
        Self { next, policy, before, image, emptied: None, unclean: None, ends_epoch: false }
    }

    /// Those who leave are eligible, unless it turns out that records can be committed without them.
    pub fn set_isr(&mut self, isr: Replicas) {
        self.next.eligible = self.next.eligible.with(&self.next.isr).without(&isr);
        self.next.isr = isr;
    }

    pub fn withdraw(&mut self, id: BrokerId, loss: Loss) {
        self.set_isr(self.next.isr.without(&[id]));
        if loss >= Loss::Tail {
            self.next.eligible = self.next.eligible.without(&[id]);
        }
        if loss == Loss::Everything {
            self.next.last_leader.take_if(|last| *last == id);
            self.emptied = Some(id);
        }
    }

    /// Takes brokers off the partition altogether.
    pub fn remove(&mut self, ids: &[BrokerId]) {
        let Partition { replicas, isr, eligible, adding, removing, offline, .. } = &mut self.next;
        for list in [replicas, isr, eligible, adding, removing, offline] {
            *list = list.without(ids);
        }
        self.next.last_leader.take_if(|last| ids.contains(last));
    }

    pub fn elect_preferred(&mut self) {
        if let Some(&preferred) = self.next.replicas.first().filter(|id| self.next.isr.contains(id)) {
            self.next.leader = preferred;
        }
    }

    /// Raises the partition epoch even if nothing else changes, which voids proposals made before now.
    pub fn end_epoch(&mut self) {
        self.ends_epoch = true;
    }

    /// The next state, unless it is the same as the last.
    pub fn finish(mut self) -> Option<(Partition, Option<Unclean>)> {
        self.elect();
        if self.can_finish_reassignment() {
            self.remove(&self.next.removing.clone());
            self.next.adding = Replicas::default();
            self.elect();
        }
        let Self { mut next, before, policy, unclean, ends_epoch, .. } = self;
        if next.isr.len() >= policy.min_isr.min(next.replicas.len()) {
            next.eligible = Replicas::default();
        }
        if next.has_leader() {
            next.last_leader = None;
        }
        // A new epoch is also how a replica that was taken away is kept from fetching.
        let lost_a_replica = before.replicas.iter().any(|id| !next.replicas.contains(id));
        if next.leader != before.leader || unclean.is_some() || lost_a_replica {
            next.leader_epoch = next.leader_epoch.saturating_add(1);
        }
        (ends_epoch || next != *before)
            .then(|| (Partition { partition_epoch: next.partition_epoch.saturating_add(1), ..next }, unclean))
    }

    fn elect(&mut self) {
        if self.next.isr.contains(&self.next.leader) {
            return;
        }
        if self.next.isr.is_empty() {
            self.revive();
        }
        let in_sync = self.next.replicas.iter().find(|id| self.next.isr.contains(id));
        self.next.leader = in_sync.copied().unwrap_or(NO_LEADER);
    }

    /// Starts an empty ISR again, with the best replica that may be had.
    fn revive(&mut self) {
        let eligible = self.candidates().find(|id| self.next.eligible.contains(id));
        if let Some(id) = eligible {
            self.set_isr([id].into());
        } else if let Some((id, kind)) = self.unclean_choice() {
            self.next.isr = [id].into();
            self.next.eligible = Replicas::default();
            self.next.is_recovering = true;
            self.unclean = Some(kind);
        }
    }

    fn unclean_choice(&self) -> Option<(BrokerId, Unclean)> {
        let led_last = |id| self.next.last_leader == Some(id) || self.next.replicas.len() == 1;
        let is_empty =
            |id| self.emptied == Some(id) || self.image.broker(id).is_some_and(|it| it.has_lost_disks);
        let best = self.candidates().min_by_key(|&id| (!led_last(id), is_empty(id)))?;
        if led_last(best) && self.next.eligible.is_empty() {
            return Some((best, Unclean::LastLeader));
        }
        self.policy.allows_unclean.then_some((best, Unclean::AnyReplica))
    }

    fn candidates(&self) -> impl Iterator<Item = BrokerId> {
        let can_lead = |id: &BrokerId| self.image.is_usable(*id) && !self.next.offline.contains(id);
        self.next.replicas.iter().copied().filter(can_lead)
    }

    /// The new replicas must be in sync. If there will be fewer replicas than before, all of them must.
    fn can_finish_reassignment(&self) -> bool {
        let Partition { replicas, isr, adding, removing, .. } = &self.next;
        if !self.next.is_reassigning() {
            return false;
        }
        let target = replicas.without(removing);
        let needed = if adding.len() < removing.len() { &target } else { adding };
        needed.iter().all(|id| isr.contains(id))
    }
}
