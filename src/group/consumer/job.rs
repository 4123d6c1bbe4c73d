//! Work that would hold a core for too long. It needs nothing but what it carries.

use super::ConsumerGroup;
use super::pattern::{Matched, Search};
use super::target::{Order, Targets};
use crate::group::{Context, Errand};
use crate::runtime::Work;
use crate::wire::Str;

#[derive(Debug)]
pub struct Job {
    group: Str,
    serial: u64,
    task: Task,
}

#[derive(Debug)]
pub(super) enum Task {
    Search(Search),
    Assign(Order),
}

#[derive(Debug)]
pub struct Finished {
    pub group: Str,
    serial: u64,
    output: Output,
}

#[derive(Debug)]
enum Output {
    Matched(Matched),
    Assigned(Targets),
}

impl Job {
    pub fn work(&self) -> Work {
        match self.task {
            Task::Search(_) => Work::Patterns,
            Task::Assign(_) => Work::Compute,
        }
    }

    pub fn run(self) -> Finished {
        let output = match self.task {
            Task::Search(search) => Output::Matched(search.run()),
            Task::Assign(order) => Output::Assigned(order.run()),
        };
        Finished { group: self.group, serial: self.serial, output }
    }
}

impl Context {
    /// Returns the number by which the group will know the job's outcome.
    pub(super) fn start_job(&mut self, group: &Str, task: Task) -> u64 {
        self.jobs_started += 1;
        self.errands.push_back(Errand::Run(Job { group: group.clone(), serial: self.jobs_started, task }));
        self.jobs_started
    }
}

impl ConsumerGroup {
    /// Ignores a job that the group has given up on.
    pub fn finish(&mut self, cx: &mut Context, Finished { serial, output, .. }: Finished) {
        let claim = |awaited: &mut Option<u64>| awaited.take_if(|awaited| *awaited == serial).is_some();
        match output {
            Output::Matched(matched) if claim(&mut self.subscriptions.searching) => {
                self.adopt_matches(cx, matched)
            }
            Output::Assigned(targets) if claim(&mut self.assigning) => self.adopt_targets(cx, targets),
            _ => {}
        }
    }
}
