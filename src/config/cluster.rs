//! A node's place in its cluster: its id, its roles, and how it finds and keeps up with the others.

use std::time::Duration;

use super::error::{ConfigError, SettingOrigin};
use super::given::Given;
use super::layers::Layers;
use super::listener::Endpoint;
use super::setting::{Value, quote};

/// The id of a broker that has yet to be given one.
pub const NO_NODE_ID: i32 = -1;

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

/// At least one is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Roles {
    pub broker: bool,
    pub controller: bool,
}

/// With neither list, the node is a quorum by itself.
#[derive(Debug, Clone)]
pub struct QuorumConfig {
    /// In order of id. If there are any, they include this node exactly if it has the controller role.
    pub voters: Vec<(i32, Endpoint)>,
    pub bootstrap_servers: Vec<Endpoint>,
    /// Whether a controller that is not a voter asks to become one.
    pub auto_join: bool,
    pub election_timeout: Duration,
    pub fetch_timeout: Duration,
    pub request_timeout: Duration,
}

#[derive(Debug, Clone)]
pub struct MembershipConfig {
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    /// How long to wait for another broker with the same id to go.
    pub registration_timeout: Duration,
    pub controlled_shutdown: bool,
    /// `None` leaves leadership where it is.
    pub leader_rebalance_interval: Option<Duration>,
}

impl Roles {
    pub(super) fn new(given: &Given, layers: Layers<'_>) -> Result<Self, ConfigError> {
        let has = |role| layers.broker_value("process.roles").items().any(|item| item == role);
        match (has("broker"), has("controller")) {
            (false, false) => {
                Err(given.error("process.roles", "it is empty; use broker, controller or both"))
            }
            (broker, controller) => Ok(Self { broker, controller }),
        }
    }
}

impl QuorumConfig {
    pub(super) fn new(given: &Given, layers: Layers<'_>) -> Result<Self, ConfigError> {
        let get = |name| layers.broker_value(name);
        let bootstrap_servers: Result<_, _> = get(BOOTSTRAP_SERVERS).items().map(address).collect();
        Ok(Self {
            voters: voters(get(VOTERS).items()).map_err(|problem| given.error(VOTERS, problem))?,
            bootstrap_servers: bootstrap_servers
                .map_err(|problem| given.error(BOOTSTRAP_SERVERS, problem))?,
            auto_join: get("controller.quorum.auto.join.enable").boolean(),
            election_timeout: get("controller.quorum.election.timeout.ms").millis(),
            fetch_timeout: get("controller.quorum.fetch.timeout.ms").millis(),
            request_timeout: get("controller.quorum.request.timeout.ms").millis(),
        })
    }

    /// Where to look for controllers first: the voters if they are listed, or else the bootstrap servers.
    pub fn seeds(&self) -> Vec<Endpoint> {
        if self.voters.is_empty() {
            return self.bootstrap_servers.clone();
        }
        self.voters.iter().map(|(_, endpoint)| endpoint.clone()).collect()
    }

    /// Where `controller.quorum.voters` has a node.
    pub fn listed(&self, node_id: i32) -> Option<&Endpoint> {
        self.voters.iter().find(|&&(id, _)| id == node_id).map(|(_, endpoint)| endpoint)
    }

    /// The id that was written, or else what stands in for it.
    pub(super) fn node_id(
        &self,
        given: &Given,
        layers: Layers<'_>,
        roles: Roles,
    ) -> Result<i32, ConfigError> {
        let id = layers.broker_value("node.id").whole();
        if ["node.id", "broker.id"].iter().any(|key| given.origin(key) != SettingOrigin::Default) {
            Ok(id)
        } else if !roles.controller {
            Ok(NO_NODE_ID)
        } else if self.seeds().len() > 1 {
            Err(given.error("node.id", "it is not set; give each of the controllers an id of its own"))
        } else {
            Ok(id)
        }
    }

    pub(super) fn check(&self, given: &Given, node_id: i32, roles: Roles) -> Result<(), ConfigError> {
        let is_voter = self.listed(node_id).is_some();
        let problem = if !roles.controller && self.seeds().is_empty() {
            format!("a broker has to find its controllers; list them here or in {BOOTSTRAP_SERVERS}")
        } else if !roles.controller && is_voter {
            format!("it lists this node, {node_id}, which has no controller role; give the broker another id")
        } else if roles.controller && !is_voter && !self.voters.is_empty() {
            format!("it leaves out this controller; add {node_id}@host:port, or correct node.id")
        } else {
            return Ok(());
        };
        Err(given.error(VOTERS, problem))
    }
}

impl MembershipConfig {
    pub(super) fn new(given: &Given, layers: Layers<'_>) -> Result<Self, ConfigError> {
        let get = |name| layers.broker_value(name);
        let rebalance_interval = Duration::from_secs(get("leader.imbalance.check.interval.seconds").whole());
        let session_timeout = get("broker.session.timeout.ms").millis();
        let config = Self {
            heartbeat_interval: get("broker.heartbeat.interval.ms").millis(),
            session_timeout,
            // A change of controller gives a dead broker a second session.
            registration_timeout: get("initial.broker.registration.timeout.ms")
                .optional()
                .map_or(2 * session_timeout, Value::millis),
            controlled_shutdown: get("controlled.shutdown.enable").boolean(),
            leader_rebalance_interval: get("auto.leader.rebalance.enable")
                .boolean()
                .then_some(rebalance_interval),
        };
        // A controller has no use for the interval, nor need a broker be told the controllers' timeout.
        let is_given = |key| given.origin(key) != SettingOrigin::Default;
        let is_broker = get("process.roles").items().any(|role| role == "broker");
        if is_broker
            && is_given("broker.session.timeout.ms")
            && config.session_timeout <= config.heartbeat_interval
        {
            let interval = config.heartbeat_interval.as_millis();
            let problem = format!("it must be above broker.heartbeat.interval.ms, which is {interval}");
            return Err(given.error("broker.session.timeout.ms", problem));
        }
        Ok(config)
    }
}

fn voters<'a>(items: impl Iterator<Item = &'a str>) -> Result<Vec<(i32, Endpoint)>, String> {
    let mut voters: Vec<(i32, Endpoint)> = Vec::new();
    for item in items {
        let parts = item.split_once('@').and_then(|(id, rest)| Some((id.parse().ok()?, rest)));
        let Some((id @ 0.., rest)) = parts else {
            return Err(format!("{} is not allowed; use id@host:port", quote(item)));
        };
        let endpoint = address(rest)?;
        if voters.iter().any(|(earlier, place)| *earlier == id || *place == endpoint) {
            return Err(format!("{} repeats an id or an address; give each voter its own", quote(item)));
        }
        voters.push((id, endpoint));
    }
    voters.sort_by_key(|&(id, _)| id);
    Ok(voters)
}

/// Kafka reads an empty host in these lists as this machine.
fn address(text: &str) -> Result<Endpoint, String> {
    let Endpoint { host, port } = text.parse()?;
    Ok(Endpoint { host: if host.is_empty() { "localhost".into() } else { host }, port })
}
