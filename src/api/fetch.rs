//! Fetch. The work is its session's; see `shard::fetches`.

use super::Call;
use crate::shard::Stopped;
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};

pub async fn handle(call: &Call, request: FetchRequest) -> Result<FetchResponse, Stopped> {
    call.shard.fetch(request, call.version, call.connection).await
}
