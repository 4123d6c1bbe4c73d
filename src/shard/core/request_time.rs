//! Charges a core's time to a client's `request_percentage` quota (KIP-124), on every core that its request
//! reaches.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use crate::quota::Bucket;
use crate::runtime::{Runtime, Work, thread_cpu_time};

pub struct RequestTime {
    runtime: Rc<dyn Runtime>,
    /// The quota that is being charged for what this core is doing, and since when.
    charged: RefCell<Option<(Arc<Bucket>, Instant)>>,
}

impl RequestTime {
    pub(super) fn new(runtime: Rc<dyn Runtime>) -> Self {
        Self { runtime, charged: RefCell::default() }
    }

    /// The quota that is being charged now.
    pub fn quota(&self) -> Option<Arc<Bucket>> {
        self.charged.borrow().as_ref().map(|(quota, _)| quota.clone())
    }

    /// Charges `quota` for `work`, and for handling the messages that `work` sends. Any other is not charged
    /// meanwhile.
    pub fn charge<T>(&self, quota: Option<Arc<Bucket>>, work: impl FnOnce() -> T) -> T {
        let before = self.switch_to(quota);
        let output = work();
        self.switch_to(before);
        output
    }

    /// Runs `job` on a helper thread, whose CPU time counts against the quota that is being charged now.
    pub async fn offload<T: Send + 'static>(
        &self,
        work: Work,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let quota = self.quota();
        let timed = move || {
            let before = thread_cpu_time();
            (job(), thread_cpu_time() - before)
        };
        let (output, took) = self.runtime.offload(work, timed).await;
        if let Some(quota) = quota {
            quota.spend(took.as_secs_f64(), self.runtime.now());
        }
        output
    }

    fn switch_to(&self, next: Option<Arc<Bucket>>) -> Option<Arc<Bucket>> {
        let (before, since) = self.charged.replace(next.map(|quota| (quota, self.runtime.now())))?;
        let now = self.runtime.now();
        before.spend((now - since).as_secs_f64(), now);
        Some(before)
    }
}
