//! Work that would block a core for too long: matching patterns, and running the assignor. A job carries all
//! that it needs.
//!
//! Kafka's counterpart is `CoordinatorExecutor`.

use std::ops::ControlFlow;

use super::ConsumerGroup;
use super::pattern::{Matched, Matching, Search};
use super::target::{Order, Targets};
use crate::coordinator::group::{BackgroundTask, Context};
use crate::runtime::{Work, should_pause};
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
    Resume(Matching),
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
    Paused(Matching),
    Assigned(Targets),
}

impl Job {
    pub fn work(&self) -> Work {
        match self.task {
            Task::Search(_) | Task::Resume(_) => Work::Patterns,
            Task::Assign(_) => Work::Compute,
        }
    }

    pub fn run(self) -> Finished {
        self.run_until(should_pause)
    }

    pub(in crate::coordinator::group) fn run_until(self, should_pause: impl Fn() -> bool) -> Finished {
        let go_on = |matching: Matching| match matching.run(should_pause) {
            ControlFlow::Break(matched) => Output::Matched(matched),
            ControlFlow::Continue(matching) => Output::Paused(matching),
        };
        let output = match self.task {
            Task::Search(search) => go_on(search.begin()),
            Task::Resume(matching) => go_on(matching),
            Task::Assign(order) => Output::Assigned(order.run()),
        };
        Finished { group: self.group, serial: self.serial, output }
    }
}

impl Context {
    /// Queues a job. Returns the serial number that its result will carry.
    pub(super) fn start_job(&mut self, group: &Str, task: Task) -> u64 {
        self.jobs_started += 1;
        self.errands.push_back(BackgroundTask::Run(Job {
            group: group.clone(),
            serial: self.jobs_started,
            task,
        }));
        self.jobs_started
    }
}

impl ConsumerGroup {
    /// Applies a job's result, unless the group no longer waits for that job.
    pub fn finish(&mut self, cx: &mut Context, Finished { group, serial, output }: Finished) {
        let claim = |awaited: &mut Option<u64>| awaited.take_if(|awaited| *awaited == serial).is_some();
        match output {
            Output::Matched(matched) if claim(&mut self.subscriptions.searching) => {
                self.adopt_matches(cx, matched)
            }
            // A paused search is queued again behind the jobs of other groups.
            Output::Paused(matching) if self.subscriptions.searching == Some(serial) => {
                cx.errands.push_back(BackgroundTask::Run(Job {
                    group,
                    serial,
                    task: Task::Resume(matching),
                }));
            }
            Output::Assigned(targets) if claim(&mut self.assigning) => self.adopt_targets(cx, targets),
            _ => {}
        }
    }
}
