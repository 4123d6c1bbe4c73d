//! The order in which a node starts, and in which it stops, with a controlled shutdown.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;

use futures_lite::future::{self, FutureExt};
use tracing::info;

use super::connection_quotas::ConnectionQuotas;
use super::health::{NodeHealth, NodePhase};
use super::{ServerError, http, listeners, unless};
use crate::config;
use crate::metadata::Endpoint;
use crate::runtime::Listener;
use crate::shard::{NodeIdentity, Shard};

/// Listeners, each with its index among the configured listeners.
type BoundListeners = Vec<(usize, Box<dyn Listener>)>;

pub async fn run(
    shard: &Rc<Shard>,
    health: Rc<NodeHealth>,
    stop: impl Future<Output = ()>,
) -> Result<(), ServerError> {
    let has_started = Cell::new(false);
    let failure = unless(stop, start_and_serve(shard, &has_started, &health)).await;
    health.enter(NodePhase::Stopping);
    if failure.is_none() && has_started.get() {
        return shut_down(shard).await;
    }
    // No controlled shutdown here: recovery is safe to interrupt anywhere, and a broker that has lost its
    // registration must stop leading at once.
    if shard.cluster.lifecycle.cancel_registration() {
        shard.log_dirs.restore_clean_shutdown().await;
    }
    if let Some(Err(error)) = failure {
        return Err(error);
    }
    // The quorum may not have been started, and then would never answer.
    if shard.cluster.quorum.is_active_controller() {
        shard.cluster.raft.transfer_leadership().await;
    }
    info!("stopped while starting");
    Ok(())
}

/// Binds the ports first, so that a port which is in use leaves the disk untouched.
async fn start_and_serve(
    shard: &Rc<Shard>,
    has_started: &Cell<bool>,
    health: &Rc<NodeHealth>,
) -> Result<Infallible, ServerError> {
    let mut bound = BoundListeners::new();
    for (index, listener) in shard.core.config.listeners.iter().enumerate() {
        bound.push((
            index,
            listeners::bind(shard, "listeners", &listener.bind, listeners::PORT_RELEASE).await?,
        ));
    }
    http::start(shard, health).await?;
    shard.credentials.keep_keys_fresh().await;
    let (cluster_id, directory_id) = shard.log_dirs.claim_directories().await?;
    cluster_id.iter().for_each(|id| shard.cluster.peers.set_cluster_id(id.clone()));

    let (for_controller, for_clients): (BoundListeners, BoundListeners) =
        bound.into_iter().partition(|&(index, _)| shard.core.config.listeners[index].is_controller);
    let endpoints = advertised_endpoints(shard, &for_controller);
    log_listeners(shard, &for_controller);
    let quotas = ConnectionQuotas::start(shard).await;
    for_controller
        .into_iter()
        .for_each(|(index, listener)| listeners::serve_controller(shard, &quotas, index, listener));

    let serving = async {
        let cluster_id =
            shard.cluster.raft.start(NodeIdentity { cluster_id, directory_id, endpoints }).await?;
        shard.log_dirs.identify_directories(cluster_id).await?;
        if shard.core.config.roles.controller {
            shard.cluster.broker_sessions.start();
            shard.cluster.periodic_tasks.start();
        }
        if shard.core.config.roles.broker {
            return serve_clients(shard, &quotas, for_clients, has_started, health).await;
        }
        shard.log_dirs.watch_directories();
        has_started.set(true);
        shard.cluster.quorum.await_active_controller().await;
        report_started(shard, health).await
    };
    serving.or(async { Err(shard.cluster.lifecycle.check_controllers().await.into()) }).await
}

/// Clients that connect before the broker is ready wait in the listeners' backlogs.
async fn serve_clients(
    shard: &Rc<Shard>,
    quotas: &Rc<ConnectionQuotas>,
    bound: BoundListeners,
    has_started: &Cell<bool>,
    health: &NodeHealth,
) -> Result<Infallible, ServerError> {
    let expulsion =
        shard.cluster.lifecycle.start(advertised_endpoints(shard, &bound), shard.log_dirs.disk_identity());
    let serving = async {
        shard.cluster.lifecycle.await_registration().await;
        shard.cluster.lifecycle.open_liveness_connections();
        shard.log_dirs.recover_logs().await?;
        shard.balancer.start();
        has_started.set(true);
        shard.cluster.raft.await_voter_replacement().await;
        shard.cluster.lifecycle.unfence().await;
        log_listeners(shard, &bound);
        listeners::spread_connections(shard, quotas, bound);
        report_started(shard, health).await
    };
    serving.or(async { Err(expulsion.await.into()) }).await
}

async fn report_started<T>(shard: &Shard, health: &NodeHealth) -> T {
    let cluster = shard.cluster.peers.cluster_id().unwrap_or_default();
    let io = shard.core.config.process.io_backend.map(|backend| tracing::field::display(backend.name()));
    info!(node = shard.core.config.node_id, %cluster, cores = shard.core.cores().len(), io, "started");
    health.enter(NodePhase::Started);
    future::pending().await
}

/// Hands over partitions before the quorum's leadership, because moving partition leaders needs metadata
/// commits. The node votes until it exits.
async fn shut_down(shard: &Rc<Shard>) -> Result<(), ServerError> {
    info!("stopping");
    if shard.core.config.roles.broker {
        shard.cluster.lifecycle.controlled_shutdown().await;
    }
    shard.cluster.raft.transfer_leadership().await;
    if shard.core.config.roles.broker {
        shard.balancer.stop().await;
        shard.log_dirs.shut_down().await.map_err(ServerError::Flush)?;
    }
    info!("stopped");
    Ok(())
}

fn log_listeners(shard: &Shard, bound: &BoundListeners) {
    for (index, listener) in bound {
        info!("listening on {}://{}", shard.core.config.listeners[*index].name, listener.address());
    }
}

fn advertised_endpoints(shard: &Shard, bound: &BoundListeners) -> Vec<Endpoint> {
    let endpoints = bound.iter().map(|(index, bound)| {
        let config::Listener { name, advertised, .. } = &shard.core.config.listeners[*index];
        let port = if advertised.port == 0 { bound.address().port() } else { advertised.port };
        Endpoint { listener: name.into(), host: advertised.host.as_str().into(), port }
    });
    endpoints.collect()
}
