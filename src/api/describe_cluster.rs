//! DescribeCluster: the cluster's id and its brokers.

use super::Call;
use super::topics::operations;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::describe_cluster::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(
    call: &Call,
    request: DescribeClusterRequest,
) -> Result<DescribeClusterResponse, Stopped> {
    let (error_code, message) = match request.endpoint_type {
        BROKERS => return Ok(describe(call, &request)),
        CONTROLLERS => {
            (ErrorCode::MismatchedEndpointType, "This is a broker's listener, not a controller's.".into())
        }
        other => (ErrorCode::UnsupportedEndpointType, format!("{other} is not a type of endpoint.").into()),
    };
    Ok(DescribeClusterResponse { error_code, error_message: Some(message), ..Default::default() })
}

fn describe(call: &Call, request: &DescribeClusterRequest) -> DescribeClusterResponse {
    let image = call.shard.image();
    let brokers = image.brokers_on(&call.listener).map(|(broker, endpoint)| DescribeClusterBroker {
        broker_id: broker.id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        rack: broker.rack.clone(),
        is_fenced: false,
    });
    DescribeClusterResponse {
        cluster_id: image.cluster_id().clone(),
        controller_id: call.shard.config.node_id,
        brokers: brokers.collect(),
        cluster_authorized_operations: operations::if_asked(
            request.include_cluster_authorized_operations,
            operations::ON_CLUSTER,
        ),
        ..Default::default()
    }
}
