//! A running broker: start-up and shutdown, the listeners, and the loop that serves each connection.

mod budget;
mod connection;
mod http;
mod inbound;
mod listeners;
mod outbound;
mod pipeline;

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;
use tracing::info;

use crate::config::{self, BrokerConfig};
use crate::log::DirError;
use crate::metadata::Endpoint;
use crate::runtime::{self, Lanes, Listener, Runtime};
use crate::shard::{self, FIRST_CORE, Message, Shard, Stopped};

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Machine(#[from] runtime::StartError),
    #[error("cannot listen on {endpoint}: {cause}; {advice} {key}")]
    Listen { endpoint: config::Endpoint, cause: io::Error, advice: &'static str, key: &'static str },
    #[error(transparent)]
    Directory(#[from] DirError),
    #[error(transparent)]
    Controller(#[from] shard::StartError),
    #[error("the logs were not all flushed, so the next start will check them: {0}")]
    Flush(io::Error),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

/// Runs one core of a broker. The first core starts the broker, and stops it when `stop` resolves.
/// The others never return: by then they have flushed all that they own.
pub async fn run_core(
    runtime: Rc<dyn Runtime>,
    config: Arc<BrokerConfig>,
    lanes: Lanes<Message>,
    stop: impl Future<Output = ()>,
) -> Result<(), ServerError> {
    let shard = Shard::start(runtime, config, lanes);
    shard.spawn(listeners::serve_arrivals(shard.clone()));
    if shard.core() != FIRST_CORE {
        return future::pending().await;
    }
    let mut stop = pin!(stop);
    let interrupted = async {
        stop.as_mut().await;
        Ok(false)
    };
    if !future::or(async { start(&shard).await.map(|()| true) }, interrupted).await? {
        // Nothing was acknowledged yet, and recovery can be cut off anywhere.
        info!("stopped while starting");
        return Ok(());
    }
    stop.await;
    info!("stopping");
    shard.stop_storage().await.map_err(ServerError::Flush)?;
    info!("stopped");
    Ok(())
}

/// Ports come first, so that one which is in use leaves the disk untouched.
/// Clients that connect before the logs are ready wait in the listeners' backlogs.
async fn start(shard: &Rc<Shard>) -> Result<(), ServerError> {
    let mut bound = Vec::new();
    for listener in &shard.config.listeners {
        bound.push(listeners::bind(shard, "listeners", &listener.bind, listeners::PORT_RELEASE).await?);
    }
    http::start(shard).await?;
    let cluster_id = shard.claim_directories().await?;
    shard.belong_to(cluster_id.clone());
    let (mut endpoints, mut for_clients) = (Vec::new(), Vec::new());
    for (index, (listener, bound)) in shard.config.listeners.iter().zip(bound).enumerate() {
        info!("listening on {}://{}", listener.name, bound.address());
        if listener.is_controller {
            listeners::serve_controller(shard, index, bound);
        } else {
            endpoints.push(advertise(listener, &*bound));
            for_clients.push((index, bound));
        }
    }
    shard.start_controller(cluster_id.clone(), endpoints).await?;
    shard.recover_logs().await?;
    listeners::spread_connections(shard, for_clients);
    info!(node = shard.config.node_id, cluster = %cluster_id, cores = shard.cores().len(), "started");
    Ok(())
}

fn advertise(listener: &config::Listener, bound: &dyn Listener) -> Endpoint {
    let config::Endpoint { host, port } = &listener.advertised;
    let port = if *port == 0 { bound.address().port() } else { *port };
    Endpoint { listener: listener.name.as_str().into(), host: host.into(), port }
}
