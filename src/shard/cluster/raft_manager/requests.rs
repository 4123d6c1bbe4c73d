//! Serves the other members' Raft messages and the observers' fetches.
//!
//! They take the place of Kafka's `Vote`, `BeginQuorumEpoch`, `Fetch` and `FetchSnapshot` (KIP-595, KIP-630).

use std::time::Duration;

use futures_lite::future;

use super::RaftManager;
use super::driver::QuorumDriver;
use crate::quorum::Entry;
use crate::wire::messages::fetch_metadata::{FetchMetadataRequest, FetchMetadataResponse};
use crate::wire::messages::raft::{RaftRequest, RaftResponse};
use crate::wire::{ErrorCode, Str};

/// An observer that is far behind is sent this much at a time, and one entry more.
const MAX_FETCH_BYTES: usize = 1 << 20;
const MAX_FETCH_ENTRIES: usize = 4096;
const MAX_FETCH_WAIT_MS: i32 = 30_000;

/// These are for the first core, which serves the controller's listeners.
impl RaftManager {
    pub async fn receive_raft(&self, request: RaftRequest) -> RaftResponse {
        let response = self.with_driver(|driver| driver.receive(request)).await;
        response
            .unwrap_or_else(|| RaftResponse { error_code: ErrorCode::NotController, ..Default::default() })
    }

    /// A long poll: it waits for a change if the observer is caught up.
    pub async fn fetch_metadata(&self, request: FetchMetadataRequest) -> FetchMetadataResponse {
        let known = self.quorum.controllers();
        let response = self.read_log(request.clone()).await;
        let is_ready = response.error_code != ErrorCode::None
            || response.snapshot.is_some()
            || !response.entries.is_empty();
        if is_ready || request.max_wait_ms <= 0 {
            return response;
        }
        let wait = Duration::from_millis(request.max_wait_ms.min(MAX_FETCH_WAIT_MS) as u64);
        let change = future::or(
            self.quorum.await_index(request.index + 1),
            self.quorum.await_controller_change(&known),
        );
        self.core.runtime.before(self.core.runtime.now() + wait, change).await;
        self.read_log(request).await
    }

    async fn read_log(&self, request: FetchMetadataRequest) -> FetchMetadataResponse {
        let absent = || FetchMetadataResponse { error_code: ErrorCode::NotController, ..Default::default() };
        self.with_driver(move |driver| driver.read_log(&request)).await.unwrap_or_else(absent)
    }
}

impl QuorumDriver {
    fn receive(&mut self, request: RaftRequest) -> RaftResponse {
        let origin = self.quorum().log().origin();
        match self.try_receive(request) {
            Ok(()) => RaftResponse { origin, ..Default::default() },
            Err((error_code, message)) => {
                RaftResponse { error_code, error_message: Some(message.into()), origin }
            }
        }
    }

    fn try_receive(&mut self, request: RaftRequest) -> Result<(), (ErrorCode, String)> {
        let RaftRequest { cluster_id, origin, sender, receiver, messages } = request;
        if let Some((ours, theirs)) = self.other_cluster(cluster_id.as_ref()) {
            let message = format!("it belongs to cluster {ours:?}, and this node to {theirs:?}");
            return Err((ErrorCode::InconsistentClusterId, message));
        }
        if !origin.agrees_with(self.quorum().log().origin()) {
            self.retire_if_recovered(origin);
            let message =
                "its metadata log has another origin, as one of the two was recovered or founded anew";
            return Err((ErrorCode::InconsistentVoterSet, message.into()));
        }
        let now_ms = self.raft.core.runtime.unix_ms();
        let quorum = self.quorum();
        if receiver != quorum.me().raft_id {
            let message =
                format!("node {} is there, with another disk than the voter's", quorum.me().node_id);
            return Err((ErrorCode::InvalidVoterKey, message));
        }
        let receive = |message| quorum.receive(&sender, message, now_ms);
        messages
            .into_iter()
            .try_for_each(receive)
            .map_err(|error| (ErrorCode::InvalidRequest, error.to_string()))
    }

    fn read_log(&mut self, request: &FetchMetadataRequest) -> FetchMetadataResponse {
        let is_foreign = self.other_cluster(request.cluster_id.as_ref()).is_some();
        let cluster_id = self.raft.peers.cluster_id();
        let now_ms = self.raft.core.runtime.unix_ms();
        let quorum = self.quorum();
        let log = quorum.log();
        let mut response = FetchMetadataResponse {
            cluster_id,
            origin: log.origin(),
            term: quorum.term(),
            leader_id: quorum.leader().map_or(-1, |leader| leader.node_id),
            voters: quorum.members().voters,
            ..Default::default()
        };
        if is_foreign {
            response.error_code = ErrorCode::InconsistentClusterId;
        } else if !request.origin.agrees_with(log.origin()) {
            response.error_code = ErrorCode::InconsistentVoterSet;
        } else if quorum.leader_term().is_none() || request.index > log.commit_index() {
            // An observer that is ahead has heard from a later leader.
            response.error_code = ErrorCode::NotController;
        } else {
            let (snapshot, entries) = log.since(request.index);
            if let Some(snapshot) = snapshot {
                response.put_snapshot_chunk(snapshot, request);
            }
            if response.snapshot_remainder == 0 {
                response.entries = within_fetch_limits(entries);
            }
            quorum.note_observer(&request.observer, request.wants_to_vote, request.index, now_ms);
        }
        response
    }

    /// This node's cluster and the other, if both are known and they differ.
    fn other_cluster(&self, theirs: Option<&Str>) -> Option<(Str, Str)> {
        self.raft.peers.cluster_id().zip(theirs.cloned()).filter(|(ours, theirs)| ours != theirs)
    }
}

fn within_fetch_limits(entries: &[Entry]) -> Vec<Entry> {
    let mut bytes = 0;
    let fits = |entry: &&Entry| {
        let has_room = bytes < MAX_FETCH_BYTES;
        bytes += entry.records.len();
        has_room
    };
    entries.iter().take(MAX_FETCH_ENTRIES).take_while(fits).cloned().collect()
}
