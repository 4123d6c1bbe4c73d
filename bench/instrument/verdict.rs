//! Whether a run's figures say anything about the broker at the rate that was asked.

use std::time::Duration;

use super::backlog::Backlog;
use super::outcome::Records;
use super::report::grouped;
use super::workload::Workload;

/// A run may end further behind than it began, by this much time's worth of records...
const TIME: Duration = Duration::from_millis(250);
/// ...but by no less and no more than these shares of them.
const SHARES: (u64, u64) = (100, 10);
/// A generator that is busier delays the records itself.
const SATURATED: f64 = 0.9;

#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    /// Those that were due after the warm-up.
    pub due: u64,
    /// How many more due records lacked an answer at the end than after the warm-up.
    pub fell_behind: u64,
    /// Likewise for acknowledged records that were not read yet.
    pub backlog_growth: u64,
    pub backlog: Backlog,
    pub generator_busy: f64,
    pub was_interrupted: bool,
}

/// In records, with those that the producers may hold without being late.
fn allowance(workload: &Workload, due: u64) -> u64 {
    let held = workload.records_in(workload.linger) + workload.all_producers() as u64;
    workload.records_in(TIME).clamp(due / SHARES.0, due / SHARES.1) + held
}

/// Why the run is invalid. A valid one has no reasons.
pub fn judge(workload: &Workload, evidence: &Evidence, records: &Records) -> Vec<String> {
    let Evidence { due, fell_behind, backlog_growth, generator_busy, .. } = *evidence;
    let (allowed, is_paced) = (allowance(workload, due), workload.rate.fixed().is_some());
    let has_grown = is_paced && backlog_growth > allowed * workload.readings() as u64;
    let left = |count: u64| count > 0 && !evidence.was_interrupted;
    let reasons = [
        (
            fell_behind > allowed,
            format!("the rate was missed, by {} of {} records", grouped(fell_behind), grouped(due)),
        ),
        (
            has_grown && workload.backlog_bytes == 0,
            format!("the backlog grew by {} records", grouped(backlog_growth)),
        ),
        (evidence.backlog == Backlog::Stuck, "the backlog was not built and drained in time".into()),
        (
            generator_busy >= SATURATED,
            format!("the generator was saturated, at {:.0}% busy", generator_busy * 100.0),
        ),
        (records.failed > 0, format!("{} records were refused", grouped(records.failed))),
        (records.lost > 0, format!("{} acknowledged records were lost", grouped(records.lost))),
        (left(records.unanswered), format!("{} records got no answer", grouped(records.unanswered))),
        (
            left(records.unread) && workload.drain_ratio == 1.0,
            format!("{} records were not read", grouped(records.unread)),
        ),
    ];
    reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reasons(evidence: Evidence, records: Records) -> Vec<String> {
        judge(&Workload::default(), &Evidence { due: 50_000, ..evidence }, &records)
    }

    #[test]
    fn a_quarter_of_a_second_behind_is_the_limit() {
        let behind = |count| Evidence { fell_behind: count, backlog_growth: count, ..Evidence::default() };
        assert_eq!(reasons(behind(1251), Records::default()), [""; 0]);
        assert_eq!(
            reasons(behind(1252), Records::default()),
            ["the rate was missed, by 1,252 of 50,000 records", "the backlog grew by 1,252 records"]
        );
    }

    #[test]
    fn an_interruption_excuses_what_is_outstanding_but_no_loss() {
        let evidence = Evidence { was_interrupted: true, generator_busy: 0.95, ..Evidence::default() };
        assert_eq!(
            reasons(evidence, Records { unanswered: 9, unread: 9, lost: 2, ..Records::default() }),
            ["the generator was saturated, at 95% busy", "2 acknowledged records were lost"]
        );
    }
}
