//! Combines the cores' reports into one verdict on the node's cores and disks at each tick, and decides from it
//! which replicas should go offline or come back.

use super::disk_waits::DiskCall;
use crate::metadata::{BrokerId, Partition, PartitionId};
use crate::runtime::CoreId;

/// After a fault, replicas stay offline for this many ticks. Each recurrence doubles it.
const FIRST_PROBATION: u32 = 4;
const LONGEST_PROBATION: u32 = 120;
/// A fault within this many ticks of the last is a recurrence. That is longer than preferred leaders take to return.
const RECURRENCE_WINDOW: u32 = 600;
/// How many ticks longer than a follower a leader stays online. If all disks fill at once, the leader is then the
/// replica that is left. Otherwise its successor has had time to learn the high watermark.
const LEADER_GRACE: u32 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiskSpace {
    #[default]
    Enough,
    /// Only coordinators can write, out of the reserve.
    ReserveOnly,
    Exhausted,
}

/// How fit a replica is to be in the ISR, from best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    #[default]
    Fit,
    /// The fault has only just gone.
    OnProbation,
    /// As `Impaired`, but still within `LEADER_GRACE`.
    JustImpaired,
    /// Writes may fail, but the replica is better than no leader at all.
    Impaired,
    /// Its disk or its core does not answer, so it cannot even serve reads.
    Unfit,
}

/// What a broker asks of the controller for one replica, in an `OfflineReplicas` request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OfflineChange {
    /// Give up leadership and the place in the ISR.
    GoOffline,
    ComeOnline,
}

impl Fitness {
    /// What broker `me` should ask of the controller.
    pub fn offline_change(
        self,
        partition: &Partition,
        me: BrokerId,
        min_isr: usize,
    ) -> Option<OfflineChange> {
        if partition.offline.contains(&me) {
            let comes_online = match self {
                Self::Fit => true,
                Self::OnProbation => partition.isr.len() < min_isr.min(partition.replicas.len()),
                Self::JustImpaired | Self::Impaired => !partition.has_leader(),
                Self::Unfit => false,
            };
            return comes_online.then_some(OfflineChange::ComeOnline);
        }
        let threshold = if partition.leader == me { Self::Impaired } else { Self::JustImpaired };
        // No follower could catch up with an unfit replica, and no election could get an answer from it.
        let blocks_election =
            self == Self::Unfit && (!partition.eligible.is_empty() || !partition.has_leader());
        (blocks_election || (self >= threshold && partition.has_other_in_sync(me)))
            .then_some(OfflineChange::GoOffline)
    }
}

/// What one core reports to the first at each tick. A disk is named by the number of its log directory.
#[derive(Debug, Default, Clone)]
pub struct HealthReport {
    pub(super) stalls: Vec<(usize, DiskCall)>,
    /// Stalls so long that they count even if other cores' calls return.
    pub(super) hard_stalls: Vec<(usize, DiskCall)>,
    /// The kinds of call of which one has returned lately.
    pub(super) returning: Vec<(usize, DiskCall)>,
    /// One of the core's partitions whose writes keep failing.
    pub(super) failing: Option<PartitionId>,
}

/// The node's health at one tick.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct HealthVerdict {
    pub stuck: Vec<CoreId>,
    /// By the number of the directory.
    pub stalls: Vec<(usize, DiskCall)>,
    /// At most one for each core, as an example for the operator.
    pub failing: Vec<PartitionId>,
    /// A stuck core counts against every replica, since connections for any of them may be on it.
    of_cores: Fitness,
    /// For each directory: the fitness of ordinary topics' replicas, and that of internal topics'.
    of_dirs: Vec<[Fitness; 2]>,
}

impl HealthVerdict {
    pub fn fitness(&self, dir: Option<usize>, is_internal: bool) -> Fitness {
        let of_dir = dir.and_then(|dir| self.of_dirs.get(dir));
        self.of_cores.max(of_dir.map_or(Fitness::Fit, |by_kind| by_kind[usize::from(is_internal)]))
    }

    pub fn has_fault(&self) -> bool {
        let mut all = self.of_dirs.iter().flatten().chain([&self.of_cores]);
        !self.failing.is_empty() || all.any(|&fitness| fitness > Fitness::OnProbation)
    }

    pub fn is_stalled(&self, dir: usize) -> bool {
        self.stalls.iter().any(|&(stalled, _)| stalled == dir)
    }
}

/// Runs on the first core.
pub struct FaultDetector {
    /// How many ticks of silence make a core stuck.
    limit: u32,
    cores: Vec<CoreStatus>,
    of_cores: FaultHistory,
    of_dirs: Vec<[FaultHistory; 2]>,
}

#[derive(Default, Clone)]
struct CoreStatus {
    silent_for: u32,
    report: HealthReport,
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

    pub fn record_report(&mut self, core: CoreId, report: HealthReport) {
        self.cores[core.0] = CoreStatus { silent_for: 0, report };
    }

    /// `spaces` has an entry for each log directory.
    pub fn tick(&mut self, spaces: &[DiskSpace]) -> HealthVerdict {
        let mut verdict = HealthVerdict::default();
        let just_reported = self.cores.iter().filter(|core| core.silent_for == 0);
        let busy: Vec<_> = just_reported.flat_map(|core| core.report.returning.iter().copied()).collect();
        for (index, core) in self.cores.iter_mut().enumerate() {
            verdict.stuck.extend((core.silent_for >= self.limit).then_some(CoreId(index)));
            verdict.stalls.extend(core.report.stalls.iter().copied().filter(|call| !busy.contains(call)));
            verdict.stalls.extend(&core.report.hard_stalls);
            verdict.failing.extend(core.report.failing);
            core.silent_for = core.silent_for.saturating_add(1);
        }
        verdict.stalls.sort_unstable();
        verdict.stalls.dedup();
        verdict.of_cores = self.of_cores.tick((!verdict.stuck.is_empty()).then_some(Fitness::Impaired));
        self.of_dirs.resize_with(spaces.len(), Default::default);
        for (dir, ([of_ordinary, of_internal], &space)) in self.of_dirs.iter_mut().zip(spaces).enumerate() {
            let stall = verdict.is_stalled(dir).then_some(Fitness::Unfit);
            let fault = |too_little| stall.or((space >= too_little).then_some(Fitness::JustImpaired));
            verdict.of_dirs.push([
                of_ordinary.tick(fault(DiskSpace::ReserveOnly)),
                of_internal.tick(fault(DiskSpace::Exhausted)),
            ]);
        }
        verdict
    }
}

/// The history of one source of faults, in ticks.
#[derive(Default)]
struct FaultHistory {
    faulty_for: u32,
    healthy_for: u32,
    probation: u32,
}

impl FaultHistory {
    fn tick(&mut self, fault: Option<Fitness>) -> Fitness {
        let Some(fitness) = fault else {
            self.faulty_for = 0;
            self.healthy_for = self.healthy_for.saturating_add(1);
            return if self.healthy_for <= self.probation { Fitness::OnProbation } else { Fitness::Fit };
        };
        if self.faulty_for == 0 {
            let doubled = if self.healthy_for < RECURRENCE_WINDOW { 2 * self.probation } else { 0 };
            self.probation = doubled.clamp(FIRST_PROBATION, LONGEST_PROBATION);
        }
        self.faulty_for = self.faulty_for.saturating_add(1);
        self.healthy_for = 0;
        if self.faulty_for > LEADER_GRACE { fitness.max(Fitness::Impaired) } else { fitness }
    }
}

#[cfg(test)]
mod tests {
    use super::Fitness::{Fit, Impaired, JustImpaired, OnProbation, Unfit};
    use super::*;

    fn tick(detector: &mut FaultDetector, space: DiskSpace) -> HealthVerdict {
        detector.record_report(CoreId(0), HealthReport::default());
        detector.tick(&[space, DiskSpace::Enough])
    }

    #[test]
    fn a_full_disk_counts_against_its_own_partitions_and_last_against_coordinators() {
        let mut detector = FaultDetector::new(1, 3);
        let verdicts = [(); 3].map(|()| tick(&mut detector, DiskSpace::ReserveOnly));
        assert_eq!(
            verdicts.each_ref().map(|verdict| verdict.fitness(Some(0), false)),
            [JustImpaired, JustImpaired, Impaired]
        );
        assert_eq!([verdicts[2].fitness(Some(0), true), verdicts[2].fitness(Some(1), false)], [Fit; 2]);
        assert_eq!(tick(&mut detector, DiskSpace::Exhausted).fitness(Some(0), true), JustImpaired);
    }

    #[test]
    fn each_recurrence_doubles_the_probation_and_a_long_quiet_resets_it() {
        let mut detector = FaultDetector::new(1, 3);
        let probations = [50, 50, RECURRENCE_WINDOW, 50].map(|quiet| {
            tick(&mut detector, DiskSpace::Exhausted);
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
            detector.record_report(CoreId(1), HealthReport::default());
        }
        let [.., verdict] = [(); 4].map(|()| tick(&mut detector, DiskSpace::Enough));
        assert_eq!((verdict.fitness(Some(1), true), verdict.stuck), (Impaired, vec![CoreId(1)]));
    }

    #[test]
    fn a_disk_on_which_another_cores_calls_return_is_only_busy() {
        let mut detector = FaultDetector::new(2, 3);
        let sync = vec![(0, DiskCall::Sync)];
        let slow = HealthReport { stalls: sync.clone(), ..HealthReport::default() };
        let hard_stalls = HealthReport { hard_stalls: sync.clone(), ..slow.clone() };
        let served = HealthReport { returning: sync, ..HealthReport::default() };
        let mut is_stalled = |first: &HealthReport, second: Option<&HealthReport>| {
            detector.record_report(CoreId(0), first.clone());
            if let Some(second) = second {
                detector.record_report(CoreId(1), second.clone());
            }
            detector.tick(&[DiskSpace::Enough]).is_stalled(0)
        };
        assert!(is_stalled(&slow, Some(&HealthReport::default())));
        assert!(is_stalled(&hard_stalls, Some(&served)));
        assert!(!is_stalled(&slow, Some(&served)));
        // A silent core's earlier report does not count as a returning call.
        assert!(is_stalled(&slow, None));
    }

    #[test]
    fn a_replica_goes_offline_only_if_another_can_take_over_and_returns_early_only_when_needed() {
        let changes = |partition: &Partition| {
            [Fit, OnProbation, JustImpaired, Impaired, Unfit]
                .map(|fitness| fitness.offline_change(partition, 1, 2))
        };
        let with = |isr: &[BrokerId], offline: &[BrokerId]| Partition {
            offline: offline.iter().copied().collect(),
            ..Partition::new([1, 2, 3].into(), isr.iter().copied().collect())
        };
        let offline = Some(OfflineChange::GoOffline);
        let back = Some(OfflineChange::ComeOnline);
        assert_eq!(changes(&with(&[1, 2], &[])), [None, None, None, offline, offline]);
        assert_eq!(changes(&with(&[2, 1], &[])), [None, None, offline, offline, offline]);
        assert_eq!(changes(&with(&[1], &[])), [None; 5]);
        assert_eq!(changes(&with(&[2, 3], &[1])), [back, None, None, None, None]);
        assert_eq!(changes(&with(&[2], &[1])), [back, back, None, None, None]);
        assert_eq!(changes(&with(&[], &[1])), [back, back, back, back, None]);
    }
}
