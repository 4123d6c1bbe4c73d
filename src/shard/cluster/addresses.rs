//! Where to look for controllers. The settings can be out of date, and so can the log, so neither is
//! relied on alone. Whoever answers says who it is, which makes a wrong guess harmless.
//!
//! The sources are `controller.quorum.voters`, `controller.quorum.bootstrap.servers` and the voter set (KIP-853).

use crate::config::{BrokerConfig, Endpoint};
use crate::quorum::Member;

/// An endpoint at which a controller may be listening.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ControllerAddress {
    pub endpoint: Endpoint,
    /// The listener that is thought to be there, as an index into those that this node can connect to.
    pub listener: usize,
}

impl ControllerAddress {
    /// A configured address has no listener's name, unless one of `voters` gives it one.
    pub fn new(config: &BrokerConfig, endpoint: &Endpoint, voters: &[Member]) -> Self {
        let mut there = voters.iter().flat_map(Member::listeners).filter(|(_, at)| at == endpoint);
        let listener = there.find_map(|(name, _)| listener_index(config, name));
        Self { endpoint: endpoint.clone(), listener: listener.unwrap_or(0) }
    }

    /// In the order of `controller.listener.names`, and on each listener the configured address first.
    pub fn of_voter(config: &BrokerConfig, voter: &Member) -> Vec<Self> {
        let listed = config.quorum.listed(voter.node_id);
        let listed = listed.map(|endpoint| Self::new(config, endpoint, std::slice::from_ref(voter)));
        let mut addresses = Vec::from_iter(listed);
        let mut unknown = Vec::new();
        for (name, endpoint) in voter.listeners() {
            match listener_index(config, name) {
                Some(listener) => addresses.push(Self { endpoint, listener }),
                None => unknown.push(Self { endpoint, listener: 0 }),
            }
        }
        addresses.sort_by_key(|address| address.listener);
        distinct(addresses.into_iter().chain(unknown))
    }

    /// The addresses of `voter`, and then the bootstrap servers, in case it has moved to one of them.
    pub fn to_search(config: &BrokerConfig, voter: &Member) -> Vec<Self> {
        let servers = config.quorum.bootstrap_servers.iter();
        let servers = servers.map(|endpoint| Self::new(config, endpoint, std::slice::from_ref(voter)));
        distinct(Self::of_voter(config, voter).into_iter().chain(servers))
    }

    /// Every address that is configured, or that one of `voters` has.
    pub fn all(config: &BrokerConfig, voters: &[Member]) -> Vec<Self> {
        let configured = config.quorum.seeds().into_iter().chain(config.quorum.bootstrap_servers.clone());
        let configured = configured.map(|endpoint| Self::new(config, &endpoint, voters));
        let mut addresses =
            distinct(voters.iter().flat_map(|voter| Self::of_voter(config, voter)).chain(configured));
        addresses.sort_by_key(|address| address.listener);
        addresses
    }
}

fn listener_index(config: &BrokerConfig, listener: &str) -> Option<usize> {
    config.security.to_controllers.iter().position(|(name, _)| name == listener)
}

fn distinct(addresses: impl Iterator<Item = ControllerAddress>) -> Vec<ControllerAddress> {
    let mut seen = std::collections::BTreeSet::new();
    addresses.filter(|address| seen.insert(address.endpoint.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quorum::MemberListener;

    /// The ports that a broker tries, each with its listener, for a voter with OLD at 1 and NEW at 2.
    fn tried(names: &str, listed_port: u16) -> Vec<(u16, usize)> {
        let config = BrokerConfig::from_pairs(&[
            ("process.roles", "broker"),
            ("listeners", "PLAINTEXT://localhost:9092"),
            ("controller.listener.names", names),
            ("controller.quorum.voters", &format!("7@seven:{listed_port}")),
        ]);
        let voter = Member {
            node_id: 7,
            listener: "OLD".into(),
            host: "seven".into(),
            port: 1,
            other_listeners: vec![MemberListener { name: "NEW".into(), host: "seven".into(), port: 2 }],
            ..Member::default()
        };
        let addresses = ControllerAddress::of_voter(&config.unwrap(), &voter);
        addresses.iter().map(|address| (address.endpoint.port, address.listener)).collect()
    }

    #[test]
    fn each_port_is_dialled_as_its_own_listener_and_the_first_name_first() {
        assert_eq!(tried("OLD,NEW", 1), [(1, 0), (2, 1)]);
        assert_eq!(tried("new,old", 1), [(2, 0), (1, 1)]);
        assert_eq!(tried("NEW,OLD", 2), [(2, 0), (1, 1)]);
    }

    #[test]
    fn a_configured_address_comes_before_a_stored_one() {
        assert_eq!(tried("NEW", 3), [(3, 0), (2, 0), (1, 0)]);
        assert_eq!(tried("RENAMED", 2), [(2, 0), (1, 0)]);
    }
}
