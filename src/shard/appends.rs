//! Batches arrive on their owning core, are checked, and are answered for, one message at a time.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::hosted::Handle;
use super::{Ask, Enrolment, Responder, Shard};
use crate::metadata::PartitionId;
use crate::partition::producers::Origin;
use crate::partition::{Acks, Appended};
use crate::runtime::Work;
use crate::wire::ErrorCode;
use crate::wire::batch::{Batch, Rejection, Rules, validate};

/// Larger batches are checked on a helper thread even if they are not compressed.
const MAX_INLINE_CHECK: usize = 2 << 20;

pub type Outcome = Result<Appended, Rejection>;
/// The positions of a topic in a response, and of a partition in that topic.
pub type Place = (usize, usize);

/// One produce request's batches for one core.
pub struct Append {
    pub batches: Vec<Produced>,
    pub version: i16,
    pub terms: Terms,
    pub enrolment: Option<Enrolment>,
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
        let outcomes = Outcomes::new(self.terms, self.enrolment, reply);
        let now_ms = shard.runtime.unix_ms();
        let mut touched = SmallVec::<[Handle; 4]>::new();
        for Produced { place, partition, records } in self.batches {
            let receipt = Receipt { place, origin: Origin::Client, outcomes: outcomes.clone() };
            match shard.hosted(partition) {
                Ok(handle) => {
                    let rules = Rules::new(&handle.borrow().config, self.version);
                    shard.check_and_append(&handle, records, rules, receipt, now_ms);
                    touched.push(handle);
                }
                Err(code) => receipt.settle(Err(code.into())),
            }
        }
        shard.report(&touched);
    }
}

/// Answers its message when the last receipt lets go of it.
struct Outcomes {
    terms: Terms,
    enrolment: Option<Enrolment>,
    list: <Append as Ask>::Reply,
    reply: Option<Responder<<Append as Ask>::Reply>>,
}

impl Outcomes {
    fn new(
        terms: Terms,
        enrolment: Option<Enrolment>,
        reply: Responder<<Append as Ask>::Reply>,
    ) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self { terms, enrolment, list: SmallVec::new(), reply: Some(reply) }))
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
    pub origin: Origin,
    outcomes: Rc<RefCell<Outcomes>>,
}

impl Receipt {
    /// For a writer on this core, together with the outcome that it will be given.
    fn local(
        origin: Origin,
        timeout: Duration,
    ) -> (Self, impl Future<Output = Result<Appended, ErrorCode>> + use<>) {
        let (reply, outcomes) = Responder::new();
        let terms = Terms { acks: Acks::All, timeout_ms: timeout.as_millis().try_into().unwrap_or(u32::MAX) };
        let outcome = async move {
            let outcome = outcomes.await.ok().and_then(|mut outcomes: <Append as Ask>::Reply| outcomes.pop());
            outcome.ok_or(ErrorCode::NotLeaderOrFollower)?.1.map_err(|rejection| rejection.code)
        };
        (Self { place: (0, 0), origin, outcomes: Outcomes::new(terms, None, reply) }, outcome)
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

    pub fn settle(self, outcome: Outcome) {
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
        origin: Origin,
        timeout: Duration,
    ) -> impl Future<Output = Result<Appended, ErrorCode>> + use<> {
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
        let (receipt, outcome) = Receipt::local(Origin::Coordinator, timeout);
        let whole_log = handle.borrow_mut().state.leader()?.whole_log();
        self.await_commit(&handle, whole_log, receipt);
        self.supervise(&handle);
        outcome.await.map(drop)
    }

    fn check_and_append(
        self: &Rc<Self>,
        handle: &Handle,
        records: Bytes,
        rules: Rules,
        receipt: Receipt,
        now_ms: i64,
    ) {
        if rules.runs_codec(&records) || records.len() > MAX_INLINE_CHECK {
            let checked = self.runtime.offload(Work::Compute, move || validate(&records, &rules, now_ms));
            return self.append_when_checked(handle, Box::pin(checked), receipt);
        }
        match validate(&records, &rules, now_ms) {
            Ok(batch) => self.append_in_turn(handle, batch, receipt, now_ms),
            Err(rejection) => receipt.settle(Err(rejection)),
        }
    }
}
