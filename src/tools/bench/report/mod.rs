//! The result of a benchmark, and the forms that it takes: text, JSON, interval logs and a page.

mod content;
mod html;
mod interval_log;
mod plot;
mod plots;
mod progress;
mod text;

use std::error::Error;
use std::fs;
use std::path::Path;

use serde::Serialize;

pub use self::interval_log::IntervalLog;
pub use self::progress::ProgressPrinter;
pub use crate::text::{grouped, say, time};

use super::BenchPlan;
use super::host::HostInfo;
use super::outcome::{RunFigures, RunResult};
use super::target::TargetInfo;
use super::workload::{Rate, Workload};

#[derive(Debug, Serialize)]
pub struct BenchReport {
    /// The version of Millrace that made the load.
    version: &'static str,
    pub interrupted: bool,
    /// Why the benchmark stopped early, if it has figures all the same.
    pub failure: Option<String>,
    machine: HostInfo,
    security: String,
    workload: Workload,
    pub(super) targets: Vec<TargetRuns>,
}

/// The runs against one target.
#[derive(Debug, Serialize)]
pub(super) struct TargetRuns {
    #[serde(flatten)]
    pub info: TargetInfo,
    /// Only a sweep has one.
    highest_sustainable_rate: Option<u64>,
    /// The index of the run at that rate.
    #[serde(skip)]
    best: Option<usize>,
    /// All the rounds together, or a sweep's run at that rate.
    summary: Option<RunFigures>,
    pub runs: Vec<RunResult>,
}

impl BenchReport {
    pub(super) fn new(machine: HostInfo, plan: &BenchPlan) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            interrupted: false,
            failure: None,
            machine,
            security: plan.client.security.clone().unwrap_or_else(|| "PLAINTEXT".into()),
            workload: Workload { idempotence: Some(plan.workload.is_idempotent()), ..plan.workload.clone() },
            targets: Vec::new(),
        }
    }

    pub(super) fn finish(mut self, interrupted: bool) -> Result<Self, Box<dyn Error>> {
        if let Some(failure) =
            self.failure.take_if(|_| self.targets.iter().all(|target| target.runs.is_empty()))
        {
            return Err(failure.into());
        }
        let is_sweep = self.is_sweep();
        let seconds = self.workload.duration.as_secs_f64();
        for series in &mut self.targets {
            series.best = series.find_best(seconds).filter(|_| is_sweep);
            series.highest_sustainable_rate = series.best.and_then(|best| series.runs[best].offered_rate);
            let counted = series.counted(is_sweep);
            let merged = counted.iter().fold(RunFigures::default(), |all, run| all.merge(&run.figures));
            series.summary = (!counted.is_empty()).then_some(merged);
        }
        Ok(Self { interrupted, ..self })
    }

    /// A sweep is meant to have invalid runs, so one valid run for each target will do.
    pub fn is_valid(&self) -> bool {
        self.targets.iter().all(|target| {
            target.summary.is_some() && target.counted(self.is_sweep()).iter().all(|run| run.is_valid())
        })
    }

    pub fn to_text(&self) -> String {
        text::render(&content::sections(self))
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is text") + "\n"
    }

    /// Writes result.json, report.html and an interval log for each run.
    pub fn save(&self, directory: &Path) -> Result<(), Box<dyn Error>> {
        let write = |name: &str, content: &[u8]| {
            let path = directory.join(name);
            fs::write(&path, content).map_err(|error| format!("cannot write {path:?}: {error}"))
        };
        write("result.json", self.to_json().as_bytes())?;
        for series in &self.targets {
            for (number, run) in (1..).zip(&series.runs) {
                write(&format!("{}-{number}.hlog", series.info.name.replace(':', "_")), &run.interval_log)?;
            }
        }
        let page = html::render(&self.workload.name, &content::sections(self), &plots::all(self))?;
        Ok(write("report.html", page.as_bytes())?)
    }

    fn is_sweep(&self) -> bool {
        matches!(self.workload.rate, Rate::Sweep(_))
    }
}

impl TargetRuns {
    pub fn new(info: TargetInfo) -> Self {
        Self { info, highest_sustainable_rate: None, best: None, summary: None, runs: Vec::new() }
    }

    /// The runs that the summary is of.
    fn counted(&self, is_sweep: bool) -> Vec<&RunResult> {
        if is_sweep {
            self.best.iter().map(|&best| &self.runs[best]).collect()
        } else {
            self.runs.iter().collect()
        }
    }

    /// The fastest run of full length, at a rate that no run has missed.
    fn find_best(&self, seconds: f64) -> Option<usize> {
        let missed = self.lowest_missed_rate().unwrap_or(u64::MAX);
        let counts = |run: &RunResult| {
            !run.interrupted && run.planned_seconds == seconds && run.offered_rate < Some(missed)
        };
        (0..self.runs.len())
            .filter(|&index| counts(&self.runs[index]))
            .max_by_key(|&index| self.runs[index].offered_rate)
    }

    fn lowest_missed_rate(&self) -> Option<u64> {
        self.runs
            .iter()
            .filter(|run| !run.is_valid() && !run.interrupted)
            .filter_map(|run| run.offered_rate)
            .min()
    }
}
