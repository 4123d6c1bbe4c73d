//! The state transitions of a rebalance, from one generation to the next.

use std::mem;

use bytes::Bytes;

use super::members::JoinState;
use super::{ClassicGroup, ClassicGroupState};
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::operation::Answer;
use crate::wire::{ErrorCode, Str};

/// Keeps a rebalance timeout of zero from spinning the timer.
const MIN_RETRY_MS: i32 = 100;

impl ClassicGroup {
    /// Starts a rebalance, or advances the one in progress.
    pub(super) fn rebalance(&mut self, cx: &mut GroupContext, reason: &str) {
        if !self.is_preparing_rebalance() {
            tracing::info!(group = ?self.id, generation = self.generation, "rebalancing, since {reason}");
            self.prepare_rebalance(cx);
        }
        self.finish_join_if_complete(cx);
    }

    pub(super) fn finish_join_if_complete(&mut self, cx: &mut GroupContext) {
        let all_joined = self.parked_joins.len() == self.members.len() && self.pending.is_empty();
        if self.state == ClassicGroupState::PreparingRebalance && all_joined {
            self.finish_join(cx);
        }
    }

    pub(super) fn state_timed_out(&mut self, cx: &mut GroupContext) {
        match self.state {
            ClassicGroupState::InitialRebalance { limit, arrivals: true } if cx.now.instant < limit => {
                self.state = ClassicGroupState::InitialRebalance { limit, arrivals: false };
                self.state_deadline = Some(cx.now.after(cx.config.initial_rebalance_delay).min(limit));
            }
            ClassicGroupState::InitialRebalance { .. } | ClassicGroupState::PreparingRebalance => {
                self.finish_join(cx)
            }
            ClassicGroupState::CompletingRebalance | ClassicGroupState::Stable => self.remove_unsynced(cx),
            ClassicGroupState::Empty => {}
        }
    }

    pub(super) fn transition_to(&mut self, cx: &GroupContext, state: ClassicGroupState) {
        self.state = state;
        self.state_since_ms = cx.now.unix_ms;
    }

    pub(super) fn select_protocol(&self) -> Option<Str> {
        self.members.select_protocol(self.leader.as_ref()?)
    }

    fn prepare_rebalance(&mut self, cx: &mut GroupContext) {
        self.rebalancing_since.get_or_insert(cx.now.instant);
        if self.state == ClassicGroupState::CompletingRebalance {
            self.members.assign(|_| Bytes::new());
            self.answer_syncs(cx, Err(ErrorCode::RebalanceInProgress));
        }
        let limit = cx.now.after_ms(self.members.rebalance_timeout_ms());
        if self.state == ClassicGroupState::Empty {
            self.transition_to(cx, ClassicGroupState::InitialRebalance { limit, arrivals: false });
            self.state_deadline = Some(cx.now.after(cx.config.initial_rebalance_delay));
        } else {
            self.transition_to(cx, ClassicGroupState::PreparingRebalance);
            self.state_deadline = Some(limit);
        }
    }

    fn finish_join(&mut self, cx: &mut GroupContext) {
        // A static member keeps its membership and its assignment until its session expires.
        let joined = &self.parked_joins;
        for id in
            self.members.ids_where(|id, member| member.instance_id.is_none() && !joined.contains_key(id))
        {
            tracing::info!(group = ?self.id, member = ?id, "removing a member that did not rejoin in time");
            self.remove(cx, &id);
        }
        if self.members.is_empty() {
            self.become_empty(cx);
        } else if self.parked_joins.is_empty() {
            // No member has joined, so none can lead. The next join, or the expiry of the last session,
            // advances the group.
            self.state_deadline =
                Some(cx.now.after_ms(self.members.rebalance_timeout_ms().max(MIN_RETRY_MS)));
        } else {
            self.begin_generation(cx);
        }
    }

    fn become_empty(&mut self, cx: &mut GroupContext) {
        // Starting afresh frees what the tables had grown to.
        *self = Self {
            generation: self.next_generation(),
            protocol_type: self.protocol_type.clone(),
            pending: mem::take(&mut self.pending),
            sessions: mem::take(&mut self.sessions),
            ..Self::new(self.id.clone(), cx.now.unix_ms)
        };
        cx.output.record(&self.to_record());
    }

    fn begin_generation(&mut self, cx: &mut GroupContext) {
        let joined = mem::take(&mut self.parked_joins);
        if !self.leader.as_ref().is_some_and(|leader| joined.contains_key(leader)) {
            self.leader = joined.keys().next().cloned();
        }
        debug_assert!(
            joined.keys().all(|id| self.members.get(id).is_some()),
            "a JoinGroup is parked for a removed member"
        );
        self.generation = self.next_generation();
        self.protocol = self.select_protocol();
        self.transition_to(cx, ClassicGroupState::CompletingRebalance);
        self.state_deadline = Some(cx.now.after_ms(self.members.rebalance_timeout_ms()));
        for id in self.members.ids_where(|_, _| true) {
            self.members.set_join_state(&id, JoinState::Joined);
            self.renew_session(cx, &id);
        }
        for (id, request_id) in joined {
            cx.output.answer(request_id, Answer::JoinGroup(self.join_response(&id)));
        }
    }

    /// Removes the members that have not synced. Otherwise one could keep its partitions unread by
    /// heartbeating alone or, as the leader, stall the whole group.
    fn remove_unsynced(&mut self, cx: &mut GroupContext) {
        let unsynced = self.members.ids_where(|_, member| member.join_state != JoinState::Synced);
        for id in &unsynced {
            tracing::info!(group = ?self.id, member = ?id, "removing a member that did not sync in time");
            self.remove(cx, id);
        }
        if !unsynced.is_empty() {
            self.rebalance(cx, "a member did not sync");
        }
    }

    /// Negative generations are for clients outside the group.
    fn next_generation(&self) -> i32 {
        self.generation.checked_add(1).unwrap_or(1)
    }
}
