//! A producer's batches, from their first record until a sender takes them, like Kafka's `RecordAccumulator`.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use crate::client::{ProducerIdAndEpoch, TopicMetadata};
use crate::runtime::Signal;
use crate::tools::bench::generator::{Nanos, nanos};
use crate::tools::bench::workload::{Keys, Workload};
use crate::wire::batch::{Batch, BatchBuilder, BatchHeader, Codec, Compression};

/// About what a record takes besides its key and value.
const RECORD_OVERHEAD: usize = 9;
/// About what a queued record takes in memory besides its value, if it has a batch to itself.
const QUEUED_OVERHEAD: usize = 250;
/// Java's `buffer.memory`, and the most for all producers together.
const BUFFER: usize = 32 << 20;
const ALL_BUFFERS: usize = 1 << 30;

pub struct RecordAccumulator {
    partitions: Vec<PartitionQueue>,
    leader_queues: BTreeMap<i32, LeaderQueue>,
    identity: Option<ProducerIdAndEpoch>,
    codec: Codec,
    linger: Nanos,
    /// Before compression.
    batch_size: usize,
    max_request_size: usize,
    /// Records that have no answer yet.
    unanswered: usize,
    capacity: usize,
}

struct PartitionQueue {
    leader: i32,
    next_sequence: u64,
    sealed: VecDeque<SealedBatch>,
    open: Option<Box<OpenBatch>>,
}

/// The partitions that have batches for one broker.
#[derive(Default)]
struct LeaderQueue {
    waiting: VecDeque<usize>,
    ready_at: Option<Nanos>,
    ready_sooner: Rc<Signal>,
}

struct OpenBatch {
    builder: BatchBuilder,
    size: usize,
    dues: Vec<Nanos>,
}

pub struct SealedBatch {
    pub partition: usize,
    pub sequences: Range<u64>,
    pub dues: Vec<Nanos>,
    pub bytes: Bytes,
}

impl RecordAccumulator {
    pub fn new(workload: &Workload, topic: &TopicMetadata, identity: Option<ProducerIdAndEpoch>) -> Self {
        let queue =
            |&leader| PartitionQueue { leader, next_sequence: 0, sealed: VecDeque::new(), open: None };
        let leader_queues: BTreeMap<_, _> =
            topic.leaders.iter().map(|&node| (node, LeaderQueue::default())).collect();
        let in_a_batch = (workload.batch_size / (workload.record_size + RECORD_OVERHEAD)).max(1);
        let buffer = BUFFER.min(ALL_BUFFERS / workload.all_producers());
        let buffered = (buffer / (workload.record_size + QUEUED_OVERHEAD)).max(2 * in_a_batch);
        let lingering =
            if workload.linger.is_zero() || workload.keys == Keys::None { 0 } else { topic.leaders.len() };
        Self {
            partitions: topic.leaders.iter().map(queue).collect(),
            capacity: match workload.rate.fixed() {
                Some(_) => buffered,
                // In a closed loop, records beyond those that keep the senders busy would only wait.
                None => buffered.min((leader_queues.len() * workload.max_in_flight + lingering) * in_a_batch),
            },
            leader_queues,
            identity,
            codec: Codec { compression: workload.compression, level: None },
            linger: nanos(workload.linger),
            batch_size: workload.batch_size,
            max_request_size: workload.max_request_size,
            unanswered: 0,
        }
    }

    pub fn nodes(&self) -> Vec<i32> {
        self.leader_queues.keys().copied().collect()
    }

    pub fn is_full(&self) -> bool {
        self.unanswered >= self.capacity
    }

    pub fn has_open_batch(&self, partition: usize) -> bool {
        self.partitions[partition].open.is_some()
    }

    pub fn next_sequence(&self, partition: usize) -> u64 {
        self.partitions[partition].next_sequence
    }

    pub fn add(&mut self, partition: usize, due: Nanos, unix_ms: i64, key: Option<&[u8]>, value: &[u8]) {
        let queue = &mut self.partitions[partition];
        let was_empty = queue.is_empty();
        let open = queue.open.get_or_insert_with(|| OpenBatch::new(self.identity, queue.next_sequence));
        let size = RECORD_OVERHEAD + key.map_or(0, <[u8]>::len) + value.len();
        open.builder.push(unix_ms, key, Some(value));
        open.dues.push(due);
        open.size += size;
        queue.next_sequence += 1;
        self.unanswered += 1;

        let is_full = open.size + size > self.batch_size;
        if is_full {
            queue.seal(partition, self.codec);
        }
        if was_empty || is_full {
            self.schedule(partition, was_empty);
        }
    }

    /// When the broker should get its next request.
    pub fn ready_at(&self, node: i32) -> Option<Nanos> {
        self.leader_queues.get(&node)?.ready_at
    }

    /// A signal that is raised when [`Self::ready_at`] moves earlier for this broker.
    pub fn signal(&mut self, node: i32) -> Rc<Signal> {
        self.leader_queues.entry(node).or_default().ready_sooner.clone()
    }

    /// One request's worth: the oldest batch of each partition, full or not, as Java's producer takes them.
    pub fn take(&mut self, node: i32) -> Vec<SealedBatch> {
        let leader_queue = self.leader_queues.entry(node).or_default();
        let mut taken = Vec::new();
        let mut size = 0;
        for _ in 0..leader_queue.waiting.len() {
            let Some(&partition) = leader_queue.waiting.front() else { break };
            let queue = &mut self.partitions[partition];
            size += queue.first_size();
            if size > self.max_request_size && !taken.is_empty() {
                break;
            }
            if queue.sealed.is_empty() {
                queue.seal(partition, self.codec);
            }
            taken.extend(queue.sealed.pop_front());
            leader_queue.waiting.pop_front();
            leader_queue.waiting.extend((!queue.is_empty()).then_some(partition));
        }
        leader_queue.ready_at = leader_queue
            .waiting
            .iter()
            .filter_map(|&partition| self.partitions[partition].ready_at(self.linger))
            .min();
        taken
    }

    pub fn release(&mut self, batch: &SealedBatch) {
        debug_assert!(batch.dues.len() <= self.unanswered, "a batch is released once");
        self.unanswered -= batch.dues.len();
    }

    /// Takes back the batches to retry, and moves all that was queued for `node` to the partitions' current leaders.
    ///
    /// Nothing may be in flight to that broker. Returns the brokers that have no sender yet.
    pub fn reroute(&mut self, node: i32, retries: Vec<SealedBatch>, topic: &TopicMetadata) -> Vec<i32> {
        let known = self.nodes();
        for batch in retries.into_iter().rev() {
            self.partitions[batch.partition].sealed.push_front(batch);
        }
        let leader_queue = self.leader_queues.entry(node).or_default();
        (leader_queue.waiting, leader_queue.ready_at) = (VecDeque::new(), None);
        for partition in 0..self.partitions.len() {
            if self.partitions[partition].leader == node {
                self.partitions[partition].leader = topic.leader(partition);
                self.schedule(partition, !self.partitions[partition].is_empty());
            }
        }
        self.nodes().into_iter().filter(|node| !known.contains(node)).collect()
    }

    fn schedule(&mut self, partition: usize, joins_leader_queue: bool) {
        let queue = &self.partitions[partition];
        let leader_queue = self.leader_queues.entry(queue.leader).or_default();
        leader_queue.waiting.extend(joins_leader_queue.then_some(partition));
        if let Some(time) = queue.ready_at(self.linger)
            && leader_queue.ready_at.is_none_or(|known| time < known)
        {
            leader_queue.ready_at = Some(time);
            leader_queue.ready_sooner.raise();
        }
    }
}

impl PartitionQueue {
    fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.open.is_none()
    }

    fn ready_at(&self, linger: Nanos) -> Option<Nanos> {
        if self.sealed.is_empty() { Some(self.open.as_ref()?.dues.first()? + linger) } else { Some(0) }
    }

    fn first_size(&self) -> usize {
        self.sealed
            .front()
            .map(|batch| batch.bytes.len())
            .or(self.open.as_ref().map(|batch| batch.size))
            .unwrap_or(0)
    }

    fn seal(&mut self, partition: usize, codec: Codec) {
        let Some(open) = self.open.take() else { return };
        let sequences = self.next_sequence - open.dues.len() as u64..self.next_sequence;
        let bytes = compress(open.builder.finish(), codec).to_bytes();
        self.sealed.push_back(SealedBatch { partition, sequences, dues: open.dues, bytes });
    }
}

impl OpenBatch {
    fn new(identity: Option<ProducerIdAndEpoch>, sequence: u64) -> Box<Self> {
        let builder = match identity {
            Some(ProducerIdAndEpoch { id, epoch }) => {
                BatchBuilder::new(Compression::None).producer(id, epoch, sequence as i32 & i32::MAX)
            }
            None => BatchBuilder::new(Compression::None),
        };
        Box::new(Self { builder, size: BatchHeader::SIZE, dues: Vec::new() })
    }
}

/// Compression is left until a batch is sealed, since a compressor for each open batch would take much memory.
fn compress(plain: Batch, codec: Codec) -> Batch {
    if codec.compression == Compression::None {
        return plain;
    }
    let mut records = plain.view().records();
    let mut builder = BatchBuilder::replacing(&plain.header, codec, None);
    while let Ok(Some(record)) = records.next_record() {
        builder.push_record(&record);
    }
    builder.finish()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn topic(leaders: &[i32]) -> TopicMetadata {
        TopicMetadata { name: "t".into(), leaders: leaders.into(), ..TopicMetadata::default() }
    }

    /// Three records fill a batch.
    fn accumulator(leaders: &[i32], records: &[(usize, Nanos)]) -> RecordAccumulator {
        let workload = Workload { batch_size: 400, linger: Duration::from_nanos(50), ..Workload::default() };
        let mut accumulator =
            RecordAccumulator::new(&workload, &topic(leaders), Some(ProducerIdAndEpoch { id: 1, epoch: 0 }));
        records.iter().for_each(|&(partition, due)| accumulator.add(partition, due, 0, None, &[0; 100]));
        accumulator
    }

    fn contents(batches: &[SealedBatch]) -> Vec<(usize, Range<u64>)> {
        batches.iter().map(|batch| (batch.partition, batch.sequences.clone())).collect()
    }

    #[test]
    fn a_batch_lingers_from_its_first_record_unless_it_is_full() {
        let mut accumulator =
            accumulator(&[1, 1, 2], &[(0, 10), (2, 20), (1, 30), (2, 31), (2, 32), (2, 33)]);
        assert_eq!((accumulator.ready_at(1), accumulator.ready_at(2)), (Some(60), Some(0)));
        assert_eq!(contents(&accumulator.take(1)), [(0, 0..1), (1, 0..1)]);
        assert_eq!(contents(&accumulator.take(2)), [(2, 0..3)]);
        assert_eq!((accumulator.ready_at(1), accumulator.ready_at(2)), (None, Some(83)));
    }

    #[test]
    fn refused_batches_go_to_the_new_leader_first_and_in_order() {
        let mut accumulator = accumulator(&[1, 1], &[(0, 1); 7]);
        let retries = [accumulator.take(1), accumulator.take(1)].into_iter().flatten().collect();
        assert_eq!(accumulator.reroute(1, retries, &topic(&[5, 1])), [5]);

        assert_eq!(accumulator.ready_at(1), None);
        let resent: Vec<_> = (0..4).flat_map(|_| accumulator.take(5)).collect();
        assert_eq!(contents(&resent), [(0, 0..3), (0, 3..6), (0, 6..7)]);
        assert_eq!(BatchHeader::parse(&resent[1].bytes).unwrap().base_sequence, 3);
    }
}
