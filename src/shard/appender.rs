//! Appends that a core does not make itself. They go to their directory's helper threads, many to a job.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::health::Call;
use super::{Responder, Shard};
use crate::log::LogDir;
use crate::runtime::Work;

type Write = Box<dyn FnOnce() -> io::Result<()> + Send>;

/// The writes of each directory's next job. A directory has an entry while a task works through them.
pub(super) type Appender = RefCell<BTreeMap<usize, Vec<(Write, Responder<io::Result<()>>)>>>;

impl Shard {
    /// Any write can block, for as long as its file system is frozen, and no flag of the call prevents that.
    /// So a core runs the risk only if it has no other disk's partitions to serve.
    pub(super) fn may_write_inline(&self, dir: &LogDir) -> bool {
        self.config.log_dirs.len() == 1 && !dir.is_slow() && !self.is_stalled(dir.number())
    }

    pub(super) async fn append_on_helper(
        self: &Rc<Self>,
        dir: &Arc<LogDir>,
        write: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let (reply, written) = Responder::new();
        let begin = || {
            self.spawn(self.clone().run_appends(dir.clone()));
            Vec::new()
        };
        self.appender.borrow_mut().entry(dir.number()).or_insert_with(begin).push((Box::new(write), reply));
        written.await.map_err(io::Error::other)?
    }

    async fn run_appends(self: Rc<Self>, dir: Arc<LogDir>) {
        let number = dir.number();
        let take = || self.appender.borrow_mut().get_mut(&number).map(std::mem::take);
        while let Some(queued) = take().filter(|queued| !queued.is_empty()) {
            let (writes, replies): (Vec<_>, Vec<_>) = queued.into_iter().unzip();
            let (started, job) = (self.runtime.now(), || writes.into_iter().map(|write| write()).collect());
            dir.write_sent();
            let outcomes: Vec<_> =
                self.watched(number, Call::Write, self.runtime.offload(Work::Append(number), job)).await;
            dir.write_returned((self.runtime.now() - started) / replies.len() as u32, self.runtime.unix_ms());
            replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| reply.send(outcome));
        }
        self.appender.borrow_mut().remove(&number);
    }
}
