//! The generator's worker threads, which are reused from run to run.

use std::error::Error;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread;

use super::LoadJob;
use super::worker::Worker;
use crate::runtime::{Machine, Runtime};

pub struct WorkerPool(Vec<oneshot::Sender<NextJob>>);

struct NextJob {
    job: Arc<LoadJob>,
    next: oneshot::Receiver<NextJob>,
}

impl WorkerPool {
    /// Starts a thread on each of the machine's cores.
    pub fn start(machine: &Machine) -> Result<Self, Box<dyn Error>> {
        let start = |index| -> Result<_, Box<dyn Error>> {
            let (sender, jobs) = oneshot::channel();
            let (started, start) = mpsc::channel();
            let machine = machine.clone();
            let failed = started.clone();
            thread::Builder::new().name(format!("load-{index}")).spawn(move || {
                let outcome = machine.run_core(index, async move |runtime| {
                    let _ = started.send(Ok(()));
                    work(runtime, index, jobs).await;
                });
                let _ = failed.send(outcome);
            })?;
            start.recv()??;
            Ok(sender)
        };
        Ok(Self((0..machine.cores()).map(start).collect::<Result<_, _>>()?))
    }

    pub fn threads(&self) -> usize {
        self.0.len()
    }

    pub fn assign(&mut self, job: &Arc<LoadJob>) {
        for thread in &mut self.0 {
            let (sender, next) = oneshot::channel();
            let _ = std::mem::replace(thread, sender).send(NextJob { job: job.clone(), next });
        }
    }
}

async fn work(runtime: Rc<dyn Runtime>, thread: usize, mut jobs: oneshot::Receiver<NextJob>) {
    while let Ok(NextJob { job, next }) = jobs.await {
        Worker::start(&runtime, job, thread);
        jobs = next;
    }
}
