//! The loop that serves one connection.

mod waiting;

use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures_lite::future::{poll_fn, yield_now};

use super::alarm::Alarm;
use super::bill::Bill;
use super::budget::Memory;
use super::inbound::{Frame, Inbound};
use super::login;
use super::pipeline::{Finished, Intake, Pipeline};
use super::stalls::Stall;
use crate::api::{self, Client, Destination, Hangup, Pace};
use crate::metrics::FOLLOWERS_FETCH;
use crate::quorum::MAX_LOG_BYTES;
use crate::runtime::{Accepted, CoreId, Socket};
use crate::shard::Seat;
use crate::wire::{ApiKey, DecodeError, Encoder, FrameTooLarge};

/// Replies are written once there are this many bytes of them, even if more requests are ready.
const WRITE_AT: usize = 64 << 10;
/// What a connection may take in before the core's other tasks get a turn.
const TURN_BYTES: usize = 256 << 10;
const TURN_REQUESTS: usize = 64;

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error("the client closed it")]
    Left,
    #[error("it has moved to another core")]
    Moved(Move),
    #[error("it failed to log in again")]
    LoginFailed,
    #[error("it was idle for longer than connections.max.idle.ms")]
    Idle,
    #[error("the first core is stuck, so this one does not know who leads")]
    CutOff,
    #[error("its producer has not sent the offsets that it announced, and may be stuck")]
    Stuck,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a large request came too slowly while others waited for its memory")]
    Stalled,
    #[error("it had waited longest for its client when millrace.stalled.max.bytes ran out")]
    Evicted,
    #[error("a request's size is negative or above socket.request.max.bytes: {0}")]
    Size(DecodeError),
    #[error(transparent)]
    Request(#[from] Hangup),
    #[error(transparent)]
    Reply(#[from] FrameTooLarge),
}

#[derive(Debug)]
pub enum Move {
    Follower(CoreId),
    Producer(Seat),
}

/// Returns the connection if it is to go on at another core.
pub async fn serve(
    client: Rc<Client>,
    socket: Box<dyn Socket>,
    memory: Memory,
    seat: Option<Seat>,
) -> Option<(Move, Accepted)> {
    let shard = client.shard.clone();
    let mut connection = Connection {
        inbound: Inbound::new(shard.config.socket_request_max_bytes, memory.budget),
        pipeline: Pipeline::default(),
        replies: Encoder::default(),
        socket,
        client,
        seat,
        last_active: shard.runtime.now(),
        muted_until: None,
        knows_debt: false,
        alarm: Alarm::new(shard.runtime.clone()),
        stall: Stall::new(memory.stalls),
        ending: None,
        is_deserted: false,
        turn: Turn::default(),
    };
    shard.metrics.count_connection(&connection.client.listener, 1);
    let Err(end) = connection.run().await;
    shard.metrics.count_connection(&connection.client.listener, -1);
    shard.metrics.counts.stalled_connections_closed.add(matches!(end, End::Stalled | End::Evicted).into());
    connection.client.leave(matches!(end, End::Left));
    let peer = connection.client.peer;
    match end {
        End::Moved(next) => {
            return Some((next, login::pack(connection.socket.release(peer), &connection.client)));
        }
        End::Left
        | End::LoginFailed
        | End::Idle
        | End::CutOff
        | End::Io(_)
        | End::Request(Hangup::Stopped(_)) => {
            tracing::debug!(%peer, "a connection ended: {end}");
        }
        End::Stuck => tracing::info!(%peer, "closed a connection: {end}"),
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
    seat: Option<Seat>,
    inbound: Inbound,
    pipeline: Pipeline,
    replies: Encoder,
    last_active: Instant,
    muted_until: Option<Instant>,
    /// Whether it has been made to wait for what its producer owed from other connections.
    knows_debt: bool,
    alarm: Alarm,
    stall: Stall,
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
            let (pace, len) = (Pace::of(frame), frame.len());
            if !self.pipeline.admits(pace) {
                let hurries = self.client.is_follower && !self.client.is_hurried.replace(true);
                return if has_started || hurries { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            if self.is_held_back(cx) {
                return if has_started { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            if self.client.shard.is_cut_off() {
                return Poll::Ready(Err(End::CutOff));
            }
            self.start(cx, pace, len)?;
            has_started = true;
        }
        if has_started {
            return Poll::Ready(Ok(()));
        }
        // Memory is taken only for a request that could start, or that ends a follower's wait.
        if (!self.pipeline.admits(Pace::Pipelined) && !self.client.is_follower) || self.is_held_back(cx) {
            return Poll::Pending;
        }
        let count = ready!(self.inbound.poll_fill(cx, &*self.socket, self.last_active))?;
        self.last_active = self.client.shard.runtime.now();
        self.client.shard.metrics.counts.bytes_received.add(count);
        self.turn.bytes += count;
        Poll::Ready(if count == 0 { Err(End::Left) } else { Ok(()) })
    }

    fn start(&mut self, cx: &mut Context<'_>, pace: Pace, len: usize) -> Result<(), Hangup> {
        self.client.is_hurried.set(false);
        self.stall.end();
        self.turn.requests += 1;
        let Frame { bytes, share } = self.inbound.take(len);
        let began = self.client.shard.quotas.is_enforced().then(|| self.alarm.now());
        let started = api::start(&self.client, bytes)?;
        let bill = began.map(|began| Box::new(Bill::open(&self.client, &started.header, len, began)));
        if let Some((began, bill)) = began.zip(bill.as_ref()) {
            self.mute(began, bill.delay_for_bytes);
        }
        let load = self.inbound.budget().load(share, len, started.decoded_bytes);
        self.pipeline.push(cx, Intake { started, pace, load, bill, received: self.last_active });
        Ok(())
    }

    fn finish(&mut self, Finished { header, received, bill, mut outcome }: Finished) {
        let shard = &self.client.shard;
        self.last_active = shard.runtime.now();
        if self.client.on_controller_listener && self.client.is_peer.get() {
            // Raft's entries and snapshots travel whole, and the quorum halts without them.
            self.inbound.allow_frames_of(MAX_LOG_BYTES);
        }
        let is_replication = header.api_key == ApiKey::Fetch && self.client.is_peer.get();
        let name = if is_replication { FOLLOWERS_FETCH } else { header.api_key.name() };
        shard.metrics.record_request(name, self.last_active - received);
        if let (Some(bill), Ok(reply)) = (&bill, &mut outcome) {
            self.mute(self.last_active, bill.settle(reply.as_mut(), self.last_active));
        }
        let written = outcome.map_err(End::from).and_then(|reply| {
            let Some(reply) = reply.filter(|_| !self.is_deserted) else { return Ok(()) };
            Ok(Bill::charge(bill.as_deref(), || reply.write_frame(header, &mut self.replies))?)
        });
        if let Err(end) = written {
            self.pipeline = Pipeline::default();
            self.ending = Some(end);
        } else if self.client.login.borrow().has_failed() {
            self.ending = Some(End::LoginFailed);
        } else if let Some(next) = self.next_core() {
            self.ending = Some(End::Moved(next));
        }
    }

    /// Only between two requests, since what has been read of the next would not go along.
    fn next_core(&self) -> Option<Move> {
        match self.client.bound_for.take().filter(|_| self.inbound.is_empty() && self.ending.is_none())? {
            Destination::Joined(core) => Some(Move::Follower(core)),
            Destination::Owner(core) => self.seat.as_ref()?.exchange(core).map(Move::Producer),
        }
    }
}

impl Turn {
    fn is_over(&self) -> bool {
        self.bytes >= TURN_BYTES || self.requests >= TURN_REQUESTS
    }
}
