//! CreatePartitions: adds partitions to topics.

use crate::api::Call;
use crate::api::common::access::{Alter, Resource, refusal, sift};
use crate::api::common::topics::outcomes;
use crate::controller::{CreatePartitions, Refusal};
use crate::shard::Stopped;
use crate::wire::messages::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopicResult,
};

/// Older clients do not know `THROTTLING_QUOTA_EXCEEDED`.
const QUOTA_ERROR_FROM: i16 = 3;

pub async fn handle(
    call: &Call,
    request: CreatePartitionsRequest,
) -> Result<CreatePartitionsResponse, Stopped> {
    let CreatePartitionsRequest { mut topics, timeout_ms, validate_only } = request;
    let denied = sift(&mut topics, |topic| {
        let code = call.require(Alter, Resource::Topic(&topic.name)).err()?;
        Some((topic.name.clone(), Err(refusal(code))))
    });
    let names = topics.iter().map(|topic| topic.name.clone()).collect();
    let allowance = call.allowance(call.version >= QUOTA_ERROR_FROM);
    let reply = call
        .shard
        .command(CreatePartitions { topics, validate_only, allowance: allowance.clone() }, timeout_ms)
        .await?;
    let results = outcomes(names, reply).chain(denied).map(|(name, outcome)| {
        let (error_code, error_message) = Refusal::status(&outcome);
        CreatePartitionsTopicResult { name, error_code, error_message }
    });
    Ok(CreatePartitionsResponse {
        results: results.collect(),
        throttle_time_ms: allowance.throttle_time_ms(),
    })
}
