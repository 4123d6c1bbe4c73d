//! Whether a run's figures say anything about the broker at the rate that was asked.

use std::time::Duration;

use super::backlog::BacklogPhase;
use super::generator::{Nanos, nanos};
use super::outcome::RecordCounts;
use super::report::{grouped, time};
use super::workload::Workload;

/// A run may end further behind than it began, by as many records as are due in this time.
const TIME: Duration = Duration::from_millis(250);
/// That allowance is kept between a hundredth and a tenth of the run's records.
const SHARES: (u64, u64) = (100, 10);
/// A generator that is busy for more than this share of its time delays the records itself.
const SATURATED: f64 = 0.9;
/// The generator has stalled if it was this late at p99, and that is at least half of the publish latency there.
const STALLED: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    /// The records that were due after the warm-up.
    pub due: u64,
    /// How many more due records lacked an answer at the end than after the warm-up.
    pub fell_behind: u64,
    /// Likewise for acknowledged records that were not read yet.
    pub backlog_growth: u64,
    pub backlog: BacklogPhase,
    pub generator_busy: f64,
    /// The p99 of the generator's lateness, and that of the publish latency.
    pub tails: Option<(Nanos, Nanos)>,
    pub shrunken_logs: u64,
    pub was_given_up: bool,
    pub was_interrupted: bool,
}

/// How many records a run may fall behind. It includes those that producers may hold without being late.
fn allowance(workload: &Workload, due: u64) -> u64 {
    let held = workload.records_in(workload.linger) + workload.all_producers() as u64;
    workload.records_in(TIME).clamp(due / SHARES.0, due / SHARES.1) + held
}

/// Why the run is invalid. A valid one has no reasons.
pub fn judge(workload: &Workload, evidence: &Evidence, records: &RecordCounts) -> Vec<String> {
    let reasons = pace(workload, evidence).into_iter().chain(generator(evidence));
    reasons.chain(record_problems(workload, evidence, records)).flatten().collect()
}

fn pace(workload: &Workload, evidence: &Evidence) -> [Option<String>; 5] {
    let allowed = allowance(workload, evidence.due);
    let must_keep_up = workload.rate.fixed().is_some() && workload.backlog_bytes == 0;
    let has_grown = must_keep_up && evidence.backlog_growth > allowed * workload.reads_per_record() as u64;
    let [due, missed, growth] = [evidence.due, evidence.fell_behind, evidence.backlog_growth].map(grouped);
    [
        (evidence.fell_behind > allowed)
            .then(|| format!("the rate was missed, by {missed} of {due} records")),
        has_grown.then(|| format!("the backlog grew, by {growth} records")),
        evidence.was_given_up.then(|| "it was given up, seconds behind".into()),
        (evidence.backlog == BacklogPhase::Stuck)
            .then(|| "the backlog was not built and drained in time".into()),
        (evidence.due == 0).then(|| "no record was due after the warm-up".into()),
    ]
}

fn generator(&Evidence { generator_busy: busy, tails, .. }: &Evidence) -> [Option<String>; 2] {
    let stall = tails.filter(|&(late, publish)| late >= nanos(STALLED).max(publish / 2));
    [
        (busy >= SATURATED).then(|| format!("the generator was saturated, at {:.0}% busy", busy * 100.0)),
        stall.map(|(late, _)| format!("the generator stalled, and was {} late at p99", time(late))),
    ]
}

fn record_problems(workload: &Workload, evidence: &Evidence, records: &RecordCounts) -> [Option<String>; 5] {
    let any = |count: u64, fate: &str| (count > 0).then(|| format!("{} {fate}", grouped(count)));
    let had_time = !evidence.was_interrupted;
    [
        any(records.failed, "records were refused"),
        any(records.lost, "acknowledged records were lost"),
        (evidence.shrunken_logs > 0).then(|| "a partition lost records that had been read".into()),
        any(records.unanswered, "records got no answer").filter(|_| had_time),
        any(records.unread, "records were not read").filter(|_| had_time && workload.drain_ratio == 1.0),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reasons(evidence: Evidence, records: RecordCounts) -> Vec<String> {
        judge(&Workload::default(), &Evidence { due: 50_000, ..evidence }, &records)
    }

    #[test]
    fn a_quarter_of_a_second_behind_is_the_limit() {
        let behind = |count| Evidence { fell_behind: count, backlog_growth: count, ..Evidence::default() };
        assert_eq!(reasons(behind(1251), RecordCounts::default()), [""; 0]);
        assert_eq!(
            reasons(behind(1252), RecordCounts::default()),
            ["the rate was missed, by 1,252 of 50,000 records", "the backlog grew, by 1,252 records"]
        );
    }

    #[test]
    fn a_stall_of_the_generator_is_not_blamed_on_the_broker() {
        let with =
            |tails| reasons(Evidence { tails: Some(tails), ..Evidence::default() }, RecordCounts::default());
        assert_eq!(with((980_000_000, 983_000_000)), ["the generator stalled, and was 980 ms late at p99"]);
        assert_eq!(with((60_000_000, 983_000_000)), [""; 0]);
        assert_eq!(with((4_000_000, 5_000_000)), [""; 0]);
    }

    #[test]
    fn an_interruption_excuses_what_is_outstanding_but_no_loss() {
        let evidence = Evidence { was_interrupted: true, generator_busy: 0.95, ..Evidence::default() };
        assert_eq!(
            reasons(evidence, RecordCounts { unanswered: 9, unread: 9, lost: 2, ..RecordCounts::default() }),
            ["the generator was saturated, at 95% busy", "2 acknowledged records were lost"]
        );
    }
}
