//! A token bucket in one atomic number, which any core may spend from. Kafka's counterpart is `TokenBucket`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The longest throttle time that a response can carry.
const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);

#[derive(Debug, Clone, Copy)]
pub struct BucketConfig {
    /// Units a second.
    pub rate: f64,
    /// How much unused time may be saved up. A new bucket has all of it.
    pub credit: Duration,
    /// Even a client in debt is offered this long's worth of the rate at once.
    pub portion: Duration,
    /// What is owed beyond this is forgiven.
    pub max_debt: Duration,
    pub max_delay: Duration,
}

impl BucketConfig {
    pub fn new(rate: f64, credit: Duration, portion: Duration) -> Self {
        Self { rate, credit, portion, max_debt: LONGEST, max_delay: LONGEST }
    }
}

/// Counts in time: an amount costs the time that it takes at the rate. A client may go into debt, and then waits.
///
/// It has its cache lines to itself, so that only the cores of its own client's connections contend for them.
#[derive(Debug)]
#[repr(align(128))]
pub struct Bucket {
    config: BucketConfig,
    origin: Instant,
    /// When all of the credit will be back, in nanoseconds since `origin`.
    full_at: AtomicU64,
}

impl Bucket {
    pub fn new(config: BucketConfig, now: Instant) -> Self {
        Self { config, origin: now, full_at: AtomicU64::new(0) }
    }

    /// Returns the delay that follows.
    pub fn spend(&self, amount: f64, now: Instant) -> Duration {
        let clock = self.clock(now);
        let cost = self.cost(amount);
        let latest = clock.saturating_add(nanos(self.config.credit + self.config.max_debt));
        self.full_at.update(Relaxed, Relaxed, |full_at| full_at.max(clock).saturating_add(cost).min(latest));
        self.delay(now)
    }

    /// Spends only if that leaves no debt.
    pub fn try_spend(&self, amount: f64, now: Instant) -> bool {
        let clock = self.clock(now);
        let cost = self.cost(amount);
        let latest = clock.saturating_add(nanos(self.config.credit));
        let spent = |full_at: u64| Some(full_at.max(clock).saturating_add(cost)).filter(|&at| at <= latest);
        self.full_at.try_update(Relaxed, Relaxed, spent).is_ok()
    }

    /// How long the client has to wait before it uses more.
    pub fn delay(&self, now: Instant) -> Duration {
        self.used(now).saturating_sub(self.config.credit).min(self.config.max_delay)
    }

    /// How much to hand over at once: what is left, but one portion at least.
    pub fn offer(&self, now: Instant) -> f64 {
        let left = self.config.credit.saturating_sub(self.used(now));
        left.max(self.config.portion).as_secs_f64() * self.config.rate
    }

    /// How long until the bucket is full again.
    pub(super) fn used(&self, now: Instant) -> Duration {
        Duration::from_nanos(self.full_at.load(Relaxed).saturating_sub(self.clock(now)))
    }

    /// The cast saturates, so no rate is too small.
    fn cost(&self, amount: f64) -> u64 {
        (amount * 1e9 / self.config.rate) as u64
    }

    fn clock(&self, now: Instant) -> u64 {
        nanos(now.saturating_duration_since(self.origin))
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
