//! Gathers the outcomes of one message's batches into its reply. Kafka's `responseCallback`.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use smallvec::SmallVec;

use super::verification::TransactionVerification;
use crate::partition::producers::{BatchId, EarlierBatches, RejectedBatches};
use crate::partition::{Acks, AppendInfo, Writer};
use crate::shard::core::{Answer, Core, Responder};
use crate::wire::ErrorCode;
use crate::wire::batch::Rejection;

pub type AppendOutcome = Result<AppendInfo, Rejection>;

/// The positions of a topic in a response, and of a partition in that topic.
pub type ResponsePosition = (usize, usize);

pub type AppendOutcomes = SmallVec<[(ResponsePosition, AppendOutcome); 1]>;

/// What a writer waits for.
#[derive(Clone, Copy)]
pub struct RequiredAcks {
    pub acks: Acks,
    /// For the other replicas. A sync takes as long as it takes.
    pub timeout_ms: u32,
}

/// The reply to one message, which is sent when the last of its callbacks has let go of it.
pub(super) struct PendingProduceResponse {
    required: RequiredAcks,
    verification: Option<TransactionVerification>,
    retries: Option<RetryOrder>,
    outcomes: RefCell<AppendOutcomes>,
    reply: Option<Responder<AppendOutcomes>>,
}

/// What keeps a client's batches in order while it retries one.
pub(super) struct RetryOrder {
    pub rejected: Rc<RefCell<RejectedBatches>>,
    /// See [`super::AppendRecords::unrouted`].
    pub unrouted: Option<i64>,
    pub received_ms: i64,
}

/// Takes one batch's outcome, exactly once.
pub(super) struct ProduceCallback {
    position: ResponsePosition,
    /// Set if the batch has a producer id.
    batch: Option<BatchId>,
    response: Rc<PendingProduceResponse>,
}

/// A callback on its way to another core, with its partition.
pub(super) struct CarriedCallback {
    required: RequiredAcks,
    verification: Option<TransactionVerification>,
    batch: Option<BatchId>,
    /// The fields of its [`RetryOrder`] that belong to no core.
    retries: Option<(Option<i64>, i64)>,
    reply: Responder<AppendOutcomes>,
}

impl CarriedCallback {
    pub fn unpack(self, rejected: &Rc<RefCell<RejectedBatches>>) -> ProduceCallback {
        let Self { required, verification, batch, retries, reply } = self;
        let retries = retries.map(|(unrouted, received_ms)| RetryOrder {
            rejected: rejected.clone(),
            unrouted,
            received_ms,
        });
        PendingProduceResponse::new(required, verification, retries, reply).callback((0, 0), batch)
    }
}

impl PendingProduceResponse {
    pub fn new(
        required: RequiredAcks,
        verification: Option<TransactionVerification>,
        retries: Option<RetryOrder>,
        reply: Responder<AppendOutcomes>,
    ) -> Rc<Self> {
        Rc::new(Self { required, verification, retries, outcomes: RefCell::default(), reply: Some(reply) })
    }

    pub fn callback(self: &Rc<Self>, position: ResponsePosition, batch: Option<BatchId>) -> ProduceCallback {
        ProduceCallback { position, batch, response: self.clone() }
    }
}

impl Drop for PendingProduceResponse {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            reply.send(self.outcomes.take());
        }
    }
}

impl ProduceCallback {
    /// For a writer on this core that needs `acks=all`, together with the outcome that it will be given.
    pub fn local(timeout: Duration) -> (Self, impl Future<Output = Result<AppendInfo, ErrorCode>> + use<>) {
        let (reply, outcomes) = Responder::new();
        let timeout_ms = timeout.as_millis().try_into().unwrap_or(u32::MAX);
        let response =
            PendingProduceResponse::new(RequiredAcks { acks: Acks::All, timeout_ms }, None, None, reply);
        let outcome = async move { only_outcome(outcomes).await.map_err(|rejection| rejection.code) };
        (response.callback((0, 0), None), outcome)
    }

    /// The rest of the response stays on this core, where a task waits for this batch's outcome.
    pub fn carry(mut self, core: &Core) -> CarriedCallback {
        let (reply, outcomes) = Responder::new();
        let carried = CarriedCallback {
            required: self.response.required,
            verification: self.response.verification.clone(),
            // A rejection is for the new core to remember.
            batch: self.batch.take(),
            retries: self.response.retries.as_ref().map(|retries| (retries.unrouted, retries.received_ms)),
            reply,
        };
        core.spawn(async move { self.complete(only_outcome(outcomes).await) });
        carried
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.response.required.timeout_ms.into())
    }

    /// For a batch that is in the log, whether or not it will commit.
    pub fn record_accepted(&self) {
        if let Some((batch, retries)) = self.retry_order() {
            retries.rejected.borrow_mut().accepted(batch, retries.received_ms);
        }
    }

    pub fn complete(self, outcome: AppendOutcome) {
        if let (Err(rejection), Some((batch, retries))) = (&outcome, self.retry_order()) {
            retries.rejected.borrow_mut().rejected(batch, rejection.code, retries.received_ms);
        }
        self.response.outcomes.borrow_mut().push((self.position, outcome));
    }

    pub fn fail(self, code: ErrorCode) {
        self.complete(Err(code.into()));
    }

    fn retry_order(&self) -> Option<(BatchId, &RetryOrder)> {
        self.batch.zip(self.response.retries.as_ref())
    }
}

/// For a response that has one batch.
async fn only_outcome(outcomes: Answer<AppendOutcomes>) -> AppendOutcome {
    let outcome = outcomes.await.ok().and_then(|mut outcomes| outcomes.pop());
    outcome.ok_or(ErrorCode::NotLeaderOrFollower)?.1
}

impl Writer for ProduceCallback {
    type Verification = TransactionVerification;

    fn verification(&self) -> Option<TransactionVerification> {
        self.response.verification.clone()
    }

    fn acks(&self) -> Acks {
        self.response.required.acks
    }

    fn earlier_batches(&self) -> EarlierBatches {
        let Some((batch, retries)) = self.retry_order() else { return EarlierBatches::default() };
        let suspected =
            (retries.unrouted == Some(batch.producer_id())).then_some(EarlierBatches::MaybeRejected);
        retries.rejected.borrow().earlier(batch, retries.received_ms).or(suspected).unwrap_or_default()
    }
}
