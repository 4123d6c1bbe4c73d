//! Reading and changing the settings of topics and brokers.

use describe_configs_request::DescribeConfigsResource;
use describe_configs_response::DescribeConfigsResourceResult;

use super::*;

#[derive(Debug, Clone, Copy)]
pub enum Resource<'a> {
    Topic(&'a Topic),
    Broker,
    /// One broker of a cluster.
    Node(i32),
    /// The defaults that all brokers share.
    Cluster,
    Group(&'a str),
}

/// Where a setting's value comes from.
#[derive(Debug, Clone, Copy)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    File = 4,
    Default = 5,
    Group = 8,
}

#[derive(Debug, Clone, Copy)]
pub enum Operation {
    Set = 0,
    Delete = 1,
    Append = 2,
    Subtract = 3,
}

impl Resource<'_> {
    pub fn kind(self) -> i8 {
        match self {
            Self::Topic(_) => 2,
            Self::Broker | Self::Node(_) | Self::Cluster => 4,
            Self::Group(_) => 32,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Topic(topic) => topic.name.clone(),
            Self::Broker => NODE_ID.to_string(),
            Self::Node(id) => id.to_string(),
            Self::Cluster => String::new(),
            Self::Group(id) => id.to_owned(),
        }
    }

    /// Asks for these keys, or for all.
    pub fn describe(self, keys: Option<&[&str]>) -> DescribeConfigsRequest {
        let resource = new!(DescribeConfigsResource {
            resource_type: self.kind(),
            resource_name: text(&self.name()),
            configuration_keys: keys.map(|keys| keys.iter().map(|key| text(key)).collect()),
        });
        new!(DescribeConfigsRequest { resources: vec![resource] })
    }

    pub fn alter(self, changes: &[(Operation, &str, &str)]) -> IncrementalAlterConfigsRequest {
        use incremental_alter_configs_request::*;
        let change = |&(operation, name, value): &(Operation, _, _)| {
            new!(AlterableConfig {
                name: text(name),
                config_operation: operation as i8,
                value: Some(text(value)),
            })
        };
        let resource = new!(AlterConfigsResource {
            resource_type: self.kind(),
            resource_name: text(&self.name()),
            configs: changes.iter().map(change).collect(),
        });
        new!(IncrementalAlterConfigsRequest { resources: vec![resource] })
    }
}

impl Client {
    #[track_caller]
    pub fn describe_configs(
        &mut self,
        request: &DescribeConfigsRequest,
    ) -> Result<Vec<DescribeConfigsResourceResult>, ResponseError> {
        let result = only(self.call(request).results);
        outcome(result.error_code).map(|()| result.configs)
    }

    /// A setting's value and its [`Source`].
    #[track_caller]
    pub fn config(&mut self, resource: Resource, key: &str) -> (String, i8) {
        let config = only(self.describe_configs(&resource.describe(Some(&[key]))).unwrap());
        (config.value.expect("the setting should have a value").to_string(), config.config_source)
    }

    #[track_caller]
    pub fn await_config(&mut self, resource: Resource, key: &str, value: &str, source: Source) {
        eventually_eq(|| self.config(resource, key), (value.to_owned(), source as i8));
    }

    #[track_caller]
    pub fn alter_configs(
        &mut self,
        resource: Resource,
        changes: &[(Operation, &str, &str)],
    ) -> Result<(), ResponseError> {
        outcome(only(self.call(&resource.alter(changes)).responses).error_code)
    }

    /// Changes a topic's setting, and waits until the broker reports it.
    #[track_caller]
    pub fn set(&mut self, topic: &Topic, key: &str, value: &str) {
        assert_eq!(self.alter_configs(Resource::Topic(topic), &[(Operation::Set, key, value)]), Ok(()));
        self.await_config(Resource::Topic(topic), key, value, Source::Topic);
    }
}
