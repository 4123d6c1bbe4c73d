//! Places new partitions on brokers, balancing each topic first and then the whole cluster.
//!
//! Brokers are referred to by their position in the order of ids. A partition's first replica counts as its
//! leader, since it is the preferred leader.
//!
//! Kafka's counterpart is `StripedReplicaPlacer`, which does not look at existing partitions.

use rustc_hash::FxHashMap;

use crate::config::is_broker_cordoned;
use crate::metadata::{BrokerId, Image, Partition, Rank, ReplicaDistribution, Replicas, Share};

pub(super) struct Spreader {
    seats: Vec<Seat>,
    cluster: Load,
}

struct Seat {
    id: BrokerId,
    /// The position of the first broker in the same rack. Brokers with no rack count as one rack.
    rack: usize,
    is_usable: bool,
    is_cordoned: bool,
}

/// Counts of partitions, for one topic or for the cluster.
struct Load {
    leads: Vec<i32>,
    holds: Vec<i32>,
    /// By leader and follower.
    pairs: FxHashMap<(usize, usize), i32>,
    /// By leader and the follower that would take over from it.
    heirs: FxHashMap<(usize, usize), i32>,
}

impl Spreader {
    pub fn new(image: &Image) -> Self {
        let seats: Vec<_> = (image.brokers())
            .map(|broker| Seat {
                id: broker.id,
                rack: image.brokers().take_while(|other| other.rack != broker.rack).count(),
                is_usable: broker.is_usable(),
                is_cordoned: is_broker_cordoned(image.broker_configs(Some(broker.id))),
            })
            .collect();
        Self { cluster: Load::of(image.distribution(), &seats), seats }
    }

    /// The replicas of `count` more partitions for a topic. `None` if no broker can lead.
    pub fn spread(&mut self, existing: &[Partition], count: usize, factor: usize) -> Option<Vec<Replicas>> {
        let mut topic = Load::of(&ReplicaDistribution::of(existing), &self.seats);
        // Leaders go first, so that followers can fill in around all of them.
        let mut rows: Vec<_> =
            (0..count).map(|_| self.lead(&mut topic).map(|at| vec![at])).collect::<Option<_>>()?;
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
            self.choose_heir(row, &mut topic);
        }
        Some(rows.iter().map(|row| row.iter().map(|&at| self.seats[at].id).collect()).collect())
    }

    fn lead(&mut self, topic: &mut Load) -> Option<usize> {
        let usable = (0..self.seats.len()).filter(|&at| self.seats[at].is_usable);
        let leader = usable.min_by_key(|&at| {
            (self.seats[at].is_cordoned, topic.leads[at], self.cluster.leads[at], self.cluster.holds[at])
        })?;
        [topic, &mut self.cluster].into_iter().for_each(|load| load.count_leader(leader, 1));
        Some(leader)
    }

    /// A different rack matters more than a broker that is up, because a placement outlasts an outage.
    fn add_follower(&mut self, row: &mut Vec<usize>, topic: &mut Load) {
        let cost = |&at: &usize| {
            let Seat { rack, is_usable, is_cordoned, .. } = self.seats[at];
            let rack_mates = row.iter().filter(|&&other| self.seats[other].rack == rack).count();
            let burden = |load: &Load| (load.holds[at], load.pairs.get(&(row[0], at)).copied().unwrap_or(0));
            let places_after_leader = (at + self.seats.len() - row[0]) % self.seats.len();
            (is_cordoned, rack_mates, !is_usable, burden(topic), burden(&self.cluster), places_after_leader)
        };
        if let Some(follower) = (0..self.seats.len()).filter(|at| !row.contains(at)).min_by_key(cost) {
            self.count_follower(topic, row[0], follower, 1);
            row.push(follower);
        }
    }

    fn count_follower(&mut self, topic: &mut Load, leader: usize, follower: usize, change: i32) {
        [topic, &mut self.cluster].into_iter().for_each(|load| load.count_follower(leader, follower, change));
    }

    /// Varies the second replica, so that a dead broker's leaderships are shared among all the others.
    fn choose_heir(&mut self, row: &mut [usize], topic: &mut Load) {
        let [leader, ref mut followers @ ..] = *row else { return };
        let inherits = |load: &Load, at| load.heirs.get(&(leader, at)).copied().unwrap_or(0);
        followers.sort_by_key(|&at| (inherits(topic, at), inherits(&self.cluster, at)));
        if let Some(&heir) = followers.first() {
            [topic, &mut self.cluster].into_iter().for_each(|load| load.count_heir(leader, heir, 1));
        }
    }
}

impl Load {
    fn of(spread: &ReplicaDistribution, seats: &[Seat]) -> Self {
        let (leads, holds) = (vec![0; seats.len()], vec![0; seats.len()]);
        let mut load = Self { leads, holds, pairs: FxHashMap::default(), heirs: FxHashMap::default() };
        let seat = |id| seats.binary_search_by_key(&id, |seat| seat.id).ok();
        for (Share { broker, rank, first }, count) in
            spread.shares().filter(|(it, _)| it.rank != Rank::Leaving)
        {
            let Some(at) = seat(broker) else { continue };
            match seat(first) {
                _ if rank == Rank::First => load.count_leader(at, count),
                Some(leader) if rank == Rank::Second => {
                    load.count_follower(leader, at, count);
                    load.count_heir(leader, at, count);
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

    fn count_heir(&mut self, leader: usize, heir: usize, change: i32) {
        *self.heirs.entry((leader, heir)).or_default() += change;
    }
}
