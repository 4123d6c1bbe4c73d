//! Which core owns which partition. It is worked out afresh at each start, so the core count can change.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::metadata::{BrokerId, Image, PartitionId, Topic};
use crate::runtime::CoreId;
use crate::wire::Uuid;

/// By partition index. A partition with no replica on this broker has no owner.
type Owners = Arc<[Option<CoreId>]>;

#[derive(Debug, Default)]
pub struct Placement {
    topics: FxHashMap<Uuid, Owners>,
    /// How many partitions have an owner.
    pub total: usize,
}

impl Placement {
    pub fn owner(&self, partition: PartitionId) -> Option<CoreId> {
        *self.topics.get(&partition.topic)?.get(usize::try_from(partition.index).ok()?)?
    }

    /// The placement for a later image. No partition moves.
    pub fn next(&self, image: &Image, broker: BrokerId, cores: usize) -> Self {
        let mut topics = self.topics.clone();
        topics.retain(|&id, _| image.topic_by_id(id).is_some());
        let mut totals = count(topics.values().flat_map(|owners| owners.iter()), cores);
        for topic in image.topics() {
            let owners = topics.entry(topic.id).or_default();
            if owners.len() < topic.partitions.len() {
                *owners = place(topic, owners, broker, &mut totals);
            }
        }
        Self { topics, total: totals.iter().sum() }
    }
}

/// Balances the topic first, because load comes by topic, and then the total.
fn place(topic: &Topic, placed: &[Option<CoreId>], broker: BrokerId, totals: &mut [usize]) -> Owners {
    let mut in_topic = count(placed.iter(), totals.len());
    let added = topic.partitions[placed.len()..].iter().map(|partition| {
        let candidates = (0..totals.len()).filter(|_| partition.replicas.contains(&broker));
        let core = candidates.min_by_key(|&core| (in_topic[core], totals[core]))?;
        in_topic[core] += 1;
        totals[core] += 1;
        Some(CoreId(core))
    });
    placed.iter().copied().chain(added).collect()
}

fn count<'a>(owners: impl Iterator<Item = &'a Option<CoreId>>, cores: usize) -> Vec<usize> {
    let mut counts = vec![0; cores];
    owners.flatten().for_each(|core| counts[core.0] += 1);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u64) -> Uuid {
        Uuid::from_random(number << 20, number)
    }

    fn cores_of(placement: &Placement, topic: u64) -> Vec<usize> {
        placement.topics[&id(topic)].iter().flatten().map(|core| core.0).collect()
    }

    #[test]
    fn each_topic_is_balanced_and_so_is_the_total() {
        let image =
            Image::default().with_topic("a", id(1), 4).with_topic("b", id(2), 1).with_topic("c", id(3), 4);
        let placement = Placement::default().next(&image, 1, 3);
        assert_eq!(
            [1, 2, 3].map(|topic| cores_of(&placement, topic)),
            [vec![0, 1, 2, 0], vec![1], vec![2, 0, 1, 2]]
        );
    }

    #[test]
    fn a_later_image_moves_no_partition() {
        let first = Placement::default().next(
            &Image::default().with_topic("b", id(2), 1).with_topic("c", id(3), 1),
            1,
            2,
        );
        let second = first.next(&Image::default().with_topic("a", id(1), 1).with_topic("c", id(3), 3), 1, 2);
        assert_eq!(cores_of(&second, 3), [1, 0, 1]);
        assert_eq!(second.owner(PartitionId { topic: id(2), index: 0 }), None);
    }

    #[test]
    fn another_brokers_partitions_have_no_owner() {
        let placement = Placement::default().next(&Image::default().with_topic("a", id(1), 1), 7, 2);
        assert_eq!(placement.owner(PartitionId { topic: id(1), index: 0 }), None);
    }
}
