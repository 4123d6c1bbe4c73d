//! Judges a node's cores and disks, one tick at a time, and says what each replica should do about it.

use super::disk_waits::DiskCall;
use crate::metadata::{BrokerId, Partition, PartitionId};
use crate::runtime::CoreId;

/// After a fault, replicas stay out of sync for this many ticks. Each relapse doubles it.
const FIRST_PROBATION: u32 = 4;
const LONGEST_PROBATION: u32 = 120;
/// A fault within this many ticks of the last is a relapse. It outlasts the return of preferred leaders.
const MEMORY: u32 = 600;
/// How much longer than a follower a leader holds on. If all disks fill at once, it is then the one that is
/// left, and otherwise its successor has learned the high watermark.
const LEADER_GRACE: u32 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiskSpace {
    #[default]
    Enough,
    /// Only coordinators can write, out of the reserve.
    Reserve,
    None,
}

/// How fit a replica is to be in sync, from best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    #[default]
    Fit,
    /// The fault has only just gone.
    OnProbation,
    /// As `Impaired`, but too lately for a leader to give way.
    JustImpaired,
    /// It cannot be counted on for writes, and is better than no leader at all.
    Impaired,
    Unfit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OfflineChange {
    Aside,
    Back,
}

impl Fitness {
    /// What broker `me` should ask of the controller.
    pub fn offline_change(
        self,
        partition: &Partition,
        me: BrokerId,
        min_in_sync: usize,
    ) -> Option<OfflineChange> {
        if partition.offline.contains(&me) {
            let goes_back = match self {
                Self::Fit => true,
                Self::OnProbation => partition.isr.len() < min_in_sync.min(partition.replicas.len()),
                Self::JustImpaired | Self::Impaired => !partition.has_leader(),
                Self::Unfit => false,
            };
            return goes_back.then_some(OfflineChange::Back);
        }
        let least = if partition.leader == me { Self::Impaired } else { Self::JustImpaired };
        // No follower could catch up with it, and no election could get an answer from it.
        let is_in_the_way =
            self == Self::Unfit && (!partition.eligible.is_empty() || !partition.has_leader());
        (is_in_the_way || (self >= least && partition.has_other_in_sync(me))).then_some(OfflineChange::Aside)
    }
}

/// What one core has found.
#[derive(Debug, Default, Clone)]
pub struct Findings {
    pub stalls: Vec<(usize, DiskCall)>,
    /// Those of the stalls that count even if other cores' calls return.
    pub hopeless: Vec<(usize, DiskCall)>,
    /// The kinds of call of which one has returned lately.
    pub returning: Vec<(usize, DiskCall)>,
    /// One of its partitions whose writes keep failing.
    pub failing: Option<PartitionId>,
}

/// The node's health at one tick.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct HealthVerdict {
    pub stuck: Vec<CoreId>,
    /// By the number of the directory.
    pub stalls: Vec<(usize, DiskCall)>,
    pub failing: Vec<PartitionId>,
    /// A stuck core counts against every replica, since connections for any of them may be on it.
    of_cores: Fitness,
    /// For each directory: of clients' partitions, and of coordinators'.
    of_dirs: Vec<[Fitness; 2]>,
}

impl HealthVerdict {
    pub fn fitness(&self, dir: Option<usize>, is_internal: bool) -> Fitness {
        let of_dir = dir.and_then(|dir| self.of_dirs.get(dir));
        self.of_cores.max(of_dir.map_or(Fitness::Fit, |it| it[usize::from(is_internal)]))
    }

    pub fn has_fault(&self) -> bool {
        let mut all = self.of_dirs.iter().flatten().chain([&self.of_cores]);
        !self.failing.is_empty() || all.any(|&it| it > Fitness::OnProbation)
    }

    pub fn is_stalled(&self, dir: usize) -> bool {
        self.stalls.iter().any(|&(stalled, _)| stalled == dir)
    }
}

pub struct FaultDetector {
    /// In ticks.
    limit: u32,
    cores: Vec<CoreStatus>,
    of_cores: FaultHistory,
    of_dirs: Vec<[FaultHistory; 2]>,
}

#[derive(Default, Clone)]
struct CoreStatus {
    silent_for: u32,
    findings: Findings,
}

impl FaultDetector {
    pub fn new(cores: usize, limit: u32) -> Self {
        Self {
            limit,
            cores: vec![CoreStatus::default(); cores],
            of_cores: FaultHistory::default(),
            of_dirs: Vec::new(),
        }
    }

    pub fn heard(&mut self, core: CoreId, findings: Findings) {
        self.cores[core.0] = CoreStatus { silent_for: 0, findings };
    }

    /// `rooms` has one for each directory.
    pub fn tick(&mut self, spaces: &[DiskSpace]) -> HealthVerdict {
        let mut verdict = HealthVerdict::default();
        let just_heard = self.cores.iter().filter(|core| core.silent_for == 0);
        let busy: Vec<_> = just_heard.flat_map(|core| core.findings.returning.iter().copied()).collect();
        for (index, core) in self.cores.iter_mut().enumerate() {
            verdict.stuck.extend((core.silent_for >= self.limit).then_some(CoreId(index)));
            verdict.stalls.extend(core.findings.stalls.iter().copied().filter(|call| !busy.contains(call)));
            verdict.stalls.extend(&core.findings.hopeless);
            verdict.failing.extend(core.findings.failing);
            core.silent_for = core.silent_for.saturating_add(1);
        }
        verdict.stalls.sort_unstable();
        verdict.stalls.dedup();
        verdict.of_cores = self.of_cores.tick((!verdict.stuck.is_empty()).then_some(Fitness::Impaired));
        self.of_dirs.resize_with(spaces.len(), Default::default);
        for (dir, ([of_clients, of_coordinators], &space)) in self.of_dirs.iter_mut().zip(spaces).enumerate()
        {
            let stall = verdict.is_stalled(dir).then_some(Fitness::Unfit);
            let fault = |too_little| stall.or((space >= too_little).then_some(Fitness::JustImpaired));
            verdict.of_dirs.push([
                of_clients.tick(fault(DiskSpace::Reserve)),
                of_coordinators.tick(fault(DiskSpace::None)),
            ]);
        }
        verdict
    }
}

/// The history of one source of faults.
#[derive(Default)]
struct FaultHistory {
    faulty_for: u32,
    sound_for: u32,
    probation: u32,
}

impl FaultHistory {
    fn tick(&mut self, fault: Option<Fitness>) -> Fitness {
        let Some(fitness) = fault else {
            (self.faulty_for, self.sound_for) = (0, self.sound_for.saturating_add(1));
            return if self.sound_for <= self.probation { Fitness::OnProbation } else { Fitness::Fit };
        };
        if self.faulty_for == 0 {
            let doubled = if self.sound_for < MEMORY { 2 * self.probation } else { 0 };
            self.probation = doubled.clamp(FIRST_PROBATION, LONGEST_PROBATION);
        }
        (self.faulty_for, self.sound_for) = (self.faulty_for.saturating_add(1), 0);
        if self.faulty_for > LEADER_GRACE { fitness.max(Fitness::Impaired) } else { fitness }
    }
}

#[cfg(test)]
mod tests {
    use super::Fitness::{Fit, Impaired, JustImpaired, OnProbation, Unfit};
    use super::*;

    fn tick(detector: &mut FaultDetector, space: DiskSpace) -> HealthVerdict {
        detector.heard(CoreId(0), Findings::default());
        detector.tick(&[space, DiskSpace::Enough])
    }

    #[test]
    fn a_full_disk_counts_against_its_own_partitions_and_last_against_coordinators() {
        let mut detector = FaultDetector::new(1, 3);
        let verdicts = [(); 3].map(|()| tick(&mut detector, DiskSpace::Reserve));
        assert_eq!(
            verdicts.each_ref().map(|it| it.fitness(Some(0), false)),
            [JustImpaired, JustImpaired, Impaired]
        );
        assert_eq!([verdicts[2].fitness(Some(0), true), verdicts[2].fitness(Some(1), false)], [Fit; 2]);
        assert_eq!(tick(&mut detector, DiskSpace::None).fitness(Some(0), true), JustImpaired);
    }

    #[test]
    fn each_relapse_doubles_the_probation_and_a_long_quiet_resets_it() {
        let mut detector = FaultDetector::new(1, 3);
        let probations = [50, 50, MEMORY, 50].map(|quiet| {
            tick(&mut detector, DiskSpace::None);
            (0..quiet)
                .filter(|_| tick(&mut detector, DiskSpace::Enough).fitness(Some(0), false) == OnProbation)
                .count()
        });
        assert_eq!(probations, [4, 8, 16, 4]);
    }

    #[test]
    fn a_core_is_stuck_only_once_it_has_missed_every_tick_of_the_limit() {
        let mut detector = FaultDetector::new(2, 3);
        for _ in 0..3 {
            assert!((0..3).all(|_| !tick(&mut detector, DiskSpace::Enough).has_fault()));
            detector.heard(CoreId(1), Findings::default());
        }
        let [.., verdict] = [(); 4].map(|()| tick(&mut detector, DiskSpace::Enough));
        assert_eq!((verdict.fitness(Some(1), true), verdict.stuck), (Impaired, vec![CoreId(1)]));
    }

    #[test]
    fn a_disk_on_which_another_cores_calls_return_is_only_busy() {
        let (mut detector, sync) = (FaultDetector::new(2, 3), vec![(0, DiskCall::Sync)]);
        let slow = Findings { stalls: sync.clone(), ..Findings::default() };
        let hopeless = Findings { hopeless: sync.clone(), ..slow.clone() };
        let served = Findings { returning: sync, ..Findings::default() };
        let mut is_stalled = |first: &Findings, second: Option<&Findings>| {
            detector.heard(CoreId(0), first.clone());
            if let Some(second) = second {
                detector.heard(CoreId(1), second.clone());
            }
            detector.tick(&[DiskSpace::Enough]).is_stalled(0)
        };
        assert!(is_stalled(&slow, Some(&Findings::default())));
        assert!(is_stalled(&hopeless, Some(&served)));
        assert!(!is_stalled(&slow, Some(&served)));
        // What a silent core said earlier excuses nothing.
        assert!(is_stalled(&slow, None));
    }

    #[test]
    fn a_replica_steps_aside_only_for_another_and_comes_back_early_only_when_needed() {
        let changes = |partition: &Partition| {
            [Fit, OnProbation, JustImpaired, Impaired, Unfit].map(|it| it.offline_change(partition, 1, 2))
        };
        let with = |isr: &[BrokerId], offline: &[BrokerId]| Partition {
            offline: offline.iter().copied().collect(),
            ..Partition::new([1, 2, 3].into(), isr.iter().copied().collect())
        };
        let (aside, back) = (Some(OfflineChange::Aside), Some(OfflineChange::Back));
        assert_eq!(changes(&with(&[1, 2], &[])), [None, None, None, aside, aside]);
        assert_eq!(changes(&with(&[2, 1], &[])), [None, None, aside, aside, aside]);
        assert_eq!(changes(&with(&[1], &[])), [None; 5]);
        assert_eq!(changes(&with(&[2, 3], &[1])), [back, None, None, None, None]);
        assert_eq!(changes(&with(&[2], &[1])), [back, back, None, None, None]);
        assert_eq!(changes(&with(&[], &[1])), [back, back, back, back, None]);
    }
}
