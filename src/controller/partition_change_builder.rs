//! Works out what follows from a change to one partition: its leader, its eligible leader replicas (ELR), and
//! its epochs.
//!
//! Kafka's counterpart is `PartitionChangeBuilder`. ELR and unclean recovery are from KIP-966.

use super::log_ends::LogComparison;
use super::policy::ElectionPolicy;
use crate::metadata::{BrokerId, Image, NO_LEADER, Partition, ReplicaEnd, Replicas};

/// What a replica that leaves the ISR may have lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DataLoss {
    Nothing,
    /// Whatever was not synced.
    Tail,
    Everything,
}

/// An election of a replica that is not known to hold every committed record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum UncleanElection {
    SoleReplica,
    /// No other replica holds a committed record that it lacks.
    MostComplete,
    AnyReplica,
}

/// Builds a partition's next state. Callers edit `next`, and [`Self::build`] derives the rest.
pub(super) struct PartitionChangeBuilder<'a> {
    pub next: Partition,
    pub policy: ElectionPolicy,
    before: &'a Partition,
    image: &'a Image,
    /// An operator has asked for an unclean election, which waits for nothing.
    is_forced: bool,
    unclean: Option<UncleanElection>,
    bumps_partition_epoch: bool,
    bumps_leader_epoch: bool,
}

impl<'a> PartitionChangeBuilder<'a> {
    pub fn new(before: &'a Partition, policy: ElectionPolicy, image: &'a Image) -> Self {
        let last_leader = before.has_leader().then_some(before.leader).or(before.last_leader);
        let next = Partition { last_leader, ..before.clone() };
        Self {
            next,
            policy,
            before,
            image,
            is_forced: false,
            unclean: None,
            bumps_partition_epoch: false,
            bumps_leader_epoch: false,
        }
    }

    /// Replicas that leave the ISR join the ELR. [`Self::build`] clears the ELR if the ISR is still large
    /// enough to commit records.
    pub fn set_isr(&mut self, isr: Replicas) {
        self.next.eligible = self.next.eligible.with(&self.next.isr).without(&isr);
        self.next.isr = isr;
    }

    pub fn remove_from_isr(&mut self, id: BrokerId, loss: DataLoss) {
        self.set_isr(self.next.isr.without(&[id]));
        if loss >= DataLoss::Tail {
            self.next.eligible = self.next.eligible.without(&[id]);
        }
        if loss == DataLoss::Everything {
            self.next.last_leader.take_if(|last| *last == id);
            // The replica's own report of its log end is now out of date. An upper bound still holds.
            self.next.log_ends.retain(|known| known.broker != id || known.is_absent);
        }
    }

    /// Removes brokers from the replicas, and from every other list.
    pub fn remove_replicas(&mut self, ids: &[BrokerId]) {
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

    pub fn has_eligible_candidate(&self) -> bool {
        self.candidates().any(|id| self.next.eligible.contains(&id))
    }

    pub fn elect_uncleanly(&mut self) {
        self.is_forced = true;
    }

    /// Bumps the partition epoch even if nothing else changes, which fences AlterPartition requests made
    /// before now.
    pub fn bump_partition_epoch(&mut self) {
        self.bumps_partition_epoch = true;
    }

    /// Bumps the leader epoch, which makes the leader forget its followers' positions.
    pub fn bump_leader_epoch(&mut self) {
        self.bumps_leader_epoch = true;
    }

    /// The next state, unless it is the same as the last.
    pub fn build(mut self) -> Option<(Partition, Option<UncleanElection>)> {
        self.elect();
        if self.can_finish_reassignment() {
            self.remove_replicas(&self.next.removing.clone());
            self.next.adding = Replicas::default();
            self.elect();
        }
        self.list_log_ends();
        let Self { mut next, before, policy, unclean, bumps_partition_epoch, bumps_leader_epoch, .. } = self;
        if next.isr.len() >= policy.min_isr.min(next.replicas.len()) {
            next.eligible = Replicas::default();
        }
        if next.has_leader() {
            (next.last_leader, next.awaited_disk) = Default::default();
        }
        // A new leader epoch also keeps a removed replica from fetching.
        let lost_a_replica = before.replicas.iter().any(|id| !next.replicas.contains(id));
        if next.leader != before.leader || unclean.is_some() || lost_a_replica || bumps_leader_epoch {
            next.leader_epoch = next.leader_epoch.saturating_add(1);
        }
        (bumps_partition_epoch || next != *before)
            .then(|| (Partition { partition_epoch: next.partition_epoch.saturating_add(1), ..next }, unclean))
    }

    fn elect(&mut self) {
        if self.next.isr.contains(&self.next.leader) {
            return;
        }
        if self.next.isr.is_empty() {
            self.list_log_ends();
            self.elect_outside_isr();
        }
        let in_sync = self.next.replicas.iter().find(|id| self.next.isr.contains(id));
        self.next.leader = in_sync.copied().unwrap_or(NO_LEADER);
    }

    /// Restarts an empty ISR with the best replica that the policy allows.
    fn elect_outside_isr(&mut self) {
        if let Some(id) = self.complete_replica() {
            self.set_isr([id].into());
        } else if let Some((id, kind)) = self.unclean_choice() {
            self.next.isr = [id].into();
            self.next.eligible = Replicas::default();
            self.next.is_recovering = true;
            self.unclean = Some(kind);
            // Whatever absent replicas hold beyond the new leader's log is given up, and must not be waited
            // for again.
            self.next.log_ends.retain(|_| kind != UncleanElection::AnyReplica);
        }
    }

    /// A replica that is known to hold every committed record: it is in the ELR, or its log covers that of
    /// one that is.
    fn complete_replica(&self) -> Option<BrokerId> {
        let eligible = &self.next.eligible;
        let logs = LogComparison::of(&self.next);
        let is_complete =
            |&best: &_| logs.is_intact(best) && eligible.iter().any(|&id| logs.covers(best, id));
        self.candidates()
            .find(|id| eligible.contains(id))
            .or_else(|| logs.most_complete().filter(is_complete))
    }

    fn unclean_choice(&self) -> Option<(BrokerId, UncleanElection)> {
        if self.next.awaits_disk() && !(self.is_forced || self.policy.allows_unclean) {
            return None;
        }
        if self.next.replicas.len() == 1 {
            return self.candidates().next().map(|id| (id, UncleanElection::SoleReplica));
        }
        let logs = LogComparison::of(&self.next);
        let covers_all = |&best: &BrokerId| self.next.replicas.iter().all(|&id| logs.covers(best, id));
        #[cfg(test)]
        let covers_all =
            |best: &_| covers_all(best) || crate::runtime::sim::Sabotage::IgnoreSilentReplicas.is_active();
        if let Some(best) = logs.most_complete().filter(covers_all) {
            return Some((best, UncleanElection::MostComplete));
        }
        let broker = |id| self.image.broker(id);
        let will_report = |id| broker(id).is_some_and(|broker| broker.reports_log_ends);
        let is_due = self.is_forced
            || (self.policy.allows_unclean && !self.next.unreported_replicas().any(will_report));
        let risk = |&id: &BrokerId| {
            (self.next.last_leader != Some(id), broker(id).is_some_and(|broker| broker.has_lost_disks))
        };
        let best = logs.most_complete().or_else(|| self.candidates().min_by_key(risk));
        best.filter(|_| is_due).map(|id| (id, UncleanElection::AnyReplica))
    }

    /// Keeps the log ends that are still valid, and asks for those that an election would need.
    fn list_log_ends(&mut self) {
        let listed =
            self.next.replicas.iter().filter_map(|&id| {
                let is_absent = !self.is_present(id);
                let known = self.next.log_end_of(id);
                // A replica's own report becomes an upper bound when it goes absent. An upper bound is
                // dropped when the replica returns, so that it reports again.
                let end =
                    known.filter(|known| is_absent || !known.is_absent).and_then(|known| known.end.clone());
                (self.next.replicas.len() > 1 && (is_absent || self.next.isr.is_empty()))
                    .then_some(ReplicaEnd { broker: id, is_absent, end })
            });
        self.next.log_ends = listed.collect();
    }

    fn is_present(&self, id: BrokerId) -> bool {
        self.image.is_usable(id) && !self.next.offline.contains(&id)
    }

    fn candidates(&self) -> impl Iterator<Item = BrokerId> {
        self.next.replicas.iter().copied().filter(|&id| self.is_present(id))
    }

    /// The adding replicas must be in the ISR. If the replication factor falls, all the target replicas must.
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
