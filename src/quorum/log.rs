//! One node's copy of the metadata log: a snapshot and the entries after it. Snapshots keep it short, so all
//! of it is in memory.
//!
//! Kafka keeps its counterpart in segments and snapshot files (KIP-630).

use bytes::Bytes;

use super::format::{HardState, Head};
use super::{Entry, Index, Member, Members, Origin, RaftId, Snapshot};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MetadataLog {
    pub(super) raft_id: RaftId,
    pub(super) snapshot: Snapshot,
    pub(super) state: HardState,
    /// The entries that follow the snapshot, with no gaps.
    pub(super) entries: Vec<Entry>,
    /// The indexes of the entries that change the members, so that no write has to search for them.
    member_changes: Vec<Index>,
}

/// A change to the log that must be made durable. Its snapshot replaces the whole log, and its entries
/// replace any with the same or a later index.
#[derive(Debug, Clone, Default)]
pub struct RaftWrite {
    pub snapshot: Option<Snapshot>,
    pub(super) state: HardState,
    pub(super) entries: Vec<Entry>,
}

impl Snapshot {
    /// The first snapshot of a new quorum. It has index 1, so that every empty log is behind it and gets sent
    /// it.
    pub fn first(voters: Vec<Member>, image: Bytes, nonce: u64) -> Self {
        let origin = Origin { nonce: nonce.max(1), recoveries: 0 };
        Self { origin, members: Members { voters, learners: Vec::new() }, index: 1, term: 1, image }
    }
}

impl Origin {
    /// Whether two logs with these origins can belong to the same quorum. An empty log can belong to any.
    pub fn agrees_with(self, other: Self) -> bool {
        self == other || self == Self::default() || other == Self::default()
    }
}

impl MetadataLog {
    /// The log of a node that is in no quorum yet.
    pub fn empty(raft_id: RaftId) -> Self {
        Self::after(raft_id, Snapshot::default())
    }

    pub fn after(raft_id: RaftId, snapshot: Snapshot) -> Self {
        let state = HardState { term: snapshot.term, vote: raft::INVALID_ID, commit: snapshot.index };
        Self { raft_id, snapshot, state, entries: Vec::new(), member_changes: Vec::new() }
    }

    pub fn raft_id(&self) -> RaftId {
        self.raft_id
    }

    pub fn is_empty(&self) -> bool {
        self.snapshot.index == 0
    }

    pub fn origin(&self) -> Origin {
        self.snapshot.origin
    }

    pub fn term(&self) -> u64 {
        self.state.term
    }

    pub fn commit_index(&self) -> Index {
        self.state.commit
    }

    /// The index and the term of the newest entry. Of two logs, the one with the later term is ahead.
    pub fn end(&self) -> (Index, u64) {
        self.entries.last().map_or((self.snapshot.index, self.snapshot.term), |last| (last.index, last.term))
    }

    /// The members as of the commit index.
    pub fn members(&self) -> &Members {
        let last = self.member_changes.iter().rfind(|&&index| index <= self.state.commit);
        let at = last.and_then(|index| self.entries.binary_search_by_key(index, |entry| entry.index).ok());
        at.and_then(|at| self.entries[at].members.as_ref()).unwrap_or(&self.snapshot.members)
    }

    /// The members as of the snapshot.
    pub fn snapshot_members(&self) -> &Members {
        &self.snapshot.members
    }

    /// The snapshot, if one is needed, and the entries that bring an image from `index` to the commit index.
    pub fn since(&self, index: Index) -> (Option<&Snapshot>, &[Entry]) {
        let committed = self.committed();
        let entries = &committed[committed.partition_point(|entry| entry.index <= index)..];
        (Some(&self.snapshot).filter(|snapshot| snapshot.index > index), entries)
    }

    pub fn uncommitted(&self) -> &[Entry] {
        &self.entries[self.committed().len()..]
    }

    /// Replaces the entries up to `index`, which must be committed, with the snapshot `image`.
    pub fn compact(&mut self, index: Index, image: Bytes) {
        if index <= self.snapshot.index {
            return;
        }
        for entry in self.entries.drain(..self.entries.partition_point(|entry| entry.index <= index)) {
            (self.snapshot.index, self.snapshot.term) = (entry.index, entry.term);
            if let Some(members) = entry.members {
                self.snapshot.members = members;
            }
        }
        self.member_changes.retain(|&change| change > index);
        self.snapshot.image = image;
    }

    pub(super) fn head(&self) -> Head {
        Head { raft_id: self.raft_id, snapshot: self.snapshot.clone() }
    }

    /// Commits the whole log if this node is the only voter, and so is a majority. An uncommitted change of
    /// members prevents that, since it may add a voter.
    pub(super) fn commit_if_sole_voter(&mut self) {
        let keeps_members = self.uncommitted().iter().all(|entry| entry.members.is_none());
        if keeps_members && self.members().has_sole_voter(self.raft_id) {
            (self.state.commit, _) = self.end();
        }
    }

    pub(super) fn apply_write(&mut self, write: RaftWrite) {
        if let Some(snapshot) = write.snapshot {
            (self.snapshot, self.entries, self.member_changes) = (snapshot, Vec::new(), Vec::new());
        }
        self.state = HardState { commit: write.state.commit.max(self.state.commit), ..write.state };
        write.entries.into_iter().for_each(|entry| self.push(entry));
        debug_assert!(
            (self.snapshot.index..=self.end().0).contains(&self.state.commit),
            "the commit index is outside the log"
        );
    }

    pub(super) fn push(&mut self, entry: Entry) {
        debug_assert!(
            (self.snapshot.index + 1..=self.end().0 + 1).contains(&entry.index),
            "an entry would leave a gap in the log"
        );
        self.member_changes.retain(|&change| change < entry.index);
        self.member_changes.extend(entry.members.as_ref().map(|_| entry.index));
        push(&mut self.entries, entry);
    }

    fn committed(&self) -> &[Entry] {
        &self.entries[..self.entries.partition_point(|entry| entry.index <= self.state.commit)]
    }
}

impl RaftWrite {
    /// Merges `next` into this write.
    pub(super) fn extend(&mut self, next: Self) {
        if next.snapshot.is_some() {
            *self = next;
        } else {
            self.state = HardState { commit: next.state.commit.max(self.state.commit), ..next.state };
            next.entries.into_iter().for_each(|entry| push(&mut self.entries, entry));
        }
    }
}

fn push(entries: &mut Vec<Entry>, entry: Entry) {
    entries.truncate(entries.partition_point(|kept| kept.index < entry.index));
    entries.push(entry);
}

#[cfg(test)]
impl MetadataLog {
    /// Turns this into the log of one of `voters`, which has yet to hear that `tail` is committed.
    pub fn simulate_peers(&mut self, voters: Vec<Member>, tail: &[Entry]) {
        self.snapshot.members.voters = voters;
        tail.iter().for_each(|entry| self.push(entry.clone()));
    }
}
