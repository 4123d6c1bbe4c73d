//! Carries Raft's messages to each peer, on a connection and a task of its own. Kafka's `KafkaNetworkChannel`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future;
use tracing::{info, warn};

use super::RaftManager;
use crate::client::{ClientError, Connection};
use crate::config::BrokerConfig;
use crate::quorum::{Member, Origin, Quorum, RaftId, RaftMessage};
use crate::runtime::{Signal, TaskQueue};
use crate::shard::cluster::addresses::ControllerAddress;
use crate::shard::core::Responder;
use crate::wire::messages::raft::{RaftRequest, RaftResponse};
use crate::wire::{ErrorCode, Str};

/// Messages beyond this many for one peer are dropped. Raft sends again what matters.
const MAX_QUEUED: usize = 64;
/// A killed process's listener closes a moment after its connections. Redialling after these delays soon
/// meets the refusal that proves it gone.
const REDIAL_AFTER_MS: [u64; 7] = [0, 5, 10, 20, 40, 80, 160];
/// Added to a request's timeout.
const TIME_PER_MIB: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct RaftChannels(BTreeMap<RaftId, Rc<RaftChannel>>);

struct RaftChannel {
    peer: Member,
    me: Member,
    /// Where the peer has last answered.
    reached_at: RefCell<Option<ControllerAddress>>,
    origin: Cell<Origin>,
    queue: RefCell<Vec<RaftMessage>>,
    is_closed: Cell<bool>,
    changed: Signal,
}

#[derive(Debug, thiserror::Error)]
enum RaftSendError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("{message}")]
    Rejected { code: ErrorCode, message: Str, origin: Origin },
}

impl RaftChannels {
    /// Queues the quorum's outgoing messages, and closes the channels to members that have gone or moved.
    pub fn send(&mut self, quorum: &mut Quorum, raft: &Rc<RaftManager>) {
        for (_, channel) in self.0.extract_if(.., |&id, channel| quorum.member(id) != Some(&channel.peer)) {
            channel.is_closed.set(true);
            channel.changed.raise();
        }
        for (id, message) in quorum.take_messages() {
            let Some(peer) = quorum.member(id) else { continue };
            let channel = self
                .0
                .entry(id)
                .or_insert_with(|| RaftChannel::open(peer.clone(), quorum.me().clone(), raft));
            channel.origin.set(quorum.log().origin());
            if channel.queue.borrow().len() < MAX_QUEUED {
                channel.queue.borrow_mut().push(message);
                channel.changed.raise();
            } else {
                quorum.report_unreachable(id);
            }
        }
    }

    /// Where `peer` has last answered, or else where it is most likely to.
    pub fn address_of(&self, peer: &Member, config: &BrokerConfig) -> Option<ControllerAddress> {
        let reached_at = self.0.get(&peer.raft_id).and_then(|channel| channel.reached_at.borrow().clone());
        reached_at.or_else(|| ControllerAddress::to_search(config, peer).into_iter().next())
    }
}

impl RaftChannel {
    fn open(peer: Member, me: Member, raft: &Rc<RaftManager>) -> Rc<Self> {
        let channel = Rc::new(Self {
            peer,
            me,
            reached_at: RefCell::default(),
            origin: Cell::default(),
            queue: RefCell::default(),
            is_closed: Cell::default(),
            changed: Signal::default(),
        });
        raft.core.runtime.spawn(TaskQueue::Controller, channel.clone().run(raft.clone()));
        channel
    }

    async fn run(self: Rc<Self>, raft: Rc<RaftManager>) {
        let mut connection = None;
        let mut redials = [].iter();
        let mut next_search = raft.core.runtime.now();
        // `Some` while the peer is unreachable, with the error if that is a misconfiguration.
        let mut logged_failure = None;
        loop {
            self.await_work(&raft, &mut connection, redials.next()).await;
            if self.is_closed.get() {
                return;
            }
            match self.deliver(&raft, connection.take(), &mut next_search).await {
                Ok(open) => {
                    connection = Some(open);
                    redials = REDIAL_AFTER_MS.iter();
                    if logged_failure.take().is_some() {
                        info!("reached controller {}", self.peer);
                    }
                }
                Err(failure) => {
                    if failure.proves_absence() {
                        redials = [].iter();
                    }
                    // I/O errors count as one, so that an outage is logged once.
                    let misconfiguration = failure.is_misconfiguration().then(|| failure.to_string());
                    if logged_failure.replace(misconfiguration.clone()) != Some(misconfiguration) {
                        warn!("cannot reach controller {}: {failure}", self.peer);
                    }
                }
            }
        }
    }

    /// Waits for messages to send, or for a closed connection, which is a reason to check that the peer is there.
    async fn await_work(
        &self,
        raft: &RaftManager,
        connection: &mut Option<Connection>,
        redial_ms: Option<&u64>,
    ) {
        let disconnected = async {
            match (&*connection, redial_ms) {
                (Some(open), _) => open.closed().await,
                (None, Some(&pause)) => raft.core.runtime.sleep(Duration::from_millis(pause)).await,
                (None, None) => future::pending().await,
            }
            *connection = None;
        };
        future::or(disconnected, self.changed.wait()).await;
    }

    /// Sends what is queued. If that fails, it looks for the peer elsewhere, once in an election timeout.
    async fn deliver(
        self: &Rc<Self>,
        raft: &Rc<RaftManager>,
        connection: Option<Connection>,
        next_search: &mut Instant,
    ) -> Result<Connection, RaftSendError> {
        let mut others = ControllerAddress::to_search(&raft.core.config, &self.peer);
        let reached_at = self.reached_at.borrow().clone();
        let was_reached = reached_at.is_some();
        let address = reached_at.or_else(|| others.first().cloned());
        let address =
            address.ok_or_else(|| ClientError::from(io::Error::from(ErrorKind::AddrNotAvailable)))?;
        let failure = match self.exchange(raft, &address, connection, self.queue.take()).await {
            Ok(open) => {
                self.reached_at.replace(Some(address));
                return Ok(open);
            }
            Err(failure) => failure,
        };
        others.retain(|other| *other != address && raft.core.runtime.now() >= *next_search);
        // A peer that was never at this address is not shown to be down until the others have failed too.
        self.report(raft, &failure, was_reached || others.is_empty());
        if others.is_empty() {
            return Err(failure);
        }
        let found = self.search(raft, others).await;
        *next_search = raft.core.runtime.now() + raft.core.config.quorum.election_timeout;
        if found.is_none() && !was_reached {
            self.report(raft, &failure, true);
        }
        let (found, open) = found.ok_or(failure)?;
        info!(
            "controller {} answers at {}, and not at {}",
            self.peer.node_id, found.endpoint, address.endpoint
        );
        self.reached_at.replace(Some(found));
        // Wakes the driver, which tells the cores the active controller's new address.
        raft.inbox.push(|_| {});
        Ok(open)
    }

    /// The first of `addresses` at which the peer answers. All are asked at once, so it takes one timeout.
    async fn search(
        self: &Rc<Self>,
        raft: &Rc<RaftManager>,
        addresses: Vec<ControllerAddress>,
    ) -> Option<(ControllerAddress, Connection)> {
        let ask = |address: ControllerAddress| {
            let (responder, answer) = Responder::new();
            let channel = self.clone();
            let runtime = &raft.core.runtime;
            let raft = raft.clone();
            runtime.spawn(TaskQueue::Controller, async move {
                let answered = channel.exchange(&raft, &address, None, Vec::new()).await;
                responder.send(answered.ok().map(|open| (address, open)));
            });
            answer
        };
        for answer in addresses.into_iter().map(ask).collect::<Vec<_>>() {
            if let Ok(found @ Some(_)) = answer.await {
                return found;
            }
        }
        None
    }

    async fn exchange(
        &self,
        raft: &RaftManager,
        address: &ControllerAddress,
        connection: Option<Connection>,
        messages: Vec<RaftMessage>,
    ) -> Result<Connection, RaftSendError> {
        let request = RaftRequest {
            cluster_id: raft.peers.cluster_id(),
            origin: self.origin.get(),
            sender: self.me.clone(),
            receiver: self.peer.raft_id,
            messages,
        };
        let mut connection = match connection {
            Some(open) => open,
            None => raft.peers.dial_address(address, Some(self.peer.node_id)).await?,
        };
        let timeout =
            raft.core.config.quorum.request_timeout + TIME_PER_MIB * (payload_len(&request) >> 20) as u32;
        let answer =
            raft.core.runtime.before(raft.core.runtime.now() + timeout, connection.call(&request)).await;
        raft.core.metrics.quorum.borrow_mut().record_exchange(connection.last_sizes());
        let RaftResponse { error_code: code, error_message, origin } =
            answer.unwrap_or_else(|| Err(io::Error::from(ErrorKind::TimedOut).into()))?;
        if code != ErrorCode::None {
            return Err(RaftSendError::Rejected { code, message: error_message.unwrap_or_default(), origin });
        }
        Ok(connection)
    }

    /// Tells Raft of a failure. A peer that is proved to be down need not be waited for until its timeout.
    fn report(&self, raft: &RaftManager, failure: &RaftSendError, is_its_address: bool) {
        // A peer that has moved has another channel by now.
        let is_gone = failure.proves_absence() && is_its_address && !self.is_closed.get();
        let peer = self.peer.raft_id;
        let origin =
            if let RaftSendError::Rejected { origin, .. } = failure { *origin } else { Origin::default() };
        raft.inbox.push(move |driver| {
            driver.retire_if_recovered(origin);
            driver.quorum().report_unreachable(peer);
            if is_gone {
                driver.quorum().report_down(peer);
            }
        });
    }
}

impl RaftSendError {
    /// Whether it proves that the peer is not at this address. A timeout or a reset proves nothing.
    fn proves_absence(&self) -> bool {
        match self {
            Self::Client(ClientError::Io(error)) => error.kind() == ErrorKind::ConnectionRefused,
            Self::Client(error) => {
                matches!(error, ClientError::OtherCluster { .. } | ClientError::OtherNode { .. })
            }
            Self::Rejected { code, .. } => *code != ErrorCode::InvalidRequest,
        }
    }

    fn is_misconfiguration(&self) -> bool {
        !matches!(self, Self::Client(ClientError::Io(_)))
    }
}

fn payload_len(request: &RaftRequest) -> usize {
    let snapshots = request.messages.iter().flat_map(|message| &message.snapshot);
    let entries = request.messages.iter().flat_map(|message| &message.entries);
    snapshots.map(|snapshot| snapshot.image.len()).chain(entries.map(|entry| entry.records.len())).sum()
}
