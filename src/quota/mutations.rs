//! How many partitions one request may create or delete, by its sender's `controller_mutation_rate` (KIP-599). Kafka's
//! counterpart is `ControllerMutationQuota`.

use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Bucket, throttle_time_ms};

/// The default allows anything. The controller spends from a clone, and the handler reads the outcome.
#[derive(Debug, Clone, Default)]
pub struct MutationQuota(Option<Arc<Limited>>);

#[derive(Debug)]
struct Limited {
    bucket: Arc<Bucket>,
    /// Whether the client understands THROTTLING_QUOTA_EXCEEDED. An older one is served, and throttled afterwards.
    is_strict: bool,
    now: Instant,
    throttle_time_ms: AtomicI32,
}

impl MutationQuota {
    pub fn new(bucket: Arc<Bucket>, is_strict: bool, now: Instant) -> Self {
        Self(Some(Arc::new(Limited { bucket, is_strict, now, throttle_time_ms: AtomicI32::new(0) })))
    }

    /// Any number of partitions is allowed while nothing is owed, or a large topic could never be created.
    pub fn spend(&self, partitions: usize) -> bool {
        let Some(Limited { bucket, is_strict, now, throttle_time_ms: noted }) = self.0.as_deref() else {
            return true;
        };
        let is_refused = *is_strict && !bucket.delay(*now).is_zero();
        let delay = if is_refused { bucket.delay(*now) } else { bucket.spend(partitions as f64, *now) };
        if is_refused || !is_strict {
            noted.store(throttle_time_ms(delay), Relaxed);
        }
        !is_refused
    }

    pub fn throttle_time_ms(&self) -> i32 {
        self.0.as_ref().map_or(0, |limited| limited.throttle_time_ms.load(Relaxed))
    }
}
