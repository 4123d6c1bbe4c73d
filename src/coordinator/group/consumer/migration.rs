//! Online migration of a group between the classic and consumer protocols (KIP-848). An upgrade or a
//! downgrade is one batch: tombstones for the old records, and the new records.
//!
//! Kafka's counterparts are `ConsumerGroup.fromClassicGroup` and `ClassicGroup.fromConsumerGroup`.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use super::classic_members::classic_profile;
use super::embedded::{self, NamedPartitions, PROTOCOL_TYPE, Share, Subscription};
use super::heartbeat::is_full;
use super::member::{Held, Holding, Progress, each_of, target_to_value};
use super::{ConsumerGroup, FIRST_EPOCH, HeartbeatError};
use crate::coordinator::group::Context;
use crate::coordinator::group::classic::{self, ClassicGroup};
use crate::coordinator::group::record::consumer::{Change, EpochValue, TargetEpochValue};
use crate::coordinator::group::record::{GroupKey, GroupValue, MemberValue, Record};
use crate::metadata::{Image, PartitionId};
use crate::wire::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use crate::wire::{ErrorCode, Str};

impl ConsumerGroup {
    /// Creates a consumer group, upgrading `classic` if there is one. Its members keep their partitions.
    pub fn found(
        cx: &mut Context,
        joining: &ConsumerGroupHeartbeatRequest,
        classic: Option<&mut ClassicGroup>,
    ) -> Result<Self, HeartbeatError> {
        let id = &joining.group_id;
        let live = classic.as_deref().filter(|classic| classic.has_members());
        let epoch = live.map_or(FIRST_EPOCH, |classic| classic.generation().max(FIRST_EPOCH));
        let mut changes = vec![
            Change::Epoch(Some(EpochValue { epoch, metadata_hash: 0 })),
            Change::TargetEpoch(Some(TargetEpochValue { epoch, timestamp: 0 })),
        ];
        if let Some(classic) = live {
            changes.extend(inherit(cx, classic, epoch)?);
            check_room(cx, classic, joining.instance_id.as_ref())?;
        }
        let mut group = Self::new(id.clone());
        changes.iter().for_each(|change| group.apply(change));
        let tombstone = classic.is_some().then(|| Record::Group(GroupKey { group: id.clone() }, None));
        cx.output.try_record(&tombstone.into_iter().chain(group.records(changes)).collect::<Vec<_>>())?;
        if let Some(classic) = classic {
            tracing::info!(group = ?id, members = group.members.len(), "moving to the consumer protocol");
            classic.dismiss_parked(cx);
        }
        group.resume(cx);
        Ok(group)
    }

    /// Replaces this empty group with a classic one. The offsets' retention still counts from when the group
    /// became empty.
    pub fn vacate(&self, cx: &mut Context) -> ClassicGroup {
        let current_state_timestamp = self.target.timestamp;
        let value =
            GroupValue { protocol_type: PROTOCOL_TYPE, current_state_timestamp, ..Default::default() };
        self.tombstones().iter().for_each(|tombstone| cx.output.record(tombstone));
        cx.output.record(&Record::Group(GroupKey { group: self.id.clone() }, Some(value.clone())));
        ClassicGroup::from_record(self.id.clone(), value)
    }

    /// The classic group that replaces this one, if the last member on the consumer protocol has just left.
    pub fn downgrade(&mut self, cx: &mut Context) -> Option<ClassicGroup> {
        let is_due = mem::take(&mut self.may_downgrade) && self.has_members() && self.members.all_classic();
        if !is_due || !cx.config.consumer.migration.downgrades || self.members.len() > cx.config.max_size {
            return None;
        }
        let value = self.to_classic(cx)?;
        let mut records = self.tombstones();
        records.push(Record::Group(GroupKey { group: self.id.clone() }, Some(value.clone())));
        if let Err(error) = cx.output.try_record(&records) {
            tracing::warn!(group = ?self.id, "cannot move to the classic protocol: {error}");
            return None;
        }
        tracing::info!(group = ?self.id, members = self.members.len(), "moving to the classic protocol");
        let mut classic = ClassicGroup::from_record(self.id.clone(), value);
        classic.resume(cx);
        Some(classic)
    }

    fn to_classic(&self, cx: &Context) -> Option<GroupValue> {
        let (_, first) = self.members.iter().next()?;
        let mut offered = first.profile.classic.as_ref()?.protocols.iter().map(|protocol| &protocol.name);
        let protocol = offered.find(|name| self.members.all_classic_support(name))?;
        let members = self.members.iter().map(|(id, member)| {
            let (profile, classic) = (&member.profile, member.profile.classic.as_ref()?);
            Some(MemberValue {
                member_id: id.clone(),
                group_instance_id: profile.instance_id.clone(),
                client_id: profile.client_id.clone(),
                client_host: profile.client_host.clone(),
                rebalance_timeout: profile.rebalance_timeout_ms,
                session_timeout: classic.session_timeout_ms,
                subscription: classic
                    .protocols
                    .iter()
                    .find(|offer| offer.name == *protocol)?
                    .metadata
                    .clone(),
                assignment: embedded::share_of(&cx.image, member),
            })
        });
        Some(GroupValue {
            protocol_type: PROTOCOL_TYPE,
            // The members that are up to date can then still commit before they rejoin.
            generation: self.target.epoch,
            protocol: Some(protocol.clone()),
            // A group with no leader rebalances whenever it is loaded, so no crash can leave partitions
            // unassigned.
            leader: None,
            current_state_timestamp: cx.now.unix_ms,
            members: members.collect::<Option<_>>()?,
        })
    }
}

/// The consumer group records for the members of a classic group.
fn inherit(cx: &Context, classic: &ClassicGroup, epoch: i32) -> Result<Vec<Change>, HeartbeatError> {
    check_upgrade(cx, classic)?;
    let mut taken = BTreeSet::new();
    let mut claim = |topics| -> Held {
        partitions_in(&cx.image, topics)
            .into_iter()
            .filter(|&id| taken.insert(id))
            .map(|id| (id, epoch))
            .collect()
    };
    let mut heirs = Vec::new();
    for (id, member) in classic.members() {
        let (subscription, share) = read_member(member)?;
        heirs.push((id, member, subscription, claim(share.topics)));
    }
    let mut changes = Vec::new();
    for (id, member, subscription, assigned) in heirs {
        let profile = classic_profile(cx, member, &subscription)?;
        // In the middle of a cooperative rebalance, a member owns more than its last assignment.
        let revoking = claim(subscription.owned);
        let progress = if revoking.is_empty() { Progress::Stable } else { Progress::Revoking };
        let target = target_to_value(&assigned.keys().copied().collect::<Vec<_>>());
        let holding = Holding { epoch, previous_epoch: epoch, progress, assigned, revoking };
        changes.push(Change::Profile(id.clone(), Some(Arc::new(profile))));
        changes.push(Change::Target(id.clone(), Some(target)));
        changes.push(Change::Holding(id.clone(), Some(holding.to_value())));
    }
    Ok(changes)
}

fn check_upgrade(cx: &Context, classic: &ClassicGroup) -> Result<(), HeartbeatError> {
    if !cx.config.consumer.migration.upgrades {
        Err(cannot_upgrade("group.consumer.migration.policy forbids that"))
    } else if !classic.is_of_consumers() {
        Err(cannot_upgrade("its members are not consumers"))
    } else if classic.members().count() > cx.config.consumer.max_size {
        Err(cannot_upgrade("it has more members than group.consumer.max.size"))
    } else {
        Ok(())
    }
}

/// Checks that the joining member will fit. One that is rejected must not upgrade the group, which would make
/// it rebalance.
fn check_room(cx: &Context, classic: &ClassicGroup, instance_id: Option<&Str>) -> Result<(), HeartbeatError> {
    let is_known = |id| classic.members().any(|(_, member)| member.instance_id.as_ref() == Some(id));
    let has_room =
        classic.members().count() < cx.config.consumer.max_size || instance_id.is_some_and(is_known);
    if has_room { Ok(()) } else { Err(is_full(cx)) }
}

fn read_member(member: &classic::Member) -> Result<(Subscription, Share), HeartbeatError> {
    let subscription = member.protocols.first().and_then(|protocol| embedded::read(&protocol.metadata));
    let share = if member.assignment.is_empty() {
        Some(Share::default())
    } else {
        embedded::read(&member.assignment)
    };
    let (subscription, share) =
        subscription.zip(share).ok_or_else(|| cannot_upgrade("a member cannot be read"))?;
    // With this assignor librdkafka's leader echoes each member's own user data, which nobody reads.
    let is_sticky = member.protocols.first().is_some_and(|protocol| protocol.name == "cooperative-sticky");
    if !is_sticky && share.user_data.as_ref().is_some_and(|data| !data.is_empty()) {
        return Err(cannot_upgrade("its assignor hands out more than partitions"));
    }
    Ok((subscription, share))
}

fn partitions_in(image: &Image, topics: Vec<NamedPartitions>) -> Vec<PartitionId> {
    each_of(&embedded::with_ids(image, topics)).filter(|&id| image.partition(id).is_some()).collect()
}

fn cannot_upgrade(reason: &str) -> HeartbeatError {
    let message =
        format!("The group is on the classic protocol, and cannot move while it has members: {reason}.");
    HeartbeatError::new(ErrorCode::GroupIdNotFound, message)
}
