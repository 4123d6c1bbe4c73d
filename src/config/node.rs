//! A node's identity: its id, cluster, rack and roles. Kafka's counterpart is `KRaftConfigs` (KIP-631).

use super::declare::{Declaration, int, list_of, optional_text, settings};
use super::error::ConfigError;
use super::given::Given;
use super::setting::{Setting, allow_if};

/// The id of a broker that has yet to be given one.
pub const NO_NODE_ID: i32 = -1;

// Each of these is the other's synonym. A constant cannot refer to itself, so the synonyms are rows of their own.
const NODE_ID: Declaration<i32> = int("node.id", 0).default("1");
const BROKER_ID: Declaration<Option<i32>> = int("broker.id", 0);
const NODE_ID_SYNONYM: &Setting = &NODE_ID.row("");
const BROKER_ID_SYNONYM: &Setting = &BROKER_ID.row("");

settings! {
    pub struct NodeSettings {
        /// This node's id. A node that is only a broker has no default: it is given a free id, and keeps it.
        pub node_id: i32 = NODE_ID.or(&[BROKER_ID_SYNONYM]);
        /// Kafka's other name for node.id.
        broker_id: Option<i32> = BROKER_ID.or(&[NODE_ID_SYNONYM]);
        /// The id that empty log directories are formatted with, and that others must have. Unset, a node takes its
        /// cluster's, and a new cluster gets a random one.
        pub cluster_id: Option<String> = optional_text("cluster.id").check(check_cluster_id).internal();
        /// The rack that clients are told this broker is in.
        pub rack: Option<String> = optional_text("broker.rack");
        /// A broker holds partitions and serves clients. A controller keeps the metadata.
        pub roles: Roles = list_of("process.roles", &["broker", "controller"])
            .default("broker,controller")
            .check(check_roles)
            .map(|roles| Roles::new(&roles));
    }
}

/// At least one is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Roles {
    pub broker: bool,
    pub controller: bool,
}

impl Roles {
    fn new(names: &[String]) -> Self {
        let has = |role| names.iter().any(|name| name == role);
        Self { broker: has("broker"), controller: has("controller") }
    }
}

impl NodeSettings {
    pub fn check(&self, given: &Given) -> Result<(), ConfigError> {
        if self.broker_id != Some(self.node_id) {
            return Err(
                given.error(Self::broker_id, format!("it must equal node.id, which is {}", self.node_id))
            );
        }
        Ok(())
    }
}

fn check_cluster_id(id: &str) -> Result<(), String> {
    let is_id = id.len() == 22 && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    allow_if(is_id || id.is_empty(), id, "22 letters, digits, - or _, or leave it unset")
}

fn check_roles(roles: &str) -> Result<(), String> {
    if roles.is_empty() { Err("it is empty; use broker, controller or both".into()) } else { Ok(()) }
}
