//! The broker under test: a Millrace of the test's own, or the one at `MILLRACE_TEST_BOOTSTRAP`.

use std::net::{SocketAddr, ToSocketAddrs};

use super::*;

/// `node.id` in tests/broker.properties.
pub const NODE_ID: i32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Implementation {
    Millrace,
    Kafka,
}

/// A broker that other tests may share, so a test touches only names from [`unique`].
pub struct Broker {
    pub address: SocketAddr,
    pub implementation: Implementation,
    _process: Option<Millrace>,
}

impl Broker {
    pub fn start() -> Self {
        let Some(address) = external("MILLRACE_TEST_BOOTSTRAP") else {
            let process = Millrace::start();
            return Self {
                address: process.address(),
                implementation: Implementation::Millrace,
                _process: Some(process),
            };
        };
        Self { address, implementation: identify(address), _process: None }
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn versions<R: Api>(&self) -> impl Iterator<Item = i16> + use<R> {
        self.implementation.versions::<R>()
    }
}

impl Implementation {
    /// Every version of an API that it should serve. Each is printed, to place a failure.
    pub fn versions<R: Api>(self) -> impl Iterator<Item = i16> + use<R> {
        (R::SERVED.oldest(self)..=R::NEWEST).inspect(|version| println!("{:?} v{version}", R::key()))
    }
}

/// The address in this environment variable, if it is set.
pub fn external(variable: &str) -> Option<SocketAddr> {
    let addresses = std::env::var(variable).ok()?.to_socket_addrs();
    let address = addresses.ok().and_then(|mut addresses| addresses.next());
    Some(address.unwrap_or_else(|| panic!("{variable} should be host:port")))
}

/// Only Kafka lists the request that its brokers send to create share-group state.
pub fn identify(address: SocketAddr) -> Implementation {
    let response = Client::connect(address).call_at(0, &ApiVersionsRequest::default());
    let kafka_only = ApiKey::InitializeShareGroupState as i16;
    if response.api_keys.iter().any(|api| api.api_key == kafka_only) {
        Implementation::Kafka
    } else {
        Implementation::Millrace
    }
}

/// A topic or group name that no other test or earlier run has used.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:016x}", fastrand::u64(..))
}
