//! One command's changes to partitions, gathered so that each topic gets one record.

use std::collections::BTreeMap;

use tracing::warn;

use super::decision::Decision;
use super::election::{Draft, Loss, Unclean};
use super::policy::Policy;
use crate::config::BrokerConfig;
use crate::metadata::records::{PartitionState, PartitionsRecord};
use crate::metadata::{BrokerId, Image, Partition, PartitionId, Record, Replicas, Topic};
use crate::wire::Uuid;

pub(super) struct Changes {
    /// The image before any of these changes.
    image: Image,
    defaults: Policy,
    changed: BTreeMap<Uuid, BTreeMap<i32, Partition>>,
    /// For each kind of unclean election: how many partitions had one, and the name of the first.
    unclean: BTreeMap<Unclean, (usize, String)>,
}

impl Decision<'_> {
    /// Runs `change` and records the partitions that it changed. Its elections see the brokers and configs
    /// recorded so far.
    pub(super) fn change_partitions<T>(&mut self, change: impl FnOnce(&mut Changes, &Image) -> T) -> T {
        let image = self.image().clone();
        let defaults = Policy::of_cluster(self.config, &image);
        let mut changes = Changes { image, defaults, changed: BTreeMap::new(), unclean: BTreeMap::new() };
        let outcome = change(&mut changes, self.image());
        changes.warn_of_unclean_elections();
        self.memory.unclean_elections +=
            changes.unclean.values().map(|(count, _)| *count as u64).sum::<u64>();
        for (topic_id, changed) in changes.changed {
            let partitions =
                changed.into_iter().map(|(index, partition)| PartitionState { index, partition });
            self.record(Record::Partitions(PartitionsRecord { topic_id, partitions: partitions.collect() }));
        }
        outcome
    }
}

impl Changes {
    pub fn partition<'a>(&'a self, topic: &'a Topic, index: i32) -> Option<&'a Partition> {
        self.changed.get(&topic.id).and_then(|changed| changed.get(&index)).or_else(|| topic.partition(index))
    }

    pub fn policy(&self, topic: &Topic) -> Policy {
        self.defaults.for_topic(topic)
    }

    /// Returns whether the partition changed.
    pub fn edit(&mut self, topic: &Topic, index: i32, edit: impl FnOnce(&mut Draft<'_>)) -> bool {
        let Some(before) = self.partition(topic, index) else { return false };
        let mut draft = Draft::new(before, self.policy(topic), &self.image);
        edit(&mut draft);
        let Some((next, unclean)) = draft.finish() else { return false };
        self.changed.entry(topic.id).or_default().insert(index, next);
        if let Some(kind) = unclean {
            self.unclean.entry(kind).or_insert_with(|| (0, format!("{}-{index}", topic.name))).0 += 1;
        }
        true
    }

    /// Edits every partition for which `chosen` was true before these changes.
    pub fn edit_each(&mut self, chosen: impl Fn(&Partition) -> bool, edit: impl Fn(&mut Draft<'_>)) {
        for topic in self.image.clone().topics() {
            for (PartitionId { index, .. }, _) in topic.iter().filter(|(_, partition)| chosen(partition)) {
                self.edit(topic, index, &edit);
            }
        }
    }

    /// Takes a broker out of every ISR, and finds other leaders for what it led.
    pub fn withdraw(&mut self, id: BrokerId, loss: Loss) {
        self.edit_each(|partition| partition.replicas.contains(&id), |draft| draft.withdraw(id, loss));
    }

    /// Re-evaluates the partitions of a broker that has been unfenced: it may now be elected, and the bounds
    /// on its log ends no longer hold.
    pub fn welcome(&mut self, id: BrokerId) {
        self.edit_each(|partition| partition.replicas.contains(&id), |_| {});
    }

    pub fn elect_missing_leaders(&mut self) {
        self.edit_each(|partition| !partition.has_leader(), |_| {});
    }

    /// Re-evaluates the partitions whose election policy has changed since `before`, which must have the same
    /// topics.
    pub fn follow_policies(&mut self, config: &BrokerConfig, before: &Image) {
        let (old_defaults, image) = (Policy::of_cluster(config, before), self.image.clone());
        let suspects: Vec<_> = if old_defaults == self.defaults {
            image.topic_changes(before).filter_map(|it| it.before.zip(it.after)).collect()
        } else {
            before.topics().zip(image.topics()).collect()
        };
        for (old, topic) in suspects {
            let (old, new) = (old_defaults.for_topic(old), self.policy(topic));
            if old == new {
                continue;
            }
            for (PartitionId { index, .. }, _) in topic.iter() {
                self.edit(topic, index, |draft| {
                    if old.min_isr != new.min_isr {
                        forget_eligible(draft);
                    }
                });
            }
        }
    }

    fn warn_of_unclean_elections(&self) {
        for (kind, (count, first)) in &self.unclean {
            let outcome = match kind {
                Unclean::SoleReplica => {
                    "their only replica, after a crash or a lost disk; what it lost is gone"
                }
                Unclean::Fullest => "the fullest of their replicas; only what all of them lost is gone",
                Unclean::AnyReplica => "a replica that was not in sync; records may have been lost",
            };
            warn!("{count} partition(s), such as {first}, went to {outcome}");
        }
    }
}

/// Clears the ELR after a change of `min.insync.replicas`, since a replica is eligible only under the minimum
/// in force when it left the ISR. A partition with no leader keeps its ELR: it can commit nothing, and has no
/// other safe way to elect a leader.
fn forget_eligible(draft: &mut Draft<'_>) {
    if draft.next.has_leader() && draft.next.replicas.len() > 1 {
        draft.next.eligible = Replicas::default();
        // The leader must not shrink its ISR until it has heard of the new minimum.
        draft.end_epoch();
    }
}
