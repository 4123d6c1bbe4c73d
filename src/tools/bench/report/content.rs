//! What a report says, in a form that both the terminal and the page can show.

use super::{BenchReport, TargetRuns};
use crate::text::{counted, grouped, rounded, time_or_dash};
use crate::tools::bench::cores::CoreUsage;
use crate::tools::bench::latency::{LatencyHistogram, PERCENTILES, RecordLatencies};
use crate::tools::bench::outcome::{RecordCounts, RunFigures, RunResult};
use crate::tools::bench::workload::{Rate, Workload};

#[derive(Default)]
pub struct Section {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
    pub tables: Vec<ReportTable>,
}

/// The first row is the header.
pub type ReportTable = Vec<Vec<String>>;

pub const INVALID: &str = "INVALID";

pub fn sections(report: &BenchReport) -> Vec<Section> {
    let targets = report.targets.iter().map(|series| target(report, series));
    [setting(report)].into_iter().chain(targets).chain(comparison(report)).collect()
}

pub fn load(workload: &Workload) -> String {
    let rate = match workload.rate {
        Rate::PerSecond(rate) => format!("{} records/s", grouped(rate)),
        Rate::Max => "a closed loop of records".into(),
        Rate::Sweep(rate) => format!("a sweep from {} records/s", grouped(rate)),
    };
    let length = match workload.backlog_bytes {
        0 => format!("for {} s", workload.duration.as_secs_f64()),
        bytes => format!("until a backlog of {} GiB is drained", rounded(bytes as f64 / 2f64.powi(30))),
    };
    let size = counted(workload.record_size, "byte");
    let warm_up = workload.warm_up.as_secs_f64();
    format!("{rate} of {size}, {length}, after a warm-up of {warm_up} s")
}

fn setting(report: &BenchReport) -> Section {
    let workload = &report.workload;
    let machine = &report.machine;
    let mut facts =
        vec![("Load", load(workload)), ("Topics", topics(workload)), ("Producers", producers(workload))];
    facts.extend(workload.topic_settings.iter().map(|(key, value)| ("Setting", format!("{key}={value}"))));
    let cpus = counted(machine.cpus, "CPU");
    let memory = rounded(machine.memory_bytes as f64 / 2f64.powi(30));
    facts.push(("Machine", format!("{}, {cpus}, {memory} GiB, {}", machine.cpu, machine.kernel)));
    let threads = counted(machine.generator_threads, "thread");
    facts.push(("Generator", format!("millrace {}, {threads}, {}", report.version, report.security)));
    if let Some(broker) = &machine.own_broker {
        let place = format!(
            "started here, on {}, with its data in {}",
            counted(broker.cpus.len(), "CPU"),
            broker.file_system
        );
        facts.push(("Broker", [&[place], &broker.overrides[..]].concat().join(", ")));
    }
    facts.extend(
        report.interrupted.then(|| ("Note", "interrupted; this is what was measured until then".into())),
    );
    facts.extend(report.failure.iter().map(|failure| ("Note", format!("stopped early by {failure}"))));
    Section { title: format!("Workload {}", workload.name), facts, tables: Vec::new() }
}

fn topics(workload: &Workload) -> String {
    format!(
        "{} of {}, with {} and {} of {}",
        counted(workload.topics, "topic"),
        counted(workload.partitions, "partition"),
        counted(workload.producers, "producer"),
        counted(workload.subscriptions, "subscription"),
        counted(workload.consumers, "consumer"),
    )
}

fn producers(workload: &Workload) -> String {
    let Workload { acks, max_in_flight, compression, keys, .. } = workload;
    let linger = workload.linger.as_micros() as f64 / 1e3;
    let batch = grouped(workload.batch_size as u64);
    let idempotent = if workload.is_idempotent() { ", idempotent" } else { "" };
    format!(
        "acks={acks}{idempotent}, batches to {batch} bytes, linger {linger} ms, {max_in_flight} in flight, codec {compression}, keys {keys}"
    )
}

fn target(report: &BenchReport, series: &TargetRuns) -> Section {
    let info = &series.info;
    let runs = series.counted(report.is_sweep());
    let backend =
        info.io_backend.as_ref().map(|backend| format!(", Millrace on {backend}")).unwrap_or_default();
    let address = format!("{}, {}{backend}", info.bootstrap.join(","), counted(info.brokers, "broker"));
    let mut section =
        Section { title: info.name.clone(), facts: vec![("Address", address)], tables: Vec::new() };
    section.facts.extend(series.runs.last().map(|run| ("Durability", run.durability.clone())));
    if let Some(rate) = series.highest_sustainable_rate {
        let bound =
            if report.interrupted || series.lowest_missed_rate().is_none() { "at least " } else { "" };
        let fact = format!("the highest sustainable rate is {bound}{} records/s", grouped(rate));
        section.facts.push(("Sweep", fact));
    }
    if let Some(figures) = &series.summary {
        section.facts.extend(outcome(&report.workload, figures));
        section.tables.push(latencies(&figures.latency_ns));
    }
    for run in &runs {
        section.facts.extend(
            run.drain_seconds.map(|seconds| ("Backlog", format!("drained in {} s", rounded(seconds)))),
        );
        section
            .facts
            .extend(run.cores.chunk_by(|a, b| a.node == b.node).map(|cores| ("Cores", idleness(cores))));
    }
    section.facts.extend(verdicts(&runs, series.runs.last()));
    section.tables.extend((series.runs.len() > 1).then(|| each_run(&series.runs)));
    section
}

fn outcome(workload: &Workload, figures: &RunFigures) -> Vec<(&'static str, String)> {
    let rate = format!(
        "{} records/s, {} MB/s, in {} requests/s",
        rounded(figures.records_per_second),
        rounded(figures.records_per_second * workload.record_size as f64 / 1e6),
        rounded(figures.requests_per_second)
    );
    let RecordCounts { acknowledged, failed, unanswered, received, repeated, lost, unread } = figures.records;
    let always = [
        (acknowledged, "acknowledged"),
        (failed, "failed"),
        (received, "received"),
        (lost, "lost"),
        (repeated, "repeated"),
    ];
    let rare = [(unanswered, "unanswered"), (unread, "unread")].into_iter().filter(|&(count, _)| count > 0);
    let records: Vec<_> =
        always.into_iter().chain(rare).map(|(count, what)| format!("{} {what}", grouped(count))).collect();
    [("Rate", rate), ("Records", records.join(", "))].into_iter().chain(errors(figures)).collect()
}

fn idleness(cores: &[CoreUsage]) -> String {
    let ratios: Vec<_> = cores.iter().map(|core| format!("{:.0}%", core.idle_ratio * 100.0)).collect();
    format!("node {} was idle {}", cores[0].node, ratios.join(" "))
}

fn verdicts(runs: &[&RunResult], last: Option<&RunResult>) -> Vec<(&'static str, String)> {
    let reasons: Vec<_> =
        runs.iter().flat_map(|run| &run.invalid).map(|reason| (INVALID, reason.clone())).collect();
    match runs.iter().map(|run| run.generator_busy).reduce(f64::max) {
        None => last.map_or_else(|| vec![(INVALID, "nothing was measured".into())], failed_sweep),
        Some(busy) if reasons.is_empty() => {
            vec![("Valid", format!("yes; the generator was {:.0}% busy", busy * 100.0))]
        }
        Some(_) => reasons,
    }
}

fn failed_sweep(last: &RunResult) -> Vec<(&'static str, String)> {
    let reasons = last.invalid.iter().map(|reason| ("Last step", reason.clone()));
    let verdict = (INVALID, "no rate was sustained for the whole duration".into());
    [verdict].into_iter().chain(reasons).chain(errors(&last.figures)).collect()
}

fn errors(figures: &RunFigures) -> impl Iterator<Item = (&'static str, String)> {
    figures.errors.iter().map(|(error, &count)| ("Errors", format!("{} x {error}", grouped(count))))
}

fn latencies(latencies: &RecordLatencies) -> ReportTable {
    let header =
        ["latency", "samples"].into_iter().chain(PERCENTILES.map(|(name, _)| name)).map(String::from);
    let row = |(name, latency): (&str, &LatencyHistogram)| {
        let values = PERCENTILES.map(|(_, quantile)| time_or_dash(latency.at(quantile)));
        [name.into(), grouped(latency.0.len())].into_iter().chain(values).collect()
    };
    [header.collect()].into_iter().chain(latencies.named().map(row)).collect()
}

fn each_run(runs: &[RunResult]) -> ReportTable {
    let header = ["run", "offered/s", "achieved/s", "publish p50", "p99", "end-to-end p50", "p99", "valid"];
    let row = |(number, run): (usize, &RunResult)| {
        let RecordLatencies { publish, end_to_end, .. } = &run.figures.latency_ns;
        let rates = [run.offered_rate.map_or("max".into(), grouped), rounded(run.figures.records_per_second)];
        let times =
            [publish.at(0.5), publish.at(0.99), end_to_end.at(0.5), end_to_end.at(0.99)].map(time_or_dash);
        let verdict = run
            .invalid
            .first()
            .map_or("yes".into(), |reason| format!("no: {}", reason.split(", ").next().unwrap_or(reason)));
        [&[number.to_string()][..], &rates, &times, &[verdict]].concat()
    };
    [header.map(String::from).into()].into_iter().chain((1..).zip(runs).map(row)).collect()
}

/// Each target's figures, and those of the others over the first's.
fn comparison(report: &BenchReport) -> Option<Section> {
    let measured: Vec<_> =
        report.targets.iter().filter_map(|runs| Some((&runs.info.name, runs.summary.as_ref()?))).collect();
    let [(first, _), others @ ..] = &measured[..] else { return None };
    let ratios = others.iter().map(|(name, _)| format!("{name} / {first}"));
    let header =
        [String::new()].into_iter().chain(measured.iter().map(|target| target.0.clone())).chain(ratios);
    let row = |title: String, read: &dyn Fn(&RunFigures) -> Option<f64>, show: fn(f64) -> String| {
        let values: Vec<_> = measured.iter().map(|(_, figures)| read(figures)).collect();
        let ratios =
            values[1..].iter().map(|&value| Some(rounded(value? / values[0].filter(|&base| base > 0.0)?)));
        let cells =
            values.iter().map(|value| value.map(show)).chain(ratios).map(|cell| cell.unwrap_or("-".into()));
        [title].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let mut table =
        vec![header.collect(), row("records/s".into(), &|trial| Some(trial.records_per_second), rounded)];
    for (kind, (name, _)) in measured[0].1.latency_ns.named().into_iter().enumerate().take(2) {
        for (percentile, quantile) in PERCENTILES {
            let read = |figures: &RunFigures| Some(figures.latency_ns.named()[kind].1.at(quantile)? as f64);
            table.push(row(format!("{name} {percentile}"), &read, |nanos| crate::text::time(nanos as u64)));
        }
    }
    let facts =
        (!report.is_valid()).then(|| (INVALID, "it includes invalid runs".into())).into_iter().collect();
    (!others.is_empty()).then(|| Section { title: "Comparison".into(), facts, tables: vec![table] })
}
