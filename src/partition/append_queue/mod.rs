//! All that is to be written to one partition's log, in the order that it arrived.
//!
//! The queue takes runs of batches from any origin: a producer, a coordinator, an import or a follower's
//! leader. It holds the rules for them, and does no I/O: [`AppendQueue::next`] returns the next step, and its
//! driver carries that out. Kafka has no such queue, since there a thread holds the log's lock while it waits.
//!
//! The order of calls, for one driver at a time:
//!
//! 1. [`AppendQueue::next`] gives a step.
//! 2. After [`AppendStep::Write`], call [`AppendQueue::written`]. After [`AppendStep::Roll`], call
//!    [`AppendQueue::roll_failed`] if it did. After [`AppendStep::Validate`], put a valid batch back with
//!    [`AppendQueue::push_front`].
//! 3. Only then call `next` again. Entries may be added at the back at any time.

mod entry;
#[cfg(test)]
mod tests;
mod write;

use std::collections::{BTreeMap, VecDeque};
use std::io;

use smallvec::{SmallVec, smallvec};

pub use self::entry::{QueueEntry, Waiters, Writer};
pub use self::write::{CompletedWrite, PendingWrite};

use self::entry::{ProducedBatch, ReplicatedRun};
use self::write::{Batches, JoinedBatches};
use super::producers::AppendOrigin;
use super::{AppendInfo, AppendRejection, PartitionOffsets, Replica};
use crate::log::AppendError;
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, BatchHeader};

/// Limits on the batches that share a write. More would save little, and hold the core for long.
const MAX_JOINED: usize = 128;
const MAX_JOINED_BYTES: usize = 1 << 20;

pub struct AppendQueue<W: Waiters> {
    /// Kept apart from the rest, so that an append to an idle queue allocates nothing.
    first: Option<QueueEntry<W>>,
    rest: VecDeque<QueueEntry<W>>,
    /// Of the produced batches that are being written, unless [`Self::take_writers`] has taken them.
    writing_for: SmallVec<[W::Writer; 1]>,
    /// By producer id: the batches that wait for their transaction to be verified, in order. Others pass
    /// them, since the coordinator's answer may itself be waiting for a marker to this partition.
    unverified: BTreeMap<i64, Vec<ProducedBatch<W::Writer>>>,
    has_driver: bool,
}

/// What the queue needs to know of the world, at the moment of a step.
#[derive(Debug, Clone, Copy, Default)]
pub struct AppendConditions {
    pub now_ms: i64,
    /// The topic's `flush.messages`.
    pub flush_messages: Option<u64>,
    /// Whether the topic is a coordinator's.
    pub is_internal: bool,
    pub is_disk_stalled: bool,
    pub is_shutting_down: bool,
}

pub enum AppendStep<W: Waiters> {
    Write(PendingWrite),
    /// Start a new segment at `base`, or else at the end of the log.
    Roll {
        base: Option<i64>,
    },
    Validate(W::Validation, AppendOrigin, W::Writer),
    /// Ask the transaction's coordinator, and then call [`AppendQueue::verified`]. The queue goes on meanwhile.
    Verify {
        producer_id: i64,
        producer_epoch: i16,
        verification: <W::Writer as Writer>::Verification,
    },
    Barrier(W::Barrier),
    Finish(FinishedAppend<W>),
}

/// An entry that has left the queue.
pub enum FinishedAppend<W: Waiters> {
    /// There is no `writer` if it has been answered already, by way of [`AppendQueue::take_writers`].
    Produced { writer: Option<W::Writer>, header: BatchHeader, outcome: Result<AppendInfo, AppendFailure> },
    Replicated {
        fetcher: W::Fetcher,
        outcome: Result<(), AppendFailure>,
        /// `None` if the run was dropped at its turn. Otherwise the follower has taken on its leader's offsets,
        /// even if a write failed: a later start offset may be what frees the disk.
        start: Option<StartOffsetChange>,
    },
}

pub type FinishedAppends<W> = SmallVec<[FinishedAppend<W>; 1]>;

#[derive(Debug)]
pub enum AppendFailure {
    Rejected(ErrorCode),
    Io(io::Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartOffsetChange {
    Unchanged,
    Moved,
}

impl<W: Waiters> Default for AppendQueue<W> {
    fn default() -> Self {
        Self {
            first: None,
            rest: VecDeque::new(),
            writing_for: SmallVec::new(),
            unverified: BTreeMap::new(),
            has_driver: false,
        }
    }
}

impl<W: Waiters> AppendQueue<W> {
    /// Whether no entry is waiting for its turn. One may still be under way.
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.is_empty()
    }

    /// Whether a new entry would have to wait.
    pub fn is_busy(&self) -> bool {
        self.has_driver || !self.is_empty()
    }

    /// Whether a task is taking the steps, and will get to every entry.
    pub fn has_driver(&self) -> bool {
        self.has_driver
    }

    pub fn attach_driver(&mut self) {
        debug_assert!(!self.has_driver, "a queue has one driver");
        self.has_driver = true;
    }

    pub fn detach_driver(&mut self) {
        debug_assert!(self.writing_for.is_empty(), "a driver sees its write through");
        self.has_driver = false;
        // Most partitions are idle most of the time, and should hold no memory.
        self.rest.shrink_to_fit();
    }

    pub fn push_back(&mut self, mut entry: QueueEntry<W>) {
        entry.release_response();
        self.rest.push_back(entry);
    }

    /// For an idle queue, or for whoever holds it between two steps.
    pub fn push_front(&mut self, entry: QueueEntry<W>) {
        if let Some(second) = self.first.replace(entry) {
            self.rest.push_front(second);
        }
    }

    /// Call it before a wait: the first entry may be a slice of a large fetch response, and would keep all of it.
    pub fn release_response(&mut self) {
        self.first.iter_mut().for_each(QueueEntry::release_response);
    }

    /// `replica` is the code to reject entries with, if the partition has none.
    pub fn next(
        &mut self,
        mut replica: Result<&mut Replica, ErrorCode>,
        conditions: &AppendConditions,
    ) -> Option<AppendStep<W>> {
        debug_assert!(self.writing_for.is_empty(), "one write at a time");
        loop {
            let replica = replica.as_deref_mut().map_err(|&mut code| code);
            return Some(match self.first.take().or_else(|| self.rest.pop_front())? {
                QueueEntry::Produced(produced) => match self.unverified_before(&produced) {
                    Some(earlier) => {
                        earlier.push(produced);
                        continue;
                    }
                    None => self.begin_produced(produced, replica, conditions),
                },
                QueueEntry::Replicated(run, fetcher) => {
                    self.continue_replicated(run, fetcher, replica, conditions)
                }
                QueueEntry::Validate(validation, origin, writer) => {
                    AppendStep::Validate(validation, origin, writer)
                }
                QueueEntry::Roll => AppendStep::Roll { base: None },
                QueueEntry::Barrier(barrier) => AppendStep::Barrier(barrier),
            });
        }
    }

    /// Accounts for a write, and returns the entries that have no further steps.
    pub fn written(
        &mut self,
        replica: Result<&mut Replica, ErrorCode>,
        CompletedWrite { batches, outcome }: CompletedWrite,
        conditions: &AppendConditions,
    ) -> FinishedAppends<W> {
        let AppendConditions { flush_messages, now_ms, .. } = *conditions;
        let failed = match (batches, replica) {
            (Batches::Produced(joined), replica) => {
                let mut writers = std::mem::take(&mut self.writing_for).into_iter();
                let mut finish = |batch: &Batch, outcome| FinishedAppend::Produced {
                    writer: writers.next(),
                    header: batch.header,
                    outcome,
                };
                let (mut error, code) = match (replica, outcome) {
                    (Ok(replica), Ok(())) => {
                        let accept = |(batch, acks): &(Batch, _)| {
                            finish(
                                batch,
                                Ok(replica.appended_as_leader(batch, *acks, flush_messages, now_ms)),
                            )
                        };
                        return joined.iter().map(accept).collect();
                    }
                    (Ok(replica), Err(error)) => {
                        replica.log.append_failed();
                        (Some(error), ErrorCode::KafkaStorageError)
                    }
                    (Err(code), _) => (None, code),
                };
                // Only the first batch reports the disk's error.
                let mut failure = || error.take().map_or(AppendFailure::Rejected(code), AppendFailure::Io);
                return joined.iter().map(|(batch, _)| finish(batch, Err(failure()))).collect();
            }
            (Batches::Replicated(batches), Ok(replica)) => {
                let error = replica.appended_as_follower(&batches, outcome, now_ms).err();
                error.and_then(|error| self.fail_first(Some(replica), AppendFailure::Io(error)))
            }
            (Batches::Replicated(_), Err(code)) => self.fail_first(None, AppendFailure::Rejected(code)),
        };
        failed.into_iter().collect()
    }

    /// Fails the entry that needed the roll, if one did.
    pub fn roll_failed(
        &mut self,
        replica: Option<&mut Replica>,
        code: ErrorCode,
    ) -> Option<FinishedAppend<W>> {
        self.fail_first(replica, AppendFailure::Rejected(code))
    }

    /// Puts a producer's waiting batches back at the front, with `origin`. If there is none, the coordinator has
    /// refused them, and their writers are returned. Call it between two steps.
    ///
    /// The answer holds only for `producer_epoch`, so batches of any other are verified afresh.
    pub fn verified(
        &mut self,
        producer_id: i64,
        producer_epoch: i16,
        origin: Option<AppendOrigin>,
    ) -> Vec<W::Writer> {
        let mut refused = Vec::new();
        for produced in self.unverified.remove(&producer_id).unwrap_or_default().into_iter().rev() {
            let is_answered = produced.batch.header.producer_epoch == producer_epoch;
            match if is_answered { origin } else { Some(AppendOrigin::Client) } {
                Some(origin) => self.push_front(QueueEntry::Produced(ProducedBatch { origin, ..produced })),
                None => refused.push(produced.writer),
            }
        }
        refused.reverse();
        refused
    }

    /// The batches that wait for their transactions to be verified, with each producer's in order.
    pub fn take_unverified(&mut self) -> impl Iterator<Item = (Batch, W::Writer)> + use<W> {
        let batches = std::mem::take(&mut self.unverified).into_values().flatten();
        batches.map(|ProducedBatch { batch, writer, .. }| (batch, writer))
    }

    /// Gives up on the produced batches that wait for the disk, and returns their writers in order. Those
    /// that are being written may yet reach the log.
    pub fn take_writers(&mut self) -> Vec<W::Writer> {
        let mut writers = std::mem::take(&mut self.writing_for).into_vec();
        let mut keep = |entry| match entry {
            QueueEntry::Produced(ProducedBatch { writer, .. }) | QueueEntry::Validate(_, _, writer) => {
                writers.push(writer);
                None
            }
            other => Some(other),
        };
        self.first = self.first.take().and_then(&mut keep);
        self.rest = std::mem::take(&mut self.rest).into_iter().filter_map(keep).collect();
        writers
    }

    /// The earlier batches that `produced` must not pass.
    fn unverified_before(
        &mut self,
        produced: &ProducedBatch<W::Writer>,
    ) -> Option<&mut Vec<ProducedBatch<W::Writer>>> {
        let header = &produced.batch.header;
        let keeps_order =
            header.is_transactional() && !header.is_control() && produced.origin != AppendOrigin::Coordinator;
        keeps_order.then(|| self.unverified.get_mut(&header.producer_id)).flatten()
    }

    fn begin_produced(
        &mut self,
        mut produced: ProducedBatch<W::Writer>,
        replica: Result<&mut Replica, ErrorCode>,
        conditions: &AppendConditions,
    ) -> AppendStep<W> {
        let replica = match replica {
            Ok(replica) => replica,
            Err(code) => return AppendStep::Finish(finish(produced, Err(AppendFailure::Rejected(code)))),
        };
        let AppendConditions { flush_messages, now_ms, .. } = *conditions;
        let ProducedBatch { batch, origin, writer } = &mut produced;
        let acks = writer.acks();
        // Coordinators may write out of a full disk's reserve, because reads need groups. So may the markers
        // that end transactions.
        let may_use_reserve = conditions.is_internal || batch.header.is_control();
        let outcome = match replica.prepare_append(
            batch,
            *origin,
            writer.earlier_batches(),
            acks,
            flush_messages,
            now_ms,
        ) {
            Ok(Some(duplicate)) => Ok(duplicate),
            Ok(None) if conditions.is_disk_stalled || (replica.log.dir().is_full() && !may_use_reserve) => {
                Err(AppendFailure::Rejected(ErrorCode::KafkaStorageError))
            }
            Ok(None) => {
                let mut joined = smallvec![(produced.batch, acks)];
                self.writing_for.push(produced.writer);
                if produced.origin == AppendOrigin::Client {
                    self.join(&mut joined, replica, now_ms);
                }
                return AppendStep::Write(PendingWrite::new(&replica.log, Batches::Produced(joined)));
            }
            Err(AppendRejection::Log(AppendError::NeedsRoll)) => {
                self.first = Some(QueueEntry::Produced(produced));
                return AppendStep::Roll { base: None };
            }
            Err(AppendRejection::Unverified) if let Some(verification) = writer.verification() => {
                let BatchHeader { producer_id, producer_epoch, .. } = batch.header;
                self.unverified.entry(producer_id).or_default().push(produced);
                return AppendStep::Verify { producer_id, producer_epoch, verification };
            }
            Err(rejection) => Err(rejection.into()),
        };
        AppendStep::Finish(finish(produced, outcome))
    }

    /// Adds the clients' batches that come next to a write, for as long as each is sure to be accepted.
    fn join(&mut self, joined: &mut JoinedBatches, replica: &Replica, now_ms: i64) {
        let mut bytes: usize = joined.iter().map(|(batch, _)| batch.header.size()).sum();
        while joined.len() < MAX_JOINED && bytes < MAX_JOINED_BYTES {
            let next = self.rest.pop_front_if(|entry| match entry {
                QueueEntry::Produced(ProducedBatch { batch, origin: AppendOrigin::Client, writer }) => {
                    !self.unverified.contains_key(&batch.header.producer_id)
                        && replica.join_append(joined, bytes, batch, writer.acks(), now_ms)
                }
                _ => false,
            });
            let Some(QueueEntry::Produced(ProducedBatch { batch, writer, .. })) = next else { return };
            bytes += batch.header.size();
            joined.push((batch, writer.acks()));
            self.writing_for.push(writer);
        }
    }

    /// A run takes as many writes and rolls as it needs, and stays first meanwhile.
    fn continue_replicated(
        &mut self,
        mut run: ReplicatedRun,
        fetcher: W::Fetcher,
        replica: Result<&mut Replica, ErrorCode>,
        conditions: &AppendConditions,
    ) -> AppendStep<W> {
        // An election or another write may have come between the fetch and this run's turn.
        let replica = replica.and_then(|replica| match run.fetched_from.take() {
            Some(from) if !replica.is_following_at(from) || conditions.is_shutting_down => {
                Err(ErrorCode::NotLeaderOrFollower)
            }
            _ => Ok(replica),
        });
        let replica = match replica {
            Ok(replica) => replica,
            Err(code) => {
                return AppendStep::Finish(end_run(&run, fetcher, None, Err(AppendFailure::Rejected(code))));
            }
        };
        if run.batches.is_empty() {
            return AppendStep::Finish(end_run(&run, fetcher, Some(replica), Ok(())));
        }
        let step = match replica.log.prepare_as_follower(&run.batches, conditions.now_ms) {
            Ok(fitting) => {
                run.batches.advance(&fitting);
                AppendStep::Write(PendingWrite::new(&replica.log, Batches::Replicated(fitting)))
            }
            Err(AppendError::NeedsRoll) => AppendStep::Roll { base: run.batches.first_offset() },
            Err(AppendError::Io(error)) => {
                return AppendStep::Finish(end_run(
                    &run,
                    fetcher,
                    Some(replica),
                    Err(AppendFailure::Io(error)),
                ));
            }
        };
        self.first = Some(QueueEntry::Replicated(run, fetcher));
        step
    }

    /// An entry is first only while its steps are being taken.
    fn fail_first(
        &mut self,
        replica: Option<&mut Replica>,
        failure: AppendFailure,
    ) -> Option<FinishedAppend<W>> {
        match self.first.take()? {
            QueueEntry::Produced(produced) => Some(finish(produced, Err(failure))),
            QueueEntry::Replicated(run, fetcher) => Some(end_run(&run, fetcher, replica, Err(failure))),
            other => {
                self.first = Some(other);
                None
            }
        }
    }
}

/// Has a follower take on its leader's high watermark and start offset, if the response had any to trust.
pub fn follow_offsets(replica: &mut Replica, leader_offsets: Option<PartitionOffsets>) -> StartOffsetChange {
    match leader_offsets {
        Some(offsets) if !replica.is_leader() && replica.update_from_leader(offsets) => {
            StartOffsetChange::Moved
        }
        _ => StartOffsetChange::Unchanged,
    }
}

fn finish<W: Waiters>(
    ProducedBatch { batch, writer, .. }: ProducedBatch<W::Writer>,
    outcome: Result<AppendInfo, AppendFailure>,
) -> FinishedAppend<W> {
    FinishedAppend::Produced { writer: Some(writer), header: batch.header, outcome }
}

fn end_run<W: Waiters>(
    run: &ReplicatedRun,
    fetcher: W::Fetcher,
    replica: Option<&mut Replica>,
    outcome: Result<(), AppendFailure>,
) -> FinishedAppend<W> {
    let start = replica.map(|replica| follow_offsets(replica, run.leader_offsets));
    FinishedAppend::Replicated { fetcher, outcome, start }
}

impl From<AppendRejection> for AppendFailure {
    fn from(rejection: AppendRejection) -> Self {
        match rejection {
            AppendRejection::Rejected(code) => Self::Rejected(code),
            // The request named no transaction that could be verified.
            AppendRejection::Unverified => Self::Rejected(ErrorCode::TransactionalIdAuthorizationFailed),
            AppendRejection::Log(error) => Self::Io(error.into()),
        }
    }
}
