//! The state transitions of a rebalance, from one generation to the next.

use std::mem;

use bytes::Bytes;

use super::members::Progress;
use super::{ClassicGroup, Phase};
use crate::coordinator::group::Context;
use crate::coordinator::group::operation::Answer;
use crate::wire::{ErrorCode, Str};

/// Keeps a rebalance timeout of zero from spinning the timer.
const MIN_RETRY_MS: i32 = 100;

impl ClassicGroup {
    /// Starts a rebalance, or advances the one in progress.
    pub(super) fn rebalance(&mut self, cx: &mut Context, reason: &str) {
        if !self.is_collecting_joins() {
            tracing::info!(group = ?self.id, generation = self.generation, "rebalancing, since {reason}");
            self.start_collecting_joins(cx);
        }
        self.finish_join_if_complete(cx);
    }

    pub(super) fn finish_join_if_complete(&mut self, cx: &mut Context) {
        let all_joined = self.parked_joins.len() == self.members.len() && self.pending.is_empty();
        if self.phase == Phase::Joining && all_joined {
            self.finish_join(cx);
        }
    }

    pub(super) fn phase_expired(&mut self, cx: &mut Context) {
        match self.phase {
            Phase::Gathering { limit, arrivals: true } if cx.now.instant < limit => {
                self.phase = Phase::Gathering { limit, arrivals: false };
                self.phase_deadline = Some(cx.now.after(cx.config.initial_rebalance_delay).min(limit));
            }
            Phase::Gathering { .. } | Phase::Joining => self.finish_join(cx),
            Phase::Syncing | Phase::Stable => self.remove_unsynced(cx),
            Phase::Empty => {}
        }
    }

    pub(super) fn enter(&mut self, cx: &Context, phase: Phase) {
        self.phase = phase;
        self.phase_since_ms = cx.now.unix_ms;
    }

    pub(super) fn vote(&self) -> Option<Str> {
        self.members.vote(self.leader.as_ref()?)
    }

    fn start_collecting_joins(&mut self, cx: &mut Context) {
        self.rebalancing_since.get_or_insert(cx.now.instant);
        if self.phase == Phase::Syncing {
            self.members.assign(|_| Bytes::new());
            self.answer_syncs(cx, Err(ErrorCode::RebalanceInProgress));
        }
        let limit = cx.now.after_ms(self.members.rebalance_timeout_ms());
        if self.phase == Phase::Empty {
            self.enter(cx, Phase::Gathering { limit, arrivals: false });
            self.phase_deadline = Some(cx.now.after(cx.config.initial_rebalance_delay));
        } else {
            self.enter(cx, Phase::Joining);
            self.phase_deadline = Some(limit);
        }
    }

    fn finish_join(&mut self, cx: &mut Context) {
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
            self.phase_deadline =
                Some(cx.now.after_ms(self.members.rebalance_timeout_ms().max(MIN_RETRY_MS)));
        } else {
            self.begin_generation(cx);
        }
    }

    fn become_empty(&mut self, cx: &mut Context) {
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

    fn begin_generation(&mut self, cx: &mut Context) {
        let joined = mem::take(&mut self.parked_joins);
        if !self.leader.as_ref().is_some_and(|leader| joined.contains_key(leader)) {
            self.leader = joined.keys().next().cloned();
        }
        self.generation = self.next_generation();
        self.protocol = self.vote();
        self.enter(cx, Phase::Syncing);
        self.phase_deadline = Some(cx.now.after_ms(self.members.rebalance_timeout_ms()));
        for id in self.members.ids_where(|_, _| true) {
            self.members.set_progress(&id, Progress::Joined);
            self.renew_session(cx, &id);
        }
        for (id, ticket) in joined {
            cx.output.answer(ticket, Answer::JoinGroup(self.generation_for(&id)));
        }
    }

    /// Removes the members that have not synced. Otherwise one could keep its partitions unread by
    /// heartbeating alone or, as the leader, stall the whole group.
    fn remove_unsynced(&mut self, cx: &mut Context) {
        let unsynced = self.members.ids_where(|_, member| member.progress != Progress::Synced);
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
