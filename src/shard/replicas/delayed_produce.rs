//! Batches that are in the log, and whose producers wait for a sync or for the other replicas.
//!
//! Kafka's `DelayedProduce`, and its purgatory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;
use std::time::Instant;

use super::callback::{CarriedCallback, ProduceCallback};
use super::hosted::PartitionRef;
use crate::partition::producers::RejectedBatches;
use crate::partition::{AckStatus, AppendInfo};
use crate::shard::core::Core;
use crate::wire::ErrorCode;

/// The two waits are kept apart, so that `acks=1` never queues behind a follower.
#[derive(Default)]
pub(super) struct DelayedProduces {
    unsynced: VecDeque<DelayedProduce>,
    /// In order of offset.
    unreplicated: VecDeque<DelayedProduce>,
}

struct DelayedProduce {
    info: AppendInfo,
    callback: ProduceCallback,
    /// For the other replicas. A sync takes as long as it takes.
    deadline: Instant,
}

/// A delayed produce on its way to another core, with its partition.
pub(super) struct CarriedProduce {
    info: AppendInfo,
    callback: CarriedCallback,
    deadline: Instant,
    status: AckStatus,
}

impl DelayedProduces {
    pub fn awaits_replicas(&self) -> bool {
        !self.unreplicated.is_empty()
    }

    /// Answers for a batch now if its `status` allows. Returns its deadline if it waits for other replicas.
    pub fn add(
        &mut self,
        info: AppendInfo,
        callback: ProduceCallback,
        status: AckStatus,
        now: impl FnOnce() -> Instant,
    ) -> Option<Instant> {
        if status == AckStatus::Done {
            callback.complete(Ok(info));
            return None;
        }
        let deadline = now() + callback.timeout();
        self.file(DelayedProduce { info, callback, deadline }, status)
    }

    /// Answers for whatever has nothing left to wait for. Returns the first deadline among those that have
    /// only now begun to wait for other replicas.
    pub fn try_complete(&mut self, status: impl Fn(&AppendInfo) -> AckStatus) -> Option<Instant> {
        while let Some(delayed) =
            self.unreplicated.pop_front_if(|first| status(&first.info) != AckStatus::AwaitsReplicas)
        {
            let status = status(&delayed.info);
            self.file(delayed, status);
        }
        let mut first_deadline = None;
        while let Some(delayed) =
            self.unsynced.pop_front_if(|first| status(&first.info) != AckStatus::AwaitsSync)
        {
            let status = status(&delayed.info);
            first_deadline = first_deadline.into_iter().chain(self.file(delayed, status)).min();
        }
        first_deadline
    }

    /// Gives up on those whose time is over, and returns the next deadline.
    pub fn expire(&mut self, now: Instant) -> Option<Instant> {
        let (expired, waiting) =
            mem::take(&mut self.unreplicated).into_iter().partition(|delayed| delayed.deadline <= now);
        self.unreplicated = waiting;
        fail(expired, ErrorCode::RequestTimedOut);
        self.unreplicated.iter().map(|delayed| delayed.deadline).min()
    }

    pub fn carry(&mut self, core: &Core) -> Vec<CarriedProduce> {
        let unreplicated = self.unreplicated.drain(..).map(|delayed| (delayed, AckStatus::AwaitsReplicas));
        let unsynced = self.unsynced.drain(..).map(|delayed| (delayed, AckStatus::AwaitsSync));
        let carry = |(DelayedProduce { info, callback, deadline }, status)| CarriedProduce {
            info,
            callback: callback.carry(core),
            deadline,
            status,
        };
        unreplicated.chain(unsynced).map(carry).collect()
    }

    /// Returns the first deadline among those that wait for other replicas.
    pub fn unpack(
        &mut self,
        carried: Vec<CarriedProduce>,
        rejected: &Rc<RefCell<RejectedBatches>>,
    ) -> Option<Instant> {
        let file = |CarriedProduce { info, callback, deadline, status }| {
            self.file(DelayedProduce { info, callback: callback.unpack(rejected), deadline }, status)
        };
        carried.into_iter().filter_map(file).min()
    }

    pub fn fail_unsynced(&mut self, code: ErrorCode) {
        fail(mem::take(&mut self.unsynced), code);
    }

    fn file(&mut self, delayed: DelayedProduce, status: AckStatus) -> Option<Instant> {
        match status {
            AckStatus::Done => delayed.callback.complete(Ok(delayed.info)),
            AckStatus::Indeterminate(code) => delayed.callback.fail(code),
            AckStatus::AwaitsSync => self.unsynced.push_back(delayed),
            // Kept in order of end offset. Only a retry of an earlier batch goes anywhere but last.
            AckStatus::AwaitsReplicas => {
                let DelayedProduce { deadline, info: AppendInfo { end_offset, .. }, .. } = delayed;
                let before = self.unreplicated.iter().rposition(|other| other.info.end_offset <= end_offset);
                self.unreplicated.insert(before.map_or(0, |index| index + 1), delayed);
                return Some(deadline);
            }
        }
        None
    }
}

impl PartitionRef {
    /// Fails the producers that wait for a sync.
    pub fn fail_unsynced(&self, code: ErrorCode) {
        self.borrow_mut().delayed.fail_unsynced(code);
    }

    /// Fails the producers that wait for other replicas.
    pub fn fail_unreplicated(&self, code: ErrorCode) {
        fail(mem::take(&mut self.borrow_mut().delayed.unreplicated), code);
    }
}

fn fail(delayed: VecDeque<DelayedProduce>, code: ErrorCode) {
    delayed.into_iter().for_each(|delayed| delayed.callback.fail(code));
}
