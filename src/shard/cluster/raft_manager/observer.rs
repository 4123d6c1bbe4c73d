//! Follows the metadata log from outside the quorum, by long poll. This is an observer in KIP-595's sense.
//!
//! A broker does this all the time. A controller does it while Raft gives it no leader: before it is a
//! member, after it has been removed, or when its disk has failed.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use tracing::{error, warn};

use super::RaftManager;
use super::start::QuorumStartError;
use crate::client::{ClientError, Connection};
use crate::config::Endpoint;
use crate::controller;
use crate::metadata::{Image, RecordError};
use crate::quorum::{ChunkMismatch, Member, Origin, SnapshotChunks};
use crate::runtime::Work;
use crate::shard::cluster::addresses::ControllerAddress;
use crate::shard::cluster::quorum_view::KnownControllers;
use crate::shard::core::Responder;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch_metadata::{FetchMetadataRequest, FetchMetadataResponse};

/// The backoff grows by this with each failure.
const BACKOFF_STEP: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_millis(250);
/// An ordinary election causes fewer failures than this.
const FAILURES_BEFORE_WARNING: u32 = 50;
/// A large entry may need more than a request's timeout, which is doubled up to this many times.
const MAX_DOUBLINGS: u32 = 5;
const SNAPSHOT_CHUNK_BYTES: u32 = 1 << 20;

pub(super) struct Observer {
    raft: Rc<RaftManager>,
    me: Member,
    /// Ends the node's start, if that is still waiting for a first image.
    fail_start: Option<Responder<QuorumStartError>>,
    /// Counts the addresses that have been tried, to take them in turn.
    turn: usize,
    /// Since a fetch last succeeded.
    failures: u32,
    timeouts: u32,
    /// The term in which it last left the active controller for a preferred listener. That may be unreachable, so it
    /// is tried once a term.
    redirected_in: Option<u64>,
    /// The errors that have been logged since a fetch last succeeded.
    logged: BTreeSet<String>,
}

/// Why a controller is no longer followed.
#[derive(Debug, thiserror::Error)]
enum ObserverError {
    #[error("it is not the active controller")]
    Inactive { leader: Option<ControllerAddress> },
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(
        "its metadata log is not the one that this node has followed, as its quorum was recovered or \
         founded anew; restart this node, and if it is a controller, remove its metadata log first"
    )]
    OtherOrigin,
    #[error("its entries do not follow on from this node's image")]
    Gap,
    #[error(transparent)]
    ChunkMismatch(#[from] ChunkMismatch),
    #[error(transparent)]
    Replay(#[from] RecordError),
}

impl Observer {
    pub fn new(raft: Rc<RaftManager>, me: Member, fail_start: Responder<QuorumStartError>) -> Self {
        Self {
            raft,
            me,
            fail_start: Some(fail_start),
            turn: 0,
            failures: 0,
            timeouts: 0,
            redirected_in: None,
            logged: BTreeSet::new(),
        }
    }

    pub async fn run(mut self) {
        let raft = self.raft.clone();
        loop {
            raft.await_leaderless(true).await;
            self.failures = 0;
            future::or(raft.await_leaderless(false), self.follow_active()).await;
        }
    }

    /// Goes from one controller to the next, and stays with the active one for as long as it is.
    async fn follow_active(&mut self) {
        let mut hint = None;
        loop {
            // One stale hint could lead to the next for ever, and keep the configured addresses from their turn.
            let is_hinted = hint.is_some();
            if let Some(address) = hint.take().or_else(|| self.next_address()) {
                let Err(error) = self.follow(&address).await;
                let loader = &self.raft.loader;
                loader.offer_controllers(KnownControllers {
                    active: None,
                    active_address: None,
                    ..KnownControllers::clone(&loader.controllers())
                });
                self.log_once(&address.endpoint, &error);
                match error {
                    ObserverError::Inactive { leader } => hint = leader.filter(|_| !is_hinted),
                    ObserverError::Replay(cause) => {
                        if let Some(fail_start) = self.fail_start.take() {
                            fail_start.send(QuorumStartError::Replay { endpoint: address.endpoint, cause });
                        }
                    }
                    _ => {}
                }
            }
            self.failures = self.failures.saturating_add(1);
            self.raft.core.runtime.sleep(MAX_BACKOFF.min(BACKOFF_STEP * self.failures)).await;
        }
    }

    /// The voters and the configured addresses, in turn.
    fn next_address(&mut self) -> Option<ControllerAddress> {
        let mut addresses =
            ControllerAddress::all(&self.raft.core.config, &self.raft.loader.controllers().voters);
        addresses.retain(|address| self.me.listeners().all(|(_, own)| own != address.endpoint));
        self.turn += 1;
        addresses.get(self.turn.checked_rem(addresses.len())?).cloned()
    }

    async fn follow(&mut self, address: &ControllerAddress) -> Result<Infallible, ObserverError> {
        let raft = self.raft.clone();
        let loader = &raft.loader;
        let mut connection = raft.peers.dial_address(address, None).await?;
        let mut chunks = SnapshotChunks::default();
        // The first fetch does not wait, so that the active controller is known at once.
        let mut wait = Duration::ZERO;
        loop {
            let (image, origin) = loader.image();
            let response = self.fetch(&mut connection, image.index(), origin, &chunks, wait).await?;
            let theirs = response.origin;
            if !theirs.agrees_with(origin) {
                raft.with_driver(move |driver| driver.retire_if_recovered(theirs)).await;
                return Err(ObserverError::OtherOrigin);
            }
            // This address is known to work, which the advertised one is not.
            let working = ControllerAddress::new(&raft.core.config, &address.endpoint, &response.voters);
            let leader = response.voters.iter().find(|voter| voter.node_id == response.leader_id);
            let preferred = leader
                .and_then(|leader| ControllerAddress::of_voter(&raft.core.config, leader).into_iter().next());
            let has_better_listener =
                preferred.as_ref().is_some_and(|preferred| preferred.listener < working.listener);
            if response.error_code != ErrorCode::None
                || has_better_listener && self.redirected_in.replace(response.term) != Some(response.term)
            {
                return Err(ObserverError::Inactive { leader: preferred });
            }
            let controllers = KnownControllers {
                active: Some(response.leader_id),
                term: response.term,
                voters: response.voters.clone(),
                active_address: Some(working),
                is_active_here: false,
            };
            let Some(response) = chunks.take(response)? else { continue };
            loader.offer_image(&self.replay(image, response).await?, theirs);
            loader.offer_controllers(controllers);
            wait = raft.core.config.quorum.fetch_timeout / 4;
            self.failures = 0;
            self.timeouts = 0;
            self.logged.clear();
        }
    }

    async fn fetch(
        &mut self,
        connection: &mut Connection,
        index: u64,
        origin: Origin,
        chunks: &SnapshotChunks,
        wait: Duration,
    ) -> Result<FetchMetadataResponse, ClientError> {
        let runtime = &self.raft.core.runtime;
        let config = &self.raft.core.config.quorum;
        let status = self.raft.with_driver(|driver| (driver.quorum().is_retired(), driver.has_served)).await;
        let (is_retired, has_served) = status.unwrap_or_default();
        let (snapshot_index, snapshot_position) = chunks.position();
        let request = FetchMetadataRequest {
            cluster_id: self.raft.peers.cluster_id(),
            observer: Member { raft_id: if is_retired { 0 } else { self.me.raft_id }, ..self.me.clone() },
            wants_to_vote: config.auto_join && !has_served,
            origin,
            index,
            max_wait_ms: wait.as_millis().try_into().unwrap_or(i32::MAX),
            max_piece_bytes: SNAPSHOT_CHUNK_BYTES,
            snapshot_index,
            snapshot_position,
        };
        let deadline = runtime.now() + wait + config.request_timeout * (1 << self.timeouts);
        let answer = runtime.before(deadline, connection.call(&request)).await;
        self.raft.core.metrics.quorum.borrow_mut().record_exchange(connection.last_sizes());
        answer.unwrap_or_else(|| {
            self.timeouts = MAX_DOUBLINGS.min(self.timeouts + 1);
            Err(io::Error::from(ErrorKind::TimedOut).into())
        })
    }

    async fn replay(
        &self,
        image: Arc<Image>,
        response: FetchMetadataResponse,
    ) -> Result<Image, ObserverError> {
        let FetchMetadataResponse { snapshot, entries, .. } = response;
        let start = snapshot.as_ref().map_or(image.index(), |snapshot| snapshot.index);
        if !entries.iter().zip(1..).all(|(entry, step)| entry.index.checked_sub(start) == Some(step)) {
            return Err(ObserverError::Gap);
        }
        let has_snapshot = snapshot.is_some();
        let replay = move || controller::replay(&image, snapshot.as_ref(), &entries);
        Ok(if has_snapshot {
            self.raft.core.runtime.offload(Work::Metadata, replay).await
        } else {
            replay()
        }?)
    }

    /// Logs a lasting error once, and a transient one only if it goes on for long.
    fn log_once(&mut self, address: &Endpoint, error: &ObserverError) {
        match error {
            ObserverError::Inactive { .. }
            | ObserverError::Client(ClientError::Io(_) | ClientError::Denied(_)) => {
                if self.failures == FAILURES_BEFORE_WARNING {
                    warn!("no active controller can be found; the last that was tried is {address}: {error}");
                }
            }
            // A controller knows no users until it has read its log.
            ObserverError::Client(ClientError::AuthenticationFailed(_))
                if self.failures < FAILURES_BEFORE_WARNING => {}
            _ => {
                let message = format!("cannot follow the controller at {address}: {error}");
                if self.logged.insert(message.clone()) {
                    error!("{message}");
                }
            }
        }
    }
}
