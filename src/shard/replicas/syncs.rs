//! Gets appended records onto the disk: for commits, for `flush.ms`, and early, to keep later syncs short.
//!
//! A log's syncs take turns. Linux tells only one of two that overlap about a failure, and the other would
//! vouch for pages that were dropped.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::ReplicaManager;
use super::hosted::{HostedPartition, LogState, PartitionRef};
use crate::runtime::{LocalFuture, Work};
use crate::shard::core::{Answer, Responder};
use crate::shard::health::DiskCall;
use crate::wire::ErrorCode;

/// A longer `flush.ms` is cut to this, which keeps the deadline within an `Instant`.
const LONGEST_SYNC_DELAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Syncs {
    is_syncing_for_commits: bool,
    /// Whether any commit has waited for a sync, so that more are likely to.
    has_synced_for_commits: bool,
    /// When `flush.ms` next calls for a sync, if a timer is set for it.
    due: Option<Instant>,
    /// Resolves when the turns that have been taken are over.
    last_turn: Option<Answer<()>>,
}

/// While this lives, no other sync of its log begins.
pub struct SyncTurn {
    _release_on_drop: Responder<()>,
}

/// How a flush keeps from overlapping a log's other syncs.
pub enum FlushSync {
    /// The flush syncs the active segment itself. A leader's first sync for a commit can come at any time, and
    /// waits for this turn.
    ByFlush(Option<SyncTurn>),
    /// The log has syncs of its own, so one of those comes first. It says whether the records are durable.
    InTurn(Answer<bool>),
}

impl Syncs {
    /// Returns the new turn, and the one to wait for first.
    fn take_turn(&mut self) -> (SyncTurn, Option<Answer<()>>) {
        let (release, released) = Responder::new();
        (SyncTurn { _release_on_drop: release }, self.last_turn.replace(released))
    }
}

impl PartitionRef {
    /// Resolves when the syncs that are under way are over. For a log that has been taken out of service.
    pub async fn await_syncs(&self) {
        let last_turn = self.borrow_mut().syncs.last_turn.take();
        await_turn(last_turn).await;
    }
}

async fn await_turn(turn: Option<Answer<()>>) {
    if let Some(turn) = turn {
        turn.await.unwrap_or(());
    }
}

impl ReplicaManager {
    /// Syncs the records on the ring, and any new files' names on a helper thread beside it. Returns whether
    /// there was anything to sync.
    pub async fn sync(self: &Rc<Self>, partition: &PartitionRef) -> Result<bool, ErrorCode> {
        let runtime = &self.core.runtime;
        let (dir, sync) =
            partition.with_replica(|replica| (replica.log.dir().number(), replica.log.sync()))?;
        let Some(sync) = sync else { return Ok(false) };
        let (_turn, earlier) = partition.borrow_mut().syncs.take_turn();
        await_turn(earlier).await;

        let disk = Work::Disk(dir);
        let mut parts: Vec<_> =
            sync.files().iter().map(|file| runtime.sync_file(file.clone(), disk)).collect();
        parts.extend(sync.names().map(|job| Box::pin(runtime.offload(disk, job)) as LocalFuture<_>));
        let mut outcome = Ok(());
        for part in parts {
            outcome = outcome.and(self.health.monitor(dir, DiskCall::Sync, part).await);
        }
        let synced = match partition.borrow_mut().state.replica() {
            Ok(replica) => replica.log.synced(sync, outcome),
            Err(_) => sync.abandon(outcome),
        };
        synced.map_err(|error| partition.storage_failed(&error))?;
        self.after_change(partition);
        Ok(true)
    }

    pub fn sync_for_flush(self: &Rc<Self>, partition: &PartitionRef) -> FlushSync {
        let HostedPartition { state, config, syncs, .. } = &mut *partition.borrow_mut();
        if config.flush_messages.is_none() && config.flush_ms.is_none() && !syncs.has_synced_for_commits {
            return FlushSync::ByFlush(state.leader().is_ok().then(|| syncs.take_turn().0));
        }
        let (reply, synced) = Responder::new();
        let manager = self.clone();
        let partition = partition.clone();
        self.core.spawn(async move { reply.send(manager.sync(&partition).await.is_ok()) });
        FlushSync::InTurn(synced)
    }

    /// Starts a sync if a commit waits for one, as it can after a write or the loss of the last follower.
    pub(super) fn start_sync_for_commits(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { state, syncs, .. } = &mut *partition.borrow_mut();
        if !syncs.is_syncing_for_commits && state.replica().is_ok_and(|replica| replica.needs_sync()) {
            syncs.is_syncing_for_commits = true;
            syncs.has_synced_for_commits = true;
            self.core.spawn(self.clone().sync_for_commits(partition.clone()));
        }
    }

    /// Starts whichever of write-behind and the `flush.ms` timer an append has made due.
    pub(super) fn schedule_write_back(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { state: LogState::Online(replica), config, syncs, .. } =
            &mut *partition.borrow_mut()
        else {
            return;
        };
        // The cleaner reads a compacted log again.
        let may_evict = self.core.config.storage.evicts_consumed
            && !config.cleanup_policy.compact
            && !replica.has_replica_out_of_sync();
        if replica.log.wants_write_behind()
            && let Some(job) = replica.log.write_behind(may_evict, self.core.runtime.unix_ms())
        {
            let written =
                self.core.runtime.offload(Work::Flush(replica.log.dir().number()), move || job.run());
            let partition = partition.clone();
            self.core.spawn(async move {
                let written = written.await;
                if let Ok(Err(error)) = partition.with_replica(|replica| replica.log.written_behind(written))
                {
                    partition.storage_failed(&error);
                }
            });
        }
        if let Some(ms) = config.flush_ms {
            let due =
                self.core.runtime.now() + Duration::from_millis(ms.unsigned_abs()).min(LONGEST_SYNC_DELAY);
            if syncs.due.is_none_or(|set| due < set) {
                syncs.due = Some(due);
                self.core.spawn(self.clone().sync_when_due(partition.clone(), due));
            }
        }
    }

    /// Each sync covers all that was appended while the one before it ran.
    async fn sync_for_commits(self: Rc<Self>, partition: PartitionRef) {
        while partition.with_replica(|replica| replica.needs_sync()) == Ok(true) {
            match self.sync(&partition).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(code) => {
                    partition.fail_unsynced(code);
                    break;
                }
            }
        }
        partition.borrow_mut().syncs.is_syncing_for_commits = false;
    }

    /// The timer stays set while the sync runs, so a log has one such sync at a time, however short `flush.ms` is.
    async fn sync_when_due(self: Rc<Self>, partition: PartitionRef, due: Instant) {
        self.core.runtime.sleep_until(due).await;
        if partition.borrow().syncs.due != Some(due) {
            return;
        }
        let synced = self.sync(&partition).await;
        partition.borrow_mut().syncs.due = None;
        if synced.is_ok() && partition.with_replica(|replica| replica.log.sync().is_some()) == Ok(true) {
            self.schedule_write_back(&partition);
        }
    }
}
