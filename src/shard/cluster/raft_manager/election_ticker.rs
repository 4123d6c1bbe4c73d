//! When the quorum's next tick is. All the chance in an election is in the length of its ticks.

use std::time::{Duration, Instant};

use super::RaftManager;
use crate::quorum::{ELECTION_TICKS, Quorum, TimeoutKind};

/// With no leader to wait for, an election starts after one to three times this.
const HURRIED_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct ElectionTicker(Option<TickRun>);

/// One election timeout's worth of ticks, all of one length.
struct TickRun {
    tempo: TimeoutKind,
    tick: Duration,
    due: Instant,
    ticks_left: u64,
}

impl ElectionTicker {
    pub fn next_tick(&mut self, quorum: &Quorum, raft: &RaftManager) -> Option<Instant> {
        let tempo = quorum.timeout_kind();
        self.0.take_if(|run| Some(run.tempo) != tempo || run.ticks_left == 0);
        let tempo = tempo?;
        let draw = || {
            let tick = (draw_timeout(tempo, raft) / ELECTION_TICKS as u32).max(Duration::from_millis(1));
            TickRun { tempo, tick, due: raft.core.runtime.now() + tick, ticks_left: ELECTION_TICKS }
        };
        Some(self.0.get_or_insert_with(draw).due)
    }

    /// Ticks that a pause has swallowed are not made up, or it would depose a leader whose news is waiting.
    pub fn take_tick(&mut self, now: Instant) -> bool {
        let Some(run) = self.0.as_mut().filter(|run| run.due <= now) else { return false };
        (run.due, run.ticks_left) = (now + run.tick, run.ticks_left - 1);
        true
    }
}

fn draw_timeout(tempo: TimeoutKind, raft: &RaftManager) -> Duration {
    let config = &raft.core.config.quorum;
    let (least, spread) = match tempo {
        TimeoutKind::Leading => return config.fetch_timeout,
        TimeoutKind::Following => (config.fetch_timeout, 0.5),
        TimeoutKind::Electing => (config.election_timeout, 1.0),
        TimeoutKind::FastElection => (HURRIED_TIMEOUT.min(config.election_timeout), 2.0),
    };
    least.mul_f64(1.0 + spread * fastrand::Rng::with_seed(raft.core.runtime.random()).f64())
}
