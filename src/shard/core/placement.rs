//! Which core owns which partition. It is worked out afresh at each start, so the core count can change.

use std::sync::Arc;

use imbl::GenericHashMap;
use imbl::shared_ptr::DefaultSharedPtr;
use rustc_hash::FxBuildHasher;

use crate::metadata::{BrokerId, Image, PartitionId, Topic};
use crate::runtime::CoreId;
use crate::wire::Uuid;

/// By partition index. A partition with no replica here has none.
type Owners = Arc<[Option<CoreId>]>;

/// A partition's change of owner.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handover {
    pub partition: PartitionId,
    pub from: CoreId,
    pub to: CoreId,
}

/// Like an image, it shares with the last whatever has not changed.
#[derive(Debug, Default)]
pub struct Placement {
    /// What was placed.
    image: Image,
    topics: GenericHashMap<Uuid, Owners, FxBuildHasher, DefaultSharedPtr>,
    /// How many partitions each core owns.
    totals: Vec<usize>,
}

impl Placement {
    pub fn owner(&self, partition: PartitionId) -> Option<CoreId> {
        *self.topics.get(&partition.topic)?.get(usize::try_from(partition.index).ok()?)?
    }

    /// How many partitions have an owner.
    pub fn total(&self) -> usize {
        self.totals.iter().sum()
    }

    /// The placement for the same image, with these owners changed.
    pub fn after(&self, handovers: &[Handover]) -> Self {
        let (mut topics, mut totals) = (self.topics.clone(), self.totals.clone());
        for &Handover { partition, from, to } in handovers {
            debug_assert_eq!(self.owner(partition), Some(from), "only its owner gives a partition away");
            let Some(owners) = topics.get_mut(&partition.topic) else { continue };
            Arc::make_mut(owners)[partition.index as usize] = Some(to);
            totals[from.0] -= 1;
            totals[to.0] += 1;
        }
        Self { image: self.image.clone(), topics, totals }
    }

    /// The placement for a later image. No partition moves.
    pub fn next(&self, image: &Image, broker: BrokerId, cores: usize) -> Self {
        let (mut topics, mut totals) = (self.topics.clone(), self.totals.clone());
        totals.resize(cores, 0);
        for owners in image.deleted_topics(&self.image).filter_map(|topic| topics.remove(&topic.id)) {
            owners.iter().flatten().for_each(|core| totals[core.0] -= 1);
        }
        for topic in image.topic_changes(&self.image).filter_map(|change| change.after) {
            let owners =
                place(topic, topics.get(&topic.id).map_or(&[], |owners| owners), broker, &mut totals);
            topics.insert(topic.id, owners.into());
        }
        Self { image: image.clone(), topics, totals }
    }
}

/// Balances the topic first, because load comes by topic, and then the total.
fn place(
    topic: &Topic,
    before: &[Option<CoreId>],
    broker: BrokerId,
    totals: &mut [usize],
) -> Vec<Option<CoreId>> {
    let is_here = |index: usize| topic.partitions[index].replicas.contains(&broker);
    let mut owners = before.to_vec();
    owners.resize(topic.partitions.len(), None);
    for (index, owner) in owners.iter_mut().enumerate() {
        if let Some(core) = owner.take_if(|_| !is_here(index)) {
            totals[core.0] -= 1;
        }
    }
    let mut in_topic = count(owners.iter(), totals.len());
    let mut unplaced: Vec<_> =
        (0..owners.len()).filter(|&index| owners[index].is_none() && is_here(index)).collect();
    // Leading is more work than following, so those that this broker prefers to lead are spread by themselves. So are
    // each other leader's, as that broker spreads them: what one core fetches then tends to be on one core there.
    unplaced
        .sort_by_key(|&index| topic.partitions[index].replicas.first().filter(|&&leader| leader != broker));
    for index in unplaced {
        let core = (0..totals.len()).min_by_key(|&core| (in_topic[core], totals[core])).unwrap_or(0);
        in_topic[core] += 1;
        totals[core] += 1;
        owners[index] = Some(CoreId(core));
    }
    owners
}

fn count<'a>(owners: impl Iterator<Item = &'a Option<CoreId>>, cores: usize) -> Vec<usize> {
    let mut counts = vec![0; cores];
    owners.flatten().for_each(|core| counts[core.0] += 1);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::records::{PartitionState, PartitionsRecord};
    use crate::metadata::{Partition, Record};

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
    fn a_reassigned_replica_gains_or_loses_its_owner() {
        let mut image = Image::default().with_topic("a", id(1), 2);
        let mut placement = Placement::default();
        for (index, broker, cores) in [(1, 7, vec![0]), (0, 7, vec![1, 0]), (1, 1, vec![1])] {
            let state = PartitionState::new(index, &Partition::new([broker].into(), [broker].into()));
            image
                .replay(&Record::Partitions(PartitionsRecord { topic_id: id(1), partitions: vec![state] }))
                .unwrap();
            placement = placement.next(&image, 7, 2);
            assert_eq!((placement.total(), cores_of(&placement, 1)), (cores.len(), cores));
        }
    }

    #[test]
    fn another_brokers_partitions_have_no_owner() {
        let placement = Placement::default().next(&Image::default().with_topic("a", id(1), 1), 7, 2);
        assert_eq!(placement.owner(PartitionId { topic: id(1), index: 0 }), None);
    }
}
