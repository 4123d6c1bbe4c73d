//! ConsumerGroupHeartbeat: answered when what it tells the member is in the log.

use crate::api::Call;
use crate::api::common::access::{Describe, Resource};
use crate::coordinator::group::{self, ConsumerHeartbeat, Refusal};
use crate::runtime::Work;
use crate::shard::Stopped;
use crate::wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};

pub async fn handle(
    call: &Call,
    request: ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse, Stopped> {
    if let Err(refusal) = check(call, &request).await {
        return Ok(refusal.into());
    }
    let group_id = request.group_id.clone();
    let heartbeat = ConsumerHeartbeat {
        request,
        client_id: call.client_id.clone(),
        client_host: call.client_host(),
        requester: call.requester().map(Box::new),
    };
    let outcome = call.shard.ask_group(&group_id, heartbeat).await?;
    Ok(outcome.map_err(Refusal::from).flatten().unwrap_or_else(Into::into))
}

async fn check(call: &Call, request: &ConsumerGroupHeartbeatRequest) -> Result<(), Refusal> {
    for topic in request.subscribed_topic_names.iter().flatten() {
        call.require(Describe, Resource::Topic(topic))?;
    }
    group::check_heartbeat(request, call.version, &call.shard.config.group.consumer)?;
    match request.subscribed_topic_regex.clone() {
        Some(pattern) if !pattern.is_empty() && request.member_epoch >= 0 => {
            call.shard.runtime.offload(Work::Compute, move || group::check_pattern(&pattern)).await
        }
        _ => Ok(()),
    }
}
