//! How followers fetch from their leaders.

use std::time::Duration;

use super::layers::Layers;

#[derive(Debug, Clone)]
pub struct FetcherConfig {
    pub wait_max_ms: i32,
    pub min_bytes: i32,
    pub partition_max_bytes: i32,
    pub response_max_bytes: i32,
    pub backoff: Duration,
    /// For a whole request, its wait for records included.
    pub timeout: Duration,
}

impl FetcherConfig {
    pub(super) fn new(layers: Layers<'_>) -> Self {
        let get = |name| layers.broker_value(name);
        let millis = |name| Duration::from_millis(get(name).whole());
        Self {
            wait_max_ms: get("replica.fetch.wait.max.ms").whole(),
            min_bytes: get("replica.fetch.min.bytes").whole(),
            partition_max_bytes: get("replica.fetch.max.bytes").whole(),
            response_max_bytes: get("replica.fetch.response.max.bytes").whole(),
            backoff: millis("replica.fetch.backoff.ms"),
            timeout: millis("replica.fetch.wait.max.ms") + millis("replica.socket.timeout.ms"),
        }
    }
}
