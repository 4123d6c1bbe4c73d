//! DescribeGroups, ConsumerGroupDescribe and ListGroups.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::offsets::TopicOffsets;
use super::{Group, GroupCoordinator, GroupKind, Protocol};
use crate::metrics::PartitionLag;
use crate::wire::Str;
use crate::wire::messages::consumer_group_describe;
use crate::wire::messages::describe_groups::DescribedGroup;
use crate::wire::messages::list_groups::ListedGroup;

/// Asks for the groups in these states and of these types. Clones share the filters, since every coordinator
/// is sent one.
#[derive(Debug, Clone)]
pub struct ListGroups {
    states: NameFilter,
    types: NameFilter,
}

impl ListGroups {
    pub fn new(states: &[Str], types: &[Str]) -> Self {
        Self { states: NameFilter::new(states), types: NameFilter::new(types) }
    }
}

/// Names to match, ignoring case. An empty filter matches everything.
#[derive(Debug, Clone)]
struct NameFilter(Arc<BTreeSet<String>>);

impl NameFilter {
    fn new(names: &[Str]) -> Self {
        Self(Arc::new(names.iter().map(|name| name.trim().to_lowercase()).collect()))
    }

    fn passes(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.contains(&name.to_lowercase())
    }
}

impl GroupCoordinator {
    pub(super) fn describe(&self, id: &Str) -> Option<DescribedGroup> {
        Some(match &self.groups.get(id)?.kind {
            GroupKind::Simple => {
                DescribedGroup { group_id: id.clone(), group_state: "Empty".into(), ..Default::default() }
            }
            GroupKind::Classic(group) => group.describe(),
            GroupKind::Consumer(_) => return None,
        })
    }

    pub(super) fn describe_consumers(&self, id: &Str) -> Option<consumer_group_describe::DescribedGroup> {
        let GroupKind::Consumer(group) = &self.groups.get(id)?.kind else { return None };
        Some(group.describe(&self.cx))
    }

    /// Each group's protocol and state.
    pub fn states(&self) -> impl Iterator<Item = (Protocol, &'static str)> {
        self.groups.values().map(|group| group.kind.protocol_and_state())
    }

    /// Appends the groups' committed offsets until `commits` has `room` items. Returns how many offsets the
    /// groups have in all.
    pub fn list_commits(&self, commits: &mut Vec<PartitionLag>, room: usize) -> usize {
        let topics = self
            .groups
            .iter()
            .flat_map(|(id, group)| group.offsets.topics().iter().map(move |topic| (id, topic)));
        let list = |(group, topic): (&Str, &TopicOffsets)| {
            commits.extend(topic.partitions.iter().take(room.saturating_sub(commits.len())).map(|offset| {
                PartitionLag {
                    group: group.clone(),
                    topic: topic.name.clone(),
                    partition: offset.partition,
                    offset: offset.offset,
                    lag: None,
                }
            }));
            topic.partitions.len()
        };
        topics.map(list).sum()
    }

    pub(super) fn list(&self, ListGroups { states, types }: &ListGroups) -> Vec<ListedGroup> {
        let listed = self.groups.iter().map(|(id, group)| listing(id, group));
        listed.filter(|group| states.passes(&group.group_state) && types.passes(&group.group_type)).collect()
    }
}

fn listing(id: &Str, group: &Group) -> ListedGroup {
    let protocol_type = match &group.kind {
        GroupKind::Simple => Str::default(),
        GroupKind::Classic(group) => group.protocol_type().clone(),
        GroupKind::Consumer(_) => "consumer".into(),
    };
    let (protocol, state) = group.kind.protocol_and_state();
    ListedGroup {
        group_id: id.clone(),
        protocol_type,
        group_state: state.into(),
        group_type: protocol.name().into(),
    }
}
