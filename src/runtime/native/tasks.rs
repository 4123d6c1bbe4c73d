//! Puts tasks on the executor's queues, and knows at every moment how many of them can run.
//!
//! That count is what lets the driver park. To keep it, tasks get wakers of ours, which also work from
//! other threads: they queue the task's number, and ring a doorbell only if its core is parked.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crossbeam_queue::SegQueue;
use futures_lite::future::poll_fn;
use slab::Slab;

use super::executor::Executor;
use crate::runtime::{LocalFuture, TaskQueue};

thread_local! {
    static CURRENT: OnceCell<Rc<Tasks>> = const { OnceCell::new() };
}

pub struct Tasks {
    table: RefCell<Slab<Task>>,
    executor: Executor,
    /// By queue.
    runnable: [Cell<usize>; 2],
    /// The controller's tasks that have been woken for the next round. glommio stays on a queue until it
    /// is empty, so tasks that kept waking each other there would shut the driver out.
    next_round: RefCell<Vec<Waker>>,
    stopped: Cell<bool>,
    /// Time spent in the controller's tasks. The broker's are too many to time, and have the rest.
    controller_busy: Cell<Duration>,
    inbox: Arc<Inbox>,
}

struct Task {
    queue: TaskQueue,
    runnable: bool,
    /// The executor's waker, known from the first poll on.
    schedule: Option<Waker>,
}

/// The part of a core that other threads touch.
struct Inbox {
    woken: SegQueue<usize>,
    parked: AtomicBool,
    doorbell: std::fs::File,
}

impl Tasks {
    /// Sets up this thread's tasks.
    pub fn install(executor: Executor) -> io::Result<Rc<Self>> {
        let inbox = Inbox { woken: SegQueue::new(), parked: AtomicBool::new(false), doorbell: eventfd()? };
        let tasks = Self {
            table: RefCell::default(),
            executor,
            runnable: Default::default(),
            next_round: RefCell::default(),
            stopped: Cell::new(false),
            controller_busy: Cell::default(),
            inbox: Arc::new(inbox),
        };
        Ok(CURRENT.with(|current| current.get_or_init(|| Rc::new(tasks)).clone()))
    }

    pub fn doorbell(&self) -> RawFd {
        self.inbox.doorbell.as_raw_fd()
    }

    pub fn spawn(self: &Rc<Self>, queue: TaskQueue, mut future: LocalFuture<()>) {
        let id = self.table.borrow_mut().insert(Task { queue, runnable: true, schedule: None });
        self.runnable[queue as usize].update(|count| count + 1);
        let waker = Waker::from(Arc::new(TaskWaker { id, inbox: self.inbox.clone() }));
        let tasks = self.clone();
        let task = poll_fn(move |cx| {
            if tasks.stopped.get() {
                return Poll::Pending;
            }
            tasks.table.borrow_mut()[id].schedule.get_or_insert_with(|| cx.waker().clone());
            tasks.mark_idle(id);
            tasks.charge_to(queue, || future.as_mut().poll(&mut Context::from_waker(&waker))).map(|()| {
                tasks.mark_idle(id);
                tasks.table.borrow_mut().remove(id);
            })
        });
        self.executor.spawn(queue, task);
    }

    pub async fn run_round(&self) {
        self.next_round.borrow_mut().drain(..).for_each(Waker::wake);
        self.executor.run_round(|queue| self.runnable[queue as usize].get()).await;
    }

    /// No task runs after this, so glommio's queues empty and it returns.
    pub fn stop(&self) {
        self.stopped.set(true);
    }

    fn charge_to<T>(&self, queue: TaskQueue, work: impl FnOnce() -> T) -> T {
        let started = (queue == TaskQueue::Controller).then(Instant::now);
        let output = work();
        if let Some(started) = started {
            self.controller_busy.update(|busy| busy + started.elapsed());
        }
        output
    }

    pub fn controller_busy(&self) -> Duration {
        self.controller_busy.get()
    }

    /// Whether nothing can run, as far as this thread has heard.
    pub fn are_idle(&self) -> bool {
        self.runnable.iter().all(|count| count.get() == 0) && self.inbox.woken.is_empty()
    }

    /// True if they are still idle. From then until `unpark`, a wake from another thread rings the doorbell.
    pub fn prepare_to_park(&self) -> bool {
        self.inbox.parked.store(true, Ordering::Relaxed);
        // Pairs with the waker's fence: it sees the flag, or this sees its task.
        fence(Ordering::SeqCst);
        let quiet = self.inbox.woken.is_empty();
        if !quiet {
            self.unpark();
        }
        quiet
    }

    pub fn unpark(&self) {
        self.inbox.parked.store(false, Ordering::Relaxed);
    }

    pub fn take_remote_wakes(&self) {
        let woken = &self.inbox.woken;
        std::iter::from_fn(|| woken.pop()).take(woken.len()).for_each(|id| self.wake(id));
    }

    /// A finished task's number may be another's by now, which costs that one a needless poll.
    fn wake(&self, id: usize) {
        let mut table = self.table.borrow_mut();
        if let Some(task) = table.get_mut(id)
            && !std::mem::replace(&mut task.runnable, true)
        {
            self.runnable[task.queue as usize].update(|count| count + 1);
            match task.queue {
                TaskQueue::Requests | TaskQueue::Background => {
                    task.schedule.iter().for_each(Waker::wake_by_ref)
                }
                TaskQueue::Controller => self.next_round.borrow_mut().extend(task.schedule.clone()),
            }
        }
    }

    fn mark_idle(&self, id: usize) {
        let task = &mut self.table.borrow_mut()[id];
        if std::mem::take(&mut task.runnable) {
            self.runnable[task.queue as usize].update(|count| count - 1);
        }
    }
}

struct TaskWaker {
    id: usize,
    inbox: Arc<Inbox>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let woke_here = CURRENT.try_with(|current| {
            let own = current.get().filter(|tasks| Arc::ptr_eq(&tasks.inbox, &self.inbox));
            own.inspect(|tasks| tasks.wake(self.id)).is_some()
        });
        if woke_here != Ok(true) {
            self.inbox.post(self.id);
        }
    }
}

impl Inbox {
    fn post(&self, id: usize) {
        self.woken.push(id);
        fence(Ordering::SeqCst);
        if self.parked.load(Ordering::Relaxed) && self.parked.swap(false, Ordering::Relaxed) {
            // The reactor reports each write, so nobody reads the counter; it would take 2^64 to fill.
            let _ = (&self.doorbell).write(&1u64.to_ne_bytes());
        }
    }
}

fn eventfd() -> io::Result<std::fs::File> {
    // SAFETY: the call takes no pointer.
    let descriptor = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { std::fs::File::from_raw_fd(descriptor) })
}
