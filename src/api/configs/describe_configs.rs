//! DescribeConfigs (KIP-133): the settings of topics, brokers and groups, and where each value comes from.

use std::collections::BTreeSet;

use crate::api::RequestContext;
use crate::api::common::configs;
use crate::config::{ConfigSource, DescribedSetting, ValueType};
use crate::controller::{ApiError, ConfigResource};
use crate::shard::Stopped;
use crate::wire::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult, DescribeConfigsResponse,
    DescribeConfigsResult, DescribeConfigsSynonym,
};
use crate::wire::{ErrorCode, Str};

/// Every group name has configs, whether or not the group exists, so only this bounds the response.
const MAX_GROUPS: usize = 1000;

pub async fn handle(
    context: &RequestContext,
    request: DescribeConfigsRequest,
) -> Result<DescribeConfigsResponse, Stopped> {
    let mut described = BTreeSet::new();
    let mut results = Vec::new();
    let mut groups = 0;
    for asked in &request.resources {
        let outcome =
            configs::resource(context, asked.resource_type, &asked.resource_name).and_then(|resource| {
                // A resource's description is a thousand times the size of its name, so repeats could exhaust
                // memory.
                if described.contains(&resource) {
                    return Err(ApiError::duplicate());
                }
                groups += usize::from(matches!(resource, ConfigResource::Group(_)));
                if groups > MAX_GROUPS && matches!(resource, ConfigResource::Group(_)) {
                    return Err(ApiError::constant(
                        ErrorCode::InvalidRequest,
                        "Ask for 1000 groups at most.",
                    ));
                }
                let entries = describe(context, &request, asked, &resource)?;
                described.insert(resource);
                Ok(entries)
            });
        let (error_code, error_message) = ApiError::status(&outcome);
        results.push(DescribeConfigsResult {
            error_code,
            error_message,
            resource_type: asked.resource_type,
            resource_name: asked.resource_name.clone(),
            configs: outcome.unwrap_or_default(),
        });
        // Consoles ask about thousands of topics at once, which is too much for one time slice.
        context.shard.core.runtime.yield_if_needed().await;
    }
    Ok(DescribeConfigsResponse { results, ..Default::default() })
}

fn describe(
    context: &RequestContext,
    request: &DescribeConfigsRequest,
    asked: &DescribeConfigsResource,
    resource: &ConfigResource,
) -> Result<Vec<DescribeConfigsResourceResult>, ApiError> {
    let image = context.shard.core.image();
    let layers = context.shard.core.layers(&image);
    let settings: Vec<_> = match resource {
        ConfigResource::Topic(name) => {
            layers.describe_topic(&image.topic(name).ok_or_else(ApiError::unknown_topic)?.configs).collect()
        }
        ConfigResource::Broker(Some(_)) => layers.describe_broker().collect(),
        ConfigResource::Group(id) => layers.describe_group(image.group_configs(id)).collect(),
        ConfigResource::Broker(None) => layers.describe_cluster().collect(),
    };
    let keys = asked.configuration_keys.as_deref().unwrap_or_default();
    let is_asked = |described: &DescribedSetting| {
        keys.is_empty() || keys.iter().any(|key| key == described.setting.name)
    };
    Ok(settings.into_iter().filter(is_asked).map(|described| entry(request, described)).collect())
}

fn entry(request: &DescribeConfigsRequest, described: DescribedSetting) -> DescribeConfigsResourceResult {
    let DescribedSetting { setting, value, source, read_only, synonyms } = described;
    let synonyms =
        synonyms.iter().filter(|_| request.include_synonyms).map(|synonym| DescribeConfigsSynonym {
            name: Str::new_static(synonym.name),
            value: Some(synonym.value.into()),
            source: synonym.source.code(),
        });
    DescribeConfigsResourceResult {
        name: Str::new_static(setting.name),
        value: value.map(Str::from),
        read_only,
        is_default: source == ConfigSource::Default,
        config_source: source.code(),
        is_sensitive: setting.sensitive,
        synonyms: synonyms.collect(),
        config_type: type_code(setting.kind),
        documentation: request.include_documentation.then_some(Str::new_static(setting.doc)),
    }
}

fn type_code(kind: ValueType) -> i8 {
    match kind {
        ValueType::Boolean => 1,
        ValueType::Text | ValueType::OneOf(_) => 2,
        ValueType::Int(..) => 3,
        ValueType::Short(..) => 4,
        ValueType::Long(..) => 5,
        ValueType::Double(..) => 6,
        ValueType::List | ValueType::ListOf(_) => 7,
        ValueType::Password => 9,
    }
}
