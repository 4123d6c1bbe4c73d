//! Hello, which is Millrace's own: tells a connecting node which cluster and node it has reached. The caller
//! checks that they are the ones it expects.

use smol_str::format_smolstr;

use crate::api::cluster::api_versions;
use crate::api::common::authorization::{ClusterAction, Resource};
use crate::api::{RequestContext, served_to};
use crate::shard::Stopped;
use crate::wire::Str;
use crate::wire::messages::hello::{HelloRequest, HelloResponse};

pub async fn handle(context: &RequestContext, request: HelloRequest) -> Result<HelloResponse, Stopped> {
    if context.authorize(ClusterAction, Resource::Cluster).is_err() {
        return Ok(HelloResponse { denial: Some(advice(context)), ..Default::default() });
    }
    context.mark_as_peer();
    if context.on_controller_listener && request.broker_id >= 0 {
        context
            .shard
            .cluster
            .broker_sessions
            .on_liveness_hello(request.broker_id, request.broker_epoch, context.connection)
            .await;
    }
    Ok(HelloResponse {
        cluster_id: context.shard.cluster.peers.cluster_id(),
        node_id: context.shard.core.config.node_id,
        api_keys: served_to(context).map(api_versions::advertise).collect(),
        denial: None,
        active_index: if context.shard.cluster.quorum.is_active_controller() {
            context.shard.core.image().index() as i64
        } else {
            -1
        },
    })
}

/// How to fix a denial. Only this end knows the principal and the address that the other node has arrived
/// with.
fn advice(context: &RequestContext) -> Str {
    let principal = context.principal.borrow();
    let host = context.peer.ip().to_canonical();
    let otherwise = match context.shard.access.has_current_acls() {
        true => format!(", or allow it ClusterAction on the cluster from {host}"),
        false => ", as no ACL counts until there is an active controller".into(),
    };
    format_smolstr!("add {} to super.users on every node{otherwise}", principal.as_str())
}
