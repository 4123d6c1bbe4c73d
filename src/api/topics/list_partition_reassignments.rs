//! ListPartitionReassignments (KIP-455): the moves that are under way.

use crate::api::RequestContext;
use crate::controller::ApiError;
use crate::shard::Stopped;
use crate::wire::messages::list_partition_reassignments::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: ListPartitionReassignmentsRequest,
) -> Result<ListPartitionReassignmentsResponse, Stopped> {
    let timeout_ms = request.timeout_ms;
    let outcome = context.shard.cluster.controller.command(request, timeout_ms).await?;
    let (error_code, error_message) = ApiError::status(&outcome);
    let topics = outcome.unwrap_or_default();
    Ok(ListPartitionReassignmentsResponse { error_code, error_message, topics, ..Default::default() })
}
