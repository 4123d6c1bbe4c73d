//! What AddRaftVoter and RemoveRaftVoter have in common.

use crate::api::RequestContext;
use crate::controller::ApiError;
use crate::shard::{ChangeVoters, FIRST_CORE, Stopped};
use crate::wire::{ErrorCode, Str, Uuid};

/// Validates the change and has the quorum make it. Returns the response's error code and message.
pub async fn change(
    context: &RequestContext,
    cluster_id: Option<Str>,
    change: ChangeVoters,
) -> Result<(ErrorCode, Option<Str>), Stopped> {
    let outcome = match context.shard.cluster.peers.cluster_id().zip(cluster_id) {
        Some((ours, named)) if ours != named => {
            let message = format!("The request is for cluster {named}, but this is cluster {ours}.");
            Err(ApiError::new(ErrorCode::InconsistentClusterId, message))
        }
        _ if change.node_id < 0 || change.directory_id == Uuid::ZERO => {
            Err(ApiError::new(ErrorCode::InvalidRequest, "A voter is named by its id and its directory id."))
        }
        _ => context.shard.ask(FIRST_CORE, change).await?,
    };
    Ok(outcome.map_or_else(|refusal| (refusal.code, Some(refusal.message)), |()| (ErrorCode::None, None)))
}
