//! AddRaftVoter (KIP-853): adds a controller to the metadata quorum. The voter is reached at the address that
//! it advertises itself, and the response always waits for the commit.

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::api::common::voters;
use crate::controller::ApiError;
use crate::shard::{ChangeVoters, Stopped, VoterChange};
use crate::wire::ErrorCode;
use crate::wire::messages::add_raft_voter::{AddRaftVoterRequest, AddRaftVoterResponse};

pub async fn handle(
    context: &RequestContext,
    request: AddRaftVoterRequest,
) -> Result<AddRaftVoterResponse, Stopped> {
    let AddRaftVoterRequest { voter_id: node_id, voter_directory_id: directory_id, timeout_ms, .. } = request;
    let (error_code, error_message) = if request.listeners.is_empty() {
        (ErrorCode::InvalidRequest, Some("A voter needs a listener.".into()))
    } else {
        let change = ChangeVoters { change: VoterChange::Add, node_id, directory_id, timeout_ms };
        voters::change(context, request.cluster_id, change).await?
    };
    Ok(AddRaftVoterResponse { error_code, error_message, ..Default::default() })
}

impl Forwardable for AddRaftVoterRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn error_response(self, ApiError { code, message }: ApiError) -> AddRaftVoterResponse {
        AddRaftVoterResponse { error_code: code, error_message: Some(message), ..Default::default() }
    }

    fn is_not_controller(response: &AddRaftVoterResponse) -> bool {
        response.error_code == ErrorCode::NotLeaderOrFollower
    }
}
