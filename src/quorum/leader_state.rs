//! What the leader knows of the other members and of observers in its term: when it last heard from each, and
//! how far each has replicated.
//!
//! Kafka's counterpart is `LeaderState`. DescribeQuorum (KIP-595, KIP-836) is answered from it.

use std::collections::BTreeMap;

use super::{ELECTION_TICKS, Index, Member, Quorum, RaftId};
use crate::wire::Uuid;
use crate::wire::messages::describe_quorum::{PartitionData, ReplicaState};

/// An observer that has not fetched for this long is forgotten, as in Kafka.
const OBSERVER_LIFETIME_MS: i64 = 5 * 60 * 1000;
const MAX_OBSERVERS: usize = 10_000;

#[derive(Default)]
pub(super) struct QuorumLeaderState {
    /// `None` while this node does not lead.
    term: Option<u64>,
    first_tick: u64,
    members: BTreeMap<RaftId, (Reachability, MemberProgress)>,
    observers: BTreeMap<(i32, Uuid), (Member, MemberProgress)>,
}

#[derive(Clone, Copy)]
enum Reachability {
    Down,
    /// The member was unreachable, and has been sent a heartbeat to see whether it still is.
    PingedAtTick(u64),
    HeardAtTick(u64),
}

#[derive(Default)]
struct MemberProgress {
    index: Option<Index>,
    heard_ms: Option<i64>,
    caught_up_ms: Option<i64>,
}

impl MemberProgress {
    fn note(&mut self, index: Index, commit: Index, now_ms: i64) {
        (self.index, self.heard_ms) = (Some(index), Some(now_ms));
        if index >= commit {
            self.caught_up_ms = Some(now_ms);
        }
    }

    fn is_recent(&self, now_ms: i64) -> bool {
        self.heard_ms.is_some_and(|heard_ms| now_ms - heard_ms < OBSERVER_LIFETIME_MS)
    }

    fn describe(&self, member: &Member) -> ReplicaState {
        ReplicaState {
            replica_id: member.node_id,
            replica_directory_id: member.directory_id,
            log_end_offset: self.index.map_or(-1, end_offset),
            last_fetch_timestamp: self.heard_ms.unwrap_or(-1),
            last_caught_up_timestamp: self.caught_up_ms.unwrap_or(-1),
        }
    }
}

impl QuorumLeaderState {
    /// Forgets everything if `term` is a new one.
    pub fn begin(&mut self, term: Option<u64>, tick: u64) {
        if term != self.term {
            *self = Self { term, first_tick: tick, ..Self::default() };
        }
    }

    pub fn mark_down(&mut self, id: RaftId) {
        self.set(id, Reachability::Down);
    }

    pub fn mark_pinged(&mut self, id: RaftId, tick: u64) {
        self.set(id, Reachability::PingedAtTick(tick));
    }

    fn set(&mut self, id: RaftId, reachability: Reachability) {
        self.members.entry(id).or_insert((reachability, MemberProgress::default())).0 = reachability;
    }

    /// Whether the member has been pinged, and has had less than a whole tick to respond.
    pub fn awaits_ping_response(&self, id: RaftId, tick: u64) -> bool {
        matches!(self.members.get(&id), Some(&(Reachability::PingedAtTick(asked), _)) if tick <= asked + 1)
    }

    pub fn last_tick(&self, id: RaftId) -> Option<u64> {
        match self.members.get(&id)? {
            (Reachability::HeardAtTick(tick), _) => Some(*tick),
            (Reachability::Down | Reachability::PingedAtTick(_), _) => None,
        }
    }

    /// The observer with these ids, if it is a controller and so could become a voter.
    pub fn candidate(&self, node_id: i32, directory_id: Uuid) -> Option<&Member> {
        let (observer, _) = self.observers.get(&(node_id, directory_id))?;
        (observer.raft_id != raft::INVALID_ID).then_some(observer)
    }
}

impl Quorum {
    /// Notes that an observer has fetched what follows `index`.
    pub fn note_observer(&mut self, observer: &Member, wants_to_vote: bool, index: Index, now_ms: i64) {
        let observers = &mut self.leader_state.observers;
        if observers.len() >= MAX_OBSERVERS {
            observers.retain(|_, (_, progress)| progress.is_recent(now_ms));
        }
        if observer.node_id < 0 || observers.len() >= MAX_OBSERVERS {
            return;
        }
        let (known, progress) = observers.entry((observer.node_id, observer.directory_id)).or_default();
        *known = observer.clone();
        progress.note(index, self.durable.commit_index(), now_ms);
        if observer.raft_id != raft::INVALID_ID {
            self.maybe_add_learner(observer, wants_to_vote);
        }
    }

    /// The quorum as DescribeQuorum shows it, if this node leads it. Learners count as observers.
    pub fn describe(&self, now_ms: i64) -> Option<PartitionData> {
        let term = self.leader_term()?;
        let members = self.members();
        let describe = |member: &Member| match self.leader_state.members.get(&member.raft_id) {
            _ if member.raft_id == self.me.raft_id => {
                let index = Some(self.proposed_index());
                let now_ms = Some(now_ms);
                MemberProgress { index, heard_ms: now_ms, caught_up_ms: now_ms }.describe(member)
            }
            Some((_, progress)) => progress.describe(member),
            None => MemberProgress::default().describe(member),
        };
        let is_member = |observer: &Member| {
            members.iter().any(|member| member.is(observer.node_id, observer.directory_id))
        };
        let observers = (self.leader_state.observers.values())
            .filter(|(observer, progress)| progress.is_recent(now_ms) && !is_member(observer))
            .map(|(observer, progress)| progress.describe(observer));
        Some(PartitionData {
            leader_id: self.me.node_id,
            leader_epoch: term.try_into().unwrap_or(i32::MAX),
            high_watermark: end_offset(self.durable.commit_index()),
            current_voters: members.voters.iter().map(describe).collect(),
            observers: members.learners.iter().map(describe).chain(observers).collect(),
            ..PartitionData::default()
        })
    }

    pub(super) fn note_response(&mut self, id: RaftId, now_ms: i64) {
        if self.is_leader() && self.members.get(id).is_some() {
            let matched = self.matched(id);
            let heard = Reachability::HeardAtTick(self.clock.ticks);
            let (reachability, progress) =
                self.leader_state.members.entry(id).or_insert((heard, MemberProgress::default()));
            *reachability = heard;
            progress.note(matched, self.durable.commit_index(), now_ms);
        }
    }

    pub(super) fn matched(&self, id: RaftId) -> Index {
        self.node.raft.prs().get(id).map_or(0, |progress| progress.matched)
    }

    pub(super) fn is_reachable(&self, id: RaftId) -> bool {
        let is_recent = |tick| self.clock.ticks - tick < ELECTION_TICKS;
        id == self.me.raft_id || self.leader_state.last_tick(id).is_some_and(is_recent)
    }

    /// Not the negation of [`Self::is_reachable`]: early in a term, a member can be neither.
    pub(super) fn is_unreachable(&self, id: RaftId) -> bool {
        let has_had_time = self.clock.ticks - self.leader_state.first_tick >= ELECTION_TICKS;
        !self.is_reachable(id)
            && !self.leader_state.awaits_ping_response(id, self.clock.ticks)
            && (has_had_time || self.leader_state.members.contains_key(&id))
    }
}

/// Kafka reports the offset that follows the last entry.
fn end_offset(index: Index) -> i64 {
    i64::try_from(index).map_or(i64::MAX, |index| index.saturating_add(1))
}
