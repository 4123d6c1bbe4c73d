//! AlterConfigs (KIP-133): replaces all the settings of topics, brokers and groups.

use crate::api::RequestContext;
use crate::api::common::configs;
use crate::controller::{AlterConfigOp, ApiError, ConfigChange};
use crate::shard::Stopped;
use crate::wire::messages::alter_configs::{
    AlterConfigsRequest, AlterConfigsResource, AlterConfigsResourceResponse, AlterConfigsResponse,
    AlterableConfig,
};

pub async fn handle(
    context: &RequestContext,
    request: AlterConfigsRequest,
) -> Result<AlterConfigsResponse, Stopped> {
    let changes = request.resources.iter().map(|resource| change(context, resource)).collect();
    let outcomes = configs::alter(context, changes, request.validate_only).await?;
    let responses = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let AlterConfigsResource { resource_type, resource_name, .. } = resource;
        let (error_code, error_message) = ApiError::status(&outcome);
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name }
    });
    Ok(AlterConfigsResponse { responses: responses.collect(), ..Default::default() })
}

fn change(context: &RequestContext, resource: &AlterConfigsResource) -> Result<ConfigChange, ApiError> {
    let set = |AlterableConfig { name, value }| Ok((name, configs::edit(AlterConfigOp::Set, value)?));
    Ok(ConfigChange {
        resource: configs::target(context, resource.resource_type, &resource.resource_name)?,
        incremental: false,
        edits: resource.configs.iter().cloned().map(set).collect::<Result<_, ApiError>>()?,
    })
}
