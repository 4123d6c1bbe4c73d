//! Converts between our types and the `raft` crate's, so that the crate's protobuf parser never sees bytes
//! from outside.

use bytes::Bytes;
use raft::eraftpb::{self, EntryType, MessageType};
use raft::{GetEntriesContext, RaftState, StorageError};

use super::format::{self, HardState};
use super::{Entry, Index, Member, Members, MetadataLog, RaftId, RaftMessage, Snapshot};

/// The kinds of message that may cross the network, in the order of their numbers there.
const KINDS: [MessageType; 10] = [
    MessageType::MsgAppend,
    MessageType::MsgAppendResponse,
    MessageType::MsgHeartbeat,
    MessageType::MsgHeartbeatResponse,
    MessageType::MsgRequestPreVote,
    MessageType::MsgRequestPreVoteResponse,
    MessageType::MsgRequestVote,
    MessageType::MsgRequestVoteResponse,
    MessageType::MsgSnapshot,
    MessageType::MsgTimeoutNow,
];

impl RaftMessage {
    pub(super) fn kind(&self) -> Option<MessageType> {
        KINDS.get(usize::try_from(self.kind).ok()?).copied()
    }

    /// Raft handles only a snapshot's metadata, so its contents are taken from `log`.
    pub(super) fn from_raft(message: &eraftpb::Message, log: &MetadataLog) -> Option<Self> {
        Some(Self {
            kind: KINDS.iter().position(|&kind| kind == message.msg_type)? as i8,
            term: message.term,
            index: message.index,
            log_term: message.log_term,
            commit: message.commit,
            commit_term: message.commit_term,
            is_rejection: message.reject,
            rejection_hint: message.reject_hint,
            is_transfer: message.context == raft::CAMPAIGN_TRANSFER,
            entries: message.entries.iter().map(Entry::from).collect(),
            snapshot: message.has_snapshot().then(|| log.snapshot.clone()),
        })
    }

    pub(super) fn to_raft(&self, msg_type: MessageType, from: RaftId, to: RaftId) -> eraftpb::Message {
        // Entries are kept for a long time, so they are copied. A slice would keep the connection's whole
        // buffer alive.
        let unshared = |entry: &Entry| eraftpb::Entry { data: entry.records.to_vec().into(), ..entry.into() };
        eraftpb::Message {
            msg_type,
            from,
            to,
            term: self.term,
            index: self.index,
            log_term: self.log_term,
            commit: self.commit,
            commit_term: self.commit_term,
            reject: self.is_rejection,
            reject_hint: self.rejection_hint,
            context: if self.is_transfer { raft::CAMPAIGN_TRANSFER.into() } else { Bytes::new() },
            entries: self.entries.iter().map(unshared).collect(),
            snapshot: self.snapshot.as_ref().map(eraftpb::Snapshot::from).into(),
            ..Default::default()
        }
    }
}

impl raft::Storage for MetadataLog {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let HardState { term, vote, commit } = self.state;
        let state = eraftpb::HardState { term, vote, commit, ..Default::default() };
        Ok(RaftState::new(state, self.members().into()))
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
        Ok(self.end().0)
    }

    /// A node ignores a snapshot in which it is not a member. A new snapshot follows each change of members.
    fn snapshot(&self, at_least: Index, to: RaftId) -> raft::Result<eraftpb::Snapshot> {
        if self.snapshot.index < at_least || self.snapshot.members.get(to).is_none() {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        Ok((&self.snapshot).into())
    }
}

impl MetadataLog {
    fn entry(&self, index: Index) -> Result<&Entry, StorageError> {
        let position = index.checked_sub(self.snapshot.index + 1).ok_or(StorageError::Compacted)?;
        self.entries.get(position as usize).ok_or(StorageError::Unavailable)
    }
}

impl From<eraftpb::HardState> for HardState {
    fn from(state: eraftpb::HardState) -> Self {
        Self { term: state.term, vote: state.vote, commit: state.commit }
    }
}

impl From<&Members> for eraftpb::ConfState {
    fn from(members: &Members) -> Self {
        let ids = |list: &[Member]| list.iter().map(|member| member.raft_id).collect();
        Self { voters: ids(&members.voters), learners: ids(&members.learners), ..Default::default() }
    }
}

impl From<&Snapshot> for eraftpb::Snapshot {
    fn from(snapshot: &Snapshot) -> Self {
        let mut description = Self::default();
        let metadata = description.mut_metadata();
        (metadata.index, metadata.term) = (snapshot.index, snapshot.term);
        metadata.set_conf_state((&snapshot.members).into());
        description
    }
}

/// Raft needs to know only that an entry changes the members. The new members travel in the entry's
/// `context`.
impl From<&Entry> for eraftpb::Entry {
    fn from(entry: &Entry) -> Self {
        let (entry_type, context) = match &entry.members {
            Some(members) => (EntryType::EntryConfChange, format::encode(members)),
            None => (EntryType::EntryNormal, Bytes::new()),
        };
        let index = entry.index;
        let term = entry.term;
        let data = entry.records.clone();
        Self { entry_type, index, term, data, context, ..Default::default() }
    }
}

impl From<&eraftpb::Entry> for Entry {
    fn from(entry: &eraftpb::Entry) -> Self {
        let is_change = entry.entry_type == EntryType::EntryConfChange;
        let members = is_change.then(|| format::decode(entry.context.clone())).flatten();
        Self { index: entry.index, term: entry.term, records: entry.data.clone(), members }
    }
}
