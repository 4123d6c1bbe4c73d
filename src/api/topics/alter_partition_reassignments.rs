//! AlterPartitionReassignments (KIP-455): starts and cancels moves of partitions between brokers.

use crate::api::RequestContext;
use crate::controller::ApiError;
use crate::shard::Stopped;
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: AlterPartitionReassignmentsRequest,
) -> Result<AlterPartitionReassignmentsResponse, Stopped> {
    let AlterPartitionReassignmentsRequest { timeout_ms, allow_replication_factor_change, .. } = request;
    let outcome = context.shard.cluster.controller.command(request, timeout_ms).await?;
    let (error_code, error_message) = ApiError::status(&outcome);
    Ok(AlterPartitionReassignmentsResponse {
        allow_replication_factor_change,
        error_code,
        error_message,
        responses: outcome.unwrap_or_default(),
        ..Default::default()
    })
}
