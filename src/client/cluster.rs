//! Any Kafka-protocol cluster as a command sees it: how to get in, and how to ask.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::future::poll_fn;

use super::{ClientError, Connection, TopicPartition};
use crate::config::Endpoint;
use crate::runtime::Runtime;
use crate::security::ClientSecurity;
use crate::wire::batch::BatchError;
use crate::wire::{ApiKey, ErrorCode, Request, Str};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a new leader to be elected after the old one has gone silent.
const RETRY_LIMIT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// What a request tells the broker that it may take. The wait for its response is a little longer.
pub(super) const REQUEST_TIMEOUT_MS: i32 = 60_000;
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(65);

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

    /// Whether the cluster answered, and may answer otherwise soon.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if code.is_retriable())
    }

    /// The same, or a broker has gone away, whose work another may take over.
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

/// What it takes to reach a cluster, from any thread.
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
    /// Connections that no question is using.
    idle: Rc<RefCell<BTreeMap<Endpoint, Connection>>>,
}

impl Cluster {
    pub fn new(runtime: Rc<dyn Runtime>, config: ConnectionConfig) -> Self {
        Self { runtime, config, idle: Rc::default() }
    }

    /// Makes sure of a way in, and from then on looks for the cluster at each of its brokers.
    pub async fn bootstrap(runtime: Rc<dyn Runtime>, config: ConnectionConfig) -> Result<Self, ClusterError> {
        let mut cluster = Self::new(runtime, config);
        let brokers = cluster.metadata(&[]).await?.brokers;
        let given = cluster.config.bootstrap.clone();
        cluster.config.bootstrap.extend(brokers.into_values().filter(|broker| !given.contains(broker)));
        Ok(cluster)
    }

    /// Connects and logs in.
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Connection, ClusterError> {
        let ConnectionConfig { security, client_id, .. } = &self.config;
        let greeting = Box::pin(async {
            let socket = super::connect(&*self.runtime, endpoint, security).await?;
            let mut connection = Connection::to_broker(socket, client_id).await?;
            connection.authenticate(&self.runtime, security).await?;
            connection.limit_to_command_versions();
            Ok(connection)
        });
        self.within(CONNECT_TIMEOUT, endpoint, greeting).await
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
        let response = self.within(patience(R::KEY), endpoint, connection.call(request)).await?;
        self.idle.borrow_mut().insert(endpoint.clone(), connection);
        Ok(response)
    }

    /// Asks the bootstrap servers in turn until one answers, beginning with those that have before.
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

    /// Repeats `attempt` for a while, as long as it fails in a way that an election would mend.
    pub async fn retrying<T>(
        &self,
        attempt: impl AsyncFnMut() -> Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        retry_until(&*self.runtime, None, attempt).await
    }

    async fn within<T>(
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

/// Repeats `attempt` while its failures may heal. Without a deadline, one is set at the first failure.
pub async fn retry_until<T>(
    runtime: &(dyn Runtime + 'static),
    mut deadline: Option<Instant>,
    mut attempt: impl AsyncFnMut() -> Result<T, ClusterError>,
) -> Result<T, ClusterError> {
    loop {
        match attempt().await {
            Err(error)
                if error.is_transient()
                    && runtime.now() < *deadline.get_or_insert(runtime.now() + RETRY_LIMIT) =>
            {
                runtime.sleep(RETRY_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

/// Runs them side by side. The outputs are in their order.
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

/// For a response. A broker that has to change something, or to read a disk, gets longer.
fn patience(api: ApiKey) -> Duration {
    use ApiKey::{DescribeCluster, DescribeConfigs, DescribeLogDirs, FindCoordinator, ListGroups, Metadata};
    match api {
        Metadata | DescribeCluster | DescribeConfigs | DescribeLogDirs | FindCoordinator | ListGroups => {
            LOOKUP_TIMEOUT
        }
        _ => RESPONSE_TIMEOUT,
    }
}
