//! The members of a classic group, and the protocols that they have in common.
//!
//! Kafka's counterpart of one member is `ClassicGroupMember`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::coordinator::group::multiset::Multiset;
use crate::coordinator::group::operation::JoinGroup;
use crate::wire::messages::join_group::JoinGroupRequestProtocol;
use crate::wire::{ErrorCode, Str};

/// An assignment protocol that a member supports, with the member's metadata for it. The broker interprets
/// neither.
#[derive(Debug, PartialEq)]
pub struct MemberProtocol {
    pub name: Str,
    pub metadata: Bytes,
}

#[derive(Debug)]
pub struct ClassicMember {
    pub instance_id: Option<Str>,
    pub client_id: Str,
    pub client_host: Str,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    /// In order of preference, each name once.
    pub protocols: Vec<MemberProtocol>,
    pub assignment: Bytes,
    pub join_state: JoinState,
}

/// How far a member has come in the group's present generation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinState {
    /// It has not been part of any generation yet.
    New,
    Joined,
    Synced,
}

impl ClassicMember {
    pub fn new(join: &JoinGroup) -> Self {
        let JoinGroup { request, version, client_id, client_host } = join;
        Self {
            instance_id: request.group_instance_id.clone(),
            client_id: client_id.clone(),
            client_host: client_host.clone(),
            session_timeout_ms: request.session_timeout_ms,
            // Version 0 has one timeout for both purposes.
            rebalance_timeout_ms: match version {
                0 => request.session_timeout_ms,
                _ => request.rebalance_timeout_ms,
            },
            protocols: copy_distinct(&request.protocols),
            assignment: Bytes::new(),
            join_state: JoinState::New,
        }
    }

    fn protocol_names(&self) -> impl Iterator<Item = &Str> {
        self.protocols.iter().map(|protocol| &protocol.name)
    }

    pub fn metadata(&self, protocol: Option<&Str>) -> Bytes {
        let found = self.protocols.iter().find(|offered| Some(&offered.name) == protocol);
        found.map(|offered| offered.metadata.clone()).unwrap_or_default()
    }
}

fn copy_distinct(offered: &[JoinGroupRequestProtocol]) -> Vec<MemberProtocol> {
    let mut seen = BTreeSet::new();
    let distinct = offered.iter().filter(|protocol| seen.insert(&protocol.name));
    distinct
        .map(|protocol| MemberProtocol {
            name: protocol.name.clone(),
            metadata: Bytes::copy_from_slice(&protocol.metadata),
        })
        .collect()
}

#[derive(Debug, Default)]
pub struct ClassicMembers {
    by_id: BTreeMap<Str, ClassicMember>,
    /// The member id of each static member.
    by_instance: BTreeMap<Str, Str>,
    /// How many members offer each protocol.
    support: Multiset<Str>,
}

impl ClassicMembers {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&ClassicMember> {
        self.by_id.get(id)
    }

    pub fn id_of_instance(&self, instance_id: Option<&Str>) -> Option<&Str> {
        self.by_instance.get(instance_id?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, &ClassicMember)> {
        self.by_id.iter()
    }

    pub fn ids_where(&self, wanted: impl Fn(&Str, &ClassicMember) -> bool) -> Vec<Str> {
        self.iter().filter(|(id, member)| wanted(id, member)).map(|(id, _)| id.clone()).collect()
    }

    pub fn insert(&mut self, id: Str, member: ClassicMember) {
        self.remove(&id);
        self.support.adjust(member.protocol_names(), 1);
        if let Some(instance_id) = &member.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<ClassicMember> {
        let member = self.by_id.remove(id)?;
        self.support.adjust(member.protocol_names(), -1);
        if let Some(instance_id) = &member.instance_id {
            self.by_instance.remove(instance_id);
        }
        Some(member)
    }

    pub fn set_join_state(&mut self, id: &str, join_state: JoinState) {
        if let Some(member) = self.by_id.get_mut(id) {
            member.join_state = join_state;
        }
    }

    /// Replaces every member's assignment.
    pub fn assign(&mut self, assignment_of: impl Fn(&Str) -> Bytes) {
        for (id, member) in &mut self.by_id {
            member.assignment = assignment_of(id);
        }
    }

    /// The member that sent a request, unless it is unknown or another has taken its instance id.
    pub fn identify(&self, id: &str, instance_id: Option<&Str>) -> Result<&ClassicMember, ErrorCode> {
        if instance_id.is_some() {
            let holder = self.id_of_instance(instance_id).ok_or(ErrorCode::UnknownMemberId)?;
            if holder != id {
                return Err(ErrorCode::FencedInstanceId);
            }
        }
        self.get(id).ok_or(ErrorCode::UnknownMemberId)
    }

    pub fn all_support(&self, protocol: &Str) -> bool {
        self.support.count(protocol) == self.len()
    }

    /// Each member votes for its favourite of the protocols that all support. `leader` breaks a tie.
    pub fn select_protocol(&self, leader: &str) -> Option<Str> {
        let mut votes = BTreeMap::<&Str, usize>::new();
        for member in self.by_id.values() {
            let favourite = member.protocols.iter().find(|protocol| self.all_support(&protocol.name))?;
            *votes.entry(&favourite.name).or_default() += 1;
        }
        let candidates = self.get(leader)?.protocol_names();
        candidates.min_by_key(|name| Reverse(votes.get(name))).cloned()
    }

    /// The longest rebalance timeout of any member.
    pub fn rebalance_timeout_ms(&self) -> i32 {
        self.by_id.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0)
    }
}
