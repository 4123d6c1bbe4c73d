//! The broker's settings, fixed at start.

use std::env;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::authorizer::AuthorizerConfig;
use super::backend::{IO_BACKEND, IoBackend};
use super::cluster::{MembershipConfig, QuorumConfig, Roles};
use super::coordinators::{GroupConfig, TransactionConfig};
use super::error::{ConfigError, OverrideError, SettingOrigin};
use super::fetcher::FetcherConfig;
use super::given::Given;
use super::layers::{Layers, NOTHING};
use super::limits::{self, LimitsConfig};
use super::listener::{self, Endpoint, Listener};
use super::security::{self, SecurityConfig};
use super::setting::{Value, quote};
use super::{Overrides, validate};

#[derive(Debug, Clone)]
pub struct BrokerConfig {
    /// [`NO_NODE_ID`](super::NO_NODE_ID) only until the broker has been given one, before any shard starts.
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
    pub security: SecurityConfig,
    pub limits: LimitsConfig,

    pub network: NetworkConfig,
    pub topics: TopicsConfig,
    pub replication: ReplicationConfig,
    pub storage: StorageConfig,
    pub process: ProcessConfig,
    pub group: GroupConfig,
    pub transaction: TransactionConfig,
    pub fetcher: FetcherConfig,
    /// `None` allows everything.
    pub authorizer: Option<Arc<AuthorizerConfig>>,

    /// Absolute, distinct, and at least one.
    pub log_dirs: Vec<PathBuf>,
    pub metadata_log_dir: PathBuf,
    pub cleaner: CleanerConfig,

    /// What to tell the operator about these settings, once logging has started.
    pub warnings: Vec<String>,
    /// The settings as they were written.
    fixed: Overrides,
}

#[derive(Debug, Clone)]
pub struct NetworkConfig {
    /// `None` leaves a buffer to the kernel's tuning.
    pub socket_send_buffer_bytes: Option<usize>,
    pub socket_receive_buffer_bytes: Option<usize>,
    pub socket_request_max_bytes: usize,
    /// `None` lets the broker choose.
    pub queued_max_request_bytes: Option<usize>,
    /// `None` keeps idle connections open.
    pub connections_max_idle: Option<Duration>,
    pub fetch_max_bytes: usize,
    pub fetch_session_cache_slots: usize,
    pub max_request_partition_size_limit: usize,
}

#[derive(Debug, Clone)]
pub struct TopicsConfig {
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub num_partitions: i32,
    pub default_replication_factor: i16,
    pub producer_id_expiration_ms: i64,
    pub producer_id_expiration_check_interval: Duration,
    pub is_num_partitions_set: bool,
    pub is_replication_factor_set: bool,
}

#[derive(Debug, Clone)]
pub struct ReplicationConfig {
    pub replica_lag_time_max: Duration,
    /// Whether consumers are sent to a replica in their rack.
    pub selects_replicas: bool,
    pub high_watermark_checkpoint_interval: Duration,
}

#[derive(Debug, Clone)]
pub struct StorageConfig {
    pub metadata_snapshot_bytes: u64,
    pub log_retention_check_interval: Duration,
    pub log_initial_task_delay: Duration,
    pub log_flush_offset_checkpoint_interval: Duration,
    pub disk_reserve_bytes: u64,
    pub syncs_lone_replica: bool,
}

#[derive(Debug, Clone)]
pub struct ProcessConfig {
    /// `None` is every CPU that the process may use.
    pub cores: Option<usize>,
    /// `None` is whichever works.
    pub io_backend: Option<IoBackend>,
    pub http_listener: Option<HttpListener>,
    pub measures_lag: bool,
    pub lane_capacity: usize,
    pub idle_poll: Duration,
    pub log_level: tracing::Level,
}

#[derive(Debug, Clone)]
pub struct CleanerConfig {
    pub enable: bool,
    pub backoff: Duration,
    pub dedupe_buffer_size: usize,
    /// `None` is no limit.
    pub io_max_bytes_per_second: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpListener {
    pub endpoint: Endpoint,
    /// Whether the operator asked for it. If not, failing to bind it is no reason to stop.
    pub required: bool,
}

impl BrokerConfig {
    /// `log.dirs`, and then `metadata.log.dir` if it is not one of them.
    pub fn directories(&self) -> Vec<PathBuf> {
        let own = Some(&self.metadata_log_dir).filter(|dir| !self.log_dirs.contains(dir));
        self.log_dirs.iter().chain(own).cloned().collect()
    }

    /// Reads the file, then this process's environment, then `KEY=VALUE` overrides. The last wins.
    pub fn load(file: Option<&Path>, overrides: &[String]) -> Result<Self, ConfigError> {
        let mut given = file.map_or_else(|| Ok(Given::without_a_file()), Given::from_file)?;
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        given.add_environment(env::vars_os().map(|(name, value)| (text(name), text(value))))?;
        overrides.iter().try_for_each(|argument| given.add_override(argument))?;
        Self::new(&given)
    }

    /// What a broker with no file and no environment makes of these overrides.
    #[cfg(any(test, fuzzing))]
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, ConfigError> {
        let mut given = Given::without_a_file();
        pairs.iter().for_each(|(key, value)| given.set(key, value, SettingOrigin::Override));
        Self::new(&given)
    }

    pub fn with_node_id(mut self, node_id: i32) -> Self {
        self.node_id = node_id;
        // Tools read the id under either name.
        for key in ["node.id", "broker.id"] {
            self.fixed.insert(key.into(), node_id.to_string());
        }
        self
    }

    /// Settles `auto`, so that tools are told what is in use.
    pub fn with_io_backend(mut self, backend: IoBackend) -> Self {
        self.process.io_backend = Some(backend);
        self.fixed.insert(IO_BACKEND.into(), backend.name().into());
        self
    }

    /// Whether the operator wrote this setting.
    pub fn is_set(&self, name: &str) -> bool {
        self.fixed.contains_key(name)
    }

    /// These settings under the overrides for this broker, and those for every broker.
    pub fn layers<'a>(&'a self, broker: &'a Overrides, cluster: &'a Overrides) -> Layers<'a> {
        Layers { broker, cluster, fixed: &self.fixed }
    }

    pub(super) fn new(given: &Given) -> Result<Self, ConfigError> {
        let (fixed, mut warnings) = given.check()?;
        let layers = Layers::fixed(&fixed);
        let get = |name| layers.broker_value(name);
        let text = |name| get(name).optional().map(Value::text).filter(|text| !text.is_empty());
        let size = |name| get(name).limit().filter(|&bytes: &usize| bytes > 0);
        let log_dirs = log_dirs(given, &fixed)?;
        let (roles, quorum) = (Roles::new(given, layers)?, QuorumConfig::new(given, layers)?);
        let node_id = quorum.node_id(given, layers, roles)?;
        let listeners = listener::listeners(given, layers, roles)?;
        let mut config = Self {
            node_id,
            cluster_id: text("cluster.id").map(String::from),
            rack: text("broker.rack").map(String::from),
            roles,
            quorum,
            membership: MembershipConfig::new(given, layers)?,
            limits: LimitsConfig::new(layers, &listeners),

            inter_broker_listener: listener::for_brokers(given, layers, &listeners)?,
            controller_listeners: listener::for_controllers(layers, &listeners),
            listeners,
            security: SecurityConfig::default(),

            fetcher: FetcherConfig::new(layers),
            authorizer: AuthorizerConfig::new(given, layers, &mut warnings)?.map(Arc::new),
            group: GroupConfig::new(layers),
            transaction: TransactionConfig::new(layers),

            metadata_log_dir: match text("metadata.log.dir") {
                Some(dir) => absolute(dir).map_err(|problem| given.error("metadata.log.dir", problem))?,
                None => log_dirs[0].clone(),
            },
            log_dirs,
            cleaner: CleanerConfig::new(layers),

            network: NetworkConfig {
                socket_send_buffer_bytes: size("socket.send.buffer.bytes"),
                socket_receive_buffer_bytes: size("socket.receive.buffer.bytes"),
                socket_request_max_bytes: get("socket.request.max.bytes").whole(),
                queued_max_request_bytes: size("queued.max.request.bytes"),
                connections_max_idle: get("connections.max.idle.ms").limit().map(Duration::from_millis),
                fetch_max_bytes: get("fetch.max.bytes").whole(),
                fetch_session_cache_slots: get("max.incremental.fetch.session.cache.slots").whole(),
                max_request_partition_size_limit: get("max.request.partition.size.limit").whole(),
            },
            topics: TopicsConfig {
                auto_create_topics: get("auto.create.topics.enable").boolean(),
                delete_topic_enable: get("delete.topic.enable").boolean(),
                num_partitions: get("num.partitions").whole(),
                default_replication_factor: get("default.replication.factor").whole(),
                producer_id_expiration_ms: get("producer.id.expiration.ms").whole(),
                producer_id_expiration_check_interval: get("producer.id.expiration.check.interval.ms")
                    .millis(),
                is_num_partitions_set: fixed.contains_key("num.partitions"),
                is_replication_factor_set: fixed.contains_key("default.replication.factor"),
            },
            replication: ReplicationConfig {
                replica_lag_time_max: get("replica.lag.time.max.ms").millis(),
                selects_replicas: text("replica.selector.class").is_some(),
                high_watermark_checkpoint_interval: Duration::from_millis(
                    get("replica.high.watermark.checkpoint.interval.ms").whole(),
                ),
            },
            storage: StorageConfig {
                metadata_snapshot_bytes: get("metadata.log.max.record.bytes.between.snapshots").whole(),
                log_retention_check_interval: get("log.retention.check.interval.ms").millis(),
                log_initial_task_delay: get("log.initial.task.delay.ms").millis(),
                log_flush_offset_checkpoint_interval: get("log.flush.offset.checkpoint.interval.ms").millis(),
                disk_reserve_bytes: get("millrace.disk.reserve.bytes").whole(),
                syncs_lone_replica: get("millrace.sync.lone.replica").boolean(),
            },
            process: ProcessConfig {
                cores: get("millrace.cores").optional().map(Value::whole),
                io_backend: IoBackend::new(layers),
                http_listener: match text("millrace.http.listener").map(str::parse) {
                    Some(endpoint) => Some(HttpListener {
                        endpoint: endpoint
                            .map_err(|problem| given.error("millrace.http.listener", problem))?,
                        required: given.origin("millrace.http.listener") != SettingOrigin::Default,
                    }),
                    None => None,
                },
                measures_lag: get("millrace.metrics.lag.enable").boolean(),
                lane_capacity: get("millrace.lane.capacity").whole(),
                idle_poll: Duration::from_micros(get("millrace.idle.poll.us").whole()),
                log_level: get("millrace.log.level").text().parse().unwrap_or(tracing::Level::INFO),
            },
            warnings,
            fixed: fixed.clone(),
        };
        config.check_identity(given)?;
        config.check_quorum(given)?;
        config.check_limits(given)?;
        config.security = SecurityConfig::new(given, &fixed, &config)?;
        security::check_all_is_obeyed(given, layers, &config)?;
        config.warnings.extend(security::unused_client_auth(&fixed, &config.listeners));
        Ok(if node_id < 0 { config } else { config.with_node_id(node_id) })
    }

    pub fn names_inter_broker_listener(&self) -> bool {
        self.fixed.contains_key("inter.broker.listener.name")
    }

    fn get(&self, name: &str) -> Value<'_> {
        Layers::fixed(&self.fixed).broker_value(name)
    }

    fn check_identity(&self, given: &Given) -> Result<(), ConfigError> {
        if self.get("broker.id") != self.get("node.id") {
            return Err(given.error("broker.id", format!("it must equal node.id, which is {}", self.node_id)));
        }
        let is_id =
            |id: &str| id.len() == 22 && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if let Some(id) = self.cluster_id.as_deref().filter(|id| !is_id(id)) {
            let problem =
                format!("{} is not allowed; use 22 letters, digits, - or _, or leave it unset", quote(id));
            return Err(given.error("cluster.id", problem));
        }
        Ok(())
    }

    fn check_quorum(&self, given: &Given) -> Result<(), ConfigError> {
        self.quorum.check(given, self.node_id, self.roles)?;
        if self.roles.controller && self.controller_listeners.is_empty() && self.quorum.seeds().len() > 1 {
            let problem = "none is for the other controllers; add one such as CONTROLLER://:9093";
            return Err(given.error("listeners", problem));
        }
        Ok(())
    }

    fn check_limits(&self, given: &Given) -> Result<(), ConfigError> {
        if self.group.min_session_timeout > self.group.max_session_timeout {
            let max = self.group.max_session_timeout.as_millis();
            let problem = format!("it may be at most group.max.session.timeout.ms, which is {max}");
            return Err(given.error("group.min.session.timeout.ms", problem));
        }
        if let Err((name, problem)) = self.group.consumer.check(self.group.consumer.defaults) {
            return Err(given.error(&format!("group.{name}"), problem));
        }
        if self
            .network
            .queued_max_request_bytes
            .is_some_and(|bytes| bytes < self.network.socket_request_max_bytes)
        {
            let min = self.network.socket_request_max_bytes;
            let problem = format!("it must be -1, or at least socket.request.max.bytes, which is {min}");
            return Err(given.error("queued.max.request.bytes", problem));
        }
        limits::check_somebody_may_connect(Layers::fixed(&self.fixed))
            .map_err(|problem| given.error(limits::PER_ADDRESS, problem))?;
        match validate::check_lags(Layers::fixed(&self.fixed), &NOTHING, "log.cleaner.min.compaction.lag.ms")
        {
            Err(OverrideError::Invalid { key, problem }) => Err(given.error(key, problem)),
            _ => Ok(()),
        }
    }
}

impl CleanerConfig {
    fn new(layers: Layers<'_>) -> Self {
        let get = |name| layers.broker_value(name);
        Self {
            enable: get("log.cleaner.enable").boolean(),
            backoff: get("log.cleaner.backoff.ms").millis(),
            dedupe_buffer_size: get("log.cleaner.dedupe.buffer.size").whole(),
            io_max_bytes_per_second: Some(get("log.cleaner.io.max.bytes.per.second").real())
                .filter(|&rate| rate < f64::MAX),
        }
    }
}

fn log_dirs(given: &Given, fixed: &Overrides) -> Result<Vec<PathBuf>, ConfigError> {
    let key = if fixed.contains_key("log.dirs") { "log.dirs" } else { "log.dir" };
    let mut dirs = Vec::new();
    for item in Layers::fixed(fixed).broker_value(key).items() {
        let dir = absolute(item).map_err(|problem| given.error(key, problem))?;
        if dirs.contains(&dir) {
            return Err(given.error(key, format!("{} appears twice; name each directory once", quote(item))));
        }
        dirs.push(dir);
    }
    if dirs.is_empty() {
        return Err(given.error(key, "it is empty; name at least one directory"));
    }
    Ok(dirs)
}

fn absolute(dir: &str) -> Result<PathBuf, String> {
    let path =
        path::absolute(dir).map_err(|error| format!("{} is not a usable path: {error}", quote(dir)))?;
    Ok(path.components().collect())
}
