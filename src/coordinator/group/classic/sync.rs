//! SyncGroup: the leader's assignment is stored, and then each member is given its part. Kafka's counterpart
//! is `GroupMetadataManager.classicGroupSync`.

use std::collections::BTreeMap;
use std::mem;

use bytes::Bytes;

use super::members::JoinState;
use super::{ClassicGroup, ClassicGroupState};
use crate::coordinator::group::operation::Answer;
use crate::coordinator::group::{GroupContext, Protocol};
use crate::coordinator::{RequestId, TooLarge};
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment, SyncGroupResponse};
use crate::wire::{ErrorCode, Str};

pub fn sync_error(error_code: ErrorCode) -> Answer {
    Answer::Sync(SyncGroupResponse { error_code, ..Default::default() })
}

impl ClassicGroup {
    pub fn sync(&mut self, cx: &mut GroupContext, request_id: RequestId, request: &SyncGroupRequest) {
        if let Err(error) = self.check_sync(request) {
            return cx.output.answer(request_id, sync_error(error));
        }
        let id = &request.member_id;
        self.members.set_join_state(id, JoinState::Synced);
        if self.state == ClassicGroupState::Stable {
            self.renew_session(cx, id);
            return cx.output.answer(request_id, self.sync_response(id));
        }
        if let Some(superseded) = self.parked_syncs.insert(id.clone(), request_id) {
            cx.output.answer(superseded, sync_error(ErrorCode::RebalanceInProgress));
        }
        if self.is_leader(id) {
            self.store_assignment(cx, &request.assignments);
        }
    }

    pub(super) fn answer_syncs(&mut self, cx: &mut GroupContext, outcome: Result<(), ErrorCode>) {
        for (id, request_id) in mem::take(&mut self.parked_syncs) {
            cx.output.answer(request_id, outcome.map_or_else(sync_error, |()| self.sync_response(&id)));
            self.renew_session(cx, &id);
        }
    }

    fn check_sync(&self, request: &SyncGroupRequest) -> Result<(), ErrorCode> {
        self.check_member(&request.member_id, request.group_instance_id.as_ref(), request.generation_id)?;
        let differs =
            |theirs: &Option<Str>, ours: Option<&Str>| theirs.as_ref().zip(ours).is_some_and(|(a, b)| a != b);
        if differs(&request.protocol_type, Some(&self.protocol_type))
            || differs(&request.protocol_name, self.protocol.as_ref())
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        if self.is_preparing_rebalance() { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    fn store_assignment(&mut self, cx: &mut GroupContext, assignments: &[SyncGroupRequestAssignment]) {
        let assignments: BTreeMap<_, _> =
            assignments.iter().map(|assigned| (&assigned.member_id, &assigned.assignment)).collect();
        self.members.assign(|id| {
            assignments.get(id).map(|assigned| Bytes::copy_from_slice(assigned)).unwrap_or_default()
        });
        match cx.output.try_record(&[self.to_record()]) {
            Ok(()) => {
                let generation = self.generation;
                let members = self.members.len();
                tracing::info!(group = ?self.id, generation, members, "the group is stable");
                self.transition_to(cx, ClassicGroupState::Stable);
                if let Some(since) = self.rebalancing_since.take() {
                    cx.report_rebalance(Protocol::Classic, since);
                }
                self.answer_syncs(cx, Ok(()));
            }
            Err(error @ TooLarge) => {
                tracing::warn!(group = ?self.id, "cannot store the group's assignment: {error}");
                self.answer_syncs(cx, Err(error.into()));
                self.rebalance(cx, "its assignment could not be stored");
            }
        }
    }

    fn sync_response(&self, id: &str) -> Answer {
        Answer::Sync(SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignment: self.assignment_of(id),
            ..Default::default()
        })
    }
}
