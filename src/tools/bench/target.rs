//! A broker or a cluster under test.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;

use super::own_broker::OwnBroker;
use crate::client::{Cluster, ClusterError, ClusterMetadata, ConnectionConfig};
use crate::config::{Endpoint, IO_BACKEND, Overrides, quote};
use crate::runtime::Runtime;
use crate::security::ClientSecurity;

const CLIENT_ID: &str = "millrace-bench";

/// `[NAME=]HOST:PORT[,HOST:PORT...]`.
#[derive(Debug, Clone)]
pub struct NamedBootstrap {
    /// The target's name, which is also part of file names.
    pub name: String,
    bootstrap: Vec<Endpoint>,
}

impl FromStr for NamedBootstrap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, servers) = text.split_once('=').map_or((None, text), |(name, rest)| (Some(name), rest));
        let bootstrap =
            servers.split(',').map(|server| server.trim().parse()).collect::<Result<Vec<Endpoint>, _>>()?;
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        if let Some(name) = name.filter(|name| !(1..=64).contains(&name.len()) || !name.chars().all(is_plain))
        {
            return Err(format!(
                "{} is not allowed as a name; use up to 64 of A-Z a-z 0-9 . _ -",
                quote(name)
            ));
        }
        if bootstrap.iter().any(|endpoint| endpoint.host.is_empty()) {
            return Err(format!("{} lacks a host", quote(servers)));
        }
        Ok(Self { name: name.map_or_else(|| bootstrap[0].to_string(), String::from), bootstrap })
    }
}

pub struct BenchTarget {
    pub name: String,
    config: ConnectionConfig,
    /// Known for a broker that was started here, whose settings say port 0.
    metrics: Option<Endpoint>,
}

/// What a target's metadata and settings say about it.
#[derive(Debug, Clone, Serialize)]
pub struct TargetInfo {
    pub name: String,
    pub bootstrap: Vec<String>,
    pub cluster_id: String,
    pub brokers: usize,
    #[serde(skip)]
    pub endpoints: Vec<Endpoint>,
    /// Millrace's I/O backend. `None` for other brokers, and if the settings cannot be read.
    pub io_backend: Option<String>,
    /// Where each Millrace node serves its metrics.
    #[serde(skip)]
    pub metrics: Vec<(i32, Endpoint)>,
}

impl BenchTarget {
    pub fn new(NamedBootstrap { name, bootstrap }: &NamedBootstrap, security: Arc<ClientSecurity>) -> Self {
        let config = ConnectionConfig { bootstrap: bootstrap.clone(), security, client_id: CLIENT_ID.into() };
        Self { name: name.clone(), config, metrics: None }
    }

    pub fn own(broker: &OwnBroker, security: Arc<ClientSecurity>) -> Self {
        let address = NamedBootstrap { name: "millrace".into(), bootstrap: vec![broker.address.clone()] };
        Self { metrics: broker.metrics.clone(), ..Self::new(&address, security) }
    }

    /// `brokers` stand in for the bootstrap servers if those are down.
    pub fn cluster(&self, runtime: &Rc<dyn Runtime>, brokers: &[Endpoint]) -> Cluster {
        let mut config = self.config.clone();
        config
            .bootstrap
            .extend(brokers.iter().filter(|broker| !self.config.bootstrap.contains(broker)).cloned());
        Cluster::new(runtime.clone(), config)
    }

    pub async fn describe(&self, runtime: &Rc<dyn Runtime>) -> Result<TargetInfo, ClusterError> {
        let cluster = self.cluster(runtime, &[]);
        let ClusterMetadata { brokers, cluster_id, .. } = cluster.metadata(&[]).await?;
        let mut info = TargetInfo {
            name: self.name.clone(),
            bootstrap: self.config.bootstrap.iter().map(Endpoint::to_string).collect(),
            cluster_id: cluster_id.into(),
            brokers: brokers.len(),
            endpoints: brokers.values().cloned().collect(),
            io_backend: None,
            metrics: Vec::new(),
        };
        let mut backends = BTreeSet::new();
        for (&node, endpoint) in &brokers {
            // A user who may not read the settings can still measure.
            let settings = cluster.broker_settings(endpoint, node).await.unwrap_or_default();
            backends.extend(settings.get(IO_BACKEND).cloned());
            let metrics = self.metrics.clone().or_else(|| metrics_address(&settings, endpoint));
            info.metrics.extend(metrics.map(|address| (node, address)));
        }
        info.io_backend = backends.into_iter().reduce(|all, next| format!("{all} and {next}"));
        Ok(info)
    }
}

/// Always on the broker's own host, since a loopback address in its settings would mean this machine here.
fn metrics_address(settings: &Overrides, broker: &Endpoint) -> Option<Endpoint> {
    let port = settings.get("millrace.http.listener")?.parse::<Endpoint>().ok()?.port;
    (port != 0).then(|| Endpoint { host: broker.host.clone(), port })
}
