//! The flags and client properties with which a command connects to a cluster.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{Failure, Outcome};
use crate::client::{Cluster, ClusterError, ConnectionConfig, Timeouts};
use crate::config::{ClientConfig, Endpoint, IoBackend, Overrides, quote};
use crate::runtime::{Machine, OsDisk, Runtime};
use crate::security::ClientSecurity;
use crate::text::say;

const DEFAULT_SERVER: &str = "127.0.0.1:9092";

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connect {
    /// Where the cluster is [default: the properties' bootstrap.servers, or 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT,...")]
    bootstrap_server: Option<String>,
    /// A Kafka client's properties, for TLS and SASL
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
}

/// A command's connection settings, and the client properties that it has not used yet.
pub struct CommandClient {
    config: ConnectionConfig,
    properties: Overrides,
    timeouts: Timeouts,
    /// How long to wait for a cluster that does not answer at first.
    startup_wait: Duration,
}

impl Connect {
    pub fn load(&self) -> Result<CommandClient, Failure> {
        CommandClient::load(self.bootstrap_server.as_deref(), self.command_config.as_deref())
    }
}

impl CommandClient {
    pub fn load(servers: Option<&str>, file: Option<&Path>) -> Result<Self, Failure> {
        let ClientConfig { link, others: mut properties, .. } =
            file.map(ClientConfig::load).transpose()?.unwrap_or_default();
        let listed = properties.remove("bootstrap.servers");
        let servers = servers.or(listed.as_deref()).unwrap_or(DEFAULT_SERVER);
        let config = ConnectionConfig {
            bootstrap: servers.split(',').map(address).collect::<Result<_, _>>()?,
            security: Arc::new(ClientSecurity::load(&link, &OsDisk::with_descriptors(1))?),
            client_id: properties.remove("client.id").as_deref().unwrap_or("millrace").into(),
        };
        Ok(Self { config, properties, timeouts: Timeouts::default(), startup_wait: Duration::ZERO })
    }

    pub fn waiting(self, startup_wait: Duration) -> Self {
        Self { startup_wait, ..self }
    }

    pub fn with_timeouts(self, timeouts: Timeouts) -> Self {
        Self { timeouts, ..self }
    }

    /// A flag's value, or else that of the property.
    pub fn setting<T>(
        &mut self,
        flag: Option<T>,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let property = self
            .properties
            .remove(key)
            .map(|text| parse(&text).map_err(|problem| format!("--command-config: {key}: {problem}")));
        Ok(flag.or(property.transpose()?))
    }

    pub async fn bootstrap(self, runtime: Rc<dyn Runtime>) -> Result<Cluster, ClusterError> {
        for key in self.properties.keys() {
            say(format_args!("millrace: warning: the property {} has no effect here", quote(key)));
        }
        let deadline = runtime.now() + self.startup_wait;
        let mut cluster = Cluster::new(runtime, self.config);
        cluster.timeouts = self.timeouts;
        self.timeouts.retry(&*cluster.runtime, Some(deadline), async || cluster.bootstrap().await).await
    }

    pub fn run(self, command: impl AsyncFnOnce(&Cluster) -> Outcome + 'static) -> Outcome {
        on_a_core(async move |runtime| command(&self.bootstrap(runtime).await?).await)
    }
}

/// Kafka's tools take a protocol before the host, and ignore it.
pub fn address(text: &str) -> Result<Endpoint, String> {
    let endpoint: Endpoint = text.trim().rsplit("://").next().unwrap_or_default().parse()?;
    Ok(if endpoint.host.is_empty() { Endpoint { host: "localhost".into(), ..endpoint } } else { endpoint })
}

/// Runs a command on one core, with epoll, which works where io_uring is blocked.
pub fn on_a_core(command: impl AsyncFnOnce(Rc<dyn Runtime>) -> Outcome + 'static) -> Outcome {
    let machine = Machine::new(Some(NonZeroUsize::MIN), Some(IoBackend::Epoll))?;
    // A command's fetches are larger than a broker's requests.
    crate::runtime::keep_freed_memory(32 << 20);
    machine.run_core(0, command)?
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once('=').ok_or_else(|| format!("{} is not of the form KEY=VALUE", quote(text)))?;
    Ok((key.trim().into(), value.into()))
}

pub fn boolean(key: &str, text: &str) -> Result<bool, String> {
    text.trim()
        .to_lowercase()
        .parse()
        .map_err(|_| format!("{key}: {} is not allowed; use true or false", quote(text)))
}
