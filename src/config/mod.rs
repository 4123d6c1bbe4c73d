//! Settings under Kafka's names, typed and validated once.
//!
//! One table, in `table.rs`, drives parsing, validation, DescribeConfigs and docs/settings.md.

mod authorizer;
mod backend;
mod broker;
mod cluster;
mod consumer;
mod coordinators;
mod cordon;
mod describe;
mod environment;
mod error;
mod fetcher;
mod foreign;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod given;
mod layers;
mod limits;
mod listener;
#[cfg(test)]
mod manual;
mod properties;
mod security;
mod setting;
mod table;
#[cfg(test)]
mod tests;
mod throttled;
mod topic;
mod validate;

use std::collections::BTreeMap;

pub use authorizer::AuthorizerConfig;
pub use backend::{IO_BACKEND, IoBackend};
pub use broker::BrokerConfig;
pub use cluster::{NO_NODE_ID, QuorumConfig, Roles};
pub use consumer::{Assignor, ConsumerConfig, ConsumerSettings};
pub use coordinators::{CoordinatorLog, GroupConfig, TransactionConfig};
pub use cordon::{CORDONED_DIRS, EVERY_DIR, is_broker_cordoned};
pub use describe::DescribedSetting;
pub use error::{ConfigError, OverrideError, nearest, suggestion};
pub use layers::{ConfigSource, Layers};
pub use limits::{ConnectionCaps, ConnectionLimits, QuotaWindows};
pub use listener::{Endpoint, Listener};
pub use properties::{decode as decode_text, parse as parse_properties};
pub use security::{
    ClientAuth, ClientConfig, ClientSecurityConfig, Credentials, HttpUrl, InitialPassword, InitialUser,
    ListenerSecurity, Mechanism, OAuthConfig, SCRAM_ITERATIONS, SaslConfig, ScramHash, Secret, TlsConfig,
    TlsStore, TokenSource, Url,
};
pub use setting::{ValueType, quote};
pub use topic::{CompressionType, IMPORT_SOURCE, TimestampType, TopicConfig};
pub use validate::{ConfigScope, validate_broker_overrides, validate_topic_overrides};

/// Settings changed at run time, for one topic, one broker or every broker.
pub type Overrides = BTreeMap<String, String>;
