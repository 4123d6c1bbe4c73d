//! Produce requests, and a simple producer with one request in flight to each leader.

use std::collections::BTreeMap;
use std::slice;

use bytes::Bytes;

use super::timeouts::REQUEST_TIMEOUT_MS;
use super::{Cluster, ClusterError, ClusterMetadata, TopicMetadata, TopicPartition, join_all};
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::wire::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse, TopicProduceData,
};
use crate::wire::{ErrorCode, Str};

const ACKS_ALL: i16 = -1;

#[derive(Debug, Clone, Copy)]
pub struct ProducerIdAndEpoch {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerIdAndEpoch {
    pub(super) fn from_response(response: &InitProducerIdResponse) -> Result<Self, ClusterError> {
        ClusterError::check(response.error_code, None, || "get a producer id".into())?;
        Ok(Self { id: response.producer_id, epoch: response.producer_epoch })
    }
}

/// A request with `acks=all`, for batches of one topic, each with its partition's index.
pub fn produce_request(
    topic: &TopicMetadata,
    batches: impl IntoIterator<Item = (i32, Bytes)>,
) -> ProduceRequest {
    let data = |(index, batch)| PartitionProduceData { index, records: Some(batch) };
    let partition_data = batches.into_iter().map(data).collect();
    ProduceRequest {
        transactional_id: None,
        acks: ACKS_ALL,
        timeout_ms: REQUEST_TIMEOUT_MS,
        topic_data: vec![TopicProduceData { name: topic.name.clone(), topic_id: topic.id, partition_data }],
    }
}

/// A record's key and value.
pub type KeyAndValue<'a> = (Option<&'a [u8]>, &'a [u8]);

/// Fails unless the response acknowledges something, and every batch in it.
pub fn check_produce(topic: &Str, response: ProduceResponse) -> Result<(), ClusterError> {
    let mut partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses).peekable();
    partitions.peek().ok_or_else(|| unanswered(topic))?;
    partitions.try_for_each(|partition| check_partition(topic, partition))
}

fn check_partition(topic: &Str, partition: &PartitionProduceResponse) -> Result<(), ClusterError> {
    ClusterError::check(partition.error_code, partition.error_message.clone(), || {
        format!("write to {}", TopicPartition::new(topic, partition.index))
    })
}

fn unanswered(topic: &Str) -> ClusterError {
    ClusterError::Refused {
        action: format!("write to {topic}"),
        code: ErrorCode::UnknownServerError,
        message: None,
    }
}

impl Cluster {
    /// For an idempotent producer that has no transactions.
    pub async fn init_producer_id(&self) -> Result<ProducerIdAndEpoch, ClusterError> {
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        ProducerIdAndEpoch::from_response(&self.ask_any(&request).await?)
    }

    /// Writes the same batch to every partition of a topic, with one request for each leader in turn.
    pub async fn produce_to_each(
        &self,
        metadata: &ClusterMetadata,
        topic: &TopicMetadata,
        batch: &Bytes,
        transactional_id: Option<&Str>,
    ) -> Result<(), ClusterError> {
        for (leader, partitions) in topic.by_leader(0..topic.leaders.len()) {
            let batches = partitions.into_iter().map(|index| (index as i32, batch.clone()));
            let request = ProduceRequest {
                transactional_id: transactional_id.cloned(),
                ..produce_request(topic, batches)
            };
            check_produce(&topic.name, self.ask(metadata.endpoint(leader)?, &request).await?)?;
        }
        Ok(())
    }
}

/// Writes to one topic, a batch for each partition at a time, and follows its leaders as they change.
pub struct BatchWriter {
    /// 1, or -1 for all, which is the default.
    pub acks: i16,
    pub compression: Compression,
    cluster: Cluster,
    topic: Str,
    /// Of that topic alone.
    metadata: ClusterMetadata,
    /// `None` unless the writer is idempotent.
    producer: Option<ProducerIdAndEpoch>,
    /// The next sequence number of each partition.
    sequences: BTreeMap<i32, i32>,
}

impl BatchWriter {
    /// With `creates`, a missing topic is created if the cluster creates topics on first use.
    pub async fn new(cluster: &Cluster, topic: Str, creates: bool) -> Result<Self, ClusterError> {
        let metadata = cluster
            .retrying(async || cluster.request_metadata(slice::from_ref(&topic), creates).await)
            .await?;
        Ok(Self {
            acks: ACKS_ALL,
            compression: Compression::None,
            cluster: cluster.clone(),
            topic,
            metadata,
            producer: None,
            sequences: BTreeMap::new(),
        })
    }

    /// From now on, a batch that is retried is still written only once.
    pub async fn enable_idempotence(&mut self) -> Result<(), ClusterError> {
        self.producer = Some(self.cluster.retrying(async || self.cluster.init_producer_id().await).await?);
        self.sequences.clear();
        Ok(())
    }

    pub fn partitions(&self) -> usize {
        self.metadata.topics[0].leaders.len()
    }

    /// Writes keys and values as one batch, and returns its first offset once that is acknowledged.
    pub async fn write(&mut self, index: i32, records: &[KeyAndValue<'_>]) -> Result<i64, ClusterError> {
        Ok(self.write_all([(index, records)]).await?[&index])
    }

    /// Like [`Self::write`], for a batch to each of several partitions. Only the batches that fail are sent again.
    pub async fn write_all<'a>(
        &mut self,
        batches: impl IntoIterator<Item = (i32, &'a [KeyAndValue<'a>])>,
    ) -> Result<BTreeMap<i32, i64>, ClusterError> {
        let encode =
            |(index, records)| (TopicPartition::new(&self.topic, index), self.encode(index, records));
        let batches: Vec<_> = batches.into_iter().map(encode).collect();
        let mut base_offsets = BTreeMap::new();
        let mut is_retry = false;
        let attempt = async || {
            if std::mem::replace(&mut is_retry, true) {
                self.metadata = self.cluster.metadata(slice::from_ref(&self.topic)).await?;
            }
            let unwritten =
                batches.iter().filter(|(partition, _)| !base_offsets.contains_key(&partition.index));
            let led = self.metadata.by_leader(unwritten.map(|(partition, batch)| (partition, batch)))?;
            let responses = join_all(led.into_iter().map(async |(leader, batches)| {
                let batches = batches.into_iter().map(|(partition, batch)| (partition.index, batch.clone()));
                let request =
                    ProduceRequest { acks: self.acks, ..produce_request(&self.metadata.topics[0], batches) };
                self.cluster.ask(leader, &request).await
            }));
            let mut outcome = Ok(());
            for response in responses.await {
                let topics = response.iter().flat_map(|response| &response.responses);
                for partition in topics.flat_map(|topic| &topic.partition_responses) {
                    let checked = check_partition(&self.topic, partition);
                    base_offsets.extend(checked.is_ok().then_some((partition.index, partition.base_offset)));
                    outcome = outcome.and(checked);
                }
                outcome = outcome.and(response.map(drop));
            }
            outcome
        };
        self.cluster.retrying(attempt).await?;
        let is_complete = batches.iter().all(|(partition, _)| base_offsets.contains_key(&partition.index));
        is_complete.then_some(base_offsets).ok_or_else(|| unanswered(&self.topic))
    }

    fn encode(&mut self, index: i32, records: &[KeyAndValue<'_>]) -> Bytes {
        let mut builder = BatchBuilder::new(self.compression);
        if let Some(ProducerIdAndEpoch { id, epoch }) = self.producer {
            let sequence = self.sequences.entry(index).or_default();
            builder = builder.producer(id, epoch, *sequence);
            *sequence = sequence.wrapping_add(records.len() as i32) & i32::MAX;
        }
        let now_ms = self.cluster.runtime.unix_ms();
        records.iter().for_each(|&(key, value)| builder.push(now_ms, key, Some(value)));
        builder.finish().to_bytes()
    }
}

/// Where Java's producer puts a key: by MurmurHash2, with its seed.
pub fn partition_of(key: &[u8], partitions: usize) -> i32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, &word| {
        let word = u32::from_le_bytes(word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    (((hash ^ hash >> 15) & i32::MAX as u32) as usize % partitions.max(1)) as i32
}
