//! The time that retention and expiry go by. A broker whose clock has jumped ahead must not delete what the others
//! keep.
//!
//! Leaders and followers tell each other the time with every fetch. Kafka has no counterpart, and trusts each
//! broker's clock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::metadata::BrokerId;
use crate::shard::core::Core;

/// A clock that is no further ahead than this is trusted, so that network delays have no effect.
const TOLERANCE_MS: i64 = 60_000;
/// A silent broker's last reading is extrapolated for this long.
const MAX_READING_AGE: Duration = Duration::from_secs(3600);

/// The time that each other broker last reported, and when by the monotonic clock.
#[derive(Default)]
struct BrokerClocks {
    readings: BTreeMap<BrokerId, (i64, Instant)>,
    was_ahead: bool,
}

impl BrokerClocks {
    /// This broker's time, unless half or more of all the clocks are well behind it. `None` if it knows no other.
    fn agreed(&self, own_ms: i64, now: Instant) -> Option<i64> {
        let others = || {
            let recent = self.readings.values().filter(|&&(_, at)| now - at < MAX_READING_AGE);
            recent.map(|&(then_ms, at)| then_ms.saturating_add((now - at).as_millis() as i64))
        };
        let median = others().count().checked_sub(1)?.div_ceil(2);
        let mut behind: Vec<_> = others().filter(|&ms| ms < own_ms.saturating_sub(TOLERANCE_MS)).collect();
        behind.sort_unstable();
        Some(behind.get(median).copied().unwrap_or(own_ms))
    }
}

pub struct ClusterClock {
    core: Rc<Core>,
    clocks: RefCell<BrokerClocks>,
}

impl ClusterClock {
    pub(super) fn new(core: &Rc<Core>) -> Rc<Self> {
        Rc::new(Self { core: core.clone(), clocks: RefCell::default() })
    }

    pub fn record_broker_time(&self, broker: BrokerId, unix_ms: i64) {
        if self.core.borrow_image().broker(broker).is_some() {
            self.clocks.borrow_mut().readings.insert(broker, (unix_ms, self.core.runtime.now()));
        }
    }

    /// The agreed time, or this broker's own if it has heard from no other. For leaders.
    pub fn unix_ms(&self) -> i64 {
        self.agreed_time_ms().unwrap_or_else(|| self.core.runtime.unix_ms())
    }

    /// The time for a replica whose partition `leader` leads. `None` for a follower that has heard from no other
    /// broker: nothing of it expires until it has.
    pub fn expiry_time_ms(&self, leader: BrokerId) -> Option<i64> {
        if leader == self.core.config.node_id { Some(self.unix_ms()) } else { self.agreed_time_ms() }
    }

    fn agreed_time_ms(&self) -> Option<i64> {
        let mut clocks = self.clocks.borrow_mut();
        let own_ms = self.core.runtime.unix_ms();
        let agreed_ms = clocks.agreed(own_ms, self.core.runtime.now())?;
        let seconds = own_ms.saturating_sub(agreed_ms) / 1000;
        match (std::mem::replace(&mut clocks.was_ahead, seconds > 0), seconds > 0) {
            (false, true) => {
                warn!(seconds, "this clock is ahead of the other brokers'; expiry goes by theirs")
            }
            (true, false) => info!("this clock agrees with the other brokers' again"),
            _ => {}
        }
        Some(agreed_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_ahead_gives_way_unless_most_agree_with_it() {
        const HOUR: i64 = 3_600_000;
        let then = Instant::now();
        let own = 9 * HOUR;
        let table: [(&[i64], _); 7] = [
            (&[], None),
            (&[own - 5000], Some(own)),
            (&[own + HOUR], Some(own)),
            (&[HOUR], Some(HOUR + 1000)),
            (&[HOUR, own], Some(own)),
            (&[2 * HOUR, HOUR], Some(2 * HOUR + 1000)),
            (&[HOUR, own, HOUR], Some(HOUR + 1000)),
        ];
        for (others, agreed) in table {
            let clocks = BrokerClocks {
                readings: (0..).zip(others.iter().map(|&ms| (ms, then))).collect(),
                was_ahead: false,
            };
            assert_eq!(clocks.agreed(own, then + Duration::from_secs(1)), agreed, "{others:?}");
            assert_eq!(clocks.agreed(own, then + MAX_READING_AGE), None);
        }
    }
}
