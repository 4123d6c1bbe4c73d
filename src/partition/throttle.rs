//! Limits the bytes that a whole broker spends on replicas which are catching up. Kafka's counterpart is
//! `ReplicationQuotaManager` (KIP-73).

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How much unused time a throttle remembers, so that the pauses between transfers do not lower its rate.
const CREDIT: Duration = Duration::from_millis(100);
const NO_LIMIT: u64 = 0;

/// A broker's throttles, which all its cores share.
pub struct Throttles {
    pub leader: Throttle,
    pub follower: Throttle,
    pub moves: Throttle,
}

impl Throttles {
    pub fn new(now: Instant) -> Self {
        Self { leader: Throttle::new(now), follower: Throttle::new(now), moves: Throttle::new(now) }
    }
}

/// A rate limit. Each transfer costs time in proportion to its size. A transfer of any size may start once
/// the time for the earlier ones has passed.
pub struct Throttle {
    origin: Instant,
    bytes_per_second: AtomicU64,
    /// When the time for the earlier transfers runs out, in microseconds since `origin`.
    paid_at: AtomicU64,
}

impl Throttle {
    fn new(origin: Instant) -> Self {
        Self { origin, bytes_per_second: NO_LIMIT.into(), paid_at: 0.into() }
    }

    /// A new rate forgives what was owed at the old one.
    pub fn set_rate(&self, bytes_per_second: Option<u64>) {
        let rate = bytes_per_second.unwrap_or(NO_LIMIT);
        if self.bytes_per_second.swap(rate, Relaxed) != rate {
            self.paid_at.store(0, Relaxed);
        }
    }

    pub fn rate(&self) -> Option<u64> {
        Some(self.bytes_per_second.load(Relaxed)).filter(|&rate| rate != NO_LIMIT)
    }

    /// How long the next transfer has to wait, if at all.
    pub fn delay(&self, now: Instant) -> Option<Duration> {
        let owed = self.paid_at.load(Relaxed).saturating_sub(self.micros(now));
        (owed > 0 && self.bytes_per_second.load(Relaxed) != NO_LIMIT).then(|| Duration::from_micros(owed))
    }

    pub fn spend(&self, bytes: usize, now: Instant) {
        let rate = self.bytes_per_second.load(Relaxed);
        if let Some(cost) = (bytes as u64).saturating_mul(1_000_000).checked_div(rate) {
            self.paid_at.fetch_max(self.micros(now).saturating_sub(CREDIT.as_micros() as u64), Relaxed);
            self.paid_at.fetch_add(cost, Relaxed);
        }
    }

    fn micros(&self, now: Instant) -> u64 {
        now.saturating_duration_since(self.origin).as_micros() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn transfers_are_paid_for_in_time_and_idle_time_is_not_saved_up() {
        let start = Instant::now();
        let throttle = Throttle::new(start);
        throttle.set_rate(Some(1000));
        throttle.spend(3000, start);
        assert_eq!(throttle.delay(start + SECOND), Some(2 * SECOND));
        assert_eq!(throttle.delay(start + 3 * SECOND), None);
        throttle.spend(1000, start + 60 * SECOND);
        assert_eq!(throttle.delay(start + 60 * SECOND), Some(SECOND - CREDIT));
    }

    #[test]
    fn only_a_different_rate_forgives_the_debt() {
        let now = Instant::now();
        let throttle = Throttle::new(now);
        throttle.spend(1 << 30, now);
        assert_eq!(throttle.delay(now), None);
        throttle.set_rate(Some(1));
        throttle.spend(60, now);
        throttle.set_rate(Some(1));
        assert_eq!(throttle.delay(now), Some(60 * SECOND));
        throttle.set_rate(Some(2));
        assert_eq!(throttle.delay(now), None);
    }
}
