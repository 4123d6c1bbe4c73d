//! A line on standard error for each interval, as it ends.

use std::fmt::Display;

use super::content::load;
use crate::text::{grouped, say, time_or_dash};
use crate::tools::bench::latency::LatencySummary;
use crate::tools::bench::outcome::{Interval, RunResult};
use crate::tools::bench::workload::Workload;

pub struct ProgressPrinter {
    target: String,
    is_shown: bool,
}

impl ProgressPrinter {
    pub fn new(target: &str, is_shown: bool) -> Self {
        Self { target: target.into(), is_shown }
    }

    pub fn announce(&self, workload: &Workload) {
        self.say(format_args!("{}: {}", self.target, load(workload)));
        self.row(
            ["time", "records/s", "behind", "backlog", "errors", "publish p99", "end-to-end p99"]
                .map(String::from),
        );
    }

    pub fn show(&self, interval: &Interval, errors: u64) {
        let p99 =
            |summary: Option<LatencySummary>| time_or_dash(summary.and_then(|summary| summary.get("p99")));
        self.row([
            format!("{:.1} s", interval.end_seconds),
            grouped(interval.records_per_second.round() as u64),
            grouped(interval.behind),
            grouped(interval.backlog),
            grouped(errors),
            p99(interval.publish_ns),
            p99(interval.end_to_end_ns),
        ]);
    }

    pub fn conclude(&self, run: &RunResult) {
        run.invalid.iter().for_each(|reason| self.say(format_args!("invalid: {reason}")));
        self.say("");
    }

    fn row(&self, [time, rate, behind, backlog, errors, publish, end_to_end]: [String; 7]) {
        self.say(format_args!(
            "{time:>9} {rate:>11} {behind:>10} {backlog:>10} {errors:>7} {publish:>12} {end_to_end:>15}"
        ));
    }

    fn say(&self, line: impl Display) {
        if self.is_shown {
            say(line);
        }
    }
}
