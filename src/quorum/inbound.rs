//! Receives Raft messages from peers. The `raft` crate panics on an impossible message, so each is validated
//! first.

use raft::eraftpb::MessageType::{self, *};

use super::{Index, Member, Members, Quorum, RaftMessage};

/// Far beyond any real term or index, and far from where sums overflow.
const MAX_NUMBER: u64 = 1 << 62;
/// How many addresses are kept for peers that this node does not know as members.
const MAX_UNKNOWN_PEERS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a Raft message {0}")]
pub struct MalformedMessage(&'static str);

impl Quorum {
    pub fn receive(
        &mut self,
        sender: &Member,
        message: RaftMessage,
        now_ms: i64,
    ) -> Result<(), MalformedMessage> {
        let from = sender.raft_id;
        ensure(from != raft::INVALID_ID && from != self.me.raft_id, "has an impossible sender")?;
        let kind = message.kind().ok_or(MalformedMessage("is of an unknown kind"))?;
        check_well_formed(kind, &message)?;
        self.check_against_log(kind, &message)?;
        if self.is_suspended() || self.is_writing() && needs_durable_log(kind) {
            return Ok(());
        }
        self.note_peer(sender);
        if kind == MsgRequestPreVote && message.term > self.term() {
            self.lose_contact(from);
        }
        let translated = message.to_raft(kind, from, self.me.raft_id);
        self.writes.offered = message.snapshot;
        // Raft returns an error only for a response from a node that is no longer a member.
        let _ = self.node.step(translated);
        self.advance();
        self.note_response(from, now_ms);
        self.maybe_change_members();
        Ok(())
    }

    pub(super) fn note_peer(&mut self, peer: &Member) {
        if self.peers.len() > self.members.iter().count() + MAX_UNKNOWN_PEERS {
            self.peers.retain(|&id, _| self.members.get(id).is_some());
        }
        if self.peers.get(&peer.raft_id) != Some(peer) {
            self.peers.insert(peer.raft_id, peer.clone());
        }
    }

    /// Checks a message against this log: one from the current or a later term may refer only to entries that
    /// the log has.
    fn check_against_log(&self, kind: MessageType, message: &RaftMessage) -> Result<(), MalformedMessage> {
        let named = match kind {
            MsgHeartbeat if message.term >= self.term() => message.commit,
            MsgAppendResponse if message.term == self.term() && self.is_leader() => {
                message.index.max(message.rejection_hint)
            }
            _ => 0,
        };
        ensure(named < self.next_index(), "names an entry past this log's end; was the log put back?")?;
        let undoes_commit = message.snapshot.as_ref().is_some_and(|snapshot| {
            let raft_log = &self.node.raft.raft_log;
            snapshot.index == raft_log.committed && !raft_log.match_term(snapshot.index, snapshot.term)
        });
        ensure(!undoes_commit, "contradicts a committed entry")
    }
}

/// Whether the message could make Raft become leader or install a snapshot. It can do neither while it has
/// entries that are not yet durable. Peers seldom send these at such a time, and they retry.
fn needs_durable_log(kind: MessageType) -> bool {
    matches!(kind, MsgRequestPreVoteResponse | MsgRequestVoteResponse | MsgTimeoutNow | MsgSnapshot)
}

/// Checks what is true of every valid message, whatever the receiver's state.
fn check_well_formed(kind: MessageType, message: &RaftMessage) -> Result<(), MalformedMessage> {
    let RaftMessage { term, index, log_term, commit, commit_term, rejection_hint, .. } = *message;
    let largest = [term, index, log_term, commit, commit_term, rejection_hint].into_iter().max();
    ensure(term > 0 && largest < Some(MAX_NUMBER), "has a number out of range")?;
    let has_its_parts = message.snapshot.is_some() == (kind == MsgSnapshot)
        && (message.entries.is_empty() || kind == MsgAppend);
    ensure(has_its_parts, "has the parts of another kind")?;

    let is_entry = |index: Index, of_term| (1..MAX_NUMBER).contains(&index) && (1..=term).contains(&of_term);
    if let Some(snapshot) = &message.snapshot {
        let is_valid = is_entry(snapshot.index, snapshot.term) && snapshot.members.are_valid();
        ensure(is_valid, "has an impossible snapshot")?;
    }
    ensure(kind != MsgAppend || is_entry(index, log_term), "follows an impossible entry")?;
    let mut before = (index, log_term);
    for entry in &message.entries {
        let follows = entry.index == before.0 + 1 && (before.1..=term).contains(&entry.term);
        ensure(follows && entry.members.iter().all(Members::are_valid), "has an impossible entry")?;
        before = (entry.index, entry.term);
    }
    Ok(())
}

fn ensure(holds: bool, otherwise: &'static str) -> Result<(), MalformedMessage> {
    if holds { Ok(()) } else { Err(MalformedMessage(otherwise)) }
}
