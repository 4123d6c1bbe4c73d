//! RemoveRaftVoter.

use crate::api::Call;
use crate::api::common::forwarding::Forwarded;
use crate::api::common::voters;
use crate::controller::Refusal;
use crate::shard::{ChangeVoters, Stopped, VoterChange};
use crate::wire::ErrorCode;
use crate::wire::messages::remove_raft_voter::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

pub async fn handle(
    call: &Call,
    request: RemoveRaftVoterRequest,
) -> Result<RemoveRaftVoterResponse, Stopped> {
    let RemoveRaftVoterRequest { cluster_id, voter_id: node_id, voter_directory_id: directory_id } = request;
    let change = ChangeVoters { change: VoterChange::Remove, node_id, directory_id, timeout_ms: 0 };
    let (error_code, error_message) = voters::change(call, cluster_id, change).await?;
    Ok(RemoveRaftVoterResponse { error_code, error_message, ..Default::default() })
}

impl Forwarded for RemoveRaftVoterRequest {
    fn refuse(self, Refusal { code, message }: Refusal) -> RemoveRaftVoterResponse {
        RemoveRaftVoterResponse { error_code: code, error_message: Some(message), ..Default::default() }
    }

    fn is_misdirected(response: &RemoveRaftVoterResponse) -> bool {
        response.error_code == ErrorCode::NotLeaderOrFollower
    }
}
