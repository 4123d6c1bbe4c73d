//! BrokerHeartbeat (KIP-631): prolongs a broker's session, and ties it to this connection.

use crate::api::RequestContext;
use crate::controller::HeartbeatSource;
use crate::shard::Stopped;
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};

pub async fn handle(
    context: &RequestContext,
    request: BrokerHeartbeatRequest,
) -> Result<BrokerHeartbeatResponse, Stopped> {
    context
        .shard
        .cluster
        .broker_sessions
        .handle_heartbeat(request, HeartbeatSource::Connection(context.connection))
        .await
}
