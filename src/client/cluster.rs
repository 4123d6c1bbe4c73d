//! A command's client for any Kafka-protocol cluster: bootstrapping, idle connections, and errors.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::poll_fn;

use super::{ClientError, Connection, Timeouts, TopicPartition};
use crate::config::Endpoint;
use crate::runtime::Runtime;
use crate::security::ClientSecurity;
use crate::wire::batch::BatchError;
use crate::wire::{ApiKey, ErrorCode, Request, Str};

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot talk to {endpoint}: {error}{}", advice(error))]
    Unreachable { endpoint: Endpoint, error: ClientError },
    #[error("{}", .0.iter().map(Self::to_string).collect::<Vec<_>>().join("; "))]
    NoneReachable(Vec<Self>),
    #[error("cannot read {topic_partition} from offset {offset}: {error}")]
    Corrupt { topic_partition: TopicPartition, offset: i64, error: BatchError },
    #[error("cannot {action}: {code}{}", detail(message.as_deref()))]
    Refused { action: String, code: ErrorCode, message: Option<Str> },
}

impl ClusterError {
    pub fn check(code: ErrorCode, message: Option<Str>, action: impl FnOnce() -> String) -> Result<(), Self> {
        if code == ErrorCode::None { Ok(()) } else { Err(Self::Refused { action: action(), code, message }) }
    }

    /// Whether a broker answered with an error that Kafka's clients retry.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if code.is_retriable() || *code == ErrorCode::ConcurrentTransactions)
    }

    /// Whether it is retriable, or a network error: another broker may take over from one that has gone away.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { error, .. } => matches!(error, ClientError::Io(_)),
            Self::NoneReachable(failures) => failures.iter().any(Self::is_transient),
            Self::Corrupt { .. } | Self::Refused { .. } => self.is_retriable(),
        }
    }

    pub fn code(&self) -> Option<ErrorCode> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }
}

fn advice(error: &ClientError) -> &'static str {
    let hung_up = |kind| matches!(kind, io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
    match error {
        ClientError::Unsupported(ApiKey::Metadata) => "; is that a controller's listener?",
        ClientError::Io(error) if !hung_up(error.kind()) => "",
        ClientError::Io(_) | ClientError::Malformed(_) => "; does security.protocol match the listener's?",
        _ => "",
    }
}

fn detail(message: Option<&str>) -> String {
    message.filter(|text| !text.is_empty()).map(|text| format!(", {text:?}")).unwrap_or_default()
}

/// The addresses and credentials for a cluster. Unlike a [`Cluster`], it can be sent to another thread.
#[derive(Clone)]
pub struct ConnectionConfig {
    pub bootstrap: Vec<Endpoint>,
    pub security: Arc<ClientSecurity>,
    pub client_id: Str,
}

#[derive(Clone)]
pub struct Cluster {
    pub runtime: Rc<dyn Runtime>,
    pub config: ConnectionConfig,
    pub timeouts: Timeouts,
    /// Connections that no request is using.
    idle: Rc<RefCell<BTreeMap<Endpoint, Connection>>>,
}

impl Cluster {
    pub fn new(runtime: Rc<dyn Runtime>, config: ConnectionConfig) -> Self {
        Self { runtime, config, timeouts: Timeouts::default(), idle: Rc::default() }
    }

    /// Another client of the same cluster. A plain clone shares its idle connections with the original.
    pub fn with_own_connections(&self) -> Self {
        Self { idle: Rc::default(), ..self.clone() }
    }

    /// Checks that a bootstrap server answers, and adds the cluster's brokers to the bootstrap servers.
    pub async fn bootstrap(&self) -> Result<Self, ClusterError> {
        let mut cluster = self.clone();
        let brokers = cluster.metadata(&[]).await?.brokers;
        let given = cluster.config.bootstrap.clone();
        cluster.config.bootstrap.extend(brokers.into_values().filter(|broker| !given.contains(broker)));
        Ok(cluster)
    }

    /// Connects and authenticates.
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Connection, ClusterError> {
        let ConnectionConfig { security, client_id, .. } = &self.config;
        let greeting = Box::pin(async {
            let socket = super::connect(&*self.runtime, endpoint, security).await?;
            let mut connection = Connection::to_broker(socket, client_id).await?;
            connection.authenticate(&self.runtime, security).await?;
            connection.limit_to_command_versions();
            Ok(connection)
        });
        self.within(self.timeouts.connect, endpoint, greeting).await
    }

    /// Connects now, so that the next request to `endpoint` need not.
    pub async fn connect_ahead(&self, endpoint: &Endpoint) -> Result<(), ClusterError> {
        let connection = self.connect(endpoint).await?;
        self.idle.borrow_mut().insert(endpoint.clone(), connection);
        Ok(())
    }

    pub async fn ask<R: Request>(
        &self,
        endpoint: &Endpoint,
        request: &R,
    ) -> Result<R::Response, ClusterError> {
        let kept = self.idle.borrow_mut().remove(endpoint).filter(Connection::is_open);
        let mut connection = match kept {
            Some(connection) => connection,
            None => self.connect(endpoint).await?,
        };
        let response =
            self.within(self.timeouts.for_response_to(R::KEY), endpoint, connection.call(request)).await?;
        self.idle.borrow_mut().insert(endpoint.clone(), connection);
        Ok(response)
    }

    /// Asks the bootstrap servers in turn until one answers, beginning with those that have an idle connection.
    pub async fn ask_any<R: Request>(&self, request: &R) -> Result<R::Response, ClusterError> {
        let (mut endpoints, mut failures): (Vec<_>, _) = (self.config.bootstrap.iter().collect(), Vec::new());
        endpoints.sort_by_key(|endpoint| !self.idle.borrow().contains_key(endpoint));
        for endpoint in endpoints {
            match self.ask(endpoint, request).await {
                Ok(response) => return Ok(response),
                Err(failure) => failures.push(failure),
            }
        }
        Err(if failures.len() == 1 { failures.remove(0) } else { ClusterError::NoneReachable(failures) })
    }

    /// Repeats `attempt` up to the retry limit, while its errors are transient.
    pub async fn retrying<T>(
        &self,
        attempt: impl AsyncFnMut() -> Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        self.timeouts.retry(&*self.runtime, None, attempt).await
    }

    /// Gives `work`, an exchange with `endpoint`, a time limit and an error that names the endpoint.
    pub async fn within<T>(
        &self,
        limit: Duration,
        endpoint: &Endpoint,
        work: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, ClusterError> {
        let late = || io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {limit:?}")).into();
        let outcome = self.runtime.before(self.runtime.now() + limit, work).await;
        (outcome.unwrap_or_else(|| Err(late())))
            .map_err(|error| ClusterError::Unreachable { endpoint: endpoint.clone(), error })
    }
}

/// Runs the futures concurrently in the calling task. The outputs are in their order.
pub async fn join_all<T>(futures: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    let mut tasks: Vec<_> = futures.into_iter().map(|future| (Box::pin(future), None)).collect();
    poll_fn(|cx| {
        for (future, output) in tasks.iter_mut().filter(|(_, output)| output.is_none()) {
            if let Poll::Ready(ready) = future.as_mut().poll(cx) {
                *output = Some(ready);
            }
        }
        if tasks.iter().all(|(_, output)| output.is_some()) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    tasks.into_iter().filter_map(|(_, output)| output).collect()
}
