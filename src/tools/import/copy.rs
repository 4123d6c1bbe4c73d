//! One round of copying: a fetch from each of the source's leaders, and a write to each of the target's.

use bytes::{BufMut, Bytes};

use super::ImportError::{Refused, Source, Target};
use super::{ImportError, Importer};
use crate::client::{ClusterError, CompletedFetch, FetchOptions, IsolationLevel, TopicPartition, join_all};
use crate::config::Endpoint;
use crate::wire::ErrorCode;
use crate::wire::batch::fillers;
use crate::wire::messages::import_records::{ImportRecordsRequest, ImportedPartition};

pub(super) const TIMEOUT_MS: i32 = 30_000;
/// A request is sent once it has this many bytes.
const REQUEST_BYTES: usize = 1 << 20;
/// The longest gap in offsets that is filled. A segment is made for each 2^31 of them, so there must be a limit.
const MAX_GAP: i64 = 1 << 44;

/// What is to be appended to one partition.
#[derive(Debug, PartialEq, Eq)]
struct PendingAppend {
    bytes: Bytes,
    records: u64,
    end: i64,
}

impl Importer {
    /// Returns whether there was anything to copy.
    pub(super) async fn copy(&mut self, max_wait_ms: i32) -> Result<bool, ImportError> {
        let positions = self.in_turn(|progress| Some(progress.copied.max(progress.source_start)));
        if positions.is_empty() {
            self.source.runtime.sleep(super::RETRY_PAUSE).await;
        }
        let fetches = self
            .source
            .fetch(
                &self.source_metadata,
                &positions,
                FetchOptions::new(IsolationLevel::ReadCommitted, max_wait_ms),
            )
            .await
            .map_err(Source)?;
        let mut appends = Vec::new();
        for fetched in &fetches {
            let append = PendingAppend::new(fetched, self.progress[&fetched.topic_partition].copied)
                .map_err(Refused)?;
            self.progress
                .entry(fetched.topic_partition.clone())
                .and_modify(|progress| progress.rewind_verification(fetched));
            appends.extend((!append.bytes.is_empty()).then_some((&fetched.topic_partition, append)));
        }
        let led = self
            .target_metadata
            .by_leader(appends.iter().map(|(topic_partition, append)| (*topic_partition, append)))
            .map_err(Target)?;
        let written = join_all(led.iter().map(|(leader, appends)| self.write(leader, appends))).await;
        written.into_iter().collect::<Result<(), _>>().map_err(Target)?;
        for (topic_partition, append) in &appends {
            self.progress
                .entry((*topic_partition).clone())
                .and_modify(|progress| progress.copied = append.end);
            self.summary.records_copied += append.records;
            self.summary.bytes_copied += append.bytes.len() as u64;
        }
        Ok(!appends.is_empty())
    }

    async fn write(
        &self,
        leader: &Endpoint,
        mut appends: &[(&TopicPartition, &PendingAppend)],
    ) -> Result<(), ClusterError> {
        while !appends.is_empty() {
            let mut bytes = 0;
            let has_room = |(_, append): &&(_, &PendingAppend)| {
                bytes += append.bytes.len();
                bytes - append.bytes.len() < REQUEST_BYTES
            };
            let sent;
            (sent, appends) = appends.split_at(appends.iter().take_while(has_room).count());
            let partitions = sent.iter().map(|(topic_partition, append)| ImportedPartition {
                topic_id: self.target_metadata.topic_id(&topic_partition.topic),
                index: topic_partition.index,
                records: append.bytes.clone(),
            });
            let response = self
                .target
                .ask(
                    leader,
                    &ImportRecordsRequest { timeout_ms: TIMEOUT_MS, partitions: partitions.collect() },
                )
                .await?;
            let mut outcomes = response.outcomes.into_iter();
            for (topic_partition, _) in sent {
                let (code, message) = match outcomes.next() {
                    // The leader has yet to hear that the topic is being imported.
                    Some(outcome) if outcome.error_code == ErrorCode::PolicyViolation => {
                        (ErrorCode::LeaderNotAvailable, outcome.error_message)
                    }
                    Some(outcome) => (outcome.error_code, outcome.error_message),
                    None if response.error_code == ErrorCode::None => (ErrorCode::UnknownServerError, None),
                    None => (response.error_code, None),
                };
                ClusterError::check(code, message, || format!("write to {topic_partition}"))?;
            }
        }
        Ok(())
    }
}

impl PendingAppend {
    /// The fetched batches for a log that ends at `end`, with fillers wherever the source has no visible record.
    fn new(fetched: &CompletedFetch, mut end: i64) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let fill = |bytes: &mut Vec<u8>, from: i64, to: i64| {
            if !(0..=MAX_GAP).contains(&to.saturating_sub(from)) {
                return Err(format!(
                    "{} cannot go on at offset {to}, as its copy ends at {from}",
                    fetched.topic_partition
                ));
            }
            fillers(from..to).for_each(|filler| bytes.put_slice(&filler.to_bytes()));
            Ok(())
        };
        for batch in &fetched.batches {
            fill(&mut bytes, end, batch.header.base_offset)?;
            bytes.put_slice(&batch.view().header_without_producer().to_bytes());
            bytes.put_slice(&batch.body);
            end = batch.header.next_offset();
        }
        // A partition can be empty just because the response was full, and then `next` may lie inside a batch.
        if fetched.next > fetched.from || fetched.from >= fetched.end {
            fill(&mut bytes, end, fetched.next)?;
            end = fetched.next;
        }
        let records =
            fetched.batches.iter().map(|batch| u64::from(batch.header.record_count.unsigned_abs())).sum();
        Ok(Self { bytes: bytes.into(), records, end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::batch::{BatchBuilder, Compression, batches};

    /// The first offset, the end and the records of each batch that is to be written.
    fn pack(
        copied: i64,
        (from, next, end): (i64, i64, i64),
        offsets: &[i64],
    ) -> Result<Vec<(i64, i64, i32)>, String> {
        let batch = |&offset: &i64| {
            let mut builder = BatchBuilder::new(Compression::None).transactional(9, 0);
            (0..2).for_each(|_| builder.push(0, None, None));
            let mut batch = builder.finish();
            batch.stamp(offset, 5);
            batch
        };
        let fetched = CompletedFetch {
            topic_partition: TopicPartition::new(&"t".into(), 0),
            from,
            next,
            end,
            batches: offsets.iter().map(batch).collect(),
            has_gaps: false,
        };
        let bytes = PendingAppend::new(&fetched, copied)?.bytes;
        let headers: Vec<_> = batches(&bytes).map(|batch| batch.unwrap().header).collect();
        assert!(
            headers.iter().all(|header| !header.has_producer()
                && !header.is_transactional()
                && header.leader_epoch == -1)
        );
        Ok(headers
            .iter()
            .map(|header| (header.base_offset, header.next_offset(), header.record_count))
            .collect())
    }

    #[test]
    fn every_gap_is_filled_but_never_into_a_batch_that_has_not_been_seen() {
        assert_eq!(
            pack(0, (11, 20, 20), &[10, 12, 16]).unwrap(),
            [(0, 10, 0), (10, 12, 2), (12, 14, 2), (14, 16, 0), (16, 18, 2), (18, 20, 0)]
        );
        assert_eq!(pack(0, (11, 11, 20), &[]).unwrap(), []);
        assert_eq!(pack(0, (11, 11, 11), &[]).unwrap(), [(0, 11, 0)]);
        assert!(pack(11, (11, 12, 12), &[10]).is_err());
        assert!(pack(0, (i64::MAX, i64::MAX, 0), &[]).is_err());
    }
}
