//! Fetches records from the partitions' leaders, without a fetch session.
//!
//! [`CompletedFetch`] hides markers and aborted transactions, as the Java consumer's class of that name does.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{Cluster, ClusterError, ClusterMetadata, TopicPartition, by_topic, join_all};
use crate::wire::Records;
use crate::wire::batch::{self, Batch, BatchError, Marker, Record, RecordEntry};
use crate::wire::messages::fetch::{
    AbortedTransaction, FetchPartition, FetchRequest, FetchTopic, PartitionData,
};

/// Numbered as on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum IsolationLevel {
    ReadUncommitted,
    ReadCommitted,
}

/// How a fetch is made. The fields are the consumer settings of the same names.
#[derive(Debug, Clone, Copy)]
pub struct FetchOptions {
    pub isolation: IsolationLevel,
    pub max_wait_ms: i32,
    pub max_bytes: i32,
    pub partition_max_bytes: i32,
    pub check_crcs: bool,
}

impl FetchOptions {
    /// The Java consumer's defaults, which benchmarks use.
    pub const JAVA: Self = Self {
        isolation: IsolationLevel::ReadUncommitted,
        max_wait_ms: 500,
        max_bytes: 50 << 20,
        partition_max_bytes: 1 << 20,
        check_crcs: true,
    };

    /// With the sizes that commands use.
    pub const fn new(isolation: IsolationLevel, max_wait_ms: i32) -> Self {
        Self { isolation, max_wait_ms, max_bytes: 16 << 20, partition_max_bytes: 4 << 20, check_crcs: true }
    }
}

/// What one fetch found in one partition.
#[derive(Debug)]
pub struct CompletedFetch {
    pub topic_partition: TopicPartition,
    pub from: i64,
    /// The offset at which the next fetch starts.
    pub next: i64,
    /// The high watermark, or the last stable offset under `read_committed`.
    pub end: i64,
    /// Without markers or aborted transactions. The first may begin before `from`.
    pub batches: Vec<Batch>,
    /// Whether compaction has removed records from this range, hidden ones included.
    pub has_gaps: bool,
}

impl Cluster {
    /// Fetches from each position. A leader serves them in the order given, until its response is full.
    pub async fn fetch(
        &self,
        metadata: &ClusterMetadata,
        positions: &[(TopicPartition, i64)],
        options: FetchOptions,
    ) -> Result<Vec<CompletedFetch>, ClusterError> {
        let led = metadata
            .by_leader(positions.iter().map(|(topic_partition, offset)| (topic_partition, *offset)))?;
        let read = led.into_iter().map(async |(leader, led)| {
            let response = self.ask(leader, &request(metadata, &led, options)).await?;
            ClusterError::check(response.error_code, None, || format!("fetch from {leader}"))?;
            let names: BTreeMap<_, _> = led
                .iter()
                .map(|(topic_partition, _)| {
                    (metadata.topic_id(&topic_partition.topic), &topic_partition.topic)
                })
                .collect();
            let mut asked = BTreeMap::from_iter(led);
            let mut fetches = Vec::new();
            for topic in response.responses {
                let name = names
                    .get(&topic.topic_id)
                    .filter(|_| topic.topic.is_empty())
                    .map_or(&topic.topic, |name| name);
                for data in topic.partitions {
                    let topic_partition = TopicPartition::new(name, data.partition_index);
                    if let Some(from) = asked.remove(&topic_partition) {
                        fetches.push(CompletedFetch::new(topic_partition, from, data, options)?);
                    }
                }
            }
            Ok(fetches)
        });
        join_all(read)
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
            .map(|each| each.into_iter().flatten().collect())
    }
}

fn request(
    metadata: &ClusterMetadata,
    positions: &[(&TopicPartition, i64)],
    options: FetchOptions,
) -> FetchRequest {
    let partitions = positions.iter().map(|&(topic_partition, fetch_offset)| {
        let partition = topic_partition.index;
        let partition_max_bytes = options.partition_max_bytes;
        (
            topic_partition,
            FetchPartition { partition, fetch_offset, partition_max_bytes, ..Default::default() },
        )
    });
    let topics = by_topic(partitions).map(|(topic, partitions)| FetchTopic {
        topic_id: metadata.topic_id(&topic),
        topic,
        partitions,
    });
    FetchRequest {
        max_wait_ms: options.max_wait_ms,
        min_bytes: 1,
        max_bytes: options.max_bytes,
        isolation_level: options.isolation as i8,
        topics: topics.collect(),
        ..Default::default()
    }
}

impl CompletedFetch {
    fn new(
        topic_partition: TopicPartition,
        from: i64,
        data: PartitionData,
        options: FetchOptions,
    ) -> Result<Self, ClusterError> {
        ClusterError::check(data.error_code, None, || format!("read {topic_partition} from offset {from}"))?;
        let end = if options.isolation == IsolationLevel::ReadCommitted {
            data.last_stable_offset
        } else {
            data.high_watermark
        };
        let mut fetched =
            Self { topic_partition, from, next: from, end, batches: Vec::new(), has_gaps: false };
        let Records::Bytes(bytes) = data.records else { return Ok(fetched) };
        match fetched.collect_visible(
            &bytes,
            data.aborted_transactions.unwrap_or_default(),
            options.check_crcs,
        ) {
            // A response may end inside a batch.
            Ok(()) | Err(BatchError::Truncated) => Ok(fetched),
            Err(error) => Err(fetched.corrupt(error)),
        }
    }

    fn collect_visible(
        &mut self,
        bytes: &Bytes,
        mut aborts: Vec<AbortedTransaction>,
        check_crcs: bool,
    ) -> Result<(), BatchError> {
        aborts.sort_by_key(|abort| std::cmp::Reverse(abort.first_offset));
        let mut aborting = BTreeSet::new();
        for batch in batch::batches(bytes) {
            let batch @ batch::BatchView { header, body } = batch?;
            if check_crcs {
                batch.check_crc()?;
            }
            while let Some(abort) = aborts.pop_if(|abort| abort.first_offset <= header.last_offset()) {
                aborting.insert(abort.producer_id);
            }
            if Marker::read(batch).is_some_and(|marker| !marker.commits) {
                aborting.remove(&header.producer_id);
            }
            let is_hidden =
                header.is_control() || (header.is_transactional() && aborting.contains(&header.producer_id));
            if !is_hidden && header.record_count > 0 && header.next_offset() > self.next {
                self.batches.push(Batch { header, body: bytes.slice_ref(body) });
            }
            self.has_gaps |=
                header.base_offset > self.next || header.record_count <= header.last_offset_delta;
            self.next = self.next.max(header.next_offset());
        }
        debug_assert!(self.next >= self.from, "a fetch never moves the position back");
        Ok(())
    }

    /// Visits the records from `from` on, until `visit` returns false. Each record is held in memory whole.
    pub fn each_record<E: From<ClusterError>>(
        &self,
        mut visit: impl FnMut(Record<'_>) -> Result<bool, E>,
    ) -> Result<(), E> {
        for batch in &self.batches {
            let mut records = batch.view().records().holding(usize::MAX);
            while let Some(record) = records.next_record().map_err(|error| self.corrupt(error))? {
                if record.offset >= self.from && !visit(record)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Applies `read` to each record from `from` up to `until`, in memory that does not depend on their sizes.
    pub fn map_entries<T>(
        &self,
        until: i64,
        mut read: impl FnMut(RecordEntry<'_, '_>) -> Result<T, BatchError>,
    ) -> Result<Vec<T>, ClusterError> {
        let mut outputs = Vec::new();
        for batch in self.batches.iter().take_while(|batch| batch.header.base_offset < until) {
            let mut records = batch.view().records();
            while let Some(entry) = records.next_entry().map_err(|error| self.corrupt(error))? {
                if (self.from..until).contains(&entry.place().offset) {
                    outputs.push(read(entry).map_err(|error| self.corrupt(error))?);
                }
            }
        }
        Ok(outputs)
    }

    fn corrupt(&self, error: BatchError) -> ClusterError {
        ClusterError::Corrupt { topic_partition: self.topic_partition.clone(), offset: self.from, error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::batch::{BatchBuilder, Compression};

    #[test]
    fn an_abort_hides_its_producers_records_only_until_its_marker() {
        let written = |producer| {
            let mut builder = BatchBuilder::new(Compression::None).transactional(producer, 0);
            builder.push(0, None, None);
            builder.finish()
        };
        let marker =
            |commits| Marker { producer_id: 7, producer_epoch: 0, coordinator_epoch: 0, commits }.to_batch(0);
        let log = [written(7), marker(true), written(7), written(8), marker(false), written(7), written(8)];
        let mut bytes = Vec::new();
        for (offset, mut batch) in (0..).zip(log) {
            batch.stamp(offset, 0);
            bytes.extend(batch.to_bytes());
        }
        bytes.pop();
        let aborted_transactions = Some(vec![AbortedTransaction { producer_id: 7, first_offset: 2 }]);
        let data = PartitionData {
            records: Records::Bytes(bytes.into()),
            aborted_transactions,
            ..Default::default()
        };
        let fetched = CompletedFetch::new(
            TopicPartition::new(&"t".into(), 0),
            0,
            data,
            FetchOptions::new(IsolationLevel::ReadCommitted, 0),
        )
        .unwrap();
        assert_eq!(
            fetched.batches.iter().map(|batch| batch.header.base_offset).collect::<Vec<_>>(),
            [0, 3, 5]
        );
        assert_eq!((fetched.next, fetched.has_gaps), (6, false));
    }
}
