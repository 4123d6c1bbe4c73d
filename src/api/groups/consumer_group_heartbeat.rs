//! ConsumerGroupHeartbeat (KIP-848): answered once the state that the response reports is in the
//! coordinator's log.

use crate::api::RequestContext;
use crate::api::common::authorization::{Describe, Resource};
use crate::coordinator::group::{self, ConsumerHeartbeat, HeartbeatError};
use crate::runtime::Work;
use crate::shard::Stopped;
use crate::wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse, Stopped> {
    if let Err(refusal) = check(context, &request).await {
        return Ok(refusal.into());
    }
    let group_id = request.group_id.clone();
    let heartbeat = ConsumerHeartbeat {
        request,
        client_id: context.client_id.clone(),
        client_host: context.client_host(),
        requester: context.requester().map(Box::new),
    };
    let outcome = context.shard.coordinators.ask_group(&group_id, heartbeat).await?;
    Ok(outcome.map_err(HeartbeatError::from).flatten().unwrap_or_else(Into::into))
}

async fn check(
    context: &RequestContext,
    request: &ConsumerGroupHeartbeatRequest,
) -> Result<(), HeartbeatError> {
    for topic in request.subscribed_topic_names.iter().flatten() {
        context.authorize(Describe, Resource::Topic(topic))?;
    }
    group::check_heartbeat(request, context.version, &context.shard.core.config.group.consumer)?;
    match request.subscribed_topic_regex.clone() {
        Some(pattern) if !pattern.is_empty() && request.member_epoch >= 0 => {
            context.shard.core.runtime.offload(Work::Compute, move || group::check_pattern(&pattern)).await
        }
        _ => Ok(()),
    }
}
