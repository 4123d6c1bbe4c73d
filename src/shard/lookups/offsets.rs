//! Finds offsets by position, time or leader epoch, for ListOffsets and OffsetForLeaderEpoch (KIP-101).

use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::LogLookups;
use crate::log::{LogRead, TimestampSearch};
use crate::metadata::PartitionId;
use crate::partition::Replica;
use crate::runtime::{FileRegion, Work};
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::{PartitionRef, disk_of, read_failed};
use crate::wire::ErrorCode;
use crate::wire::batch::BatchHeader;

const MAX_BATCHES_PASSED_OVER: usize = 64;

#[derive(Debug, Clone, Copy)]
pub struct OffsetQuery {
    pub partition: PartitionId,
    pub current_leader_epoch: i32,
    pub caller: OffsetCaller,
    pub spec: OffsetSpec,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetCaller {
    /// Asks the leader about what has committed.
    Client { read_committed: bool },
    /// Asks the leader about its whole log.
    Follower,
    /// Asks any replica about its whole log.
    Debugger,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetSpec {
    Earliest,
    Latest,
    /// The first record at or after this time.
    Time(i64),
    MaxTimestamp,
    /// Where the greatest epoch that is not above this one ends.
    EndOfEpoch(i32),
    /// The least log start among the live replicas.
    LowWatermark,
    /// The end, with the time of the first batch that a reader at this offset has yet to read.
    Backlog(i64),
    /// Something that only tiered storage has.
    Nothing,
}

impl OffsetSpec {
    /// Whether a later high watermark could give another answer. A new leader's may be behind its
    /// predecessor's, and a client must not see offsets go back.
    fn depends_on_end(self, found: TimestampAndOffset) -> bool {
        matches!(self, Self::Latest | Self::MaxTimestamp | Self::Backlog(_))
            || (matches!(self, Self::Time(_)) && found == TimestampAndOffset::NOTHING)
    }
}

/// What is unknown, or not there, is -1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimestampAndOffset {
    pub offset: i64,
    pub timestamp: i64,
    pub epoch: i32,
}

impl TimestampAndOffset {
    pub const NOTHING: Self = Self { offset: -1, timestamp: -1, epoch: -1 };
}

/// One request's queries for one core.
pub struct FindOffsets(Vec<(PartitionId, OffsetQuery)>);

impl Ask for FindOffsets {
    type Reply = Vec<Result<TimestampAndOffset, ErrorCode>>;
}

impl Handler<FindOffsets> for LogLookups {
    fn handle(self: &Rc<Self>, FindOffsets(queries): FindOffsets, reply: ReplyTo<FindOffsets>) {
        let this = self.clone();
        self.core.spawn(async move {
            let mut answers = Vec::with_capacity(queries.len());
            for (_, query) in queries {
                answers.push(this.find_here(query).await);
                this.core.runtime.yield_if_needed().await;
            }
            reply.send(answers);
        });
    }
}

enum Lookup {
    Known(TimestampAndOffset),
    Search(TimestampSearch),
    Backlog { from: i64, end: i64 },
}

fn plan(replica: &Replica, OffsetQuery { caller, spec, .. }: OffsetQuery) -> Lookup {
    let (log, marks) = (&replica.log, replica.offsets());
    let end = match caller {
        OffsetCaller::Client { read_committed: true } => marks.last_stable,
        OffsetCaller::Client { read_committed: false } => marks.high_watermark,
        OffsetCaller::Follower | OffsetCaller::Debugger => log.end_offset().0,
    };
    let at =
        |offset, epoch| Lookup::Known(TimestampAndOffset { offset, epoch, ..TimestampAndOffset::NOTHING });
    let search = |search: TimestampSearch| {
        if search.is_empty() { Lookup::Known(TimestampAndOffset::NOTHING) } else { Lookup::Search(search) }
    };
    match spec {
        OffsetSpec::Earliest => at(marks.log_start, log.epoch_at(marks.log_start).unwrap_or(-1)),
        OffsetSpec::Latest => at(end, replica.leader_epoch()),
        OffsetSpec::Time(timestamp) => search(log.search_timestamp(timestamp, end)),
        OffsetSpec::MaxTimestamp => search(log.search_max_timestamp(end)),
        OffsetSpec::EndOfEpoch(epoch) => {
            log.end_offset_for_epoch(epoch).map_or(at(-1, -1), |(epoch, end)| at(end, epoch))
        }
        OffsetSpec::LowWatermark => {
            at(replica.leader().map_or(-1, |it| it.low_watermark(marks.log_start)), -1)
        }
        OffsetSpec::Backlog(from) => Lookup::Backlog { from: from.max(marks.log_start), end },
        OffsetSpec::Nothing => Lookup::Known(TimestampAndOffset::NOTHING),
    }
}

impl LogLookups {
    /// Answers each query from its partition's owner, in order. One that is already an error keeps that error.
    pub async fn find_offsets(
        &self,
        queries: impl Iterator<Item = Result<OffsetQuery, ErrorCode>>,
    ) -> Result<Vec<Result<TimestampAndOffset, ErrorCode>>, Stopped> {
        let queries = queries.map(|query| query.map(|query| (query.partition, query))).collect();
        self.core.ask_owners(&*self.sender, queries, FindOffsets).await
    }

    async fn find_here(&self, query: OffsetQuery) -> Result<TimestampAndOffset, ErrorCode> {
        let partition = self.replicas.get_opened(query.partition).await?;
        let (plan, disk, is_end_known) = partition.borrow_mut().state.replica().and_then(|replica| {
            replica.check_leader(query.current_leader_epoch, query.caller != OffsetCaller::Debugger)?;
            Ok((
                plan(replica, query),
                disk_of(replica),
                !matches!(query.caller, OffsetCaller::Client { .. }) || replica.knows_high_watermark(),
            ))
        })?;
        let found = match plan {
            Lookup::Known(found) => found,
            Lookup::Search(search) => self.search(&partition, disk, search).await?,
            Lookup::Backlog { from, end } => {
                let timestamp = self.time_of_first_records(&partition, disk, from..end).await?;
                TimestampAndOffset { offset: end, timestamp, epoch: -1 }
            }
        };
        if !is_end_known && query.spec.depends_on_end(found) {
            Err(ErrorCode::OffsetNotAvailable)
        } else {
            Ok(found)
        }
    }

    /// Passes over markers and empty batches, whose times are not those of anything to read. -1 if there are none.
    async fn time_of_first_records(
        &self,
        partition: &PartitionRef,
        disk: Work,
        mut unread: Range<i64>,
    ) -> Result<i64, ErrorCode> {
        for _ in 0..MAX_BATCHES_PASSED_OVER {
            let read = partition.borrow_mut().state.replica()?.log.read(unread.start, unread.end, 0, 0);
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
        let slice = match read {
            LogRead::Ready(slice) => Some(slice),
            LogRead::Cold(read) => self.core.runtime.offload(disk, move || read.run()).await?,
            LogRead::Empty | LogRead::OutOfRange => None,
        };
        let Some(FileRegion { file, position, .. }) = slice.map(|slice| slice.region) else {
            return Ok(None);
        };
        let mut bytes = [0; BatchHeader::SIZE];
        if !file.try_read_at(position, &mut bytes)? {
            bytes = self
                .core
                .runtime
                .offload(disk, move || file.read_at(position, &mut bytes).map(|()| bytes))
                .await?;
        }
        Ok(BatchHeader::parse(&bytes).ok())
    }

    async fn search(
        &self,
        partition: &PartitionRef,
        disk: Work,
        mut search: TimestampSearch,
    ) -> Result<TimestampAndOffset, ErrorCode> {
        let heavy = Work::HeavySearch(partition.borrow_mut().state.replica()?.log.dir().number());
        let found = self.core.offload_codec(disk, heavy, move || search.run()).await;
        let id = partition.id();
        let Some(found) = found.map_err(|error| self.replicas.lookup_failed(id, &error))? else {
            return Ok(TimestampAndOffset::NOTHING);
        };
        let epoch = partition.borrow_mut().state.replica()?.log.epoch_at(found.offset).unwrap_or(-1);
        Ok(TimestampAndOffset { offset: found.offset, timestamp: found.timestamp, epoch })
    }
}
