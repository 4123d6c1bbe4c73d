//! JoinGroup: who may join, and whether that takes a rebalance.
//!
//! Kafka's counterpart is `GroupMetadataManager.classicGroupJoin`.

use super::members::ClassicMember;
use super::{ClassicGroup, ClassicGroupState};
use crate::coordinator::RequestId;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::operation::{Answer, JoinGroup};
use crate::wire::messages::join_group::{JoinGroupRequest, JoinGroupResponse, JoinGroupResponseMember};
use crate::wire::{ErrorCode, Str};

/// From this version a leader can be told to keep the assignment as it is (KIP-814).
const SKIPS_ASSIGNMENT: i16 = 9;
/// How long a new member may wait for its first generation. Its client has given up by then.
const NEW_MEMBER_JOIN_TIMEOUT_MS: i32 = 5 * 60 * 1000;
/// How much of the client's own name goes into a member id, which must fit a 16-bit length.
const MAX_ID_PREFIX: usize = 1024;

pub fn join_error(member_id: Str, error_code: ErrorCode) -> Answer {
    Answer::JoinGroup(JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() })
}

impl ClassicGroup {
    pub fn join(&mut self, cx: &mut GroupContext, request_id: RequestId, join: &JoinGroup) {
        let request = &join.request;
        let id = &request.member_id;
        let instance_id = request.group_instance_id.as_ref();
        let predecessor = self.members.id_of_instance(instance_id).filter(|_| id.is_empty()).cloned();

        if !self.has_room_for(cx, predecessor.as_ref().unwrap_or(id)) {
            cx.output.answer(request_id, join_error(Str::default(), ErrorCode::GroupMaxSizeReached));
            self.remove(cx, id);
            self.finish_join_if_complete(cx);
        } else if !self.shares_protocol_with(request) {
            cx.output.answer(request_id, join_error(id.clone(), ErrorCode::InconsistentGroupProtocol));
        } else if let Some(predecessor) = predecessor {
            self.replace_static_member(cx, request_id, join, &predecessor);
        } else if id.is_empty() {
            self.join_new_member(cx, request_id, join);
        } else if instance_id.is_none() && self.pending.remove(id) {
            self.add_member(cx, request_id, join, id.clone());
        } else if let Err(error) = self.rejoin(cx, request_id, join) {
            cx.output.answer(request_id, join_error(id.clone(), error));
        }
    }

    /// The JoinGroup response for member `id` in the current generation. Only the leader's lists the members.
    pub(super) fn join_response(&self, id: &Str) -> JoinGroupResponse {
        let members = self.members.iter().map(|(id, member)| JoinGroupResponseMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            metadata: member.metadata(self.protocol.as_ref()),
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.clone(),
            members: if self.is_leader(id) { members.collect() } else { Vec::new() },
            ..Default::default()
        }
    }

    fn has_room_for(&self, cx: &GroupContext, id: &str) -> bool {
        let max_size = cx.config.max_size;
        // Counting joins, not members, lets a group that is over the limit shrink to it.
        if self.is_preparing_rebalance() {
            self.parked_joins.contains_key(id) || self.parked_joins.len() < max_size
        } else {
            self.members.get(id).is_some() || self.members.len() < max_size
        }
    }

    fn shares_protocol_with(&self, request: &JoinGroupRequest) -> bool {
        let type_fits = match self.state {
            ClassicGroupState::Empty => !request.protocol_type.is_empty(),
            _ => request.protocol_type == self.protocol_type,
        };
        type_fits && request.protocols.iter().any(|protocol| self.members.all_support(&protocol.name))
    }

    /// Handles the join of a member that has no id yet.
    fn join_new_member(&mut self, cx: &mut GroupContext, request_id: RequestId, join: &JoinGroup) {
        let id = new_member_id(cx, join);
        if !join.must_ask_for_id() {
            return self.add_member(cx, request_id, join, id);
        }
        self.sessions.set(&id, cx.now.after_ms(join.request.session_timeout_ms));
        self.pending.insert(id.clone());
        cx.output.answer(request_id, join_error(id, ErrorCode::MemberIdRequired));
    }

    fn add_member(&mut self, cx: &mut GroupContext, request_id: RequestId, join: &JoinGroup, id: Str) {
        if let ClassicGroupState::InitialRebalance { arrivals, .. } = &mut self.state {
            *arrivals = true;
        }
        self.protocol_type = join.request.protocol_type.clone();
        self.leader.get_or_insert_with(|| id.clone());
        self.members.insert(id.clone(), ClassicMember::new(join));
        self.sessions.set(&id, cx.now.after_ms(NEW_MEMBER_JOIN_TIMEOUT_MS));
        self.park_join(cx, request_id, id, "a member joined");
    }

    fn rejoin(
        &mut self,
        cx: &mut GroupContext,
        request_id: RequestId,
        join: &JoinGroup,
    ) -> Result<(), ErrorCode> {
        let id = &join.request.member_id;
        let known = self.members.identify(id, join.request.group_instance_id.as_ref())?;
        let member = rejoined(known, join);
        let unchanged = member.protocols == known.protocols;
        // A member that rejoins unchanged has missed the response, and gets it again. But the leader of a
        // stable group rejoins to compute a new assignment, as when a topic has grown.
        let repeats = match self.state {
            ClassicGroupState::CompletingRebalance => unchanged,
            ClassicGroupState::Stable => unchanged && !self.is_leader(id),
            _ => false,
        };
        if repeats {
            cx.output.answer(request_id, Answer::JoinGroup(self.join_response(id)));
        } else {
            self.members.insert(id.clone(), member);
            let reason = if unchanged { "the leader asked" } else { "a member's metadata changed" };
            self.park_join(cx, request_id, id.clone(), reason);
        }
        Ok(())
    }

    /// A static member has restarted. It takes over under a new id, which fences the old one.
    fn replace_static_member(
        &mut self,
        cx: &mut GroupContext,
        request_id: RequestId,
        join: &JoinGroup,
        old_id: &Str,
    ) {
        let id = new_member_id(cx, join);
        let old_leader = self.leader.clone().unwrap_or_default();
        self.fail_parked(cx, old_id, old_id.clone(), ErrorCode::FencedInstanceId);
        self.sessions.cancel(old_id);
        let member =
            self.members.remove(old_id).map_or_else(|| ClassicMember::new(join), |old| rejoined(&old, join));
        self.members.insert(id.clone(), member);
        if self.is_leader(old_id) {
            self.leader = Some(id.clone());
        }
        self.renew_session(cx, &id);

        // In CompletingRebalance the leader is assigning to the old id, so the rebalance must start over.
        let keeps_generation =
            self.state == ClassicGroupState::Stable && self.select_protocol() == self.protocol;
        if !keeps_generation || cx.output.try_record(&[self.to_record()]).is_err() {
            return self.park_join(cx, request_id, id, "a static member restarted");
        }
        let generation = self.join_response(&id);
        let response = if join.version >= SKIPS_ASSIGNMENT {
            JoinGroupResponse { skip_assignment: self.is_leader(&id), ..generation }
        } else {
            // A stable group would ignore a new assignment, so an older client is not told that it leads.
            JoinGroupResponse { leader: old_leader, members: Vec::new(), ..generation }
        };
        cx.output.answer(request_id, Answer::JoinGroup(response));
    }

    fn park_join(&mut self, cx: &mut GroupContext, request_id: RequestId, id: Str, reason: &str) {
        if let Some(superseded) = self.parked_joins.insert(id.clone(), request_id) {
            cx.output.answer(superseded, join_error(id, ErrorCode::RebalanceInProgress));
        }
        self.rebalance(cx, reason);
    }
}

/// The member as `join` describes it, keeping the instance id, assignment and join state of `old`.
fn rejoined(old: &ClassicMember, join: &JoinGroup) -> ClassicMember {
    ClassicMember {
        instance_id: old.instance_id.clone(),
        assignment: old.assignment.clone(),
        join_state: old.join_state,
        ..ClassicMember::new(join)
    }
}

/// The instance id or else the client id, and a random UUID.
pub fn new_member_id(cx: &mut GroupContext, join: &JoinGroup) -> Str {
    let name = join.request.group_instance_id.as_ref().unwrap_or(&join.client_id);
    let name = &name[..name.floor_char_boundary(MAX_ID_PREFIX)];
    let mut hex = |digits: usize| format!("{:0digits$x}", cx.random.u64(..1 << (4 * digits)));
    format!("{name}-{}-{}-4{}-8{}-{}", hex(8), hex(4), hex(3), hex(3), hex(12)).into()
}
