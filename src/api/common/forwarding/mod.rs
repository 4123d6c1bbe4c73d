//! Forwards an admin request to the active controller in an Envelope (KIP-590), and waits until this broker's
//! metadata shows the change. The counterpart of Kafka's `ForwardingManager`.

mod envelope;
mod error_responses;

use std::time::Duration;

pub use self::envelope::original_sender;

use crate::api::RequestContext;
use crate::client::Connection;
use crate::controller::ApiError;
use crate::shard::{ControllerCallError, ControllerRoute, Stopped};
use crate::wire::{
    Decoder, Encoder, ErrorCode, Message, Request, RequestHeader, ResponseHeader, SIZE_PREFIX,
};

/// For a request that has no timeout of its own. Clients give up on a broker after 30 s.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(25);
/// How long to wait for this broker's metadata to show the change. The broker then answers anyway, because
/// the change has been made.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(2);

/// A request that only the active controller can carry out.
pub trait Forwardable: Request + Clone {
    /// Zero or less means `DEFAULT_TIMEOUT`.
    fn timeout_ms(&self) -> i32 {
        0
    }

    /// The response that gives every part of the request the same error.
    fn error_response(self, refusal: ApiError) -> Self::Response;

    /// Whether the response says that the node is not the active controller. The request then had no effect,
    /// and can be sent again.
    fn is_not_controller(response: &Self::Response) -> bool;
}

/// Runs `handler` on the active controller. A request on a controller's listener is not forwarded: its client
/// has to find the active controller itself.
pub async fn handle<R: Forwardable>(
    context: &RequestContext,
    request: R,
    handler: impl AsyncFn(&RequestContext, R) -> Result<R::Response, Stopped>,
) -> Result<R::Response, Stopped> {
    if context.on_controller_listener {
        return handler(context, request).await;
    }
    let shard = &context.shard;
    let runtime = &context.shard.core.runtime;
    let timeout = u64::try_from(request.timeout_ms()).ok().filter(|&ms| ms > 0);
    let deadline = runtime.now() + timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    let attempt = async |route: ControllerRoute<'_>| {
        let (response, index) = match route {
            ControllerRoute::Local => (
                handler(context, request.clone())
                    .await
                    .map_err(|Stopped| ControllerCallError::OutcomeUnknown)?,
                0,
            ),
            ControllerRoute::Remote(connection) => forward(context, &request, connection).await?,
        };
        if R::is_not_controller(&response) {
            Err(ControllerCallError::Unreachable)
        } else {
            Ok((response, index))
        }
    };
    let message = match shard.cluster.peers.with_controller(deadline, attempt).await {
        Ok((response, index)) => {
            runtime.before(runtime.now() + CATCH_UP_LIMIT, shard.cluster.quorum.await_index(index)).await;
            return Ok(response);
        }
        Err(ControllerCallError::Unreachable) => {
            "No active controller could be reached. Most controllers must be running."
        }
        Err(ControllerCallError::OutcomeUnknown) => {
            "The controller did not answer. It may still carry out the request."
        }
    };
    Ok(request.error_response(ApiError::new(ErrorCode::RequestTimedOut, message)))
}

/// The controller's response, and the index of an image that shows its effect.
async fn forward<R: Forwardable>(
    context: &RequestContext,
    request: &R,
    connection: &mut Connection,
) -> Result<(R::Response, u64), ControllerCallError> {
    let client_id = Some(context.client_id.clone());
    let header =
        RequestHeader { api_key: R::KEY, api_version: context.version, correlation_id: 0, client_id };
    let mut encoder = Encoder::default();
    header.write_frame(request, &mut encoder).map_err(|_| ControllerCallError::Unreachable)?;
    let envelope = envelope::wrap(context, encoder.into_bytes().split_off(SIZE_PREFIX));
    let reply = connection.call(&envelope).await.map_err(|_| ControllerCallError::OutcomeUnknown)?;
    if reply.error_code == ErrorCode::SecurityDisabled {
        let message = "The active controller cannot check ACLs. Set authorizer.class.name on every node.";
        return Ok((
            request
                .clone()
                .error_response(ApiError::constant(ErrorCode::ClusterAuthorizationFailed, message)),
            0,
        ));
    }
    // Without response data, the controller did not run the request.
    let mut decoder = Decoder::new(reply.response_data.ok_or(ControllerCallError::Unreachable)?);
    let response = ResponseHeader::decode(&mut decoder, R::KEY, context.version)
        .and_then(|_| Message::decode(&mut decoder, context.version));
    Ok((response.map_err(|_| ControllerCallError::OutcomeUnknown)?, reply.metadata_index as u64))
}
