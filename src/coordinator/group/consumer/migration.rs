//! Online migration of a group between the classic and consumer protocols (KIP-848). An upgrade or a
//! downgrade is one batch: tombstones for the old records, and the new records.
//!
//! Kafka's counterparts are `ConsumerGroup.fromClassicGroup` and `ClassicGroup.fromConsumerGroup`.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use super::classic_members::classic_metadata;
use super::embedded::{
    self, ConsumerProtocolAssignment, ConsumerProtocolSubscription, NamedPartitions, PROTOCOL_TYPE,
};
use super::heartbeat::group_is_full;
use super::member::{CurrentAssignment, MemberState, PartitionEpochs, each_of, target_to_value};
use super::{ConsumerGroup, FIRST_EPOCH, HeartbeatError};
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::classic::{self, ClassicGroup};
use crate::coordinator::group::record::consumer::{
    ConsumerRecord, MetadataValue, TargetAssignmentMetadataValue,
};
use crate::coordinator::group::record::{GroupMetadataKey, GroupMetadataValue, MemberValue, Record};
use crate::metadata::{Image, PartitionId};
use crate::wire::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use crate::wire::{ErrorCode, Str};

impl ConsumerGroup {
    /// Creates a consumer group, upgrading `classic` if there is one. Its members keep their partitions.
    pub fn create(
        cx: &mut GroupContext,
        joining: &ConsumerGroupHeartbeatRequest,
        classic: Option<&mut ClassicGroup>,
    ) -> Result<Self, HeartbeatError> {
        let id = &joining.group_id;
        let live = classic.as_deref().filter(|classic| classic.has_members());
        let epoch = live.map_or(FIRST_EPOCH, |classic| classic.generation().max(FIRST_EPOCH));
        let mut changes = vec![
            ConsumerRecord::Metadata(Some(MetadataValue { epoch, metadata_hash: 0 })),
            ConsumerRecord::TargetAssignmentMetadata(Some(TargetAssignmentMetadataValue {
                epoch,
                timestamp: 0,
            })),
        ];
        if let Some(classic) = live {
            changes.extend(convert_members(cx, classic, epoch)?);
            check_room(cx, classic, joining.instance_id.as_ref())?;
        }
        let mut group = Self::new(id.clone());
        changes.iter().for_each(|change| group.apply(change));
        debug_assert!(group.members.has_single_owners(), "an upgrade gives a partition two owners");
        let tombstone =
            classic.is_some().then(|| Record::Group(GroupMetadataKey { group: id.clone() }, None));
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
    pub fn to_empty_classic(&self, cx: &mut GroupContext) -> ClassicGroup {
        let current_state_timestamp = self.target.timestamp;
        let value = GroupMetadataValue {
            protocol_type: PROTOCOL_TYPE,
            current_state_timestamp,
            ..Default::default()
        };
        self.tombstones().iter().for_each(|tombstone| cx.output.record(tombstone));
        cx.output.record(&Record::Group(GroupMetadataKey { group: self.id.clone() }, Some(value.clone())));
        ClassicGroup::from_record(self.id.clone(), value)
    }

    /// The classic group that replaces this one, if the last member on the consumer protocol has just left.
    pub fn downgrade(&mut self, cx: &mut GroupContext) -> Option<ClassicGroup> {
        let is_due = mem::take(&mut self.may_downgrade) && self.has_members() && self.members.all_classic();
        if !is_due || !cx.config.consumer.migration.downgrades || self.members.len() > cx.config.max_size {
            return None;
        }
        let value = self.to_classic(cx)?;
        let mut records = self.tombstones();
        records.push(Record::Group(GroupMetadataKey { group: self.id.clone() }, Some(value.clone())));
        if let Err(error) = cx.output.try_record(&records) {
            tracing::warn!(group = ?self.id, "cannot move to the classic protocol: {error}");
            return None;
        }
        tracing::info!(group = ?self.id, members = self.members.len(), "moving to the classic protocol");
        let mut classic = ClassicGroup::from_record(self.id.clone(), value);
        classic.resume(cx);
        Some(classic)
    }

    fn to_classic(&self, cx: &GroupContext) -> Option<GroupMetadataValue> {
        let (_, first) = self.members.iter().next()?;
        let mut offered = first.metadata.classic.as_ref()?.protocols.iter().map(|protocol| &protocol.name);
        let protocol = offered.find(|name| self.members.all_classic_support(name))?;
        let members = self.members.iter().map(|(id, member)| {
            let metadata = &member.metadata;
            let classic = member.metadata.classic.as_ref()?;
            Some(MemberValue {
                member_id: id.clone(),
                group_instance_id: metadata.instance_id.clone(),
                client_id: metadata.client_id.clone(),
                client_host: metadata.client_host.clone(),
                rebalance_timeout: metadata.rebalance_timeout_ms,
                session_timeout: classic.session_timeout_ms,
                subscription: classic
                    .protocols
                    .iter()
                    .find(|offer| offer.name == *protocol)?
                    .metadata
                    .clone(),
                assignment: embedded::encode_assignment(&cx.image, member),
            })
        });
        Some(GroupMetadataValue {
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
fn convert_members(
    cx: &GroupContext,
    classic: &ClassicGroup,
    epoch: i32,
) -> Result<Vec<ConsumerRecord>, HeartbeatError> {
    check_upgrade(cx, classic)?;
    let mut owned = BTreeSet::new();
    let mut claim = |topics| -> PartitionEpochs {
        partitions_in(&cx.image, topics)
            .into_iter()
            .filter(|&id| owned.insert(id))
            .map(|id| (id, epoch))
            .collect()
    };
    let mut converted = Vec::new();
    for (id, member) in classic.members() {
        let (subscription, assignment) = read_member(member)?;
        converted.push((id, member, subscription, claim(assignment.topics)));
    }
    let mut changes = Vec::new();
    for (id, member, subscription, assigned) in converted {
        let metadata = classic_metadata(cx, member, &subscription)?;
        // In the middle of a cooperative rebalance, a member owns more than its last assignment.
        let revoking = claim(subscription.owned);
        let state = if revoking.is_empty() { MemberState::Stable } else { MemberState::UnrevokedPartitions };
        let target = target_to_value(&assigned.keys().copied().collect::<Vec<_>>());
        let current = CurrentAssignment { epoch, previous_epoch: epoch, state, assigned, revoking };
        changes.push(ConsumerRecord::MemberMetadata(id.clone(), Some(Arc::new(metadata))));
        changes.push(ConsumerRecord::TargetAssignmentMember(id.clone(), Some(target)));
        changes.push(ConsumerRecord::CurrentMemberAssignment(id.clone(), Some(current.to_value())));
    }
    Ok(changes)
}

fn check_upgrade(cx: &GroupContext, classic: &ClassicGroup) -> Result<(), HeartbeatError> {
    if !cx.config.consumer.migration.upgrades {
        Err(cannot_upgrade("group.consumer.migration.policy forbids that"))
    } else if !classic.has_consumer_protocol_type() {
        Err(cannot_upgrade("its members are not consumers"))
    } else if classic.members().count() > cx.config.consumer.max_size {
        Err(cannot_upgrade("it has more members than group.consumer.max.size"))
    } else {
        Ok(())
    }
}

/// Checks that the joining member will fit. One that is rejected must not upgrade the group, which would make
/// it rebalance.
fn check_room(
    cx: &GroupContext,
    classic: &ClassicGroup,
    instance_id: Option<&Str>,
) -> Result<(), HeartbeatError> {
    let is_known = |id| classic.members().any(|(_, member)| member.instance_id.as_ref() == Some(id));
    let has_room =
        classic.members().count() < cx.config.consumer.max_size || instance_id.is_some_and(is_known);
    if has_room { Ok(()) } else { Err(group_is_full(cx)) }
}

fn read_member(
    member: &classic::ClassicMember,
) -> Result<(ConsumerProtocolSubscription, ConsumerProtocolAssignment), HeartbeatError> {
    let subscription = member.protocols.first().and_then(|protocol| embedded::read(&protocol.metadata));
    let assignment = if member.assignment.is_empty() {
        Some(ConsumerProtocolAssignment::default())
    } else {
        embedded::read(&member.assignment)
    };
    let (subscription, assignment) =
        subscription.zip(assignment).ok_or_else(|| cannot_upgrade("a member cannot be read"))?;
    // With this assignor librdkafka's leader echoes each member's own user data, which nobody reads.
    let is_sticky = member.protocols.first().is_some_and(|protocol| protocol.name == "cooperative-sticky");
    if !is_sticky && assignment.user_data.as_ref().is_some_and(|data| !data.is_empty()) {
        return Err(cannot_upgrade("its assignor hands out more than partitions"));
    }
    Ok((subscription, assignment))
}

fn partitions_in(image: &Image, topics: Vec<NamedPartitions>) -> Vec<PartitionId> {
    each_of(&embedded::with_ids(image, topics)).filter(|&id| image.partition(id).is_some()).collect()
}

fn cannot_upgrade(reason: &str) -> HeartbeatError {
    let message =
        format!("The group is on the classic protocol, and cannot move while it has members: {reason}.");
    HeartbeatError::new(ErrorCode::GroupIdNotFound, message)
}
