//! Finds the id of a broker whose settings give none. That comes before any shard, since each needs it.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::{self, poll_fn};
use tracing::info;

use super::cluster::{MembershipError, dial_each_way, registration};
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

const PAUSE: Duration = Duration::from_millis(100);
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
    let (disk, paths) = (runtime.disk(), config.directories());
    let id = match runtime.offload(Work::Disk(0), move || LogDirs::node_id(&*disk, &paths)).await {
        Some(id) => id,
        None => obtain_id(runtime, config, keyring).await?,
    };
    // Each core answers before it is sent anything that only a shard could handle.
    for core in (1..lanes.cores()).map(CoreId) {
        let (reply, heard) = Responder::new();
        lanes.send(core, Message::NodeId(id, reply));
        if heard.await.is_err() {
            future::pending::<()>().await;
        }
    }
    Ok(id)
}

async fn receive_id(lanes: &Lanes<Message>) -> BrokerId {
    let (id, reply) = poll_fn(|cx| {
        let mut heard = Poll::Pending;
        lanes.receive(cx, |message| {
            if let Message::NodeId(id, reply) = message {
                heard = Poll::Ready((id, reply));
            }
        });
        heard
    })
    .await;
    reply.send(());
    id
}

/// The disks are formatted first. The controller knows them again, so a crash on the way wastes no id.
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
    let mut request = registration(&**runtime, config, endpoints.collect(), disks);
    let id = register_anywhere(runtime, config, keyring, cluster_id, &mut request).await?;
    info!("the controller has given this broker the id {id}");
    let identify = move || LogDirs::identify(&dirs, id, &request.cluster_id);
    runtime.offload(Work::Disk(0), identify).await?;
    Ok(id)
}

async fn register_anywhere(
    runtime: &Rc<dyn Runtime>,
    config: &BrokerConfig,
    keyring: &Keyring,
    cluster_id: Option<Str>,
    request: &mut BrokerRegistrationRequest,
) -> Result<BrokerId, MembershipError> {
    let seeds = config.quorum.seeds();

    for (round, seed) in seeds.iter().cycle().enumerate() {
        let asking = register_through(runtime, config, keyring, seed, &cluster_id, request);
        let answer = runtime.before(runtime.now() + 2 * config.quorum.request_timeout, asking).await;
        let trouble = match answer {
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
            info!("waiting for the quorum to give this broker an id; {seed}: {trouble}");
        }
        runtime.sleep(PAUSE).await;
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
        dial_each_way(keyring, 0, |pass| Connection::to_peer(runtime, endpoint, pass, expected(), timeout))
            .await
    };
    let mut connection = dial(seed).await?;
    let quorum =
        connection.call(&DescribeClusterRequest { endpoint_type: CONTROLLERS, ..Default::default() }).await?;
    let active = quorum.brokers.iter().find(|it| it.broker_id == quorum.controller_id);
    if let Some(active) = active.filter(|it| it.broker_id != connection.node_id()) {
        connection = dial(&Endpoint { host: active.host.to_string(), port: active.port as u16 }).await?;
    }
    if quorum.cluster_id.is_empty() {
        return Ok(BrokerRegistrationResponse { error_code: ErrorCode::NotController, ..Default::default() });
    }
    request.cluster_id = quorum.cluster_id;
    connection.call(request).await
}
