//! Which core one connection would rather be on: the one that owns most of its recent traffic. A request that stays
//! on one core saves two messages, and at a light load two wake-ups.

use std::time::{Duration, Instant};

use crate::runtime::CoreId;

/// How often a connection with traffic is considered for a move.
pub(super) const REVIEW_INTERVAL: Duration = Duration::from_millis(50);
/// All the counts are halved when one gets here, so only about this many requests are remembered.
const MAX_COUNT: u16 = 64;
/// A core must lead by this many standard deviations of what an even spread of requests gives by chance.
const DEVIATIONS: u32 = 4;
const MAX_PATIENCE: Duration = Duration::from_millis(6400);
/// Patience halves for each such time without a move.
const PATIENCE_HALF_LIFE: Duration = Duration::from_secs(5);

/// It moves with its connection.
#[derive(Debug, Default)]
pub struct CoreAffinity {
    /// By core.
    tallies: Vec<Tally>,
    /// The core with the highest count.
    leader: usize,
    requests: u32,
    /// The value of `requests` at the last call of `take_traffic`.
    requests_seen: u32,
    reviewed: Option<Instant>,
    /// The core that every review has favoured since this time.
    favourite: Option<(CoreId, Instant)>,
    moved: Option<Instant>,
    /// How long a core must stay the favourite. Each move doubles it, so a client that keeps turning to other
    /// partitions, as a sticky partitioner does, is soon left where it is.
    patience: Duration,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    count: u16,
    last_request: u32,
}

impl CoreAffinity {
    /// Counts one request for each core that had records in it, however often `owners` names that core.
    pub fn record(&mut self, owners: impl IntoIterator<Item = CoreId>) {
        let request = self.requests.wrapping_add(1);
        for CoreId(core) in owners {
            self.requests = request;
            if core >= self.tallies.len() {
                self.tallies.resize(core + 1, Tally::default());
            }
            let tally = &mut self.tallies[core];
            tally.count += u16::from(std::mem::replace(&mut tally.last_request, request) != request);
            if self.tallies[core].count > self.tallies[self.leader].count {
                self.leader = core;
            }
        }
        if self.count(CoreId(self.leader)) >= MAX_COUNT.into() {
            self.tallies.iter_mut().for_each(|tally| tally.count /= 2);
        }
    }

    /// Whether a request has been counted since the last call.
    pub(super) fn take_traffic(&mut self) -> bool {
        std::mem::replace(&mut self.requests_seen, self.requests) != self.requests
    }

    /// Whether it is time for a review. A connection's first move waits for none.
    pub(super) fn is_due(&self, here: CoreId, now: Instant) -> bool {
        self.reviewed.is_none_or(|reviewed| now >= reviewed + REVIEW_INTERVAL)
            || (self.moved.is_none() && self.favourite.is_none() && self.better_core(here).is_some())
    }

    /// Whether its present core has reviewed it at `time` or later.
    pub(super) fn was_reviewed_since(&self, time: Instant) -> bool {
        self.reviewed.is_some_and(|reviewed| reviewed >= time) && self.reviewed != self.moved
    }

    /// The core to move to, if one has been better than `here` for long enough.
    pub(super) fn review(&mut self, here: CoreId, now: Instant) -> Option<CoreId> {
        self.reviewed = Some(now);
        // An earlier favourite stands while it is still better than this core, since several may take turns to lead.
        self.favourite = (self.favourite.filter(|&(core, _)| self.is_better(core, here)))
            .or_else(|| Some((self.better_core(here)?, now)));
        let (_, since) = self.favourite?;
        (now >= since + self.patience(now)).then_some(CoreId(self.leader))
    }

    /// Whether it has been on its core for long enough to be sent away.
    pub(super) fn is_settled(&self, now: Instant) -> bool {
        self.moved.is_none_or(|moved| now >= moved + self.patience(now))
    }

    /// Whether a move from `here` to `core` would add few hops, if any.
    pub(super) fn is_as_good(&self, core: CoreId, here: CoreId) -> bool {
        self.count(core) > 0 && !self.is_better(here, core)
    }

    pub(super) fn on_move(&mut self, now: Instant) {
        self.patience = (2 * self.patience(now)).clamp(REVIEW_INTERVAL, MAX_PATIENCE);
        (self.moved, self.favourite) = (Some(now), None);
    }

    fn patience(&self, now: Instant) -> Duration {
        let stay = self.moved.map_or(Duration::ZERO, |moved| now.saturating_duration_since(moved));
        self.patience / (1 << (stay.as_secs() / PATIENCE_HALF_LIFE.as_secs()).min(31))
    }

    fn better_core(&self, here: CoreId) -> Option<CoreId> {
        Some(CoreId(self.leader)).filter(|&leader| self.is_better(leader, here))
    }

    fn is_better(&self, core: CoreId, here: CoreId) -> bool {
        let (theirs, ours) = (self.count(core), self.count(here));
        theirs > 2 * ours && (theirs - ours).pow(2) >= DEVIATIONS.pow(2) * (theirs + ours)
    }

    fn count(&self, core: CoreId) -> u32 {
        self.tallies.get(core.0).map_or(0, |tally| tally.count.into())
    }
}
