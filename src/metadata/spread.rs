//! How many replicas each broker has. Replay keeps the counts current, so that placing a new partition need
//! not walk all the others.

use imbl::OrdMap;

use super::{BrokerId, Partition};

/// A replica's place in its partition's list, once any reassignment is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    First,
    Second,
    Later,
    Leaving,
}

/// What replicas are counted by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub broker: BrokerId,
    pub rank: Rank,
    /// The broker that has the partition's first replica.
    pub first: BrokerId,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReplicaDistribution {
    partitions: usize,
    /// Keys with a count of zero are removed.
    replicas: OrdMap<Share, i32>,
}

impl ReplicaDistribution {
    pub fn of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Self {
        let mut spread = Self::default();
        partitions.into_iter().for_each(|partition| spread.add(partition));
        spread
    }

    pub fn partitions(&self) -> usize {
        self.partitions
    }

    pub fn shares(&self) -> impl Iterator<Item = (Share, i32)> {
        self.replicas.iter().map(|(&share, &count)| (share, count))
    }

    pub fn has_replicas_on(&self, broker: BrokerId) -> bool {
        let least = Share { broker, rank: Rank::First, first: BrokerId::MIN };
        self.replicas.range(least..).next().is_some_and(|(share, _)| share.broker == broker)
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
        let ranks = [Rank::First, Rank::Second].into_iter().chain(std::iter::repeat(Rank::Later));
        let leaving = partition.removing.iter().map(|broker| (broker, Rank::Leaving));
        for (&broker, rank) in staying.iter().zip(ranks).chain(leaving) {
            let share = Share { broker, rank, first: staying.first().copied().unwrap_or(broker) };
            let count = self.replicas.entry(share).or_default();
            *count += change;
            if *count == 0 {
                self.replicas.remove(&share);
            }
        }
    }
}
