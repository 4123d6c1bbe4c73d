//! The broker's settings, fixed at start. Kafka's counterpart is `KafkaConfig`.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::authorizer::AuthorizerConfig;
use super::cluster::{MembershipConfig, QuorumConfig};
use super::coordinators::{GroupConfig, TransactionConfig};
use super::error::{ConfigError, OverrideError, SettingOrigin};
use super::given::Given;
use super::layers::{Layers, Values};
use super::limits::{ConnectionLimits, LimitsConfig};
use super::listener::{Listener, ListenerSettings};
use super::network::NetworkConfig;
use super::node::{NodeSettings, Roles};
use super::overrides::Overrides;
use super::process::{IO_BACKEND, IoBackend, ProcessConfig};
use super::replication::{FetcherConfig, ReplicationConfig};
use super::security::{self, NodeListeners, SecurityConfig};
use super::storage::{self, CleanerConfig, StorageConfig};
use super::topic::TopicConfig;
use super::topic_defaults::TopicsConfig;
use super::{table, validate};

#[derive(Debug, Clone)]
pub struct BrokerConfig {
    /// `NO_NODE_ID` only until the broker has been given one, before any shard starts.
    pub node_id: i32,
    pub cluster_id: Option<String>,
    pub rack: Option<String>,
    pub roles: Roles,
    pub quorum: QuorumConfig,
    pub membership: MembershipConfig,

    /// In the order written. Each belongs to one of the node's roles.
    pub listeners: Vec<Listener>,
    /// The name of the listener that brokers reach each other on.
    pub inter_broker_listener: String,
    /// Those that other nodes reach this controller on, the preferred one first. A quorum of one node needs none.
    pub controller_listeners: Vec<Listener>,
    pub network: NetworkConfig,
    pub limits: LimitsConfig,
    pub security: SecurityConfig,
    /// `None` allows everything.
    pub authorizer: Option<Arc<AuthorizerConfig>>,

    pub topics: TopicsConfig,
    pub replication: ReplicationConfig,
    pub fetcher: FetcherConfig,
    pub group: GroupConfig,
    pub transaction: TransactionConfig,

    /// Absolute, distinct, and at least one.
    pub log_dirs: Vec<PathBuf>,
    pub metadata_log_dir: PathBuf,
    pub storage: StorageConfig,
    pub cleaner: CleanerConfig,
    pub process: ProcessConfig,

    /// What to tell the operator about these settings, once logging has started.
    pub warnings: Vec<String>,
    /// The settings as they were written.
    fixed: Overrides,
}

impl BrokerConfig {
    /// Reads the file, then this process's environment, then `KEY=VALUE` overrides. The last wins.
    pub fn load(file: Option<&Path>, overrides: &[String]) -> Result<Self, ConfigError> {
        let mut given = file.map_or_else(|| Ok(without_a_file()), Given::from_file)?;
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        given.add_environment(env::vars_os().map(|(name, value)| (text(name), text(value))))?;
        overrides.iter().try_for_each(|argument| given.add_override(argument))?;
        Self::new(&given)
    }

    /// The settings of a broker that has these overrides, no file and no environment.
    #[cfg(any(test, fuzzing))]
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, ConfigError> {
        let mut given = without_a_file();
        pairs.iter().for_each(|(key, value)| given.set(key, value, SettingOrigin::Override));
        Self::new(&given)
    }

    pub(super) fn new(given: &Given) -> Result<Self, ConfigError> {
        let (fixed, mut warnings) = validate::check_given(given)?;
        let layers = Layers::fixed(&fixed);
        let (log_dirs, metadata_log_dir) = storage::directories(given, layers)?;
        let node = NodeSettings::read(layers);
        let roles = node.roles;
        let quorum = QuorumConfig::read(layers);
        let node_id = quorum.node_id(given, layers, &node)?;
        let listener_settings = ListenerSettings::read(layers);
        let listeners = listener_settings.join(given, roles)?;
        let mut config = Self {
            node_id,
            cluster_id: node.cluster_id.clone(),
            rack: node.rack.clone(),
            roles,
            quorum,
            membership: MembershipConfig::new(given, layers, roles)?,
            inter_broker_listener: listener_settings.for_brokers(given, &listeners)?,
            controller_listeners: listener_settings.for_controllers(&listeners),
            network: NetworkConfig::read(layers),
            limits: LimitsConfig::new(layers, &listeners),
            listeners,
            security: SecurityConfig::default(),
            authorizer: AuthorizerConfig::new(given, layers, &mut warnings)?.map(Arc::new),
            topics: TopicsConfig::read(layers),
            replication: ReplicationConfig::read(layers),
            fetcher: FetcherConfig::read(layers),
            group: GroupConfig::read(layers),
            transaction: TransactionConfig::read(layers),
            log_dirs,
            metadata_log_dir,
            storage: StorageConfig::read(layers),
            cleaner: CleanerConfig::read(layers),
            process: ProcessConfig::read(layers),
            warnings,
            fixed: fixed.clone(),
        };
        node.check(given)?;
        config.check(given)?;

        // Last, so that an error in the listeners or the quorum is not reported as one in their security.
        let node = NodeListeners {
            given,
            fixed: &fixed,
            settings: &listener_settings,
            listeners: &config.listeners,
            roles,
        };
        let is_alone =
            roles.controller && config.quorum.voters.len() <= 1 && config.quorum.bootstrap_servers.is_empty();
        config.security = SecurityConfig::new(node, &config.inter_broker_listener, is_alone)?;
        security::check_all_is_obeyed(node, &config.security)?;
        config.warnings.extend(security::unused_client_auth(node));
        Ok(if node_id < 0 { config } else { config.with_node_id(node_id) })
    }

    /// The rules that tie two or more settings together.
    fn check(&self, given: &Given) -> Result<(), ConfigError> {
        self.quorum.check(given, self.node_id, self.roles)?;
        if self.roles.controller && self.controller_listeners.is_empty() && self.quorum.seeds().len() > 1 {
            let problem = "none is for the other controllers; add one such as CONTROLLER://:9093";
            return Err(given.error(ListenerSettings::listeners, problem));
        }
        self.group.check(given)?;
        self.network.check(given)?;
        let limits = Layers::fixed(&self.fixed).connection_limits();
        limits
            .check_somebody_may_connect()
            .map_err(|problem| given.error(ConnectionLimits::per_address, problem))?;
        match TopicConfig::check_defaults(&self.fixed) {
            Err(OverrideError::Invalid { key, problem }) => Err(given.error_at(key, problem)),
            _ => Ok(()),
        }
    }

    pub fn with_node_id(mut self, node_id: i32) -> Self {
        self.node_id = node_id;
        // Tools read the id under either name.
        for setting in [NodeSettings::node_id, NodeSettings::broker_id] {
            self.fixed.insert(setting.name.into(), node_id.to_string());
        }
        self
    }

    /// Replaces `auto`, so that DescribeConfigs reports the backend in use.
    pub fn with_io_backend(mut self, backend: IoBackend) -> Self {
        self.process.io_backend = Some(backend);
        self.fixed.insert(IO_BACKEND.into(), backend.name().into());
        self
    }

    /// `log.dirs`, and then `metadata.log.dir` if it is not one of them.
    pub fn directories(&self) -> Vec<PathBuf> {
        let own = Some(&self.metadata_log_dir).filter(|dir| !self.log_dirs.contains(dir));
        self.log_dirs.iter().chain(own).cloned().collect()
    }

    /// These settings under the overrides for this broker, and those for every broker.
    pub fn layers<'a>(&'a self, broker: &'a Overrides, cluster: &'a Overrides) -> Layers<'a> {
        Layers { broker, cluster, fixed: &self.fixed }
    }

    pub fn names_inter_broker_listener(&self) -> bool {
        Layers::fixed(&self.fixed).is_set(ListenerSettings::inter_broker_name)
    }
}

pub(super) fn without_a_file() -> Given {
    let mut given = Given::default();
    for (setting, value) in table::WITHOUT_A_FILE {
        given.set(setting.name, value, SettingOrigin::Default);
    }
    given
}
