//! Drives compaction. Kafka's `LogCleaner`.
//!
//! The broker cleans one log at a time, the dirtiest first, so one budget of memory serves all the cores.

use std::cmp::Ordering;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tracing::{error, info};

use crate::log::Log;
use crate::log::cleaner::{CleanerPass, CleanerStats, CleanerStep, CleaningContext, CleaningPriority};
use crate::metadata::PartitionId;
use crate::partition::Replica;
use crate::runtime::Work;
use crate::shard::cluster::ClusterServices;
use crate::shard::core::{Ask, Core, FIRST_CORE, Handler, ReplyTo, Responder, Stopped, sends};
use crate::shard::health::Health;
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef, ReplicaManager};

/// Between two steps a pass can be stopped, and other background work gets the thread.
const STEP_BYTES: u64 = 8 << 20;
/// Under `log.cleaner.io.max.bytes.per.second`, a step moves about this much time's worth of bytes.
const THROTTLE_INTERVAL: Duration = Duration::from_millis(100);
/// Keeps a backoff of zero from spinning.
const MIN_BACKOFF: Duration = Duration::from_millis(1);

sends!(CleanerSender: FindDirtyLogs, CleanLog);

pub struct LogCleaner {
    core: Rc<Core>,
    health: Rc<Health>,
    cluster: Rc<ClusterServices>,
    replicas: Rc<ReplicaManager>,
    sender: Rc<dyn CleanerSender>,
}

/// Asks a core for its logs that are due to be compacted.
pub struct FindDirtyLogs;

impl Ask for FindDirtyLogs {
    type Reply = Vec<(CleaningPriority, PartitionId)>;
}

impl Handler<FindDirtyLogs> for LogCleaner {
    fn handle(self: &Rc<Self>, _: FindDirtyLogs, reply: ReplyTo<FindDirtyLogs>) {
        let cleaner = self.clone();
        self.core.spawn_background(async move {
            let mut due = Vec::new();
            let check = |partition| due.extend(cleaner.priority_of(&partition));
            cleaner.core.for_each(cleaner.replicas.all_staying(), check).await;
            reply.send(due);
        });
    }
}

/// Runs one pass over a log, and is answered when that is over.
pub struct CleanLog(PartitionId);

impl Ask for CleanLog {
    type Reply = ();
}

impl Handler<CleanLog> for LogCleaner {
    fn handle(self: &Rc<Self>, CleanLog(id): CleanLog, reply: ReplyTo<CleanLog>) {
        let cleaner = self.clone();
        self.core.spawn_background(async move {
            if let Ok(partition) = cleaner.replicas.get(id) {
                cleaner.clean_unless_stalled(partition).await;
            }
            reply.send(());
        });
    }
}

/// The offset below which every replica has the records. A leader keeps the tombstones from there on. A
/// follower cannot know it, so after its election a replica that is behind its cleaner copies the log anew.
fn replicated_offset(replica: &Replica) -> i64 {
    if replica.is_leader() { replica.min_replica_end() } else { i64::MAX }
}

fn cleaning_context(
    hosted: &mut HostedPartition,
    now_ms: i64,
) -> Option<(&mut Replica, CleaningContext<'_>)> {
    let (LogState::Online(replica), None, None) = (&mut hosted.state, &hosted.moving, hosted.transit) else {
        return None;
    };
    let committed = replica.offsets().last_stable;
    let replicated = replicated_offset(replica);
    let context = CleaningContext { topic: &hosted.config, committed, replicated, now_ms };
    Some((replica, context))
}

fn may_continue(hosted: &mut HostedPartition, pass: &CleanerPass) -> bool {
    hosted.config.cleanup_policy.compact
        && hosted.moving.is_none()
        && log_cleaned_by(hosted, pass).is_some_and(|log| !log.dir().is_full())
        && hosted.state.replica().is_ok_and(|replica| pass.replicated() <= replicated_offset(replica))
}

/// The log that `pass` began on, unless it has since been closed, moved or removed.
fn log_cleaned_by<'a>(hosted: &'a mut HostedPartition, pass: &CleanerPass) -> Option<&'a mut Log> {
    hosted.state.replica().ok().map(|replica| &mut replica.log).filter(|log| log.is_cleaned_by(pass))
}

impl LogCleaner {
    pub(super) fn start(
        core: &Rc<Core>,
        health: &Rc<Health>,
        cluster: &Rc<ClusterServices>,
        replicas: &Rc<ReplicaManager>,
        sender: Rc<dyn CleanerSender>,
    ) -> Rc<Self> {
        let cleaner = Rc::new(Self {
            core: core.clone(),
            health: health.clone(),
            cluster: cluster.clone(),
            replicas: replicas.clone(),
            sender,
        });
        if core.id == FIRST_CORE && core.config.cleaner.enable {
            core.spawn_background(cleaner.clone().run());
        }
        cleaner
    }

    /// Runs on one core, for as long as the broker does.
    async fn run(self: Rc<Self>) {
        loop {
            self.core.runtime.sleep(self.core.config.cleaner.backoff.max(MIN_BACKOFF)).await;
            if let Err(Stopped) = self.clean_dirty_logs().await {
                return;
            }
        }
    }

    /// Works in rounds, each of which looks at every log once, and gives those that are due a pass.
    async fn clean_dirty_logs(self: &Rc<Self>) -> Result<(), Stopped> {
        loop {
            let mut due = self.health.ask_running(&*self.sender, || FindDirtyLogs).await?.concat();
            due.sort_by(|(a, _), (b, _)| b.partial_cmp(a).unwrap_or(Ordering::Equal));
            let round: Vec<_> =
                due.into_iter().filter_map(|(_, id)| Some((self.core.owner(id)?, id))).collect();
            if round.is_empty() {
                return Ok(());
            }
            for (core, id) in round {
                let cleaned = self.sender.ask(core, CleanLog(id));
                self.health.unless(|| self.health.is_stuck(core), cleaned).await.transpose()?;
            }
        }
    }

    /// `None` unless the log is due. An active segment that is overdue is rolled, for a later round to clean.
    fn priority_of(self: &Rc<Self>, partition: &PartitionRef) -> Option<(CleaningPriority, PartitionId)> {
        let mut hosted = partition.borrow_mut();
        let id = hosted.id;
        hosted.dir_number().filter(|&dir| !self.health.is_stalled(dir))?;
        let now_ms = self.cluster.clock.expiry_time_ms(hosted.leader)?;
        let (replica, context) = cleaning_context(&mut hosted, now_ms)?;
        let priority = replica.log.cleaning_priority(context);
        let must_roll = replica.log.must_roll_to_clean(context);
        drop(hosted);
        if must_roll {
            self.replicas.request_roll(partition);
        }
        Some((priority?, id))
    }

    /// Stops waiting for a pass whose disk has stalled, so that the other disks' logs are still cleaned.
    async fn clean_unless_stalled(self: &Rc<Self>, partition: PartitionRef) {
        let dir = partition.borrow().dir_number().unwrap_or(0);
        if self.health.is_stalled(dir) {
            return;
        }
        let cleaner = self.clone();
        let (done, ended) = Responder::new();
        self.core.spawn_background(async move {
            cleaner.clean(&partition, Work::Compaction(dir)).await;
            done.send(());
        });
        self.health.unless(|| self.health.is_stalled(dir), ended).await;
    }

    async fn clean(self: &Rc<Self>, partition: &PartitionRef, work: Work) {
        let started = self.core.runtime.now();
        let Some(mut pass) = self.begin_pass(&mut partition.borrow_mut()) else { return };
        pass.evicts_cold = self.core.config.storage.evicts_consumed;
        let (pass, outcome) = self.run_pass(partition, pass, work).await;

        if let Err(error) = &outcome {
            self.replicas.record_corruption(partition, error);
        }
        let name = partition.borrow().name.clone();
        if let Some(log) = log_cleaned_by(&mut partition.borrow_mut(), &pass) {
            let stats = outcome.unwrap_or_else(|error| {
                error!(partition = %name, "cannot compact the log, and will try again later: {error}");
                None
            });
            if let Some(CleanerStats { keys, bytes_before, bytes_after, .. }) = stats {
                let took = self.core.runtime.now() - started;
                info!(partition = %name, keys, bytes_before, bytes_after, ?took, "compacted the log");
            }
            log.end_pass(stats.as_ref(), self.cluster.clock.unix_ms());
        }
        let _ = partition.with_replica(Replica::forget_compacted_txns);
        // The offset map is freed before the next pass makes its own.
        self.core.runtime.offload(work, move || pass.close()).await;
    }

    fn begin_pass(&self, hosted: &mut HostedPartition) -> Option<CleanerPass> {
        let now_ms = self.cluster.clock.expiry_time_ms(hosted.leader)?;
        let (Replica { log, producers, .. }, context) = cleaning_context(hosted, now_ms)?;
        let secret = [self.core.runtime.random(), self.core.runtime.random()];
        log.begin_pass(
            context,
            producers.active_producers(),
            self.core.config.cleaner.dedupe_buffer_size,
            secret,
        )
    }

    /// Returns no statistics if the log goes away or is to be moved, its disk fills, or its topic stops being
    /// compacted.
    async fn run_pass(
        &self,
        partition: &PartitionRef,
        mut pass: CleanerPass,
        work: Work,
    ) -> (CleanerPass, io::Result<Option<CleanerStats>>) {
        let rate = self.core.config.cleaner.io_max_bytes_per_second;
        let bytes = rate.map_or(STEP_BYTES, |rate| {
            ((rate * THROTTLE_INTERVAL.as_secs_f64()) as u64).clamp(1, STEP_BYTES)
        });
        while may_continue(&mut partition.borrow_mut(), &pass) {
            let started = self.core.runtime.now();
            let step;
            (step, pass) = self.core.runtime.offload(work, move || (pass.step(bytes), pass)).await;
            match step {
                Err(error) => return (pass, Err(error)),
                Ok(CleanerStep::Done(stats)) => return (pass, Ok(Some(stats))),
                Ok(CleanerStep::Swapped(swapped)) => {
                    if let Some(log) = log_cleaned_by(&mut partition.borrow_mut(), &pass) {
                        log.swapped(*swapped);
                    }
                }
                Ok(CleanerStep::Working) => {}
            }
            if let Some(rate) = rate {
                let allowed_time = Duration::from_secs_f64(pass.bytes_moved() as f64 / rate);
                self.core.runtime.sleep_until(started + allowed_time).await;
            }
        }
        (pass, Ok(None))
    }
}
