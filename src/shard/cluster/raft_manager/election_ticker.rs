//! Times Raft's ticks. The state machine counts a fixed number of them, so a random tick length is what makes
//! the election timeout random.

use std::time::{Duration, Instant};

use crate::quorum::{ELECTION_TICKS, Quorum, TimeoutKind};
use crate::shard::core::Core;

/// With no leader to wait for, an election starts after one to three times this.
const FAST_ELECTION_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct ElectionTicker(Option<TickRun>);

/// One election timeout's worth of ticks, all of one length.
struct TickRun {
    kind: TimeoutKind,
    tick: Duration,
    due: Instant,
    ticks_left: u64,
}

impl ElectionTicker {
    pub fn next_tick(&mut self, quorum: &Quorum, core: &Core) -> Option<Instant> {
        let kind = quorum.timeout_kind();
        self.0.take_if(|run| Some(run.kind) != kind || run.ticks_left == 0);
        let kind = kind?;
        let draw = || {
            let tick = (draw_timeout(kind, core) / ELECTION_TICKS as u32).max(Duration::from_millis(1));
            TickRun { kind, tick, due: core.runtime.now() + tick, ticks_left: ELECTION_TICKS }
        };
        Some(self.0.get_or_insert_with(draw).due)
    }

    /// Whether a tick is due. Those missed in a pause are not made up, since they would depose a leader whose
    /// heartbeats are waiting to be read.
    pub fn take_tick(&mut self, now: Instant) -> bool {
        let Some(run) = self.0.as_mut().filter(|run| run.due <= now) else { return false };
        run.due = now + run.tick;
        run.ticks_left -= 1;
        true
    }
}

fn draw_timeout(kind: TimeoutKind, core: &Core) -> Duration {
    let config = &core.config.quorum;
    let (least, spread) = match kind {
        TimeoutKind::Leading => return config.fetch_timeout,
        TimeoutKind::Following => (config.fetch_timeout, 0.5),
        TimeoutKind::Electing => (config.election_timeout, 1.0),
        TimeoutKind::FastElection => (FAST_ELECTION_TIMEOUT.min(config.election_timeout), 2.0),
    };
    least.mul_f64(1.0 + spread * fastrand::Rng::with_seed(core.runtime.random()).f64())
}
