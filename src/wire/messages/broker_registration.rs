//! BrokerRegistration: a broker starts a new incarnation, and gets a broker epoch. Tags from 10000 up are Millrace's
//! own.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str, Uuid};

api! {
    BrokerRegistration: BrokerRegistrationRequest => BrokerRegistrationResponse;
    versions 4..=4, flexible from 0;

    pub struct BrokerRegistrationRequest {
        /// -1 asks for a free one.
        broker_id: i32,
        cluster_id: Str,
        incarnation_id: Uuid,
        listeners: Vec<Listener>,
        features: Vec<Feature>,
        rack: Option<Str> = Some(Str::default()),
        is_migrating_zk_broker: bool,
        log_dirs: Vec<Uuid>,
        /// The epoch in which the broker stopped cleanly, if it did.
        previous_broker_epoch: i64 = -1,
        /// The value in the broker's static settings.
        min_insync_replicas: i32 [0.., tag 10000] = 1,
        /// The epoch of the id's newest registration, as far as the broker knows. If there is a later one,
        /// the answer is `STALE_BROKER_EPOCH` with that epoch.
        newest_known_epoch: i64 [0.., tag 10001] = i64::MAX,
    }

    pub struct Listener {
        name: Str,
        host: Str,
        port: u16,
        security_protocol: i16,
    }

    pub struct Feature {
        name: Str,
        min_supported_version: i16,
        max_supported_version: i16,
    }

    pub struct BrokerRegistrationResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        broker_epoch: i64 = -1,
        broker_id: i32 [0.., tag 10000] = -1,
        error_message: Option<Str> [0.., tag 10001],
    }
}
