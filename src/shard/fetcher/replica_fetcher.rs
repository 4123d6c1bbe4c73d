//! One connection and one fetch session, from this core to one leader. There the connection follows its partitions,
//! like any other.
//!
//! Kafka's `ReplicaFetcherThread` (KIP-227).

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::poll_fn;
use tracing::{debug, info, warn};

use super::ReplicaFetcherManager;
use crate::client::{ClientError, Connection, join_all};
use crate::metadata::{BrokerId, PartitionId};
use crate::partition::FetchPosition;
use crate::runtime::Signal;
use crate::session::FetchSessionHandler;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchResponse, ReplicaState};
use crate::wire::messages::join_core::JoinCoreRequest;

/// A leader that stays out of reach for this many attempts, about a second, is worth a line in the log.
const QUIET_FAILURES: u32 = 9;
/// How long a fetch waits for the writes of the response before it.
const WRITE_WAIT: Duration = Duration::from_millis(5);
/// Room in a response for all that is not records, and for a batch that grew when it was recompressed.
const RESPONSE_MARGIN: usize = 256 << 20;

pub(super) struct ReplicaFetcher {
    pub leader: BrokerId,
    pub session: RefCell<FetchSessionHandler>,
    /// How many followers are on it, paused or not. Once there are none, none joins again.
    followers: Cell<usize>,
    changed: Signal,
    /// How many attempts have failed since the last response.
    failures: Cell<u32>,
    /// The writes and syncs that the last response has left under way.
    pub writes: RefCell<Vec<oneshot::Receiver<()>>>,
}

impl ReplicaFetcher {
    fn new(leader: BrokerId) -> Self {
        Self {
            leader,
            session: RefCell::default(),
            followers: Cell::default(),
            changed: Signal::default(),
            failures: Cell::default(),
            writes: RefCell::default(),
        }
    }

    /// Sets where the next fetch reads a partition from. `None` takes it out of the session.
    pub fn set_position(&self, partition: PartitionId, position: Option<FetchPosition>) {
        self.session.borrow_mut().set_position(partition, position);
        if position.is_some() {
            self.changed.raise();
        }
    }

    /// A write may be followed by a sync, which is waited for too.
    async fn await_writes(&self) {
        while !self.writes.borrow().is_empty() {
            join_all(self.writes.take().into_iter().map(IntoFuture::into_future)).await;
        }
    }

    fn is_retired(&self) -> bool {
        self.followers.get() == 0
    }
}

impl ReplicaFetcherManager {
    pub(super) fn join_fetcher(self: &Rc<Self>, leader: BrokerId) -> Rc<ReplicaFetcher> {
        let mut fetchers = self.fetchers.borrow_mut();
        let fetcher = fetchers.entry(leader).or_insert_with(|| {
            let fetcher = Rc::new(ReplicaFetcher::new(leader));
            self.core.spawn(self.clone().run_fetcher(fetcher.clone()));
            fetcher
        });
        fetcher.followers.update(|count| count + 1);
        fetcher.clone()
    }

    pub(super) fn leave_fetcher(&self, fetcher: &ReplicaFetcher, partition: PartitionId) {
        debug_assert!(!fetcher.is_retired(), "only a follower that has joined a fetcher leaves it");
        fetcher.set_position(partition, None);
        fetcher.followers.update(|count| count - 1);
        if fetcher.is_retired() {
            self.fetchers.borrow_mut().remove(&fetcher.leader);
            fetcher.changed.raise();
        }
    }

    async fn run_fetcher(self: Rc<Self>, fetcher: Rc<ReplicaFetcher>) {
        let leader = fetcher.leader;
        while !fetcher.is_retired()
            && let Err(error) = self.connect_and_fetch(&fetcher).await
        {
            fetcher.session.borrow_mut().handle_error();
            let failures = fetcher.failures.replace(fetcher.failures.get().saturating_add(1));
            if failures == QUIET_FAILURES {
                warn!(leader, "cannot fetch from the leader, and will keep trying: {error}");
            } else {
                debug!(leader, "cannot fetch from the leader: {error}");
            }
            let retry_at = self.core.runtime.now() + self.backoff(failures);
            self.core.runtime.before(retry_at, fetcher.changed.wait()).await;
        }
    }

    /// Fetches over one connection. Returns `Ok` only once the fetcher has no followers left.
    async fn connect_and_fetch(self: &Rc<Self>, fetcher: &Rc<ReplicaFetcher>) -> Result<(), ClientError> {
        let mut connection = self.cluster.peers.dial_broker(fetcher.leader).await?;
        let config = &self.core.config;
        let largest = config.network.socket_request_max_bytes.max(config.fetcher.response_max_bytes as usize);
        connection.allow_responses_of(largest + RESPONSE_MARGIN);
        self.with_timeout(connection.call(&self.join_request())).await?;
        while !fetcher.is_retired() {
            if fetcher.session.borrow().is_empty() {
                fetcher.changed.wait().await;
                continue;
            }
            let response = self.with_timeout(self.fetch_once(fetcher, &mut connection)).await?;
            if is_denied(&response) {
                // The next connection's handshake fails too, and logs which ACL is missing.
                return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
            }
            let handled = fetcher.session.borrow_mut().handle_response(&response);
            handled.map_err(|code| io::Error::other(format!("it answered {code}")))?;
            if fetcher.failures.take() > QUIET_FAILURES {
                info!(leader = fetcher.leader, "fetching from the leader again");
            }
            // A leader that does not send its time is taken to agree with this broker's clock.
            let unix_ms = if response.unix_ms < 0 { self.core.runtime.unix_ms() } else { response.unix_ms };
            self.cluster.clock.record_broker_time(fetcher.leader, unix_ms);
            self.process_response(fetcher, response).await;
            if !fetcher.writes.borrow().is_empty() {
                self.core.runtime.before(self.core.runtime.now() + WRITE_WAIT, fetcher.await_writes()).await;
            }
        }
        let closing = fetcher.session.borrow().closing_request();
        if let Some(request) = closing {
            self.with_timeout(connection.call(&request)).await?;
        }
        Ok(())
    }

    /// If the session changes meanwhile, a request is sent behind the fetch, which ends the leader's wait.
    async fn fetch_once(
        &self,
        fetcher: &ReplicaFetcher,
        connection: &mut Connection,
    ) -> Result<FetchResponse, ClientError> {
        connection.reauthenticate_if_due().await?;
        let fetch = connection.send(&self.next_request(fetcher))?;
        let mut interrupt = None;
        let response = poll_fn(|cx| {
            if let Poll::Ready(response) = connection.poll_receive(cx, &fetch) {
                return Poll::Ready(response);
            }
            while interrupt.is_none() && fetcher.changed.poll_wait(cx).is_ready() {
                if fetcher.is_retired() || fetcher.session.borrow().has_unsent_positions() {
                    interrupt = Some(connection.send(&self.join_request())?);
                    return connection.poll_receive(cx, &fetch);
                }
            }
            Poll::Pending
        })
        .await?;
        if let Some(interrupt) = interrupt {
            connection.receive(interrupt).await?;
        }
        Ok(response)
    }

    /// Brokers with equal numbers of cores tend to place a partition alike, so this core's number is the best guess.
    fn join_request(&self) -> JoinCoreRequest {
        JoinCoreRequest { core: self.core.id.0 as i32 }
    }

    fn next_request(&self, fetcher: &ReplicaFetcher) -> FetchRequest {
        let config = &self.core.config.fetcher;
        let replica_id = self.core.config.node_id;
        FetchRequest {
            replica_state: ReplicaState { replica_id, replica_epoch: self.core.broker_epoch().unwrap_or(-1) },
            unix_ms: self.core.runtime.unix_ms(),
            max_wait_ms: config.wait_max_ms,
            min_bytes: config.min_bytes,
            max_bytes: config.response_max_bytes,
            ..fetcher.session.borrow_mut().build_request(config.partition_max_bytes)
        }
    }

    async fn with_timeout<T>(
        &self,
        call: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, ClientError> {
        let deadline = self.core.runtime.now() + self.core.config.fetcher.timeout;
        let response = self.core.runtime.before(deadline, call).await;
        response.unwrap_or_else(|| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
    }
}

/// A follower is denied all its partitions or none.
fn is_denied(response: &FetchResponse) -> bool {
    let first = response.responses.first().and_then(|topic| topic.partitions.first());
    first.is_some_and(|partition| partition.error_code == ErrorCode::TopicAuthorizationFailed)
}
