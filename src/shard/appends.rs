//! Batches arrive on their owning core, are checked, and are answered for, one message at a time.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::hosted::{Handle, Hosted};
use super::{Ask, Responder, Shard};
use crate::metadata::PartitionId;
use crate::partition::Appended;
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
    pub needs_all_replicas: bool,
}

pub struct Produced {
    pub place: Place,
    pub partition: PartitionId,
    pub records: Bytes,
}

impl Ask for Append {
    type Reply = SmallVec<[(Place, Outcome); 1]>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let outcomes = Rc::new(RefCell::new(Outcomes { list: SmallVec::new(), reply: Some(reply) }));
        let now_ms = shard.runtime.unix_ms();
        let mut touched = SmallVec::<[Handle; 4]>::new();
        for Produced { place, partition, records } in self.batches {
            let receipt = Receipt { place, outcomes: outcomes.clone() };
            match shard.writable(partition, self.needs_all_replicas) {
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
    list: <Append as Ask>::Reply,
    reply: Option<Responder<<Append as Ask>::Reply>>,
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
    outcomes: Rc<RefCell<Outcomes>>,
}

impl Receipt {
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
    ) -> impl Future<Output = Result<Appended, ErrorCode>> + use<> {
        let (reply, outcomes) = Responder::new();
        let receipt = Receipt {
            place: (0, 0),
            outcomes: Rc::new(RefCell::new(Outcomes { list: SmallVec::new(), reply: Some(reply) })),
        };
        match self.hosted(partition) {
            Ok(handle) => {
                self.append_in_turn(&handle, batch, receipt, self.runtime.unix_ms());
                self.report([&handle]);
            }
            Err(code) => receipt.settle(Err(code.into())),
        }
        async move {
            let outcome = outcomes.await.ok().and_then(|mut outcomes| outcomes.pop());
            outcome.ok_or(ErrorCode::NotLeaderOrFollower)?.1.map_err(|rejection| rejection.code)
        }
    }

    fn writable(&self, partition: PartitionId, needs_all_replicas: bool) -> Result<Handle, ErrorCode> {
        let handle = self.hosted(partition)?;
        if needs_all_replicas && !self.has_enough_replicas(&handle.borrow()) {
            return Err(ErrorCode::NotEnoughReplicas);
        }
        Ok(handle)
    }

    /// As in Kafka, the minimum counts for no more than the replicas that there are.
    fn has_enough_replicas(&self, hosted: &Hosted) -> bool {
        let minimum = hosted.config.min_insync_replicas;
        minimum <= 1
            || self
                .image
                .borrow()
                .partition(hosted.id)
                .is_some_and(|it| it.isr.len() >= minimum.min(it.replicas.len()))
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
