//! Hello, which is Millrace's own: the first request from one node to another.

use super::api_versions::ApiVersion;
use crate::wire::Str;
use crate::wire::declare::api;

api! {
    Hello: HelloRequest => HelloResponse;
    versions 0..=0, flexible from 0;

    pub struct HelloRequest {
        /// Set by a broker on the connection to a controller that only the end of its process closes.
        broker_id: i32 [0.., tag 0] = -1,
        broker_epoch: i64 [0.., tag 1] = -1,
    }

    pub struct HelloResponse {
        /// Null until an empty node has learned it.
        cluster_id: Option<Str>,
        node_id: i32,
        /// All that the listener serves, with the APIs that ApiVersions leaves out.
        api_keys: Vec<ApiVersion>,
        /// Set if the caller may not act as a node, to what would let it. The rest is then left empty.
        denial: Option<Str> [0.., tag 0],
        /// From the active controller, how far its image has come.
        active_index: i64 [0.., tag 1] = -1,
    }
}
