//! Counts a core's time against a client's `request_percentage`, on every core that its request reaches.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use super::Shard;
use crate::quota::Bucket;

/// Who pays for what this core is doing, and since when.
#[derive(Default)]
pub(super) struct Payer(RefCell<Option<(Arc<Bucket>, Instant)>>);

impl Payer {
    pub fn bucket(&self) -> Option<Arc<Bucket>> {
        self.0.borrow().as_ref().map(|(bucket, _)| bucket.clone())
    }
}

impl Shard {
    /// `payer` pays for `work`, and for the messages that it sends. Whoever was paying does not.
    pub fn at_cost_of<T>(&self, payer: Option<Arc<Bucket>>, work: impl FnOnce() -> T) -> T {
        let before = self.change_payer(payer);
        let output = work();
        self.change_payer(before);
        output
    }

    fn change_payer(&self, next: Option<Arc<Bucket>>) -> Option<Arc<Bucket>> {
        let (before, since) = self.payer.0.replace(next.map(|bucket| (bucket, self.runtime.now())))?;
        let now = self.runtime.now();
        before.spend((now - since).as_secs_f64(), now);
        Some(before)
    }
}
