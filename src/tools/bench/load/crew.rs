//! The threads that make the load. They last from run to run.

use std::error::Error;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread;

use super::Job;
use super::worker::Worker;
use crate::runtime::{Machine, Runtime};

pub struct Crew(Vec<oneshot::Sender<Assignment>>);

struct Assignment {
    job: Arc<Job>,
    next: oneshot::Receiver<Assignment>,
}

impl Crew {
    /// Starts a thread on each of the machine's cores.
    pub fn start(machine: &Machine) -> Result<Self, Box<dyn Error>> {
        let start = |index| -> Result<_, Box<dyn Error>> {
            let (sender, assignments) = oneshot::channel();
            let (started, start) = mpsc::channel();
            let (machine, failed) = (machine.clone(), started.clone());
            thread::Builder::new().name(format!("load-{index}")).spawn(move || {
                let outcome = machine.run_core(index, async move |runtime| {
                    let _ = started.send(Ok(()));
                    work(runtime, index, assignments).await;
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

    pub fn assign(&mut self, job: &Arc<Job>) {
        for thread in &mut self.0 {
            let (sender, next) = oneshot::channel();
            let _ = std::mem::replace(thread, sender).send(Assignment { job: job.clone(), next });
        }
    }
}

async fn work(runtime: Rc<dyn Runtime>, thread: usize, mut assignments: oneshot::Receiver<Assignment>) {
    while let Ok(Assignment { job, next }) = assignments.await {
        Worker::start(&runtime, job, thread);
        assignments = next;
    }
}
