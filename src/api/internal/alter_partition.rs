//! AlterPartition (KIP-497): a leader shrinks or expands a partition's ISR.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::alter_partition::{AlterPartitionRequest, AlterPartitionResponse};

pub async fn handle(
    context: &RequestContext,
    request: AlterPartitionRequest,
) -> Result<AlterPartitionResponse, Stopped> {
    Ok(context.shard.cluster.controller.command(request, 0).await?.unwrap_or_else(Into::into))
}
