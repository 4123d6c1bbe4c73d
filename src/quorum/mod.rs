//! The metadata quorum: replicates the metadata log with Raft.
//!
//! Kafka's counterpart is `KafkaRaftClient` (KIP-595). This is built on the `raft` crate instead, so the
//! leader pushes entries to the voters, and Raft's words apply: a *term* is KRaft's epoch, and an *index* its
//! offset.
//!
//! [`Quorum`] makes the decisions and does no I/O. [`MetadataLogFile`] does the I/O and makes no decisions. A
//! driver feeds the quorum messages and ticks, sends the messages that it returns, and has the file make each
//! [`RaftWrite`] durable. Raft keeps running during a write, so a slow sync delays no heartbeat.

pub mod bootstrap;
mod convert;
mod elections;
mod file;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod inbound;
mod leader_state;
mod log;
mod members;
mod scan;
mod snapshot_chunks;
#[cfg(test)]
mod tests;
mod voter_changes;
mod writes;

use std::collections::BTreeMap;

use bytes::Bytes;
use raft::{RawNode, StateRole};

pub use crate::wire::messages::raft::{
    Entry, Member, MemberListener, Members, Origin, RaftMessage, Snapshot,
};
pub use elections::{ELECTION_TICKS, TimeoutKind};
pub use file::{DIRECTORY, FILE_NAME, MAX_LOG_BYTES, MetadataLogFile, OpenError, WriteError};
pub use format::StoredRecord;
pub use log::{MetadataLog, RaftWrite};
pub use snapshot_chunks::{ChunkMismatch, SnapshotChunks};
pub use voter_changes::VoterChangeError;

use elections::ElectionClock;
use leader_state::QuorumLeaderState;
use writes::PendingRaftWrites;

/// An entry's place in the log.
pub type Index = u64;
/// A member's id in Raft. It belongs to the metadata log, so a node that loses its log comes back with a new
/// id. It is never zero.
pub type RaftId = u64;

/// The most that one append to a follower carries, and how many appends may be unacknowledged.
const MAX_APPEND_BYTES: u64 = 1 << 20;
const MAX_APPENDS_IN_FLIGHT: usize = 16;
/// A leader that cannot commit takes no proposals beyond this.
const MAX_UNCOMMITTED_BYTES: u64 = 64 << 20;

pub struct Quorum {
    /// Its log includes the writes that are not yet durable.
    node: RawNode<MetadataLog>,
    /// The log as it is on disk, except that the commit index may have advanced since the last write.
    durable: MetadataLog,
    writes: PendingRaftWrites,
    /// The members as of the last entry that Raft has applied.
    members: Members,
    me: Member,
    /// What each peer last said of itself, which can be newer than `members`.
    peers: BTreeMap<RaftId, Member>,
    outgoing: Vec<(RaftId, RaftMessage)>,
    clock: ElectionClock,
    leader_state: QuorumLeaderState,
}

/// A proposal was not accepted: this node is not the leader, is transferring leadership, or has too many
/// uncommitted entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProposalDropped;

impl Quorum {
    /// Starts from what the disk holds.
    pub fn new(log: MetadataLog, me: Member) -> Result<Self, raft::Error> {
        let config = raft::Config {
            id: log.raft_id,
            applied: log.state.commit,
            heartbeat_tick: 1,
            // Raft randomizes its timeout with a generator that no seed controls. A range of one value keeps
            // simulations repeatable; the driver randomizes the length of a tick instead.
            election_tick: ELECTION_TICKS as usize,
            min_election_tick: ELECTION_TICKS as usize,
            max_election_tick: ELECTION_TICKS as usize + 1,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: MAX_APPEND_BYTES,
            max_inflight_msgs: MAX_APPENDS_IN_FLIGHT,
            max_uncommitted_size: MAX_UNCOMMITTED_BYTES,
            ..raft::Config::default()
        };
        let mut quorum = Self {
            node: RawNode::new(&config, log.clone(), &slog::Logger::root(slog::Discard, slog::o!()))?,
            writes: PendingRaftWrites::default(),
            members: log.members().clone(),
            me: Member { raft_id: log.raft_id, ..me },
            durable: log,
            peers: BTreeMap::new(),
            outgoing: Vec::new(),
            clock: ElectionClock::at_startup(),
            leader_state: QuorumLeaderState::default(),
        };
        if quorum.members.has_sole_voter(quorum.me.raft_id) {
            quorum.node.campaign()?;
            quorum.advance();
            quorum.writes.is_deferred = quorum.is_alone() && quorum.durable.uncommitted().is_empty();
        }
        Ok(quorum)
    }

    /// The durable part of the log.
    pub fn log(&self) -> &MetadataLog {
        &self.durable
    }

    pub fn me(&self) -> &Member {
        &self.me
    }

    /// Whom this node has voted for in its term.
    pub fn vote(&self) -> Option<&Member> {
        self.members.get(self.node.raft.vote)
    }

    pub fn term(&self) -> u64 {
        self.node.raft.term
    }

    /// Whether this node is the only member, in which case it needs no ticks.
    pub fn is_alone(&self) -> bool {
        self.members.has_sole_voter(self.me.raft_id) && self.members.learners.is_empty()
    }

    /// The current term, if this node is the leader and every entry from earlier terms is committed.
    pub fn leader_term(&self) -> Option<u64> {
        let raft = &self.node.raft;
        let raft_log = &self.node.raft.raft_log;
        // No other node can overwrite a lone voter's entries, so it need not first commit one in its own
        // term.
        let has_committed_earlier_terms = raft.apply_to_current_term()
            || self.is_alone() && raft_log.match_term(raft_log.applied + 1, raft.term);
        (self.is_leader() && has_committed_earlier_terms).then_some(raft.term)
    }

    /// The index that the next proposal will have.
    pub fn next_index(&self) -> Index {
        self.node.raft.raft_log.last_index() + 1
    }

    /// The index at which everything proposed so far is committed.
    pub fn proposed_index(&self) -> Index {
        if self.writes.is_deferred { self.durable.commit_index() } else { self.next_index() - 1 }
    }

    /// Whether the log up to `index`, as this node had it when it led in `term`, is committed.
    pub fn has_committed(&self, index: Index, term: u64) -> bool {
        let commit = self.durable.commit_index();
        index <= commit
            && (self.leader_term() == Some(term) || self.node.raft.raft_log.match_term(commit, term))
    }

    pub fn propose(&mut self, records: Bytes) -> Result<(), ProposalDropped> {
        self.append(&Entry { records, ..Entry::default() })
    }

    /// The messages that may be sent now. Any of them may be lost, repeated or overtaken.
    pub fn take_messages(&mut self) -> Vec<(RaftId, RaftMessage)> {
        std::mem::take(&mut self.outgoing)
    }

    fn append(&mut self, entry: &Entry) -> Result<(), ProposalDropped> {
        // On a follower, Raft would forward the proposal to the leader.
        self.leader_term().ok_or(ProposalDropped)?;
        let mut proposal = raft::eraftpb::Message::default();
        proposal.set_msg_type(raft::eraftpb::MessageType::MsgPropose);
        proposal.entries.push(entry.into());
        self.node.raft.step(proposal).map_err(|_| ProposalDropped)?;
        self.writes.is_deferred = false;
        self.advance();
        Ok(())
    }

    fn is_leader(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }
}
