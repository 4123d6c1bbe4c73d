//! The target assignment: when the assignor runs, what it is given, and how its result is stored. Kafka's
//! counterpart is `TargetAssignmentBuilder` (KIP-848).

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::ConsumerGroup;
use super::assignor::{self, Demand};
use super::job::Task;
use super::member::{Target, target_to_value};
use crate::config::Assignor;
use crate::coordinator::group::Context;
use crate::coordinator::group::record::consumer::{Change, Profile, TargetEpochValue, TargetValue};
use crate::metadata::Image;
use crate::wire::Str;

/// A group whose members, subscriptions and partitions add up to no more than this is assigned on the core,
/// without a job.
const SMALL: usize = 1000;

/// All that the assignor needs. Making one copies no list of topics or partitions.
#[derive(Debug)]
pub struct Order {
    epoch: i32,
    assignor: Assignor,
    image: Arc<Image>,
    members: Vec<Candidate>,
}

#[derive(Debug)]
struct Candidate {
    id: Str,
    profile: Arc<Profile>,
    matched: Arc<[Str]>,
    target: Target,
}

#[derive(Debug)]
pub struct Targets {
    epoch: i32,
    changed: Vec<(Str, TargetValue)>,
}

impl ConsumerGroup {
    /// The assignor that most members ask for, or else the first that is configured.
    pub(super) fn assignor(&self, cx: &Context) -> Assignor {
        let votes = |assignor: &Assignor| self.members.assignors.count(&Str::new_static(assignor.name()));
        let configured = cx.config.consumer.assignors.iter().copied();
        configured.min_by_key(|assignor| Reverse(votes(assignor))).unwrap_or(Assignor::Uniform)
    }

    pub(super) fn update_target(&mut self, cx: &mut Context) {
        if !self.awaits_target() || self.assigning.is_some() || self.subscriptions.is_unsettled() {
            return;
        }
        // Members that arrive together share one run. A lone member disturbs nobody, and need not wait.
        let settings = self.settings(cx);
        let rested_ms = cx.now.unix_ms.abs_diff(self.target.timestamp);
        if u128::from(rested_ms) < settings.assignment_interval.as_millis() && self.members.len() > 1 {
            return;
        }
        let order = self.order(cx);
        let subscriptions =
            order.members.iter().map(|member| 1 + member.profile.topics.len() + member.matched.len());
        if settings.offloads && subscriptions.sum::<usize>() + self.subscriptions.partition_count > SMALL {
            self.assigning = Some(cx.start_job(&self.id, Task::Assign(order)));
        } else {
            self.adopt_targets(cx, order.run());
        }
    }

    /// Stores a new target assignment. Its records need not share a batch: if the log ends among them, the
    /// assignment epoch is missing too, so the assignor runs again. A partition that is in two targets
    /// meanwhile still gets only one owner.
    pub(super) fn adopt_targets(&mut self, cx: &mut Context, Targets { epoch, changed }: Targets) {
        for (id, target) in changed {
            if self.members.get(&id).is_some() {
                // A target that is too large to store has been logged, and its member keeps its old one.
                let _ = self.try_change(cx, [Change::Target(id, Some(target))]);
            }
        }
        self.change(cx, Change::TargetEpoch(Some(TargetEpochValue { epoch, timestamp: cx.now.unix_ms })));
        self.changed_at = Some(cx.now.instant);
    }

    fn order(&self, cx: &Context) -> Order {
        let members = self.members.iter().map(|(id, member)| Candidate {
            id: id.clone(),
            profile: member.profile.clone(),
            matched: self.subscriptions.matched_by(&member.profile).cloned().unwrap_or_default(),
            target: member.target.clone(),
        });
        let (epoch, assignor) = (self.epoch.epoch, self.assignor(cx));
        Order { epoch, assignor, image: cx.image.clone(), members: members.collect() }
    }
}

impl Order {
    pub fn run(mut self) -> Targets {
        // Sorted by instance id, so that a static member keeps its position when its member id changes.
        self.members.sort_by_cached_key(|member| {
            let instance_id = member.profile.instance_id.clone();
            (instance_id.is_none(), instance_id)
        });
        let previous: Vec<_> = self.members.iter().map(|member| &member.target[..]).collect();
        let targets = assignor::assign(self.assignor, &self.demands(), &previous);
        let changed =
            self.members.into_iter().zip(targets).filter(|(member, target)| *member.target != **target);
        let changed = changed.map(|(member, target)| (member.id, target_to_value(&target)));
        Targets { epoch: self.epoch, changed: changed.collect() }
    }

    fn demands(&self) -> Vec<Demand> {
        let mut subscribers = BTreeMap::<&Str, Vec<usize>>::new();
        for (index, member) in self.members.iter().enumerate() {
            for name in member.profile.topics.iter().chain(&*member.matched) {
                let list = subscribers.entry(name).or_default();
                list.extend(Some(index).filter(|index| list.last() != Some(index)));
            }
        }
        let demands = subscribers.into_iter().filter_map(|(name, subscribers)| {
            let topic = self.image.topic(name)?;
            Some(Demand { topic: topic.id, partitions: topic.partitions.len(), subscribers })
        });
        demands.collect()
    }
}
