//! Gathers the rows that the features declare. Validation, DescribeConfigs and docs/settings.md work from these.

use super::authorizer::{AuthorizerConfig, AuthorizerSwitch};
use super::cluster::{MembershipConfig, QuorumConfig};
use super::consumer::{ConsumerConfig, ConsumerSettings};
use super::coordinators::{GroupConfig, TransactionConfig};
use super::limits::{ConnectionCaps, ConnectionLimits, LimitsConfig, QuotaWindows};
use super::listener::ListenerSettings;
use super::network::NetworkConfig;
use super::node::NodeSettings;
use super::process::ProcessConfig;
use super::replication::{FetcherConfig, ReplicationConfig, ThrottledRates};
use super::setting::{Setting, SettingList};
use super::storage::{CleanerConfig, CordonConfig, LogDirSettings, StorageConfig};
use super::topic::TopicConfig;
use super::topic_defaults::{TopicDefaults, TopicsConfig};
use super::{foreign, security};

/// The broker's settings, under the manual's headings.
pub const BROKER: &[(&str, &[SettingList])] = &[
    ("The node", &[NodeSettings::TABLE]),
    ("The cluster", &[QuorumConfig::TABLE, MembershipConfig::TABLE]),
    ("Network", &[ListenerSettings::TABLE, NetworkConfig::TABLE]),
    (
        "Limits and quotas",
        &[ConnectionCaps::TABLE, ConnectionLimits::TABLE, QuotaWindows::TABLE, LimitsConfig::TABLE],
    ),
    ("TLS and SASL, for every listener or for one", security::PER_LISTENER),
    ("TLS and SASL, for the node", security::PER_NODE),
    ("Topics", &[TopicsConfig::TABLE]),
    ("Replication", &[ReplicationConfig::TABLE, FetcherConfig::TABLE, ThrottledRates::TABLE]),
    ("Groups", &[GroupConfig::TABLE, ConsumerConfig::TABLE]),
    ("Transactions", &[TransactionConfig::TABLE]),
    ("ACLs", &[AuthorizerSwitch::TABLE, AuthorizerConfig::TABLE]),
    ("Storage", &[LogDirSettings::TABLE, CordonConfig::TABLE, StorageConfig::TABLE, CleanerConfig::TABLE]),
    ("Defaults for topics", &[TopicDefaults::TABLE]),
    ("The process", &[ProcessConfig::TABLE]),
];
pub const TOPIC: SettingList = TopicConfig::TABLE;
pub const GROUP: SettingList = ConsumerSettings::TABLE;

/// What differs from Kafka's defaults when the broker is started with no file.
pub const WITHOUT_A_FILE: &[(&Setting, &str)] = &[
    (ListenerSettings::listeners, "PLAINTEXT://127.0.0.1:9092"),
    (LogDirSettings::log_dir, "./millrace-data"),
    (GroupConfig::initial_rebalance_delay, "0"),
];

pub fn broker_settings() -> impl Iterator<Item = &'static Setting> {
    BROKER.iter().flat_map(|(_, lists)| lists.iter().copied().flatten().copied())
}

pub fn broker_setting(name: &str) -> Option<&'static Setting> {
    broker_settings().find(|setting| setting.name == name)
}

/// For a key that is not in the table: whether Kafka knows it, or it is a security setting for one listener.
pub fn is_known_elsewhere(key: &str) -> bool {
    foreign::is_known(key) || security::per_listener(key).is_some()
}
