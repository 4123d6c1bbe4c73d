//! What each core of a Millrace target did during a run, from its metrics.

use std::collections::BTreeMap;

use serde::Serialize;

use super::target::TargetInfo;
use crate::client::{MetricSample, scrape};
use crate::runtime::Runtime;

/// The counters of each core, by node id and core index.
pub type CoreReadings = BTreeMap<(i32, usize), CoreReading>;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CoreReading {
    busy: f64,
    idle: f64,
    cpu: f64,
    messages: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CoreUsage {
    pub node: i32,
    pub core: usize,
    pub idle_ratio: f64,
    pub cpu_seconds: f64,
    pub cross_core_messages: u64,
}

/// Leaves out a node that does not answer.
pub async fn read(runtime: &(dyn Runtime + 'static), info: &TargetInfo) -> CoreReadings {
    let mut readings = CoreReadings::new();
    for (node, address) in &info.metrics {
        let samples = scrape(runtime, address).await.unwrap_or_default();
        // Of two nodes on one host, only the first has the default port.
        let is_node = |sample: &MetricSample| {
            sample.label("cluster_id") == info.cluster_id && sample.label("node_id").parse() == Ok(*node)
        };
        if samples.iter().any(is_node) {
            take(*node, &samples, &mut readings);
        }
    }
    readings
}

fn take(node: i32, samples: &[MetricSample], readings: &mut CoreReadings) {
    for sample @ &MetricSample { value, .. } in samples {
        let Ok(core) = sample.label("core").parse() else { continue };
        let reading = readings.entry((node, core)).or_default();
        match sample.name.trim_end_matches("_total") {
            "millrace_core_busy_seconds" => reading.busy = value,
            "millrace_core_idle_seconds" => reading.idle = value,
            "millrace_core_cpu_seconds" => reading.cpu = value,
            "millrace_cross_core_messages_sent" => reading.messages = value,
            _ => {}
        }
    }
}

/// Leaves out a core whose counters have started again.
pub fn between(before: &CoreReadings, after: &CoreReadings) -> Vec<CoreUsage> {
    let core = |(&(node, core), after): (&(i32, usize), &CoreReading)| {
        let before = before.get(&(node, core))?;
        let busy = after.busy - before.busy;
        let idle = after.idle - before.idle;
        (busy > 0.0 && idle >= 0.0).then(|| CoreUsage {
            node,
            core,
            idle_ratio: idle / (busy + idle),
            cpu_seconds: after.cpu - before.cpu,
            cross_core_messages: (after.messages - before.messages) as u64,
        })
    };
    after.iter().filter_map(core).collect()
}
