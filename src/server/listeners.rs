//! Binds the listeners, and spreads the connections that they accept over the cores. The counterpart of the
//! `Acceptor` in Kafka's `SocketServer`.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::{poll_fn, yield_now};

use super::connection::{CoreMove, MovedState};
use super::connection_quotas::{self, ConnectionQuotas};
use super::memory_pool::ConnectionMemory;
use super::spare_memory;
use super::{ServerError, authentication, connection};
use crate::api::ClientContext;
use crate::config::Endpoint;
use crate::runtime::{Accepted, Listener, SocketBuffers, TaskQueue, Work};
use crate::shard::{ConnectionCounts, NewConnection, Shard};

/// For large requests to the controller, so that none waits for memory that clients hold.
const CONTROLLER_POOL_BYTES: usize = 128 << 20;
/// Each core's memory for large requests, unless `queued.max.request.bytes` says otherwise.
const DEFAULT_POOL_BYTES: usize = 256 << 20;
const FOLLOWERS_POOL_BYTES: usize = 32 << 20;
/// Each core's memory for stalled connections, unless `millrace.stalled.max.bytes` says otherwise.
const DEFAULT_STALLED_BYTES: usize = 256 << 20;
/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(500);
/// The kernel closes a killed broker's io_uring, and so its listeners, a moment after the process is gone.
pub const PORT_RELEASE: Duration = Duration::from_secs(2);
const BIND_BACKOFF: Duration = Duration::from_millis(5);

/// Binds `endpoint`, which the setting `key` names. A port that is in use gets `port_wait` to come free.
pub async fn bind(
    shard: &Shard,
    key: &'static str,
    endpoint: &Endpoint,
    port_wait: Duration,
) -> Result<Box<dyn Listener>, ServerError> {
    let config = &shard.core.config;
    let buffers = SocketBuffers {
        send: config.network.socket_send_buffer_bytes,
        receive: config.network.socket_receive_buffer_bytes,
    };
    let named = endpoint.clone();
    let address = match endpoint.host.parse() {
        Ok(ip) => Ok(SocketAddr::new(ip, endpoint.port)),
        Err(_) => shard.core.runtime.offload(Work::Resolve, move || named.resolve()).await,
    };
    let listening = async {
        let address = address?;
        let deadline = shard.core.runtime.now() + port_wait;
        loop {
            match shard.core.runtime.listen(address, buffers) {
                Err(error)
                    if error.kind() == io::ErrorKind::AddrInUse && shard.core.runtime.now() < deadline =>
                {
                    shard.core.runtime.sleep(BIND_BACKOFF).await;
                }
                outcome => return outcome,
            }
        }
    };
    listening.await.map_err(|cause| {
        let advice = match cause.kind() {
            io::ErrorKind::AddrInUse => "stop the program that has the port, or choose another in",
            io::ErrorKind::PermissionDenied => "choose a port above 1023 in",
            _ => "give an address of this machine in",
        };
        ServerError::Listen { endpoint: endpoint.clone(), cause, advice, key }
    })
}

/// The next connection. Failures are temporary, so they are logged and retried.
pub async fn accept(shard: &Shard, listener: &dyn Listener) -> Accepted {
    loop {
        match poll_fn(|cx| listener.poll_accept(cx)).await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(listener = %listener.address(), "cannot accept a connection: {error}");
                shard.core.runtime.sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

/// Gives each new connection to the core that has the fewest. Each listener comes with its index among the
/// configured listeners.
pub fn spread_connections(
    shard: &Rc<Shard>,
    quotas: &Rc<ConnectionQuotas>,
    listeners: Vec<(usize, Box<dyn Listener>)>,
) {
    let counts = ConnectionCounts::new(shard.core.cores().len());
    for (index, listener) in listeners {
        let sender = shard.clone();
        let counts = counts.clone();
        let mut acceptor = quotas.acceptor(index, listener);
        shard.core.spawn(async move {
            loop {
                let (accepted, permits) = acceptor.next().await;
                let slot = counts.take(|core| sender.health.is_stuck(core));
                sender.tell(
                    slot.core,
                    NewConnection {
                        accepted,
                        listener: index,
                        slot: Some(slot),
                        permits,
                        is_follower: false,
                    },
                );
                // One connection a round, so that a flood of them takes little from those that are open.
                yield_now().await;
            }
        });
    }
}

/// Serves the connections that are given to this core.
pub async fn serve_arrivals(shard: Rc<Shard>) {
    let share = |total: Option<usize>, default| {
        total.map_or(default, |total| total.div_ceil(shard.core.cores().len()))
    };
    let queued = shard.core.config.network.queued_max_request_bytes;
    let stalled = shard.core.config.limits.stalled_max_bytes;
    let memory =
        ConnectionMemory::new(share(queued, DEFAULT_POOL_BYTES), share(stalled, DEFAULT_STALLED_BYTES));
    shard.core.spawn_background(spare_memory::give_back(shard.core.runtime.clone(), memory.clone()));
    // Followers have a pool of their own. Otherwise produces that wait for replication could hold all the
    // memory, and keep the followers' fetches from being read.
    let for_followers = ConnectionMemory::new(FOLLOWERS_POOL_BYTES, DEFAULT_STALLED_BYTES);
    loop {
        let new_connection = shard.connections.next().await;
        let memory = if new_connection.is_follower { &for_followers } else { &memory };
        serve(&shard, TaskQueue::Requests, new_connection, memory);
    }
}

/// Serves a controller's listener on this core, in the controller's own task queue.
pub fn serve_controller(
    shard: &Rc<Shard>,
    quotas: &Rc<ConnectionQuotas>,
    index: usize,
    listener: Box<dyn Listener>,
) {
    let server = shard.clone();
    let memory = ConnectionMemory::new(CONTROLLER_POOL_BYTES, CONTROLLER_POOL_BYTES);
    let mut acceptor = quotas.acceptor(index, listener);
    shard.core.runtime.spawn(TaskQueue::Controller, async move {
        loop {
            let (accepted, permits) = acceptor.next().await;
            let new_connection =
                NewConnection { accepted, listener: index, slot: None, permits, is_follower: false };
            serve(&server, TaskQueue::Controller, new_connection, &memory);
            yield_now().await;
        }
    });
}

fn serve(shard: &Rc<Shard>, queue: TaskQueue, new_connection: NewConnection, memory: &ConnectionMemory) {
    let NewConnection { mut accepted, listener: index, mut slot, permits, is_follower } = new_connection;
    debug_assert!(
        slot.as_ref().is_none_or(|slot| slot.core == shard.core.id),
        "a connection is served by the core that counts it"
    );
    let listener = &shard.core.config.listeners[index];
    let client = ClientContext {
        shard: shard.clone(),
        connection: shard.connections.next_id(),
        peer: accepted.peer,
        principal: Default::default(),
        authorization: Default::default(),
        authenticator: Default::default(),
        listener: listener.name.as_str().into(),
        on_controller_listener: listener.is_controller,
        is_follower,
        joined_core: Default::default(),
        affinity: Default::default(),
        unrouted_producer: Default::default(),
        has_queued_request: Default::default(),
        is_peer: Default::default(),
        quota_account: Default::default(),
        announced_offsets: Default::default(),
    };
    let client = Rc::new(client);
    let memory = memory.clone();
    let owner = shard.clone();
    shard.core.runtime.spawn(queue, async move {
        let moved = accepted.detach::<MovedState>();
        let socket = match moved {
            Some(_) => authentication::adopt(&client, accepted),
            None => connection_quotas::admit(&client, index, accepted).await,
        };
        if let Some(socket) = socket
            && let Some((CoreMove { core, is_follower }, accepted)) =
                connection::serve(client, socket, memory, moved).await
        {
            slot.iter_mut().for_each(|slot| slot.move_to(core));
            owner.tell(core, NewConnection { accepted, listener: index, slot, permits, is_follower });
        }
    });
}
