//! UnregisterBroker: forgets a broker that is gone for good.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    UnregisterBroker: UnregisterBrokerRequest => UnregisterBrokerResponse;
    versions 0..=0, flexible from 0;

    pub struct UnregisterBrokerRequest {
        broker_id: i32,
    }

    pub struct UnregisterBrokerResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
    }
}
