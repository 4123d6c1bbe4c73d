//! A group on the consumer protocol: the coordinator divides the partitions, and moves each member
//! towards its share one heartbeat at a time. No member waits for the others to join.
//!
//! Three epochs chase each other. The group's rises when members, subscriptions or topics change
//! (`subscriptions.rs`). The target's catches up when the assignor has run (`target.rs`). A member's
//! catches up when it has let go of what is no longer its own (`reconcile.rs`).

mod assignor;
mod audiences;
mod classic_members;
mod describe;
mod embedded;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod heartbeat;
mod job;
mod member;
mod migration;
mod offsets;
mod pattern;
mod reconcile;
mod request;
mod roster;
mod stored;
mod subscriptions;
mod target;

use std::time::Instant;

pub use self::embedded::assigned_partitions;
pub use self::job::{Finished, Job};
pub use self::pattern::{check_pattern, compile_pattern};
pub use self::request::{HeartbeatError, check_heartbeat};

use self::member::Progress;
use self::roster::Roster;
use self::subscriptions::Subscriptions;
use super::record::consumer::{Change, EpochValue, TargetEpochValue};
use super::{Context, Protocol};
use crate::config::ConsumerSettings;
use crate::coordinator::Deadlines;
use crate::wire::Str;

/// Epoch 0 is how a member asks to join, so no assignment has it.
const FIRST_EPOCH: i32 = 1;

#[derive(Debug)]
pub struct ConsumerGroup {
    id: Str,
    epoch: EpochValue,
    /// The group's epoch when the assignor last ran, and the time of that or of the last member's leaving.
    target: TargetEpochValue,
    members: Roster,
    subscriptions: Subscriptions,

    // The rest is in no record.
    /// When each member is given up for lost.
    sessions: Deadlines,
    /// By when a member must have given up partitions or, if it is classic, have joined or synced.
    duties: Deadlines,
    /// The job that works out the next target.
    assigning: Option<u64>,
    rebalancing_since: Option<Instant>,
    /// When the epoch or the target last changed.
    changed_at: Option<Instant>,
    /// Whether only classic members may be left, since the last look.
    may_downgrade: bool,
}

impl ConsumerGroup {
    pub fn new(id: Str) -> Self {
        Self {
            id,
            epoch: EpochValue { epoch: FIRST_EPOCH, metadata_hash: 0 },
            target: TargetEpochValue { epoch: FIRST_EPOCH, timestamp: 0 },
            members: Roster::default(),
            subscriptions: Subscriptions::default(),
            sessions: Deadlines::default(),
            duties: Deadlines::default(),
            assigning: None,
            rebalancing_since: None,
            changed_at: None,
            may_downgrade: false,
        }
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    /// Kafka's name for how far the group has come.
    pub fn state(&self) -> &'static str {
        match () {
            _ if !self.has_members() => "Empty",
            _ if self.awaits_target() => "Assigning",
            _ if !self.is_settled() => "Reconciling",
            _ => "Stable",
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.sessions.first().into_iter().chain(self.duties.first()).min()
    }

    /// Acts on one deadline that has come. Any others stay due.
    pub fn tick(&mut self, cx: &mut Context) {
        if let Some(id) = self.sessions.pop_due(cx.now.instant) {
            tracing::info!(group = ?self.id, member = ?id, "removing a member whose session has timed out");
            self.remove(cx, &id);
        } else if let Some(id) = self.duties.pop_due(cx.now.instant) {
            tracing::info!(group = ?self.id, member = ?id, "removing a member that outlasted its rebalance timeout");
            self.remove(cx, &id);
        }
    }

    /// Gives each member of a group that was just loaded one session in which to show itself.
    pub fn resume(&mut self, cx: &mut Context) {
        self.members.recount_partitions();
        for id in self.members.ids() {
            self.renew_session(cx, &id);
            self.time_revocation(cx, &id);
        }
        self.may_downgrade = true;
    }

    /// Reports a rebalance that has just ended.
    pub fn note_progress(&mut self, cx: &mut Context) {
        let is_over = !self.has_members() || self.is_settled();
        if let Some(since) = self.rebalancing_since.take_if(|_| is_over).filter(|_| self.has_members()) {
            let (epoch, members) = (self.epoch.epoch, self.members.len());
            tracing::info!(group = ?self.id, epoch, members, "the group is stable");
            cx.report_rebalance(Protocol::Consumer, since);
        }
    }

    fn awaits_target(&self) -> bool {
        self.epoch.epoch != self.target.epoch
    }

    fn is_settled(&self) -> bool {
        !self.awaits_target() && self.members.all_settled_at(self.target.epoch)
    }

    fn settings(&self, cx: &Context) -> ConsumerSettings {
        cx.config.consumer.settings(cx.image.group_configs(&self.id))
    }

    /// Does whatever the group as a whole is due for. With nothing due, it takes constant time.
    fn advance(&mut self, cx: &mut Context) {
        self.review_subscriptions(cx);
        self.update_target(cx);
    }

    /// The change that calls for a new target.
    fn next_epoch(&mut self, cx: &Context) -> Change {
        self.rebalancing_since.get_or_insert(cx.now.instant);
        self.changed_at = Some(cx.now.instant);
        let epoch = self.epoch.epoch.checked_add(1).unwrap_or(FIRST_EPOCH);
        Change::Epoch(Some(EpochValue { epoch, ..self.epoch }))
    }

    fn renew_session(&mut self, cx: &Context, id: &Str) {
        let Some(member) = self.members.get(id) else { return };
        let deadline = match &member.profile.classic {
            Some(classic) => cx.now.after_ms(classic.session_timeout_ms),
            None => cx.now.after(self.settings(cx).session_timeout),
        };
        self.sessions.set(id, deadline);
    }

    /// Starts the clock on a member that has been told to give up partitions, or stops it.
    fn time_revocation(&mut self, cx: &Context, id: &Str) {
        let Some(member) = self.members.get(id).filter(|member| !member.is_classic()) else { return };
        let deadline = cx.now.after_ms(member.profile.rebalance_timeout_ms);
        self.duties.reset(id, (member.holding.progress == Progress::Revoking).then_some(deadline));
    }

    /// Frees the member's partitions at once. They get new owners at the next heartbeats.
    fn remove(&mut self, cx: &mut Context, id: &Str) {
        self.may_downgrade |= self.members.get(id).is_some_and(|member| !member.is_classic());
        // The epoch goes first, so that a log which ends among these records still calls for a new target.
        let epoch = self.next_epoch(cx);
        for change in [epoch].into_iter().chain(stored::member_tombstones(id)) {
            self.change(cx, change);
        }
        self.sessions.cancel(id);
        self.duties.cancel(id);
        if !self.has_members() {
            let emptied = TargetEpochValue { timestamp: cx.now.unix_ms, ..self.target };
            self.change(cx, Change::TargetEpoch(Some(emptied)));
            self.assigning = None;
            self.members = Roster::default();
            self.review_subscriptions(cx);
        }
    }
}
