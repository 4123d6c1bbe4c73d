//! Finds the id of a broker whose settings give none. That comes before any shard, since each needs it.
//!
//! Kafka has no counterpart in KRaft mode, where `node.id` is required.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::{self, poll_fn};
use tracing::info;

use super::cluster::{MembershipError, dial_any_listener, registration_request};
use super::core::{FIRST_CORE, Responder};
use super::log_dirs::open_directories;
use super::messages::Message;
use crate::client::{ClientError, Connection, ExpectedPeer};
use crate::config::{BrokerConfig, Endpoint};
use crate::log::LogDirs;
use crate::metadata::{self, BrokerId};
use crate::runtime::{CoreId, Lanes, Runtime, Work};
use crate::security::Keyring;
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};
use crate::wire::messages::describe_cluster::{CONTROLLERS, DescribeClusterRequest};
use crate::wire::{ErrorCode, Str};

const RETRY_BACKOFF: Duration = Duration::from_millis(100);
const ROUNDS_PER_REMINDER: usize = 100;

/// The id on the disks, or else a free one from the controller. Every core calls this.
pub async fn resolve_node_id(
    runtime: &Rc<dyn Runtime>,
    config: &Arc<BrokerConfig>,
    keyring: &Keyring,
    lanes: &Lanes<Message>,
) -> Result<BrokerId, MembershipError> {
    if lanes.core() != FIRST_CORE {
        return Ok(receive_id(lanes).await);
    }
    let disk = runtime.disk();
    let paths = config.directories();
    let id = match runtime.offload(Work::Disk(0), move || LogDirs::node_id(&*disk, &paths)).await {
        Some(id) => id,
        None => obtain_id(runtime, config, keyring).await?,
    };
    // Each core answers before it is sent anything that only a shard could handle.
    for core in (1..lanes.cores()).map(CoreId) {
        let (reply, acknowledged) = Responder::new();
        lanes.send(core, Message::NodeId(id, reply));
        if acknowledged.await.is_err() {
            future::pending::<()>().await;
        }
    }
    Ok(id)
}

async fn receive_id(lanes: &Lanes<Message>) -> BrokerId {
    let (id, reply) = poll_fn(|cx| {
        let mut received = Poll::Pending;
        lanes.receive(cx, |message| {
            if let Message::NodeId(id, reply) = message {
                received = Poll::Ready((id, reply));
            }
        });
        received
    })
    .await;
    reply.send(());
    id
}

/// The disks are formatted first. The controller recognises their ids, so a crash on the way wastes no id.
async fn obtain_id(
    runtime: &Rc<dyn Runtime>,
    config: &Arc<BrokerConfig>,
    keyring: &Keyring,
) -> Result<BrokerId, MembershipError> {
    let LogDirs { cluster_id, dirs } = open_directories(runtime, config).await?;
    let disks = dirs[..config.log_dirs.len()].iter().filter_map(|dir| dir.id()).collect();
    let endpoints = config.listeners.iter().map(|listener| {
        let Endpoint { host, port } = &listener.advertised;
        metadata::Endpoint { listener: listener.name.as_str().into(), host: host.into(), port: *port }
    });
    let mut request = registration_request(&**runtime, config, endpoints.collect(), disks);
    let id = register_anywhere(runtime, config, keyring, cluster_id, &mut request).await?;
    info!("the controller has given this broker the id {id}");
    let identify = move || LogDirs::identify(&dirs, id, &request.cluster_id);
    runtime.offload(Work::Disk(0), identify).await?;
    Ok(id)
}

/// Tries the configured controllers in turn, until one gives an id or a final refusal.
async fn register_anywhere(
    runtime: &Rc<dyn Runtime>,
    config: &BrokerConfig,
    keyring: &Keyring,
    cluster_id: Option<Str>,
    request: &mut BrokerRegistrationRequest,
) -> Result<BrokerId, MembershipError> {
    let seeds = config.quorum.seeds();
    for (round, seed) in seeds.iter().cycle().enumerate() {
        let registering = register_through(runtime, config, keyring, seed, &cluster_id, request);
        let answer = runtime.before(runtime.now() + 2 * config.quorum.request_timeout, registering).await;
        let problem = match answer {
            Some(Ok(response)) => match response.error_code {
                ErrorCode::None => return Ok(response.broker_id),
                code @ (ErrorCode::NotController
                | ErrorCode::RequestTimedOut
                | ErrorCode::KafkaStorageError) => code.to_string(),
                _ => return Err(response.into()),
            },
            Some(Err(ClientError::OtherCluster { theirs, ours })) => {
                return Err(MembershipError::OtherCluster { ours, theirs, endpoint: seed.clone() });
            }
            Some(Err(error)) => error.to_string(),
            None => "no answer".into(),
        };
        if round % ROUNDS_PER_REMINDER == 0 {
            info!("waiting for the quorum to give this broker an id; {seed}: {problem}");
        }
        runtime.sleep(RETRY_BACKOFF).await;
    }
    unreachable!("the settings of a broker name a controller")
}

/// Asks `seed` which controller is active, and registers with that one.
async fn register_through(
    runtime: &Rc<dyn Runtime>,
    config: &BrokerConfig,
    keyring: &Keyring,
    seed: &Endpoint,
    cluster_id: &Option<Str>,
    request: &mut BrokerRegistrationRequest,
) -> Result<BrokerRegistrationResponse, ClientError> {
    let dial = async |endpoint: &Endpoint| {
        let expected = || ExpectedPeer { cluster_id: cluster_id.clone(), node_id: None };
        let timeout = config.quorum.request_timeout;
        dial_any_listener(keyring, 0, |security| {
            Connection::to_peer(runtime, endpoint, security, expected(), timeout)
        })
        .await
    };
    let mut connection = dial(seed).await?;
    let quorum =
        connection.call(&DescribeClusterRequest { endpoint_type: CONTROLLERS, ..Default::default() }).await?;
    let active = quorum.brokers.iter().find(|controller| controller.broker_id == quorum.controller_id);
    if let Some(active) = active.filter(|active| active.broker_id != connection.node_id()) {
        connection = dial(&Endpoint { host: active.host.to_string(), port: active.port as u16 }).await?;
    }
    if quorum.cluster_id.is_empty() {
        return Ok(BrokerRegistrationResponse { error_code: ErrorCode::NotController, ..Default::default() });
    }
    request.cluster_id = quorum.cluster_id;
    connection.call(request).await
}
