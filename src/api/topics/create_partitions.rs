//! CreatePartitions (KIP-195): adds partitions to topics.

use crate::api::RequestContext;
use crate::api::common::authorization::{Alter, Resource, refusal, take_denied};
use crate::api::common::topics::outcomes;
use crate::controller::{ApiError, CreatePartitions};
use crate::shard::Stopped;
use crate::wire::messages::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopicResult,
};

/// Older clients do not know `THROTTLING_QUOTA_EXCEEDED`.
const FIRST_VERSION_WITH_QUOTA_ERROR: i16 = 3;

pub async fn handle(
    context: &RequestContext,
    request: CreatePartitionsRequest,
) -> Result<CreatePartitionsResponse, Stopped> {
    let CreatePartitionsRequest { mut topics, timeout_ms, validate_only } = request;
    let denied = take_denied(&mut topics, |topic| {
        let code = context.authorize(Alter, Resource::Topic(&topic.name)).err()?;
        Some((topic.name.clone(), Err(refusal(code))))
    });
    let names = topics.iter().map(|topic| topic.name.clone()).collect();
    let allowance = context.mutation_quota(context.version >= FIRST_VERSION_WITH_QUOTA_ERROR);
    let reply = context
        .shard
        .cluster
        .controller
        .command(CreatePartitions { topics, validate_only, allowance: allowance.clone() }, timeout_ms)
        .await?;
    let results = outcomes(names, reply).chain(denied).map(|(name, outcome)| {
        let (error_code, error_message) = ApiError::status(&outcome);
        CreatePartitionsTopicResult { name, error_code, error_message }
    });
    Ok(CreatePartitionsResponse {
        results: results.collect(),
        throttle_time_ms: allowance.throttle_time_ms(),
    })
}
