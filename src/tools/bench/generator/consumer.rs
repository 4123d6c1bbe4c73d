//! A consumer: reads its share of a topic through a fetch session (KIP-227) with each leader. It joins no group.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;

use super::deliveries::{ProducerStream, ReadOutcome};
use super::values::Stamp;
use super::worker::{REQUEST_TIMEOUT, Worker, timed_out};
use super::{Nanos, WorkerStats};
use crate::client::{ClientError, ClusterError, Connection, FetchOptions, OffsetSpec};
use crate::wire::batch::{self, BatchError, BatchView};
use crate::wire::messages::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic, PartitionData};
use crate::wire::{ErrorCode, Records};

struct Consumer {
    worker: Rc<Worker>,
    topic: usize,
    subscription: usize,
    /// The next offset of each of its partitions.
    positions: RefCell<BTreeMap<usize, i64>>,
}

/// Why a consumer has to find its leaders again.
#[derive(Debug, thiserror::Error)]
enum FetchFailure {
    #[error(transparent)]
    Connection(#[from] ClientError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("{0}")]
    Refused(ErrorCode),
    #[error("{}", ErrorCode::OffsetOutOfRange)]
    OutOfRange(Vec<usize>),
}

/// One producer's consecutive records, which are normally a whole batch.
struct RecordRun {
    producer: u32,
    first: u64,
    dues: Vec<Nanos>,
}

pub async fn run(worker: Rc<Worker>, number: usize) -> Result<(), ClusterError> {
    let workload = &worker.job.workload;
    let group = number / workload.consumers;
    let member = number % workload.consumers;
    let positions =
        (member..workload.partitions).step_by(workload.consumers).map(|partition| (partition, 0)).collect();
    let topic = group / workload.subscriptions;
    let subscription = group % workload.subscriptions;
    let positions = RefCell::new(positions);
    let consumer = Rc::new(Consumer { worker: worker.clone(), topic, subscription, positions });
    let led = worker.metadata().topics[topic].by_leader(consumer.positions.borrow().keys().copied());
    for (leader, partitions) in led {
        consumer.follow(leader, partitions, Some(worker.connect(leader).await?));
    }
    worker.stats().counts.ready_clients += 1;
    Ok(())
}

impl Consumer {
    /// Reads from one leader until a fetch fails, and then from whichever brokers lead those partitions.
    fn follow(self: &Rc<Self>, leader: i32, partitions: Vec<usize>, connection: Option<Connection>) {
        let consumer = self.clone();
        self.worker.spawn(async move {
            let Err(failure) = consumer.read(leader, &partitions, connection).await;
            consumer.recover(failure).await;
            let led = consumer.worker.metadata().topics[consumer.topic].by_leader(partitions.into_iter());
            led.into_iter().for_each(|(leader, partitions)| consumer.follow(leader, partitions, None));
        });
    }

    async fn recover(&self, failure: FetchFailure) {
        self.worker.stats().record_error(format_args!("reading: {failure}"));
        self.worker.back_off().await;
        if let FetchFailure::OutOfRange(partitions) = failure
            && let Err(error) = self.go_to_start(partitions).await
        {
            self.worker.stats().record_error(error);
        }
    }

    /// What `auto.offset.reset=earliest` does.
    async fn go_to_start(&self, partitions: Vec<usize>) -> Result<(), ClusterError> {
        let metadata = self.worker.metadata();
        let topic = &metadata.topics[self.topic];
        let starts = self
            .worker
            .cluster
            .offsets(&metadata, topic, partitions.into_iter(), OffsetSpec::Earliest)
            .await?;
        let mut positions = self.positions.borrow_mut();
        for (partition, start) in starts {
            let was = positions.get_mut(&partition).map(|position| std::mem::replace(position, start));
            self.worker.stats().counts.shrunken_logs += u64::from(was > Some(start));
        }
        Ok(())
    }

    async fn read(
        &self,
        leader: i32,
        led: &[usize],
        connection: Option<Connection>,
    ) -> Result<Infallible, FetchFailure> {
        let mut connection = match connection {
            Some(connection) => connection,
            None => self.worker.connect(leader).await?,
        };
        let Worker { job, runtime, .. } = &*self.worker;
        let mut session = 0;
        let mut epoch = 0;
        let mut moved = Vec::new();
        loop {
            if job.consumers_paused.is_raised() && !job.consumers_resumed.is_raised() {
                job.consumers_resumed.wait().await;
            }
            let request = self.request(session, epoch, if epoch == 0 { led } else { &moved });
            let answer = runtime.before(runtime.now() + REQUEST_TIMEOUT, connection.call(&request)).await;
            let response = answer.ok_or_else(timed_out)??;
            (session, epoch) = match (response.error_code, response.session_id) {
                (ErrorCode::FetchSessionIdNotFound | ErrorCode::InvalidFetchSessionEpoch, _) => (0, 0),
                (ErrorCode::None, 0) => (0, 0),
                (ErrorCode::None, id) => (id, epoch.checked_add(1).unwrap_or(1)),
                (code, _) => return Err(FetchFailure::Refused(code)),
            };
            moved = self.take(&response)?;
        }
    }

    fn request(&self, session_id: i32, session_epoch: i32, partitions: &[usize]) -> FetchRequest {
        let topic = &self.worker.job.metadata.topics[self.topic];
        let positions = self.positions.borrow();
        let wanted = |partition: &usize| FetchPartition {
            partition: *partition as i32,
            fetch_offset: positions[partition],
            partition_max_bytes: FetchOptions::JAVA.partition_max_bytes,
            ..Default::default()
        };
        let topic = (!partitions.is_empty()).then(|| FetchTopic {
            topic: topic.name.clone(),
            topic_id: topic.id,
            partitions: partitions.iter().map(wanted).collect(),
        });
        FetchRequest {
            max_wait_ms: FetchOptions::JAVA.max_wait_ms,
            min_bytes: 1,
            max_bytes: FetchOptions::JAVA.max_bytes,
            session_id,
            session_epoch,
            topics: topic.into_iter().collect(),
            ..Default::default()
        }
    }

    /// Returns the partitions whose positions have moved.
    fn take(&self, response: &FetchResponse) -> Result<Vec<usize>, FetchFailure> {
        let now = self.worker.job.now();
        let mut stats = self.worker.stats();
        let mut moved = Vec::new();
        let mut out_of_range = Vec::new();
        for data in response.responses.iter().flat_map(|topic| &topic.partitions) {
            let partition = data.partition_index as usize;
            match data.error_code {
                ErrorCode::None if self.take_partition(&mut stats, data, now)? => moved.push(partition),
                ErrorCode::None => {}
                ErrorCode::OffsetOutOfRange => out_of_range.push(partition),
                code => return Err(FetchFailure::Refused(code)),
            }
        }
        if out_of_range.is_empty() { Ok(moved) } else { Err(FetchFailure::OutOfRange(out_of_range)) }
    }

    /// Returns whether the partition had new records.
    fn take_partition(
        &self,
        stats: &mut WorkerStats,
        data: &PartitionData,
        now: Nanos,
    ) -> Result<bool, BatchError> {
        let partition = data.partition_index as usize;
        let mut positions = self.positions.borrow_mut();
        let (Records::Bytes(bytes), Some(position)) = (&data.records, positions.get_mut(&partition)) else {
            return Ok(false);
        };
        let before = *position;
        // A response may end inside a batch.
        for batch in batch::batches(bytes).filter(|parsed| !matches!(parsed, Err(BatchError::Truncated))) {
            let batch = batch?;
            if batch.header.next_offset() > *position {
                self.take_batch(stats, partition, &batch, now)?;
                *position = batch.header.next_offset();
                stats.deliveries.reach(self.subscription, self.topic, partition, *position);
            }
        }
        Ok(*position > before)
    }

    fn take_batch(
        &self,
        stats: &mut WorkerStats,
        partition: usize,
        batch: &BatchView<'_>,
        now: Nanos,
    ) -> Result<(), BatchError> {
        batch.check_crc()?;
        let mut records = batch.records().holding(usize::MAX);
        let mut run = RecordRun { producer: 0, first: 0, dues: Vec::new() };
        while let Some(record) = records.next_record()? {
            let stamp = record.value.and_then(Stamp::read).filter(|stamp| stamp.due <= now);
            let Some(Stamp { due, producer, sequence }) = stamp else {
                stats.record_error("reading: a record is not one of this run's");
                continue;
            };
            if (producer, sequence) != (run.producer, run.first + run.dues.len() as u64) {
                self.count(stats, partition, &run, now);
                run = RecordRun { producer, first: sequence, dues: Vec::new() };
            }
            run.dues.push(due);
        }
        self.count(stats, partition, &run, now);
        Ok(())
    }

    fn count(
        &self,
        stats: &mut WorkerStats,
        partition: usize,
        RecordRun { producer, first, dues }: &RecordRun,
        now: Nanos,
    ) {
        if dues.is_empty() {
            return;
        }
        let stream = ProducerStream { topic: self.topic, partition, producer: *producer };
        let sequences = *first..first + dues.len() as u64;
        let ReadOutcome { passed, repeated } = stats.deliveries.read(self.subscription, stream, sequences);
        // A record's latency is that of its first arrival.
        let fresh = &dues[repeated as usize..];
        let measured = fresh.iter().filter(|&&due| self.worker.job.is_measured(due));
        measured.for_each(|&due| stats.latencies.end_to_end.record(now - due));
        stats.counts.passed += passed;
        stats.counts.repeated += repeated;
        stats.counts.received += fresh.len() as u64;
    }
}
