//! Raft: messages from another member of the metadata quorum.

use crate::api::Call;
use crate::shard::Stopped;
use crate::wire::messages::raft::{RaftRequest, RaftResponse};

pub async fn handle(call: &Call, request: RaftRequest) -> Result<RaftResponse, Stopped> {
    Ok(call.shard.receive_raft(request).await)
}
