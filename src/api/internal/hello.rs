//! Hello: tells another node whom it has reached. It is for the caller to object.

use smol_str::format_smolstr;

use crate::api::cluster::api_versions;
use crate::api::common::access::{ClusterAction, Resource};
use crate::api::{Call, served_to};
use crate::shard::Stopped;
use crate::wire::Str;
use crate::wire::messages::hello::{HelloRequest, HelloResponse};

pub async fn handle(call: &Call, request: HelloRequest) -> Result<HelloResponse, Stopped> {
    if call.require(ClusterAction, Resource::Cluster).is_err() {
        return Ok(HelloResponse { denial: Some(advice(call)), ..Default::default() });
    }
    call.note_peer();
    if call.on_controller_listener && request.broker_id >= 0 {
        call.shard.take_liveness_connection(request.broker_id, request.broker_epoch, call.connection).await;
    }
    Ok(HelloResponse {
        cluster_id: call.shard.cluster_id(),
        node_id: call.shard.config.node_id,
        api_keys: served_to(call).map(api_versions::advertise).collect(),
        denial: None,
        active_index: if call.shard.is_active_controller() { call.shard.image().index() as i64 } else { -1 },
    })
}

/// Only this end knows under which name and address the other has arrived.
fn advice(call: &Call) -> Str {
    let (principal, host) = (call.principal.borrow(), call.peer.ip().to_canonical());
    let otherwise = match call.shard.has_current_acls() {
        true => format!(", or allow it ClusterAction on the cluster from {host}"),
        false => ", as no ACL counts until there is an active controller".into(),
    };
    format_smolstr!("add {} to super.users on every node{otherwise}", principal.as_str())
}
