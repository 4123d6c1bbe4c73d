//! How a node finds the metadata quorum and stays registered with it. Kafka's counterparts are `QuorumConfig`
//! (KIP-595, KIP-853) and `KRaftConfigs` (KIP-631).

use std::time::Duration;

use super::declare::{SECOND, boolean, int, list, settings};
use super::endpoint::Endpoint;
use super::error::ConfigError;
use super::given::Given;
use super::layers::{Layers, Values};
use super::node::{NO_NODE_ID, NodeSettings, Roles};
use super::value::{items, quote};

settings! {
    /// `voters` is in order of id. If it is not empty, it includes this node exactly if that has the controller role.
    #[derive(Debug, Clone)]
    pub struct QuorumConfig {
        /// The controllers that a new cluster starts with, as id@host:port. Later, only where to look for them.
        pub voters: Vec<(i32, Endpoint)> = list("controller.quorum.voters")
            .default("")
            .check(|list| parse_voters(items(list)).map(drop))
            .map(|list| parse_voters(list.iter().map(String::as_str)).unwrap_or_default());
        /// The controllers without their ids, as host:port, if controller.quorum.voters is empty. With neither, the
        /// node is a quorum by itself.
        pub bootstrap_servers: Vec<Endpoint> = list("controller.quorum.bootstrap.servers")
            .default("")
            .check(|list| items(list).try_for_each(|item| address(item).map(drop)))
            .map(|list| list.iter().filter_map(|item| address(item).ok()).collect());
        /// Whether a new controller makes itself a voter, without add-controller.
        pub auto_join: bool = boolean("controller.quorum.auto.join.enable").default("false");
        /// How long an election may take before another is called.
        pub election_timeout: Duration = int("controller.quorum.election.timeout.ms", 1).default("1000");
        /// How long the active controller may be silent before the others give up on it.
        pub fetch_timeout: Duration = int("controller.quorum.fetch.timeout.ms", 1).default("2000");
        /// How long a node waits for another to accept a connection, or to answer a quorum request.
        pub request_timeout: Duration = int("controller.quorum.request.timeout.ms", 1).default("2000");
    }
}

settings! {
    #[derive(Debug, Clone)]
    pub struct MembershipConfig {
        /// How often a broker tells the active controller that it is alive.
        pub heartbeat_interval: Duration = int("broker.heartbeat.interval.ms", 1).default("2000");
        /// How long a broker may be silent before its partitions get other leaders. One whose process is seen to have
        /// ended gets no such time.
        pub session_timeout: Duration = int("broker.session.timeout.ms", 1).default("9000");
        /// Whether a broker hands over its partitions before it stops.
        pub controlled_shutdown: bool = boolean("controlled.shutdown.enable").default("true");
    }
    inputs {
        /// How long a starting broker waits for another with its id to go. Unset, it is two session timeouts. For a
        /// quorum it waits without limit.
        initial_registration_timeout: Option<Duration> = int("initial.broker.registration.timeout.ms", 1);
        /// Whether leadership returns to each partition's preferred replica, which is its first.
        auto_leader_rebalance: bool = boolean("auto.leader.rebalance.enable").default("true");
        /// How often leadership is returned to the preferred replicas.
        imbalance_check_interval: Duration =
            int("leader.imbalance.check.interval.seconds", 1).default("300").unit_ms(SECOND);
    }
    derived(_) {
        /// How long to wait for another broker with the same id to go. The default is two session timeouts, because
        /// a change of controller gives a dead broker a second session.
        pub registration_timeout: Duration = initial_registration_timeout.unwrap_or(2 * session_timeout);
        /// `None` leaves leadership where it is.
        pub leader_rebalance_interval: Option<Duration> = auto_leader_rebalance.then_some(imbalance_check_interval);
    }
}

impl QuorumConfig {
    /// Where to look for controllers first: the voters if they are listed, or else the bootstrap servers.
    pub fn seeds(&self) -> Vec<Endpoint> {
        if self.voters.is_empty() {
            return self.bootstrap_servers.clone();
        }
        self.voters.iter().map(|(_, endpoint)| endpoint.clone()).collect()
    }

    /// A node's address in `controller.quorum.voters`.
    pub fn listed(&self, node_id: i32) -> Option<&Endpoint> {
        self.voters.iter().find(|&&(id, _)| id == node_id).map(|(_, endpoint)| endpoint)
    }

    /// The id that was written. Without one, a broker is given an id later, and a lone controller has the default.
    pub(super) fn node_id(
        &self,
        given: &Given,
        layers: Layers<'_>,
        node: &NodeSettings,
    ) -> Result<i32, ConfigError> {
        if layers.is_set(NodeSettings::node_id) || layers.is_set(NodeSettings::broker_id) {
            Ok(node.node_id)
        } else if !node.roles.controller {
            Ok(NO_NODE_ID)
        } else if self.seeds().len() > 1 {
            Err(given
                .error(NodeSettings::node_id, "it is not set; give each of the controllers an id of its own"))
        } else {
            Ok(node.node_id)
        }
    }

    pub(super) fn check(&self, given: &Given, node_id: i32, roles: Roles) -> Result<(), ConfigError> {
        let is_voter = self.listed(node_id).is_some();
        let problem = if !roles.controller && self.seeds().is_empty() {
            format!(
                "a broker has to find its controllers; list them here or in {}",
                Self::bootstrap_servers.name
            )
        } else if !roles.controller && is_voter {
            format!("it lists this node, {node_id}, which has no controller role; give the broker another id")
        } else if roles.controller && !is_voter && !self.voters.is_empty() {
            format!("it leaves out this controller; add {node_id}@host:port, or correct node.id")
        } else {
            return Ok(());
        };
        Err(given.error(Self::voters, problem))
    }
}

impl MembershipConfig {
    pub(super) fn new(given: &Given, layers: Layers<'_>, roles: Roles) -> Result<Self, ConfigError> {
        let config = Self::read(layers);
        // Only brokers use the interval and only controllers the timeout, so a node may lack the other's value.
        if roles.broker
            && layers.is_set(Self::session_timeout)
            && config.session_timeout <= config.heartbeat_interval
        {
            let interval = config.heartbeat_interval.as_millis();
            let problem = format!("it must be above broker.heartbeat.interval.ms, which is {interval}");
            return Err(given.error(Self::session_timeout, problem));
        }
        Ok(config)
    }
}

fn parse_voters<'a>(items: impl Iterator<Item = &'a str>) -> Result<Vec<(i32, Endpoint)>, String> {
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
