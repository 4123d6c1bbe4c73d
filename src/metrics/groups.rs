//! Groups by state, and how long their rebalances take. Kafka's counterpart is `GroupCoordinatorMetrics`.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::MetricsSnapshot;
use super::page::PageWriter;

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

pub fn encode(cores: &[MetricsSnapshot], page: &mut PageWriter<'_>) -> fmt::Result {
    let states =
        GroupProtocol::ALL.into_iter().flat_map(|protocol| protocol.states().map(|state| (protocol, state)));
    let counts = states.map(|(protocol, state)| {
        let count: usize = cores.iter().filter_map(|core| core.groups.0.get(&(protocol, state))).sum();
        ([("protocol", protocol.name()), ("state", state)], count)
    });
    page.family("millrace_groups", "Groups that this broker coordinates.", counts)?;

    let rebalances = GroupProtocol::ALL.map(|protocol| {
        let each = || cores.iter().map(|core| &core.rebalances[protocol as usize]);
        let buckets = (0..BOUNDS.len()).map(|at| (BOUNDS[at], each().map(|core| core.buckets[at]).sum()));
        ([("protocol", protocol.name())], (each().map(|core| core.seconds).sum(), buckets.collect()))
    });
    let help = "Time from a change until the group is stable.";
    page.histograms("millrace_group_rebalance_duration_seconds", help, rebalances)
}
