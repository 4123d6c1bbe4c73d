//! FetchMetadata: what has been committed since an observer's image.

use crate::api::Call;
use crate::shard::Stopped;
use crate::wire::messages::fetch_metadata::{FetchMetadataRequest, FetchMetadataResponse};

pub async fn handle(call: &Call, request: FetchMetadataRequest) -> Result<FetchMetadataResponse, Stopped> {
    Ok(call.shard.fetch_metadata(request).await)
}
