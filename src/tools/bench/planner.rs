//! Which run comes next: another round, or another step of a sweep.

use std::time::Duration;

use super::outcome::RunResult;
use super::workload::{Rate, Workload};

/// A sweep multiplies or divides the rate by this until it has passed the limit.
const STRIDE: u64 = 4;
/// It then closes in until the rates on the two sides are within this ratio.
const RESOLUTION: f64 = 1.1;
const LOWEST_RATE: u64 = 10;
const LONGEST_STEP: Duration = Duration::from_secs(30);
const LONGEST_WARM_UP: Duration = Duration::from_secs(10);

pub struct RunPlanner {
    pub workload: Workload,
    pub rounds: usize,
}

impl RunPlanner {
    pub fn next(&self, runs: &[RunResult]) -> Option<Workload> {
        let Rate::Sweep(first) = self.workload.rate else {
            return (runs.len() < self.rounds).then(|| self.workload.clone());
        };
        let tried: Vec<_> = runs.iter().filter_map(|run| Some((run.offered_rate?, run.is_valid()))).collect();
        let (rate, is_a_step) = next_rate(first, &tried, self.workload.duration > LONGEST_STEP)?;
        let mut workload = Workload { rate: Rate::PerSecond(rate), ..self.workload.clone() };
        if is_a_step {
            workload.duration = workload.duration.min(LONGEST_STEP);
            workload.warm_up = workload.warm_up.min(LONGEST_WARM_UP);
        }
        Some(workload)
    }
}

/// Also says whether it is a short step. A long sweep ends with a run of full length at the rate it found.
fn next_rate(first: u64, tried: &[(u64, bool)], is_long: bool) -> Option<(u64, bool)> {
    let rates = |valid: bool| tried.iter().filter(move |attempt| attempt.1 == valid).map(|attempt| attempt.0);
    let missed = rates(false).min();
    let held = rates(true).filter(|&rate| missed.is_none_or(|missed| rate < missed)).max();
    let step = match (held, missed) {
        (None, None) => Some(first),
        (Some(held), None) => Some(held * STRIDE).filter(|&rate| rate <= Rate::HIGHEST),
        (None, Some(missed)) => Some(missed / STRIDE).filter(|&rate| rate >= LOWEST_RATE),
        (Some(held), Some(missed)) => {
            let middle = three_digits((held as f64 * missed as f64).sqrt());
            (missed as f64 > held as f64 * RESOLUTION && held < middle && middle < missed).then_some(middle)
        }
    };
    let is_confirmed = |&held: &u64| tried.iter().filter(|attempt| attempt.0 == held).count() > 1;
    let last = || held.filter(|held| is_long && !is_confirmed(held));
    step.map(|rate| (rate, true)).or_else(|| last().map(|rate| (rate, false)))
}

fn three_digits(rate: f64) -> u64 {
    let unit = 10u64.pow((rate.log10() as u32).saturating_sub(2));
    (rate / unit as f64).round() as u64 * unit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweep(first: u64, limit: u64, is_long: bool) -> Vec<u64> {
        let mut tried = Vec::new();
        while let Some((rate, _)) = next_rate(first, &tried, is_long) {
            tried.push((rate, rate <= limit));
        }
        tried.into_iter().map(|(rate, _)| rate).collect()
    }

    #[test]
    fn a_sweep_closes_in_on_the_limit_from_either_side() {
        assert_eq!(sweep(1000, 10_000, false), [1000, 4000, 16_000, 8000, 11_300, 9510, 10_400]);
        assert_eq!(sweep(1000, 100, true), [1000, 250, 62, 124, 88, 104, 96, 96]);
        assert_eq!(sweep(100, 0, true), [100, 25]);
    }

    #[test]
    fn a_rate_that_fails_at_full_length_sends_the_sweep_back_down() {
        let tried = [(100, true), (400, true), (420, false), (400, false)];
        assert_eq!(next_rate(100, &tried, true), Some((200, true)));
    }
}
