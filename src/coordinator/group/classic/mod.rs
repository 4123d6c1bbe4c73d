//! A group on the classic protocol: all members join, their leader computes the assignment, and all sync to
//! get their part of it.
//!
//! Kafka's counterpart is `ClassicGroup`. Static members are from KIP-345.

mod join;
mod members;
mod rebalance;
mod stored;
mod subscription;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;

use self::members::{ClassicMembers, JoinState};
use super::GroupContext;
use super::offsets::OffsetExpirationCondition;
use super::operation::CommitOffsets;
use crate::coordinator::{Deadlines, RequestId};
use crate::wire::messages::describe_groups::{DescribedGroup, DescribedGroupMember};
use crate::wire::messages::heartbeat::HeartbeatRequest;
use crate::wire::messages::leave_group::MemberIdentity;
use crate::wire::{ErrorCode, Str};

pub use join::{join_error, new_member_id};
pub use members::ClassicMember;
pub use sync::sync_error;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum ClassicGroupState {
    #[default]
    Empty,
    /// The first rebalance of an empty group, which Kafka also calls PreparingRebalance. It is extended while
    /// members keep arriving, up to `limit` (`group.initial.rebalance.delay.ms`, KIP-134).
    InitialRebalance {
        limit: Instant,
        arrivals: bool,
    },
    /// Waiting for every member to join again.
    PreparingRebalance,
    /// Waiting for the leader's assignment.
    CompletingRebalance,
    Stable,
}

#[derive(Debug, Default)]
pub struct ClassicGroup {
    id: Str,
    state: ClassicGroupState,
    /// When the group entered its state, on the wall clock.
    state_since_ms: i64,
    /// When the wait for joins, or for syncs, ends.
    state_deadline: Option<Instant>,
    rebalancing_since: Option<Instant>,
    generation: i32,
    /// Empty until the first member has joined.
    protocol_type: Str,
    protocol: Option<Str>,
    leader: Option<Str>,
    members: ClassicMembers,
    /// Member ids that were handed out, and that nobody has joined with yet.
    pending: BTreeSet<Str>,
    /// When the session of each member, or pending id, expires.
    sessions: Deadlines,
    parked_joins: BTreeMap<Str, RequestId>,
    parked_syncs: BTreeMap<Str, RequestId>,
}

impl ClassicGroup {
    pub fn new(id: Str, now_ms: i64) -> Self {
        Self { id, state_since_ms: now_ms, ..Self::default() }
    }

    /// Whether the group has no member and expects none.
    pub fn is_vacant(&self) -> bool {
        self.state == ClassicGroupState::Empty && self.pending.is_empty()
    }

    pub fn has_members(&self) -> bool {
        self.state != ClassicGroupState::Empty
    }

    pub fn members(&self) -> impl Iterator<Item = (&Str, &ClassicMember)> {
        self.members.iter()
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    /// Answers the parked requests with REBALANCE_IN_PROGRESS, since the group is being upgraded to the
    /// consumer protocol.
    pub fn dismiss_parked(&mut self, cx: &mut GroupContext) {
        for id in self.members.ids_where(|_, _| true) {
            self.fail_parked(cx, &id, id.clone(), ErrorCode::RebalanceInProgress);
        }
    }

    pub fn protocol_type(&self) -> &Str {
        &self.protocol_type
    }

    /// Kafka's name for the group's state.
    pub fn state_name(&self) -> &'static str {
        match self.state {
            ClassicGroupState::Empty => "Empty",
            ClassicGroupState::InitialRebalance { .. } | ClassicGroupState::PreparingRebalance => {
                "PreparingRebalance"
            }
            ClassicGroupState::CompletingRebalance => "CompletingRebalance",
            ClassicGroupState::Stable => "Stable",
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.sessions.first().into_iter().chain(self.state_deadline).min()
    }

    /// Acts on the deadlines that have come.
    pub fn tick(&mut self, cx: &mut GroupContext) {
        while let Some(id) = self.sessions.pop_due(cx.now.instant) {
            self.session_expired(cx, &id);
        }
        if self.state_deadline.take_if(|deadline| *deadline <= cx.now.instant).is_some() {
            self.state_timed_out(cx);
        }
    }

    pub fn heartbeat(&mut self, cx: &GroupContext, request: &HeartbeatRequest) -> Result<(), ErrorCode> {
        self.check_member(&request.member_id, request.group_instance_id.as_ref(), request.generation_id)?;
        self.renew_session(cx, &request.member_id);
        if self.is_preparing_rebalance() { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    /// Removes the members, with one rebalance for them all. Returns an error code for each.
    pub fn leave(&mut self, cx: &mut GroupContext, leaving: &[MemberIdentity]) -> Vec<ErrorCode> {
        let members_before = self.members.len();
        let codes =
            leaving.iter().map(|who| self.remove_leaving(cx, who).err().unwrap_or(ErrorCode::None)).collect();
        if self.members.len() < members_before {
            self.rebalance(cx, "a member left");
        } else {
            self.finish_join_if_complete(cx);
        }
        codes
    }

    /// Checks that the sender may commit offsets. A commit also counts as a heartbeat.
    pub fn validate_offset_commit(
        &mut self,
        cx: &GroupContext,
        commit: &CommitOffsets,
    ) -> Result<(), ErrorCode> {
        let request = &commit.request;
        let generation = request.generation_id_or_member_epoch;
        if generation < 0 && self.state == ClassicGroupState::Empty || commit.is_anonymous_transaction() {
            return Ok(());
        }
        self.check_member(&request.member_id, request.group_instance_id.as_ref(), generation)?;
        // A transactional commit comes from a producer: it does not show that the member is alive, and the
        // producer cannot act on REBALANCE_IN_PROGRESS.
        if commit.producer.is_some() {
            return Ok(());
        }
        // While joins are collected, members still own their partitions, and commit to give them up.
        // Once the next generation has begun, they own nothing until they have synced.
        if self.state == ClassicGroupState::CompletingRebalance {
            return Err(ErrorCode::RebalanceInProgress);
        }
        self.renew_session(cx, &request.member_id);
        Ok(())
    }

    pub fn expiration_condition(&self) -> OffsetExpirationCondition {
        match self.state {
            ClassicGroupState::Empty if self.protocol_type.is_empty() => {
                OffsetExpirationCondition::SinceCommit
            }
            ClassicGroupState::Empty => OffsetExpirationCondition::SinceEmptied(self.state_since_ms),
            ClassicGroupState::Stable => self
                .subscribed_topics()
                .map_or(OffsetExpirationCondition::Keep, OffsetExpirationCondition::KeepSubscribed),
            _ => OffsetExpirationCondition::Keep,
        }
    }

    pub fn describe(&self) -> DescribedGroup {
        // Until the group is stable its protocol may yet change.
        let protocol = self.protocol.as_ref().filter(|_| self.state == ClassicGroupState::Stable);
        let members = self.members.iter().map(|(id, member)| DescribedGroupMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            member_metadata: member.metadata(protocol),
            member_assignment: member.assignment.clone(),
        });
        DescribedGroup {
            group_id: self.id.clone(),
            group_state: self.state_name().into(),
            protocol_type: self.protocol_type.clone(),
            protocol_data: protocol.cloned().unwrap_or_default(),
            members: members.collect(),
            ..Default::default()
        }
    }

    /// Checks what must hold between steps. A request parked in the wrong state would never be answered.
    pub fn debug_assert_invariants(&self) {
        debug_assert!(self.has_members() || self.members.is_empty(), "an Empty group has members");
        debug_assert!(
            self.parked_joins.is_empty() || self.is_preparing_rebalance(),
            "a JoinGroup is parked outside PreparingRebalance"
        );
        debug_assert!(
            self.parked_syncs.is_empty() || self.state == ClassicGroupState::CompletingRebalance,
            "a SyncGroup is parked outside CompletingRebalance"
        );
    }

    fn is_preparing_rebalance(&self) -> bool {
        matches!(
            self.state,
            ClassicGroupState::InitialRebalance { .. } | ClassicGroupState::PreparingRebalance
        )
    }

    fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    fn check_member(&self, id: &str, instance_id: Option<&Str>, generation: i32) -> Result<(), ErrorCode> {
        self.members.identify(id, instance_id)?;
        if generation == self.generation { Ok(()) } else { Err(ErrorCode::IllegalGeneration) }
    }

    fn assignment_of(&self, id: &str) -> Bytes {
        self.members.get(id).map(|member| member.assignment.clone()).unwrap_or_default()
    }

    fn renew_session(&mut self, cx: &GroupContext, id: &Str) {
        if let Some(member) = self.members.get(id) {
            self.sessions.set(id, cx.now.after_ms(member.session_timeout_ms));
        }
    }

    fn session_expired(&mut self, cx: &mut GroupContext, id: &Str) {
        if self.pending.remove(id) {
            return self.finish_join_if_complete(cx);
        }
        // A member cannot heartbeat while we hold its request. Our answer renews its session.
        let parked = self.parked_joins.contains_key(id) || self.parked_syncs.contains_key(id);
        if parked && self.members.get(id).is_some_and(|member| member.join_state != JoinState::New) {
            return;
        }
        tracing::info!(group = ?self.id, member = ?id, "removing a member whose session has timed out");
        self.remove(cx, id);
        self.rebalance(cx, "a member timed out");
    }

    fn remove_leaving(&mut self, cx: &mut GroupContext, who: &MemberIdentity) -> Result<(), ErrorCode> {
        let instance_id = who.group_instance_id.as_ref();
        let id = if who.member_id.is_empty() {
            // An administrator names a static member by its instance id alone.
            self.members.id_of_instance(instance_id).ok_or(ErrorCode::UnknownMemberId)?.clone()
        } else {
            if !self.pending.contains(&who.member_id) {
                self.members.identify(&who.member_id, instance_id)?;
            }
            who.member_id.clone()
        };
        self.remove(cx, &id);
        Ok(())
    }

    /// Removes a member or a pending id. The caller starts the rebalance.
    fn remove(&mut self, cx: &mut GroupContext, id: &str) {
        self.fail_parked(cx, id, Str::default(), ErrorCode::UnknownMemberId);
        self.members.remove(id);
        self.pending.remove(id);
        self.sessions.cancel(id);
        if self.is_leader(id) {
            self.leader = None;
        }
    }

    /// Fails the parked requests of member `id`. A JoinGroup response carries `told_id` as the member id.
    fn fail_parked(&mut self, cx: &mut GroupContext, id: &str, told_id: Str, error: ErrorCode) {
        if let Some(request_id) = self.parked_joins.remove(id) {
            cx.output.answer(request_id, join_error(told_id, error));
        }
        if let Some(request_id) = self.parked_syncs.remove(id) {
            cx.output.answer(request_id, sync_error(error));
        }
    }
}
