//! AlterConfigs and IncrementalAlterConfigs (KIP-339), for topics, brokers and groups. Kafka's counterpart is
//! `ConfigurationControlManager`.

use super::decision::{ApiError, Command, Decision, each_distinct, repeated};
use super::policy::UNCLEAN_ELECTION;
use crate::config::{BrokerConfig, ConfigScope, validate_broker_overrides, validate_topic_overrides};
use crate::metadata::records::{BrokerConfigsRecord, ConfigEntry, GroupConfigsRecord, TopicConfigsRecord};
use crate::metadata::{BrokerId, Configs, Record};
use crate::wire::{ErrorCode, Str};

#[derive(Debug)]
pub struct AlterConfigs {
    pub changes: Vec<ConfigChange>,
    pub validate_only: bool,
}

/// The edits to one resource. They take effect together or not at all.
#[derive(Debug)]
pub struct ConfigChange {
    pub resource: ConfigResource,
    /// Whether the settings that no edit names are kept. If not, they go back to their defaults.
    pub incremental: bool,
    pub edits: Vec<(Str, AlterConfigOp)>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConfigResource {
    Topic(Str),
    /// `None` is the default for every broker.
    Broker(Option<BrokerId>),
    Group(Str),
}

#[derive(Debug)]
pub enum AlterConfigOp {
    Set(Str),
    Delete,
    /// Adds items to a list.
    Append(Str),
    /// Removes items from a list.
    Subtract(Str),
}

impl Command for AlterConfigs {
    /// One for each change, in order.
    type Reply = Vec<Result<(), ApiError>>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        decision.check_item_count(self.changes.len())?;
        let config = decision.config;
        let before = decision.image().clone();
        let outcomes =
            each_distinct(&self.changes, |change| change.resource.clone(), |change| alter(decision, change));
        if !self.validate_only {
            decision.change_partitions(|changes, _| changes.apply_policy_changes(config, &before));
        }
        Ok(outcomes)
    }

    fn is_dry_run(&self) -> bool {
        self.validate_only
    }
}

fn alter(decision: &mut Decision<'_>, change: &ConfigChange) -> Result<(), ApiError> {
    if let Some(key) = repeated(change.edits.iter().map(|(key, _)| key)).first() {
        return Err(ApiError::new(ErrorCode::InvalidRequest, format!("{key:?} is changed more than once.")));
    }
    let image = decision.image();
    let record = match change.resource {
        ConfigResource::Topic(ref name) => {
            let topic = image.topic(name).ok_or_else(ApiError::unknown_topic)?;
            let configs = change.apply(decision.config, ConfigScope::Topic, &topic.configs)?;
            configs.map(|configs| Record::TopicConfigs(TopicConfigsRecord { topic_id: topic.id, configs }))
        }
        ConfigResource::Broker(Some(id)) if image.broker(id).is_none() => {
            return Err(ApiError::new(ErrorCode::InvalidRequest, format!("Broker {id} is not registered.")));
        }
        ConfigResource::Broker(Some(_)) if change.sets(UNCLEAN_ELECTION) => {
            let message =
                format!("{UNCLEAN_ELECTION} can be set for a topic or for all brokers, not for one.");
            return Err(ApiError::new(ErrorCode::InvalidRequest, message));
        }
        ConfigResource::Broker(broker) => {
            let configs = change.apply(decision.config, ConfigScope::Broker, image.broker_configs(broker))?;
            configs.map(|configs| Record::BrokerConfigs(BrokerConfigsRecord { broker, configs }))
        }
        ConfigResource::Group(ref group) => {
            let configs = change.apply(decision.config, ConfigScope::Group, image.group_configs(group))?;
            configs.map(|configs| Record::GroupConfigs(GroupConfigsRecord { group: group.clone(), configs }))
        }
    };
    match record {
        Some(record) if change.only_allows_unclean_elections() => decision.record(record),
        Some(record) => decision.record_if_it_fits(record)?,
        None => {}
    }
    Ok(())
}

impl ConfigChange {
    fn sets(&self, name: &str) -> bool {
        self.edits.iter().any(|(key, edit)| key == name && !matches!(edit, AlterConfigOp::Delete))
    }

    /// Such a change is exempt from the limit on the metadata's size, since it may be the only way to give a
    /// partition a leader.
    fn only_allows_unclean_elections(&self) -> bool {
        matches!(&self.edits[..], [(key, AlterConfigOp::Set(value))] if key == UNCLEAN_ELECTION && value == "true")
    }

    /// The settings after this change, unless they are the same as before.
    fn apply(
        &self,
        config: &BrokerConfig,
        scope: ConfigScope,
        before: &Configs,
    ) -> Result<Option<Vec<ConfigEntry>>, ApiError> {
        let mut after = if self.incremental { before.clone() } else { Configs::new() };
        for (key, edit) in &self.edits {
            let current = after.remove(key.as_str());
            let value = match edit {
                AlterConfigOp::Set(value) => value.to_string(),
                AlterConfigOp::Delete => continue,
                AlterConfigOp::Append(items) => scope.append(key, current.as_deref(), items)?,
                AlterConfigOp::Subtract(items) => scope.subtract(key, current.as_deref(), items)?,
            };
            after.insert(key.to_string(), value);
        }
        match scope {
            ConfigScope::Topic => validate_topic_overrides(&after)?,
            ConfigScope::Group => config.group.consumer.validate(&after)?,
            // Kafka gives a broker's bad setting a different code from a topic's.
            ConfigScope::Broker => validate_broker_overrides(&after)
                .map_err(|error| ApiError::new(ErrorCode::InvalidRequest, error.to_string()))?,
        }
        Ok((after != *before).then(|| ConfigEntry::list(&after)))
    }
}
