//! Envelope: the active controller runs an admin's request that a broker has passed on, as that admin.

use std::rc::Rc;

use crate::api::common::forwarding::sender_of;
use crate::api::{Audience, Call, Hangup, SERVED};
use crate::wire::messages::envelope::{EnvelopeRequest, EnvelopeResponse};
use crate::wire::{Encoder, ErrorCode, SIZE_PREFIX};

pub async fn handle(call: &Call, request: EnvelopeRequest) -> Result<EnvelopeResponse, Hangup> {
    let refused = |error_code| Ok(EnvelopeResponse { error_code, ..Default::default() });
    let is_for_admins = |key| SERVED.iter().any(|api| api.key == key && api.audience == Audience::Admins);
    let sender = match sender_of(&request) {
        Ok((principal, peer)) => Rc::new(call.relaying(principal, peer)),
        Err(error_code) => return refused(error_code),
    };
    let started = match crate::api::start(&sender, request.request_data) {
        Ok(started) if is_for_admins(started.header.api_key) => started,
        Err(Hangup::Unserved { .. }) => return refused(ErrorCode::UnsupportedVersion),
        _ => return refused(ErrorCode::InvalidRequest),
    };
    if !call.shard.is_active_controller() {
        return refused(ErrorCode::NotController);
    }
    if request.needs_authorizer && !call.has_authorizer() {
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
        metadata_index: call.shard.image().index() as i64,
    })
}
