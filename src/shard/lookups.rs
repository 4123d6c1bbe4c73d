//! Questions about a partition's offsets and history, answered on the owning core.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use futures_lite::future::yield_now;

use super::hosted::{Handle, disk_of};
use super::storage::read_failed;
use super::{Ask, ByCore, Responder, Shard, Stopped};
use crate::log::{LogRead, TimestampSearch};
use crate::metadata::PartitionId;
use crate::partition::{FetchData, ReadResult, Replica, ReplicaRead};
use crate::runtime::{FileRegion, Work};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchHeader, batches};

const QUERIES_PER_TURN: usize = 64;
const MAX_BATCHES_PASSED_OVER: usize = 64;

#[derive(Debug, Clone, Copy)]
pub struct Query {
    pub partition: PartitionId,
    pub current_leader_epoch: i32,
    pub asker: Asker,
    pub target: Target,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    /// Asks the leader about what has committed.
    Client { read_committed: bool },
    /// Asks the leader about its whole log.
    Follower,
    /// Asks any replica about its whole log.
    Debugger,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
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

impl Target {
    /// Whether a later high watermark could give another answer. A new leader's may be behind its
    /// predecessor's, and a client must not see offsets go back.
    fn depends_on_end(self, found: Found) -> bool {
        matches!(self, Self::Latest | Self::MaxTimestamp | Self::Backlog(_))
            || (matches!(self, Self::Time(_)) && found == Found::NOTHING)
    }
}

/// What is unknown, or not there, is -1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Found {
    pub offset: i64,
    pub timestamp: i64,
    pub epoch: i32,
}

impl Found {
    pub const NOTHING: Self = Self { offset: -1, timestamp: -1, epoch: -1 };
}

/// One request's queries for one core, each with its place in the response.
pub struct FindOffsets(Vec<(usize, Query)>);

impl Ask for FindOffsets {
    type Reply = Vec<(usize, Result<Found, ErrorCode>)>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let owner = shard.clone();
        shard.spawn(async move {
            let mut answers = Vec::with_capacity(self.0.len());
            for (place, query) in self.0 {
                answers.push((place, owner.find_here(query).await));
                if answers.len() % QUERIES_PER_TURN == 0 {
                    yield_now().await;
                }
            }
            reply.send(answers);
        });
    }
}

enum Plan {
    Known(Found),
    Search(TimestampSearch),
    Backlog { from: i64, end: i64 },
}

fn plan(replica: &Replica, Query { asker, target, .. }: Query) -> Plan {
    let (log, marks) = (&replica.log, replica.offsets());
    let end = match asker {
        Asker::Client { read_committed: true } => marks.last_stable,
        Asker::Client { read_committed: false } => marks.high_watermark,
        Asker::Follower | Asker::Debugger => log.end_offset().0,
    };
    let at = |offset, epoch| Plan::Known(Found { offset, epoch, ..Found::NOTHING });
    let search = |search: TimestampSearch| {
        if search.is_empty() { Plan::Known(Found::NOTHING) } else { Plan::Search(search) }
    };
    match target {
        Target::Earliest => at(marks.log_start, log.epoch_at(marks.log_start).unwrap_or(-1)),
        Target::Latest => at(end, replica.leader_epoch()),
        Target::Time(timestamp) => search(log.search_timestamp(timestamp, end)),
        Target::MaxTimestamp => search(log.search_max_timestamp(end)),
        Target::EndOfEpoch(epoch) => {
            log.end_offset_for_epoch(epoch).map_or(at(-1, -1), |(epoch, end)| at(end, epoch))
        }
        Target::LowWatermark => at(replica.leader().map_or(-1, |it| it.low_watermark(marks.log_start)), -1),
        Target::Backlog(from) => Plan::Backlog { from: from.max(marks.log_start), end },
        Target::Nothing => Plan::Known(Found::NOTHING),
    }
}

impl Shard {
    /// Answers each query from its partition's owner, in order. One that has already failed stays so.
    pub async fn find_offsets(
        self: &Rc<Self>,
        queries: impl Iterator<Item = Result<Query, ErrorCode>>,
    ) -> Result<Vec<Result<Found, ErrorCode>>, Stopped> {
        let (mut answers, mut by_owner) = (Vec::new(), ByCore::default());
        for (place, query) in queries.enumerate() {
            answers.push(query.map(|query| {
                by_owner.push(self.owner(query.partition).unwrap_or(self.core()), (place, query));
                Found::NOTHING
            }));
        }
        let asked: Vec<_> =
            by_owner.into_iter().map(|(owner, queries)| self.ask(owner, FindOffsets(queries))).collect();
        for owned in asked {
            owned.await?.into_iter().for_each(|(place, answer)| answers[place] = answer);
        }
        Ok(answers)
    }

    async fn find_here(self: &Rc<Self>, query: Query) -> Result<Found, ErrorCode> {
        let handle = self.opened(query.partition).await?;
        let (plan, disk, is_end_known) = handle.borrow_mut().state.replica().and_then(|replica| {
            replica.check_leader(query.current_leader_epoch, query.asker != Asker::Debugger)?;
            Ok((
                plan(replica, query),
                disk_of(replica),
                !matches!(query.asker, Asker::Client { .. }) || replica.knows_high_watermark(),
            ))
        })?;
        let found = match plan {
            Plan::Known(found) => found,
            Plan::Search(search) => self.search(&handle, disk, search).await?,
            Plan::Backlog { from, end } => {
                let timestamp = self.time_of_first_records(&handle, disk, from..end).await?;
                Found { offset: end, timestamp, epoch: -1 }
            }
        };
        if !is_end_known && query.target.depends_on_end(found) {
            Err(ErrorCode::OffsetNotAvailable)
        } else {
            Ok(found)
        }
    }

    /// Passes over markers and empty batches, whose times are not those of anything to read. -1 if there are none.
    async fn time_of_first_records(
        &self,
        handle: &Handle,
        disk: Work,
        mut unread: Range<i64>,
    ) -> Result<i64, ErrorCode> {
        for _ in 0..MAX_BATCHES_PASSED_OVER {
            let read = handle.borrow_mut().state.replica()?.log.read(unread.start, unread.end, 0, 0);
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
            LogRead::Cold(read) => self.runtime.offload(disk, move || read.run()).await?,
            LogRead::Empty | LogRead::OutOfRange => None,
        };
        let Some(FileRegion { file, position, .. }) = slice.map(|slice| slice.region) else {
            return Ok(None);
        };
        let mut bytes = [0; BatchHeader::SIZE];
        if !file.try_read_at(position, &mut bytes)? {
            bytes = self
                .runtime
                .offload(disk, move || file.read_at(position, &mut bytes).map(|()| bytes))
                .await?;
        }
        Ok(BatchHeader::parse(&bytes).ok())
    }

    async fn search(
        self: &Rc<Self>,
        handle: &Handle,
        disk: Work,
        mut search: TimestampSearch,
    ) -> Result<Found, ErrorCode> {
        let heavy = Work::HeavySearch(handle.borrow_mut().state.replica()?.log.dir().number());
        let found = self.offload_codec(disk, heavy, move || search.run()).await;
        let partition = handle.borrow().id;
        let Some(found) = found.map_err(|error| self.lookup_failed(partition, &error))? else {
            return Ok(Found::NOTHING);
        };
        let epoch = handle.borrow_mut().state.replica()?.log.epoch_at(found.offset).unwrap_or(-1);
        Ok(Found { offset: found.offset, timestamp: found.timestamp, epoch })
    }

    /// Whole committed batches of a partition on this core, from `offset` or else the start of the log:
    /// about `max_bytes` of them, and none only at the end. Coordinators load their state with it.
    ///
    /// While another replica could take over, damage is an error, which makes this one hand over. A hole is
    /// one for as long as the partition has other replicas.
    pub async fn read_batches(
        self: &Rc<Self>,
        partition: PartitionId,
        offset: i64,
        max_bytes: usize,
    ) -> Result<Bytes, ErrorCode> {
        let handle = self.opened(partition).await?;
        let me = self.config.node_id;
        let has_successor = self.image().partition(partition).is_some_and(|it| it.has_other_in_sync(me));
        let (lookup, disk) = handle.borrow_mut().state.replica().map(|replica| {
            let offset = offset.max(replica.offsets().log_start);
            let lookup = if has_successor {
                replica.read_checked(offset, max_bytes)
            } else {
                replica.read_unchecked(offset, max_bytes, self.runtime.unix_ms())
            };
            (lookup, disk_of(replica))
        })?;
        let load = move || match lookup {
            ReplicaRead::Done(report) => Ok(load(report)),
            ReplicaRead::Cold(lookup) => lookup.run().map(load),
        };
        self.runtime.offload(disk, load).await.map_err(|error| self.lookup_failed(partition, &error))?
    }
}

/// Blocks.
fn load(report: ReadResult) -> Result<Bytes, ErrorCode> {
    let run = match report {
        ReadResult::Read(FetchData { records: Some(run), .. }) => run,
        ReadResult::OutOfRange(_) => return Err(ErrorCode::OffsetOutOfRange),
        ReadResult::Failed(code) => return Err(code),
        _ => return Ok(Bytes::new()),
    };
    let mut bytes = vec![0; run.region.len];
    run.region.file.read_at(run.region.position, &mut bytes).map_err(|error| read_failed(&error))?;
    let whole = batches(&bytes).flatten().map(|batch| batch.header.size()).sum();
    bytes.truncate(whole);
    if whole == 0 { Err(ErrorCode::CorruptMessage) } else { Ok(bytes.into()) }
}
