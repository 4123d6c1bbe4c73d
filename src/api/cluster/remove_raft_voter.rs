//! RemoveRaftVoter (KIP-853): removes a controller from the metadata quorum.

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::api::common::voters;
use crate::controller::ApiError;
use crate::shard::{ChangeVoters, Stopped, VoterChange};
use crate::wire::ErrorCode;
use crate::wire::messages::remove_raft_voter::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

pub async fn handle(
    context: &RequestContext,
    request: RemoveRaftVoterRequest,
) -> Result<RemoveRaftVoterResponse, Stopped> {
    let RemoveRaftVoterRequest { cluster_id, voter_id: node_id, voter_directory_id: directory_id } = request;
    let change = ChangeVoters { change: VoterChange::Remove, node_id, directory_id, timeout_ms: 0 };
    let (error_code, error_message) = voters::change(context, cluster_id, change).await?;
    Ok(RemoveRaftVoterResponse { error_code, error_message, ..Default::default() })
}

impl Forwardable for RemoveRaftVoterRequest {
    fn error_response(self, ApiError { code, message }: ApiError) -> RemoveRaftVoterResponse {
        RemoveRaftVoterResponse { error_code: code, error_message: Some(message), ..Default::default() }
    }

    fn is_not_controller(response: &RemoveRaftVoterResponse) -> bool {
        response.error_code == ErrorCode::NotLeaderOrFollower
    }
}
