//! One simulated TCP connection: late, split into pieces, and with little room.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::BytesMut;

use super::scheduler::Scheduler;
use crate::runtime::{Accepted, FileRegion, Socket};

const LATENCY: Duration = Duration::from_micros(200);

/// Both directions of a connection. The lock is there because an accepted socket must be `Send`.
#[derive(Clone)]
pub struct Link([Arc<Mutex<Pipe>>; 2]);

/// One direction.
#[derive(Default)]
struct Pipe {
    capacity: usize,
    /// Written and not yet read.
    bytes: VecDeque<u8>,
    /// Positions in the stream: `read <= arrived <= read + bytes.len()`.
    read: usize,
    arrived: usize,
    /// The end that writes is gone.
    finished: bool,
    /// The end that reads is gone.
    abandoned: bool,
    reset: bool,
    waiting: Vec<Waker>,
}

/// One side's hold on a connection. Dropping it closes that side.
pub struct End {
    incoming: Arc<Mutex<Pipe>>,
    outgoing: Arc<Mutex<Pipe>>,
}

pub struct SimSocket {
    scheduler: Rc<Scheduler>,
    end: End,
}

impl Link {
    pub fn new(capacities: [usize; 2]) -> (Self, [End; 2]) {
        let pipes = capacities.map(|capacity| Arc::new(Mutex::new(Pipe { capacity, ..Pipe::default() })));
        let end = |side: usize| End { incoming: pipes[side].clone(), outgoing: pipes[1 - side].clone() };
        let ends = [end(0), end(1)];
        (Self(pipes), ends)
    }

    pub fn is_open(&self) -> bool {
        let pipe = lock(&self.0[0]);
        !(pipe.reset || pipe.finished && pipe.abandoned)
    }

    /// Both sides get an error from now on, and what they have not read is lost.
    pub fn reset(&self) {
        self.0.iter().for_each(|pipe| lock(pipe).change(|pipe| pipe.reset = true));
    }
}

impl Pipe {
    fn written(&self) -> usize {
        self.read + self.bytes.len()
    }

    fn change(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.waiting.drain(..).for_each(Waker::wake);
    }

    fn wait<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        if !self.waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
            self.waiting.push(cx.waker().clone());
        }
        Poll::Pending
    }
}

impl Drop for End {
    /// The close takes no time, and brings with it whatever was still on its way.
    fn drop(&mut self) {
        lock(&self.incoming).change(|pipe| pipe.abandoned = true);
        lock(&self.outgoing).change(|pipe| (pipe.finished, pipe.arrived) = (true, pipe.written()));
    }
}

impl SimSocket {
    pub fn new(scheduler: Rc<Scheduler>, end: End) -> Self {
        Self { scheduler, end }
    }

    /// Usually all of `len`, and sometimes less.
    fn portion(&self, len: usize) -> usize {
        if len > 1 && self.scheduler.one_in(4) { self.scheduler.random(1..len as u64) as usize } else { len }
    }

    /// How many of `wanted` bytes the next write takes.
    fn poll_room(&self, cx: &Context<'_>, wanted: usize) -> Poll<io::Result<usize>> {
        let mut pipe = lock(&self.end.outgoing);
        match pipe.capacity - pipe.bytes.len() {
            _ if pipe.reset => Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            _ if pipe.abandoned => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
            0 => pipe.wait(cx),
            room => Poll::Ready(Ok(self.portion(room.min(wanted)))),
        }
    }

    /// With `more`, bytes wait for the next write, for ever if there is none, unless they fill the pipe.
    fn send(&self, bytes: &[u8], more: bool) -> usize {
        self.scheduler.record(bytes);
        let mut pipe = lock(&self.end.outgoing);
        pipe.bytes.extend(bytes);
        if !more || pipe.bytes.len() == pipe.capacity {
            let (pipe, written) = (self.end.outgoing.clone(), pipe.written());
            let arrive = move || lock(&pipe).change(|pipe| pipe.arrived = pipe.arrived.max(written));
            self.scheduler.schedule(None, self.scheduler.now() + self.scheduler.delay(LATENCY), arrive);
        }
        bytes.len()
    }
}

impl Socket for SimSocket {
    fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        assert!(limit > 0, "a read of nothing would look like the end of the stream");
        let mut pipe = lock(&self.end.incoming);
        match pipe.arrived - pipe.read {
            _ if pipe.reset => Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            0 if pipe.finished => Poll::Ready(Ok(0)),
            0 => pipe.wait(cx),
            available => {
                let len = self.portion(available.min(limit));
                buffer.extend_from_slice(&pipe.bytes.make_contiguous()[..len]);
                pipe.bytes.drain(..len);
                pipe.change(|pipe| pipe.read += len);
                Poll::Ready(Ok(len))
            }
        }
    }

    fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8], more: bool) -> Poll<io::Result<usize>> {
        self.poll_room(cx, bytes.len()).map_ok(|len| self.send(&bytes[..len], more))
    }

    fn poll_send_file(&self, cx: &mut Context<'_>, region: &FileRegion) -> Poll<io::Result<usize>> {
        self.poll_room(cx, region.len).map(|len| {
            let mut bytes = vec![0; len?];
            region.file.read_at(region.position, &mut bytes)?;
            Ok(self.send(&bytes, false))
        })
    }

    fn poll_closed(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut pipe = lock(&self.end.incoming);
        if pipe.finished || pipe.reset { Poll::Ready(()) } else { pipe.wait(cx) }
    }

    fn release(self: Box<Self>, peer: SocketAddr) -> Accepted {
        Accepted { peer, handle: Box::new(self.end) }
    }
}

/// A failed test drops its sockets while it unwinds, and must not panic again.
fn lock(pipe: &Mutex<Pipe>) -> MutexGuard<'_, Pipe> {
    pipe.lock().unwrap_or_else(PoisonError::into_inner)
}
