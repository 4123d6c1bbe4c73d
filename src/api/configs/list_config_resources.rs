//! ListConfigResources (KIP-1142): every topic and broker, and the groups that have settings of their own.

use smol_str::ToSmolStr;

use crate::api::RequestContext;
use crate::api::common::configs::{BROKER, CLIENT_METRICS, GROUP, LOGGERS, TOPIC};
use crate::shard::Stopped;
use crate::wire::messages::list_config_resources::{
    ConfigResource, ListConfigResourcesRequest, ListConfigResourcesResponse,
};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: ListConfigResourcesRequest,
) -> Result<ListConfigResourcesResponse, Stopped> {
    let asked = if context.version == 0 { &[CLIENT_METRICS][..] } else { &request.resource_types[..] };
    if !asked.iter().all(|kind| [TOPIC, BROKER, LOGGERS, CLIENT_METRICS, GROUP].contains(kind)) {
        return Ok(ListConfigResourcesResponse {
            error_code: ErrorCode::UnsupportedVersion,
            ..Default::default()
        });
    }
    let image = context.shard.core.image();
    let mut config_resources = Vec::new();
    let mut list = |resource_type, names: &mut dyn Iterator<Item = Str>| {
        if asked.is_empty() || asked.contains(&resource_type) {
            config_resources
                .extend(names.map(|resource_name| ConfigResource { resource_name, resource_type }));
        }
    };
    list(GROUP, &mut image.groups_with_configs().cloned());
    list(BROKER, &mut image.brokers().map(|broker| broker.id.to_smolstr()));
    list(TOPIC, &mut image.topics().map(|topic| topic.name.clone()));
    Ok(ListConfigResourcesResponse { config_resources, ..Default::default() })
}
