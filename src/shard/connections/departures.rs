//! Which connections may leave one core: those that follow their partitions, as far as the other core has room, and a
//! few at a time when this one is busy.
//!
//! A load is the share of its recent time that a core was busy. It shows a move only after a while, so each period
//! has a limit on moves.

use std::time::{Duration, Instant};

use super::affinity::{CoreAffinity, REVIEW_INTERVAL};
use crate::runtime::{CoreId, CoreLoad};

const PERIOD: Duration = REVIEW_INTERVAL.saturating_mul(2);
/// No connection follows its partitions to a core that it would take past this load,
const BUSY: f32 = 0.75;
/// unless that core is within this of the connection's own. Between equally busy cores a move only saves work.
const AS_BUSY: f32 = 0.1;
/// A core that stays above `BUSY` for this long sends connections to cores that suit them as well, and whose load is
/// lower by `MUCH_IDLER`.
const BUSY_FOR: Duration = PERIOD;
const MUCH_IDLER: f32 = 0.25;
/// A core that stays saturated for this long sends any connection to one that is under `UNDERUSED`.
/// It is long enough for partitions to be moved first, which adds no hop.
const SATURATED_FOR: Duration = Duration::from_millis(500);
const UNDERUSED: f32 = 0.5;
/// One in this many of a busy core's active connections leaves in a period.
const SHED_ONE_IN: usize = 16;

/// Each core's load, or `None` for one that is stuck.
type Loads<'a> = &'a dyn Fn(CoreId) -> Option<f32>;

pub struct Departures {
    here: CoreId,
    cores: usize,
    period_start: Instant,
    /// How many connections had traffic in the last period, and how many have had in this one.
    active_before: usize,
    active: usize,
    /// How many have left in this period.
    departed: usize,
    busy_since: Option<Instant>,
    saturated_since: Option<Instant>,
}

impl Departures {
    pub fn new(here: CoreId, cores: usize, now: Instant) -> Self {
        Self {
            here,
            cores,
            period_start: now,
            active_before: 0,
            active: 0,
            departed: 0,
            busy_since: None,
            saturated_since: None,
        }
    }

    /// The core that a connection is to move to now, if any.
    pub fn review(&mut self, affinity: &mut CoreAffinity, loads: Loads<'_>, now: Instant) -> Option<CoreId> {
        let load = loads(self.here).unwrap_or(0.0);
        if now >= self.period_start + PERIOD {
            self.begin_period(load, now);
        }
        self.active += usize::from(!affinity.was_reviewed_since(self.period_start));
        let target = (affinity.review(self.here, now))
            .filter(|&favourite| self.has_room(favourite, load, loads))
            .or_else(|| self.relief(affinity, load, loads, now))?;
        debug_assert_ne!(target, self.here, "a move is to another core");
        self.departed += 1;
        affinity.on_move(now);
        Some(target)
    }

    fn begin_period(&mut self, load: f32, now: Instant) {
        let follows_on = now < self.period_start + 2 * PERIOD;
        self.active_before = if follows_on { self.active } else { 0 };
        for (since, limit) in [(&mut self.busy_since, BUSY), (&mut self.saturated_since, CoreLoad::SATURATED)]
        {
            *since = (load > limit).then(|| since.filter(|_| follows_on).unwrap_or(now));
        }
        (self.period_start, self.active, self.departed) = (now, 0, 0);
    }

    fn active_connections(&self) -> usize {
        self.active.max(self.active_before).max(1)
    }

    fn has_room(&self, target: CoreId, load: f32, loads: Loads<'_>) -> bool {
        let Some(theirs) = loads(target) else { return false };
        // About half of a core's work is its connections', and the rest its partitions' or saved by the move.
        let cost_of_one = |load: f32| load / 2.0 / self.active_connections() as f32;
        if self.departed == 0 {
            return theirs + cost_of_one(load) <= BUSY || theirs <= load + AS_BUSY;
        }
        // Every other core may be sending the same share of its connections there.
        let others: f32 = self.cores_but(target).filter_map(loads).sum();
        theirs + (self.departed + 1) as f32 * cost_of_one(others) <= BUSY
    }

    /// Where this core sends a connection in order to have less to do. A lone one would only take the load along.
    fn relief(&self, affinity: &CoreAffinity, load: f32, loads: Loads<'_>, now: Instant) -> Option<CoreId> {
        let has_lasted = |since: Option<Instant>, time| since.is_some_and(|since| now >= since + time);
        let active = self.active_connections();
        let may_leave =
            active > 1 && self.departed < active.div_ceil(SHED_ONE_IN) && affinity.is_settled(now);
        if !may_leave || !has_lasted(self.busy_since, BUSY_FOR) {
            return None;
        }
        let is_saturated = has_lasted(self.saturated_since, SATURATED_FOR);
        let others = self.cores_but(self.here).filter_map(|core| Some((core, loads(core)?)));
        let suitable = others.filter(|&(core, theirs)| {
            (is_saturated && theirs < UNDERUSED)
                || (theirs < load - MUCH_IDLER && affinity.is_as_good(core, self.here))
        });
        suitable.min_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(core, _)| core)
    }

    fn cores_but(&self, excepted: CoreId) -> impl Iterator<Item = CoreId> + use<> {
        (0..self.cores).map(CoreId).filter(move |&core| core != excepted)
    }
}
