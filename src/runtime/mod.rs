//! The machine as one core sees it: time, tasks, sockets and files.
//!
//! Everything above this module reaches the machine through [`Runtime`], so the same code runs on
//! io_uring, on epoll and in the simulator.
//!
//! It covers what Kafka has in `Time`, `KafkaScheduler` and `Selector`, and takes from Java's thread pools and NIO.

mod disk;
mod dns;
mod durable;
mod flag;
mod helper_thread;
mod lanes;
mod native;
mod net;
mod os_disk;
mod process;
mod semaphore;
mod signal;
#[cfg(any(test, fuzzing))]
pub mod sim;
mod task;

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

pub use disk::{DirEntry, Disk, File, FileLock, FileRegion, Space};
pub use dns::{DnsCache, LookUpCallback};
pub use durable::{AlignedBuffer, DurableFile, DurableWrite, DurablyWritten};
pub use flag::Flag;
pub use helper_thread::{offer_cpu, should_pause};
pub use lanes::{CoreId, Lanes};
pub use native::{IoUringUnavailable, Machine, StartError};
pub use net::{Accepted, Listener, Socket, SocketBuffers};
pub use os_disk::OsDisk;
pub use process::{
    Cpus, INTERRUPTED, Limit, StopSignals, emptied_block, end_with_this_thread, is_in_private_tmp,
    keep_freed_memory, mount_of, run_as_batch, thread_cpu_time,
};
pub use semaphore::Semaphore;
pub use signal::Signal;

pub type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;

/// One core's view of the machine. Its tasks' wakers work from any thread.
pub trait Runtime {
    fn now(&self) -> Instant;
    /// The wall clock, in milliseconds since 1970.
    fn unix_ms(&self) -> i64;
    fn random(&self) -> u64;
    /// Wakes `waker` once, when `deadline` has passed.
    fn set_timer(&self, deadline: Instant, waker: Waker) -> TimerId;
    fn cancel_timer(&self, timer: TimerId);

    fn spawn_boxed(&self, queue: TaskQueue, task: LocalFuture<()>);
    /// Like `should_yield`, for a caller that has just read the clock.
    fn should_yield_at(&self, now: Instant) -> bool;
    /// How many other tasks of [`TaskQueue::Requests`] are ready to run.
    fn ready_requests(&self) -> usize;
    /// Runs `job` on a helper thread.
    fn offload_boxed(&self, work: Work, job: Box<dyn FnOnce() + Send>);
    /// What this core has spent its time on since it started.
    fn usage(&self) -> Usage;
    /// How busy any core of this process has just been. It costs no message.
    fn load(&self, core: CoreId) -> CoreLoad;

    fn listen(&self, address: SocketAddr, buffers: SocketBuffers) -> io::Result<Box<dyn Listener>>;
    fn adopt(&self, accepted: Accepted) -> io::Result<Box<dyn Socket>>;
    fn connect_to(&self, address: SocketAddr) -> LocalFuture<io::Result<Box<dyn Socket>>>;
    /// Asks the system's resolver. Callers use `resolve`, which is built on this and on `dns_cache`.
    fn look_up(&self, host: &str, on_answer: LookUpCallback);
    fn dns_cache(&self) -> &Arc<DnsCache>;

    fn disk(&self) -> Arc<dyn Disk>;
    /// On the io_uring if that needs no thread, or else on a helper thread for `work`.
    fn write_durably(&self, write: DurableWrite, work: Work) -> LocalFuture<DurablyWritten>;
}

/// A timer's deadline, and a serial number that tells equal deadlines apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerId(Instant, u64);

/// The queue that a task runs on. When several have work, they divide the core by their shares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskQueue {
    /// Whatever a client or a follower is waiting for. Each of its tasks has a time slice of its own.
    Requests,
    /// The metadata quorum, the controller and the broker's heartbeats.
    Controller,
    /// Long work that no request waits for, such as retention and checkpoints. It has a tenth of the
    /// shares of either other queue, and all the time that they leave.
    Background,
}

/// What a helper thread is asked to do. Each kind has its own threads, so none waits behind another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Waits for a disk. The number is the log directory's, and each directory has its own threads.
    Disk(usize),
    /// Like `Disk`, for the long syncs and removals that would hold up a read or a roll.
    Flush(usize),
    /// Like `Disk`, for appends and rolls, which should wait behind no read and no sync.
    Append(usize),
    /// Like `Disk`, for writing to the journal and making its files, which commits wait for.
    Journal(usize),
    /// Copies between two log directories, either of which may stall.
    Move { from: usize, to: usize },
    /// Validates produced batches, unless one decompresses to far more than its size.
    Batches,
    /// Validates the batches that `Batches` gave up on, at a low priority.
    HeavyBatches,
    /// Like `Disk`, for look-ups by timestamp that meet such heavy batches.
    HeavySearch(usize),
    /// The cryptography of TLS handshakes and SASL, which nodes need in order to reach each other.
    Authentication,
    /// Replays metadata snapshots, which must not wait behind any client.
    Metadata,
    /// Other CPU work that a request waits for, such as a group's assignment.
    Compute,
    /// Builds Metadata responses for many partitions, which clients may all ask for at once.
    Responses,
    /// Compacts one log directory's logs. It runs at a low priority.
    Compaction(usize),
    /// Matches clients' regular expressions, at a low priority. That can take minutes, so a job stops when
    /// it [`should_pause`], and queues again.
    Patterns,
    /// Writes the metrics page, which no request should wait behind.
    Report,
    /// Waits for DNS. Every job gets a thread at once, so callers must bound their own.
    Resolve,
    /// Reads keys, certificates and tokens. Every job gets a thread at once, since any file may be on a hung mount.
    Secrets,
}

/// How a core has spent its time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// Time spent running tasks and their I/O.
    pub busy: Duration,
    /// The part of `busy` that the controller's task queue took.
    pub controller: Duration,
    /// Time spent parked or polling, with nothing to do.
    pub idle: Duration,
    /// The thread's CPU time, which also counts the cost of parking.
    pub cpu: Duration,
}

/// How busy a core has been over some 20 ms.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CoreLoad {
    /// The share of the time that it was not idle, from 0 to 1.
    pub busy: f32,
    /// How many times a second it ran out of work and then got more.
    pub wakeups: f32,
}

impl CoreLoad {
    /// A core that is busier than this has no time to spare.
    pub const SATURATED: f32 = 0.9;
}
