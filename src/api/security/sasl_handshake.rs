//! SaslHandshake (KIP-43): chooses the mechanism, and begins authentication or re-authentication (KIP-368).

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::sasl_handshake::{SaslHandshakeRequest, SaslHandshakeResponse};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: SaslHandshakeRequest,
) -> Result<SaslHandshakeResponse, Stopped> {
    let offered =
        || context.sasl().into_iter().flat_map(|sasl| &sasl.mechanisms).map(|&(mechanism, _)| mechanism);
    let asked = offered().find(|mechanism| mechanism.name() == request.mechanism);
    let error_code = context.authenticator.borrow_mut().begin(asked, context.version == 0);
    if error_code == ErrorCode::UnsupportedSaslMechanism {
        context.report_failed_authentication(&"it asked for a mechanism that it may not use here");
    }
    let mechanisms = offered().map(|mechanism| Str::new_static(mechanism.name())).collect();
    Ok(SaslHandshakeResponse { error_code, mechanisms })
}
