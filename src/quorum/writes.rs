//! What Raft wants made durable, and the messages that must wait until it is.

use bytes::Bytes;
use raft::eraftpb::{self, MessageType};

use super::format::HardState;
use super::{Entry, Index, Quorum, RaftId, RaftMessage, RaftWrite, Snapshot};

#[derive(Default)]
pub(super) struct PendingRaftWrites {
    running: Option<RaftWriteBatch>,
    /// Everything queued since `running` began. It will share one sync.
    next: Option<RaftWriteBatch>,
    /// The snapshot in the message that Raft is being given.
    pub offered: Option<Snapshot>,
    /// The write of a lone voter's election is held until its first proposal, so that a start costs one sync.
    pub is_deferred: bool,
}

#[derive(Default)]
struct RaftWriteBatch {
    write: RaftWrite,
    /// The number of the last of Raft's `Ready` values that this batch includes.
    ready_number: u64,
    held: Vec<(RaftId, RaftMessage)>,
}

impl Quorum {
    /// The next write to make durable. There is no other until this one is finished or abandoned.
    pub fn next_write(&mut self) -> Option<RaftWrite> {
        if self.writes.is_deferred || self.writes.running.is_some() {
            return None;
        }
        let batch = self.writes.running.insert(self.writes.next.take()?);
        batch.write.state.commit = batch.write.state.commit.max(self.node.raft.raft_log.committed);
        Some(batch.write.clone())
    }

    pub fn finish_write(&mut self) -> Result<(), raft::Error> {
        let Some(RaftWriteBatch { write, ready_number, mut held }) = self.writes.running.take() else {
            return Ok(());
        };
        let installed = write.snapshot.as_ref().map(|snapshot| (snapshot.index, snapshot.members.clone()));
        self.durable.apply_write(write);
        if installed.is_some() && self.node.store().is_empty() {
            // This node has bootstrapped the quorum.
            return self.restart();
        }
        self.clock.note_write();
        self.outgoing.append(&mut held);
        self.node.on_persist_ready(ready_number);
        if let Some((index, members)) = installed {
            self.members = members;
            self.node.advance_apply_to(index);
        }
        self.advance();
        self.maybe_change_members();
        Ok(())
    }

    /// Forgets all that is not durable, as a crash would. Raft has no other way to take an entry back.
    pub fn abandon_write(&mut self) -> Result<(), raft::Error> {
        self.restart()?;
        if !self.writes.is_deferred {
            self.back_off();
        }
        Ok(())
    }

    /// Writes the first snapshot of a new quorum, unless the log is no longer empty.
    pub fn bootstrap(&mut self, snapshot: Snapshot) {
        if self.durable.is_empty() && !self.is_writing() {
            let term = self.term().max(snapshot.term);
            let vote = self.node.raft.vote;
            let state = HardState { term, vote, commit: snapshot.index };
            let write = RaftWrite { snapshot: Some(snapshot), state, entries: Vec::new() };
            self.writes.next = Some(RaftWriteBatch { write, ..RaftWriteBatch::default() });
        }
    }

    /// Whether the members have changed since the last snapshot. A new member needs a snapshot that names it.
    /// The snapshot also keeps a restart from forgetting that the change was committed, which a removed voter
    /// could no longer confirm.
    pub fn needs_snapshot(&self) -> bool {
        self.members != *self.durable.snapshot_members()
    }

    /// Whether Raft has applied every committed entry, so that a snapshot may replace them.
    pub fn can_compact(&self) -> bool {
        let is_applied = self.node.raft.raft_log.applied == self.durable.commit_index();
        is_applied && self.writes.running.is_none() && !self.is_retired()
    }

    /// Replaces the entries up to `index` with the snapshot `image`.
    pub fn compact(&mut self, index: Index, image: Bytes) {
        debug_assert!(index <= self.durable.commit_index(), "a snapshot holds uncommitted entries");
        self.durable.compact(index, image.clone());
        self.node.mut_store().compact(index, image);
    }

    pub(super) fn is_writing(&self) -> bool {
        self.writes.running.is_some() || self.writes.next.is_some()
    }

    /// Collects Raft's pending writes, messages and committed entries. Every method that gives Raft input
    /// calls this before returning.
    pub(super) fn advance(&mut self) {
        while self.node.has_ready() {
            let mut ready = self.node.ready();
            let ready_number = ready.number();
            if ready.must_sync() {
                let snapshot = self.writes.offered.take().filter(|_| !ready.snapshot().is_empty());
                let entries = ready.entries().iter().map(Entry::from).collect();
                self.enqueue(
                    RaftWrite { snapshot, state: self.node.raft.hard_state().into(), entries },
                    ready_number,
                );
            }
            let messages = ready.take_messages().into_iter().chain(ready.take_persisted_messages());
            messages.for_each(|message| self.send_or_hold(&message));
            let committed = ready.take_committed_entries();
            self.node.advance_append_async(ready);
            if !self.is_writing() {
                self.node.on_persist_ready(ready_number);
            }
            committed.iter().for_each(|entry| self.apply(entry.into()));
        }
        self.writes.offered = None;
        debug_assert!(
            self.durable.commit_index() <= self.node.raft.raft_log.committed,
            "the durable commit index is ahead of Raft's"
        );
        debug_assert!(self.durable.term() <= self.term(), "the term has gone back");
        self.leader_state.begin(self.is_leader().then(|| self.term()), self.clock.ticks);
    }

    fn enqueue(&mut self, write: RaftWrite, ready_number: u64) {
        self.node.mut_store().apply_write(write.clone());
        let batch = self.writes.next.get_or_insert_default();
        batch.write.extend(write);
        batch.ready_number = ready_number;
    }

    /// Queues a message. It is held until the pending write is durable if a crash could still undo this
    /// node's term or vote, or if it acknowledges entries.
    fn send_or_hold(&mut self, message: &eraftpb::Message) {
        let Some(ours) = RaftMessage::from_raft(message, self.node.store()) else { return };
        let raft = &self.node.raft;
        let durable = &self.durable.state;
        let is_vote_durable = (raft.term, raft.vote) == (durable.term, durable.vote);
        debug_assert!(is_vote_durable || self.is_writing(), "a new term or vote is not being written");
        let must_wait = !is_vote_durable || message.msg_type == MessageType::MsgAppendResponse;
        match self.writes.next.as_mut().or(self.writes.running.as_mut()) {
            Some(batch) if must_wait => batch.held.push((message.to, ours)),
            _ => self.outgoing.push((message.to, ours)),
        }
    }

    fn apply(&mut self, entry: Entry) {
        debug_assert!(entry.index <= self.durable.end().0, "an entry is applied before it is durable");
        self.durable.state.commit = self.durable.state.commit.max(entry.index);
        self.node.advance_apply_to(entry.index);
        if let Some(members) = entry.members {
            self.apply_members(members);
        }
    }

    fn restart(&mut self) -> Result<(), raft::Error> {
        let fresh = Self::new(self.durable.clone(), self.me.clone())?;
        let is_retired = self.is_retired();
        *self = Self { peers: std::mem::take(&mut self.peers), ..fresh };
        if is_retired {
            self.retire();
        }
        Ok(())
    }
}
