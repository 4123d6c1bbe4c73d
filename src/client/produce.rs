//! Writes records to one topic, once each, with one batch in flight.

use std::collections::BTreeMap;

use super::cluster::REQUEST_TIMEOUT_MS;
use super::{Cluster, ClusterError, ClusterMetadata, TopicPartition};
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::wire::messages::produce::{PartitionProduceData, ProduceRequest, TopicProduceData};
use crate::wire::{ErrorCode, Str};

pub struct BatchWriter<'a> {
    cluster: &'a Cluster,
    topic: Str,
    metadata: ClusterMetadata,
    acks: i16,
    compression: Compression,
    /// The producer's id and epoch.
    identity: (i64, i16),
    /// The next of each partition.
    sequences: BTreeMap<i32, i32>,
}

impl<'a> BatchWriter<'a> {
    /// `acks` is 1 or -1. The topic is made if the cluster makes topics on first use.
    pub async fn new(
        cluster: &'a Cluster,
        topic: Str,
        acks: i16,
        compression: Compression,
    ) -> Result<Self, ClusterError> {
        let metadata = cluster
            .retrying(async || cluster.request_metadata(std::slice::from_ref(&topic), true).await)
            .await?;
        let identify = async || {
            let given = cluster
                .ask_any(&InitProducerIdRequest { transactional_id: None, ..Default::default() })
                .await?;
            ClusterError::check(given.error_code, None, || "get a producer id".into())?;
            Ok((given.producer_id, given.producer_epoch))
        };
        let identity = cluster.retrying(identify).await?;
        Ok(Self { cluster, topic, metadata, acks, compression, identity, sequences: BTreeMap::new() })
    }

    pub fn partitions(&self) -> usize {
        self.metadata.topic(&self.topic).map_or(0, |topic| topic.leaders.len())
    }

    /// Writes keys and values as one batch, and returns its first offset once that is acknowledged.
    pub async fn write(
        &mut self,
        index: i32,
        records: &[(Option<&[u8]>, &[u8])],
    ) -> Result<i64, ClusterError> {
        let (sequence, (id, epoch)) = (self.sequences.entry(index).or_default(), self.identity);
        let mut builder = BatchBuilder::new(self.compression).producer(id, epoch, *sequence);
        let now_ms = self.cluster.runtime.unix_ms();
        records.iter().for_each(|&(key, value)| builder.push(now_ms, key, Some(value)));
        *sequence = sequence.wrapping_add(records.len() as i32) & i32::MAX;
        let data = PartitionProduceData { index, records: Some(builder.finish().to_bytes()) };
        let cluster = self.cluster;
        let mut is_retry = false;
        let attempt = async || {
            if std::mem::replace(&mut is_retry, true) {
                self.metadata = cluster.metadata(std::slice::from_ref(&self.topic)).await?;
            }
            self.send(data.clone()).await
        };
        cluster.retrying(attempt).await
    }

    async fn send(&self, data: PartitionProduceData) -> Result<i64, ClusterError> {
        let topic_partition = TopicPartition::new(&self.topic, data.index);
        let topic_id = self.metadata.topic_id(&self.topic);
        let topic_data =
            vec![TopicProduceData { name: self.topic.clone(), topic_id, partition_data: vec![data] }];
        let request = ProduceRequest {
            transactional_id: None,
            acks: self.acks,
            timeout_ms: REQUEST_TIMEOUT_MS,
            topic_data,
        };
        let response = self.cluster.ask(self.metadata.leader(&topic_partition)?, &request).await?;
        let answer = response.responses.into_iter().flat_map(|topic| topic.partition_responses).next();
        let (code, message, offset) = answer.map_or((ErrorCode::UnknownServerError, None, -1), |partition| {
            (partition.error_code, partition.error_message, partition.base_offset)
        });
        ClusterError::check(code, message, || format!("write to {topic_partition}")).map(|()| offset)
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
