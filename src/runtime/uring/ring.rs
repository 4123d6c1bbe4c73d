//! One core's io_uring: a standing poll for each socket, and file syncs.
//!
//! Sockets report readiness here and are then read and written by plain system calls. So the kernel
//! never holds a buffer of ours, and bytes stay in the socket until their request is admitted.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use io_uring::types::{Fd, FsyncFlags, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use rustc_hash::FxHashMap;

const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 4096;
const CLOSED: i32 = (libc::POLLRDHUP | libc::POLLHUP | libc::POLLERR) as i32;
/// The token of entries whose completion nobody wants.
const UNWANTED: u64 = 0;

pub struct Ring {
    uring: RefCell<IoUring>,
    queued: RefCell<VecDeque<squeue::Entry>>,
    /// By token. Tokens are never reused, so a late completion finds nothing.
    operations: RefCell<FxHashMap<u64, Operation>>,
    last_token: Cell<u64>,
}

enum Operation {
    Poll(RawFd, Rc<Readiness>),
    Sync { done: oneshot::Sender<io::Result<()>>, _keep_open: Arc<OwnedFd> },
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        // From Linux 6.1, completions wait for the core to ask instead of interrupting it.
        let deferred = IoUring::builder()
            .setup_cqsize(COMPLETIONS)
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .build(SUBMISSIONS);
        let uring = deferred.or_else(|_| IoUring::builder().setup_cqsize(COMPLETIONS).build(SUBMISSIONS))?;
        // Resource tags came with multishot polls, which have no flag of their own.
        if !uring.params().is_feature_resource_tagging() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "this kernel is older than Linux 5.13"));
        }
        Ok(Self {
            uring: RefCell::new(uring),
            queued: RefCell::default(),
            operations: RefCell::default(),
            last_token: Cell::new(UNWANTED),
        })
    }

    /// Tracks a descriptor's readiness until the watch is dropped.
    pub fn watch(self: &Rc<Self>, descriptor: RawFd) -> Watch {
        let readiness = Rc::new(Readiness::default());
        let token = self.start(poll_entry(descriptor), Operation::Poll(descriptor, readiness.clone()));
        Watch { ring: self.clone(), token, readiness }
    }

    pub fn sync(&self, descriptor: Arc<OwnedFd>) -> impl Future<Output = io::Result<()>> + use<> {
        let entry = opcode::Fsync::new(Fd(descriptor.as_raw_fd())).flags(FsyncFlags::DATASYNC).build();
        let (done, result) = oneshot::channel();
        self.start(entry, Operation::Sync { done, _keep_open: descriptor });
        async move { result.await.map_err(io::Error::other)? }
    }

    fn start(&self, entry: squeue::Entry, operation: Operation) -> u64 {
        let token = self.last_token.get() + 1;
        self.last_token.set(token);
        self.operations.borrow_mut().insert(token, operation);
        self.queued.borrow_mut().push_back(entry.user_data(token));
        token
    }

    /// Exchanges work with the kernel without waiting. It makes no system call if there is none.
    pub fn submit(&self) -> io::Result<()> {
        let mut uring = self.uring.borrow_mut();
        self.fill(&mut uring);
        let (entries, completions_held) = {
            let queue = uring.submission();
            (queue.len() as u32, queue.taskrun() || queue.cq_overflow())
        };
        if entries == 0 && !completions_held {
            return Ok(());
        }
        let flags = EnterFlags::GETEVENTS.bits();
        // SAFETY: there is no argument for the kernel to read.
        tolerate(unsafe { uring.submitter().enter::<libc::sigset_t>(entries, 0, flags, None) })
    }

    pub fn has_completions(&self) -> bool {
        !self.uring.borrow_mut().completion().is_empty()
    }

    /// Submits, then sleeps until something completes or `limit` has passed.
    pub fn park(&self, limit: Option<Duration>) -> io::Result<()> {
        let mut uring = self.uring.borrow_mut();
        let wanted = usize::from(self.fill(&mut uring));
        tolerate(match limit.map(Timespec::from) {
            Some(limit) => uring.submitter().submit_with_args(wanted, &SubmitArgs::new().timespec(&limit)),
            None => uring.submit_and_wait(wanted),
        })
    }

    /// Whether every queued entry fitted.
    fn fill(&self, uring: &mut IoUring) -> bool {
        let (mut queued, mut queue) = (self.queued.borrow_mut(), uring.submission());
        while let Some(entry) = queued.front() {
            // SAFETY: polls, cancellations and syncs point at no memory.
            if unsafe { queue.push(entry) }.is_err() {
                return false;
            }
            queued.pop_front();
        }
        true
    }

    /// Wakes the tasks whose operations have completed.
    pub fn dispatch(&self) {
        let mut operations = self.operations.borrow_mut();
        for completion in self.uring.borrow_mut().completion() {
            let (token, result) = (completion.user_data(), completion.result());
            if let Some(Operation::Poll(descriptor, readiness)) = operations.get(&token) {
                let failed = result < 0 && result != -libc::ECANCELED;
                readiness.report(if failed { CLOSED } else { result.max(0) });
                if !failed && !cqueue::more(completion.flags()) {
                    self.queued.borrow_mut().push_back(poll_entry(*descriptor).user_data(token));
                }
            } else if let Some(Operation::Sync { done, .. }) = operations.remove(&token) {
                let _ =
                    done.send(if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(()) });
            }
        }
    }
}

fn poll_entry(descriptor: RawFd) -> squeue::Entry {
    let events = libc::POLLIN | libc::POLLOUT | libc::POLLRDHUP;
    opcode::PollAdd::new(Fd(descriptor), events as u32).multi(true).build()
}

/// A timeout, a signal or a full queue only ends this turn.
fn tolerate(entered: io::Result<usize>) -> io::Result<()> {
    match entered.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)) => Ok(()),
        _ => entered.map(drop),
    }
}

pub struct Watch {
    ring: Rc<Ring>,
    token: u64,
    readiness: Rc<Readiness>,
}

impl std::ops::Deref for Watch {
    type Target = Readiness;

    fn deref(&self) -> &Readiness {
        &self.readiness
    }
}

impl Drop for Watch {
    /// The poll holds the socket open, so this is also what lets it close.
    fn drop(&mut self) {
        self.ring.operations.borrow_mut().remove(&self.token);
        let cancel = opcode::AsyncCancel::new(self.token).build().user_data(UNWANTED);
        self.ring.queued.borrow_mut().push_back(cancel);
    }
}

/// What the ring has said about a descriptor. It reports edges, so a state holds until a call disproves it.
#[derive(Default)]
pub struct Readiness {
    pub readable: Edge,
    pub writable: Edge,
    pub closed: Edge,
}

impl Readiness {
    fn report(&self, events: i32) {
        let directions = [(&self.readable, libc::POLLIN), (&self.writable, libc::POLLOUT), (&self.closed, 0)];
        for (edge, event) in directions {
            if events & (i32::from(event) | CLOSED) != 0 {
                edge.set();
            }
        }
    }
}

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
