//! FetchMetadata: what has been committed since an observer's image.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::fetch_metadata::{FetchMetadataRequest, FetchMetadataResponse};

pub async fn handle(
    context: &RequestContext,
    request: FetchMetadataRequest,
) -> Result<FetchMetadataResponse, Stopped> {
    Ok(context.shard.fetch_metadata(request).await)
}
