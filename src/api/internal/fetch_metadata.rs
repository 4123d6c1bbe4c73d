//! FetchMetadata, which is Millrace's own: the long poll by which an observer follows the metadata log. In
//! Kafka an observer uses Fetch (KIP-595).

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::fetch_metadata::{FetchMetadataRequest, FetchMetadataResponse};

pub async fn handle(
    context: &RequestContext,
    request: FetchMetadataRequest,
) -> Result<FetchMetadataResponse, Stopped> {
    Ok(context.shard.cluster.raft.fetch_metadata(request).await)
}
