//! Moves one member's current assignment towards its target assignment. A partition is assigned only while no
//! other member owns it.
//!
//! Kafka's counterpart is `CurrentAssignmentBuilder` (KIP-848).

use super::ConsumerGroup;
use super::member::{Held, Holding, Member, Progress, each_of};
use crate::coordinator::TooLarge;
use crate::coordinator::group::Context;
use crate::coordinator::group::record::consumer::Change;
use crate::metadata::{Image, PartitionId};
use crate::wire::Str;
use crate::wire::messages::consumer_group_heartbeat::TopicPartitions;

/// The partitions that a member reports as owned. If it reports none, it may still own anything that it was
/// given.
type Owned<'a> = Option<&'a [TopicPartitions]>;

impl ConsumerGroup {
    /// Returns whether the member's assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        cx: &mut Context,
        id: &Str,
        owned: Owned,
        resubscribed: bool,
    ) -> Result<bool, TooLarge> {
        let Some(member) = self.members.get(id) else { return Ok(false) };
        let now = &member.holding;
        let may_move = match now.progress {
            Progress::Stable => now.epoch != self.target.epoch,
            Progress::Revoking => !may_own_any(owned, &now.revoking),
            Progress::Waiting => true,
        };
        let next = (may_move || resubscribed).then(|| self.next_holding(&cx.image, member, owned));
        let Some(next) = next.filter(|next| next != now) else { return Ok(false) };
        let reassigned = !next.assigned.keys().eq(now.assigned.keys());
        self.try_change(cx, [Change::Holding(id.clone(), Some(next.to_value()))])?;
        self.time_revocation(cx, id);
        Ok(reassigned)
    }

    /// Whether the member lacks part of its target, and all that it lacks is free.
    pub(super) fn can_complete(&self, Member { target, holding, .. }: &Member) -> bool {
        let mut lacking = target.iter().filter(|partition| !holding.assigned.contains_key(partition));
        holding.progress == Progress::Waiting && lacking.all(|partition| !self.members.is_taken(partition))
    }

    fn next_holding(&self, image: &Image, member: &Member, owned: Owned) -> Holding {
        let now = &member.holding;
        let wanted = self.still_subscribed(image, member);
        let (mut assigned, mut revoking): (Held, Held) =
            now.assigned.iter().partition(|(partition, _)| wanted.binary_search(partition).is_ok());
        if may_own_any(owned, &now.revoking) {
            revoking.extend(&now.revoking);
        }
        if may_own_any(owned, &revoking) {
            return Holding { progress: Progress::Revoking, assigned, revoking, ..*now };
        }

        let epoch = self.target.epoch;
        let is_free = |partition| !self.members.is_taken(partition) || now.held_since(partition).is_some();
        for partition in wanted.iter().filter(|partition| is_free(partition)) {
            assigned.entry(*partition).or_insert(epoch);
        }
        Holding {
            epoch,
            previous_epoch: if epoch == now.epoch { now.previous_epoch } else { now.epoch },
            progress: if assigned.len() == wanted.len() { Progress::Stable } else { Progress::Waiting },
            assigned,
            revoking: Held::new(),
        }
    }

    /// The member's target assignment, without topics that it has since unsubscribed from or that have been
    /// deleted.
    fn still_subscribed(&self, image: &Image, member: &Member) -> Vec<PartitionId> {
        let is_subscribed = |partitions: &&[PartitionId]| {
            let topic = image.topic_by_id(partitions[0].topic);
            topic.is_some_and(|topic| self.subscriptions.includes(&member.profile, &topic.name))
        };
        member.target.chunk_by(|a, b| a.topic == b.topic).filter(is_subscribed).flatten().copied().collect()
    }
}

fn may_own_any(owned: Owned, partitions: &Held) -> bool {
    !partitions.is_empty()
        && owned.is_none_or(|owned| each_of(owned).any(|partition| partitions.contains_key(&partition)))
}
