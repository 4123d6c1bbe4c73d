use std::time::{Duration, Instant};

use super::policy::{BalancePolicy, CoreWork, SAMPLE_INTERVAL};
use crate::metadata::PartitionId;
use crate::runtime::CoreLoad;

/// Cores whose load is that of their partitions, and a fixed cost for each core that has any.
struct Model {
    policy: BalancePolicy,
    now: Instant,
    /// Each partition's core, and the share of a core that it needs.
    partitions: Vec<(usize, f32)>,
    /// What each core does besides.
    other_work: Vec<f32>,
    wakeups: f32,
    handovers: usize,
}

const WAKING_COST: f32 = 0.1;

impl Model {
    fn new(cores: usize, partitions: &[(usize, f32)]) -> Self {
        Self {
            policy: BalancePolicy::new(cores),
            now: Instant::now(),
            partitions: partitions.into(),
            other_work: vec![0.0; cores],
            wakeups: 5000.0,
            handovers: 0,
        }
    }

    fn on(&self, core: usize) -> impl Iterator<Item = (usize, f32)> {
        let all = self.partitions.iter().enumerate();
        all.filter(move |(_, (owner, load))| *owner == core && *load > 0.0)
            .map(|(index, (_, load))| (index, *load))
    }

    fn load(&self, core: usize) -> CoreLoad {
        let needed = self.other_work[core] + self.on(core).map(|(_, load)| load).sum::<f32>();
        if needed == 0.0 {
            return CoreLoad::default();
        }
        CoreLoad { busy: (needed + WAKING_COST).min(1.0), wakeups: self.wakeups }
    }

    fn work(&self, core: usize) -> CoreWork {
        let id = |index| PartitionId { topic: Default::default(), index: index as i32 };
        let movable: Vec<_> = self.on(core).map(|(index, load)| (id(index), (load * 1e6) as u64)).collect();
        CoreWork { total: movable.iter().map(|(_, work)| work).sum(), movable }
    }

    /// Returns each partition's core afterwards.
    fn run_ms(&mut self, ms: u64) -> Vec<usize> {
        let end = self.now + Duration::from_millis(ms);
        let cores = 0..self.other_work.len();
        while self.now < end {
            self.now += SAMPLE_INTERVAL;
            let loads: Vec<_> = cores.clone().map(|core| self.load(core)).collect();
            if self.policy.sample(loads.into_iter(), self.now) {
                let work = cores.clone().map(|core| self.work(core)).collect();
                let planned = self.policy.plan(work, self.now);
                for handover in &planned {
                    let owner = &mut self.partitions[handover.partition.index as usize].0;
                    assert_eq!(std::mem::replace(owner, handover.to.0), handover.from.0);
                }
                self.policy.record(&planned, self.now);
                self.handovers += planned.len();
            }
        }
        self.partitions.iter().map(|&(core, _)| core).collect()
    }

    fn set_each_load(&mut self, load: f32) {
        self.partitions.iter_mut().for_each(|partition| partition.1 = load);
    }
}

#[test]
fn two_hot_partitions_on_one_core_are_parted_within_100_ms_and_stay_so() {
    let mut model = Model::new(2, &[(0, 0.8), (1, 0.0), (0, 0.8), (1, 0.0)]);
    assert_eq!(model.run_ms(100), [1, 1, 0, 1]);
    model.run_ms(600_000);
    assert_eq!(model.handovers, 1);
}

#[test]
fn a_partition_that_saturates_any_core_stays_and_its_neighbours_leave() {
    assert_eq!(Model::new(2, &[(0, 1.5), (0, 0.02), (0, 0.02)]).run_ms(60_000), [0, 1, 1]);
}

#[test]
fn three_hot_partitions_on_two_cores_are_not_passed_around() {
    let mut model = Model::new(2, &[(0, 0.45), (0, 0.45), (1, 0.45)]);
    model.run_ms(60_000);
    assert_eq!(model.handovers, 0);
}

#[test]
fn a_core_that_is_busy_with_other_work_keeps_a_third_of_the_partitions() {
    let mut model = Model::new(2, &[(0, 0.01); 12]);
    model.other_work[0] = 0.9;
    assert_eq!(model.run_ms(60_000).iter().filter(|&&core| core == 0).count(), 4);
}

#[test]
fn a_moment_of_saturation_moves_nothing() {
    let mut model = Model::new(2, &[(0, 0.1), (0, 0.1)]);
    for _ in 0..20 {
        model.other_work[0] = 1.0;
        model.run_ms(50);
        model.other_work[0] = 0.0;
        model.run_ms(75);
    }
    assert_eq!(model.handovers, 0);
}

#[test]
fn light_load_is_gathered_where_most_of_it_is_and_idle_partitions_stay() {
    let mut model = Model::new(4, &[(0, 0.02), (1, 0.05), (2, 0.02), (2, 0.0), (3, 0.0)]);
    assert_eq!(model.run_ms(200), [1, 1, 1, 2, 3]);
}

#[test]
fn load_that_leaves_one_core_little_room_is_not_gathered() {
    assert_eq!(Model::new(2, &[(0, 0.35), (1, 0.35)]).run_ms(60_000), [0, 1]);
}

#[test]
fn cores_that_seldom_wake_or_work_long_each_time_are_not_gathered() {
    for (load, wakeups) in [(0.001, 20.0), (0.2, 300.0)] {
        let mut model = Model { wakeups, ..Model::new(2, &[(0, load), (1, load)]) };
        assert_eq!(model.run_ms(60_000), [0, 1]);
    }
}

#[test]
fn a_burst_on_a_gathered_core_reaches_four_cores_at_once_and_more_while_it_needs_them() {
    let mut model = Model::new(8, &Vec::from_iter((0..64).map(|index| (index % 8, 0.002))));
    assert!(model.run_ms(3000).iter().all(|&core| core == model.partitions[0].0));
    model.set_each_load(0.08);
    let cores_in_use = |owners: Vec<usize>| (0..8).filter(|core| owners.contains(core)).count();
    assert_eq!(cores_in_use(model.run_ms(100)), 4);
    assert_eq!(cores_in_use(model.run_ms(5000)), 8);
}

#[test]
fn bursts_that_keep_undoing_a_gathering_put_it_off_until_they_have_long_ceased() {
    let mut model = Model::new(2, &[(0, 0.0), (1, 0.0)]);
    for _ in 0..100 {
        model.set_each_load(0.05);
        model.run_ms(4000);
        model.set_each_load(0.7);
        let owners = model.run_ms(1000);
        assert_ne!(owners[0], owners[1]);
    }
    assert!(model.handovers <= 14, "{} handovers", model.handovers);
    model.set_each_load(0.05);
    let owners = model.run_ms(601_000);
    assert_eq!(owners[0], owners[1]);
}

#[test]
fn a_gathered_core_whose_load_turns_to_long_clumps_is_spread_short_of_saturation() {
    let mut model = Model::new(2, &[(0, 0.2), (1, 0.2)]);
    assert_eq!(model.run_ms(1000), [0, 0]);
    model.wakeups = 500.0;
    assert_eq!(model.run_ms(400), [1, 0]);
    model.run_ms(600_000);
    assert_eq!(model.handovers, 2);
}
