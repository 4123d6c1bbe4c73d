mod bootstrap;
mod disk;
mod elections;
mod malformed;
mod network;
mod random;
mod voter_changes;

use super::*;
use crate::wire::Uuid;
use network::Network;

/// A node's first disk has the node's id for its Raft id.
fn member(node_id: i32) -> Member {
    on_disk(node_id, node_id as RaftId)
}

fn on_disk(node_id: i32, raft_id: RaftId) -> Member {
    let directory_id = Uuid::from_random(raft_id << 16, 0);
    Member { raft_id, node_id, directory_id, host: format!("node-{node_id}").into(), ..Member::default() }
}

/// In these tests, an image is all the records so far, end to end.
fn image_of(log: &MetadataLog) -> Vec<u8> {
    let (snapshot, entries) = log.since(0);
    let snapshot = snapshot.map(|snapshot| &snapshot.image);
    snapshot.into_iter().chain(entries.iter().map(|entry| &entry.records)).flatten().copied().collect()
}
