//! SaslHandshake: chooses a mechanism. After version 0, tokens come without SaslAuthenticate around them.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    SaslHandshake: SaslHandshakeRequest => SaslHandshakeResponse;
    versions 0..=1, flexible from 32767;

    pub struct SaslHandshakeRequest {
        mechanism: Str,
    }

    pub struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<Str>,
    }
}
