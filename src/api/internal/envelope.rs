//! Envelope (KIP-590): the active controller runs an admin request that a broker has forwarded, as the
//! original client.

use std::rc::Rc;

use crate::api::common::forwarding::original_sender;
use crate::api::{ApiAudience, CloseReason, RequestContext, SERVED};
use crate::wire::messages::envelope::{EnvelopeRequest, EnvelopeResponse};
use crate::wire::{Encoder, ErrorCode, SIZE_PREFIX};

pub async fn handle(
    context: &RequestContext,
    request: EnvelopeRequest,
) -> Result<EnvelopeResponse, CloseReason> {
    let refused = |error_code| Ok(EnvelopeResponse { error_code, ..Default::default() });
    let is_for_admins = |key| SERVED.iter().any(|api| api.key == key && api.audience == ApiAudience::Admins);
    let sender = match original_sender(&request) {
        Ok((principal, peer)) => Rc::new(context.for_forwarded_request(principal, peer)),
        Err(error_code) => return refused(error_code),
    };
    let started = match crate::api::start(&sender, request.request_data) {
        Ok(started) if is_for_admins(started.header.api_key) => started,
        Err(CloseReason::Unserved { .. }) => return refused(ErrorCode::UnsupportedVersion),
        _ => return refused(ErrorCode::InvalidRequest),
    };
    if !context.shard.cluster.quorum.is_active_controller() {
        return refused(ErrorCode::NotController);
    }
    if request.needs_authorizer && !context.has_authorizer() {
        return refused(ErrorCode::SecurityDisabled);
    }
    let mut encoder = Encoder::default();
    if let Some(reply) = started.outcome.await? {
        reply.write_frame(started.header.response(), &mut encoder)?;
    }
    let frame = encoder.into_bytes();
    Ok(EnvelopeResponse {
        response_data: Some(frame.slice(SIZE_PREFIX.min(frame.len())..)),
        error_code: ErrorCode::None,
        metadata_index: context.shard.core.image().index() as i64,
    })
}
