//! The loop that serves one connection.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures_lite::future::{poll_fn, yield_now};

use super::budget::Budget;
use super::inbound::Inbound;
use super::outbound;
use super::pipeline::{Finished, Pipeline};
use crate::api::{self, Client, Hangup, Pace};
use crate::runtime::{Accepted, CoreId, Socket, TimerId};
use crate::wire::{DecodeError, Encoder, FrameTooLarge};

/// Replies are written once there are this many bytes of them, even if more requests are ready.
const WRITE_AT: usize = 64 << 10;
/// What a connection may take in before the core's other tasks get a turn.
const TURN_BYTES: usize = 256 << 10;
const TURN_REQUESTS: usize = 64;
/// However little clients may send. Raft's entries and snapshots travel whole, and the quorum halts without them.
const CONTROLLER_REQUEST_BYTES: usize = 100 << 20;

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error("the client closed it")]
    Left,
    #[error("it has joined another core")]
    Joined(CoreId),
    #[error("it was idle for longer than connections.max.idle.ms")]
    Idle,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a large request came too slowly while others waited for its memory")]
    Stalled,
    #[error("a request's size is negative or above socket.request.max.bytes: {0}")]
    Size(DecodeError),
    #[error(transparent)]
    Request(#[from] Hangup),
    #[error(transparent)]
    Reply(#[from] FrameTooLarge),
}

/// Returns the connection if it has asked to go on at another core.
pub async fn serve(
    client: Client,
    socket: Box<dyn Socket>,
    budget: Rc<Budget>,
) -> Option<(CoreId, Accepted)> {
    let shard = client.shard.clone();
    let least = if client.on_controller_listener { CONTROLLER_REQUEST_BYTES } else { 0 };
    let mut connection = Connection {
        inbound: Inbound::new(shard.config.socket_request_max_bytes.max(least), budget),
        pipeline: Pipeline::default(),
        replies: Encoder::default(),
        socket,
        client: Rc::new(client),
        last_active: shard.runtime.now(),
        alarm: None,
        ending: None,
        is_deserted: false,
        turn: Turn::default(),
    };
    shard.metrics.counts.connections.add(1);
    let Err(end) = connection.run().await;
    shard.metrics.counts.connections.subtract(1);
    connection.alarm.iter().for_each(|&(_, timer)| shard.runtime.cancel_timer(timer));
    connection.client.leave();
    let peer = connection.client.peer;
    match end {
        End::Joined(core) => return Some((core, connection.socket.release(peer))),
        End::Left | End::Idle | End::Io(_) | End::Request(Hangup::Stopped(_)) => {
            tracing::debug!(%peer, "a connection ended: {end}");
        }
        _ => {
            let principal = connection.client.principal.borrow();
            tracing::warn!(%peer, ?principal, "closed a connection: {end}");
        }
    }
    None
}

struct Connection {
    client: Rc<Client>,
    socket: Box<dyn Socket>,
    inbound: Inbound,
    pipeline: Pipeline,
    replies: Encoder,
    last_active: Instant,
    alarm: Option<(Instant, TimerId)>,
    /// Set once no more requests are taken. Those before still get their replies.
    ending: Option<End>,
    /// Set once a request has been given up, after which no reply would be in its place.
    is_deserted: bool,
    turn: Turn,
}

#[derive(Default)]
struct Turn {
    bytes: usize,
    requests: usize,
}

impl Connection {
    async fn run(&mut self) -> Result<std::convert::Infallible, End> {
        loop {
            poll_fn(|cx| self.poll_requests(cx)).await?;
            self.write_replies().await?;
            if self.turn.is_over() {
                self.turn = Turn::default();
                yield_now().await;
            }
        }
    }

    /// Reads and runs requests, until there are replies to write and nothing to add to them at once.
    fn poll_requests(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        while self.replies.len() < WRITE_AT && !self.turn.is_over() {
            if let Poll::Ready(finished) = self.pipeline.poll_next(cx) {
                self.finish(finished);
            } else if self.ending.is_some() {
                return self.poll_wait(cx);
            } else {
                match self.poll_intake(cx) {
                    Poll::Ready(taken) => self.ending = taken.err(),
                    Poll::Pending => return self.poll_wait(cx),
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Starts the requests that have arrived, or else reads more.
    fn poll_intake(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        let mut has_started = false;
        while let Some(frame) = self.inbound.peek().map_err(End::Size)? {
            if !self.pipeline.admits(Pace::of(frame)) {
                let hurries = self.client.is_follower && !self.client.is_hurried.replace(true);
                return if has_started || hurries { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            self.client.is_hurried.set(false);
            let frame = self.inbound.take(frame.len());
            let started = api::start(&self.client, frame.bytes.clone())?;
            self.pipeline.push(cx, started, frame, self.last_active);
            self.turn.requests += 1;
            has_started = true;
        }
        if has_started {
            return Poll::Ready(Ok(()));
        }
        // Memory is taken only for a request that could start, or that ends a follower's wait.
        if !self.pipeline.admits(Pace::Pipelined) && !self.client.is_follower {
            return Poll::Pending;
        }
        let count = ready!(self.inbound.poll_fill(cx, &*self.socket))?;
        self.last_active = self.client.shard.runtime.now();
        self.client.shard.metrics.counts.bytes_received.add(count);
        self.turn.bytes += count;
        Poll::Ready(if count == 0 { Err(End::Left) } else { Ok(()) })
    }

    fn finish(&mut self, Finished { header, received, outcome }: Finished) {
        let shard = &self.client.shard;
        self.last_active = shard.runtime.now();
        shard.metrics.record_request(header.api_key.name(), self.last_active - received);
        let written = outcome.map_err(End::from).and_then(|reply| {
            reply
                .filter(|_| !self.is_deserted)
                .map_or(Ok(()), |reply| Ok(reply.write_frame(header, &mut self.replies)?))
        });
        if let Err(end) = written {
            self.pipeline = Pipeline::default();
            self.ending = Some(end);
        } else if let Some(core) = self.client.bound_for.take().filter(|_| self.inbound.is_empty()) {
            self.ending = Some(End::Joined(core));
        }
    }

    /// With nothing to do at once: ready if there are replies to write, or a reason to end.
    fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        if !self.replies.is_empty() {
            return Poll::Ready(Ok(()));
        }
        self.turn = Turn::default();
        if self.inbound.poll_in_the_way(cx, &*self.client.shard.runtime).is_ready() {
            Poll::Ready(Err(End::Stalled))
        } else if self.pipeline.is_parked() {
            // The wait is given up, but what the client sent behind it still counts.
            ready!(self.socket.poll_closed(cx));
            (self.pipeline, self.is_deserted) = (Pipeline::default(), true);
            Poll::Ready(Ok(()))
        } else if !self.pipeline.is_empty() {
            Poll::Pending
        } else if let Some(end) = self.ending.take() {
            Poll::Ready(Err(end))
        } else {
            self.poll_idle(cx).map(|()| Err(End::Idle))
        }
    }

    /// One timer serves many requests: it is set again only when it has gone off.
    fn poll_idle(&mut self, cx: &Context<'_>) -> Poll<()> {
        let shard = &self.client.shard;
        let deadline =
            shard.config.connections_max_idle.and_then(|limit| self.last_active.checked_add(limit));
        let (Some(deadline), now) = (deadline, shard.runtime.now()) else { return Poll::Pending };
        if now >= deadline {
            return Poll::Ready(());
        }
        if self.alarm.is_none_or(|(set_for, _)| now >= set_for) {
            self.alarm = Some((deadline, shard.runtime.set_timer(deadline, cx.waker().clone())));
        }
        Poll::Pending
    }

    /// Nothing is read meanwhile, so a client that does not read its replies holds no more than these.
    async fn write_replies(&mut self) -> Result<(), End> {
        if self.replies.is_empty() {
            return Ok(());
        }
        let Self { client, socket, replies, pipeline, inbound, .. } = self;
        {
            let mut sending = pin!(outbound::send(&client.shard, &**socket, replies));
            poll_fn(|cx| {
                if let Poll::Ready(sent) = sending.as_mut().poll(cx) {
                    return Poll::Ready(sent.map_err(End::from));
                }
                pipeline.advance_all(cx);
                inbound.poll_in_the_way(cx, &*client.shard.runtime).map(|()| Err(End::Stalled))
            })
            .await?;
        }
        replies.clear();
        Ok(())
    }
}

impl Turn {
    fn is_over(&self) -> bool {
        self.bytes >= TURN_BYTES || self.requests >= TURN_REQUESTS
    }
}
