//! BrokerHeartbeat: prolongs a broker's session, and ties it to this connection.

use crate::api::Call;
use crate::controller::Link;
use crate::shard::Stopped;
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};

pub async fn handle(
    call: &Call,
    request: BrokerHeartbeatRequest,
) -> Result<BrokerHeartbeatResponse, Stopped> {
    call.shard.take_heartbeat(request, Link::Connection(call.connection)).await
}
