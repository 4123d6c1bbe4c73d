//! Holds the consumers back until they are far behind, and ends the run when they have caught up.

use std::time::Duration;

use super::generator::{LoadJob, Nanos, nanos};

/// Consumers that are no further behind than this have drained the backlog.
const CAUGHT_UP: Duration = Duration::from_millis(50);
/// A drain may take this many times as long as the backlog took to build, plus this duration.
const DRAIN_LIMIT: (u64, Duration) = (10, Duration::from_secs(60));

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BacklogPhase {
    #[default]
    Unwanted,
    Building {
        since: Nanos,
    },
    Draining {
        since: Nanos,
        deadline: Nanos,
    },
    Drained {
        took: Nanos,
    },
    Stuck,
}

impl BacklogPhase {
    /// Called often, once the warm-up is over. `records` is how far behind the consumers are.
    pub fn advance(&mut self, job: &LoadJob, records: u64) {
        let workload = &job.workload;
        let now = job.now();
        let wanted = workload.backlog_bytes.div_ceil(workload.record_size as u64);
        let may_stay = (wanted as f64 * (1.0 - workload.drain_ratio)) as u64;
        let caught_up =
            may_stay.max((workload.records_in(CAUGHT_UP) + 1) * workload.reads_per_record() as u64);
        *self = match *self {
            Self::Unwanted if wanted > 0 => {
                job.consumers_paused.raise();
                Self::Building { since: now }
            }
            Self::Building { since } if records >= wanted => {
                job.consumers_resumed.raise();
                Self::Draining {
                    since: now,
                    deadline: now + (now - since) * DRAIN_LIMIT.0 + nanos(DRAIN_LIMIT.1),
                }
            }
            Self::Building { since } if now - since > longest_build(job, wanted) => Self::Stuck,
            Self::Draining { since, .. } if records <= caught_up => Self::Drained { took: now - since },
            Self::Draining { deadline, .. } if now > deadline => Self::Stuck,
            unchanged => unchanged,
        };
        if matches!(self, Self::Drained { .. } | Self::Stuck) {
            job.end_now();
        }
    }

    pub fn drain_seconds(self) -> Option<f64> {
        if let Self::Drained { took } = self { Some(took as f64 / 1e9) } else { None }
    }
}

fn longest_build(job: &LoadJob, records: u64) -> Nanos {
    let seconds = records / job.workload.rate.fixed().unwrap_or(1) + 1;
    seconds.saturating_mul(DRAIN_LIMIT.0 * 1_000_000_000).saturating_add(nanos(DRAIN_LIMIT.1))
}
