//! What each core of a Millrace target did during a run, from its metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::target::Survey;
use crate::config::Location;
use crate::runtime::Runtime;
use crate::security::Source;

const PATIENCE: Duration = Duration::from_secs(2);

/// By node and core.
pub type Readings = BTreeMap<(i32, usize), Reading>;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Reading {
    busy: f64,
    idle: f64,
    cpu: f64,
    messages: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Core {
    pub node: i32,
    pub core: usize,
    pub idle_ratio: f64,
    pub cpu_seconds: f64,
    pub cross_core_messages: u64,
}

/// Leaves out a node that does not answer.
pub async fn read(runtime: &(dyn Runtime + 'static), survey: &Survey) -> Readings {
    let mut readings = Readings::new();
    for (node, address) in &survey.metrics {
        let location = Location::parse(&format!("http://{address}/metrics"), None);
        let Some(source) = location.and_then(|it| Source::load(&it, &*runtime.disk()).ok()) else { continue };
        if let Some(Ok(page)) = runtime.before(runtime.now() + PATIENCE, source.read(runtime, None)).await {
            let page = String::from_utf8_lossy(&page);
            // Of two nodes on one host, only the first has the default port.
            if page.contains(&format!("{{cluster_id=\"{}\",node_id=\"{node}\"}}", survey.cluster_id)) {
                parse(*node, &page, &mut readings);
            }
        }
    }
    readings
}

fn parse(node: i32, page: &str, readings: &mut Readings) {
    let samples = page.lines().filter_map(|line| {
        let (name, rest) = line.split_once("_total{core=\"")?;
        let (core, value) = rest.split_once("\"} ")?;
        Some((name, core.parse().ok()?, value.parse().ok()?))
    });
    for (name, core, value) in samples {
        let reading = readings.entry((node, core)).or_default();
        match name {
            "millrace_core_busy_seconds" => reading.busy = value,
            "millrace_core_idle_seconds" => reading.idle = value,
            "millrace_core_cpu_seconds" => reading.cpu = value,
            "millrace_cross_core_messages_sent" => reading.messages = value,
            _ => {}
        }
    }
}

/// Leaves out a core whose counters have started again.
pub fn between(before: &Readings, after: &Readings) -> Vec<Core> {
    let core = |(&(node, core), after): (&(i32, usize), &Reading)| {
        let before = before.get(&(node, core))?;
        let (busy, idle) = (after.busy - before.busy, after.idle - before.idle);
        (busy > 0.0 && idle >= 0.0).then(|| Core {
            node,
            core,
            idle_ratio: idle / (busy + idle),
            cpu_seconds: after.cpu - before.cpu,
            cross_core_messages: (after.messages - before.messages) as u64,
        })
    };
    after.iter().filter_map(core).collect()
}
