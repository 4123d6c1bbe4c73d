//! The clean stop: every log is flushed, so that the next start has nothing to check.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use crate::log::Flush;
use crate::partition::Replica;
use crate::runtime::Work;
use crate::shard::hosted::State;
use crate::shard::{Ask, Responder, Shard};

const CUT_POLL: Duration = Duration::from_millis(1);

/// Takes the core's logs out of service and flushes them. The answer has an outcome for each directory.
pub struct CloseLogs;

impl Ask for CloseLogs {
    type Reply = Vec<io::Result<()>>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let core = shard.clone();
        shard.spawn(async move { reply.send(core.close_logs().await) });
    }
}

impl Shard {
    /// Flushes every log, and marks each directory for which that worked.
    pub async fn stop_storage(self: &Rc<Self>) -> io::Result<()> {
        let mut outcomes: Vec<_> = self.dirs().iter().map(|_| Ok(())).collect();
        for of_core in self.ask_all(|| CloseLogs).await.map_err(io::Error::other)? {
            outcomes =
                outcomes.into_iter().zip(of_core).map(|(so_far, outcome)| so_far.and(outcome)).collect();
        }
        let (mut stopped, epoch) = (Ok(()), self.own_epoch().unwrap_or(-1));
        for (dir, flushed) in self.dirs().iter().map(|dir| dir.shared.clone()).zip(outcomes) {
            let marked = self.runtime.offload(Work::Flush(dir.number()), move || {
                flushed.and_then(|()| dir.mark_clean_stop(epoch))
            });
            stopped = stopped.and(marked.await);
        }
        stopped
    }

    async fn close_logs(self: &Rc<Self>) -> Vec<io::Result<()>> {
        // A log that is being truncated has to be flushed like the rest.
        while self.storage.cutting.get() > 0 {
            self.runtime.sleep(CUT_POLL).await;
        }
        self.storage.is_stopping.set(true);
        // A log has one flush at a time, and rounds begin no more from here on.
        for dir in self.dirs() {
            self.next_round(dir).await;
        }
        let mut replicas: Vec<_> = self.dirs().iter().map(|_| Vec::new()).collect();
        for handle in self.handles() {
            if let State::Online(mut replica) = self.transition(&handle, State::Closed) {
                replica.note_high_watermark();
                replicas[replica.log.dir().number()].push(*replica);
            }
            // Only a sync that is under way might hear of a failure.
            let under_way = handle.borrow_mut().last_sync.take();
            if let Some(under_way) = under_way {
                let _ = under_way.await;
            }
        }
        let jobs = replicas.into_iter().enumerate();
        let jobs: Vec<_> =
            jobs.map(|(dir, all)| self.runtime.offload(Work::Flush(dir), || close_all(all))).collect();
        let mut outcomes = Vec::new();
        for job in jobs {
            outcomes.push(job.await);
        }
        outcomes
    }
}

/// Closes replicas that share a directory. Blocks.
fn close_all(mut replicas: Vec<Replica>) -> io::Result<()> {
    let cut = replicas.iter_mut().try_for_each(|replica| replica.log.cut_overrun());
    flush_all(replicas).and(cut)
}

fn flush_all(mut replicas: Vec<Replica>) -> io::Result<()> {
    replicas.retain(|replica| replica.log.is_dirty());
    let Some(dir) = replicas.first().map(|replica| replica.log.dir().clone()) else { return Ok(()) };
    let flushes = replicas.iter_mut().filter_map(|it| it.log.flush(|| it.producers.to_snapshot()));
    let outcomes = Flush::run_all(&dir, flushes.map(Flush::in_haste).collect());
    replicas.iter_mut().zip(outcomes).try_for_each(|(replica, flushed)| replica.log.flushed(flushed))
}
