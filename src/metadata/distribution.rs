//! How many replicas each broker has. Replay keeps the counts current, so that placing a new partition need
//! not walk all the others.

use imbl::OrdMap;

use super::{BrokerId, Partition};

/// A replica's place in its partition's list, once any reassignment is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplicaRank {
    First,
    Second,
    Later,
    Removing,
}

/// What replicas are counted by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DistributionKey {
    pub broker: BrokerId,
    pub rank: ReplicaRank,
    /// The broker that has the partition's first replica.
    pub first: BrokerId,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReplicaDistribution {
    partitions: usize,
    /// Keys with a count of zero are removed.
    replicas: OrdMap<DistributionKey, i32>,
}

impl ReplicaDistribution {
    pub fn of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Self {
        let mut distribution = Self::default();
        partitions.into_iter().for_each(|partition| distribution.add(partition));
        distribution
    }

    pub fn partitions(&self) -> usize {
        self.partitions
    }

    pub fn counts(&self) -> impl Iterator<Item = (DistributionKey, i32)> {
        self.replicas.iter().map(|(&key, &count)| (key, count))
    }

    pub fn has_replicas_on(&self, broker: BrokerId) -> bool {
        let least = DistributionKey { broker, rank: ReplicaRank::First, first: BrokerId::MIN };
        self.replicas.range(least..).next().is_some_and(|(key, _)| key.broker == broker)
    }

    pub(super) fn add(&mut self, partition: &Partition) {
        self.partitions += 1;
        self.count(partition, 1);
    }

    pub(super) fn remove(&mut self, partition: &Partition) {
        self.partitions -= 1;
        self.count(partition, -1);
    }

    pub(super) fn replace(&mut self, old: &Partition, new: &Partition) {
        if (&old.replicas, &old.removing) != (&new.replicas, &new.removing) {
            self.count(old, -1);
            self.count(new, 1);
        }
    }

    fn count(&mut self, partition: &Partition, change: i32) {
        let staying = partition.replicas.without(&partition.removing);
        let ranks = [ReplicaRank::First, ReplicaRank::Second]
            .into_iter()
            .chain(std::iter::repeat(ReplicaRank::Later));
        let removing = partition.removing.iter().map(|broker| (broker, ReplicaRank::Removing));
        for (&broker, rank) in staying.iter().zip(ranks).chain(removing) {
            let key = DistributionKey { broker, rank, first: staying.first().copied().unwrap_or(broker) };
            let count = self.replicas.entry(key).or_default();
            *count += change;
            debug_assert!(*count >= 0, "a replica was removed that had not been counted");
            if *count == 0 {
                self.replicas.remove(&key);
            }
        }
    }
}
