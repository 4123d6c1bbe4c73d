//! Which plots a report has, and what is on them.

use super::plot::{Line, Plot, Scale};
use super::{Report, Series};
use crate::tools::bench::latency::{Latencies, Latency, Summary};
use crate::tools::bench::outcome::Interval;

/// How many points a percentile plot has for each nine.
const POINTS_PER_NINE: u32 = 20;
const SECONDS: (Scale, &str) = (Scale::Linear, "seconds after the warm-up");

type Pick = fn(&Latencies) -> &Latency;
const KINDS: [(&str, Pick); 2] = [("Publish", |it| &it.publish), ("End-to-end", |it| &it.end_to_end)];

pub fn all(report: &Report) -> Vec<Plot> {
    let sweeps = KINDS.into_iter().filter(|_| report.is_sweep()).map(|kind| against_rate(report, kind));
    let percentiles = KINDS.map(|kind| by_percentile(report, kind));
    let timelines = report.targets.iter().flat_map(|series| over_time(report, series));
    sweeps.chain(percentiles).chain(timelines).collect()
}

fn against_rate(report: &Report, (kind, pick): (&str, Pick)) -> Plot {
    let line = |series: &Series, (name, quantile): (&str, f64)| {
        let valid = series.runs.iter().filter(|run| run.is_valid());
        let points =
            valid.filter_map(|it| Some((it.offered_rate?, pick(&it.figures.latency_ns).at(quantile)?)));
        let mut points: Vec<_> = points.map(|(rate, latency)| (rate as f64, latency as f64)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Line { name: format!("{} {name}", series.survey.name), points }
    };
    let lines = report
        .targets
        .iter()
        .flat_map(|it| [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)].map(|p| line(it, p)));
    let title = format!("{kind} latency against the rate, in the valid runs");
    plot(title, (Scale::Logarithmic, "records a second"), Scale::Time, lines)
}

fn by_percentile(report: &Report, (kind, pick): (&str, Pick)) -> Plot {
    let line = |series: &Series| {
        let latency = pick(&series.summary.as_ref()?.latency_ns);
        // As far out as there are samples.
        let last = ((latency.0.len().max(1) as f64).log10() * f64::from(POINTS_PER_NINE)).ceil() as u32;
        let quantiles =
            (0..=last).map(|step| 1.0 - 0.1f64.powf(f64::from(step) / f64::from(POINTS_PER_NINE)));
        let points = quantiles.filter_map(|it| Some((it, latency.at(it)? as f64))).collect();
        Some(Line { name: series.survey.name.clone(), points })
    };
    let lines = report.targets.iter().filter_map(line);
    plot(format!("{kind} latency by percentile"), (Scale::Nines, "percentile"), Scale::Time, lines)
}

/// A target's rounds follow each other on one axis.
fn over_time(report: &Report, series: &Series) -> [Plot; 4] {
    let runs = series.counted(report.is_sweep());
    let line = |name: &str, read: &dyn Fn(&Interval) -> Option<f64>| {
        let (mut points, mut start) = (Vec::new(), 0.0);
        for run in &runs {
            points.extend(run.intervals.iter().filter_map(|it| Some((start + it.end_seconds, read(it)?))));
            start += run.figures.seconds;
        }
        Line { name: name.into(), points }
    };
    let titled = |title: &str| format!("{}: {title} over time", series.survey.name);
    let latency = |title: &str, pick: fn(&Interval) -> Option<Summary>| {
        let lines =
            ["p50", "p99", "p99.9", "max"].map(|name| line(name, &|it| Some(pick(it)?.get(name)? as f64)));
        plot(titled(title), SECONDS, Scale::Time, lines)
    };
    let rates = [
        line("acknowledged", &|it| Some(it.records_per_second)),
        line("received", &|it| Some(it.received_per_second)),
    ];
    let queues = [
        line("due, and not answered", &|it| Some(it.behind as f64)),
        line("acknowledged, and not read", &|it| Some(it.backlog as f64)),
    ];
    [
        latency("publish latency", |it| it.publish_ns),
        latency("end-to-end latency", |it| it.end_to_end_ns),
        plot(titled("records a second"), SECONDS, Scale::Linear, rates),
        plot(titled("outstanding records"), SECONDS, Scale::Linear, queues),
    ]
}

fn plot(title: String, x: (Scale, &'static str), y: Scale, lines: impl IntoIterator<Item = Line>) -> Plot {
    Plot { title, x, y, lines: lines.into_iter().filter(|line| !line.points.is_empty()).collect() }
}
