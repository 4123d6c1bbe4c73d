//! The ways into the append pipeline: from producers, imports, coordinators and a follower's leader.
//!
//! Kafka's `ReplicaManager.appendRecords`, and `appendRecordsToFollowerOrFutureReplica` in its `Partition`.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::ReplicaManager;
use super::callback::{
    AppendOutcomes, PendingProduceResponse, ProduceCallback, RequiredAcks, ResponsePosition, RetryOrder,
};
use super::changes::{Changes, PartitionChange};
use super::deferred::MAX_DEFERRED;
use super::hosted::PartitionRef;
use super::verification::TransactionVerification;
use crate::config::TopicConfig;
use crate::log::{Log, ReplicatedBatches};
use crate::metadata::PartitionId;
use crate::partition::producers::{AppendOrigin, BatchId};
use crate::partition::{
    AppendFailure, AppendInfo, FetchPosition, FinishedAppend, PartitionOffsets, QueueEntry, follow_offsets,
};
use crate::runtime::{CoreLoad, LocalFuture, Work};
use crate::shard::core::{Answer, Ask, Handler, ReplyTo, Responder};
use crate::wire::ErrorCode;
use crate::wire::batch::validate;
use crate::wire::batch::{
    Batch, BatchError, BatchHeader, Compression, CoreBudget, Rejection, ValidationConfig, validate_imported,
};

/// Larger batches are validated on a helper thread even if they are not compressed.
const MAX_INLINE_VALIDATION: usize = 2 << 20;

/// One produce request's batches for one core.
pub struct AppendRecords {
    pub batches: Vec<PartitionRecords>,
    pub version: i16,
    pub required: RequiredAcks,
    pub verification: Option<TransactionVerification>,
    /// The producer of the last batch on this connection that was rejected before it got to any core.
    pub unrouted: Option<i64>,
}

/// Some of an import's batches for one core.
pub struct ImportRecords {
    pub batches: Vec<PartitionRecords>,
    pub required: RequiredAcks,
}

pub struct PartitionRecords {
    pub position: ResponsePosition,
    pub partition: PartitionId,
    pub records: Bytes,
}

impl Ask for AppendRecords {
    type Reply = AppendOutcomes;
}

impl Ask for ImportRecords {
    type Reply = AppendOutcomes;
}

/// A batch's validation: done on the core, or begun on a helper thread.
enum BatchValidation {
    Done(Result<Batch, Rejection>),
    Pending(LocalFuture<Result<Batch, Rejection>>),
}

impl Handler<AppendRecords> for ReplicaManager {
    fn handle(self: &Rc<Self>, message: AppendRecords, reply: ReplyTo<AppendRecords>) {
        let AppendRecords { batches, version, required, verification, unrouted } = message;
        let now_ms = self.core.runtime.unix_ms();
        let retries = RetryOrder { rejected: self.rejected.clone(), unrouted, received_ms: now_ms };
        let response = PendingProduceResponse::new(required, verification, Some(retries), reply);
        let mut budget = None;
        self.append_all(batches, AppendOrigin::Client, &response, now_ms, |config, header, records| {
            let rules = ValidationConfig::new(config, version);
            let compression = header.map_or(Compression::None, |header| header.compression());
            let check = move |records: &Bytes| validate(records, &rules, now_ms);
            if rules.recompresses(compression) {
                return self.validate_on_helper(records, check);
            }
            self.validate(records, compression, &mut budget, check)
        });
    }
}

impl Handler<ImportRecords> for ReplicaManager {
    fn handle(self: &Rc<Self>, message: ImportRecords, reply: ReplyTo<ImportRecords>) {
        let response = PendingProduceResponse::new(message.required, None, None, reply);
        let now_ms = self.core.runtime.unix_ms();
        let mut budget = None;
        self.append_all(message.batches, AppendOrigin::Import, &response, now_ms, |_, header, records| {
            if header.is_some_and(|header| !Log::can_start_at(header.next_offset())) {
                return BatchValidation::Done(Err(BatchError::Offsets.into()));
            }
            let compression = header.map_or(Compression::None, |header| header.compression());
            self.validate(records, compression, &mut budget, validate_imported)
        });
    }
}

impl ReplicaManager {
    /// Appends a coordinator's batch to a partition of this core. The batch takes its place in the order now,
    /// and the future resolves when it has committed.
    pub fn append(
        self: &Rc<Self>,
        id: PartitionId,
        batch: Batch,
        origin: AppendOrigin,
        timeout: Duration,
    ) -> impl Future<Output = Result<AppendInfo, ErrorCode>> + use<> {
        let (callback, outcome) = ProduceCallback::local(timeout);
        match self.get(id) {
            Ok(partition) => {
                let entry = QueueEntry::produced(batch, origin, callback);
                self.submit_one(&partition, entry);
            }
            Err(code) => callback.fail(code),
        }
        outcome
    }

    /// Appends a leader's batches to a follower's log, which must still be at `from` when their turn comes.
    /// Then the follower takes on `leader_offsets`.
    pub fn append_as_follower(
        self: &Rc<Self>,
        partition: &PartitionRef,
        from: FetchPosition,
        batches: ReplicatedBatches,
        leader_offsets: Option<PartitionOffsets>,
    ) -> Answer<Result<(), ErrorCode>> {
        let (reply, outcome) = Responder::new();
        if batches.is_empty() {
            // With nothing to write there is no turn to wait for, and an idle follower is never paused.
            let start = partition.with_replica(|replica| follow_offsets(replica, leader_offsets));
            let finished = FinishedAppend::Replicated {
                fetcher: reply,
                outcome: start.map(drop).map_err(AppendFailure::Rejected),
                start: start.ok(),
            };
            self.after_changes(&mut [self.finish(partition, finished)]);
        } else {
            self.activity.record(partition.id(), batches.len());
            self.submit_one(partition, QueueEntry::replicated(batches, from, leader_offsets, reply));
        }
        outcome
    }

    /// Resolves when all that this leader's log holds, or has been asked to write, has committed.
    pub async fn await_commits(self: &Rc<Self>, id: PartitionId, timeout: Duration) -> Result<(), ErrorCode> {
        let partition = self.get(id)?;
        self.await_writes(&partition).await?;
        let (callback, outcome) = ProduceCallback::local(timeout);
        let whole_log = partition.borrow_mut().state.leader()?.accept_whole_log();
        self.after_changes(&mut [PartitionChange {
            produced: Some((whole_log, callback)),
            ..PartitionChange::of(partition)
        }]);
        outcome.await.map(drop)
    }

    /// Submits each batch whose partition is here and takes batches of this origin.
    fn append_all(
        self: &Rc<Self>,
        batches: Vec<PartitionRecords>,
        origin: AppendOrigin,
        response: &Rc<PendingProduceResponse>,
        now_ms: i64,
        mut begin_validation: impl FnMut(&TopicConfig, Option<&BatchHeader>, Bytes) -> BatchValidation,
    ) {
        let mut changes = Changes::with_capacity(batches.len());
        for PartitionRecords { position, partition: id, records } in batches {
            let header = BatchHeader::parse(&records).ok();
            let batch_id = header.as_ref().and_then(|header| BatchId::of(id, header));
            let is_small = records.len() <= MAX_DEFERRED;
            let callback = response.callback(position, batch_id);
            let partition = match self.get(id) {
                Ok(partition) => partition,
                Err(code) => {
                    callback.fail(code);
                    continue;
                }
            };
            self.activity.record(id, records.len());
            let validation = match &*partition.borrow().config {
                config if config.is_importing == (origin == AppendOrigin::Import) => {
                    begin_validation(config, header.as_ref(), records)
                }
                _ => BatchValidation::Done(Err(closed_to(origin))),
            };
            let entry = match validation {
                BatchValidation::Done(Ok(batch)) => QueueEntry::produced(batch, origin, callback),
                BatchValidation::Pending(validation) => QueueEntry::Validate(validation, origin, callback),
                BatchValidation::Done(Err(rejection)) => {
                    callback.complete(Err(rejection));
                    continue;
                }
            };
            if is_small && self.may_defer(&partition, now_ms) {
                self.defer(partition, entry);
            } else {
                self.submit(&partition, entry, now_ms, &mut changes);
            }
        }
        self.after_changes(&mut changes);
    }

    /// `budget` is the message's, so that many small batches hold the core no longer than one large one.
    fn validate(
        &self,
        records: Bytes,
        compression: Compression,
        budget: &mut Option<CoreBudget>,
        check: impl Fn(&Bytes) -> Result<Batch, Rejection> + Send + 'static,
    ) -> BatchValidation {
        let done = if compression == Compression::None {
            (records.len() <= MAX_INLINE_VALIDATION).then(|| check(&records))
        } else {
            budget
                .get_or_insert_with(|| self.codec_budget())
                .try_spend(compression, records.len(), || check(&records))
        };
        done.map_or_else(|| self.validate_on_helper(records, check), BatchValidation::Done)
    }

    /// Helper threads take more if the core has work waiting, or is saturated while a CPU is free for them.
    fn codec_budget(&self) -> CoreBudget {
        const FREE: f32 = 0.3;
        let core = &self.core;
        let needs_help =
            core.load(core.id).busy > CoreLoad::SATURATED && core.cores().any(|id| core.load(id).busy < FREE);
        if needs_help || core.runtime.should_yield() { CoreBudget::SCANT } else { CoreBudget::AMPLE }
    }

    fn validate_on_helper(
        &self,
        records: Bytes,
        check: impl Fn(&Bytes) -> Result<Batch, Rejection> + Send + 'static,
    ) -> BatchValidation {
        let job = move || check(&records);
        BatchValidation::Pending(Box::pin(self.core.offload_codec(Work::Batches, Work::HeavyBatches, job)))
    }
}

fn closed_to(origin: AppendOrigin) -> Rejection {
    let message = match origin {
        AppendOrigin::Import => "the topic is not being imported",
        _ => "the topic is being imported, and takes no writes until the cut-over",
    };
    Rejection::new(ErrorCode::PolicyViolation, message)
}
