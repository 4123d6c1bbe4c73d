//! The durable log, as Raft reads it. Snapshots keep it short, so all of it is in memory.

use raft::{GetEntriesContext, RaftState, StorageError, eraftpb};

use super::Index;
use super::format::{Entry, Payload, Snapshot, State, Voter};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct History {
    pub(super) snapshot: Snapshot,
    pub(super) state: State,
    /// Those that follow the snapshot, with no gaps.
    pub(super) entries: Vec<Entry>,
}

/// An addition to the history. Its entries displace any with the same or a later index.
#[derive(Debug, Clone)]
pub struct Write {
    pub(super) state: State,
    pub(super) entries: Vec<Entry>,
}

impl History {
    /// The history of a new quorum, whose only voter is this disk.
    pub fn founded_by(voter: Voter, image: Payload) -> Self {
        Self::after(Snapshot { raft_id: voter.raft_id, voters: vec![voter], index: 0, term: 0, image })
    }

    pub(super) fn after(snapshot: Snapshot) -> Self {
        let state = State { term: snapshot.term, vote: raft::INVALID_ID, commit: snapshot.index };
        Self { snapshot, state, entries: Vec::new() }
    }

    pub fn commit_index(&self) -> Index {
        self.state.commit
    }

    /// The snapshot, and then each committed entry.
    pub fn committed(&self) -> impl Iterator<Item = &Payload> {
        let entries = &self.entries[..self.committed_len()];
        [&self.snapshot.image].into_iter().chain(entries.iter().map(|entry| &entry.records))
    }

    pub fn uncommitted(&self) -> impl Iterator<Item = &Payload> {
        self.entries[self.committed_len()..].iter().map(|entry| &entry.records)
    }

    pub(super) fn compact(&mut self, image: Payload) {
        let committed = self.committed_len();
        if let Some(Entry { index, term, .. }) = self.entries.drain(..committed).next_back() {
            (self.snapshot.index, self.snapshot.term) = (index, term);
        }
        self.snapshot.image = image;
    }

    pub(super) fn is_sole_voter(&self) -> bool {
        matches!(&self.snapshot.voters[..], [voter] if voter.raft_id == self.snapshot.raft_id)
    }

    pub(super) fn end(&self) -> Index {
        self.entries.last().map_or(self.snapshot.index, |entry| entry.index)
    }

    pub(super) fn absorb(&mut self, write: Write) {
        self.state = write.state;
        write.entries.into_iter().for_each(|entry| self.push(entry));
    }

    pub(super) fn push(&mut self, entry: Entry) {
        self.entries.truncate(self.entries.partition_point(|kept| kept.index < entry.index));
        self.entries.push(entry);
    }

    fn committed_len(&self) -> usize {
        self.entries.partition_point(|entry| entry.index <= self.state.commit)
    }

    fn entry(&self, index: Index) -> Result<&Entry, StorageError> {
        let position = index.checked_sub(self.snapshot.index + 1).ok_or(StorageError::Compacted)?;
        self.entries.get(position as usize).ok_or(StorageError::Unavailable)
    }

    fn members(&self) -> eraftpb::ConfState {
        let voters = self.snapshot.voters.iter().map(|voter| voter.raft_id).collect();
        eraftpb::ConfState { voters, ..Default::default() }
    }
}

impl raft::Storage for History {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let State { term, vote, commit } = self.state;
        Ok(RaftState::new(eraftpb::HardState { term, vote, commit, ..Default::default() }, self.members()))
    }

    fn entries(
        &self,
        low: Index,
        high: Index,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<eraftpb::Entry>> {
        let entries = (low..high).map(|index| self.entry(index).map(eraftpb::Entry::from));
        let mut entries = entries.collect::<Result<_, _>>()?;
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: Index) -> raft::Result<u64> {
        Ok(if index == self.snapshot.index { self.snapshot.term } else { self.entry(index)?.term })
    }

    fn first_index(&self) -> raft::Result<Index> {
        Ok(self.snapshot.index + 1)
    }

    fn last_index(&self) -> raft::Result<Index> {
        Ok(self.end())
    }

    fn snapshot(&self, at_least: Index, _to: u64) -> raft::Result<eraftpb::Snapshot> {
        if self.snapshot.index < at_least {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        let mut snapshot = eraftpb::Snapshot { data: self.snapshot.image.0.clone(), ..Default::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.snapshot.index, self.snapshot.term);
        metadata.set_conf_state(self.members());
        Ok(snapshot)
    }
}

impl From<&eraftpb::HardState> for State {
    fn from(state: &eraftpb::HardState) -> Self {
        Self { term: state.term, vote: state.vote, commit: state.commit }
    }
}

impl From<&eraftpb::Entry> for Entry {
    fn from(entry: &eraftpb::Entry) -> Self {
        Self { index: entry.index, term: entry.term, records: Payload(entry.data.clone()) }
    }
}

impl From<&Entry> for eraftpb::Entry {
    fn from(entry: &Entry) -> Self {
        Self { index: entry.index, term: entry.term, data: entry.records.0.clone(), ..Default::default() }
    }
}
