//! ElectLeaders: holds preferred or unclean elections.

use super::Call;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::elect_leaders::{
    ElectLeadersRequest, ElectLeadersResponse, PartitionResult, ReplicaElectionResult, TopicPartitions,
};

pub async fn handle(call: &Call, request: ElectLeadersRequest) -> Result<ElectLeadersResponse, Stopped> {
    let (named, timeout_ms) = (request.topic_partitions.clone().unwrap_or_default(), request.timeout_ms);
    let (error_code, replica_election_results) = match call.shard.command(request, timeout_ms).await? {
        Ok(results) => (ErrorCode::None, results),
        Err(refusal) => (refusal.code, named.into_iter().map(|topic| refuse(topic, refusal.code)).collect()),
    };
    Ok(ElectLeadersResponse { error_code, replica_election_results, ..Default::default() })
}

/// Version 0 has no error for the request as a whole.
fn refuse(
    TopicPartitions { topic, partitions }: TopicPartitions,
    error_code: ErrorCode,
) -> ReplicaElectionResult {
    let refuse = |partition_id| PartitionResult { partition_id, error_code, error_message: None };
    ReplicaElectionResult { topic, partition_result: partitions.into_iter().map(refuse).collect() }
}
