//! Members on the classic protocol in a consumer group, during an online migration (KIP-848).
//!
//! Each such member goes through a rebalance of its own, with the coordinator as the leader: JoinGroup
//! reports what it owns, SyncGroup fetches its assignment, and its generation is its member epoch. No request
//! is parked.

use super::ConsumerGroup;
use super::embedded::{self, ConsumerProtocolSubscription, PROTOCOL_TYPE};
use super::heartbeat::sorted_topics;
use super::member::{ConsumerMember, MemberState};
use crate::coordinator::TooLarge;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::classic::{self, new_member_id};
use crate::coordinator::group::operation::JoinGroup;
use crate::coordinator::group::record::consumer::{ClassicMemberMetadata, ClassicProtocol, MemberMetadata};
use crate::wire::messages::heartbeat::HeartbeatRequest;
use crate::wire::messages::join_group::JoinGroupResponse;
use crate::wire::messages::leave_group::MemberIdentity;
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::wire::{ErrorCode, Str};

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        cx: &mut GroupContext,
        join: &JoinGroup,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let request = &join.request;
        let joiner = classic::ClassicMember::new(join);
        let subscription = self.check_join(cx, join)?;
        let is_new = request.member_id.is_empty();
        let id = if is_new { new_member_id(cx, join) } else { request.member_id.clone() };
        if join.must_ask_for_id() {
            let error_code = ErrorCode::MemberIdRequired;
            return Ok(JoinGroupResponse {
                error_code,
                member_id: id,
                protocol_name: None,
                ..Default::default()
            });
        }
        let metadata = classic_metadata(cx, &joiner, &subscription)?;
        let instance_id = joiner.instance_id.as_ref();
        if !is_new && instance_id.is_some() {
            self.members.identify(&id, instance_id)?;
        } else if let Some(old_id) = self.members.id_of_instance(instance_id).cloned() {
            self.may_downgrade |= self.members.get(&old_id).is_some_and(|old| !old.is_classic());
            self.replace(cx, &old_id, &id)?;
        }
        let resubscribed = self.set_metadata(cx, &id, metadata)?;
        self.renew_session(cx, &id);
        self.rebalance_timeouts.set(&id, cx.now.after_ms(joiner.rebalance_timeout_ms));
        self.advance(cx);
        let owned = embedded::with_ids(&cx.image, subscription.owned);
        self.reconcile(cx, &id, Some(&owned), resubscribed)?;
        Ok(JoinGroupResponse {
            generation_id: self.members.identify(&id, None)?.current.epoch,
            protocol_type: Some(PROTOCOL_TYPE),
            protocol_name: joiner.protocols.first().map(|protocol| protocol.name.clone()),
            member_id: id,
            ..Default::default()
        })
    }

    pub fn classic_sync(
        &mut self,
        cx: &GroupContext,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let id = &request.member_id;
        let member = self.classic_member(id, request.group_instance_id.as_ref(), request.generation_id)?;
        let mut offered = member.metadata.classic.iter().flat_map(|classic| &classic.protocols);
        if request.protocol_type.as_ref().is_some_and(|kind| *kind != PROTOCOL_TYPE)
            || request.protocol_name.as_ref().is_some_and(|name| !offered.any(|offer| offer.name == *name))
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        // A member with partitions to revoke is answered despite its old epoch, since only this response
        // tells it which.
        if member.current.epoch != self.target.epoch
            && member.current.state != MemberState::UnrevokedPartitions
        {
            return Err(ErrorCode::RebalanceInProgress);
        }
        let assignment = embedded::encode_assignment(&cx.image, member);
        self.rebalance_timeouts.cancel(id);
        self.renew_session(cx, id);
        let protocol_type = request.protocol_type.clone();
        let protocol_name = request.protocol_name.clone();
        Ok(SyncGroupResponse { protocol_type, protocol_name, assignment, ..Default::default() })
    }

    pub fn classic_heartbeat(
        &mut self,
        cx: &mut GroupContext,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let id = &request.member_id;
        self.classic_member(id, request.group_instance_id.as_ref(), request.generation_id)?;
        self.renew_session(cx, id);
        self.advance(cx);
        let member = self.members.identify(id, None)?;
        let is_current = member.current.epoch == self.target.epoch
            && member.current.state != MemberState::UnrevokedPartitions;
        if is_current && !self.can_complete(member) {
            return Ok(());
        }
        self.rebalance_timeouts.set_if_absent(id, cx.now.after_ms(member.metadata.rebalance_timeout_ms));
        Err(ErrorCode::RebalanceInProgress)
    }

    /// This is also how an administrator removes a member of either protocol.
    pub fn classic_leave(&mut self, cx: &mut GroupContext, who: &MemberIdentity) -> Result<(), ErrorCode> {
        let instance_id = who.group_instance_id.as_ref();
        let named = self.members.id_of_instance(instance_id).filter(|_| who.member_id.is_empty());
        let id = named.unwrap_or(&who.member_id).clone();
        self.members.identify(&id, instance_id)?;
        self.remove(cx, &id);
        Ok(())
    }

    fn check_join(
        &self,
        cx: &GroupContext,
        JoinGroup { request, .. }: &JoinGroup,
    ) -> Result<ConsumerProtocolSubscription, ErrorCode> {
        let policy = cx.config.consumer.migration;
        if !self.has_room_for(cx, &request.member_id, request.group_instance_id.as_ref()) {
            return Err(ErrorCode::GroupMaxSizeReached);
        }
        // The classic members must share a protocol, in case the group goes back to theirs.
        let fits = (policy.upgrades || policy.downgrades)
            && request.protocol_type == PROTOCOL_TYPE
            && request.protocols.iter().any(|protocol| self.members.all_classic_support(&protocol.name));
        let first = request.protocols.first().filter(|_| fits);
        first
            .and_then(|protocol| embedded::read(&protocol.metadata))
            .ok_or(ErrorCode::InconsistentGroupProtocol)
    }

    fn classic_member(
        &self,
        id: &str,
        instance_id: Option<&Str>,
        generation: i32,
    ) -> Result<&ConsumerMember, ErrorCode> {
        match self.members.identify(id, instance_id)? {
            member if !member.is_classic() => Err(ErrorCode::UnknownMemberId),
            member if member.current.epoch != generation => Err(ErrorCode::IllegalGeneration),
            member => Ok(member),
        }
    }
}

pub fn classic_metadata(
    cx: &GroupContext,
    member: &classic::ClassicMember,
    subscription: &ConsumerProtocolSubscription,
) -> Result<MemberMetadata, TooLarge> {
    let protocols = member
        .protocols
        .iter()
        .map(|protocol| ClassicProtocol { name: protocol.name.clone(), metadata: protocol.metadata.clone() });
    Ok(MemberMetadata {
        instance_id: member.instance_id.clone(),
        rack_id: subscription.rack_id.clone().filter(|rack| !rack.is_empty()),
        client_id: member.client_id.clone(),
        client_host: member.client_host.clone(),
        topics: sorted_topics(cx, &subscription.topics)?,
        pattern: None,
        rebalance_timeout_ms: member.rebalance_timeout_ms,
        assignor: None,
        classic: Some(Box::new(ClassicMemberMetadata {
            session_timeout_ms: member.session_timeout_ms,
            protocols: protocols.collect(),
        })),
    })
}
