//! A running node: start-up and shutdown, the listeners, and the loop that serves each connection. The
//! counterpart of Kafka's `SocketServer`, and of the start and stop of its `BrokerServer` and
//! `ControllerServer`.
//!
//! A connection is accepted on the first core (`listeners`, within `connection_quotas`) and is handed to the
//! core that will serve it. There it passes `authentication` and enters the `connection` loop: `frame_reader`
//! cuts requests out of the socket, `pipeline` runs them through `crate::api`, and `response_writer` sends
//! the replies. `memory_pool` and `stalled` bound the memory that connections hold.

mod authentication;
mod connection;
mod connection_quotas;
mod first_core_monitor;
mod frame_reader;
mod health;
pub mod http;
mod lifecycle;
mod listeners;
mod memory_pool;
mod pipeline;
mod quota_charge;
mod response_writer;
mod spare_memory;
mod stalled;
mod timer;

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;
use tracing::info;

pub use self::first_core_monitor::FirstCoreMonitor;

use self::health::NodeHealth;
use crate::config::{self, BrokerConfig, NO_NODE_ID};
use crate::log::DirError;
use crate::runtime::{self, Lanes, Runtime};
use crate::security::Keyring;
use crate::shard::{self, FIRST_CORE, MembershipError, Message, Shard, Stopped};

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Machine(#[from] runtime::StartError),
    #[error("cannot listen on {endpoint}: {cause}; {advice} {key}")]
    Listen { endpoint: config::Endpoint, cause: io::Error, advice: &'static str, key: &'static str },
    #[error(transparent)]
    Directory(#[from] DirError),
    #[error(transparent)]
    Controller(#[from] shard::QuorumStartError),
    #[error(transparent)]
    Membership(#[from] MembershipError),
    #[error("the logs were not all flushed, so the next start will check them: {0}")]
    Flush(io::Error),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

/// Runs one core of a node. The first core starts the node, and stops it when `stop` resolves. On the other
/// cores this never returns. They have flushed all that they own before it returns on the first.
pub async fn run_core(
    runtime: Rc<dyn Runtime>,
    mut config: Arc<BrokerConfig>,
    keyring: Arc<Keyring>,
    lanes: Lanes<Message>,
    monitor: Arc<FirstCoreMonitor>,
    stop: impl Future<Output = ()>,
) -> Result<(), ServerError> {
    let core = lanes.core();
    let mut stop = pin!(async {
        match core {
            FIRST_CORE => stop.await,
            _ => future::pending().await,
        }
    });
    if config.node_id == NO_NODE_ID {
        let settling = shard::resolve_node_id(&runtime, &config, &keyring, &lanes);
        let Some(id) = unless(&mut stop, settling).await else {
            info!("stopped while starting");
            return Ok(());
        };
        config = Arc::new(BrokerConfig::clone(&config).with_node_id(id?));
    }
    let shard = Shard::start(runtime, config, keyring, lanes);
    shard.core.spawn(listeners::serve_arrivals(shard.clone()));
    if shard.core.id != FIRST_CORE {
        return future::pending().await;
    }
    shard.core.spawn(monitor.clone().send_heartbeats(shard.clone()));
    lifecycle::run(&shard, Rc::new(NodeHealth::new(monitor)), stop).await
}

/// The output of `work`, or `None` if `stop` comes first.
async fn unless<T>(stop: impl Future<Output = ()>, work: impl Future<Output = T>) -> Option<T> {
    let stopped = async {
        stop.await;
        None
    };
    future::or(async { Some(work.await) }, stopped).await
}
