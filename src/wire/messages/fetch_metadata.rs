//! FetchMetadata: the long poll by which observers follow the metadata log. It is Millrace's own.

use super::raft::{Entry, Member, Origin, Snapshot};
use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    FetchMetadata: FetchMetadataRequest => FetchMetadataResponse;
    versions 0..=0, flexible from 0;

    pub struct FetchMetadataRequest {
        cluster_id: Option<Str>,
        /// Its Raft id is zero unless it could be a voter.
        observer: Member,
        wants_to_vote: bool,
        /// Of the observer's image.
        origin: Origin,
        index: u64,
        max_wait_ms: i32,
        /// How much of a snapshot's image to send. Zero is all of it.
        max_piece_bytes: u32 [0.., tag 0],
        /// Which snapshot the observer has begun to receive, and how much of its image it has.
        snapshot_index: u64 [0.., tag 1],
        snapshot_position: u64 [0.., tag 2],
    }

    /// Any controller says what it knows of the quorum. Only the active one sends records.
    pub struct FetchMetadataResponse {
        error_code: ErrorCode,
        cluster_id: Option<Str>,
        origin: Origin,
        term: u64,
        leader_id: i32 = -1,
        voters: Vec<Member>,
        snapshot: Option<Snapshot>,
        entries: Vec<Entry>,
        /// Where in its image the snapshot's piece starts, and how many bytes follow the piece.
        snapshot_position: u64 [0.., tag 0],
        snapshot_remainder: u64 [0.., tag 1],
    }
}
