//! DescribeCluster (KIP-700): the cluster's id, and its brokers or, on a controller's listener, its
//! controllers.

use crate::api::RequestContext;
use crate::api::common::authorization::{Alter, Resource};
use crate::api::common::topics::admin_broker;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::describe_cluster::{
    BROKERS, CONTROLLERS, DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: DescribeClusterRequest,
) -> Result<DescribeClusterResponse, Stopped> {
    if context.on_controller_listener
        && !context.is_from_node()
        && let Err(error_code) = context.authorize(Alter, Resource::Cluster)
    {
        return Ok(DescribeClusterResponse { error_code, ..Default::default() });
    }
    let (controller_id, brokers) = match (request.endpoint_type, context.on_controller_listener) {
        (BROKERS, false) => (
            admin_broker(context, &context.shard.core.image()),
            brokers(context, request.include_fenced_brokers),
        ),
        (CONTROLLERS, true) => controllers(context),
        (other, _) => return Ok(refuse(context, other)),
    };
    Ok(DescribeClusterResponse {
        endpoint_type: request.endpoint_type,
        cluster_id: context.shard.cluster.peers.cluster_id().unwrap_or_default(),
        controller_id,
        brokers,
        cluster_authorized_operations: context
            .cluster_authorized_operations(request.include_cluster_authorized_operations),
        ..Default::default()
    })
}

fn brokers(context: &RequestContext, with_fenced: bool) -> Vec<DescribeClusterBroker> {
    let image = context.shard.core.image();
    let brokers = image.brokers().filter(|broker| with_fenced || !broker.is_fenced).filter_map(|broker| {
        let endpoint = broker.endpoint(&context.listener)?;
        Some(DescribeClusterBroker {
            broker_id: broker.id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: broker.rack.clone(),
            is_fenced: broker.is_fenced,
        })
    });
    brokers.collect()
}

/// The active controller's id, and all the controllers.
fn controllers(context: &RequestContext) -> (i32, Vec<DescribeClusterBroker>) {
    let known = context.shard.cluster.quorum.controllers();
    let voters = known.voters.iter().map(|voter| {
        let on_this_listener = voter.listeners().find(|(name, _)| **name == context.listener);
        let endpoint = on_this_listener.map_or_else(|| voter.endpoint(), |(_, endpoint)| endpoint);
        DescribeClusterBroker {
            broker_id: voter.node_id,
            host: endpoint.host.into(),
            port: endpoint.port.into(),
            ..Default::default()
        }
    });
    (known.active.unwrap_or(-1), voters.collect())
}

fn refuse(context: &RequestContext, endpoint_type: i8) -> DescribeClusterResponse {
    let (error_code, message) = match endpoint_type {
        // Version 0 has no types of endpoint, nor the errors for them.
        _ if context.version == 0 => (ErrorCode::InvalidRequest, "This is a controller's listener.".into()),
        BROKERS => {
            (ErrorCode::MismatchedEndpointType, "This is a controller's listener, not a broker's.".into())
        }
        CONTROLLERS => {
            (ErrorCode::MismatchedEndpointType, "This is a broker's listener, not a controller's.".into())
        }
        other => (ErrorCode::UnsupportedEndpointType, format!("{other} is not a type of endpoint.").into()),
    };
    DescribeClusterResponse { error_code, error_message: Some(message), ..Default::default() }
}
