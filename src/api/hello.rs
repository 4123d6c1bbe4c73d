//! Hello: tells another node whom it has reached. It is for the caller to object.

use super::{Call, api_versions, served_to};
use crate::shard::Stopped;
use crate::wire::messages::hello::{HelloRequest, HelloResponse};

pub async fn handle(call: &Call, _: HelloRequest) -> Result<HelloResponse, Stopped> {
    Ok(HelloResponse {
        cluster_id: call.shard.cluster_id(),
        node_id: call.shard.config.node_id,
        api_keys: served_to(call).map(api_versions::advertise).collect(),
    })
}
