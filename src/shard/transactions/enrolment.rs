//! A transaction's first write to a partition waits until its coordinator vouches for it.
//!
//! Otherwise a write that came after its marker would open a transaction that nobody ends. Only that
//! producer's batches wait: the answer may itself be waiting for a marker to this partition.

use std::rc::Rc;

use super::courier::Parcel;
use super::gates::Gate;
use crate::coordinator::transaction::TransactionCoordinator;
use crate::coordinator::{ProducerIdAndEpoch, StateMachine};
use crate::metadata::PartitionId;
use crate::partition::producers::{AppendOrigin, TransactionVersion};
use crate::shard::Shard;
use crate::shard::appends::Receipt;
use crate::shard::hosted::Handle;
use crate::wire::batch::{Batch, BatchHeader};
use crate::wire::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnResult, AddPartitionsToTxnTopic,
    AddPartitionsToTxnTransaction,
};
use crate::wire::{ErrorCode, Str};

/// What a request says of the transaction that it writes in.
#[derive(Debug, Clone)]
pub struct Enrolment {
    pub transactional_id: Str,
    /// In the old protocol the client adds the partition, and the broker only checks.
    pub protocol: TransactionVersion,
}

/// A coordinator's word that a partition is in an ongoing transaction, and what has to hold for it to stand.
pub(super) struct Voucher {
    markers: u64,
    leader_epoch: i32,
    coordinator_epoch: i32,
}

impl Shard {
    /// Takes a batch if its producer already has others waiting. Otherwise gives it back.
    pub(in crate::shard) fn wait_behind_others(
        &self,
        handle: &Handle,
        batch: Batch,
        receipt: Receipt,
    ) -> Option<(Batch, Receipt)> {
        let gate = || self.transactions.gates.find(handle.borrow().id, batch.header.producer_id);
        match batch.header.is_transactional().then(gate).flatten() {
            Some(gate)
                if !batch.header.is_control()
                    && receipt.origin != AppendOrigin::Coordinator
                    && !gate.waiting.borrow().is_empty() =>
            {
                gate.waiting.borrow_mut().push((batch, receipt));
                None
            }
            _ => Some((batch, receipt)),
        }
    }

    /// For a batch that would open a transaction.
    pub(in crate::shard) fn enrol_and_append(
        self: &Rc<Self>,
        handle: &Handle,
        batch: Batch,
        receipt: Receipt,
    ) {
        let Some(enrolment) = receipt.enrolment() else {
            return receipt.settle(Err(ErrorCode::TransactionalIdAuthorizationFailed.into()));
        };
        let (producer, gate) = (producer_of(&batch.header), self.gate(handle, batch.header.producer_id));
        gate.waiting.borrow_mut().push((batch, receipt));
        self.spawn(self.clone().admit_waiting(handle.clone(), gate, producer, enrolment));
    }

    pub(super) fn gate(&self, handle: &Handle, producer_id: i64) -> Rc<Gate> {
        self.transactions.gates.open(handle.borrow().id, producer_id)
    }

    async fn admit_waiting(
        self: Rc<Self>,
        handle: Handle,
        gate: Rc<Gate>,
        producer: ProducerIdAndEpoch,
        enrolment: Enrolment,
    ) {
        let voucher = self.enrol(&handle, &gate, producer, &enrolment).await;
        self.hold_writes(&handle).await;
        let outcome = voucher.and_then(|voucher| voucher.stands(&handle, &gate, producer));
        for (batch, mut receipt) in gate.waiting.take() {
            receipt.origin = match outcome {
                // These go round again.
                _ if producer_of(&batch.header) != producer => AppendOrigin::Client,
                Ok(false) => AppendOrigin::Client,
                Ok(true) => AppendOrigin::Verified(enrolment.protocol),
                Err(code) => {
                    receipt.settle(Err(for_producers(code, enrolment.protocol).into()));
                    continue;
                }
            };
            self.write_patiently(&handle, batch, receipt).await;
        }
        self.resume_writes(&handle);
    }

    pub(super) async fn enrol(
        self: &Rc<Self>,
        handle: &Handle,
        gate: &Gate,
        producer: ProducerIdAndEpoch,
        enrolment: &Enrolment,
    ) -> Result<Voucher, ErrorCode> {
        let (markers, leader_epoch, name) =
            (gate.markers.get(), handle.borrow().leader_epoch, handle.borrow().name.clone());
        let request = AddPartitionsToTxnTransaction {
            transactional_id: enrolment.transactional_id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            verify_only: enrolment.protocol == TransactionVersion::SameEpoch,
            topics: vec![AddPartitionsToTxnTopic { name: name.topic, partitions: vec![name.index] }],
        };
        let result = self.ask_anywhere(request).await?;
        match result.first_code() {
            Some(ErrorCode::None) => {
                Ok(Voucher { markers, leader_epoch, coordinator_epoch: result.coordinator_epoch })
            }
            Some(ErrorCode::ProducerFenced) => Err(ErrorCode::InvalidProducerEpoch),
            code => Err(code.unwrap_or(ErrorCode::CoordinatorNotAvailable)),
        }
    }

    async fn ask_anywhere(
        self: &Rc<Self>,
        request: AddPartitionsToTxnTransaction,
    ) -> Result<AddPartitionsToTxnResult, ErrorCode> {
        let (id, image) = (request.transactional_id.clone(), self.image());
        let leader =
            |partition: PartitionId| Some(image.partition(partition)?.leader).filter(|&leader| leader >= 0);
        let answer = match TransactionCoordinator::partition_of(&image, &id).and_then(leader) {
            Some(leader) if leader == self.config.node_id => self.ask_transaction(&id, request).await.ok(),
            Some(leader) => self.transactions.enrolment_couriers.send(self, leader, request).await.map(Ok),
            None => None,
        };
        answer.unwrap_or(Err(ErrorCode::CoordinatorNotAvailable))
    }
}

impl Voucher {
    /// If not, the coordinator has to be asked again.
    pub(super) fn stands(
        &self,
        handle: &Handle,
        gate: &Gate,
        producer: ProducerIdAndEpoch,
    ) -> Result<bool, ErrorCode> {
        let mut hosted = handle.borrow_mut();
        let replica = hosted.state.leader()?;
        // A coordinator that has been replaced does not know what its successor has ended.
        if self.coordinator_epoch < replica.producers.coordinator_epoch(producer.id) {
            return Err(ErrorCode::NotCoordinator);
        }
        Ok((self.markers, self.leader_epoch) == (gate.markers.get(), replica.leader_epoch()))
    }
}

fn producer_of(batch: &BatchHeader) -> ProducerIdAndEpoch {
    ProducerIdAndEpoch { id: batch.producer_id, epoch: batch.producer_epoch }
}

/// Producers do not expect a coordinator's errors, so they get one that they all retry after.
fn for_producers(code: ErrorCode, protocol: TransactionVersion) -> ErrorCode {
    match code {
        ErrorCode::CoordinatorLoadInProgress
        | ErrorCode::CoordinatorNotAvailable
        | ErrorCode::NotCoordinator => ErrorCode::NotEnoughReplicas,
        ErrorCode::ConcurrentTransactions if protocol == TransactionVersion::SameEpoch => {
            ErrorCode::NotEnoughReplicas
        }
        code => code,
    }
}

impl Parcel for AddPartitionsToTxnTransaction {
    type Request = AddPartitionsToTxnRequest;
    type Receipt = AddPartitionsToTxnResult;

    fn pack(transactions: Vec<Self>) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest { transactions, ..Default::default() }
    }

    fn unpack(response: AddPartitionsToTxnResponse) -> Vec<AddPartitionsToTxnResult> {
        response.results_by_transaction
    }
}
