//! Envelope: a client's request, which a broker passes on whole to the active controller (KIP-590).

use bytes::Bytes;

use crate::wire::ErrorCode;
use crate::wire::declare::api;

api! {
    Envelope: EnvelopeRequest => EnvelopeResponse;
    versions 0..=0, flexible from 0;

    pub struct EnvelopeRequest {
        request_data: Bytes,
        request_principal: Option<Bytes>,
        client_host_address: Bytes,
        /// Millrace's own: the broker's authorizer might deny the request, so the controller needs one too.
        needs_authorizer: bool [0.., tag 10000],
    }

    pub struct EnvelopeResponse {
        response_data: Option<Bytes>,
        error_code: ErrorCode,
        /// Millrace's own: an image at this index shows what the request did.
        metadata_index: i64 [0.., tag 10000],
    }
}
