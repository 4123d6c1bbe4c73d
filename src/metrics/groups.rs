//! Groups by state, and how long their rebalances take.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::Snapshot;

/// The upper bounds of the buckets, in seconds.
const BOUNDS: [f64; 11] = [0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, f64::INFINITY];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupProtocol {
    Classic,
    Consumer,
}

impl GroupProtocol {
    const ALL: [Self; 2] = [Self::Classic, Self::Consumer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
        }
    }

    fn states(self) -> [&'static str; 4] {
        match self {
            Self::Classic => ["Empty", "PreparingRebalance", "CompletingRebalance", "Stable"],
            Self::Consumer => ["Empty", "Assigning", "Reconciling", "Stable"],
        }
    }
}

/// How many groups are on each protocol and in each state.
#[derive(Debug, Default)]
pub struct GroupCounts(BTreeMap<(GroupProtocol, &'static str), usize>);

impl GroupCounts {
    pub fn add(&mut self, groups: impl Iterator<Item = (GroupProtocol, &'static str)>) {
        groups.for_each(|group| *self.0.entry(group).or_default() += 1);
    }
}

/// The finished rebalances of one protocol.
#[derive(Debug, Clone, Default)]
pub struct Rebalances {
    buckets: [u64; BOUNDS.len()],
    seconds: f64,
}

impl Rebalances {
    pub fn record(&mut self, duration: Duration) {
        self.buckets[BOUNDS.partition_point(|&bound| bound < duration.as_secs_f64())] += 1;
        self.seconds += duration.as_secs_f64();
    }
}

pub fn encode(cores: &[Snapshot], page: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let help = "Groups that this broker coordinates.";
    let mut family = page.encode_descriptor("millrace_groups", help, None, MetricType::Gauge)?;
    for protocol in GroupProtocol::ALL {
        for state in protocol.states() {
            let count: usize = cores.iter().filter_map(|core| core.groups.0.get(&(protocol, state))).sum();
            family.encode_family(&[("protocol", protocol.name()), ("state", state)])?.encode_gauge(&count)?;
        }
    }

    let (name, help) =
        ("millrace_group_rebalance_duration_seconds", "Time from a change until the group is stable.");
    let mut family = page.encode_descriptor(name, help, None, MetricType::Histogram)?;
    for protocol in GroupProtocol::ALL {
        let each = || cores.iter().map(|core| &core.rebalances[protocol as usize]);
        let buckets: Vec<(f64, u64)> =
            (0..BOUNDS.len()).map(|at| (BOUNDS[at], each().map(|core| core.buckets[at]).sum())).collect();
        let (sum, count) =
            (each().map(|core| core.seconds).sum(), buckets.iter().map(|(_, count)| count).sum());
        let labels = [("protocol", protocol.name())];
        family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
    }
    Ok(())
}
