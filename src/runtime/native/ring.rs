//! One core's io_uring: a multishot poll for each socket, and the journal's writes.
//!
//! Sockets report readiness here and are then read and written by plain system calls. So the kernel
//! never fills a buffer of ours, and bytes stay in the socket until their request is admitted.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use rustc_hash::FxHashMap;

use super::reactor::{CLOSED, Reactor, Readiness, WATCHED};
use crate::runtime::{DurableWrite, DurablyWritten, LocalFuture};

const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 4096;
/// The token of entries whose completion nobody wants.
const UNWANTED: u64 = 0;

pub struct Ring {
    uring: RefCell<IoUring>,
    queued: RefCell<VecDeque<squeue::Entry>>,
    /// By token. Tokens are never reused, so a late completion finds nothing.
    operations: RefCell<FxHashMap<u64, InFlight>>,
    last_token: Cell<u64>,
}

enum InFlight {
    Poll(RawFd, Rc<Readiness>),
    Write(DurableWrite, oneshot::Sender<DurablyWritten>),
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
        // Multishot polls have no feature flag. Resource tags, which have one, came in the same release.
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

    /// A seccomp filter may allow `io_uring_setup` and still refuse `io_uring_register` or `io_uring_enter`.
    pub fn try_out(&self) -> io::Result<()> {
        let uring = self.uring.borrow();
        uring.submitter().register_probe(&mut io_uring::Probe::new())?;
        uring.submit().map(drop)
    }

    fn start(&self, entry: squeue::Entry, operation: InFlight) -> u64 {
        let token = self.last_token.get() + 1;
        self.last_token.set(token);
        self.operations.borrow_mut().insert(token, operation);
        self.queued.borrow_mut().push_back(entry.user_data(token));
        token
    }

    /// Moves queued entries to the submission queue, and returns whether all of them fitted.
    fn fill(&self, uring: &mut IoUring) -> bool {
        let mut queued = self.queued.borrow_mut();
        let mut queue = uring.submission();
        while let Some(entry) = queued.front() {
            // SAFETY: only a write points at memory, which `operations` keeps until it completes, or else leaks.
            if unsafe { queue.push(entry) }.is_err() {
                return false;
            }
            queued.pop_front();
        }
        true
    }
}

impl Reactor for Ring {
    fn register(&self, descriptor: RawFd, readiness: Rc<Readiness>) -> io::Result<u64> {
        Ok(self.start(poll_entry(descriptor), InFlight::Poll(descriptor, readiness)))
    }

    /// The poll holds the socket open, so this is also what lets it close.
    fn deregister(&self, token: u64) {
        let removed = self.operations.borrow_mut().remove(&token);
        debug_assert!(matches!(removed, Some(InFlight::Poll(..))), "the token is not that of a live poll");
        self.queued.borrow_mut().push_back(opcode::AsyncCancel::new(token).build().user_data(UNWANTED));
    }

    fn write(&self, write: DurableWrite) -> Result<LocalFuture<DurablyWritten>, DurableWrite> {
        let Some(descriptor) = write.file.descriptor() else { return Err(write) };
        let blocks = &write.buffer[..write.len];
        let entry = opcode::Write::new(Fd(descriptor.as_raw_fd()), blocks.as_ptr(), blocks.len() as u32);
        let (done, written) = oneshot::channel();
        // The write holds its file, and so the descriptor.
        self.start(entry.offset(write.position).build(), InFlight::Write(write, done));
        Ok(Box::pin(async move {
            match written.await {
                Ok(written) => written,
                // The ring is dropped only with the whole core.
                Err(oneshot::RecvError) => std::future::pending().await,
            }
        }))
    }

    /// It makes no system call if there is nothing to exchange.
    fn submit(&self) -> io::Result<()> {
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

    fn has_events(&self) -> bool {
        !self.uring.borrow_mut().completion().is_empty()
    }

    fn park(&self, limit: Option<Duration>) -> io::Result<()> {
        let mut uring = self.uring.borrow_mut();
        let wanted = usize::from(self.fill(&mut uring));
        tolerate(match limit.map(Timespec::from) {
            Some(limit) => uring.submitter().submit_with_args(wanted, &SubmitArgs::new().timespec(&limit)),
            None => uring.submit_and_wait(wanted),
        })
    }

    fn dispatch(&self) {
        let mut operations = self.operations.borrow_mut();
        for completion in self.uring.borrow_mut().completion() {
            let token = completion.user_data();
            let result = completion.result();
            if let Some(InFlight::Poll(descriptor, readiness)) = operations.get(&token) {
                let failed = result < 0 && result != -libc::ECANCELED;
                readiness.report(if failed { CLOSED } else { result.max(0) });
                if !failed && !cqueue::more(completion.flags()) {
                    self.queued.borrow_mut().push_back(poll_entry(*descriptor).user_data(token));
                }
            } else if let Some(InFlight::Write(write, done)) = operations.remove(&token) {
                let outcome = match usize::try_from(result) {
                    Ok(written) if written == write.len => Ok(()),
                    // Only a disk that has run out of room takes a part.
                    Ok(_) => Err(io::ErrorKind::StorageFull.into()),
                    Err(_) => Err(io::Error::from_raw_os_error(-result)),
                };
                let _ = done.send((outcome, write.buffer));
            }
        }
    }
}

impl Drop for Ring {
    /// The kernel may go on reading the buffers of unfinished writes.
    fn drop(&mut self) {
        for (_, operation) in self.operations.get_mut().drain() {
            if let InFlight::Write(write, _) = operation {
                std::mem::forget(write.buffer);
            }
        }
    }
}

fn poll_entry(descriptor: RawFd) -> squeue::Entry {
    opcode::PollAdd::new(Fd(descriptor), WATCHED as u32).multi(true).build()
}

/// A timeout, a signal or a full queue is no failure: the event loop comes round again.
fn tolerate(entered: io::Result<usize>) -> io::Result<()> {
    match entered.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)) => Ok(()),
        _ => entered.map(drop),
    }
}
