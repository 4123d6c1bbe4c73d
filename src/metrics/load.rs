//! How busy a core has been lately.

use std::collections::VecDeque;
use std::time::Duration;

/// The samples that the idle ratio looks back over. An average since the start would hide an incident.
const WINDOW: usize = 5;

/// What a core has spent its time on since it started.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    pub busy: Duration,
    pub idle: Duration,
    pub cpu: Duration,
}

#[derive(Debug, Default)]
pub struct Load {
    samples: VecDeque<Times>,
}

impl Load {
    pub fn sample(&mut self, times: Times) {
        if self.samples.len() == WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back(times);
    }

    /// The idle share of the time from the oldest sample to `now`.
    pub fn idle_ratio(&self, now: Times) -> f64 {
        let then = self.samples.front().copied().unwrap_or_default();
        let (busy, idle) = (now.busy.saturating_sub(then.busy), now.idle.saturating_sub(then.idle));
        if busy.is_zero() { 1.0 } else { idle.div_duration_f64(busy + idle) }
    }
}
