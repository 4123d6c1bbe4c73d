//! BrokerRegistration (KIP-631): gives a broker a new broker epoch, unless its previous incarnation is still
//! running.

use crate::api::RequestContext;
use crate::controller::HeartbeatSource;
use crate::shard::Stopped;
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};

pub async fn handle(
    context: &RequestContext,
    request: BrokerRegistrationRequest,
) -> Result<BrokerRegistrationResponse, Stopped> {
    context
        .shard
        .cluster
        .broker_sessions
        .register_broker(request, HeartbeatSource::Connection(context.connection))
        .await
}
