//! The transactional ids of one partition: routes requests and timers to them, and records what changes.
//!
//! Kafka's counterparts are `TransactionCoordinator` and `TransactionStateManager`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use super::operation::{
    Answer, AwaitsOffsets, Command, EndTxn, InitProducerId, PendingCompleteTxn, add_result,
};
use super::record::{LoadedState, Record, TransactionLogKey};
use super::state::{TransactionMetadata, TxnState};
use crate::config::{BrokerConfig, CoordinatorLog, TransactionConfig};
use crate::coordinator::{
    ClusterView, CoordinatorOutput, Deadlines, Now, ProducerIdAndEpoch, RequestId, StateMachine,
};
use crate::metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::wire::batch::{Batch, Marker};
use crate::wire::messages::add_partitions_to_txn::{AddPartitionsToTxnResult, AddPartitionsToTxnTransaction};
use crate::wire::{ErrorCode, Str};

/// How long a request is parked while the previous transaction's markers are written. They usually take far
/// less than a client's backoff after CONCURRENT_TRANSACTIONS.
pub(super) const MAX_PARK_TIME: Duration = Duration::from_millis(500);
const IDS_PER_TICK: usize = 256;
/// An upper bound on the size of a batch with one record that has no partitions, not counting the
/// transactional id.
const RECORD_OVERHEAD: usize = 256;

pub struct TransactionCoordinator {
    pub(super) transactions: BTreeMap<Str, TransactionMetadata>,
    /// For each id: when its transaction times out, the id expires, or its parked requests fail.
    deadlines: Deadlines,
    parked: BTreeMap<Str, Vec<(RequestId, Command)>>,
    /// The ongoing transactions whose most recently added group has asked to verify an offset commit. This is
    /// not stored.
    offsets_arrived: BTreeSet<Str>,
    /// The ids that have changed since the last batch. The next batch has one record for each, however often
    /// it changed.
    unrecorded: BTreeSet<Str>,
    /// The answers that wait for those records.
    unsent: Vec<(RequestId, Answer)>,
    decided: DecidedTransactions,
    output: CoordinatorOutput<Answer>,
    config: TransactionConfig,
    cluster: ClusterView,
    now: Now,
}

/// Transactions whose outcome is decided, by how far that decision has got into the log. No marker is written
/// before the decision has committed.
#[derive(Default)]
struct DecidedTransactions {
    unrecorded: Vec<PendingCompleteTxn>,
    /// Queued or being written. These have committed once the output is idle.
    recorded: Vec<PendingCompleteTxn>,
    committed: VecDeque<PendingCompleteTxn>,
}

impl StateMachine for TransactionCoordinator {
    const TOPIC: &str = TRANSACTIONS_TOPIC;
    type Command = Command;
    type Answer = Answer;
    type LoadedState = LoadedState;
    type BackgroundTask = PendingCompleteTxn;

    fn log_config(config: &BrokerConfig) -> &CoordinatorLog {
        &config.transaction.log
    }

    fn start(
        LoadedState(transactions): LoadedState,
        config: &BrokerConfig,
        cluster: ClusterView,
        now: Now,
        _: u64,
    ) -> Self {
        let ids: Vec<_> = transactions.keys().cloned().collect();
        let mut coordinator = Self {
            transactions,
            deadlines: Deadlines::default(),
            parked: BTreeMap::new(),
            offsets_arrived: BTreeSet::new(),
            unrecorded: BTreeSet::new(),
            unsent: Vec::new(),
            decided: DecidedTransactions::default(),
            output: CoordinatorOutput::new(cluster.max_batch_bytes),
            config: config.transaction.clone(),
            cluster,
            now,
        };
        ids.iter().for_each(|id| coordinator.schedule_next(id));
        coordinator.decided.committed = mem::take(&mut coordinator.decided.unrecorded).into();
        coordinator
    }

    fn handle(&mut self, now: Now, request_id: RequestId, command: Command) {
        self.now = now;
        self.run(request_id, command);
    }

    fn set_cluster(&mut self, _: Now, cluster: ClusterView) {
        self.output.max_batch_bytes = cluster.max_batch_bytes;
        self.cluster = cluster;
    }

    fn deadline(&self) -> Option<Instant> {
        self.deadlines.first()
    }

    fn tick(&mut self, now: Now) {
        self.now = now;
        for _ in 0..IDS_PER_TICK {
            let Some(id) = self.deadlines.pop_due(now.instant) else { break };
            self.time_out(&id);
        }
    }

    fn has_batch(&self) -> bool {
        self.output.has_batch() || (self.output.is_idle() && !self.unrecorded.is_empty())
    }

    fn take_batch(&mut self) -> Option<Batch> {
        if self.output.is_idle() {
            let DecidedTransactions { unrecorded, recorded, committed } = &mut self.decided;
            committed.extend(mem::replace(recorded, mem::take(unrecorded)));
            for id in mem::take(&mut self.unrecorded) {
                let value = self.transactions.get(&id).map(Into::into);
                self.output.record(&Record(TransactionLogKey { transactional_id: id }, value));
            }
            self.unsent.drain(..).for_each(|(request_id, answer)| self.output.answer(request_id, answer));
        }
        self.output.take_batch(self.now.unix_ms)
    }

    fn has_task(&self) -> bool {
        !self.decided.committed.is_empty() || (self.output.is_idle() && !self.decided.recorded.is_empty())
    }

    fn take_task(&mut self) -> Option<PendingCompleteTxn> {
        self.decided.committed.pop_front().or_else(|| self.decided.recorded.pop_if(|_| self.output.is_idle()))
    }

    fn output(&mut self) -> &mut CoordinatorOutput<Answer> {
        &mut self.output
    }
}

impl TransactionCoordinator {
    /// Completes a transaction, once every partition of its [`PendingCompleteTxn`] has committed the marker.
    pub fn complete(&mut self, now: Now, id: &Str) {
        self.now = now;
        self.transactions.entry(id.clone()).and_modify(TransactionMetadata::complete);
        self.offsets_arrived.remove(id);
        self.changed(id);
        self.parked
            .remove(id)
            .into_iter()
            .flatten()
            .for_each(|(request_id, command)| self.run(request_id, command));
    }

    fn run(&mut self, request_id: RequestId, command: Command) {
        let answer = match &command {
            Command::InitProducerId(init) => {
                self.init(init).map(|producer| Answer::InitProducerId(Ok(producer)))
            }
            Command::Add(request) => self.add(request).map(Answer::Add),
            Command::EndTxn(end) => self.end(end).map(|producer| Answer::EndTxn(Ok(producer))),
            Command::AwaitsOffsets(AwaitsOffsets { id }) => {
                let is_open = self
                    .transactions
                    .get(id)
                    .is_some_and(|transaction| transaction.state == TxnState::Ongoing);
                Ok(Answer::AwaitsOffsets(is_open && !self.offsets_arrived.contains(id)))
            }
            Command::DescribeTransaction(query) => Ok(Answer::DescribeTransaction(
                self.transactions.get(&query.id).map(|transaction| transaction.describe(&query.id)),
            )),
            Command::ListTransactions(filter) => {
                let listed = self
                    .transactions
                    .iter()
                    .filter_map(|(id, transaction)| transaction.list(id, filter, self.now.unix_ms));
                Ok(Answer::ListTransactions(listed.collect()))
            }
        };
        match answer {
            Ok(answer) => {
                self.confirm_leadership(&command);
                self.answer(request_id, answer)
            }
            Err(ErrorCode::ConcurrentTransactions) => self.park(request_id, command),
            Err(code) => self.refuse(request_id, &command, code),
        }
    }

    /// Makes a producer's answer wait for a record, even if nothing has changed. A coordinator that has been
    /// replaced could take a later transaction's EndTxn for a retry, or fence a live producer. It can commit
    /// no record, so it never answers.
    fn confirm_leadership(&mut self, command: &Command) {
        let id = match command {
            // The partition checks the coordinator epoch in that answer instead.
            Command::Add(request) if request.verify_only => None,
            // The request failed on its timeout or for lack of a producer id, and neither depends on stored
            // state.
            Command::InitProducerId(init) if !self.transactions.contains_key(&init.id) => None,
            _ => transactional_id_of(command),
        };
        self.unrecorded
            .extend(id.filter(|id| id.len() + RECORD_OVERHEAD <= self.cluster.max_batch_bytes).cloned());
    }

    fn init(&mut self, init: &InitProducerId) -> Result<ProducerIdAndEpoch, ErrorCode> {
        if !(1..=self.config.max_timeout_ms).contains(&init.timeout_ms) {
            return Err(ErrorCode::InvalidTransactionTimeout);
        }
        if self.transactions.contains_key(&init.id) {
            return self.change(&init.id, |transaction| transaction.init(init));
        }
        let producer =
            self.transactions.entry(init.id.clone()).or_insert(TransactionMetadata::new(init)?).producer;
        self.changed(&init.id);
        Ok(producer)
    }

    fn add(
        &mut self,
        request: &AddPartitionsToTxnTransaction,
    ) -> Result<AddPartitionsToTxnResult, ErrorCode> {
        let id = &request.transactional_id;
        let image = &self.cluster.image;
        let wanted = || {
            request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.name, index)))
        };
        if wanted().any(|(topic, index)| image.partition_id(topic, index).is_none()) {
            return Ok(add_result(request, |topic, index| match image.partition_id(topic, index) {
                Some(_) => ErrorCode::OperationNotAttempted,
                None => ErrorCode::UnknownTopicOrPartition,
            }));
        }
        let transaction = self.transactions.get_mut(id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        transaction.validate_producer(ProducerIdAndEpoch {
            id: request.producer_id,
            epoch: request.producer_epoch,
        })?;
        let adds_partitions =
            !request.verify_only && wanted().any(|(topic, index)| !transaction.has(topic, index));
        if adds_partitions {
            check_size(transaction, request, self.cluster.max_batch_bytes)?;
            let topics = request.topics.iter().filter(|topic| !topic.partitions.is_empty());
            topics.for_each(|topic| transaction.add(&topic.name, &topic.partitions, self.now.unix_ms));
        }
        let result = add_result(request, |topic, index| {
            if transaction.has(topic, index) { ErrorCode::None } else { ErrorCode::TransactionAbortable }
        });
        if request.topics.iter().any(|topic| topic.name == OFFSETS_TOPIC) {
            if request.verify_only && transaction.state == TxnState::Ongoing {
                self.offsets_arrived.insert(id.clone());
            } else {
                self.offsets_arrived.remove(id);
            }
        }
        if adds_partitions {
            self.changed(id);
        }
        Ok(AddPartitionsToTxnResult { coordinator_epoch: self.cluster.epoch, ..result })
    }

    fn end(&mut self, end: &EndTxn) -> Result<ProducerIdAndEpoch, ErrorCode> {
        let now_ms = self.now.unix_ms;
        self.change(&end.id, |transaction| transaction.end(end, now_ms))
    }

    fn time_out(&mut self, id: &Str) {
        let Some(transaction) = self.transactions.get_mut(id) else { return };
        match transaction.state {
            TxnState::Ongoing => {
                tracing::info!(transactional_id = ?id, "aborting a transaction that has outlasted its timeout");
                transaction.fence();
            }
            TxnState::Empty | TxnState::Complete { .. } => drop(self.transactions.remove(id)),
            TxnState::Prepared { .. } => {
                for (request_id, command) in self.parked.remove(id).unwrap_or_default() {
                    self.refuse(request_id, &command, ErrorCode::ConcurrentTransactions);
                }
                return;
            }
        }
        self.changed(id);
    }

    /// Runs `step` on a transaction and records any change. Even a step that fails may have begun an abort.
    fn change<T>(
        &mut self,
        id: &Str,
        step: impl FnOnce(&mut TransactionMetadata) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let transaction = self.transactions.get_mut(id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        let before = (transaction.state, transaction.producer, transaction.timeout_ms);
        let producer = transaction.producer;
        let outcome = step(transaction);
        debug_assert!(
            (transaction.producer.id == producer.id && transaction.producer.epoch >= producer.epoch)
                || transaction.previous_id == Some(producer.id),
            "a producer epoch has gone back without a new producer id"
        );
        if before != (transaction.state, transaction.producer, transaction.timeout_ms) {
            self.changed(id);
        }
        outcome
    }

    fn changed(&mut self, id: &Str) {
        self.transactions
            .entry(id.clone())
            .and_modify(|transaction| transaction.updated_ms = self.now.unix_ms);
        self.unrecorded.insert(id.clone());
        self.schedule_next(id);
    }

    /// Sets the id's timer for its new state, or queues its markers if its outcome is decided.
    fn schedule_next(&mut self, id: &Str) {
        let Some(transaction) = self.transactions.get(id) else { return };
        let TransactionMetadata { producer, protocol, ref partitions, .. } = *transaction;
        let (since_ms, wait_ms) = match transaction.state {
            TxnState::Ongoing => (transaction.started_ms, transaction.timeout_ms.into()),
            TxnState::Empty | TxnState::Complete { .. } => {
                (transaction.updated_ms, self.config.id_expiration_ms)
            }
            TxnState::Prepared { commits } => {
                let producer_id = producer.id;
                let producer_epoch = producer.epoch;
                let marker =
                    Marker { producer_id, producer_epoch, coordinator_epoch: self.cluster.epoch, commits };
                self.decided.unrecorded.push(PendingCompleteTxn {
                    id: id.clone(),
                    marker,
                    protocol,
                    partitions: partitions.clone(),
                });
                return self.deadlines.cancel(id);
            }
        };
        let left_ms = wait_ms.saturating_sub(self.now.unix_ms.saturating_sub(since_ms).max(0));
        self.deadlines.set(id, self.now.after(Duration::from_millis(left_ms.try_into().unwrap_or(0))));
    }

    fn park(&mut self, request_id: RequestId, command: Command) {
        let Some(id) = transactional_id_of(&command) else { return };
        debug_assert!(
            self.transactions.get(id).is_some_and(TransactionMetadata::is_prepared),
            "a request waits for markers that are not being written"
        );
        if !self.parked.contains_key(id) {
            self.deadlines.set(id, self.now.after(MAX_PARK_TIME));
        }
        self.parked.entry(id.clone()).or_default().push((request_id, command));
    }

    fn refuse(&mut self, request_id: RequestId, command: &Command, code: ErrorCode) {
        self.confirm_leadership(command);
        let answer = match command {
            Command::Add(request) => Answer::Add(add_result(request, |_, _| code)),
            Command::EndTxn(_) => Answer::EndTxn(Err(code)),
            _ => Answer::InitProducerId(Err(code)),
        };
        self.answer(request_id, answer);
    }

    fn answer(&mut self, request_id: RequestId, answer: Answer) {
        if self.unrecorded.is_empty() {
            self.output.answer(request_id, answer)
        } else {
            self.unsent.push((request_id, answer))
        }
    }
}

/// The transactional id, if the command is on behalf of its producer.
fn transactional_id_of(command: &Command) -> Option<&Str> {
    match command {
        Command::InitProducerId(InitProducerId { id, .. }) | Command::EndTxn(EndTxn { id, .. }) => Some(id),
        Command::Add(request) => Some(&request.transactional_id),
        _ => None,
    }
}

/// Rejects partitions that would make the transaction's record too large for a batch, since it could then
/// never be ended.
fn check_size(
    transaction: &TransactionMetadata,
    more: &AddPartitionsToTxnTransaction,
    limit: usize,
) -> Result<(), ErrorCode> {
    let present = transaction.partitions.iter().map(|(topic, partitions)| (topic, partitions.len()));
    let added = more.topics.iter().map(|topic| (&topic.name, topic.partitions.len()));
    let size: usize = present.chain(added).map(|(topic, count)| topic.len() + 8 + 4 * count).sum();
    (size + more.transactional_id.len() + RECORD_OVERHEAD <= limit)
        .then_some(())
        .ok_or(ErrorCode::UnknownServerError)
}
