//! One core's epoll, for where io_uring is blocked. Each poll for events costs a system call, and syncs need a thread.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::reactor::{Reactor, Readiness, WATCHED};
use crate::runtime::{DurableWrite, DurablyWritten, LocalFuture};

const EVENTS_PER_TURN: usize = 1024;

pub struct Epoll {
    epoll: OwnedFd,
    /// Events that have not been dispatched yet.
    events: RefCell<Vec<libc::epoll_event>>,
    watched: RefCell<FxHashMap<u64, (RawFd, Rc<Readiness>)>>,
    last_token: Cell<u64>,
    /// Before Linux 5.11, and under older seccomp filters, a wait is in whole milliseconds.
    has_fine_waits: Cell<bool>,
}

impl Epoll {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and the descriptor is new, so nothing else owns it.
        let epoll = unsafe { OwnedFd::from_raw_fd(checked(libc::epoll_create1(libc::EPOLL_CLOEXEC))?) };
        Ok(Self {
            epoll,
            events: RefCell::new(Vec::with_capacity(EVENTS_PER_TURN)),
            watched: RefCell::default(),
            last_token: Cell::new(0),
            has_fine_waits: Cell::new(true),
        })
    }

    fn control(&self, operation: i32, descriptor: RawFd, token: u64) -> io::Result<()> {
        let mut event = libc::epoll_event { events: (WATCHED | libc::EPOLLET) as u32, u64: token };
        // SAFETY: the pointer is to a live event.
        checked(unsafe { libc::epoll_ctl(self.epoll.as_raw_fd(), operation, descriptor, &mut event) })
            .map(drop)
    }

    fn wait(&self, events: &mut Vec<libc::epoll_event>, limit: Option<Duration>) -> io::Result<()> {
        debug_assert!(events.is_empty(), "events would be overwritten before they are dispatched");
        let epoll = self.epoll.as_raw_fd();
        let list = events.as_mut_ptr();
        let room = events.capacity() as i32;
        let count = checked(match limit.filter(|_| self.has_fine_waits.get()) {
            Some(limit) => {
                let time = [limit.as_secs() as i64, limit.subsec_nanos().into()];
                // SAFETY: the list has room for that many events, and `time` is the kernel's timespec.
                unsafe {
                    libc::syscall(libc::SYS_epoll_pwait2, epoll, list, room, &time, 0usize, 0usize) as i32
                }
            }
            // SAFETY: the list has room for that many events.
            None => unsafe { libc::epoll_wait(epoll, list, room, limit.map_or(-1, whole_milliseconds)) },
        })?;
        // SAFETY: the kernel has just written that many.
        unsafe { events.set_len(count as usize) };
        Ok(())
    }
}

impl Reactor for Epoll {
    fn register(&self, descriptor: RawFd, readiness: Rc<Readiness>) -> io::Result<u64> {
        let token = self.last_token.replace(self.last_token.get() + 1);
        self.control(libc::EPOLL_CTL_ADD, descriptor, token)?;
        self.watched.borrow_mut().insert(token, (descriptor, readiness));
        Ok(token)
    }

    fn deregister(&self, token: u64) {
        let removed = self.watched.borrow_mut().remove(&token);
        if let Some((descriptor, _)) = removed {
            // If this fails, `dispatch` ignores the events that still come.
            let _ = self.control(libc::EPOLL_CTL_DEL, descriptor, token);
        }
    }

    fn write(&self, write: DurableWrite) -> Result<LocalFuture<DurablyWritten>, DurableWrite> {
        Err(write)
    }

    fn submit(&self) -> io::Result<()> {
        self.park(Some(Duration::ZERO))
    }

    fn park(&self, limit: Option<Duration>) -> io::Result<()> {
        let mut events = self.events.borrow_mut();
        if !events.is_empty() {
            return Ok(());
        }
        let waited = self.wait(&mut events, limit);
        match waited.as_ref().map_err(io::Error::raw_os_error) {
            Err(Some(libc::EINTR)) => Ok(()),
            Err(Some(libc::ENOSYS | libc::EPERM)) if self.has_fine_waits.replace(false) => Ok(()),
            _ => waited,
        }
    }

    fn has_events(&self) -> bool {
        !self.events.borrow().is_empty()
    }

    fn dispatch(&self) {
        let watched = self.watched.borrow();
        for libc::epoll_event { events, u64: token } in self.events.borrow_mut().drain(..) {
            watched.get(&token).into_iter().for_each(|(_, readiness)| readiness.report(events as i32));
        }
    }
}

/// Rounded up, or the core would spin through the last millisecond.
fn whole_milliseconds(limit: Duration) -> i32 {
    limit.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX)
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
