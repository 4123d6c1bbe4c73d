//! DescribeAcls (KIP-140): answered from this node's own metadata, so it shows the ACLs that this node
//! enforces.

use crate::acl::AclFilter;
use crate::api::RequestContext;
use crate::controller::ApiError;
use crate::metadata::{AclEntry, AclPattern};
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::delete_acls::DeleteAclsFilter;
use crate::wire::messages::describe_acls::{
    AclDescription, DescribeAclsRequest, DescribeAclsResource, DescribeAclsResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: DescribeAclsRequest,
) -> Result<DescribeAclsResponse, Stopped> {
    let outcome =
        if context.has_authorizer() { find(context, request) } else { Err(ApiError::no_authorizer()) };
    let (error_code, error_message) = ApiError::status(&outcome);
    Ok(DescribeAclsResponse {
        error_code,
        error_message,
        resources: outcome.unwrap_or_default(),
        ..Default::default()
    })
}

fn find(
    context: &RequestContext,
    request: DescribeAclsRequest,
) -> Result<Vec<DescribeAclsResource>, ApiError> {
    let filter = AclFilter::new(DeleteAclsFilter {
        resource_type_filter: request.resource_type_filter,
        resource_name_filter: request.resource_name_filter,
        pattern_type_filter: request.pattern_type_filter,
        principal_filter: request.principal_filter,
        host_filter: request.host_filter,
        operation: request.operation,
        permission_type: request.permission_type,
    });
    let filter = filter.map_err(|problem| ApiError::constant(ErrorCode::InvalidRequest, problem))?;
    let image = context.shard.core.image();
    Ok(filter.candidates(image.acls()).filter_map(|pattern| resource(&filter, pattern)).collect())
}

fn resource(filter: &AclFilter, pattern: AclPattern<'_>) -> Option<DescribeAclsResource> {
    let acls: Vec<_> = filter.matches(pattern).map(describe).collect();
    (!acls.is_empty()).then(|| DescribeAclsResource {
        resource_type: pattern.resource_type.code(),
        resource_name: pattern.name.clone(),
        pattern_type: pattern.pattern_type.code(),
        acls,
    })
}

fn describe(entry: &AclEntry) -> AclDescription {
    AclDescription {
        principal: entry.principal.clone(),
        host: entry.host.clone(),
        operation: entry.operation.code(),
        permission_type: entry.permission.code(),
    }
}
