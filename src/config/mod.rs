//! Settings under Kafka's names, typed and validated once. Kafka's counterparts are `ConfigDef`, `KafkaConfig`
//! and, for changes at run time, `DynamicBrokerConfig` (KIP-226).
//!
//! Each setting is declared once, with `settings!` (see `declare.rs`), in the file of its feature. The declaration
//! gives both a typed field and a row of the table that drives validation, DescribeConfigs and docs/settings.md.
//!
//! A module may use only those declared above it. Blank lines keep the formatter from sorting the layers.

// The syntax layer, which declares no setting.
mod error;

mod properties;

mod secret;

mod value;

mod endpoint;

mod setting;

mod overrides;

mod given;

mod layers;

mod declare;

// Kafka's settings that Millrace does not read.
mod foreign;

// One file for each feature.
mod node;

mod cluster;

mod listener;

mod network;

mod limits;

mod security;

mod authorizer;

mod replication;

mod topic_defaults;

mod topic;

mod consumer;

mod coordinators;

mod storage;

mod process;

// What needs every feature's settings.
mod table;

mod describe;

mod validate;

mod environment;

mod broker;

#[cfg(any(test, fuzzing))]
pub mod fuzz;

#[cfg(test)]
mod manual;

#[cfg(test)]
mod tests;

pub use authorizer::AuthorizerConfig;
pub use broker::BrokerConfig;
pub use cluster::QuorumConfig;
pub use consumer::{Assignor, ConsumerConfig, ConsumerSettings};
pub use coordinators::{CoordinatorLog, GroupConfig, TransactionConfig};
pub use describe::DescribedSetting;
pub use endpoint::Endpoint;
pub use error::{ConfigError, OverrideError, nearest, suggestion};
pub use layers::{ConfigSource, Layers};
pub use limits::{ConnectionCaps, ConnectionLimits, QuotaWindows};
pub use listener::Listener;
pub use node::{NO_NODE_ID, Roles};
pub use overrides::Overrides;
pub use process::{Balancing, IO_BACKEND, IoBackend};
pub use properties::parse as parse_properties;
pub use secret::Secret;
pub use security::{
    ClientAuth, ClientConfig, ClientSecurityConfig, Credentials, HttpUrl, InitialPassword, InitialUser,
    ListenerSecurity, Mechanism, OAuthConfig, SCRAM_ITERATIONS, SaslConfig, ScramHash, TlsConfig, TlsStore,
    TokenSource, Url,
};
pub use storage::{CORDONED_DIRS, EVERY_DIR, is_broker_cordoned};
pub use topic::{CompressionType, IMPORT_SOURCE, TimestampType, TopicConfig};
pub use validate::{ConfigScope, validate_broker_overrides, validate_topic_overrides};
pub use value::{ValueType, quote};
