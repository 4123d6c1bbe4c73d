//! Batches that are in the log, and whose producers wait for a sync or for the other replicas.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use super::Shard;
use super::appends::Receipt;
use super::hosted::{Handle, Hosted, disk_of};
use crate::partition::{AckStatus, AppendInfo};
use crate::wire::ErrorCode;

/// The two waits are kept apart, so that `acks=1` never queues behind a follower.
#[derive(Default)]
pub(super) struct Commits {
    unsynced: VecDeque<Waiter>,
    /// In order of offset.
    unreplicated: VecDeque<Waiter>,
    is_syncing: bool,
    has_synced: bool,
}

struct Waiter {
    appended: AppendInfo,
    receipt: Receipt,
    /// For the other replicas. A sync takes as long as it takes.
    deadline: Instant,
}

impl Commits {
    pub fn awaits_replicas(&self) -> bool {
        !self.unreplicated.is_empty()
    }

    /// Whether any commit has waited for a sync, so that more are likely to.
    pub fn has_synced(&self) -> bool {
        self.has_synced
    }

    /// Gives up on those whose time is over, and returns the next such time.
    pub fn expire(&mut self, now: Instant) -> Option<Instant> {
        let (expired, waiting) =
            std::mem::take(&mut self.unreplicated).into_iter().partition(|it| it.deadline <= now);
        self.unreplicated = waiting;
        fail(expired, ErrorCode::RequestTimedOut);
        self.unreplicated.iter().map(|waiter| waiter.deadline).min()
    }

    pub fn fail_unsynced(&mut self, code: ErrorCode) {
        fail(std::mem::take(&mut self.unsynced), code);
    }

    pub fn fail_unreplicated(&mut self, code: ErrorCode) {
        fail(std::mem::take(&mut self.unreplicated), code);
    }

    fn file(&mut self, waiter: Waiter, standing: AckStatus) {
        match standing {
            AckStatus::Done => waiter.receipt.settle(Ok(waiter.appended)),
            AckStatus::Indeterminate(code) => waiter.receipt.settle(Err(code.into())),
            AckStatus::AwaitsSync => self.unsynced.push_back(waiter),
            // Only a duplicate goes anywhere but last.
            AckStatus::AwaitsReplicas => {
                let end = waiter.appended.end_offset;
                let before = self.unreplicated.iter().rposition(|it| it.appended.end_offset <= end);
                self.unreplicated.insert(before.map_or(0, |index| index + 1), waiter);
            }
        }
    }
}

fn fail(waiters: VecDeque<Waiter>, code: ErrorCode) {
    waiters.into_iter().for_each(|waiter| waiter.receipt.settle(Err(code.into())));
}

impl Shard {
    /// Answers for a batch that is in the log, now or when it has got as far as its producer asked.
    pub(super) fn await_commit(self: &Rc<Self>, handle: &Handle, appended: AppendInfo, receipt: Receipt) {
        let hosted = &mut *handle.borrow_mut();
        let standing =
            hosted.state.replica().map_or_else(AckStatus::Indeterminate, |it| it.ack_status(&appended));
        if standing == AckStatus::Done {
            return receipt.settle(Ok(appended));
        }
        let deadline = self.runtime.now() + receipt.timeout();
        hosted.commits.file(Waiter { appended, receipt, deadline }, standing);
        if standing == AckStatus::AwaitsReplicas {
            self.patrol_by(deadline);
        }
        self.start_owed_sync(handle, hosted);
    }

    /// A write calls for one, and so does the loss of the last follower.
    pub(super) fn start_owed_sync(
        self: &Rc<Self>,
        handle: &Handle,
        Hosted { state, commits, .. }: &mut Hosted,
    ) {
        if !commits.is_syncing && state.replica().is_ok_and(|replica| replica.needs_sync()) {
            (commits.is_syncing, commits.has_synced) = (true, true);
            self.spawn(self.clone().sync_for_commits(handle.clone()));
        }
    }

    /// Answers for whatever has nothing left to wait for.
    pub(super) fn answer_commits(self: &Rc<Self>, Hosted { state, commits, .. }: &mut Hosted) {
        let replica = state.replica().map(|replica| &*replica);
        let standing = |it: &Waiter| {
            replica.map_or_else(AckStatus::Indeterminate, |replica| replica.ack_status(&it.appended))
        };
        while let Some(waiter) =
            commits.unreplicated.pop_front_if(|it| standing(it) != AckStatus::AwaitsReplicas)
        {
            let standing = standing(&waiter);
            commits.file(waiter, standing);
        }
        while let Some(waiter) = commits.unsynced.pop_front_if(|it| standing(it) != AckStatus::AwaitsSync) {
            let standing = standing(&waiter);
            if standing == AckStatus::AwaitsReplicas {
                self.patrol_by(waiter.deadline);
            }
            commits.file(waiter, standing);
        }
    }

    /// Each sync covers all that was appended while the one before it ran.
    async fn sync_for_commits(self: Rc<Self>, handle: Handle) {
        let owed = || {
            let mut hosted = handle.borrow_mut();
            let replica = hosted.state.replica().ok().filter(|replica| replica.needs_sync())?;
            Some(disk_of(replica)).zip(replica.log.sync())
        };
        while let Some((disk, sync)) = owed() {
            if let Err(code) = self.run_sync(&handle, disk, sync).await {
                handle.borrow_mut().commits.fail_unsynced(code);
                break;
            }
        }
        handle.borrow_mut().commits.is_syncing = false;
    }
}
