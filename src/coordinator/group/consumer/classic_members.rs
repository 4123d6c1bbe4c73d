//! Members on the classic protocol in a consumer group, during an online migration (KIP-848).
//!
//! Each such member goes through a rebalance of its own, with the coordinator as the leader: JoinGroup
//! reports what it owns, SyncGroup fetches its assignment, and its generation is its member epoch. No request
//! is parked.

use super::ConsumerGroup;
use super::embedded::{self, PROTOCOL_TYPE, Subscription};
use super::heartbeat::sorted_topics;
use super::member::{Member, Progress};
use crate::coordinator::TooLarge;
use crate::coordinator::group::Context;
use crate::coordinator::group::classic::{self, new_member_id};
use crate::coordinator::group::operation::JoinGroup;
use crate::coordinator::group::record::consumer::{ClassicProfile, ClassicProtocol, Profile};
use crate::wire::messages::heartbeat::HeartbeatRequest;
use crate::wire::messages::join_group::JoinGroupResponse;
use crate::wire::messages::leave_group::MemberIdentity;
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::wire::{ErrorCode, Str};

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        cx: &mut Context,
        join: &JoinGroup,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let (request, joiner) = (&join.request, classic::Member::new(join));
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
        let profile = classic_profile(cx, &joiner, &subscription)?;
        let instance_id = joiner.instance_id.as_ref();
        if !is_new && instance_id.is_some() {
            self.members.identify(&id, instance_id)?;
        } else if let Some(old_id) = self.members.id_of_instance(instance_id).cloned() {
            self.may_downgrade |= self.members.get(&old_id).is_some_and(|old| !old.is_classic());
            self.replace(cx, &old_id, &id)?;
        }
        let resubscribed = self.set_profile(cx, &id, profile)?;
        self.renew_session(cx, &id);
        self.duties.set(&id, cx.now.after_ms(joiner.rebalance_timeout_ms));
        self.advance(cx);
        let owned = embedded::with_ids(&cx.image, subscription.owned);
        self.reconcile(cx, &id, Some(&owned), resubscribed)?;
        Ok(JoinGroupResponse {
            generation_id: self.members.identify(&id, None)?.holding.epoch,
            protocol_type: Some(PROTOCOL_TYPE),
            protocol_name: joiner.protocols.first().map(|protocol| protocol.name.clone()),
            member_id: id,
            ..Default::default()
        })
    }

    pub fn classic_sync(
        &mut self,
        cx: &Context,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let id = &request.member_id;
        let member = self.classic_member(id, request.group_instance_id.as_ref(), request.generation_id)?;
        let mut offered = member.profile.classic.iter().flat_map(|classic| &classic.protocols);
        if request.protocol_type.as_ref().is_some_and(|kind| *kind != PROTOCOL_TYPE)
            || request.protocol_name.as_ref().is_some_and(|name| !offered.any(|offer| offer.name == *name))
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        // A member with partitions to revoke is answered despite its old epoch, since only this response
        // tells it which.
        if member.holding.epoch != self.target.epoch && member.holding.progress != Progress::Revoking {
            return Err(ErrorCode::RebalanceInProgress);
        }
        let assignment = embedded::share_of(&cx.image, member);
        self.duties.cancel(id);
        self.renew_session(cx, id);
        let (protocol_type, protocol_name) = (request.protocol_type.clone(), request.protocol_name.clone());
        Ok(SyncGroupResponse { protocol_type, protocol_name, assignment, ..Default::default() })
    }

    pub fn classic_heartbeat(
        &mut self,
        cx: &mut Context,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let id = &request.member_id;
        self.classic_member(id, request.group_instance_id.as_ref(), request.generation_id)?;
        self.renew_session(cx, id);
        self.advance(cx);
        let member = self.members.identify(id, None)?;
        let is_current =
            member.holding.epoch == self.target.epoch && member.holding.progress != Progress::Revoking;
        if is_current && !self.can_complete(member) {
            return Ok(());
        }
        self.duties.set_if_absent(id, cx.now.after_ms(member.profile.rebalance_timeout_ms));
        Err(ErrorCode::RebalanceInProgress)
    }

    /// This is also how an administrator removes a member of either protocol.
    pub fn classic_leave(&mut self, cx: &mut Context, who: &MemberIdentity) -> Result<(), ErrorCode> {
        let instance_id = who.group_instance_id.as_ref();
        let named = self.members.id_of_instance(instance_id).filter(|_| who.member_id.is_empty());
        let id = named.unwrap_or(&who.member_id).clone();
        self.members.identify(&id, instance_id)?;
        self.remove(cx, &id);
        Ok(())
    }

    fn check_join(
        &self,
        cx: &Context,
        JoinGroup { request, .. }: &JoinGroup,
    ) -> Result<Subscription, ErrorCode> {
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
    ) -> Result<&Member, ErrorCode> {
        match self.members.identify(id, instance_id)? {
            member if !member.is_classic() => Err(ErrorCode::UnknownMemberId),
            member if member.holding.epoch != generation => Err(ErrorCode::IllegalGeneration),
            member => Ok(member),
        }
    }
}

pub fn classic_profile(
    cx: &Context,
    member: &classic::Member,
    subscription: &Subscription,
) -> Result<Profile, TooLarge> {
    let protocols = member
        .protocols
        .iter()
        .map(|protocol| ClassicProtocol { name: protocol.name.clone(), metadata: protocol.metadata.clone() });
    Ok(Profile {
        instance_id: member.instance_id.clone(),
        rack_id: subscription.rack_id.clone().filter(|rack| !rack.is_empty()),
        client_id: member.client_id.clone(),
        client_host: member.client_host.clone(),
        topics: sorted_topics(cx, &subscription.topics)?,
        pattern: None,
        rebalance_timeout_ms: member.rebalance_timeout_ms,
        assignor: None,
        classic: Some(Box::new(ClassicProfile {
            session_timeout_ms: member.session_timeout_ms,
            protocols: protocols.collect(),
        })),
    })
}
