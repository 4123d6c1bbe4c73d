//! Evens out the members' numbers of partitions, and moves as few as it can.
//!
//! Members keep what they had. What is left goes to the least loaded subscribers. Then partitions move
//! from the most loaded to the least, until no member has two more than another that could take one.
//!
//! Kafka's counterpart is `UniformAssignor`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::SubscribedTopic;
use crate::metadata::PartitionId;

/// One round is enough if all members subscribe alike. A long chain of overlapping subscriptions passes load
/// along slowly, and what is left uneven after this many is taken up by the next assignment.
const MAX_ROUNDS: usize = 100;

/// Topics with the same subscribers, whose partitions are therefore interchangeable.
struct TopicPool<'a> {
    subscribers: &'a [usize],
    /// What each subscriber has, in the same order.
    assigned: Vec<Vec<PartitionId>>,
    unclaimed: Vec<PartitionId>,
}

/// How many partitions each member has, in all the pools.
type Loads = [usize];

pub fn assign(topics: &[SubscribedTopic], previous: &[&[PartitionId]]) -> Vec<Vec<PartitionId>> {
    let mut loads = vec![0; previous.len()];
    let mut pools = pools(topics, previous, &mut loads);
    // Pools with the fewest subscribers go first.
    pools.sort_by_key(|pool| pool.subscribers.len());
    pools.iter_mut().for_each(|pool| pool.assign_unclaimed(&mut loads));
    for _ in 0..MAX_ROUNDS {
        if pools.iter_mut().map(|pool| pool.balance(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }

    let mut targets = vec![Vec::new(); previous.len()];
    for pool in pools {
        pool.subscribers
            .iter()
            .zip(pool.assigned)
            .for_each(|(&member, partitions)| targets[member].extend(partitions));
    }
    targets
}

/// Groups the topics into pools. Each member starts with those of its previous partitions that it may keep.
fn pools<'a>(
    topics: &'a [SubscribedTopic],
    previous: &[&[PartitionId]],
    loads: &mut Loads,
) -> Vec<TopicPool<'a>> {
    let mut claims = BTreeMap::new();
    for (member, partitions) in previous.iter().enumerate() {
        claims.extend(partitions.iter().map(|&partition| (partition, member)));
    }
    let mut pools = BTreeMap::new();
    for subscribed @ SubscribedTopic { subscribers, .. } in topics {
        let pool = pools.entry(subscribers).or_insert_with(|| TopicPool {
            subscribers,
            assigned: vec![Vec::new(); subscribers.len()],
            unclaimed: Vec::new(),
        });
        for partition in subscribed.partitions() {
            match claims.get(&partition).and_then(|member| subscribers.binary_search(member).ok()) {
                Some(slot) => {
                    pool.assigned[slot].push(partition);
                    loads[subscribers[slot]] += 1;
                }
                None => pool.unclaimed.push(partition),
            }
        }
    }
    // Partitions are taken from the end of a member's list, and should come from all of its topics.
    let assigned = pools.values_mut().flat_map(|pool| &mut pool.assigned);
    assigned.for_each(|partitions| partitions.sort_by_key(|partition| partition.index));
    pools.into_values().collect()
}

impl TopicPool<'_> {
    fn assign_unclaimed(&mut self, loads: &mut Loads) {
        let mut by_load = self.by_load(loads);
        for partition in self.unclaimed.drain(..) {
            let Some((load, slot)) = by_load.pop_first() else { return };
            self.assigned[slot].push(partition);
            loads[self.subscribers[slot]] += 1;
            by_load.insert((load + 1, slot));
        }
    }

    /// Returns how many partitions it moved.
    fn balance(&mut self, loads: &mut Loads) -> usize {
        let mut takers = self.by_load(loads);
        let givers = takers.iter().filter(|(_, slot)| !self.assigned[*slot].is_empty());
        let mut givers: BTreeSet<_> = givers.map(|&(load, slot)| (Reverse(load), slot)).collect();
        let mut moved = 0;
        while let Some((Reverse(most), giver)) = givers.pop_first()
            && let Some((least, taker)) = takers.pop_first().filter(|(least, _)| least + 1 < most)
        {
            let partition = self.assigned[giver].pop();
            self.assigned[taker].extend(partition);
            (loads[self.subscribers[giver]], loads[self.subscribers[taker]]) = (most - 1, least + 1);
            // The least load only rises and the most only falls, so no giver takes, and no taker gives.
            takers.insert((least + 1, taker));
            takers.remove(&(most, giver));
            givers.remove(&(Reverse(least), taker));
            if !self.assigned[giver].is_empty() {
                givers.insert((Reverse(most - 1), giver));
            }
            moved += 1;
        }
        moved
    }

    /// The subscribers' loads, each with its index in `subscribers`.
    fn by_load(&self, loads: &Loads) -> BTreeSet<(usize, usize)> {
        self.subscribers.iter().enumerate().map(|(slot, &member)| (loads[member], slot)).collect()
    }
}
