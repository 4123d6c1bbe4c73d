//! OfflineReplicas: a broker gives up the replicas that it cannot serve.

use crate::api::Call;
use crate::shard::Stopped;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineReplicasResponse};

pub async fn handle(
    call: &Call,
    request: OfflineReplicasRequest,
) -> Result<OfflineReplicasResponse, Stopped> {
    Ok(call.shard.command(request, 0).await?.unwrap_or_else(Into::into))
}
