//! BrokerRegistration: starts a broker's next life, unless its last is still running.

use crate::api::RequestContext;
use crate::controller::HeartbeatSource;
use crate::shard::Stopped;
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};

pub async fn handle(
    context: &RequestContext,
    request: BrokerRegistrationRequest,
) -> Result<BrokerRegistrationResponse, Stopped> {
    context.shard.register_broker(request, HeartbeatSource::Connection(context.connection)).await
}
