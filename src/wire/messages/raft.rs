//! Raft: what the members of the metadata quorum tell each other. It is Millrace's own.
//!
//! Messages travel one way. The response says only that they reached the disk they were meant for.

use bytes::Bytes;

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    Raft: RaftRequest => RaftResponse;
    versions 0..=0, flexible from 0;

    pub struct RaftRequest {
        cluster_id: Option<Str>,
        origin: Origin,
        sender: Member,
        receiver: u64,
        messages: Vec<RaftMessage>,
    }

    pub struct RaftResponse {
        error_code: ErrorCode,
        error_message: Option<Str>,
        origin: Origin,
    }

    /// What a field means depends on the kind, as it does in the `raft` crate.
    pub struct RaftMessage {
        kind: i8,
        term: u64,
        index: u64,
        log_term: u64,
        commit: u64,
        commit_term: u64,
        is_rejection: bool,
        rejection_hint: u64,
        /// The leader has asked for this election.
        is_transfer: bool,
        entries: Vec<Entry>,
        snapshot: Option<Snapshot>,
    }

    /// One decision's records, which take effect together or not at all, or a new membership.
    pub struct Entry {
        index: u64,
        term: u64,
        records: Bytes,
        members: Option<Members>,
    }

    /// Stands for every entry up to `index`.
    pub struct Snapshot {
        origin: Origin,
        members: Members,
        index: u64,
        term: u64,
        image: Bytes,
    }

    /// Identifies one history of the log. Logs of different origins share no entries, even at equal indexes.
    #[derive(Copy)]
    pub struct Origin {
        /// Drawn when a quorum is founded or recovered. It is zero in an empty log.
        nonce: u64,
        recoveries: u32,
    }

    pub struct Members {
        voters: Vec<Member>,
        /// They become voters when they have caught up.
        learners: Vec<Member>,
    }

    pub struct Member {
        /// Drawn when a log is made, so it names a disk: a wiped node cannot vote as its old self.
        raft_id: u64,
        node_id: i32,
        directory_id: Uuid,
        listener: Str,
        host: Str,
        port: u16,
        /// Those that follow the first in its `controller.listener.names`.
        other_listeners: Vec<MemberListener> [0.., tag 0],
    }

    pub struct MemberListener {
        name: Str,
        host: Str,
        port: u16,
    }
}
