//! Moves one member's current assignment towards its target assignment. A partition is assigned only while no
//! other member owns it.
//!
//! Kafka's counterpart is `CurrentAssignmentBuilder` (KIP-848).

use super::ConsumerGroup;
use super::member::{ConsumerMember, CurrentAssignment, MemberState, PartitionEpochs, each_of};
use crate::coordinator::TooLarge;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::record::consumer::ConsumerRecord;
use crate::metadata::{Image, PartitionId};
use crate::wire::Str;
use crate::wire::messages::consumer_group_heartbeat::TopicPartitions;

/// The partitions that a member reports as owned. `None` if it sent no list, in which case it may still own
/// anything that it was given.
type Owned<'a> = Option<&'a [TopicPartitions]>;

impl ConsumerGroup {
    /// Returns whether the member's assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        cx: &mut GroupContext,
        id: &Str,
        owned: Owned,
        resubscribed: bool,
    ) -> Result<bool, TooLarge> {
        let Some(member) = self.members.get(id) else { return Ok(false) };
        let now = &member.current;
        let may_move = match now.state {
            MemberState::Stable => now.epoch != self.target.epoch,
            MemberState::UnrevokedPartitions => !may_own_any(owned, &now.revoking),
            MemberState::UnreleasedPartitions => true,
        };
        let next = (may_move || resubscribed).then(|| self.next_assignment(&cx.image, member, owned));
        let Some(next) = next.filter(|next| next != now) else { return Ok(false) };
        let reassigned = !next.assigned.keys().eq(now.assigned.keys());
        debug_assert_eq!(
            next.epoch,
            if next.revoking.is_empty() { self.target.epoch } else { now.epoch },
            "a member moves to the assignment epoch exactly when it has nothing left to revoke"
        );
        // A corrupt log can give a partition two owners, so this asserts only that reconciling never does.
        let had_single_owners = cfg!(debug_assertions) && self.members.has_single_owners();
        self.try_change(cx, [ConsumerRecord::CurrentMemberAssignment(id.clone(), Some(next.to_value()))])?;
        debug_assert!(!had_single_owners || self.members.has_single_owners(), "a partition has two owners");
        self.reset_revocation_timeout(cx, id);
        Ok(reassigned)
    }

    /// Whether the member lacks part of its target, and all that it lacks is free.
    pub(super) fn can_complete(&self, ConsumerMember { target, current, .. }: &ConsumerMember) -> bool {
        let mut lacking = target.iter().filter(|partition| !current.assigned.contains_key(partition));
        current.state == MemberState::UnreleasedPartitions
            && lacking.all(|partition| !self.members.is_owned(partition))
    }

    fn next_assignment(&self, image: &Image, member: &ConsumerMember, owned: Owned) -> CurrentAssignment {
        let now = &member.current;
        let wanted = self.still_subscribed(image, member);
        let (mut assigned, mut revoking): (PartitionEpochs, PartitionEpochs) =
            now.assigned.iter().partition(|(partition, _)| wanted.binary_search(partition).is_ok());
        if may_own_any(owned, &now.revoking) {
            revoking.extend(&now.revoking);
        }
        if may_own_any(owned, &revoking) {
            return CurrentAssignment { state: MemberState::UnrevokedPartitions, assigned, revoking, ..*now };
        }

        let epoch = self.target.epoch;
        let is_free = |partition| !self.members.is_owned(partition) || now.owned_since(partition).is_some();
        for partition in wanted.iter().filter(|partition| is_free(partition)) {
            assigned.entry(*partition).or_insert(epoch);
        }
        CurrentAssignment {
            epoch,
            previous_epoch: if epoch == now.epoch { now.previous_epoch } else { now.epoch },
            state: if assigned.len() == wanted.len() {
                MemberState::Stable
            } else {
                MemberState::UnreleasedPartitions
            },
            assigned,
            revoking: PartitionEpochs::new(),
        }
    }

    /// The member's target assignment, without topics that it has since unsubscribed from or that have been
    /// deleted.
    fn still_subscribed(&self, image: &Image, member: &ConsumerMember) -> Vec<PartitionId> {
        let is_subscribed = |partitions: &&[PartitionId]| {
            let topic = image.topic_by_id(partitions[0].topic);
            topic.is_some_and(|topic| self.subscriptions.includes(&member.metadata, &topic.name))
        };
        member.target.chunk_by(|a, b| a.topic == b.topic).filter(is_subscribed).flatten().copied().collect()
    }
}

fn may_own_any(owned: Owned, partitions: &PartitionEpochs) -> bool {
    !partitions.is_empty()
        && owned.is_none_or(|owned| each_of(owned).any(|partition| partitions.contains_key(&partition)))
}
