//! BrokerHeartbeat: a broker says that it is alive, its metadata offset, and whether it wants to be fenced.

use crate::wire::ErrorCode;
use crate::wire::declare::api;

api! {
    BrokerHeartbeat: BrokerHeartbeatRequest => BrokerHeartbeatResponse;
    // Later versions add only tagged fields, for a controller that knows which disk holds each replica.
    versions 0..=0, flexible from 0;

    pub struct BrokerHeartbeatRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        /// An index of the metadata log.
        current_metadata_offset: i64,
        want_fence: bool,
        want_shut_down: bool,
        /// Millrace's own: this release sends ReportLogEnds.
        reports_log_ends: bool [0.., tag 10000],
    }

    pub struct BrokerHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        is_caught_up: bool,
        is_fenced: bool = true,
        should_shut_down: bool,
    }
}
