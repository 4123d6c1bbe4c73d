//! A group's members, with the totals that spare a heartbeat from looking at the others.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::member::{ConsumerMember, CurrentAssignment, MemberState, TargetAssignment};
use crate::coordinator::group::multiset::Multiset;
use crate::coordinator::group::record::consumer::MemberMetadata;
use crate::metadata::PartitionId;
use crate::wire::{ErrorCode, Str};

#[derive(Debug, Default, PartialEq)]
pub struct ConsumerMembers {
    by_id: BTreeMap<Str, ConsumerMember>,
    /// The member id of each static member.
    by_instance: BTreeMap<Str, Str>,
    /// Every partition that some member is assigned or has yet to revoke.
    owned: FxHashSet<PartitionId>,
    /// The member epochs of the members that own all of their target assignment.
    reconciled: Multiset<i32>,
    pub topics: Multiset<Str>,
    pub patterns: Multiset<Str>,
    pub assignors: Multiset<Str>,
    classic_protocols: Multiset<Str>,
    classic_members: usize,
}

impl ConsumerMembers {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&ConsumerMember> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, &ConsumerMember)> {
        self.by_id.iter()
    }

    pub fn ids(&self) -> Vec<Str> {
        self.by_id.keys().cloned().collect()
    }

    pub fn id_of_instance(&self, instance_id: Option<&Str>) -> Option<&Str> {
        self.by_instance.get(instance_id?)
    }

    /// The member that sent a request, unless it is unknown or another has taken its instance id.
    pub fn identify(&self, id: &str, instance_id: Option<&Str>) -> Result<&ConsumerMember, ErrorCode> {
        if instance_id.is_some() && self.id_of_instance(instance_id).ok_or(ErrorCode::UnknownMemberId)? != id
        {
            return Err(ErrorCode::FencedInstanceId);
        }
        self.get(id).ok_or(ErrorCode::UnknownMemberId)
    }

    pub fn is_owned(&self, partition: &PartitionId) -> bool {
        self.owned.contains(partition)
    }

    /// Whether no partition has two owners. It looks at every member, so it is only for assertions.
    pub fn has_single_owners(&self) -> bool {
        let counts =
            self.by_id.values().map(|member| member.current.assigned.len() + member.current.revoking.len());
        counts.sum::<usize>() == self.owned.len()
    }

    pub fn all_reconciled_at(&self, epoch: i32) -> bool {
        self.reconciled.count(&epoch) == self.len()
    }

    pub fn all_classic(&self) -> bool {
        self.classic_members == self.len()
    }

    pub fn all_classic_support(&self, protocol: &Str) -> bool {
        self.classic_protocols.count(protocol) == self.classic_members
    }

    pub fn set_metadata(&mut self, id: &Str, metadata: Arc<MemberMetadata>) {
        let old = mem::replace(&mut self.get_or_create(id).metadata, metadata.clone());
        self.count_metadata(id, &old, -1);
        self.count_metadata(id, &metadata, 1);
    }

    pub fn set_target(&mut self, id: &Str, target: TargetAssignment) {
        self.get_or_create(id).target = target;
    }

    pub fn set_current(&mut self, id: &Str, current: CurrentAssignment) {
        let old = mem::take(&mut self.get_or_create(id).current);
        self.release(&old);
        self.owned.extend(current.partitions());
        self.reconciled.adjust(reconciled_epoch(&current), 1);
        self.get_or_create(id).current = current;
    }

    pub fn remove(&mut self, id: &Str) {
        if let Some(member) = self.by_id.remove(id) {
            self.count_metadata(id, &member.metadata, -1);
            self.release(&member.current);
        }
    }

    /// Rebuilds `owned` after a load. A log that is compacted while it is read can show a partition's new
    /// owner before the old owner's release.
    pub fn recount_partitions(&mut self) {
        self.owned = self.by_id.values().flat_map(|member| member.current.partitions()).copied().collect();
    }

    /// After compaction, any of a member's records may be its first.
    fn get_or_create(&mut self, id: &Str) -> &mut ConsumerMember {
        self.by_id.entry(id.clone()).or_default()
    }

    fn release(&mut self, current: &CurrentAssignment) {
        current.partitions().for_each(|partition| _ = self.owned.remove(partition));
        self.reconciled.adjust(reconciled_epoch(current), -1);
    }

    fn count_metadata(&mut self, id: &Str, metadata: &MemberMetadata, by: isize) {
        self.topics.adjust(&metadata.topics, by);
        self.patterns.adjust(metadata.pattern(), by);
        self.assignors.adjust(&metadata.assignor, by);
        if let Some(classic) = &metadata.classic {
            self.classic_protocols.adjust(classic.protocols.iter().map(|protocol| &protocol.name), by);
            self.classic_members = self.classic_members.saturating_add_signed(by);
        }
        match &metadata.instance_id {
            Some(instance_id) if by > 0 => drop(self.by_instance.insert(instance_id.clone(), id.clone())),
            Some(instance_id) if self.by_instance.get(instance_id) == Some(id) => {
                self.by_instance.remove(instance_id);
            }
            _ => {}
        }
    }
}

fn reconciled_epoch(current: &CurrentAssignment) -> Option<&i32> {
    Some(&current.epoch).filter(|&&epoch| epoch > 0 && current.state == MemberState::Stable)
}
