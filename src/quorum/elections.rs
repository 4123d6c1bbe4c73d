//! Timeouts and changes of leader: ticks, lost leaders, leadership transfer, and what a member does when its
//! disk is stuck or full.
//!
//! Kafka's counterpart is `QuorumState`, with pre-vote (KIP-996).

use raft::{INVALID_ID, SnapshotStatus};

use super::{Member, Quorum, RaftId};

/// An election timeout is always this many ticks. The driver randomizes the length of a tick.
pub const ELECTION_TICKS: u64 = 10;
/// Three quick elections are tried before the usual timeouts apply.
const FAST_ELECTION_TICKS: u64 = 3 * ELECTION_TICKS;
/// A member whose write has taken this long stops taking part until the write completes.
const STALLED_TICKS: u64 = 2 * ELECTION_TICKS;
/// How long a member takes no part after its disk has refused a write.
const BACKOFF_TICKS: u64 = 2 * ELECTION_TICKS;

/// Which timeout the ticks are measuring.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeoutKind {
    Leading,
    Following,
    Electing,
    /// There is probably no leader, so an election starts after a much shorter timeout.
    FastElection,
}

#[derive(Default)]
pub(super) struct ElectionClock {
    pub ticks: u64,
    fast_elections_until: u64,
    backoff_until: u64,
    /// How many ticks have passed while a write was pending, since the last one completed.
    writing_for: u64,
    is_retired: bool,
}

impl ElectionClock {
    /// A member that has just started begins with fast elections, which is safe because pre-votes disturb no
    /// leader.
    pub fn at_startup() -> Self {
        Self { fast_elections_until: FAST_ELECTION_TICKS, ..Self::default() }
    }

    pub fn note_write(&mut self) {
        self.writing_for = 0;
    }
}

impl Quorum {
    /// `None` while there is nothing to time.
    pub fn timeout_kind(&self) -> Option<TimeoutKind> {
        let has_leader = self.node.raft.leader_id != INVALID_ID;
        let is_idle = !has_leader && !self.is_voter() && !self.is_suspended();
        if self.is_retired() || is_idle || self.is_alone() && self.is_leader() {
            return None;
        }
        Some(match has_leader {
            true if self.is_leader() => TimeoutKind::Leading,
            true => TimeoutKind::Following,
            false if self.clock.ticks < self.clock.fast_elections_until && !self.is_suspended() => {
                TimeoutKind::FastElection
            }
            false => TimeoutKind::Electing,
        })
    }

    pub fn tick(&mut self) {
        self.clock.ticks += 1;
        self.clock.writing_for += u64::from(self.is_writing());
        if self.clock.writing_for == STALLED_TICKS || self.has_lost_majority() {
            self.resign();
        }
        // The `raft` crate cannot become leader while it has entries that are not yet durable.
        if !self.is_suspended() && (self.is_leader() || !self.is_writing()) {
            self.node.tick();
        }
        // Raft would wait forever for the response to a lost snapshot. This makes it probe the follower
        // again.
        if self.is_leader() && self.clock.ticks.is_multiple_of(ELECTION_TICKS) {
            for member in self.members.iter() {
                self.node.report_snapshot(member.raft_id, SnapshotStatus::Finish);
            }
        }
        // Raft lets only voters notice that their leader has gone.
        if !self.is_voter() && self.node.raft.election_elapsed as u64 >= ELECTION_TICKS {
            self.resign();
        }
        self.advance();
        self.maybe_change_members();
    }

    pub fn leader(&self) -> Option<&Member> {
        self.member(self.node.raft.leader_id)
    }

    /// Some messages to `peer` were not delivered.
    pub fn report_unreachable(&mut self, peer: RaftId) {
        self.node.report_unreachable(peer);
        self.node.report_snapshot(peer, SnapshotStatus::Failure);
    }

    /// Reports that `peer` is down. If the leader seems to have lost its majority, it first pings the other
    /// unreachable voters, since one may have come back since the last heartbeat.
    pub fn report_down(&mut self, peer: RaftId) {
        let ticks = self.clock.ticks;
        let was_reachable = self.members.has_voter(peer)
            && !self.is_unreachable(peer)
            && !self.leader_state.awaits_ping_response(peer, ticks);
        if self.is_leader() && was_reachable {
            self.leader_state.mark_down(peer);
            if self.has_lost_majority() {
                let others = self.members.voters.iter().map(|voter| voter.raft_id).filter(|&id| id != peer);
                for id in others.filter(|&id| self.is_unreachable(id)).collect::<Vec<_>>() {
                    self.leader_state.mark_pinged(id, ticks);
                }
                self.node.ping();
                self.advance();
            }
        }
        self.lose_contact(peer);
    }

    /// Acts on evidence that `peer` is down or is not the leader. If it was the leader, an election starts
    /// without waiting for its lease to expire.
    pub(super) fn lose_contact(&mut self, peer: RaftId) {
        if self.members.get(peer).is_some() {
            self.leader_state.mark_down(peer);
        }
        if peer == self.node.raft.leader_id || self.has_lost_majority() {
            self.resign();
            self.clock.fast_elections_until = self.clock.ticks + FAST_ELECTION_TICKS;
            self.advance();
        }
    }

    /// Asks the most caught-up voter to take over. Returns false if this node is not the leader, or no other
    /// voter is reachable.
    pub fn transfer_leadership(&mut self) -> bool {
        let Some(successor) = self.successor() else { return false };
        self.node.transfer_leader(successor);
        self.advance();
        true
    }

    /// Takes no further part, until the process is restarted.
    pub fn retire(&mut self) {
        self.resign();
        self.clock.is_retired = true;
    }

    pub fn is_retired(&self) -> bool {
        self.clock.is_retired
    }

    pub(super) fn back_off(&mut self) {
        self.resign();
        self.clock.backoff_until = self.clock.ticks + BACKOFF_TICKS;
    }

    /// Whether this member behaves as if it were down.
    pub(super) fn is_suspended(&self) -> bool {
        let ElectionClock { ticks, backoff_until, writing_for, is_retired, .. } = self.clock;
        is_retired || ticks < backoff_until || writing_for >= STALLED_TICKS
    }

    /// Becomes a follower with no leader. A leader first tells its successor to start an election.
    pub(super) fn resign(&mut self) {
        if let Some(successor) = self.successor() {
            self.node.raft.send_timeout_now(successor);
        }
        let term = self.term();
        self.node.raft.become_follower(term, INVALID_ID);
    }

    /// Raft itself takes up to two timeouts to notice, and a proposal accepted meanwhile could commit long
    /// after its request has timed out.
    fn has_lost_majority(&self) -> bool {
        let voters = &self.members.voters;
        self.is_leader()
            && voters.iter().filter(|voter| !self.is_unreachable(voter.raft_id)).count() <= voters.len() / 2
    }

    fn successor(&self) -> Option<RaftId> {
        let voters = self.members.voters.iter().map(|voter| voter.raft_id);
        let able = voters.filter(|&id| self.is_leader() && id != self.me.raft_id && self.is_reachable(id));
        able.max_by_key(|&id| (self.matched(id), self.leader_state.last_tick(id)))
    }
}
