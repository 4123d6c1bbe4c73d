//! A group on the consumer protocol (KIP-848): the coordinator computes a target assignment, and moves each
//! member towards it one heartbeat at a time. No member waits for the others to join. Kafka's counterpart is
//! `ConsumerGroup`.
//!
//! There are three epochs. The *group epoch* rises when members, subscriptions or topics change
//! (`subscriptions.rs`). The *assignment epoch* catches up with it when the assignor has run (`target.rs`). A
//! *member epoch* catches up with that when the member has revoked what is no longer in its target
//! (`reconcile.rs`).

mod assignor;
mod classic_members;
mod describe;
mod embedded;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod heartbeat;
mod job;
mod member;
mod members;
mod migration;
mod offsets;
mod pattern;
mod pattern_acls;
mod reconcile;
mod request;
mod stored;
mod subscriptions;
mod target;

use std::time::Instant;

pub use self::embedded::assigned_partitions;
pub use self::job::{FinishedJob, GroupJob};
pub use self::pattern::{check_pattern, compile_pattern};
pub use self::request::{HeartbeatError, check_heartbeat};

use self::member::MemberState;
use self::members::ConsumerMembers;
use self::subscriptions::Subscriptions;
use super::record::consumer::{ConsumerRecord, MetadataValue, TargetAssignmentMetadataValue};
use super::{GroupContext, Protocol};
use crate::config::ConsumerSettings;
use crate::coordinator::Deadlines;
use crate::wire::Str;

/// Epoch 0 is how a member asks to join, so no assignment has it.
const FIRST_EPOCH: i32 = 1;

#[derive(Debug)]
pub struct ConsumerGroup {
    id: Str,
    epoch: MetadataValue,
    /// The assignment epoch, with the time at which the assignor last ran or the last member left.
    target: TargetAssignmentMetadataValue,
    members: ConsumerMembers,
    subscriptions: Subscriptions,

    // The fields below are not stored.
    /// When each member's session expires.
    sessions: Deadlines,
    /// When each member must have revoked partitions or, if it is classic, have joined or synced.
    rebalance_timeouts: Deadlines,
    /// The serial number of the job that is computing the next target assignment.
    assigning: Option<u64>,
    rebalancing_since: Option<Instant>,
    /// When the epoch or the target last changed.
    changed_at: Option<Instant>,
    /// Whether the last member on the consumer protocol may have left since the last check for a downgrade.
    may_downgrade: bool,
}

impl ConsumerGroup {
    pub fn new(id: Str) -> Self {
        Self {
            id,
            epoch: MetadataValue { epoch: FIRST_EPOCH, metadata_hash: 0 },
            target: TargetAssignmentMetadataValue { epoch: FIRST_EPOCH, timestamp: 0 },
            members: ConsumerMembers::default(),
            subscriptions: Subscriptions::default(),
            sessions: Deadlines::default(),
            rebalance_timeouts: Deadlines::default(),
            assigning: None,
            rebalancing_since: None,
            changed_at: None,
            may_downgrade: false,
        }
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    /// Kafka's name for the group's state.
    pub fn state_name(&self) -> &'static str {
        match () {
            _ if !self.has_members() => "Empty",
            _ if self.awaits_target() => "Assigning",
            _ if !self.is_reconciled() => "Reconciling",
            _ => "Stable",
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.sessions.first().into_iter().chain(self.rebalance_timeouts.first()).min()
    }

    /// Acts on one deadline that has come. Any others stay due.
    pub fn tick(&mut self, cx: &mut GroupContext) {
        if let Some(id) = self.sessions.pop_due(cx.now.instant) {
            tracing::info!(group = ?self.id, member = ?id, "removing a member whose session has timed out");
            self.remove(cx, &id);
        } else if let Some(id) = self.rebalance_timeouts.pop_due(cx.now.instant) {
            tracing::info!(group = ?self.id, member = ?id, "removing a member that outlasted its rebalance timeout");
            self.remove(cx, &id);
        }
    }

    /// Starts a full session for each member of a group that was just loaded.
    pub fn resume(&mut self, cx: &mut GroupContext) {
        self.members.recount_partitions();
        for id in self.members.ids() {
            self.renew_session(cx, &id);
            self.reset_revocation_timeout(cx, &id);
        }
        self.may_downgrade = true;
    }

    /// Reports a rebalance that has just ended.
    pub fn report_if_stable(&mut self, cx: &mut GroupContext) {
        let is_over = !self.has_members() || self.is_reconciled();
        if let Some(since) = self.rebalancing_since.take_if(|_| is_over).filter(|_| self.has_members()) {
            let epoch = self.epoch.epoch;
            let members = self.members.len();
            tracing::info!(group = ?self.id, epoch, members, "the group is stable");
            cx.report_rebalance(Protocol::Consumer, since);
        }
    }

    fn awaits_target(&self) -> bool {
        self.epoch.epoch != self.target.epoch
    }

    fn is_reconciled(&self) -> bool {
        !self.awaits_target() && self.members.all_reconciled_at(self.target.epoch)
    }

    fn settings(&self, cx: &GroupContext) -> ConsumerSettings {
        cx.config.consumer.settings(cx.image.group_configs(&self.id))
    }

    /// Refreshes the subscriptions and the target assignment, if either is out of date. Otherwise it takes
    /// constant time.
    fn advance(&mut self, cx: &mut GroupContext) {
        self.refresh_subscriptions(cx);
        self.update_target(cx);
    }

    /// The record that bumps the group epoch, which calls for a new target assignment.
    fn next_epoch(&mut self, cx: &GroupContext) -> ConsumerRecord {
        self.rebalancing_since.get_or_insert(cx.now.instant);
        self.changed_at = Some(cx.now.instant);
        let epoch = self.epoch.epoch.checked_add(1).unwrap_or(FIRST_EPOCH);
        ConsumerRecord::Metadata(Some(MetadataValue { epoch, ..self.epoch }))
    }

    fn renew_session(&mut self, cx: &GroupContext, id: &Str) {
        let Some(member) = self.members.get(id) else { return };
        let deadline = match &member.metadata.classic {
            Some(classic) => cx.now.after_ms(classic.session_timeout_ms),
            None => cx.now.after(self.settings(cx).session_timeout),
        };
        self.sessions.set(id, deadline);
    }

    /// Starts the rebalance timeout of a member that has partitions to revoke, or cancels it if the member
    /// has none.
    fn reset_revocation_timeout(&mut self, cx: &GroupContext, id: &Str) {
        let Some(member) = self.members.get(id).filter(|member| !member.is_classic()) else { return };
        let deadline = cx.now.after_ms(member.metadata.rebalance_timeout_ms);
        self.rebalance_timeouts
            .reset(id, (member.current.state == MemberState::UnrevokedPartitions).then_some(deadline));
    }

    /// Removes a member and frees its partitions at once. They get new owners at the next heartbeats.
    fn remove(&mut self, cx: &mut GroupContext, id: &Str) {
        self.may_downgrade |= self.members.get(id).is_some_and(|member| !member.is_classic());
        // The epoch goes first, so that a log which ends among these records still calls for a new target.
        let epoch = self.next_epoch(cx);
        for change in [epoch].into_iter().chain(stored::member_tombstones(id)) {
            self.change(cx, change);
        }
        self.sessions.cancel(id);
        self.rebalance_timeouts.cancel(id);
        if !self.has_members() {
            let emptied = TargetAssignmentMetadataValue { timestamp: cx.now.unix_ms, ..self.target };
            self.change(cx, ConsumerRecord::TargetAssignmentMetadata(Some(emptied)));
            self.assigning = None;
            self.members = ConsumerMembers::default();
            self.refresh_subscriptions(cx);
        }
    }
}
