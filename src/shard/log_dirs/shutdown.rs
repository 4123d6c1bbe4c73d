//! The clean shutdown: every log is flushed, so that the next start has nothing to recover.
//!
//! Kafka's `LogManager.shutdown`.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::LogManager;
use crate::client::join_all;
use crate::log::Flush;
use crate::partition::Replica;
use crate::runtime::Work;
use crate::shard::core::{Ask, Handler, ReplyTo};
use crate::shard::replicas::{LogState, PartitionRef};

const TRUNCATION_POLL: Duration = Duration::from_millis(1);

/// Takes the core's logs out of service and flushes them. The answer has an outcome for each directory.
pub struct CloseLogs;

impl Ask for CloseLogs {
    type Reply = Vec<io::Result<()>>;
}

impl Handler<CloseLogs> for LogManager {
    fn handle(self: &Rc<Self>, _: CloseLogs, reply: ReplyTo<CloseLogs>) {
        let manager = self.clone();
        self.core.spawn(async move { reply.send(manager.close_logs().await) });
    }
}

impl LogManager {
    /// Flushes every log, and marks each directory for which that worked.
    pub async fn shut_down(self: &Rc<Self>) -> io::Result<()> {
        let mut outcomes: Vec<_> = self.dirs().iter().map(|_| Ok(())).collect();
        for of_core in self.core.ask_all(&*self.sender, || CloseLogs).await.map_err(io::Error::other)? {
            outcomes =
                outcomes.into_iter().zip(of_core).map(|(so_far, outcome)| so_far.and(outcome)).collect();
        }
        let epoch = self.cluster.lifecycle.own_epoch().unwrap_or(-1);
        let marks = self.all_dirs().cloned().zip(outcomes).map(async |(dir, flushed)| {
            flushed?;
            let number = dir.number();
            let marked =
                self.core.runtime.offload(Work::Flush(number), move || dir.mark_clean_shutdown(epoch));
            self.unless_stalled(number, marked).await
        });
        join_all(marks).await.into_iter().collect()
    }

    async fn unless_stalled(&self, dir: usize, work: impl Future<Output = io::Result<()>>) -> io::Result<()> {
        let outcome = self.health.unless(|| self.health.is_stalled(dir), work).await;
        let path = self.dirs()[dir].shared.path();
        outcome
            .unwrap_or_else(|| Err(io::Error::new(io::ErrorKind::TimedOut, format!("{path:?} has stalled"))))
    }

    /// Each directory by itself, so that one which has stalled keeps no other from being flushed.
    async fn close_logs(self: &Rc<Self>) -> Vec<io::Result<()>> {
        // A log that is being truncated has to be flushed like the rest.
        while self.truncating.get() > 0 && !self.all_dirs().any(|dir| self.health.is_stalled(dir.number())) {
            self.core.runtime.sleep(TRUNCATION_POLL).await;
        }
        self.replicas.begin_shutdown();
        let outcomes =
            join_all((0..self.dirs().len()).map(|dir| self.unless_stalled(dir, self.close_dir(dir)))).await;
        for partition in self.replicas.all() {
            if !matches!(partition.borrow().state, LogState::Closed) {
                self.replicas.transition(&partition, LogState::Closed);
            }
        }
        outcomes
    }

    async fn close_dir(self: &Rc<Self>, dir: usize) -> io::Result<()> {
        // A log has one flush at a time, so the round under way has to end first. Later rounds flush nothing.
        self.next_round(&self.dirs()[dir]).await;
        let mut replicas = Vec::new();
        let mut is_complete = true;
        let is_in_dir = |partition: &PartitionRef| partition.borrow().dir_number() == Some(dir);
        for partition in self.replicas.all().into_iter().filter(is_in_dir) {
            is_complete &= partition.borrow().arriving_from().is_none();
            // An image may have removed it during an earlier partition's wait.
            let is_removed = matches!(partition.borrow().state, LogState::Removed);
            if !is_removed
                && let LogState::Online(mut replica) = self.replicas.transition(&partition, LogState::Closed)
            {
                replica.note_high_watermark();
                replicas.push(*replica);
            }
        }
        self.core.runtime.offload(Work::Flush(dir), || close_all(replicas)).await?;
        if is_complete {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::TimedOut, "a log was on its way from one core to another"))
        }
    }
}

/// Closes replicas that share a directory. Blocks.
fn close_all(mut replicas: Vec<Replica>) -> io::Result<()> {
    let truncated = replicas.iter_mut().try_for_each(|replica| replica.log.truncate_partial_write());
    flush_all(replicas).and(truncated)
}

fn flush_all(mut replicas: Vec<Replica>) -> io::Result<()> {
    replicas.retain(|replica| replica.log.is_dirty());
    let Some(dir) = replicas.first().map(|replica| replica.log.dir().clone()) else { return Ok(()) };
    let flushes =
        replicas.iter_mut().filter_map(|replica| replica.log.flush(|| replica.producers.to_snapshot()));
    let outcomes = Flush::run_all(&dir, flushes.map(Flush::for_shutdown).collect());
    replicas.iter_mut().zip(outcomes).try_for_each(|(replica, flushed)| replica.log.flushed(flushed))
}
