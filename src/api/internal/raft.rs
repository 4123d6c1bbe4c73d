//! Raft, which is Millrace's own: messages from another member of the metadata quorum. It takes the place of
//! Kafka's Vote, BeginQuorumEpoch and EndQuorumEpoch (KIP-595).

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::raft::{RaftRequest, RaftResponse};

pub async fn handle(context: &RequestContext, request: RaftRequest) -> Result<RaftResponse, Stopped> {
    Ok(context.shard.cluster.raft.receive_raft(request).await)
}
