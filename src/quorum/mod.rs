//! The metadata log, kept by Raft.
//!
//! [`Quorum`] decides and does no I/O; [`Store`] does the I/O and decides nothing. Their driver takes
//! a [`Round`] from the first, has the second make its [`Write`] durable, and hands the round back.

mod format;
mod history;
mod scan;
mod store;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use raft::{RawNode, Ready, StateRole};

pub use format::{Entry, Payload, Stored, Voter};
pub use history::{History, Write};
pub use store::{DIRECTORY, OpenError, Store, WriteError};

/// An entry's place in the log. The first entry has index 1.
pub type Index = u64;

/// Raft draws its election timeout from a range, with a generator that no seed controls. A range
/// one tick wide leaves it nothing to draw, so simulated runs repeat.
const ELECTION_TICKS: usize = 10;

pub struct Quorum {
    node: RawNode<History>,
}

/// One turn of Raft. It takes effect in [`Quorum::finish`], once its write is durable.
pub struct Round(Ready);

impl Quorum {
    /// Starts from what the disk holds. The caller replays [`History::committed`] itself.
    pub fn new(history: History) -> Result<Self, raft::Error> {
        let config = raft::Config {
            id: history.snapshot.raft_id,
            applied: history.state.commit,
            election_tick: ELECTION_TICKS,
            min_election_tick: ELECTION_TICKS,
            max_election_tick: ELECTION_TICKS + 1,
            pre_vote: true,
            check_quorum: true,
            ..raft::Config::default()
        };
        let sole_voter = history.is_sole_voter();
        let mut node = RawNode::new(&config, history, &slog::Logger::root(slog::Discard, slog::o!()))?;
        if sole_voter {
            node.campaign()?;
        }
        Ok(Self { node })
    }

    /// What is durable.
    pub fn history(&self) -> &History {
        self.node.store()
    }

    pub fn is_leader(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    /// The index of the newest entry, durable or not.
    pub fn last_index(&self) -> Index {
        self.node.raft.raft_log.last_index()
    }

    /// Adds an entry to the log. Only the leader may.
    pub fn propose(&mut self, records: Bytes) -> Result<(), raft::Error> {
        self.node.propose(Vec::new(), records.into())
    }

    pub fn next_round(&mut self) -> Option<Round> {
        self.node.has_ready().then(|| Round(self.node.ready()))
    }

    /// Returns the entries that are newly committed, in order.
    pub fn finish(&mut self, round: Round) -> Vec<Entry> {
        if let Some(write) = self.write_for(&round) {
            self.node.mut_store().absorb(write);
        }
        let Round(mut ready) = round;
        let mut committed = ready.take_committed_entries();
        committed.append(&mut self.node.advance_append(ready).take_committed_entries());
        self.node.advance_apply();
        self.node.mut_store().state.commit = self.node.raft.raft_log.applied;
        committed.iter().map(Entry::from).collect()
    }

    /// What has to be durable before `round` finishes.
    pub fn write_for(&self, Round(ready): &Round) -> Option<Write> {
        let mut state = ready.hs().map_or_else(|| self.history().state.clone(), Into::into);
        // Raft may know of a commit that this very write only now brings to the disk.
        state.commit = self.history().state.commit;
        ready.must_sync().then(|| Write { state, entries: ready.entries().iter().map(Entry::from).collect() })
    }

    /// Forgets the committed entries, which `image` stands for from now on.
    pub fn compact(&mut self, image: Payload) {
        self.node.mut_store().compact(image);
    }
}
