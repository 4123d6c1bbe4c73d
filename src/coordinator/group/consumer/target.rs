//! The target assignment: when the assignor runs, what it is given, and how its result is stored. Kafka's
//! counterpart is `TargetAssignmentBuilder` (KIP-848).

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::ConsumerGroup;
use super::assignor::{self, SubscribedTopic};
use super::job::JobInput;
use super::member::{TargetAssignment, target_to_value};
use crate::config::Assignor;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::record::consumer::{
    ConsumerRecord, MemberMetadata, TargetAssignmentMemberValue, TargetAssignmentMetadataValue,
};
use crate::metadata::Image;
use crate::wire::Str;

/// A group whose members, subscriptions and partitions add up to no more than this is assigned on the core,
/// without a job.
const MAX_INLINE_SIZE: usize = 1000;

/// All that the assignor needs. Making one copies no list of topics or partitions.
#[derive(Debug)]
pub struct GroupSpec {
    epoch: i32,
    assignor: Assignor,
    image: Arc<Image>,
    members: Vec<MemberSpec>,
}

#[derive(Debug)]
struct MemberSpec {
    id: Str,
    metadata: Arc<MemberMetadata>,
    matched: Arc<[Str]>,
    target: TargetAssignment,
}

#[derive(Debug)]
pub struct GroupAssignment {
    epoch: i32,
    changed: Vec<(Str, TargetAssignmentMemberValue)>,
}

impl ConsumerGroup {
    /// The assignor that most members ask for, or else the first that is configured.
    pub(super) fn assignor(&self, cx: &GroupContext) -> Assignor {
        let votes = |assignor: &Assignor| self.members.assignors.count(&Str::new_static(assignor.name()));
        let configured = cx.config.consumer.assignors.iter().copied();
        configured.min_by_key(|assignor| Reverse(votes(assignor))).unwrap_or(Assignor::Uniform)
    }

    pub(super) fn update_target(&mut self, cx: &mut GroupContext) {
        if !self.awaits_target() || self.assigning.is_some() || self.subscriptions.awaits_search() {
            return;
        }
        // Members that arrive together share one run. A lone member disturbs nobody, and need not wait.
        let settings = self.settings(cx);
        let elapsed_ms = cx.now.unix_ms.abs_diff(self.target.timestamp);
        if u128::from(elapsed_ms) < settings.assignment_interval.as_millis() && self.members.len() > 1 {
            return;
        }
        let spec = self.spec(cx);
        let subscriptions =
            spec.members.iter().map(|member| 1 + member.metadata.topics.len() + member.matched.len());
        if settings.offloads
            && subscriptions.sum::<usize>() + self.subscriptions.partition_count > MAX_INLINE_SIZE
        {
            self.assigning = Some(cx.start_job(&self.id, JobInput::Assign(spec)));
        } else {
            self.store_targets(cx, spec.run());
            debug_assert!(!self.awaits_target(), "the assignment epoch is behind the group epoch");
        }
    }

    /// Stores a new target assignment. Its records need not share a batch: if the log ends among them, the
    /// assignment epoch is missing too, so the assignor runs again. A partition that is in two targets
    /// meanwhile still gets only one owner.
    pub(super) fn store_targets(
        &mut self,
        cx: &mut GroupContext,
        GroupAssignment { epoch, changed }: GroupAssignment,
    ) {
        for (id, target) in changed {
            if self.members.get(&id).is_some() {
                // A target that is too large to store has been logged, and its member keeps its old one.
                let _ = self.try_change(cx, [ConsumerRecord::TargetAssignmentMember(id, Some(target))]);
            }
        }
        self.change(
            cx,
            ConsumerRecord::TargetAssignmentMetadata(Some(TargetAssignmentMetadataValue {
                epoch,
                timestamp: cx.now.unix_ms,
            })),
        );
        self.changed_at = Some(cx.now.instant);
    }

    fn spec(&self, cx: &GroupContext) -> GroupSpec {
        let members = self.members.iter().map(|(id, member)| MemberSpec {
            id: id.clone(),
            metadata: member.metadata.clone(),
            matched: self.subscriptions.matched_by(&member.metadata).cloned().unwrap_or_default(),
            target: member.target.clone(),
        });
        let epoch = self.epoch.epoch;
        let assignor = self.assignor(cx);
        GroupSpec { epoch, assignor, image: cx.image.clone(), members: members.collect() }
    }
}

impl GroupSpec {
    pub fn run(mut self) -> GroupAssignment {
        // Sorted by instance id, so that a static member keeps its position when its member id changes.
        self.members.sort_by_cached_key(|member| {
            let instance_id = member.metadata.instance_id.clone();
            (instance_id.is_none(), instance_id)
        });
        let previous: Vec<_> = self.members.iter().map(|member| &member.target[..]).collect();
        let targets = assignor::assign(self.assignor, &self.topics(), &previous);
        let changed =
            self.members.into_iter().zip(targets).filter(|(member, target)| *member.target != **target);
        let changed = changed.map(|(member, target)| (member.id, target_to_value(&target)));
        GroupAssignment { epoch: self.epoch, changed: changed.collect() }
    }

    fn topics(&self) -> Vec<SubscribedTopic> {
        let mut subscribers = BTreeMap::<&Str, Vec<usize>>::new();
        for (index, member) in self.members.iter().enumerate() {
            for name in member.metadata.topics.iter().chain(&*member.matched) {
                let list = subscribers.entry(name).or_default();
                list.extend(Some(index).filter(|index| list.last() != Some(index)));
            }
        }
        let topics = subscribers.into_iter().filter_map(|(name, subscribers)| {
            let topic = self.image.topic(name)?;
            Some(SubscribedTopic { topic: topic.id, partitions: topic.partitions.len(), subscribers })
        });
        topics.collect()
    }
}
