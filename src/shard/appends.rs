//! Batches arrive on their owning core, are checked, and are answered for, one message at a time.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::hosted::Handle;
use super::{Ask, Enrolment, Responder, Shard};
use crate::log::Log;
use crate::metadata::PartitionId;
use crate::partition::producers::{AppendOrigin, BatchId, EarlierBatches, RejectedBatches};
use crate::partition::{Acks, AppendInfo};
use crate::runtime::Work;
use crate::wire::ErrorCode;
use crate::wire::batch::{
    Batch, BatchError, BatchHeader, Compression, Rejection, ValidationConfig, validate, validate_imported,
};

/// Larger batches are checked on a helper thread even if they are not compressed.
const MAX_INLINE_CHECK: usize = 2 << 20;

pub type Outcome = Result<AppendInfo, Rejection>;
/// The positions of a topic in a response, and of a partition in that topic.
pub type Place = (usize, usize);

/// One produce request's batches for one core.
pub struct Append {
    pub batches: Vec<Produced>,
    pub version: i16,
    pub terms: Terms,
    pub enrolment: Option<Enrolment>,
    /// The producer of the last batch on this connection that was refused before it got to any core.
    pub unrouted: Option<i64>,
}

/// What a writer waits for.
#[derive(Clone, Copy)]
pub struct Terms {
    pub acks: Acks,
    /// For the other replicas.
    pub timeout_ms: u32,
}

pub struct Produced {
    pub place: Place,
    pub partition: PartitionId,
    pub records: Bytes,
}

impl Ask for Append {
    type Reply = SmallVec<[(Place, Outcome); 1]>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let now_ms = shard.runtime.unix_ms();
        let retries = Retries { refusals: shard.refusals.clone(), unrouted: self.unrouted, now_ms };
        let outcomes = Outcomes::new(self.terms, self.enrolment, Some(retries), reply);
        shard.receive_batches(self.batches, AppendOrigin::Client, outcomes, |handle, records, receipt| {
            let rules = ValidationConfig::new(&handle.borrow().config, self.version);
            let runs_codec = rules.runs_codec(&records);
            shard.check_and_append(
                handle,
                records,
                runs_codec,
                move |it| validate(it, &rules, now_ms),
                receipt,
                now_ms,
            );
        });
    }
}

/// Some of an import's batches for one core.
pub struct Import {
    pub batches: Vec<Produced>,
    pub terms: Terms,
}

impl Ask for Import {
    type Reply = <Append as Ask>::Reply;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let outcomes = Outcomes::new(self.terms, None, None, reply);
        shard.receive_batches(self.batches, AppendOrigin::Import, outcomes, |handle, records, receipt| {
            let header = BatchHeader::parse(&records);
            if header.is_ok_and(|header| !Log::can_start_at(header.next_offset())) {
                return receipt.settle(Err(BatchError::Offsets.into()));
            }
            let runs_codec = header.is_ok_and(|header| header.compression() != Compression::None);
            shard.check_and_append(
                handle,
                records,
                runs_codec,
                validate_imported,
                receipt,
                shard.runtime.unix_ms(),
            );
        });
    }
}

/// Answers its message when the last receipt lets go of it.
struct Outcomes {
    terms: Terms,
    enrolment: Option<Enrolment>,
    retries: Option<Retries>,
    list: <Append as Ask>::Reply,
    reply: Option<Responder<<Append as Ask>::Reply>>,
}

/// What keeps a client's batches in order while it retries one.
struct Retries {
    refusals: Rc<RefCell<RejectedBatches>>,
    unrouted: Option<i64>,
    /// When the request came.
    now_ms: i64,
}

impl Outcomes {
    fn new(
        terms: Terms,
        enrolment: Option<Enrolment>,
        retries: Option<Retries>,
        reply: Responder<<Append as Ask>::Reply>,
    ) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self { terms, enrolment, retries, list: SmallVec::new(), reply: Some(reply) }))
    }
}

impl Drop for Outcomes {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            reply.send(std::mem::take(&mut self.list));
        }
    }
}

/// The right to give one batch's outcome.
pub(super) struct Receipt {
    place: Place,
    pub origin: AppendOrigin,
    /// If it has a producer.
    batch: Option<BatchId>,
    outcomes: Rc<RefCell<Outcomes>>,
}

impl Receipt {
    /// For a writer on this core, together with the outcome that it will be given.
    fn local(
        origin: AppendOrigin,
        timeout: Duration,
    ) -> (Self, impl Future<Output = Result<AppendInfo, ErrorCode>> + use<>) {
        let (reply, outcomes) = Responder::new();
        let terms = Terms { acks: Acks::All, timeout_ms: timeout.as_millis().try_into().unwrap_or(u32::MAX) };
        let outcome = async move {
            let outcome = outcomes.await.ok().and_then(|mut outcomes: <Append as Ask>::Reply| outcomes.pop());
            outcome.ok_or(ErrorCode::NotLeaderOrFollower)?.1.map_err(|rejection| rejection.code)
        };
        (
            Self { place: (0, 0), origin, batch: None, outcomes: Outcomes::new(terms, None, None, reply) },
            outcome,
        )
    }

    pub fn acks(&self) -> Acks {
        self.outcomes.borrow().terms.acks
    }

    pub fn enrolment(&self) -> Option<Enrolment> {
        self.outcomes.borrow().enrolment.clone()
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.outcomes.borrow().terms.timeout_ms.into())
    }

    pub fn earlier(&self) -> EarlierBatches {
        let earlier = self.with_retries(|batch, Retries { refusals, unrouted, now_ms }| {
            let suspected = (*unrouted == Some(batch.producer_id())).then_some(EarlierBatches::MaybeRejected);
            refusals.borrow().earlier(batch, *now_ms).or(suspected)
        });
        earlier.flatten().unwrap_or_default()
    }

    /// For a batch that is in the log, whether or not it will commit.
    pub fn note_accepted(&self) {
        self.with_retries(|batch, it| it.refusals.borrow_mut().accepted(batch, it.now_ms));
    }

    fn with_retries<T>(&self, action: impl FnOnce(BatchId, &Retries) -> T) -> Option<T> {
        Some(action(self.batch?, self.outcomes.borrow().retries.as_ref()?))
    }

    pub fn settle(self, outcome: Outcome) {
        if let Err(Rejection { code, .. }) = outcome {
            self.with_retries(|batch, it| it.refusals.borrow_mut().rejected(batch, code, it.now_ms));
        }
        self.outcomes.borrow_mut().list.push((self.place, outcome));
    }
}

impl Shard {
    /// Appends a coordinator's batch to a partition of this core. It takes its place in the order now,
    /// and the future resolves when it has committed.
    pub fn append(
        self: &Rc<Self>,
        partition: PartitionId,
        batch: Batch,
        origin: AppendOrigin,
        timeout: Duration,
    ) -> impl Future<Output = Result<AppendInfo, ErrorCode>> + use<> {
        let (receipt, outcome) = Receipt::local(origin, timeout);
        match self.hosted(partition) {
            Ok(handle) => {
                self.append_in_turn(&handle, batch, receipt, self.runtime.unix_ms());
                self.report([&handle]);
            }
            Err(code) => receipt.settle(Err(code.into())),
        }
        outcome
    }

    /// Resolves when all that this leader's log holds, or has been asked to write, has committed.
    pub async fn await_commits(
        self: &Rc<Self>,
        partition: PartitionId,
        timeout: Duration,
    ) -> Result<(), ErrorCode> {
        let handle = self.hosted(partition)?;
        self.await_writes(&handle).await?;
        let (receipt, outcome) = Receipt::local(AppendOrigin::Coordinator, timeout);
        let whole_log = handle.borrow_mut().state.leader()?.accept_whole_log();
        self.await_commit(&handle, whole_log, receipt);
        self.supervise(&handle);
        outcome.await.map(drop)
    }

    /// Passes each batch to `append`, if its partition is here and is open to its origin.
    fn receive_batches(
        self: &Rc<Self>,
        batches: Vec<Produced>,
        origin: AppendOrigin,
        outcomes: Rc<RefCell<Outcomes>>,
        append: impl Fn(&Handle, Bytes, Receipt),
    ) {
        let mut touched = SmallVec::<[Handle; 4]>::new();
        for Produced { place, partition, records } in batches {
            let batch = BatchHeader::parse(&records).ok().and_then(|header| BatchId::of(partition, &header));
            let receipt = Receipt { place, origin, batch, outcomes: outcomes.clone() };
            match self.hosted(partition) {
                Ok(handle) if handle.borrow().config.is_importing != (origin == AppendOrigin::Import) => {
                    receipt.settle(Err(closed_to(origin)));
                }
                Ok(handle) => {
                    append(&handle, records, receipt);
                    touched.push(handle);
                }
                Err(code) => receipt.settle(Err(code.into())),
            }
        }
        self.report(&touched);
    }

    fn check_and_append(
        self: &Rc<Self>,
        handle: &Handle,
        records: Bytes,
        runs_codec: bool,
        check: impl Fn(&Bytes) -> Result<Batch, Rejection> + Send + 'static,
        receipt: Receipt,
        now_ms: i64,
    ) {
        if runs_codec || records.len() > MAX_INLINE_CHECK {
            let checked = self.offload_codec(Work::Batches, Work::HeavyBatches, move || check(&records));
            return self.append_when_checked(handle, Box::pin(checked), receipt);
        }
        match check(&records) {
            Ok(batch) => self.append_in_turn(handle, batch, receipt, now_ms),
            Err(rejection) => receipt.settle(Err(rejection)),
        }
    }
}

fn closed_to(origin: AppendOrigin) -> Rejection {
    let message = match origin {
        AppendOrigin::Import => "the topic is not being imported",
        _ => "the topic is being imported, and takes no writes until the cut-over",
    };
    Rejection::new(ErrorCode::PolicyViolation, message)
}
