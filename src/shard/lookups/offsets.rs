//! Finds offsets by position, time or leader epoch, for ListOffsets and OffsetForLeaderEpoch (KIP-101).

use std::rc::Rc;

use super::LogLookups;
use crate::metadata::PartitionId;
use crate::partition::Replica;
use crate::runtime::Work;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::{PartitionRef, disk_of};
use crate::wire::ErrorCode;

#[derive(Debug, Clone, Copy)]
pub struct OffsetQuery {
    pub partition: PartitionId,
    pub current_leader_epoch: i32,
    pub caller: OffsetCaller,
    pub target: OffsetTarget,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetCaller {
    /// Asks the leader about what has committed.
    Client { read_committed: bool },
    /// Asks the leader about its whole log.
    Follower,
    /// Asks any replica about its whole log.
    DebuggingReplica,
}

/// Which offset is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetTarget {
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
    /// An offset in tiered storage (KIP-405), of which there are none.
    Tiered,
}

impl OffsetTarget {
    /// Whether a later high watermark could give another answer. A new leader's may be behind its
    /// predecessor's, and a client must not see offsets go back.
    fn depends_on_end(self, found: TimestampAndOffset) -> bool {
        matches!(self, Self::Latest | Self::MaxTimestamp | Self::Backlog(_))
            || (matches!(self, Self::Time(_)) && found == TimestampAndOffset::UNKNOWN)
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
    pub const UNKNOWN: Self = Self { offset: -1, timestamp: -1, epoch: -1 };
}

/// One request's queries for one core.
pub struct FindOffsets(Vec<(PartitionId, OffsetQuery)>);

impl Ask for FindOffsets {
    type Reply = Vec<Result<TimestampAndOffset, ErrorCode>>;
}

impl Handler<FindOffsets> for LogLookups {
    fn handle(self: &Rc<Self>, FindOffsets(queries): FindOffsets, reply: ReplyTo<FindOffsets>) {
        let lookups = self.clone();
        let prepare = |(id, query)| {
            let lookups = self.clone();
            self.replicas.with_opened(id, async move |partition| lookups.find_offset(partition, query).await)
        };
        let queries: Vec<_> = queries.into_iter().map(prepare).collect();
        self.core.spawn(async move {
            let mut answers = Vec::with_capacity(queries.len());
            for found in queries {
                answers.push(found.await);
                lookups.core.runtime.yield_if_needed().await;
            }
            reply.send(answers);
        });
    }
}

/// What is left to do for a query, after a look at the replica's state in memory.
enum Lookup {
    Known(TimestampAndOffset),
    Search { timestamp: Option<i64>, end: i64 },
    Backlog { from: i64, end: i64 },
}

fn plan(replica: &Replica, OffsetQuery { caller, target, .. }: OffsetQuery) -> Lookup {
    let log = &replica.log;
    let offsets = replica.offsets();
    let end = match caller {
        OffsetCaller::Client { read_committed: true } => offsets.last_stable,
        OffsetCaller::Client { read_committed: false } => offsets.high_watermark,
        OffsetCaller::Follower | OffsetCaller::DebuggingReplica => log.end_offset().0,
    };
    let at =
        |offset, epoch| Lookup::Known(TimestampAndOffset { offset, epoch, ..TimestampAndOffset::UNKNOWN });
    match target {
        OffsetTarget::Earliest => at(offsets.log_start, log.epoch_at(offsets.log_start).unwrap_or(-1)),
        OffsetTarget::Latest => at(end, replica.leader_epoch()),
        OffsetTarget::Time(timestamp) => Lookup::Search { timestamp: Some(timestamp), end },
        OffsetTarget::MaxTimestamp => Lookup::Search { timestamp: None, end },
        OffsetTarget::EndOfEpoch(epoch) => {
            log.end_offset_for_epoch(epoch).map_or(at(-1, -1), |(epoch, end)| at(end, epoch))
        }
        OffsetTarget::LowWatermark => {
            at(replica.leader().map_or(-1, |leader| leader.low_watermark(offsets.log_start)), -1)
        }
        OffsetTarget::Backlog(from) => Lookup::Backlog { from: from.max(offsets.log_start), end },
        OffsetTarget::Tiered => Lookup::Known(TimestampAndOffset::UNKNOWN),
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

    async fn find_offset(
        &self,
        partition: PartitionRef,
        query: OffsetQuery,
    ) -> Result<TimestampAndOffset, ErrorCode> {
        let (plan, disk, is_end_known) = partition.borrow_mut().state.replica().and_then(|replica| {
            replica
                .check_leader(query.current_leader_epoch, query.caller != OffsetCaller::DebuggingReplica)?;
            let is_client = matches!(query.caller, OffsetCaller::Client { .. });
            Ok((plan(replica, query), disk_of(replica), !is_client || replica.knows_high_watermark()))
        })?;
        let found = match plan {
            Lookup::Known(found) => found,
            Lookup::Search { timestamp, end } => self.search(&partition, disk, timestamp, end).await?,
            Lookup::Backlog { from, end } => {
                let timestamp = self.first_record_timestamp(&partition, disk, from..end).await?;
                TimestampAndOffset { offset: end, timestamp, epoch: -1 }
            }
        };
        if !is_end_known && query.target.depends_on_end(found) {
            Err(ErrorCode::OffsetNotAvailable)
        } else {
            Ok(found)
        }
    }

    async fn search(
        &self,
        partition: &PartitionRef,
        disk: Work,
        timestamp: Option<i64>,
        end: i64,
    ) -> Result<TimestampAndOffset, ErrorCode> {
        let heavy = Work::HeavySearch(partition.borrow_mut().state.replica()?.log.dir().number());
        let mut max_segments = 4;
        let found = loop {
            let mut search = partition
                .with_replica(|replica| replica.log.search_timestamp(timestamp, end, max_segments))?;
            if search.is_empty() {
                break None;
            }
            let (found, ran_out) =
                self.core.offload_codec(disk, heavy, move || (search.run(), search.ran_out())).await;
            if !ran_out {
                break found.map_err(|error| self.replicas.lookup_failed(partition.id(), &error))?;
            }
            max_segments *= 16;
        };
        let Some(found) = found else { return Ok(TimestampAndOffset::UNKNOWN) };
        let epoch = partition.borrow_mut().state.replica()?.log.epoch_at(found.offset).unwrap_or(-1);
        Ok(TimestampAndOffset { offset: found.offset, timestamp: found.timestamp, epoch })
    }
}
