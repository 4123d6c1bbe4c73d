//! JoinCore, which is Millrace's own: a follower names the leader's core that its connection is to start on.

use crate::wire::ErrorCode;
use crate::wire::declare::api;

api! {
    JoinCore: JoinCoreRequest => JoinCoreResponse;
    versions 0..=0, flexible from 0;

    pub struct JoinCoreRequest {
        /// Taken modulo the number of cores.
        core: i32,
    }

    pub struct JoinCoreResponse {
        error_code: ErrorCode [0.., tag 0],
    }
}
