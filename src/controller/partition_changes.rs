//! One command's changes to partitions, gathered so that each topic gets one record.

use std::collections::BTreeMap;

use tracing::warn;

use super::decision::Decision;
use super::partition_change_builder::{DataLoss, PartitionChangeBuilder, UncleanElection};
use super::policy::ElectionPolicy;
use crate::config::BrokerConfig;
use crate::metadata::records::{PartitionState, PartitionsRecord};
use crate::metadata::{BrokerId, Image, Partition, PartitionId, Record, Replicas, Topic};
use crate::wire::Uuid;

pub(super) struct PartitionChanges {
    /// The image before any of these changes.
    image: Image,
    defaults: ElectionPolicy,
    changed: BTreeMap<Uuid, BTreeMap<i32, Partition>>,
    /// For each kind of unclean election: how many partitions had one, and the name of the first.
    unclean: BTreeMap<UncleanElection, (usize, String)>,
}

impl Decision<'_> {
    /// Runs `change` and records the partitions that it changed. Its elections see the brokers and configs
    /// recorded so far.
    pub(super) fn change_partitions<T>(
        &mut self,
        change: impl FnOnce(&mut PartitionChanges, &Image) -> T,
    ) -> T {
        let image = self.image().clone();
        let defaults = ElectionPolicy::of_cluster(self.config, &image);
        let mut changes =
            PartitionChanges { image, defaults, changed: BTreeMap::new(), unclean: BTreeMap::new() };
        let outcome = change(&mut changes, self.image());
        changes.warn_of_unclean_elections();
        self.soft_state.unclean_elections +=
            changes.unclean.values().map(|(count, _)| *count as u64).sum::<u64>();
        for (topic_id, changed) in changes.changed {
            let partitions =
                changed.into_iter().map(|(index, partition)| PartitionState { index, partition });
            self.record(Record::Partitions(PartitionsRecord { topic_id, partitions: partitions.collect() }));
        }
        outcome
    }
}

impl PartitionChanges {
    pub fn partition<'a>(&'a self, topic: &'a Topic, index: i32) -> Option<&'a Partition> {
        self.changed.get(&topic.id).and_then(|changed| changed.get(&index)).or_else(|| topic.partition(index))
    }

    pub fn policy(&self, topic: &Topic) -> ElectionPolicy {
        self.defaults.for_topic(topic)
    }

    /// Returns whether the partition changed.
    pub fn edit(
        &mut self,
        topic: &Topic,
        index: i32,
        edit: impl FnOnce(&mut PartitionChangeBuilder<'_>),
    ) -> bool {
        let Some(before) = self.partition(topic, index) else { return false };
        let mut builder = PartitionChangeBuilder::new(before, self.policy(topic), &self.image);
        edit(&mut builder);
        let Some((next, unclean)) = builder.build() else { return false };
        debug_assert_valid_change(before, &next);
        self.changed.entry(topic.id).or_default().insert(index, next);
        if let Some(kind) = unclean {
            self.unclean.entry(kind).or_insert_with(|| (0, format!("{}-{index}", topic.name))).0 += 1;
        }
        true
    }

    /// Edits every partition for which `chosen` was true before these changes.
    pub fn edit_each(
        &mut self,
        chosen: impl Fn(&Partition) -> bool,
        edit: impl Fn(&mut PartitionChangeBuilder<'_>),
    ) {
        for topic in self.image.clone().topics() {
            for (PartitionId { index, .. }, _) in topic.iter().filter(|(_, partition)| chosen(partition)) {
                self.edit(topic, index, &edit);
            }
        }
    }

    /// Takes a broker out of every ISR, and finds other leaders for what it led.
    pub fn remove_from_isr(&mut self, id: BrokerId, loss: DataLoss) {
        self.edit_each(
            |partition| partition.replicas.contains(&id),
            |builder| builder.remove_from_isr(id, loss),
        );
    }

    /// Re-evaluates the partitions of a broker that has been unfenced: it may now be elected, and the bounds
    /// on its log ends no longer hold.
    pub fn handle_unfenced(&mut self, id: BrokerId) {
        self.edit_each(|partition| partition.replicas.contains(&id), |_| {});
    }

    pub fn elect_missing_leaders(&mut self) {
        self.edit_each(|partition| !partition.has_leader(), |_| {});
    }

    /// Re-evaluates the partitions whose election policy has changed since `before`, which must have the same
    /// topics.
    pub fn apply_policy_changes(&mut self, config: &BrokerConfig, before: &Image) {
        let old_defaults = ElectionPolicy::of_cluster(config, before);
        let image = self.image.clone();
        let candidates: Vec<_> = if old_defaults == self.defaults {
            image.topic_changes(before).filter_map(|change| change.before.zip(change.after)).collect()
        } else {
            before.topics().zip(image.topics()).collect()
        };
        for (old, topic) in candidates {
            let old = old_defaults.for_topic(old);
            let new = self.policy(topic);
            if old == new {
                continue;
            }
            for (PartitionId { index, .. }, _) in topic.iter() {
                self.edit(topic, index, |builder| {
                    if old.min_isr != new.min_isr {
                        clear_elr(builder);
                    }
                });
            }
        }
    }

    fn warn_of_unclean_elections(&self) {
        for (kind, (count, first)) in &self.unclean {
            let outcome = match kind {
                UncleanElection::SoleReplica => {
                    "their only replica, after a crash or a lost disk; what it lost is gone"
                }
                UncleanElection::MostComplete => {
                    "the fullest of their replicas; only what all of them lost is gone"
                }
                UncleanElection::AnyReplica => "a replica that was not in sync; records may have been lost",
            };
            warn!("{count} partition(s), such as {first}, went to {outcome}");
        }
    }
}

/// Clears the ELR after a change of `min.insync.replicas`, since a replica is eligible only under the minimum
/// in force when it left the ISR. A partition with no leader keeps its ELR: it can commit nothing, and has no
/// other safe way to elect a leader.
fn clear_elr(builder: &mut PartitionChangeBuilder<'_>) {
    if builder.next.has_leader() && builder.next.replicas.len() > 1 {
        builder.next.eligible = Replicas::default();
        // The leader must not shrink its ISR until it has heard of the new minimum.
        builder.bump_partition_epoch();
    }
}

/// `before` comes from the log on disk, so its lists are not assumed to be consistent, only to stay so.
fn debug_assert_valid_change(before: &Partition, next: &Partition) {
    debug_assert!(next.is_consistent() || !before.is_consistent(), "{before:?} became {next:?}");
    debug_assert_eq!(
        next.partition_epoch,
        before.partition_epoch.saturating_add(1),
        "each change bumps the partition epoch"
    );
    debug_assert!(
        next.leader_epoch >= before.leader_epoch.saturating_add((next.leader != before.leader).into()),
        "the leader epoch never falls, and rises with a new leader"
    );
}
