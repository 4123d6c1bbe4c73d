//! Which plots a report has, and what is on them.

use super::plot::{Plot, PlotLine, Scale};
use super::{BenchReport, TargetRuns};
use crate::tools::bench::latency::{LatencyHistogram, LatencySummary, RecordLatencies};
use crate::tools::bench::outcome::Interval;

/// How many points a percentile plot has for each nine.
const POINTS_PER_NINE: u32 = 20;
const SECONDS: (Scale, &str) = (Scale::Linear, "seconds after the warm-up");

type Pick = fn(&RecordLatencies) -> &LatencyHistogram;
const KINDS: [(&str, Pick); 2] =
    [("Publish", |latencies| &latencies.publish), ("End-to-end", |latencies| &latencies.end_to_end)];

pub fn all(report: &BenchReport) -> Vec<Plot> {
    let sweeps = KINDS.into_iter().filter(|_| report.is_sweep()).map(|kind| against_rate(report, kind));
    let percentiles = KINDS.map(|kind| by_percentile(report, kind));
    let timelines = report.targets.iter().flat_map(|series| over_time(report, series));
    sweeps.chain(percentiles).chain(timelines).collect()
}

fn against_rate(report: &BenchReport, (kind, pick): (&str, Pick)) -> Plot {
    let line = |series: &TargetRuns, (name, quantile): (&str, f64)| {
        let valid = series.runs.iter().filter(|run| run.is_valid());
        let points =
            valid.filter_map(|run| Some((run.offered_rate?, pick(&run.figures.latency_ns).at(quantile)?)));
        let mut points: Vec<_> = points.map(|(rate, latency)| (rate as f64, latency as f64)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        PlotLine { name: format!("{} {name}", series.info.name), points }
    };
    let lines = report
        .targets
        .iter()
        .flat_map(|series| [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)].map(|p| line(series, p)));
    let title = format!("{kind} latency against the rate, in the valid runs");
    plot(title, (Scale::Logarithmic, "records a second"), Scale::Time, lines)
}

fn by_percentile(report: &BenchReport, (kind, pick): (&str, Pick)) -> Plot {
    let line = |series: &TargetRuns| {
        let latency = pick(&series.summary.as_ref()?.latency_ns);
        // As far out as there are samples.
        let last = ((latency.0.len().max(1) as f64).log10() * f64::from(POINTS_PER_NINE)).ceil() as u32;
        let quantiles =
            (0..=last).map(|step| 1.0 - 0.1f64.powf(f64::from(step) / f64::from(POINTS_PER_NINE)));
        let points =
            quantiles.filter_map(|quantile| Some((quantile, latency.at(quantile)? as f64))).collect();
        Some(PlotLine { name: series.info.name.clone(), points })
    };
    let lines = report.targets.iter().filter_map(line);
    plot(format!("{kind} latency by percentile"), (Scale::Nines, "percentile"), Scale::Time, lines)
}

/// A target's rounds follow each other on one axis.
fn over_time(report: &BenchReport, series: &TargetRuns) -> [Plot; 4] {
    let runs = series.counted(report.is_sweep());
    let line = |name: &str, read: &dyn Fn(&Interval) -> Option<f64>| {
        let mut points = Vec::new();
        let mut start = 0.0;
        for run in &runs {
            points.extend(
                run.intervals
                    .iter()
                    .filter_map(|interval| Some((start + interval.end_seconds, read(interval)?))),
            );
            start += run.figures.seconds;
        }
        PlotLine { name: name.into(), points }
    };
    let titled = |title: &str| format!("{}: {title} over time", series.info.name);
    let latency = |title: &str, pick: fn(&Interval) -> Option<LatencySummary>| {
        let lines = ["p50", "p99", "p99.9", "max"]
            .map(|name| line(name, &|interval| Some(pick(interval)?.get(name)? as f64)));
        plot(titled(title), SECONDS, Scale::Time, lines)
    };
    let rates = [
        line("acknowledged", &|interval| Some(interval.records_per_second)),
        line("received", &|interval| Some(interval.received_per_second)),
    ];
    let queues = [
        line("due, and not answered", &|interval| Some(interval.behind as f64)),
        line("acknowledged, and not read", &|interval| Some(interval.backlog as f64)),
    ];
    [
        latency("publish latency", |interval| interval.publish_ns),
        latency("end-to-end latency", |interval| interval.end_to_end_ns),
        plot(titled("records a second"), SECONDS, Scale::Linear, rates),
        plot(titled("outstanding records"), SECONDS, Scale::Linear, queues),
    ]
}

fn plot(
    title: String,
    x: (Scale, &'static str),
    y: Scale,
    lines: impl IntoIterator<Item = PlotLine>,
) -> Plot {
    Plot { title, x, y, lines: lines.into_iter().filter(|line| !line.points.is_empty()).collect() }
}
