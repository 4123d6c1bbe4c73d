//! SaslAuthenticate: one token of a SASL exchange, and the answer to it.

use bytes::Bytes;

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    SaslAuthenticate: SaslAuthenticateRequest => SaslAuthenticateResponse;
    versions 0..=2, flexible from 2;

    pub struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
