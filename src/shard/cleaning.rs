//! Drives compaction. The broker cleans one log at a time, the neediest, so one budget of memory serves all cores.

use std::cmp::Ordering;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tracing::{error, info};

use super::hosted::{Handle, Hosted, State};
use super::storage::sweep;
use super::{Ask, Responder, Shard, Stopped};
use crate::log::Log;
use crate::log::cleaner::{CleanerPass, CleanerStats, CleanerStep, CleaningContext, CleaningPriority};
use crate::metadata::PartitionId;
use crate::partition::Replica;
use crate::runtime::Work;

/// Between two steps a pass can be stopped, and other background work gets the thread.
const STEP_BYTES: u64 = 8 << 20;
/// Under a limit on its I/O, a pass works and rests in turns about this long.
const PACING: Duration = Duration::from_millis(100);
/// Keeps a backoff of zero from spinning.
const MIN_BACKOFF: Duration = Duration::from_millis(1);

/// Asks a core for its logs that are due to be compacted.
pub struct FindDirty;

impl Ask for FindDirty {
    type Reply = Vec<(CleaningPriority, PartitionId)>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let core = shard.clone();
        shard.spawn(async move {
            let mut due = Vec::new();
            sweep(core.handles(), |handle| due.extend(core.survey(&handle))).await;
            reply.send(due);
        });
    }
}

/// Runs one pass over a log, and is answered when that is over.
pub struct Clean(PartitionId);

impl Ask for Clean {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        let core = shard.clone();
        shard.spawn(async move {
            if let Ok(handle) = core.hosted(self.0) {
                // A pass on a stalled disk is left behind, so that the other disks' logs get theirs.
                let (cleaner, dir, (done, ended)) =
                    (core.clone(), handle.borrow().dir.unwrap_or(0), Responder::new());
                if !core.is_stalled(dir) {
                    core.spawn(async move {
                        cleaner.clean(&handle, Work::Compaction(dir)).await;
                        done.send(());
                    });
                    core.unless(|| core.is_stalled(dir), ended).await;
                }
            }
            reply.send(());
        });
    }
}

/// A leader keeps the tombstones that a replica lacks. A follower cannot know, so if it is elected, a
/// replica that is behind its cleaner starts afresh.
fn replicated(replica: &Replica) -> i64 {
    if replica.is_leader() { replica.min_replica_end() } else { i64::MAX }
}

impl Hosted {
    fn cleaning_terms(&mut self, now_ms: i64) -> Option<(&mut Replica, CleaningContext<'_>)> {
        let (State::Online(replica), None) = (&mut self.state, &self.moving) else { return None };
        let (committed, replicated) = (replica.offsets().last_stable, replicated(replica));
        let terms = CleaningContext { topic: &self.config, committed, replicated, now_ms };
        Some((replica, terms))
    }

    fn still_wants(&mut self, pass: &CleanerPass) -> bool {
        self.config.cleanup_policy.compact
            && self.moving.is_none()
            && self.log_under(pass).is_some_and(|log| !log.dir().is_full())
            && self.state.replica().is_ok_and(|replica| pass.replicated() <= replicated(replica))
    }

    /// The log that `pass` began on, unless it has since been closed, moved or removed.
    fn log_under(&mut self, pass: &CleanerPass) -> Option<&mut Log> {
        self.state.replica().ok().map(|replica| &mut replica.log).filter(|log| log.is_cleaned_by(pass))
    }
}

impl Shard {
    /// Runs on one core, for as long as the broker does.
    pub(super) async fn run_cleaner(self: Rc<Self>) {
        loop {
            self.runtime.sleep(self.config.cleaner.backoff.max(MIN_BACKOFF)).await;
            if let Err(Stopped) = self.clean_all_that_is_due().await {
                return;
            }
        }
    }

    /// Works in rounds, each of which looks at every log once, and gives those that are due a pass.
    async fn clean_all_that_is_due(self: &Rc<Self>) -> Result<(), Stopped> {
        loop {
            let mut due = self.ask_running(|| FindDirty).await?.concat();
            due.sort_by(|(a, _), (b, _)| b.partial_cmp(a).unwrap_or(Ordering::Equal));
            let round: Vec<_> = due.into_iter().filter_map(|(_, id)| Some((self.owner(id)?, id))).collect();
            if round.is_empty() {
                return Ok(());
            }
            for (core, id) in round {
                self.unless(|| self.is_stuck(core), self.ask(core, Clean(id))).await.transpose()?;
            }
        }
    }

    /// A log's need. If it is the active segment that is overdue, that is rolled for a later look.
    fn survey(self: &Rc<Self>, handle: &Handle) -> Option<(CleaningPriority, PartitionId)> {
        let mut hosted = handle.borrow_mut();
        let id = hosted.id;
        hosted.dir.filter(|&dir| !self.is_stalled(dir))?;
        let now_ms = self.expiry_time_ms(&hosted)?;
        let (replica, terms) = hosted.cleaning_terms(now_ms)?;
        let (need, must_roll) = (replica.log.cleaning_priority(terms), replica.log.must_roll_to_clean(terms));
        drop(hosted);
        if must_roll {
            self.request_roll(handle);
        }
        Some((need?, id))
    }

    async fn clean(self: &Rc<Self>, handle: &Handle, work: Work) {
        let started = self.runtime.now();
        let Some(pass) = self.begin_pass(&mut handle.borrow_mut()) else { return };
        let (pass, outcome) = self.run_pass(handle, pass, work).await;

        if let Err(error) = &outcome {
            self.note_damage(handle, error);
        }
        let partition = handle.borrow().name.clone();
        if let Some(log) = handle.borrow_mut().log_under(&pass) {
            let report = outcome.unwrap_or_else(|error| {
                error!(%partition, "cannot compact the log, and will try again later: {error}");
                None
            });
            if let Some(CleanerStats { keys, bytes_before, bytes_after, .. }) = report {
                let took = self.runtime.now() - started;
                info!(%partition, keys, bytes_before, bytes_after, ?took, "compacted the log");
            }
            log.end_pass(report.as_ref(), self.cluster_time_ms());
        }
        handle.borrow_mut().state.replica().into_iter().for_each(Replica::forget_compacted_txns);
        // Its map is freed before the next one is made.
        self.runtime.offload(work, move || pass.close()).await;
    }

    fn begin_pass(&self, hosted: &mut Hosted) -> Option<CleanerPass> {
        let now_ms = self.expiry_time_ms(hosted)?;
        let (Replica { log, producers, .. }, terms) = hosted.cleaning_terms(now_ms)?;
        let secret = [self.runtime.random(), self.runtime.random()];
        log.begin_pass(terms, producers.active_producers(), self.config.cleaner.dedupe_buffer_size, secret)
    }

    /// There is no report if the log goes away or is to be moved, its disk fills, or its topic stops being compacted.
    async fn run_pass(
        &self,
        handle: &Handle,
        mut pass: CleanerPass,
        work: Work,
    ) -> (CleanerPass, io::Result<Option<CleanerStats>>) {
        let rate = self.config.cleaner.io_max_bytes_per_second;
        let bytes =
            rate.map_or(STEP_BYTES, |rate| ((rate * PACING.as_secs_f64()) as u64).clamp(1, STEP_BYTES));
        while handle.borrow_mut().still_wants(&pass) {
            let started = self.runtime.now();
            let step;
            (step, pass) = self.runtime.offload(work, move || (pass.step(bytes), pass)).await;
            match step {
                Err(error) => return (pass, Err(error)),
                Ok(CleanerStep::Done(report)) => return (pass, Ok(Some(report))),
                Ok(CleanerStep::Swapped(swapped)) => {
                    if let Some(log) = handle.borrow_mut().log_under(&pass) {
                        log.swapped(*swapped);
                    }
                }
                Ok(CleanerStep::Working) => {}
            }
            if let Some(rate) = rate {
                self.runtime
                    .sleep_until(started + Duration::from_secs_f64(pass.bytes_moved() as f64 / rate))
                    .await;
            }
        }
        (pass, Ok(None))
    }
}
