//! A group's members, with the totals that spare a heartbeat from looking at the others.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::member::{Holding, Member, Progress, Target};
use crate::coordinator::group::record::consumer::Profile;
use crate::coordinator::group::tally::Tally;
use crate::metadata::PartitionId;
use crate::wire::{ErrorCode, Str};

#[derive(Debug, Default, PartialEq)]
pub struct Roster {
    by_id: BTreeMap<Str, Member>,
    /// The member id of each static member.
    by_instance: BTreeMap<Str, Str>,
    /// Every partition that some member is assigned or has yet to revoke.
    taken: FxHashSet<PartitionId>,
    /// The member epochs of the members that own all of their target assignment.
    settled: Tally<i32>,
    pub topics: Tally<Str>,
    pub patterns: Tally<Str>,
    pub assignors: Tally<Str>,
    classic_protocols: Tally<Str>,
    classic_members: usize,
}

impl Roster {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, &Member)> {
        self.by_id.iter()
    }

    pub fn ids(&self) -> Vec<Str> {
        self.by_id.keys().cloned().collect()
    }

    pub fn id_of_instance(&self, instance_id: Option<&Str>) -> Option<&Str> {
        self.by_instance.get(instance_id?)
    }

    /// The member that sent a request, unless it is unknown or another has taken its instance id.
    pub fn identify(&self, id: &str, instance_id: Option<&Str>) -> Result<&Member, ErrorCode> {
        if instance_id.is_some() && self.id_of_instance(instance_id).ok_or(ErrorCode::UnknownMemberId)? != id
        {
            return Err(ErrorCode::FencedInstanceId);
        }
        self.get(id).ok_or(ErrorCode::UnknownMemberId)
    }

    pub fn is_taken(&self, partition: &PartitionId) -> bool {
        self.taken.contains(partition)
    }

    pub fn all_settled_at(&self, epoch: i32) -> bool {
        self.settled.count(&epoch) == self.len()
    }

    pub fn all_classic(&self) -> bool {
        self.classic_members == self.len()
    }

    pub fn all_classic_support(&self, protocol: &Str) -> bool {
        self.classic_protocols.count(protocol) == self.classic_members
    }

    pub fn set_profile(&mut self, id: &Str, profile: Arc<Profile>) {
        let old = mem::replace(&mut self.enrol(id).profile, profile.clone());
        self.count_profile(id, &old, -1);
        self.count_profile(id, &profile, 1);
    }

    pub fn set_target(&mut self, id: &Str, target: Target) {
        self.enrol(id).target = target;
    }

    pub fn set_holding(&mut self, id: &Str, holding: Holding) {
        let old = mem::take(&mut self.enrol(id).holding);
        self.release(&old);
        self.taken.extend(holding.partitions());
        self.settled.adjust(settled_epoch(&holding), 1);
        self.enrol(id).holding = holding;
    }

    pub fn remove(&mut self, id: &Str) {
        if let Some(member) = self.by_id.remove(id) {
            self.count_profile(id, &member.profile, -1);
            self.release(&member.holding);
        }
    }

    /// Rebuilds `owned` after a load. A log that is compacted while it is read can show a partition's new
    /// owner before the old owner's release.
    pub fn recount_partitions(&mut self) {
        self.taken = self.by_id.values().flat_map(|member| member.holding.partitions()).copied().collect();
    }

    /// After compaction, any of a member's records may be its first.
    fn enrol(&mut self, id: &Str) -> &mut Member {
        self.by_id.entry(id.clone()).or_default()
    }

    fn release(&mut self, holding: &Holding) {
        holding.partitions().for_each(|partition| _ = self.taken.remove(partition));
        self.settled.adjust(settled_epoch(holding), -1);
    }

    fn count_profile(&mut self, id: &Str, profile: &Profile, by: isize) {
        self.topics.adjust(&profile.topics, by);
        self.patterns.adjust(profile.pattern(), by);
        self.assignors.adjust(&profile.assignor, by);
        if let Some(classic) = &profile.classic {
            self.classic_protocols.adjust(classic.protocols.iter().map(|protocol| &protocol.name), by);
            self.classic_members = self.classic_members.saturating_add_signed(by);
        }
        match &profile.instance_id {
            Some(instance_id) if by > 0 => drop(self.by_instance.insert(instance_id.clone(), id.clone())),
            Some(instance_id) if self.by_instance.get(instance_id) == Some(id) => {
                self.by_instance.remove(instance_id);
            }
            _ => {}
        }
    }
}

fn settled_epoch(holding: &Holding) -> Option<&i32> {
    Some(&holding.epoch).filter(|&&epoch| epoch > 0 && holding.progress == Progress::Stable)
}
