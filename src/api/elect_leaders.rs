//! ElectLeaders: holds preferred or unclean elections.

use super::Call;
use super::forwarding::Forwarded;
use crate::shard::Stopped;
use crate::wire::messages::elect_leaders::{ElectLeadersRequest, ElectLeadersResponse};

pub async fn handle(call: &Call, request: ElectLeadersRequest) -> Result<ElectLeadersResponse, Stopped> {
    Ok(match call.shard.command(request.clone(), request.timeout_ms).await? {
        Ok(replica_election_results) => {
            ElectLeadersResponse { replica_election_results, ..Default::default() }
        }
        Err(refusal) => request.refuse(refusal),
    })
}
