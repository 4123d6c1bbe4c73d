//! UnregisterBroker (KIP-631): forgets a broker that is gone for good.

use crate::api::RequestContext;
use crate::controller::ApiError;
use crate::shard::Stopped;
use crate::wire::messages::unregister_broker::{UnregisterBrokerRequest, UnregisterBrokerResponse};

pub async fn handle(
    context: &RequestContext,
    request: UnregisterBrokerRequest,
) -> Result<UnregisterBrokerResponse, Stopped> {
    let (error_code, error_message) =
        ApiError::status(&context.shard.cluster.controller.command(request, 0).await?.flatten());
    Ok(UnregisterBrokerResponse { error_code, error_message, ..Default::default() })
}
