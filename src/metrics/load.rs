//! How busy each core, and each role, has been lately.

use std::collections::VecDeque;
use std::time::Duration;

use crate::config::Roles;

/// The samples that the idle ratio looks back over. An average since the start would hide an incident.
const WINDOW: usize = 5;

/// What a core has spent its time on since it started.
#[derive(Debug, Clone, Copy, Default)]
pub struct CoreTimes {
    pub busy: Duration,
    /// The part of `busy` that the controller's task queue took.
    pub controller: Duration,
    pub idle: Duration,
    pub cpu: Duration,
}

#[derive(Debug, Default)]
pub struct LoadWindow {
    samples: VecDeque<CoreTimes>,
}

impl LoadWindow {
    pub fn sample(&mut self, times: CoreTimes) {
        if self.samples.len() == WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back(times);
    }

    /// The time from the oldest sample to `now`.
    pub fn recent(&self, now: CoreTimes) -> LoadShares {
        let then = self.samples.front().copied().unwrap_or_default();
        let busy = now.busy.saturating_sub(then.busy);
        let idle = now.idle.saturating_sub(then.idle);
        let share = |part: Duration| if part.is_zero() { 0.0 } else { part.div_duration_f64(busy + idle) };
        LoadShares {
            busy: share(busy),
            controller: share(now.controller.saturating_sub(then.controller).min(busy)),
        }
    }
}

/// Shares of one core's recent time, from 0 to 1.
#[derive(Debug, Clone, Copy)]
pub struct LoadShares {
    busy: f64,
    controller: f64,
}

impl LoadShares {
    pub fn idle(self) -> f64 {
        1.0 - self.busy
    }
}

/// The idle ratio of each thread in a role's pool. A role that the node lacks has no threads.
#[derive(Debug)]
pub struct PoolIdleRatios {
    pub broker: Vec<f64>,
    pub controller: Vec<f64>,
}

impl PoolIdleRatios {
    /// The broker runs on every core, and the controller on the first. With one role, all work counts as that role's.
    pub fn new(cores: &[LoadShares], roles: Roles) -> Self {
        let pool =
            |threads: usize, idle: fn(&LoadShares) -> f64| cores.iter().take(threads).map(idle).collect();
        match (roles.broker, roles.controller) {
            (true, true) => Self {
                broker: pool(cores.len(), |core| 1.0 - (core.busy - core.controller)),
                controller: pool(1, |core| 1.0 - core.controller),
            },
            (true, false) => Self { broker: pool(cores.len(), |core| core.idle()), controller: Vec::new() },
            (false, _) => Self { broker: Vec::new(), controller: pool(1, |core| core.idle()) },
        }
    }

    pub fn both(&self) -> Vec<f64> {
        [&self.broker[..], &self.controller].concat()
    }
}
