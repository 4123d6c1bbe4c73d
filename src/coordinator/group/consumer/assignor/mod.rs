//! The server-side assignors. They refer to members only by index. Kafka's counterparts are `UniformAssignor`
//! and `RangeAssignor` (KIP-848).

#[cfg(test)]
mod tests;
mod uniform;

use crate::config::Assignor;
use crate::metadata::PartitionId;
use crate::wire::Uuid;

/// A topic that at least one member subscribes to.
#[derive(Debug)]
pub struct SubscribedTopic {
    pub topic: Uuid,
    pub partitions: usize,
    /// In ascending order, and at least one.
    pub subscribers: Vec<usize>,
}

impl SubscribedTopic {
    fn partitions(&self) -> impl Iterator<Item = PartitionId> + use<> {
        let topic = self.topic;
        (0..).take(self.partitions).map(move |index| PartitionId { topic, index })
    }
}

/// Each member's partitions, sorted. `previous` may hold anything: partitions that are gone, or claimed twice.
pub fn assign(
    assignor: Assignor,
    topics: &[SubscribedTopic],
    previous: &[&[PartitionId]],
) -> Vec<Vec<PartitionId>> {
    let mut targets = match assignor {
        Assignor::Uniform => uniform::assign(topics, previous),
        Assignor::Range => ranges(topics, previous.len()),
    };
    targets.iter_mut().for_each(|target| target.sort_unstable());
    debug_assert_eq!(
        targets.iter().map(Vec::len).sum::<usize>(),
        topics.iter().map(|topic| topic.partitions).sum::<usize>(),
        "each partition goes to exactly one member"
    );
    targets
}

/// Gives each subscriber a contiguous range of each topic. Topics with the same size and subscribers are
/// divided alike, as joins need.
fn ranges(topics: &[SubscribedTopic], members: usize) -> Vec<Vec<PartitionId>> {
    let mut targets = vec![Vec::new(); members];
    for subscribed in topics {
        let count = subscribed.subscribers.len();
        let each = subscribed.partitions / count;
        let spare = subscribed.partitions % count;
        let mut partitions = subscribed.partitions();
        for (rank, &member) in subscribed.subscribers.iter().enumerate() {
            targets[member].extend(partitions.by_ref().take(each + usize::from(rank < spare)));
        }
    }
    targets
}
