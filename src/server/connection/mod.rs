//! The loop that serves one connection: it reads requests, runs them and writes their replies in order. The
//! counterpart of Kafka's `Processor` and `KafkaChannel`, except that requests run on the same thread.

mod moving;
mod waiting;

use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures_lite::future::{poll_fn, yield_now};

pub use self::moving::{CoreMove, MovedState};

use super::frame_reader::{FrameReader, RequestFrame};
use super::memory_pool::ConnectionMemory;
use super::pipeline::{FinishedRequest, NewRequest, RequestPipeline};
use super::quota_charge::QuotaCharge;
use super::stalled::StalledConnection;
use super::timer::DeadlineTimer;
use crate::api::{self, ClientContext, CloseReason, Concurrency};
use crate::metrics::FOLLOWER_FETCH;
use crate::quorum::MAX_LOG_BYTES;
use crate::runtime::{Accepted, Socket};
use crate::wire::{ApiKey, DecodeError, Encoder, FrameTooLarge};

/// Replies are written once there are this many bytes of them, even if more requests are ready.
const WRITE_AT: usize = 64 << 10;

/// Why the loop stopped serving a connection.
#[derive(Debug, thiserror::Error)]
enum LoopExit {
    #[error("the client closed it")]
    ClosedByClient,
    #[error("it has moved to another core")]
    Moved(CoreMove),
    #[error("it failed to log in again")]
    ReauthenticationFailed,
    #[error("it was idle for longer than connections.max.idle.ms")]
    Idle,
    #[error("the first core is stuck, so this one does not know who leads")]
    FirstCoreStuck,
    #[error("its producer has not sent the offsets that it announced, and may be stuck")]
    OffsetsOverdue,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a large request came too slowly while others waited for its memory")]
    TooSlow,
    #[error("it had waited longest for its client when millrace.stalled.max.bytes ran out")]
    Evicted,
    #[error("a request's size is negative or above socket.request.max.bytes: {0}")]
    Size(DecodeError),
    #[error(transparent)]
    Request(#[from] CloseReason),
    #[error(transparent)]
    Reply(#[from] FrameTooLarge),
}

/// Serves a connection until it ends. Returns it if it is to continue on another core.
pub async fn serve(
    client: Rc<ClientContext>,
    socket: Box<dyn Socket>,
    memory: ConnectionMemory,
    moved: Option<Box<MovedState>>,
) -> Option<(CoreMove, Accepted)> {
    let shard = client.shard.clone();
    let mut connection = ServerConnection {
        reader: FrameReader::new(shard.core.config.network.socket_request_max_bytes, memory.pool),
        pipeline: RequestPipeline::default(),
        replies: Encoder::default(),
        socket,
        client,
        last_active: shard.core.runtime.now(),
        muted_until: None,
        has_inherited_throttle: false,
        timer: DeadlineTimer::new(shard.core.runtime.clone()),
        stall: StalledConnection::new(memory.stalled),
        exit: None,
        drops_replies: false,
        has_produced: false,
    };
    moved.into_iter().for_each(|state| connection.arrive(*state));
    shard.core.metrics.count_connection(&connection.client.listener, 1);
    let Err(exit) = connection.run().await;
    shard.core.metrics.count_connection(&connection.client.listener, -1);
    let was_stalled = matches!(exit, LoopExit::TooSlow | LoopExit::Evicted);
    shard.core.metrics.counts.stalled_connections_closed.add(was_stalled.into());
    connection.client.release(matches!(exit, LoopExit::ClosedByClient));
    let peer = connection.client.peer;
    match exit {
        LoopExit::Moved(next) => return Some((next, connection.depart())),
        LoopExit::ClosedByClient
        | LoopExit::ReauthenticationFailed
        | LoopExit::Idle
        | LoopExit::FirstCoreStuck
        | LoopExit::Io(_)
        | LoopExit::Request(CloseReason::Stopped(_)) => {
            tracing::debug!(%peer, "a connection ended: {exit}");
        }
        LoopExit::OffsetsOverdue => tracing::info!(%peer, "closed a connection: {exit}"),
        _ => {
            let principal = connection.client.principal.borrow();
            tracing::warn!(%peer, ?principal, "closed a connection: {exit}");
        }
    }
    None
}

struct ServerConnection {
    client: Rc<ClientContext>,
    socket: Box<dyn Socket>,
    reader: FrameReader,
    pipeline: RequestPipeline,
    replies: Encoder,
    last_active: Instant,
    /// While a quota throttles the connection, when the next request may start (KIP-219).
    muted_until: Option<Instant>,
    /// Whether the throttle that this producer earned on other connections has been applied to this one.
    has_inherited_throttle: bool,
    timer: DeadlineTimer,
    stall: StalledConnection,
    /// Set once no more requests are accepted. Those already running still get their replies.
    exit: Option<LoopExit>,
    /// Set once a delayed request has been cancelled. Its reply is missing, so any later reply would be out
    /// of order.
    drops_replies: bool,
    /// Whether the last request to finish, since replies were last written, was a produce.
    has_produced: bool,
}

impl ServerConnection {
    async fn run(&mut self) -> Result<std::convert::Infallible, LoopExit> {
        loop {
            poll_fn(|cx| self.poll_requests(cx)).await?;
            // A lone reader that the records have woken goes first, which takes a send out of their latency.
            if std::mem::take(&mut self.has_produced) && self.client.shard.core.runtime.ready_requests() == 1
            {
                yield_now().await;
            }
            self.write_replies().await?;
            if self.should_yield() {
                yield_now().await;
            }
        }
    }

    /// `last_active` advances with each read and each finished request, so this needs no clock of its own.
    fn should_yield(&self) -> bool {
        self.client.shard.core.runtime.should_yield_at(self.last_active)
    }

    /// Reads and runs requests, until there are replies to write and nothing to add to them at once.
    fn poll_requests(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), LoopExit>> {
        while self.replies.len() < WRITE_AT && !self.should_yield() {
            if let Poll::Ready(finished) = self.pipeline.poll_next(cx) {
                self.finish(finished);
            } else if self.exit.is_some() || self.begins_move() {
                return self.poll_wait(cx);
            } else {
                match self.poll_intake(cx) {
                    Poll::Ready(taken) => self.exit = taken.err(),
                    Poll::Pending => return self.poll_wait(cx),
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Starts the requests that have arrived, or else reads more.
    fn poll_intake(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), LoopExit>> {
        let mut has_started = false;
        while let Some(frame) = self.reader.peek().map_err(LoopExit::Size)? {
            let concurrency = Concurrency::of(frame);
            let len = frame.len();
            if !self.pipeline.admits(concurrency) {
                let ends_wait = self.client.is_follower && !self.client.has_queued_request.replace(true);
                return if has_started || ends_wait { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            if self.is_held_back(cx) {
                return if has_started { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            if self.client.shard.watchdog.is_cut_off() {
                return Poll::Ready(Err(LoopExit::FirstCoreStuck));
            }
            self.start(cx, concurrency, len)?;
            has_started = true;
        }
        if has_started {
            return Poll::Ready(Ok(()));
        }
        // Read on only if the next request could start, since reading takes memory. A follower's connection
        // always reads, because its next request ends the wait of its running fetch.
        if (!self.pipeline.admits(Concurrency::Pipelined) && !self.client.is_follower)
            || self.is_held_back(cx)
        {
            return Poll::Pending;
        }
        let count = ready!(self.reader.poll_fill(cx, &*self.socket, self.last_active))?;
        self.last_active = self.client.shard.core.runtime.now();
        self.client.shard.core.metrics.counts.bytes_received.add(count);
        Poll::Ready(if count == 0 { Err(LoopExit::ClosedByClient) } else { Ok(()) })
    }

    fn start(
        &mut self,
        cx: &mut Context<'_>,
        concurrency: Concurrency,
        len: usize,
    ) -> Result<(), CloseReason> {
        debug_assert!(self.exit.is_none(), "no request starts on a connection that is ending");
        self.client.has_queued_request.set(false);
        self.stall.end();
        let RequestFrame { bytes, reservation } = self.reader.take(len);
        let began = self.client.shard.core.quotas.is_enforced().then(|| self.timer.now());
        let started = api::start(&self.client, bytes)?;
        let charge = began.map(|began| Box::new(QuotaCharge::new(&self.client, &started.header, len, began)));
        if let Some((began, charge)) = began.zip(charge.as_ref()) {
            self.mute(began, charge.delay_for_bytes);
        }
        let memory = self.reader.pool().track(reservation, len, started.decoded_bytes);
        self.pipeline
            .push(cx, NewRequest { started, concurrency, memory, charge, received: self.last_active });
        Ok(())
    }

    fn finish(&mut self, FinishedRequest { header, received, charge, mut outcome }: FinishedRequest) {
        let shard = &self.client.shard;
        self.last_active = shard.core.runtime.now();
        if self.client.on_controller_listener && self.client.is_peer.get() {
            // Raft's entries and snapshots travel whole, and the quorum halts without them.
            self.reader.allow_frames_of(MAX_LOG_BYTES);
        }
        self.has_produced = header.api_key == ApiKey::Produce;
        let is_replication = header.api_key == ApiKey::Fetch && self.client.is_peer.get();
        let name = if is_replication { FOLLOWER_FETCH } else { header.api_key.name() };
        shard.core.metrics.record_request(name, self.last_active - received);
        if let (Some(charge), Ok(reply)) = (&charge, &mut outcome) {
            self.mute(self.last_active, charge.throttle(reply.as_mut(), self.last_active));
        }
        let written = outcome.map_err(LoopExit::from).and_then(|reply| {
            let Some(reply) = reply.filter(|_| !self.drops_replies) else { return Ok(()) };
            Ok(QuotaCharge::measure(charge.as_deref(), || reply.write_frame(header, &mut self.replies))?)
        });
        if let Err(exit) = written {
            self.pipeline = RequestPipeline::default();
            self.exit = Some(exit);
        } else if self.client.authenticator.borrow().has_failed() {
            self.exit = Some(LoopExit::ReauthenticationFailed);
        }
    }
}
