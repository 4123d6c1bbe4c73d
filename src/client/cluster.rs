//! Any Kafka-protocol cluster as a command sees it: how to get in, and who leads what.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{ClientError, Connection};
use crate::config::Endpoint;
use crate::runtime::Runtime;
use crate::security::Pass;
use crate::wire::messages::metadata::{MetadataRequest, MetadataRequestTopic, MetadataResponseTopic};
use crate::wire::{ErrorCode, Request, Str, Uuid};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// What a request tells the broker that it may take. The wait for its response is a little longer.
pub(super) const REQUEST_TIMEOUT_MS: i32 = 60_000;
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(65);

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot talk to {endpoint}: {error}{}", advice(error))]
    Unreachable { endpoint: Endpoint, error: ClientError },
    #[error("cannot {action}: {code}{}", detail(message.as_deref()))]
    Refused { action: String, code: ErrorCode, message: Option<Str> },
}

impl ClusterError {
    pub fn check(code: ErrorCode, message: Option<Str>, action: impl FnOnce() -> String) -> Result<(), Self> {
        if code == ErrorCode::None { Ok(()) } else { Err(Self::Refused { action: action(), code, message }) }
    }

    /// Whether the cluster answered, and may answer otherwise soon.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if code.is_retriable())
    }
}

fn advice(error: &ClientError) -> &'static str {
    let hung_up = |kind| matches!(kind, io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
    match error {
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
pub struct Access {
    pub bootstrap: Vec<Endpoint>,
    pub pass: Arc<Pass>,
    pub client_id: Str,
}

/// Each question takes a connection of its own.
#[derive(Clone)]
pub struct Cluster {
    pub runtime: Rc<dyn Runtime>,
    pub access: Access,
}

#[derive(Debug, Clone)]
pub struct Layout {
    pub cluster_id: Str,
    pub brokers: BTreeMap<i32, Endpoint>,
    /// The broker that takes changes to topics.
    pub controller: i32,
    /// In the order in which they were asked for.
    pub topics: Vec<TopicLayout>,
}

#[derive(Debug, Clone)]
pub struct TopicLayout {
    pub name: Str,
    pub id: Uuid,
    /// By partition. -1 is nobody.
    pub leaders: Vec<i32>,
    /// Of its first partition.
    pub replicas: usize,
}

impl Layout {
    pub fn endpoint(&self, node: i32) -> Result<&Endpoint, ClusterError> {
        let action = || "find a partition's leader".into();
        let code = ErrorCode::LeaderNotAvailable;
        self.brokers.get(&node).ok_or_else(|| ClusterError::Refused { action: action(), code, message: None })
    }
}

impl Cluster {
    /// Connects and logs in.
    pub async fn dial(&self, endpoint: &Endpoint) -> Result<Connection, ClusterError> {
        let Access { pass, client_id, .. } = &self.access;
        let greeting = Box::pin(async {
            let socket = super::connect(&*self.runtime, endpoint, pass).await?;
            let mut connection = Connection::to_broker(socket, client_id).await?;
            connection.log_in(&self.runtime, pass).await?;
            Ok(connection)
        });
        self.within(CONNECT_TIMEOUT, endpoint, greeting).await
    }

    pub async fn ask<R: Request>(
        &self,
        endpoint: &Endpoint,
        request: &R,
    ) -> Result<R::Response, ClusterError> {
        let mut connection = self.dial(endpoint).await?;
        self.within(RESPONSE_TIMEOUT, endpoint, connection.call(request)).await
    }

    /// Asks the bootstrap servers in turn, until one answers.
    pub async fn ask_any<R: Request>(&self, request: &R) -> Result<R::Response, ClusterError> {
        let (last, others) = self.access.bootstrap.split_last().expect("the flag takes at least one");
        for endpoint in others {
            if let Ok(response) = self.ask(endpoint, request).await {
                return Ok(response);
            }
        }
        self.ask(last, request).await
    }

    pub async fn layout(&self, topics: &[Str]) -> Result<Layout, ClusterError> {
        let named = |name: &Str| MetadataRequestTopic { name: Some(name.clone()), ..Default::default() };
        let request = MetadataRequest {
            topics: Some(topics.iter().map(named).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let response = self.ask_any(&request).await?;
        let found: BTreeMap<_, _> = response.topics.iter().map(|it| (it.name.as_deref(), it)).collect();
        let brokers = response
            .brokers
            .iter()
            .filter_map(|it| Some((it.node_id, format!("[{}]:{}", it.host, it.port).parse().ok()?)));
        let topics = topics.iter().map(|name| TopicLayout::new(name, found.get(&Some(name)).copied()));
        Ok(Layout {
            cluster_id: response.cluster_id.clone().unwrap_or_default(),
            brokers: brokers.collect(),
            controller: response.controller_id,
            topics: topics.collect::<Result<_, _>>()?,
        })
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

impl TopicLayout {
    fn new(name: &Str, found: Option<&MetadataResponseTopic>) -> Result<Self, ClusterError> {
        let code = found.map_or(ErrorCode::UnknownTopicOrPartition, |topic| topic.error_code);
        ClusterError::check(code, None, || format!("describe the topic {name:?}"))?;
        let partitions = found.map_or(&[][..], |topic| &topic.partitions);
        let mut leaders = vec![-1; partitions.len()];
        for partition in partitions {
            if let Some(leader) = leaders.get_mut(partition.partition_index as usize) {
                *leader = partition.leader_id;
            }
        }
        let replicas = partitions.first().map_or(0, |partition| partition.replica_nodes.len());
        Ok(Self { name: name.clone(), id: found.map_or(Uuid::ZERO, |it| it.topic_id), leaders, replicas })
    }

    /// Of these partitions, those that each broker leads.
    pub fn by_leader(&self, partitions: impl Iterator<Item = usize>) -> BTreeMap<i32, Vec<usize>> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        partitions.for_each(|partition| led.entry(self.leader(partition)).or_default().push(partition));
        led
    }

    pub fn leader(&self, partition: usize) -> i32 {
        self.leaders.get(partition).copied().unwrap_or(-1)
    }
}
