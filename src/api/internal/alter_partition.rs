//! AlterPartition: a leader changes which replicas are in sync.

use crate::api::Call;
use crate::shard::Stopped;
use crate::wire::messages::alter_partition::{AlterPartitionRequest, AlterPartitionResponse};

pub async fn handle(call: &Call, request: AlterPartitionRequest) -> Result<AlterPartitionResponse, Stopped> {
    Ok(call.shard.command(request, 0).await?.unwrap_or_else(Into::into))
}
