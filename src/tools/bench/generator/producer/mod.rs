//! A producer: makes each record when it is due, whatever has become of those before it.

mod accumulator;
mod sender;

use std::cell::RefCell;
use std::rc::Rc;

use futures_lite::future::{self, yield_now};

use self::accumulator::RecordAccumulator;
use super::schedule::due_at;
use super::values::Stamp;
use super::worker::Worker;
use super::{LoadJob, Nanos};
use crate::client::{ClusterError, Connection, ProducerIdAndEpoch};
use crate::runtime::Signal;
use crate::tools::bench::workload::Keys;

/// How much a producer makes before the thread's other tasks get a turn, in bytes and in records.
const BURST_BYTES: usize = 256 << 10;
const BURST_RECORDS: usize = 1000;
/// A thread wakes at most this often. Waking for each record of a high rate would take all its time.
const TICK: Nanos = 50_000;

/// The state that a producer's record source shares with its senders, of which it has one for each broker.
struct LoadProducer {
    worker: Rc<Worker>,
    number: u32,
    topic: usize,
    accumulator: RefCell<RecordAccumulator>,
    /// Raised when responses have made room in the accumulator.
    room: Signal,
}

struct RecordGenerator {
    producer: Rc<LoadProducer>,
    /// The next record's number, among those of all producers.
    next_record: u64,
    /// Where records without a key go.
    partition: usize,
    /// When the accumulator last had room again. A wait for room is the broker's doing, and is not counted as lateness.
    had_room_from: Nanos,
    value: Vec<u8>,
}

enum NextStep {
    SleepUntil(Nanos),
    WaitForRoom,
    Yield,
    Done,
}

pub async fn run(worker: Rc<Worker>, number: usize) -> Result<(), ClusterError> {
    let job = worker.job.clone();
    let topic = number / job.workload.producers;
    let identity = if job.workload.is_idempotent() { Some(init_producer_id(&worker).await?) } else { None };
    let accumulator =
        RefCell::new(RecordAccumulator::new(&job.workload, &job.metadata.topics[topic], identity));
    let producer =
        Rc::new(LoadProducer { worker, number: number as u32, topic, accumulator, room: Signal::default() });
    let nodes = producer.accumulator.borrow().nodes();
    for node in nodes {
        producer.spawn_sender(node, Some(producer.worker.connect(node).await?));
    }
    producer.worker.stats().counts.ready_clients += 1;
    job.begun.wait().await;

    let partition = number % job.workload.partitions;
    let mut source = RecordGenerator {
        producer,
        next_record: number as u64,
        partition,
        had_room_from: 0,
        value: Vec::new(),
    };
    // An early end must cut short a long sleep.
    future::or(source.generate(), job.ended.wait()).await;
    source.generate().await;
    source.producer.worker.stats().counts.finished_producers += 1;
    Ok(())
}

async fn init_producer_id(worker: &Worker) -> Result<ProducerIdAndEpoch, ClusterError> {
    loop {
        match worker.cluster.init_producer_id().await {
            Err(error) if error.is_retriable() => worker.back_off().await,
            outcome => return outcome,
        }
    }
}

impl LoadProducer {
    fn spawn_sender(self: &Rc<Self>, node: i32, connection: Option<Connection>) {
        self.worker.spawn(sender::run(self.clone(), node, connection));
    }
}

impl RecordGenerator {
    async fn generate(&mut self) {
        let producer = self.producer.clone();
        let Worker { job, runtime, .. } = &*producer.worker;
        loop {
            match self.burst(&producer, job) {
                NextStep::SleepUntil(due) => runtime.sleep_until(job.instant(wake_time(job, due))).await,
                NextStep::Yield => yield_now().await,
                NextStep::WaitForRoom => {
                    producer.room.wait().await;
                    self.had_room_from = job.now();
                }
                NextStep::Done => return,
            }
        }
    }

    /// Queues the records that are due.
    fn burst(&mut self, producer: &LoadProducer, job: &LoadJob) -> NextStep {
        let now = job.now();
        let end = job.end();
        let unix_ms = producer.worker.runtime.unix_ms();
        let mut accumulator = producer.accumulator.borrow_mut();
        let mut stats = producer.worker.stats();
        let rate = job.workload.rate.fixed();
        for _ in 0..(BURST_BYTES / job.workload.record_size).clamp(1, BURST_RECORDS) {
            let due = rate.map_or(now, |rate| due_at(self.next_record, rate));
            match () {
                () if due >= end => return NextStep::Done,
                () if due > now => return NextStep::SleepUntil(due),
                () if accumulator.is_full() => return NextStep::WaitForRoom,
                () => self.queue(job, &mut accumulator, due, unix_ms),
            }
            stats.counts.sent += 1;
            if rate.is_some() && job.is_measured(due) {
                stats.latencies.lateness.record(now.saturating_sub(due.max(self.had_room_from)));
            }
        }
        NextStep::Yield
    }

    fn queue(&mut self, job: &LoadJob, accumulator: &mut RecordAccumulator, due: Nanos, unix_ms: i64) {
        let workload = &job.workload;
        let record = self.next_record;
        let own_record = record / workload.all_producers() as u64;
        let key = match workload.keys {
            Keys::None => None,
            Keys::Cycle(count) => Some((own_record + u64::from(self.producer.number)) % count),
            Keys::Random => Some(fastrand::u64(..)),
        };
        let partition = match key {
            Some(key) => fastrand::Rng::with_seed(key).usize(..workload.partitions),
            None if accumulator.has_open_batch(self.partition) => self.partition,
            None => (self.partition + 1) % workload.partitions,
        };
        let stamp =
            Stamp { due, producer: self.producer.number, sequence: accumulator.next_sequence(partition) };
        job.values.fill(&mut self.value, own_record, stamp);
        let key = key.map(u64::to_be_bytes);
        accumulator.add(partition, due, unix_ms, key.as_ref().map(|key| &key[..]), &self.value);
        self.partition = partition;
        self.next_record += workload.all_producers() as u64;
    }
}

fn wake_time(job: &LoadJob, due: Nanos) -> Nanos {
    let threads = job.all_stats.len().min(job.workload.all_producers()) as u64;
    let is_dense = job.workload.rate.fixed().is_some_and(|rate| due_at(threads, rate) < TICK);
    if is_dense { due.next_multiple_of(TICK) } else { due }
}
