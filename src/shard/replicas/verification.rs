//! A transaction's first write to a partition waits until its coordinator has verified it (KIP-890).
//!
//! Otherwise a write that came after its transaction's marker would open a transaction that nobody ends.
//! This is Kafka's `AddPartitionsToTxnManager`, and its `VerificationGuard`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::hosted::{PartitionRef, WeakPartitionRef};
use super::{ReplicaManager, ReplicaSender};
use crate::coordinator::ProducerIdAndEpoch;
use crate::coordinator::StateMachine;
use crate::coordinator::transaction::TransactionCoordinator;
use crate::metadata::{NO_LEADER, PartitionId};
use crate::partition::producers::{AppendOrigin, TransactionVersion};
use crate::shard::cluster::{ClusterServices, InterBrokerSender, RequestItem};
use crate::shard::core::{Answer, Ask, Core, Responder};
use crate::wire::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnResult, AddPartitionsToTxnTopic,
    AddPartitionsToTxnTransaction,
};
use crate::wire::{ErrorCode, Str};

/// What a request says of the transaction that it writes in.
#[derive(Debug, Clone)]
pub struct TransactionVerification {
    pub transactional_id: Str,
    /// In the older version the client adds the partition to its transaction, and the broker only checks.
    pub version: TransactionVersion,
}

/// Asks a transaction coordinator of this broker whether a partition is in an ongoing transaction.
pub struct VerifyTransaction(pub Box<AddPartitionsToTxnTransaction>);

impl Ask for VerifyTransaction {
    type Reply = Result<AddPartitionsToTxnResult, ErrorCode>;
}

type GuardKey = (PartitionId, i64);
type Guards = RefCell<BTreeMap<GuardKey, Weak<VerificationGuard>>>;

pub(super) struct TransactionVerifier {
    core: Rc<Core>,
    local: Rc<dyn ReplicaSender>,
    remote: InterBrokerSender<AddPartitionsToTxnTransaction>,
    guards: Rc<Guards>,
}

/// What one producer has under way in one partition. It exists only while somebody holds it.
struct VerificationGuard {
    /// How many markers have set out for the log. Each voids whatever the coordinator said before it.
    markers: Cell<u64>,
    last_turn: Cell<Option<Answer<()>>>,
    key: GuardKey,
    guards: Rc<Guards>,
}

/// While this lives, no other offset commit or marker of its producer goes to its partition.
pub struct ProducerTurn {
    _release_on_drop: Responder<()>,
    _guard: Rc<VerificationGuard>,
}

/// A coordinator's word that a partition is in an ongoing transaction, and what was so when it was asked.
struct Verified {
    markers: u64,
    leader_epoch: i32,
    coordinator_epoch: i32,
}

impl ReplicaManager {
    /// Call it before a marker is queued: the marker voids its producer's verifications that are under way.
    pub fn void_verifications(&self, id: PartitionId, producer_id: i64) {
        self.verifier.guard(id, producer_id).markers.update(|count| count + 1);
    }

    /// For a marker to `__consumer_offsets`. It queues at the call, behind its producer's earlier commits.
    pub fn take_producer_turn(
        &self,
        id: PartitionId,
        producer_id: i64,
    ) -> impl Future<Output = ProducerTurn> + use<> {
        self.verifier.guard(id, producer_id).take_turn()
    }

    /// Verifies a transactional offset commit, which the group coordinator writes. A producer's commits and
    /// markers take turns, so that each is checked against a log that has all those before it.
    pub async fn verify_offset_commit(
        &self,
        partition: &PartitionRef,
        producer: ProducerIdAndEpoch,
        verification: &TransactionVerification,
    ) -> Result<ProducerTurn, ErrorCode> {
        let guard = self.verifier.guard(partition.id(), producer.id);
        loop {
            partition.borrow_mut().state.leader()?.producers.check_epoch(producer.id, producer.epoch)?;
            let verified = self.verifier.verify(partition.clone(), &guard, producer, verification).await?;
            let turn = guard.clone().take_turn().await;
            if verified.still_holds(partition, &guard, producer)? {
                return Ok(turn);
            }
        }
    }

    /// For the batches that the append queue has set aside. They go along if the partition leaves for another core,
    /// where the marker that the coordinator waits for may be queued.
    pub(super) async fn verify_and_resume(
        self: Rc<Self>,
        weak: WeakPartitionRef,
        producer: ProducerIdAndEpoch,
        verification: TransactionVerification,
    ) {
        let Some(partition) = weak.upgrade() else { return };
        let guard = self.verifier.guard(partition.id(), producer.id);
        let verified = self.verifier.verify(partition, &guard, producer, &verification).await;
        let Some(partition) = weak.upgrade() else { return };
        // No marker may get between the check below and the batches.
        let Ok(_held) = self.hold(&partition).await else { return };
        let origin = match verified.and_then(|verified| verified.still_holds(&partition, &guard, producer)) {
            Ok(true) => Ok(AppendOrigin::Verified(verification.version)),
            Ok(false) => Ok(AppendOrigin::Client),
            Err(code) => Err(for_producers(code, verification.version)),
        };
        let refused = partition.borrow_mut().appends.verified(producer.id, producer.epoch, origin.ok());
        if let Err(code) = origin {
            refused.into_iter().for_each(|callback| callback.fail(code));
        }
    }
}

impl TransactionVerifier {
    pub fn new(core: Rc<Core>, cluster: &ClusterServices, local: Rc<dyn ReplicaSender>) -> Self {
        let remote = InterBrokerSender::new(core.clone(), cluster.peers.clone());
        Self { core, local, remote, guards: Rc::default() }
    }

    fn guard(&self, partition: PartitionId, producer_id: i64) -> Rc<VerificationGuard> {
        let key = (partition, producer_id);
        let held = self.guards.borrow().get(&key).and_then(Weak::upgrade);
        held.unwrap_or_else(|| {
            let guards = self.guards.clone();
            let guard =
                Rc::new(VerificationGuard { markers: Cell::new(0), last_turn: Cell::new(None), key, guards });
            self.guards.borrow_mut().insert(key, Rc::downgrade(&guard));
            guard
        })
    }

    async fn verify(
        &self,
        partition: PartitionRef,
        guard: &VerificationGuard,
        producer: ProducerIdAndEpoch,
        verification: &TransactionVerification,
    ) -> Result<Verified, ErrorCode> {
        let markers = guard.markers.get();
        let leader_epoch = partition.borrow().leader_epoch;
        let name = partition.borrow().name.clone();
        drop(partition);
        let request = AddPartitionsToTxnTransaction {
            transactional_id: verification.transactional_id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            verify_only: verification.version == TransactionVersion::SameEpoch,
            topics: vec![AddPartitionsToTxnTopic { name: name.topic, partitions: vec![name.index] }],
        };
        let result = self.ask_coordinator(request).await?;
        match result.first_code() {
            Some(ErrorCode::None) => {
                Ok(Verified { markers, leader_epoch, coordinator_epoch: result.coordinator_epoch })
            }
            Some(ErrorCode::ProducerFenced) => Err(ErrorCode::InvalidProducerEpoch),
            code => Err(code.unwrap_or(ErrorCode::CoordinatorNotAvailable)),
        }
    }

    async fn ask_coordinator(
        &self,
        request: AddPartitionsToTxnTransaction,
    ) -> Result<AddPartitionsToTxnResult, ErrorCode> {
        let image = self.core.image();
        let partition = TransactionCoordinator::partition_of(&image, &request.transactional_id);
        let leader =
            partition.and_then(|id| Some(image.partition(id)?.leader)).filter(|&leader| leader != NO_LEADER);
        let answer = match leader {
            Some(leader) if leader == self.core.config.node_id => {
                self.local.ask(self.core.id, VerifyTransaction(Box::new(request))).await.ok()
            }
            Some(leader) => self.remote.send(leader, request).await.map(Ok),
            None => None,
        };
        answer.unwrap_or(Err(ErrorCode::CoordinatorNotAvailable))
    }
}

impl VerificationGuard {
    /// Queues at the call, and resolves when the earlier turns are over.
    fn take_turn(self: Rc<Self>) -> impl Future<Output = ProducerTurn> + use<> {
        let (release, released) = Responder::new();
        let earlier = self.last_turn.replace(Some(released));
        async {
            if let Some(earlier) = earlier {
                earlier.await.unwrap_or(());
            }
            ProducerTurn { _release_on_drop: release, _guard: self }
        }
    }
}

impl Drop for VerificationGuard {
    fn drop(&mut self) {
        self.guards.borrow_mut().remove(&self.key);
    }
}

impl Verified {
    /// If not, the coordinator has to be asked again.
    fn still_holds(
        &self,
        partition: &PartitionRef,
        guard: &VerificationGuard,
        producer: ProducerIdAndEpoch,
    ) -> Result<bool, ErrorCode> {
        let mut hosted = partition.borrow_mut();
        let replica = hosted.state.leader()?;
        // A coordinator that has been replaced does not know what its successor has ended.
        if self.coordinator_epoch < replica.producers.coordinator_epoch(producer.id) {
            return Err(ErrorCode::NotCoordinator);
        }
        Ok(self.markers == guard.markers.get() && self.leader_epoch == replica.leader_epoch())
    }
}

/// Producers do not expect a coordinator's errors, so they get one that they all retry after.
fn for_producers(code: ErrorCode, version: TransactionVersion) -> ErrorCode {
    match code {
        ErrorCode::CoordinatorLoadInProgress
        | ErrorCode::CoordinatorNotAvailable
        | ErrorCode::NotCoordinator => ErrorCode::NotEnoughReplicas,
        ErrorCode::ConcurrentTransactions if version == TransactionVersion::SameEpoch => {
            ErrorCode::NotEnoughReplicas
        }
        code => code,
    }
}

impl RequestItem for AddPartitionsToTxnTransaction {
    type Request = AddPartitionsToTxnRequest;
    type Result = AddPartitionsToTxnResult;

    fn into_request(transactions: Vec<Self>) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest { transactions, ..Default::default() }
    }

    fn results(response: AddPartitionsToTxnResponse) -> Vec<AddPartitionsToTxnResult> {
        response.results_by_transaction
    }
}
