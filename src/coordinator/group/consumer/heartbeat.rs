//! ConsumerGroupHeartbeat: who may join or stay, and what a member is told.
//!
//! Kafka's counterpart is `GroupMetadataManager.consumerGroupHeartbeat` (KIP-848).

use std::sync::Arc;
use std::time::Duration;

use super::member::{
    ConsumerMember, CurrentAssignment, JOIN_EPOCH, LEAVE_EPOCH, MemberState, PartitionEpochs,
    STATIC_LEAVE_EPOCH, by_topic, each_of, target_to_value,
};
use super::{ConsumerGroup, HeartbeatError, stored};
use crate::coordinator::TooLarge;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::operation::ConsumerHeartbeat;
use crate::coordinator::group::record::consumer::{ConsumerRecord, MemberMetadata};
use crate::wire::messages::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};
use crate::wire::{ErrorCode, Str, Uuid};

/// A member learns of a change only from a heartbeat, so during a rebalance the interval is divided by this.
const REBALANCE_INTERVAL_DIVISOR: u32 = 10;
const MIN_REBALANCE_INTERVAL: Duration = Duration::from_millis(100);

impl ConsumerGroup {
    pub fn heartbeat(
        &mut self,
        cx: &mut GroupContext,
        heartbeat: &ConsumerHeartbeat,
    ) -> Result<Response, HeartbeatError> {
        let request = &heartbeat.request;
        let id = match request.member_epoch {
            LEAVE_EPOCH | STATIC_LEAVE_EPOCH => return self.leave(cx, request),
            JOIN_EPOCH => self.admit(cx, request)?,
            _ => {
                check_epoch(
                    self.members.identify(&request.member_id, request.instance_id.as_ref())?,
                    request,
                )?;
                request.member_id.clone()
            }
        };
        let resubscribed = match self.updated_metadata(cx, &id, heartbeat)? {
            Some(metadata) => self.set_metadata(cx, &id, metadata)?,
            None => false,
        };
        if let Some(requester) = &heartbeat.requester {
            self.note_requester(&id, requester);
        }
        self.renew_session(cx, &id);
        self.advance(cx);
        let reassigned = self.reconcile(cx, &id, request.topic_partitions.as_deref(), resubscribed)?;

        let current = &self.members.identify(&id, None)?.current;
        let sends_assignment =
            reassigned || current.epoch != request.member_epoch || is_full_heartbeat(request);
        Ok(Response {
            member_epoch: current.epoch,
            heartbeat_interval_ms: self.heartbeat_interval(cx, current).as_millis() as i32,
            assignment: sends_assignment
                .then(|| Assignment { topic_partitions: by_topic(current.assigned.keys()) }),
            member_id: Some(id),
            ..Default::default()
        })
    }

    pub(super) fn has_room_for(&self, cx: &GroupContext, id: &str, instance_id: Option<&Str>) -> bool {
        self.members.len() < cx.config.consumer.max_size
            || self.members.get(id).is_some()
            || self.members.id_of_instance(instance_id).is_some()
    }

    /// Stores the member's metadata, adding the member if it is new. Returns whether its subscription or
    /// assignor has changed.
    pub(super) fn set_metadata(
        &mut self,
        cx: &mut GroupContext,
        id: &Str,
        metadata: MemberMetadata,
    ) -> Result<bool, TooLarge> {
        let old = self.members.get(id).map(|member| member.metadata.clone());
        if old.as_deref() == Some(&metadata) {
            return Ok(false);
        }
        let resubscribed = !metadata.has_same_subscription(&old.unwrap_or_default());
        let epoch = resubscribed.then(|| self.next_epoch(cx));
        self.try_change(
            cx,
            [ConsumerRecord::MemberMetadata(id.clone(), Some(Arc::new(metadata)))].into_iter().chain(epoch),
        )?;
        if resubscribed {
            self.subscriptions.invalidate();
        }
        Ok(resubscribed)
    }

    /// A static member has restarted. It takes over its partitions under a new id, which fences the old one.
    pub(super) fn replace(&mut self, cx: &mut GroupContext, old_id: &Str, id: &Str) -> Result<(), TooLarge> {
        let Some(old) = self.members.get(old_id) else { return Ok(()) };
        let current = released(&old.current, JOIN_EPOCH);
        let successor = [
            ConsumerRecord::MemberMetadata(id.clone(), Some(old.metadata.clone())),
            ConsumerRecord::TargetAssignmentMember(id.clone(), Some(target_to_value(&old.target))),
            ConsumerRecord::CurrentMemberAssignment(
                id.clone(),
                Some(CurrentAssignment { previous_epoch: JOIN_EPOCH, ..current }.to_value()),
            ),
        ];
        self.try_change(cx, stored::member_tombstones(old_id).into_iter().chain(successor))?;
        self.sessions.cancel(old_id);
        self.rebalance_timeouts.cancel(old_id);
        self.renew_session(cx, id);
        // Any assignment job in progress uses the old id, so its result must be ignored.
        self.assigning = None;
        Ok(())
    }

    /// Returns the joining member's id.
    fn admit(&mut self, cx: &mut GroupContext, request: &Request) -> Result<Str, HeartbeatError> {
        let instance_id = request.instance_id.as_ref();
        if !self.has_room_for(cx, &request.member_id, instance_id) {
            return Err(group_is_full(cx));
        }
        let id = match request.member_id.as_str() {
            "" => Uuid::from_random(cx.random.u64(..), cx.random.u64(..)).to_string().into(),
            _ => request.member_id.clone(),
        };
        if let Some(old_id) =
            self.members.id_of_instance(instance_id).filter(|&old_id| *old_id != id).cloned()
        {
            // A static member on the classic protocol sends no leave, so it can be replaced without one.
            if self
                .members
                .get(&old_id)
                .is_some_and(|old| old.current.epoch != STATIC_LEAVE_EPOCH && !old.is_classic())
            {
                let message = format!("The member {old_id} has this instance id, and has not left.");
                return Err(HeartbeatError::new(ErrorCode::UnreleasedInstanceId, message));
            }
            self.replace(cx, &old_id, &id)?;
        }
        Ok(id)
    }

    fn leave(&mut self, cx: &mut GroupContext, request: &Request) -> Result<Response, HeartbeatError> {
        let id = &request.member_id;
        let member = self.members.identify(id, request.instance_id.as_ref())?;
        if request.member_epoch == STATIC_LEAVE_EPOCH {
            let current = released(&member.current, STATIC_LEAVE_EPOCH).to_value();
            self.try_change(cx, [ConsumerRecord::CurrentMemberAssignment(id.clone(), Some(current))])?;
            self.rebalance_timeouts.cancel(id);
        } else {
            self.remove(cx, id);
        }
        Ok(Response { member_id: Some(id.clone()), member_epoch: request.member_epoch, ..Default::default() })
    }

    /// The member's metadata as this heartbeat describes it. `None` if nothing has changed, as is usual.
    fn updated_metadata(
        &self,
        cx: &GroupContext,
        id: &str,
        ConsumerHeartbeat { request, client_id, client_host, .. }: &ConsumerHeartbeat,
    ) -> Result<Option<MemberMetadata>, TooLarge> {
        let new = MemberMetadata::default();
        let old = self.members.get(id).map_or(&new, |member| &member.metadata);
        let keeps = |said: &Option<Str>, known: &Option<Str>| said.is_none() || said == known;
        if request.subscribed_topic_names.as_ref().is_none_or(|topics| *topics == old.topics)
            && [-1, old.rebalance_timeout_ms].contains(&request.rebalance_timeout_ms)
            && keeps(&request.instance_id, &old.instance_id)
            && keeps(&request.rack_id, &old.rack_id)
            && keeps(&request.subscribed_topic_regex, &old.pattern)
            && keeps(&request.server_assignor, &old.assignor)
            && (client_id, client_host, &None) == (&old.client_id, &old.client_host, &old.classic)
        {
            return Ok(None);
        }
        let latest = |said: &Option<Str>, known: &Option<Str>| said.as_ref().or(known.as_ref()).cloned();
        Ok(Some(MemberMetadata {
            instance_id: latest(&request.instance_id, &old.instance_id),
            rack_id: latest(&request.rack_id, &old.rack_id),
            client_id: client_id.clone(),
            client_host: client_host.clone(),
            topics: sorted_topics(cx, request.subscribed_topic_names.as_ref().unwrap_or(&old.topics))?,
            pattern: latest(&request.subscribed_topic_regex, &old.pattern),
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                -1 => old.rebalance_timeout_ms,
                timeout_ms => timeout_ms,
            },
            assignor: latest(&request.server_assignor, &old.assignor),
            classic: None,
        }))
    }

    /// The interval is short during a rebalance and for one normal interval after it, since changes come in
    /// runs, as when instances start one by one.
    fn heartbeat_interval(&self, cx: &GroupContext, current: &CurrentAssignment) -> Duration {
        let interval = self.settings(cx).heartbeat_interval;
        let is_recent = self.changed_at.is_some_and(|at| cx.now.instant < at + interval);
        if is_recent || self.awaits_target() || current.state != MemberState::Stable {
            (interval / REBALANCE_INTERVAL_DIVISOR).max(MIN_REBALANCE_INTERVAL).min(interval)
        } else {
            interval
        }
    }
}

/// Sorts and deduplicates topic names. A list too large to store is rejected before any time goes into
/// sorting it.
pub fn sorted_topics(cx: &GroupContext, topics: &[Str]) -> Result<Vec<Str>, TooLarge> {
    if topics.iter().map(|name| name.len() + 1).sum::<usize>() > cx.output.max_batch_bytes {
        return Err(TooLarge);
    }
    let mut topics = topics.to_vec();
    topics.sort_unstable();
    topics.dedup();
    Ok(topics)
}

/// The assignment kept for a static member whose process has gone. Whatever it was revoking is released.
fn released(current: &CurrentAssignment, epoch: i32) -> CurrentAssignment {
    let assigned = current.assigned.keys().map(|&partition| (partition, JOIN_EPOCH)).collect();
    CurrentAssignment { epoch, assigned, revoking: PartitionEpochs::new(), ..*current }
}

fn check_epoch(
    ConsumerMember { current, .. }: &ConsumerMember,
    request: &Request,
) -> Result<(), HeartbeatError> {
    let owns_nothing_else = || {
        let owned = request.topic_partitions.as_deref();
        owned.is_some_and(|owned| each_of(owned).all(|partition| current.assigned.contains_key(&partition)))
    };
    let epoch = request.member_epoch;
    if epoch == current.epoch
        || epoch == current.previous_epoch && epoch < current.epoch && owns_nothing_else()
    {
        return Ok(());
    }
    let message =
        format!("The member's epoch is {}, so it must give up its partitions and rejoin.", current.epoch);
    Err(HeartbeatError::new(ErrorCode::FencedMemberEpoch, message))
}

/// Whether this is a full heartbeat. A client sends one after an error, and needs its whole assignment in
/// return.
fn is_full_heartbeat(request: &Request) -> bool {
    request.rebalance_timeout_ms != -1
        && request.topic_partitions.is_some()
        && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
}

pub(super) fn group_is_full(cx: &GroupContext) -> HeartbeatError {
    let message = format!("The group has its {} members.", cx.config.consumer.max_size);
    HeartbeatError::new(ErrorCode::GroupMaxSizeReached, message)
}
