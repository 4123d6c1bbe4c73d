//! Places new partitions on brokers, balancing each topic first and then the whole cluster.
//!
//! Brokers are referred to by their position in the order of ids. A partition's first replica counts as its
//! leader, since it is the preferred leader.
//!
//! Kafka's counterpart is `StripedReplicaPlacer`, which does not look at existing partitions.

use rustc_hash::FxHashMap;

use crate::config::is_broker_cordoned;
use crate::metadata::{
    BrokerId, DistributionKey, Image, Partition, ReplicaDistribution, ReplicaRank, Replicas,
};

pub(super) struct ReplicaPlacer {
    brokers: Vec<CandidateBroker>,
    cluster: ReplicaCounts,
}

struct CandidateBroker {
    id: BrokerId,
    /// The position of the first broker in the same rack. Brokers with no rack count as one rack.
    rack: usize,
    is_usable: bool,
    is_cordoned: bool,
}

/// Counts of partitions, for one topic or for the cluster.
struct ReplicaCounts {
    leads: Vec<i32>,
    holds: Vec<i32>,
    /// By leader and follower.
    pairs: FxHashMap<(usize, usize), i32>,
    /// By leader and the follower that would take over from it.
    successors: FxHashMap<(usize, usize), i32>,
}

impl ReplicaPlacer {
    pub fn new(image: &Image) -> Self {
        let brokers: Vec<_> = (image.brokers())
            .map(|broker| CandidateBroker {
                id: broker.id,
                rack: image.brokers().take_while(|other| other.rack != broker.rack).count(),
                is_usable: broker.is_usable(),
                is_cordoned: is_broker_cordoned(image.broker_configs(Some(broker.id))),
            })
            .collect();
        Self { cluster: ReplicaCounts::of(image.distribution(), &brokers), brokers }
    }

    /// The replicas of `count` more partitions for a topic. `None` if no broker can lead.
    pub fn place(&mut self, existing: &[Partition], count: usize, factor: usize) -> Option<Vec<Replicas>> {
        let mut topic = ReplicaCounts::of(&ReplicaDistribution::of(existing), &self.brokers);
        // Leaders go first, so that followers can fill in around all of them.
        let mut rows: Vec<_> =
            (0..count).map(|_| self.choose_leader(&mut topic).map(|at| vec![at])).collect::<Option<_>>()?;
        for row in &mut rows {
            (1..factor).for_each(|_| self.add_follower(row, &mut topic));
        }
        // The last partitions had the fewest brokers to choose from. A second pass lets earlier ones make up
        // for that.
        for row in &mut rows {
            for _ in 1..factor {
                let follower = row.remove(1);
                self.count_follower(&mut topic, row[0], follower, -1);
                self.add_follower(row, &mut topic);
            }
            self.choose_successor(row, &mut topic);
            debug_assert_eq!(row.len(), factor, "a partition is placed with the wrong number of replicas");
        }
        Some(rows.iter().map(|row| row.iter().map(|&at| self.brokers[at].id).collect()).collect())
    }

    fn choose_leader(&mut self, topic: &mut ReplicaCounts) -> Option<usize> {
        let usable = (0..self.brokers.len()).filter(|&at| self.brokers[at].is_usable);
        let leader = usable.min_by_key(|&at| {
            (self.brokers[at].is_cordoned, topic.leads[at], self.cluster.leads[at], self.cluster.holds[at])
        })?;
        [topic, &mut self.cluster].into_iter().for_each(|load| load.count_leader(leader, 1));
        Some(leader)
    }

    /// A different rack matters more than a broker that is up, because a placement outlasts an outage.
    fn add_follower(&mut self, row: &mut Vec<usize>, topic: &mut ReplicaCounts) {
        let cost = |&at: &usize| {
            let CandidateBroker { rack, is_usable, is_cordoned, .. } = self.brokers[at];
            let rack_mates = row.iter().filter(|&&other| self.brokers[other].rack == rack).count();
            let load_on =
                |load: &ReplicaCounts| (load.holds[at], load.pairs.get(&(row[0], at)).copied().unwrap_or(0));
            let places_after_leader = (at + self.brokers.len() - row[0]) % self.brokers.len();
            (is_cordoned, rack_mates, !is_usable, load_on(topic), load_on(&self.cluster), places_after_leader)
        };
        if let Some(follower) = (0..self.brokers.len()).filter(|at| !row.contains(at)).min_by_key(cost) {
            self.count_follower(topic, row[0], follower, 1);
            row.push(follower);
        }
    }

    fn count_follower(&mut self, topic: &mut ReplicaCounts, leader: usize, follower: usize, change: i32) {
        [topic, &mut self.cluster].into_iter().for_each(|load| load.count_follower(leader, follower, change));
    }

    /// Varies the second replica, so that a dead broker's leaderships are shared among all the others.
    fn choose_successor(&mut self, row: &mut [usize], topic: &mut ReplicaCounts) {
        let [leader, ref mut followers @ ..] = *row else { return };
        let inherits = |load: &ReplicaCounts, at| load.successors.get(&(leader, at)).copied().unwrap_or(0);
        followers.sort_by_key(|&at| (inherits(topic, at), inherits(&self.cluster, at)));
        if let Some(&successor) = followers.first() {
            [topic, &mut self.cluster]
                .into_iter()
                .for_each(|load| load.count_successor(leader, successor, 1));
        }
    }
}

impl ReplicaCounts {
    fn of(distribution: &ReplicaDistribution, brokers: &[CandidateBroker]) -> Self {
        let leads = vec![0; brokers.len()];
        let holds = vec![0; brokers.len()];
        let mut load = Self { leads, holds, pairs: FxHashMap::default(), successors: FxHashMap::default() };
        let position = |id| brokers.binary_search_by_key(&id, |broker| broker.id).ok();
        for (DistributionKey { broker, rank, first }, count) in
            distribution.counts().filter(|(key, _)| key.rank != ReplicaRank::Removing)
        {
            let Some(at) = position(broker) else { continue };
            match position(first) {
                _ if rank == ReplicaRank::First => load.count_leader(at, count),
                Some(leader) if rank == ReplicaRank::Second => {
                    load.count_follower(leader, at, count);
                    load.count_successor(leader, at, count);
                }
                Some(leader) => load.count_follower(leader, at, count),
                None => load.holds[at] += count,
            }
        }
        load
    }

    fn count_leader(&mut self, leader: usize, change: i32) {
        self.leads[leader] += change;
        self.holds[leader] += change;
    }

    fn count_follower(&mut self, leader: usize, follower: usize, change: i32) {
        self.holds[follower] += change;
        *self.pairs.entry((leader, follower)).or_default() += change;
    }

    fn count_successor(&mut self, leader: usize, successor: usize, change: i32) {
        *self.successors.entry((leader, successor)).or_default() += change;
    }
}
