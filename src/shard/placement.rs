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
        Self { topics }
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
