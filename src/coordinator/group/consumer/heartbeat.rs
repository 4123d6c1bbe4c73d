//! ConsumerGroupHeartbeat: who may join or stay, and what a member is told.
//!
//! Kafka's counterpart is `GroupMetadataManager.consumerGroupHeartbeat` (KIP-848).

use std::sync::Arc;
use std::time::Duration;

use super::member::{
    AWAY, Held, Holding, JOINING, LEAVING, Member, Progress, by_topic, each_of, target_to_value,
};
use super::{ConsumerGroup, HeartbeatError, stored};
use crate::coordinator::TooLarge;
use crate::coordinator::group::Context;
use crate::coordinator::group::operation::ConsumerHeartbeat;
use crate::coordinator::group::record::consumer::{Change, Profile};
use crate::wire::messages::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};
use crate::wire::{ErrorCode, Str, Uuid};

/// A member learns of a change only from a heartbeat, so during a rebalance the interval is divided by this.
const HURRY: u32 = 10;
const SHORTEST_HURRIED_INTERVAL: Duration = Duration::from_millis(100);

impl ConsumerGroup {
    pub fn heartbeat(
        &mut self,
        cx: &mut Context,
        heartbeat: &ConsumerHeartbeat,
    ) -> Result<Response, HeartbeatError> {
        let request = &heartbeat.request;
        let id = match request.member_epoch {
            LEAVING | AWAY => return self.leave(cx, request),
            JOINING => self.admit(cx, request)?,
            _ => {
                check_epoch(
                    self.members.identify(&request.member_id, request.instance_id.as_ref())?,
                    request,
                )?;
                request.member_id.clone()
            }
        };
        let resubscribed = match self.revised_profile(cx, &id, heartbeat)? {
            Some(profile) => self.set_profile(cx, &id, profile)?,
            None => false,
        };
        if let Some(requester) = &heartbeat.requester {
            self.note_requester(&id, requester);
        }
        self.renew_session(cx, &id);
        self.advance(cx);
        let reassigned = self.reconcile(cx, &id, request.topic_partitions.as_deref(), resubscribed)?;

        let holding = &self.members.identify(&id, None)?.holding;
        let tells = reassigned || holding.epoch != request.member_epoch || is_complete(request);
        Ok(Response {
            member_epoch: holding.epoch,
            heartbeat_interval_ms: self.heartbeat_interval(cx, holding).as_millis() as i32,
            assignment: tells.then(|| Assignment { topic_partitions: by_topic(holding.assigned.keys()) }),
            member_id: Some(id),
            ..Default::default()
        })
    }

    pub(super) fn has_room_for(&self, cx: &Context, id: &str, instance_id: Option<&Str>) -> bool {
        self.members.len() < cx.config.consumer.max_size
            || self.members.get(id).is_some()
            || self.members.id_of_instance(instance_id).is_some()
    }

    /// Stores the member's metadata, adding the member if it is new. Returns whether its subscription or
    /// assignor has changed.
    pub(super) fn set_profile(
        &mut self,
        cx: &mut Context,
        id: &Str,
        profile: Profile,
    ) -> Result<bool, TooLarge> {
        let old = self.members.get(id).map(|member| member.profile.clone());
        if old.as_deref() == Some(&profile) {
            return Ok(false);
        }
        let resubscribed = !profile.asks_the_same_as(&old.unwrap_or_default());
        let epoch = resubscribed.then(|| self.next_epoch(cx));
        self.try_change(cx, [Change::Profile(id.clone(), Some(Arc::new(profile)))].into_iter().chain(epoch))?;
        if resubscribed {
            self.subscriptions.invalidate();
        }
        Ok(resubscribed)
    }

    /// A static member has restarted. It takes over its partitions under a new id, which fences the old one.
    pub(super) fn replace(&mut self, cx: &mut Context, old_id: &Str, id: &Str) -> Result<(), TooLarge> {
        let Some(old) = self.members.get(old_id) else { return Ok(()) };
        let holding = vacated(&old.holding, JOINING);
        let successor = [
            Change::Profile(id.clone(), Some(old.profile.clone())),
            Change::Target(id.clone(), Some(target_to_value(&old.target))),
            Change::Holding(id.clone(), Some(Holding { previous_epoch: JOINING, ..holding }.to_value())),
        ];
        self.try_change(cx, stored::member_tombstones(old_id).into_iter().chain(successor))?;
        self.sessions.cancel(old_id);
        self.duties.cancel(old_id);
        self.renew_session(cx, id);
        // Any assignment job in progress uses the old id, so its result must be ignored.
        self.assigning = None;
        Ok(())
    }

    /// Returns the joining member's id.
    fn admit(&mut self, cx: &mut Context, request: &Request) -> Result<Str, HeartbeatError> {
        let instance_id = request.instance_id.as_ref();
        if !self.has_room_for(cx, &request.member_id, instance_id) {
            return Err(is_full(cx));
        }
        let id = match request.member_id.as_str() {
            "" => Uuid::from_random(cx.random.u64(..), cx.random.u64(..)).to_string().into(),
            _ => request.member_id.clone(),
        };
        if let Some(old_id) =
            self.members.id_of_instance(instance_id).filter(|&old_id| *old_id != id).cloned()
        {
            // A static member on the classic protocol sends no leave, so it can be replaced without one.
            if self.members.get(&old_id).is_some_and(|old| old.holding.epoch != AWAY && !old.is_classic()) {
                let message = format!("The member {old_id} has this instance id, and has not left.");
                return Err(HeartbeatError::new(ErrorCode::UnreleasedInstanceId, message));
            }
            self.replace(cx, &old_id, &id)?;
        }
        Ok(id)
    }

    fn leave(&mut self, cx: &mut Context, request: &Request) -> Result<Response, HeartbeatError> {
        let id = &request.member_id;
        let member = self.members.identify(id, request.instance_id.as_ref())?;
        if request.member_epoch == AWAY {
            let holding = vacated(&member.holding, AWAY).to_value();
            self.try_change(cx, [Change::Holding(id.clone(), Some(holding))])?;
            self.duties.cancel(id);
        } else {
            self.remove(cx, id);
        }
        Ok(Response { member_id: Some(id.clone()), member_epoch: request.member_epoch, ..Default::default() })
    }

    /// The member's metadata as this heartbeat describes it. `None` if nothing has changed, as is usual.
    fn revised_profile(
        &self,
        cx: &Context,
        id: &str,
        ConsumerHeartbeat { request, client_id, client_host, .. }: &ConsumerHeartbeat,
    ) -> Result<Option<Profile>, TooLarge> {
        let new = Profile::default();
        let old = self.members.get(id).map_or(&new, |member| &member.profile);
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
        Ok(Some(Profile {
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
    fn heartbeat_interval(&self, cx: &Context, holding: &Holding) -> Duration {
        let interval = self.settings(cx).heartbeat_interval;
        let is_recent = self.changed_at.is_some_and(|at| cx.now.instant < at + interval);
        if is_recent || self.awaits_target() || holding.progress != Progress::Stable {
            (interval / HURRY).max(SHORTEST_HURRIED_INTERVAL).min(interval)
        } else {
            interval
        }
    }
}

/// Sorts and deduplicates topic names. A list too large to store is rejected before any time goes into
/// sorting it.
pub fn sorted_topics(cx: &Context, topics: &[Str]) -> Result<Vec<Str>, TooLarge> {
    if topics.iter().map(|name| name.len() + 1).sum::<usize>() > cx.output.max_batch_bytes {
        return Err(TooLarge);
    }
    let mut topics = topics.to_vec();
    topics.sort_unstable();
    topics.dedup();
    Ok(topics)
}

/// The assignment kept for a static member whose process has gone. Whatever it was revoking is released.
fn vacated(holding: &Holding, epoch: i32) -> Holding {
    let assigned = holding.assigned.keys().map(|&partition| (partition, JOINING)).collect();
    Holding { epoch, assigned, revoking: Held::new(), ..*holding }
}

fn check_epoch(Member { holding, .. }: &Member, request: &Request) -> Result<(), HeartbeatError> {
    let owns_nothing_else = || {
        let owned = request.topic_partitions.as_deref();
        owned.is_some_and(|owned| each_of(owned).all(|partition| holding.assigned.contains_key(&partition)))
    };
    let epoch = request.member_epoch;
    if epoch == holding.epoch
        || epoch == holding.previous_epoch && epoch < holding.epoch && owns_nothing_else()
    {
        return Ok(());
    }
    let message =
        format!("The member's epoch is {}, so it must give up its partitions and rejoin.", holding.epoch);
    Err(HeartbeatError::new(ErrorCode::FencedMemberEpoch, message))
}

/// Whether this is a full heartbeat. A client sends one after an error, and needs its whole assignment in
/// return.
fn is_complete(request: &Request) -> bool {
    request.rebalance_timeout_ms != -1
        && request.topic_partitions.is_some()
        && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
}

pub(super) fn is_full(cx: &Context) -> HeartbeatError {
    let message = format!("The group has its {} members.", cx.config.consumer.max_size);
    HeartbeatError::new(ErrorCode::GroupMaxSizeReached, message)
}
