//! Work that would block a core for too long: matching patterns, and running the assignor. A job carries all
//! that it needs.
//!
//! Kafka's counterpart is `CoordinatorExecutor`.

use std::ops::ControlFlow;

use super::ConsumerGroup;
use super::pattern::{PatternSearch, ResolvedPatterns, RunningSearch};
use super::target::{GroupAssignment, GroupSpec};
use crate::coordinator::group::{BackgroundTask, GroupContext};
use crate::runtime::{Work, should_pause};
use crate::wire::Str;

#[derive(Debug)]
pub struct GroupJob {
    group: Str,
    serial: u64,
    task: JobInput,
}

#[derive(Debug)]
pub(super) enum JobInput {
    Search(PatternSearch),
    Resume(RunningSearch),
    Assign(GroupSpec),
}

#[derive(Debug)]
pub struct FinishedJob {
    pub group: Str,
    serial: u64,
    output: JobOutput,
}

#[derive(Debug)]
enum JobOutput {
    Matched(ResolvedPatterns),
    Paused(RunningSearch),
    Assigned(GroupAssignment),
}

impl GroupJob {
    pub fn work(&self) -> Work {
        match self.task {
            JobInput::Search(_) | JobInput::Resume(_) => Work::Patterns,
            JobInput::Assign(_) => Work::Compute,
        }
    }

    pub fn run(self) -> FinishedJob {
        self.run_until(should_pause)
    }

    pub(in crate::coordinator::group) fn run_until(self, should_pause: impl Fn() -> bool) -> FinishedJob {
        let go_on = |matching: RunningSearch| match matching.run(should_pause) {
            ControlFlow::Break(matched) => JobOutput::Matched(matched),
            ControlFlow::Continue(matching) => JobOutput::Paused(matching),
        };
        let output = match self.task {
            JobInput::Search(search) => go_on(search.begin()),
            JobInput::Resume(matching) => go_on(matching),
            JobInput::Assign(spec) => JobOutput::Assigned(spec.run()),
        };
        FinishedJob { group: self.group, serial: self.serial, output }
    }
}

impl GroupContext {
    /// Queues a job. Returns the serial number that its result will carry.
    pub(super) fn start_job(&mut self, group: &Str, task: JobInput) -> u64 {
        self.jobs_started += 1;
        self.tasks.push_back(BackgroundTask::Run(GroupJob {
            group: group.clone(),
            serial: self.jobs_started,
            task,
        }));
        self.jobs_started
    }
}

impl ConsumerGroup {
    /// Applies a job's result, unless the group no longer waits for that job.
    pub fn finish(&mut self, cx: &mut GroupContext, FinishedJob { group, serial, output }: FinishedJob) {
        let claim = |awaited: &mut Option<u64>| awaited.take_if(|awaited| *awaited == serial).is_some();
        match output {
            JobOutput::Matched(matched) if claim(&mut self.subscriptions.searching) => {
                self.store_matches(cx, matched)
            }
            // A paused search is queued again behind the jobs of other groups.
            JobOutput::Paused(matching) if self.subscriptions.searching == Some(serial) => {
                cx.tasks.push_back(BackgroundTask::Run(GroupJob {
                    group,
                    serial,
                    task: JobInput::Resume(matching),
                }));
            }
            JobOutput::Assigned(targets) if claim(&mut self.assigning) => self.store_targets(cx, targets),
            _ => {}
        }
    }
}
