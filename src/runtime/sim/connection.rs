//! One simulated TCP connection: two streams that have little room, and that can be held up.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::BytesMut;

/// The lock is there because an accepted socket must be `Send`.
#[derive(Clone)]
pub struct SimConnection(Arc<Mutex<ConnectionState>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Caller,
    Server,
}

struct ConnectionState {
    /// Indexed by the side that writes to each.
    pipes: [Pipe; 2],
    reset: bool,
}

/// One direction.
#[derive(Default)]
struct Pipe {
    capacity: usize,
    /// Written and not yet read.
    bytes: VecDeque<u8>,
    /// Positions in the stream: `read <= arrived <= due <= read + bytes.len()`.
    read: usize,
    arrived: usize,
    due: usize,
    /// The number of live [`Hold`]s. While there are any, nothing that is due arrives.
    holds: usize,
    /// The side that writes is gone.
    closed: bool,
    /// The close has reached the side that reads.
    finished: bool,
    readers: Vec<Waker>,
    writers: Vec<Waker>,
}

/// Holds up one direction of a connection, until it is dropped.
#[must_use]
pub struct Hold(ConnectionEnd);

/// One side of a connection.
#[derive(Clone)]
pub struct ConnectionEnd {
    pub connection: SimConnection,
    pub side: Side,
}

impl SimConnection {
    pub fn new(capacities: [usize; 2]) -> Self {
        let pipes = capacities.map(|capacity| Pipe { capacity, ..Pipe::default() });
        Self(Arc::new(Mutex::new(ConnectionState { pipes, reset: false })))
    }

    pub fn end(&self, side: Side) -> ConnectionEnd {
        ConnectionEnd { connection: self.clone(), side }
    }

    pub fn is_open(&self) -> bool {
        let state = self.state();
        !(state.reset || state.pipes.iter().all(|pipe| pipe.closed))
    }

    pub fn is_held(&self) -> bool {
        self.state().pipes.iter().any(|pipe| pipe.holds > 0)
    }

    /// Both sides get an error from now on, and what they have not read is lost.
    pub fn reset(&self) {
        let mut state = self.state();
        state.reset = true;
        for pipe in &mut state.pipes {
            wake(&mut pipe.readers);
            wake(&mut pipe.writers);
        }
    }

    pub fn hold_replies(&self) -> Hold {
        self.end(Side::Server).hold()
    }

    /// Nothing arrives ever again, and neither side is told.
    pub fn sever(&self) {
        self.state().pipes.iter_mut().for_each(|pipe| pipe.holds += 1);
    }

    /// A failed test drops its sockets while it unwinds, and must not panic again.
    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ConnectionState {
    /// What `side` writes to, and what it reads from.
    fn pipes_of(&mut self, side: Side) -> (&mut Pipe, &mut Pipe) {
        let [requests, replies] = &mut self.pipes;
        if side == Side::Caller { (requests, replies) } else { (replies, requests) }
    }
}

impl Pipe {
    fn written(&self) -> usize {
        self.read + self.bytes.len()
    }
}

impl ConnectionEnd {
    /// Whether this side has bytes to read, counting those still on their way.
    pub fn has_unread(&self) -> bool {
        !self.connection.state().pipes_of(self.side).1.bytes.is_empty()
    }

    /// How many bytes this side may write.
    pub fn poll_room(&self, cx: &Context<'_>) -> Poll<io::Result<usize>> {
        let mut state = self.connection.state();
        let reset = state.reset;
        let (outgoing, incoming) = state.pipes_of(self.side);
        match outgoing.capacity - outgoing.bytes.len() {
            _ if reset => Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            _ if incoming.finished => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
            0 => wait(&mut outgoing.writers, cx),
            room => Poll::Ready(Ok(room)),
        }
    }

    /// Returns the position to `deliver`, and whether there is room left.
    pub fn write(&self, bytes: &[u8]) -> (usize, bool) {
        let mut state = self.connection.state();
        let (outgoing, _) = state.pipes_of(self.side);
        outgoing.bytes.extend(bytes);
        (outgoing.written(), outgoing.bytes.len() < outgoing.capacity)
    }

    /// What this side wrote before `position` has had the time to arrive.
    pub fn deliver(&self, position: usize) {
        self.change(|pipe| pipe.due = pipe.due.max(position));
    }

    /// The close takes no time, and brings with it whatever was still on its way.
    pub fn close(&self) {
        self.change(|pipe| (pipe.closed, pipe.due) = (true, pipe.written()));
    }

    /// Holds up what this side writes.
    pub fn hold(&self) -> Hold {
        self.change(|pipe| pipe.holds += 1);
        Hold(self.clone())
    }

    /// Reads as many as `portion` chooses of the bytes that have arrived.
    pub fn poll_read(
        &self,
        cx: &Context<'_>,
        buffer: &mut BytesMut,
        portion: impl FnOnce(usize) -> usize,
    ) -> Poll<io::Result<usize>> {
        let mut state = self.connection.state();
        let reset = state.reset;
        let (_, incoming) = state.pipes_of(self.side);
        match incoming.arrived - incoming.read {
            _ if reset => Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            0 if incoming.finished => Poll::Ready(Ok(0)),
            0 => wait(&mut incoming.readers, cx),
            available => {
                let len = portion(available);
                buffer.extend_from_slice(&incoming.bytes.make_contiguous()[..len]);
                incoming.bytes.drain(..len);
                incoming.read += len;
                wake(&mut incoming.writers);
                Poll::Ready(Ok(len))
            }
        }
    }

    pub fn poll_closed(&self, cx: &Context<'_>) -> Poll<()> {
        let mut state = self.connection.state();
        let reset = state.reset;
        let (_, incoming) = state.pipes_of(self.side);
        if incoming.finished || reset { Poll::Ready(()) } else { wait(&mut incoming.readers, cx) }
    }

    /// Changes this side's stream, and lets whatever is then due arrive.
    fn change(&self, change: impl FnOnce(&mut Pipe)) {
        let mut state = self.connection.state();
        let (outgoing, incoming) = state.pipes_of(self.side);
        change(outgoing);
        debug_assert!(
            outgoing.read <= outgoing.arrived
                && outgoing.arrived <= outgoing.due
                && outgoing.due <= outgoing.written(),
            "a stream's positions are out of order"
        );
        if outgoing.holds == 0 && (outgoing.arrived, outgoing.finished) != (outgoing.due, outgoing.closed) {
            (outgoing.arrived, outgoing.finished) = (outgoing.due, outgoing.closed);
            wake(&mut outgoing.readers);
            if outgoing.finished {
                wake(&mut incoming.writers);
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.change(|pipe| pipe.holds -= 1);
    }
}

fn wait<T>(waiting: &mut Vec<Waker>, cx: &Context<'_>) -> Poll<T> {
    if !waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
        waiting.push(cx.waker().clone());
    }
    Poll::Pending
}

fn wake(waiting: &mut Vec<Waker>) {
    while let Some(waker) = waiting.pop() {
        waker.wake();
    }
}
