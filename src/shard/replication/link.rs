//! One connection and one fetch session, from this core to one core of one leader.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::poll_fn;
use tracing::{debug, info, warn};

use crate::client::{ClientError, Connection, join_all};
use crate::metadata::{BrokerId, PartitionId};
use crate::partition::FetchPosition;
use crate::runtime::Signal;
use crate::session::FetchSessionHandler;
use crate::shard::Shard;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchResponse, ReplicaState};
use crate::wire::messages::join_core::JoinCoreRequest;

/// A leader that stays out of reach for this many attempts, about a second, is worth a line in the log.
const QUIET_FAILURES: u32 = 9;
/// How long a fetch waits for the writes of the response before it.
const WRITE_WAIT: Duration = Duration::from_millis(5);
/// Room in a response for all that is not records, and for a batch that grew when it was recompressed.
const RESPONSE_MARGIN: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub leader: BrokerId,
    pub core: i32,
}

pub struct Link {
    pub address: Address,
    pub session: RefCell<FetchSessionHandler>,
    /// How many followers are on it, paused or not. Once there are none, none joins again.
    followers: Cell<usize>,
    changed: Signal,
    /// How many attempts have failed since the last response.
    failures: Cell<u32>,
    /// The writes that the last response has left to helper threads.
    pub writes: RefCell<Vec<oneshot::Receiver<()>>>,
}

impl Link {
    pub fn want(&self, partition: PartitionId, wanted: Option<FetchPosition>) {
        self.session.borrow_mut().set_position(partition, wanted);
        if wanted.is_some() {
            self.changed.raise();
        }
    }

    fn is_retired(&self) -> bool {
        self.followers.get() == 0
    }
}

impl Shard {
    pub(super) fn join_link(self: &Rc<Self>, address: Address) -> Rc<Link> {
        let mut links = self.replication.links.borrow_mut();
        let link = links.entry(address).or_insert_with(|| {
            let (session, followers, changed, failures, writes) = Default::default();
            let link = Rc::new(Link { address, session, followers, changed, failures, writes });
            self.spawn(self.clone().run_link(link.clone()));
            link
        });
        link.followers.update(|count| count + 1);
        link.clone()
    }

    pub(super) fn leave_link(&self, link: &Link, partition: PartitionId) {
        link.want(partition, None);
        link.followers.update(|count| count - 1);
        if link.is_retired() {
            self.replication.links.borrow_mut().remove(&link.address);
            link.changed.raise();
        }
    }

    async fn run_link(self: Rc<Self>, link: Rc<Link>) {
        let leader = link.address.leader;
        while !link.is_retired()
            && let Err(error) = self.keep_fetching(&link).await
        {
            link.session.borrow_mut().handle_error();
            let failures = link.failures.replace(link.failures.get().saturating_add(1));
            if failures == QUIET_FAILURES {
                warn!(leader, "cannot fetch from the leader, and will keep trying: {error}");
            } else {
                debug!(leader, "cannot fetch from the leader: {error}");
            }
            self.runtime.before(self.runtime.now() + self.backoff(failures), link.changed.wait()).await;
        }
    }

    /// Ends well only when the link has been retired.
    async fn keep_fetching(self: &Rc<Self>, link: &Rc<Link>) -> Result<(), ClientError> {
        let mut connection = self.dial_broker(link.address.leader).await?;
        let largest =
            self.config.network.socket_request_max_bytes.max(self.config.fetcher.response_max_bytes as usize);
        connection.allow_responses_of(largest + RESPONSE_MARGIN);
        self.in_time(connection.call(&JoinCoreRequest { core: link.address.core })).await?;
        while !link.is_retired() {
            if link.session.borrow().is_empty() {
                link.changed.wait().await;
                continue;
            }
            let response = self.in_time(self.fetch_once(link, &mut connection)).await?;
            if is_denied(&response) {
                // The greeting on the next connection tells what to grant.
                return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
            }
            link.session
                .borrow_mut()
                .handle_response(&response)
                .map_err(|code| io::Error::other(format!("it answered {code}")))?;
            if link.failures.take() > QUIET_FAILURES {
                info!(leader = link.address.leader, "fetching from the leader again");
            }
            // A leader of an older release does not tell the time, and is taken to agree.
            let unix_ms = if response.unix_ms < 0 { self.runtime.unix_ms() } else { response.unix_ms };
            self.hear_time(link.address.leader, unix_ms);
            self.take_in(link, response).await;
            let writes = link.writes.take();
            if !writes.is_empty() {
                self.runtime
                    .before(
                        self.runtime.now() + WRITE_WAIT,
                        join_all(writes.into_iter().map(IntoFuture::into_future)),
                    )
                    .await;
            }
        }
        let closing = link.session.borrow().closing_request();
        if let Some(request) = closing {
            self.in_time(connection.call(&request)).await?;
        }
        Ok(())
    }

    /// If the session changes meanwhile, a request is sent behind the fetch, which ends the leader's wait.
    async fn fetch_once(
        &self,
        link: &Link,
        connection: &mut Connection,
    ) -> Result<FetchResponse, ClientError> {
        connection.reauthenticate_if_due().await?;
        let (fetch, mut nudge) = (connection.send(&self.next_request(link))?, None);
        let response = poll_fn(|cx| {
            if let Poll::Ready(response) = connection.poll_receive(cx, &fetch) {
                return Poll::Ready(response);
            }
            while nudge.is_none() && link.changed.poll_wait(cx).is_ready() {
                if link.is_retired() || link.session.borrow().has_unsent_positions() {
                    nudge = Some(connection.send(&JoinCoreRequest { core: link.address.core })?);
                    return connection.poll_receive(cx, &fetch);
                }
            }
            Poll::Pending
        })
        .await?;
        if let Some(nudge) = nudge {
            connection.receive(nudge).await?;
        }
        Ok(response)
    }

    fn next_request(&self, link: &Link) -> FetchRequest {
        let (config, replica_id) = (&self.config.fetcher, self.config.node_id);
        FetchRequest {
            replica_state: ReplicaState { replica_id, replica_epoch: self.broker_epoch().unwrap_or(-1) },
            unix_ms: self.runtime.unix_ms(),
            max_wait_ms: config.wait_max_ms,
            min_bytes: config.min_bytes,
            max_bytes: config.response_max_bytes,
            ..link.session.borrow_mut().build_request(config.partition_max_bytes)
        }
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, ClientError>>) -> Result<T, ClientError> {
        let answer = self.runtime.before(self.runtime.now() + self.config.fetcher.timeout, call).await;
        answer.unwrap_or_else(|| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
    }
}

/// A follower is denied all its partitions or none.
fn is_denied(response: &FetchResponse) -> bool {
    let first = response.responses.first().and_then(|topic| topic.partitions.first());
    first.is_some_and(|partition| partition.error_code == ErrorCode::TopicAuthorizationFailed)
}
