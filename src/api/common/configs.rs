//! What the config APIs share: resource types, authorization, and sending changes to the controller. The
//! counterpart of Kafka's `ConfigHelper` and `ConfigAdminManager`.

use super::authorization::{self, Operation};
use crate::api::RequestContext;
use crate::controller::{
    AlterConfigOp, AlterConfigs, ApiError, ConfigChange, ConfigResource, check_topic_name,
};
use crate::shard::Stopped;
use crate::wire::{ErrorCode, Str};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const GROUP: i8 = 32;
/// Kafka's other resource types. Millrace has no resources of these types.
pub const LOGGERS: i8 = 8;
pub const CLIENT_METRICS: i8 = 16;

/// Runs before any other check, so that a denial does not reveal whether the resource exists. An unknown type
/// is rejected later.
fn authorize(
    context: &RequestContext,
    operation: Operation,
    resource_type: i8,
    name: &str,
) -> Result<(), ApiError> {
    let resource = match resource_type {
        TOPIC => authorization::Resource::Topic(name),
        GROUP => authorization::Resource::Group(name),
        BROKER | LOGGERS | CLIENT_METRICS => authorization::Resource::Cluster,
        _ => return Ok(()),
    };
    context.authorize(operation, resource).map_err(authorization::refusal)
}

/// The resource that a request describes. A broker describes only itself, since no other knows its properties
/// file.
pub fn resource(context: &RequestContext, resource_type: i8, name: &Str) -> Result<ConfigResource, ApiError> {
    authorize(context, Operation::DescribeConfigs, resource_type, name)?;
    let node_id = context.shard.core.config.node_id;
    match parse(resource_type, name)? {
        ConfigResource::Broker(Some(id)) if id != node_id => {
            Err(invalid(format!("This is broker {node_id}. Ask broker {id} for its settings.")))
        }
        resource => Ok(resource),
    }
}

/// The resource that a request changes.
pub fn target(context: &RequestContext, resource_type: i8, name: &Str) -> Result<ConfigResource, ApiError> {
    authorize(context, Operation::AlterConfigs, resource_type, name)?;
    if resource_type == TOPIC && name.is_empty() {
        return Err(invalid("The defaults for topics are broker settings."));
    }
    parse(resource_type, name)
}

fn parse(resource_type: i8, name: &Str) -> Result<ConfigResource, ApiError> {
    match resource_type {
        TOPIC => check_topic_name(name).map(|()| ConfigResource::Topic(name.clone())),
        BROKER if name.is_empty() => Ok(ConfigResource::Broker(None)),
        BROKER => (name.parse().map(|id| ConfigResource::Broker(Some(id))))
            .map_err(|_| invalid("Name a broker by its id, or leave the name empty for every broker.")),
        GROUP if name.is_empty() => Err(invalid("The defaults for groups are broker settings.")),
        GROUP => Ok(ConfigResource::Group(name.clone())),
        _ => Err(invalid("Only topics, brokers and groups have settings.")),
    }
}

/// An edit that needs a value.
pub fn edit(kind: fn(Str) -> AlterConfigOp, value: Option<Str>) -> Result<AlterConfigOp, ApiError> {
    value.map(kind).ok_or_else(|| invalid("A setting's value may not be null."))
}

pub fn invalid(message: impl Into<Str>) -> ApiError {
    ApiError::new(ErrorCode::InvalidRequest, message)
}

/// Has the controller make the changes that are well formed. Gives an outcome for each, in order.
pub async fn alter(
    context: &RequestContext,
    requested: Vec<Result<ConfigChange, ApiError>>,
    validate_only: bool,
) -> Result<Vec<Result<(), ApiError>>, Stopped> {
    let mut changes = Vec::new();
    let mut outcomes: Vec<_> = requested.into_iter().map(|change| change.map(|c| changes.push(c))).collect();
    let count = changes.len();
    let decided =
        context.shard.cluster.controller.command(AlterConfigs { changes, validate_only }, 0).await?;
    let decided = decided.unwrap_or_else(|refusal| vec![Err(refusal); count]);
    debug_assert_eq!(decided.len(), count, "the controller answers each change");
    for (outcome, decision) in outcomes.iter_mut().filter(|outcome| outcome.is_ok()).zip(decided) {
        *outcome = decision;
    }
    Ok(outcomes)
}
