//! SyncGroup: the leader's assignment is stored, and then each member is given its part. Kafka's counterpart
//! is `GroupMetadataManager.classicGroupSync`.

use std::collections::BTreeMap;
use std::mem;

use bytes::Bytes;

use super::members::Progress;
use super::{ClassicGroup, Phase};
use crate::coordinator::group::operation::Answer;
use crate::coordinator::group::{Context, Protocol};
use crate::coordinator::{RequestId, TooLarge};
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment, SyncGroupResponse};
use crate::wire::{ErrorCode, Str};

pub fn refuse_sync(error_code: ErrorCode) -> Answer {
    Answer::Sync(SyncGroupResponse { error_code, ..Default::default() })
}

impl ClassicGroup {
    pub fn sync(&mut self, cx: &mut Context, ticket: RequestId, request: &SyncGroupRequest) {
        if let Err(error) = self.check_sync(request) {
            return cx.output.answer(ticket, refuse_sync(error));
        }
        let id = &request.member_id;
        self.members.set_progress(id, Progress::Synced);
        if self.phase == Phase::Stable {
            self.renew_session(cx, id);
            return cx.output.answer(ticket, self.share_of(id));
        }
        if let Some(superseded) = self.parked_syncs.insert(id.clone(), ticket) {
            cx.output.answer(superseded, refuse_sync(ErrorCode::RebalanceInProgress));
        }
        if self.is_leader(id) {
            self.adopt_assignment(cx, &request.assignments);
        }
    }

    pub(super) fn answer_syncs(&mut self, cx: &mut Context, outcome: Result<(), ErrorCode>) {
        for (id, ticket) in mem::take(&mut self.parked_syncs) {
            cx.output.answer(ticket, outcome.map_or_else(refuse_sync, |()| self.share_of(&id)));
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
        if self.is_collecting_joins() { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    fn adopt_assignment(&mut self, cx: &mut Context, shares: &[SyncGroupRequestAssignment]) {
        let shares: BTreeMap<_, _> =
            shares.iter().map(|share| (&share.member_id, &share.assignment)).collect();
        self.members
            .assign(|id| shares.get(id).map(|share| Bytes::copy_from_slice(share)).unwrap_or_default());
        match cx.output.try_record(&[self.to_record()]) {
            Ok(()) => {
                let (generation, members) = (self.generation, self.members.len());
                tracing::info!(group = ?self.id, generation, members, "the group is stable");
                self.enter(cx, Phase::Stable);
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

    fn share_of(&self, id: &str) -> Answer {
        Answer::Sync(SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignment: self.assignment_of(id),
            ..Default::default()
        })
    }
}
