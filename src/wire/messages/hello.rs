//! Hello, which is Millrace's own: the first request from one node to another.

use super::api_versions::ApiVersion;
use crate::wire::Str;
use crate::wire::declare::api;

api! {
    Hello: HelloRequest => HelloResponse;
    versions 0..=0, flexible from 0;

    pub struct HelloRequest {
        /// A broker sets this on one connection to a controller, and keeps that open until its process ends.
        broker_id: i32 [0.., tag 0] = -1,
        broker_epoch: i64 [0.., tag 1] = -1,
    }

    pub struct HelloResponse {
        /// Null until an empty node has learned it.
        cluster_id: Option<Str>,
        node_id: i32,
        /// All that the listener serves, with the APIs that ApiVersions leaves out.
        api_keys: Vec<ApiVersion>,
        /// Set if the caller is not authorized to act as a node, and says what it lacks. The other fields are then
        /// empty.
        denial: Option<Str> [0.., tag 0],
        /// From the active controller: the index in the metadata log that its image has reached.
        active_index: i64 [0.., tag 1] = -1,
    }
}
