//! IncrementalAlterConfigs (KIP-339): changes some of the settings of topics, brokers and groups.

use crate::api::RequestContext;
use crate::api::common::configs;
use crate::controller::{AlterConfigOp, ApiError, ConfigChange};
use crate::shard::Stopped;
use crate::wire::Str;
use crate::wire::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterConfigsResourceResponse, AlterableConfig, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub async fn handle(
    context: &RequestContext,
    request: IncrementalAlterConfigsRequest,
) -> Result<IncrementalAlterConfigsResponse, Stopped> {
    let changes = request.resources.iter().map(|resource| change(context, resource)).collect();
    let outcomes = configs::alter(context, changes, request.validate_only).await?;
    let responses = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let AlterConfigsResource { resource_type, resource_name, .. } = resource;
        let (error_code, error_message) = ApiError::status(&outcome);
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name }
    });
    Ok(IncrementalAlterConfigsResponse { responses: responses.collect(), ..Default::default() })
}

fn change(context: &RequestContext, resource: &AlterConfigsResource) -> Result<ConfigChange, ApiError> {
    Ok(ConfigChange {
        resource: configs::target(context, resource.resource_type, &resource.resource_name)?,
        incremental: true,
        edits: resource.configs.iter().cloned().map(edit).collect::<Result<_, _>>()?,
    })
}

fn edit(
    AlterableConfig { name, config_operation, value }: AlterableConfig,
) -> Result<(Str, AlterConfigOp), ApiError> {
    let edit = match config_operation {
        SET => configs::edit(AlterConfigOp::Set, value)?,
        DELETE => AlterConfigOp::Delete,
        APPEND => configs::edit(AlterConfigOp::Append, value)?,
        SUBTRACT => configs::edit(AlterConfigOp::Subtract, value)?,
        other => return Err(configs::invalid(format!("There is no operation {other}."))),
    };
    Ok((name, edit))
}
