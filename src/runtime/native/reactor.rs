//! What a core needs from the kernel in order to wait: which descriptors are ready, and a place to park.
//!
//! Kafka's counterpart is `Selector`.

use std::cell::Cell;
use std::io;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::runtime::{DurableWrite, DurablyWritten, LocalFuture};

/// Events are `poll`'s, whose numbers epoll shares.
pub const WATCHED: i32 = (libc::POLLIN | libc::POLLOUT | libc::POLLRDHUP) as i32;
pub const CLOSED: i32 = (libc::POLLRDHUP | libc::POLLHUP | libc::POLLERR) as i32;

pub trait Reactor {
    /// Starts reporting the descriptor's events to `readiness`. Returns a token, which is never given out again.
    fn register(&self, descriptor: RawFd, readiness: Rc<Readiness>) -> io::Result<u64>;
    /// Must come before the descriptor is closed.
    fn deregister(&self, token: u64);
    /// Starts a write, or gives it back if it would need a thread.
    fn write(&self, write: DurableWrite) -> Result<LocalFuture<DurablyWritten>, DurableWrite>;

    /// Submits queued operations and collects events, without waiting.
    fn submit(&self) -> io::Result<()>;
    /// Like `submit`, but sleeps until there is an event or `limit` has passed.
    fn park(&self, limit: Option<Duration>) -> io::Result<()>;
    fn has_events(&self) -> bool;
    /// Wakes the tasks that the events are for.
    fn dispatch(&self);
}

/// Tracks a descriptor's readiness until it is dropped.
pub struct Registration {
    reactor: Rc<dyn Reactor>,
    token: u64,
    readiness: Rc<Readiness>,
}

impl Registration {
    pub fn new(reactor: &Rc<dyn Reactor>, descriptor: RawFd) -> io::Result<Self> {
        let readiness = Rc::new(Readiness::default());
        Ok(Self {
            token: reactor.register(descriptor, readiness.clone())?,
            reactor: reactor.clone(),
            readiness,
        })
    }
}

impl std::ops::Deref for Registration {
    type Target = Readiness;

    fn deref(&self) -> &Readiness {
        &self.readiness
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.reactor.deregister(self.token);
    }
}

/// What the kernel has said about a descriptor. It reports edges, so a state holds until a call disproves it.
#[derive(Default)]
pub struct Readiness {
    pub readable: Edge,
    pub writable: Edge,
    pub closed: Edge,
}

impl Readiness {
    pub fn report(&self, events: i32) {
        let directions = [(&self.readable, libc::POLLIN), (&self.writable, libc::POLLOUT), (&self.closed, 0)];
        for (edge, event) in directions {
            if events & (i32::from(event) | CLOSED) != 0 {
                edge.set();
            }
        }
    }
}

/// One kind of readiness, and the task that waits for it.
#[derive(Default)]
pub struct Edge {
    ready: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

impl Edge {
    fn set(&self) {
        self.ready.set(true);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub fn clear(&self) {
        self.ready.set(false);
    }

    pub fn is_set(&self) -> bool {
        self.ready.get()
    }

    pub fn poll(&self, cx: &Context<'_>) -> Poll<()> {
        if self.ready.get() {
            return Poll::Ready(());
        }
        self.waker.set(Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Makes a non-blocking call once it can succeed.
    pub fn attempt<T>(
        &self,
        cx: &Context<'_>,
        mut call: impl FnMut() -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        loop {
            std::task::ready!(self.poll(cx));
            match call() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.clear(),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return Poll::Ready(result),
            }
        }
    }
}
