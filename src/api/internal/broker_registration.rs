//! BrokerRegistration: starts a broker's next life, unless its last is still running.

use crate::api::Call;
use crate::controller::Link;
use crate::shard::Stopped;
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};

pub async fn handle(
    call: &Call,
    request: BrokerRegistrationRequest,
) -> Result<BrokerRegistrationResponse, Stopped> {
    call.shard.register_broker(request, Link::Connection(call.connection)).await
}
