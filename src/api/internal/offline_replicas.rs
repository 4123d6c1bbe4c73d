//! OfflineReplicas, which is Millrace's own: a broker tells the controller which replicas it cannot serve, or
//! can again.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineReplicasResponse};

pub async fn handle(
    context: &RequestContext,
    request: OfflineReplicasRequest,
) -> Result<OfflineReplicasResponse, Stopped> {
    Ok(context.shard.cluster.controller.command(request, 0).await?.unwrap_or_else(Into::into))
}
