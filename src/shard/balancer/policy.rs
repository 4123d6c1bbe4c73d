//! Decides which partitions change cores, from samples of each core's load and a survey of its partitions' work.
//!
//! It *spreads* the partitions of a core that is near saturation or congested, and *gathers* those of cores that spend
//! their time on waking up. A partition's load is taken to be its share of its core's work. Idle partitions stay where
//! they are.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::history::{Direction, HandoverHistory};
use crate::metadata::PartitionId;
use crate::runtime::{CoreId, CoreLoad};
use crate::shard::core::Handover;

pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(25);
/// Gathering looks at this many samples.
const SAMPLES_PER_SURVEY: u32 = 8;

/// A core is near saturation once it has been this busy in `HOT_SAMPLES` samples in a row.
const HOT: f32 = 0.8;
const HOT_SAMPLES: u32 = 3;
/// Well short of that, a core is congested if its requests wait this long for each other, in seconds.
const CONGESTED_WAIT: f32 = 400e-6;
/// A hot or congested core gives partitions only to cores that are less busy by this much.
const MIN_GAP: f32 = 0.3;
/// A saturated core does not show how much more it needs, so it gives to a few cores, which can give in their turn.
const MAX_RECEIVERS: usize = 3;
/// Keeps planning short. Further plans take the rest.
const MAX_PER_CORE: usize = 4096;
/// A handover must leave the new core less busy than the old one was, by this much.
const MIN_GAIN: f32 = 0.05;
/// After a spread, connections need this long to follow their partitions, and loads are misleading.
const SETTLING: Duration = Duration::from_millis(300);

/// Cores are gathered if their loads add up to no more than this. One core then needs less, as it wakes less often.
const MAX_GATHERED: f32 = 0.7;
/// Fewer wake-ups a second cost too little to be worth saving.
const MIN_WAKEUPS: f32 = 200.0;
/// The wait that the sum of the loads may have, in seconds. On one core it is up to four times that, as the stretches
/// of work run together.
const MAX_GATHERED_WAIT: f32 = 60e-6;

/// What a core's partitions have done since the last survey, in any unit.
#[derive(Debug, Default)]
pub struct CoreWork {
    pub total: u64,
    pub movable: Vec<(PartitionId, u64)>,
}

pub struct BalancePolicy {
    cores: Vec<CoreSamples>,
    /// Since the last plan.
    samples: u32,
    last_sample: Option<Instant>,
    settles_at: Option<Instant>,
    /// Whether any sample since the last plan came before that.
    is_settling: bool,
    /// Of the last plan.
    direction: Direction,
    history: HandoverHistory,
}

#[derive(Clone, Copy, Default)]
struct CoreSamples {
    sum: CoreLoad,
    /// An average in which each sample counts as much as all those before it.
    lately_busy: f32,
    hot_streak: u32,
}

impl BalancePolicy {
    pub fn new(cores: usize) -> Self {
        Self {
            cores: vec![CoreSamples::default(); cores],
            samples: 0,
            last_sample: None,
            settles_at: None,
            is_settling: false,
            direction: Direction::Gather,
            history: HandoverHistory::default(),
        }
    }

    /// Takes each core's load. Returns whether it is time for [`Self::plan`].
    pub fn sample(&mut self, loads: impl Iterator<Item = CoreLoad>, now: Instant) -> bool {
        let last = self.last_sample.replace(now);
        let has_paused = last.is_none_or(|last| now - last > SAMPLE_INTERVAL * SAMPLES_PER_SURVEY);
        let is_settled = self.settles_at.is_none_or(|at| now >= at);
        for (core, load) in self.cores.iter_mut().zip(loads) {
            if has_paused {
                core.lately_busy = load.busy;
                core.hot_streak = 0;
            }
            core.sum = add(core.sum, load);
            core.lately_busy = core.lately_busy.midpoint(load.busy);
            core.hot_streak = if load.busy >= HOT && is_settled { core.hot_streak + 1 } else { 0 };
        }
        self.is_settling |= !is_settled;
        self.samples += 1;
        self.samples >= SAMPLES_PER_SURVEY || (self.samples >= HOT_SAMPLES && !self.hot_cores().is_empty())
    }

    /// `work` is in order of core.
    pub fn plan(&mut self, work: Vec<CoreWork>, now: Instant) -> Vec<Handover> {
        let hot = self.hot_cores();
        let planned;
        (self.direction, planned) = match hot[..] {
            [] => (Direction::Gather, self.gather(&work, now)),
            _ => (Direction::Spread, self.spread(&hot, work, now)),
        };
        (self.samples, self.is_settling) = (0, false);
        self.cores.iter_mut().for_each(|core| core.sum = CoreLoad::default());
        self.history.sweep(now);
        planned
    }

    /// Takes those of the last plan's handovers that were carried out.
    pub fn record(&mut self, done: &[Handover], now: Instant) {
        done.iter().for_each(|handover| self.history.record(handover.partition, self.direction, now));
        if self.direction == Direction::Spread && !done.is_empty() {
            self.settles_at = Some(now + SETTLING);
        }
    }

    fn mean(&self, core: &CoreSamples) -> CoreLoad {
        let samples = self.samples as f32;
        CoreLoad { busy: core.sum.busy / samples, wakeups: core.sum.wakeups / samples }
    }

    /// The cores that are near saturation, or congested, while another has room.
    fn hot_cores(&self) -> Vec<usize> {
        let least = self.cores.iter().map(|core| core.lately_busy).fold(1.0, f32::min);
        let is_congested = |core: &CoreSamples| {
            self.samples >= SAMPLES_PER_SURVEY
                && !self.is_settling
                && wait_for_core(self.mean(core)) >= CONGESTED_WAIT
        };
        let is_hot = |core: &CoreSamples| {
            (core.hot_streak >= HOT_SAMPLES || is_congested(core)) && core.lately_busy - least >= MIN_GAP
        };
        (0..self.cores.len()).filter(|&core| is_hot(&self.cores[core])).collect()
    }

    /// Gives each partition, from the busiest down, to the core that has the most room, if that evens the two out.
    fn spread(&self, hot: &[usize], work: Vec<CoreWork>, now: Instant) -> Vec<Handover> {
        let mut busy: Vec<_> = self.cores.iter().map(|core| core.lately_busy).collect();
        let mut totals: Vec<_> = work.iter().map(|core| core.total).collect();
        let mut planned = Vec::new();
        for (from, CoreWork { total, mut movable }) in work.into_iter().enumerate() {
            if !hot.contains(&from) {
                continue;
            }
            let was_busy = busy[from];
            let has_room = |&core: &usize| self.cores[core].lately_busy <= was_busy - MIN_GAP;
            let mut roomy: Vec<_> = (0..busy.len()).filter(has_room).collect();
            roomy.sort_by(|&a, &b| busy[a].total_cmp(&busy[b]));
            roomy.truncate(MAX_RECEIVERS);
            movable.retain(|&(partition, _)| self.history.allows(partition, Direction::Spread, now));
            let busiest_first = |&(partition, work): &(PartitionId, u64)| (Reverse(work), partition);
            if movable.len() > MAX_PER_CORE {
                movable.select_nth_unstable_by_key(MAX_PER_CORE, busiest_first);
                movable.truncate(MAX_PER_CORE);
            }
            movable.sort_unstable_by_key(busiest_first);
            for (partition, work) in movable {
                let load = was_busy * work as f32 / total as f32;
                let Some(&to) = roomy.iter().min_by(|&&a, &&b| busy[a].total_cmp(&busy[b])) else { break };
                // A core that is busy with its connections keeps a fair part, or they would all follow.
                let is_lopsided = totals[to] + work > 2 * (totals[from] - work);
                if busy[to] + load + MIN_GAIN <= busy[from] && !is_lopsided {
                    (busy[from], totals[from]) = (busy[from] - load, totals[from] - work);
                    (busy[to], totals[to]) = (busy[to] + load, totals[to] + work);
                    planned.push(Handover { partition, from: CoreId(from), to: CoreId(to) });
                }
            }
        }
        planned
    }

    /// Empties the cores with the least work into those with the most, which takes the fewest handovers.
    fn gather(&self, work: &[CoreWork], now: Instant) -> Vec<Handover> {
        if self.samples < SAMPLES_PER_SURVEY {
            return Vec::new();
        }
        // A load that is rising counts at its present level.
        let load_of = |core: &CoreSamples| {
            let mean = self.mean(core);
            CoreLoad { busy: mean.busy.max(core.lately_busy), ..mean }
        };
        let mut active: Vec<_> = (0..work.len()).filter(|&core| !work[core].movable.is_empty()).collect();
        active.sort_by_key(|&core| Reverse(work[core].total));
        let mut kept: Vec<(usize, CoreLoad)> = Vec::new();
        let mut planned = Vec::new();
        for from in active {
            let load = load_of(&self.cores[from]);
            let partitions = || work[from].movable.iter().take(MAX_PER_CORE).map(|&(partition, _)| partition);
            // Unless they all go, the core goes on waking.
            let may_go = partitions().all(|partition| self.history.allows(partition, Direction::Gather, now));
            match kept.iter_mut().find(|(_, other)| may_go && is_better_on_one_core(add(*other, load))) {
                Some((to, other)) => {
                    *other = add(*other, load);
                    let (from, to) = (CoreId(from), CoreId(*to));
                    planned.extend(partitions().map(|partition| Handover { partition, from, to }));
                }
                None => kept.push((from, load)),
            }
        }
        planned.sort_unstable_by_key(|handover| (handover.from, handover.partition));
        planned
    }
}

fn is_better_on_one_core(load: CoreLoad) -> bool {
    load.busy <= MAX_GATHERED && load.wakeups >= MIN_WAKEUPS && wait_for_core(load) <= MAX_GATHERED_WAIT
}

/// About how long a request waits for the core, in seconds: the chance that it is busy, times the length of a stretch
/// of work. Load that comes in clumps makes it long even on a core with much idle time.
fn wait_for_core(CoreLoad { busy, wakeups }: CoreLoad) -> f32 {
    busy * busy / wakeups.max(1.0)
}

fn add(a: CoreLoad, b: CoreLoad) -> CoreLoad {
    CoreLoad { busy: a.busy + b.busy, wakeups: a.wakeups + b.wakeups }
}
