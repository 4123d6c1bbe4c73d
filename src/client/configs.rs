//! Describes and alters the configs of topics and brokers, with DescribeConfigs and IncrementalAlterConfigs.

use std::collections::BTreeMap;

use super::{Cluster, ClusterError};
use crate::config::{ConfigSource, Endpoint, Overrides};
use crate::wire::Str;
use crate::wire::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResult,
};
use crate::wire::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};

const TOPICS_PER_REQUEST: usize = 200;

/// Numbered as on the wire.
#[derive(Debug, Clone, Copy)]
pub enum ConfigResourceType {
    Topic = 2,
    Broker = 4,
}

#[derive(Debug, Clone, Default)]
pub struct ResourceConfigs {
    pub in_force: Overrides,
    /// The dynamic configs that were set on this topic or broker itself.
    pub own: Overrides,
}

/// A resource's name, and its new values. `None` goes back to the default.
pub type ResourceEdits = (Str, Vec<(String, Option<String>)>);

impl Cluster {
    pub async fn topic_settings(&self, at: &Endpoint, name: &Str) -> Result<Overrides, ClusterError> {
        Ok(self.settings(at, ConfigResourceType::Topic, name.clone()).await?.in_force)
    }

    pub async fn broker_settings(&self, at: &Endpoint, node: i32) -> Result<Overrides, ClusterError> {
        Ok(self.settings(at, ConfigResourceType::Broker, node.to_string().into()).await?.in_force)
    }

    pub async fn settings(
        &self,
        at: &Endpoint,
        resource_type: ConfigResourceType,
        name: Str,
    ) -> Result<ResourceConfigs, ClusterError> {
        let result = self.ask(at, &describe(resource_type, &[name])).await?.results.pop();
        Ok(read(result.unwrap_or_default())?.1)
    }

    pub async fn settings_of_topics(
        &self,
        names: &[Str],
    ) -> Result<BTreeMap<Str, ResourceConfigs>, ClusterError> {
        let mut found: BTreeMap<_, _> =
            names.iter().map(|name| (name.clone(), ResourceConfigs::default())).collect();
        for names in names.chunks(TOPICS_PER_REQUEST) {
            for result in self.ask_any(&describe(ConfigResourceType::Topic, names)).await?.results {
                found.extend([read(result)?]);
            }
        }
        Ok(found)
    }

    /// Sends one request, which Millrace applies atomically.
    pub async fn change_settings(
        &self,
        resource_type: ConfigResourceType,
        changes: Vec<ResourceEdits>,
    ) -> Result<(), ClusterError> {
        let edit = |(name, value): (String, Option<String>)| AlterableConfig {
            name: name.into(),
            config_operation: value.is_none().into(),
            value: value.map(Str::from),
        };
        let resources =
            changes.into_iter().filter(|(_, edits)| !edits.is_empty()).map(|(resource_name, edits)| {
                AlterConfigsResource {
                    resource_type: resource_type as i8,
                    resource_name,
                    configs: edits.into_iter().map(edit).collect(),
                }
            });
        let request = IncrementalAlterConfigsRequest { resources: resources.collect(), validate_only: false };
        if request.resources.is_empty() {
            return Ok(());
        }
        self.ask_any(&request).await?.responses.into_iter().try_for_each(|result| {
            ClusterError::check(result.error_code, result.error_message, || {
                format!("change the settings of {:?}", result.resource_name)
            })
        })
    }
}

fn describe(resource_type: ConfigResourceType, names: &[Str]) -> DescribeConfigsRequest {
    let resource = |name: &Str| DescribeConfigsResource {
        resource_type: resource_type as i8,
        resource_name: name.clone(),
        configuration_keys: None,
    };
    DescribeConfigsRequest { resources: names.iter().map(resource).collect(), ..Default::default() }
}

fn read(result: DescribeConfigsResult) -> Result<(Str, ResourceConfigs), ClusterError> {
    let is_topic = result.resource_type == ConfigResourceType::Topic as i8;
    let (resource_type, own) =
        if is_topic { ("topic", ConfigSource::Topic) } else { ("broker", ConfigSource::DynamicBroker) };
    let action = || format!("read the settings of the {resource_type} {:?}", result.resource_name);
    ClusterError::check(result.error_code, result.error_message, action)?;
    let mut settings = ResourceConfigs::default();
    for setting in result.configs {
        let Some(value) = setting.value else { continue };
        if setting.config_source == own.code() {
            settings.own.insert(setting.name.to_string(), value.to_string());
        }
        settings.in_force.insert(setting.name.into(), value.into());
    }
    Ok((result.resource_name, settings))
}
