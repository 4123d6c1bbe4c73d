//! How much a consumer at some offset has yet to read, and since when. It feeds the consumer lag metrics, which
//! Kafka leaves to its clients.

use std::io;
use std::ops::Range;

use super::{LogLookups, OffsetCaller, OffsetQuery, OffsetTarget, TimestampAndOffset};
use crate::log::LogRead;
use crate::metadata::PartitionId;
use crate::runtime::{FileRegion, Work};
use crate::shard::core::Stopped;
use crate::shard::replicas::{PartitionRef, read_failed};
use crate::wire::ErrorCode;
use crate::wire::batch::BatchHeader;
use crate::wire::messages::measure_lag::{LagPosition, PartitionBacklog};

const MAX_SKIPPED_BATCHES: usize = 64;

impl LogLookups {
    /// Answers for each position, in order. A partition that this broker cannot answer for gets -1.
    pub async fn find_backlogs(&self, positions: &[LagPosition]) -> Result<Vec<PartitionBacklog>, Stopped> {
        let queries = positions.iter().map(|position| {
            Ok(OffsetQuery {
                partition: PartitionId { topic: position.topic_id, index: position.partition },
                current_leader_epoch: -1,
                caller: OffsetCaller::Client { read_committed: false },
                target: OffsetTarget::Backlog(position.offset),
            })
        });
        let backlogs = self.find_offsets(queries).await?.into_iter().map(|found| {
            let TimestampAndOffset { offset, timestamp, .. } = found.unwrap_or(TimestampAndOffset::UNKNOWN);
            PartitionBacklog { high_watermark: offset, timestamp }
        });
        Ok(backlogs.collect())
    }

    /// The time of the first batch in `unread` that has records, or -1. Markers and empty batches are skipped,
    /// since a consumer reads nothing from them.
    pub(super) async fn first_record_timestamp(
        &self,
        partition: &PartitionRef,
        disk: Work,
        mut unread: Range<i64>,
    ) -> Result<i64, ErrorCode> {
        for _ in 0..MAX_SKIPPED_BATCHES {
            let read = partition.with_replica(|replica| replica.log.read(unread.start, unread.end, 0, 0))?;
            match self.first_header(read, disk).await.map_err(|error| read_failed(&error))? {
                Some(header) if header.is_control() || header.record_count == 0 => {
                    unread.start = header.next_offset()
                }
                header => return Ok(header.map_or(-1, |header| header.max_timestamp)),
            }
        }
        Ok(-1)
    }

    async fn first_header(&self, read: LogRead, disk: Work) -> io::Result<Option<BatchHeader>> {
        let runtime = &self.core.runtime;
        let slice = match read {
            LogRead::Ready(slice) => Some(slice),
            LogRead::Cold(read) => runtime.offload(disk, move || read.run()).await?,
            LogRead::Empty | LogRead::OutOfRange => None,
        };
        let Some(FileRegion { file, position, .. }) = slice.map(|slice| slice.region) else {
            return Ok(None);
        };
        let mut bytes = [0; BatchHeader::SIZE];
        if !file.try_read_at(position, &mut bytes)? {
            bytes = runtime.offload(disk, move || file.read_at(position, &mut bytes).map(|()| bytes)).await?;
        }
        Ok(BatchHeader::parse(&bytes).ok())
    }
}
