//! The order in which a node starts, and in which it stops.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;

use futures_lite::future::{self, FutureExt};
use tracing::info;

use super::admission::Admission;
use super::health::{Health, Phase};
use super::{ServerError, http, listeners, unless};
use crate::config;
use crate::metadata::Endpoint;
use crate::runtime::Listener;
use crate::shard::{Identity, Shard};

/// Listeners, each with its place in the settings.
type Bound = Vec<(usize, Box<dyn Listener>)>;

pub async fn run(
    shard: &Rc<Shard>,
    health: Rc<Health>,
    stop: impl Future<Output = ()>,
) -> Result<(), ServerError> {
    let has_started = Cell::new(false);
    let failure = unless(stop, live(shard, &has_started, &health)).await;
    health.enter(Phase::Stopping);
    if failure.is_none() && has_started.get() {
        return shut_down(shard).await;
    }
    // Recovery can be cut off anywhere, and a broker that has been expelled must stop leading at once.
    if shard.forgo_registration() {
        shard.restore_clean_stop().await;
    }
    if let Some(Err(error)) = failure {
        return Err(error);
    }
    // The quorum may not have been started, and then would never answer.
    if shard.is_active_controller() {
        shard.hand_over_quorum().await;
    }
    info!("stopped while starting");
    Ok(())
}

/// Ports come first, so that one which is in use leaves the disk untouched.
async fn live(
    shard: &Rc<Shard>,
    has_started: &Cell<bool>,
    health: &Rc<Health>,
) -> Result<Infallible, ServerError> {
    let mut bound = Bound::new();
    for (index, listener) in shard.config.listeners.iter().enumerate() {
        bound.push((
            index,
            listeners::bind(shard, "listeners", &listener.bind, listeners::PORT_RELEASE).await?,
        ));
    }
    http::start(shard, health).await?;
    shard.keep_keys_fresh().await;
    let (cluster_id, directory_id) = shard.claim_directories().await?;
    cluster_id.iter().for_each(|id| shard.belong_to(id.clone()));

    let (for_controller, for_clients): (Bound, Bound) =
        bound.into_iter().partition(|&(index, _)| shard.config.listeners[index].is_controller);
    let endpoints = advertise(shard, &for_controller);
    announce(shard, &for_controller);
    let admission = Admission::start(shard).await;
    for_controller
        .into_iter()
        .for_each(|(index, listener)| listeners::serve_controller(shard, &admission, index, listener));

    let serving = async {
        let cluster_id = shard.start_quorum(Identity { cluster_id, directory_id, endpoints }).await?;
        shard.identify_directories(cluster_id).await?;
        if shard.config.roles.controller {
            shard.supervise_brokers();
        }
        if shard.config.roles.broker {
            return serve_clients(shard, &admission, for_clients, has_started, health).await;
        }
        shard.watch_directories();
        has_started.set(true);
        shard.await_active_controller().await;
        idle(shard, health).await
    };
    serving.or(async { Err(shard.survey_controllers().await.into()) }).await
}

/// Clients that connect before the broker is ready wait in the listeners' backlogs.
async fn serve_clients(
    shard: &Rc<Shard>,
    admission: &Rc<Admission>,
    bound: Bound,
    has_started: &Cell<bool>,
    health: &Health,
) -> Result<Infallible, ServerError> {
    let expulsion = shard.begin_life(advertise(shard, &bound));
    let serving = async {
        shard.await_registration().await;
        shard.open_liveness_connections();
        shard.recover_logs().await?;
        has_started.set(true);
        shard.await_vote().await;
        shard.unfence().await;
        announce(shard, &bound);
        listeners::spread_connections(shard, admission, bound);
        idle(shard, health).await
    };
    serving.or(async { Err(expulsion.await.into()) }).await
}

async fn idle<T>(shard: &Shard, health: &Health) -> T {
    let cluster = shard.cluster_id().unwrap_or_default();
    let io = shard.config.io_backend.map(|backend| tracing::field::display(backend.name()));
    info!(node = shard.config.node_id, %cluster, cores = shard.cores().len(), io, "started");
    health.enter(Phase::Started);
    future::pending().await
}

/// The quorum comes second, since handing over partitions takes commits. The node votes until it exits.
async fn shut_down(shard: &Rc<Shard>) -> Result<(), ServerError> {
    info!("stopping");
    if shard.config.roles.broker {
        shard.hand_over_partitions().await;
    }
    shard.hand_over_quorum().await;
    if shard.config.roles.broker {
        shard.stop_storage().await.map_err(ServerError::Flush)?;
    }
    info!("stopped");
    Ok(())
}

fn announce(shard: &Shard, bound: &Bound) {
    for (index, listener) in bound {
        info!("listening on {}://{}", shard.config.listeners[*index].name, listener.address());
    }
}

fn advertise(shard: &Shard, bound: &Bound) -> Vec<Endpoint> {
    let endpoints = bound.iter().map(|(index, bound)| {
        let config::Listener { name, advertised, .. } = &shard.config.listeners[*index];
        let port = if advertised.port == 0 { bound.address().port() } else { advertised.port };
        Endpoint { listener: name.into(), host: advertised.host.as_str().into(), port }
    });
    endpoints.collect()
}
