//! Makes the append pipeline's writes: on the core where that is safe, and else on the log directory's helper
//! threads, many to a job.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use crate::log::LogDir;
use crate::partition::{CompletedWrite, PendingWrite};
use crate::runtime::Work;
use crate::shard::core::{Answer, Core, Responder};
use crate::shard::health::{DiskCall, Health};

type QueuedWrite = (PendingWrite, Responder<CompletedWrite>);

pub(super) struct DiskWriter {
    core: Rc<Core>,
    health: Rc<Health>,
    /// The writes of each directory's next job. A directory has an entry while a task works through them.
    queued: RefCell<BTreeMap<usize, Vec<QueuedWrite>>>,
}

impl DiskWriter {
    pub fn new(core: Rc<Core>, health: Rc<Health>) -> Rc<Self> {
        Rc::new(Self { core, health, queued: RefCell::default() })
    }

    /// The completed write, or else the means to wait for it.
    pub fn write(
        self: &Rc<Self>,
        dir: &Arc<LogDir>,
        mut write: PendingWrite,
        now_ms: i64,
    ) -> Result<CompletedWrite, Answer<CompletedWrite>> {
        if self.may_write_inline(dir) {
            // Every write is timed, so that a slow disk holds up a core only once.
            let started = self.core.runtime.now();
            match write.try_run() {
                Ok(written) => {
                    dir.write_took(self.core.runtime.now() - started, now_ms);
                    return Ok(written);
                }
                Err(needs_opening) => write = needs_opening,
            }
        }
        write.release_response();
        let (reply, written) = Responder::new();
        let begin = || {
            self.core.spawn(self.clone().run_jobs(dir.clone()));
            Vec::new()
        };
        self.queued.borrow_mut().entry(dir.number()).or_insert_with(begin).push((write, reply));
        Err(written)
    }

    /// Any write can block, for as long as its file system is frozen, and no flag of the call prevents that.
    /// So a core runs the risk only if it has no other disk's partitions to serve.
    fn may_write_inline(&self, dir: &LogDir) -> bool {
        self.core.config.log_dirs.len() == 1 && !dir.is_slow() && !self.health.is_stalled(dir.number())
    }

    async fn run_jobs(self: Rc<Self>, dir: Arc<LogDir>) {
        let runtime = &self.core.runtime;
        let number = dir.number();
        let take = || self.queued.borrow_mut().get_mut(&number).map(mem::take);
        while let Some(queued) = take().filter(|queued| !queued.is_empty()) {
            let (writes, replies): (Vec<_>, Vec<_>) = queued.into_iter().unzip();
            let started = runtime.now();
            dir.write_sent();
            let job =
                runtime.offload(Work::Append(number), || writes.into_iter().map(PendingWrite::run).collect());
            let written: Vec<_> = self.health.monitor(number, DiskCall::Write, job).await;
            dir.write_returned((runtime.now() - started) / replies.len() as u32, runtime.unix_ms());
            replies.into_iter().zip(written).for_each(|(reply, written)| reply.send(written));
        }
        self.queued.borrow_mut().remove(&number);
    }
}
