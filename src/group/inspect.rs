//! DescribeGroups and ListGroups.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Coordinator, Group, Membership};
use crate::wire::Str;
use crate::wire::messages::describe_groups::DescribedGroup;
use crate::wire::messages::list_groups::ListedGroup;

/// Asks for the groups in these states and of these types. Every coordinator shares the one copy.
#[derive(Debug, Clone)]
pub struct ListGroups {
    states: Filter,
    types: Filter,
}

impl ListGroups {
    pub fn new(states: &[Str], types: &[Str]) -> Self {
        Self { states: Filter::new(states), types: Filter::new(types) }
    }
}

/// Names to match in any case. With none, everything passes.
#[derive(Debug, Clone)]
struct Filter(Arc<BTreeSet<String>>);

impl Filter {
    fn new(names: &[Str]) -> Self {
        Self(Arc::new(names.iter().map(|name| name.trim().to_lowercase()).collect()))
    }

    fn passes(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.contains(&name.to_lowercase())
    }
}

impl Coordinator {
    pub(super) fn describe(&self, id: &Str) -> Option<DescribedGroup> {
        Some(match &self.groups.get(id)?.membership {
            Membership::Standalone => {
                DescribedGroup { group_id: id.clone(), group_state: "Empty".into(), ..Default::default() }
            }
            Membership::Classic(group) => group.describe(),
        })
    }

    pub(super) fn list(&self, ListGroups { states, types }: &ListGroups) -> Vec<ListedGroup> {
        let listed = self.groups.iter().map(|(id, group)| listing(id, group));
        listed.filter(|group| states.passes(&group.group_state) && types.passes(&group.group_type)).collect()
    }
}

fn listing(id: &Str, group: &Group) -> ListedGroup {
    let (protocol_type, state) = match &group.membership {
        Membership::Standalone => (Str::default(), "Empty"),
        Membership::Classic(group) => (group.protocol_type().clone(), group.state()),
    };
    ListedGroup {
        group_id: id.clone(),
        protocol_type,
        group_state: state.into(),
        group_type: "classic".into(),
    }
}
