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
    }
}
