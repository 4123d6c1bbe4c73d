//! What one request costs against its sender's quotas, and how long the sender must then wait.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::api::{AnyResponse, ClientContext};
use crate::quota::{self, Bucket, Quota};
use crate::wire::{ApiKey, RequestHeader, SIZE_PREFIX, Str};

/// Requests have one only while somebody has a quota.
pub struct QuotaCharge {
    client: Rc<ClientContext>,
    api_key: ApiKey,
    client_id: Str,
    time: Option<Arc<Bucket>>,
    /// Known from the start, so that the requests behind this one need not be let in.
    pub delay_for_bytes: Duration,
}

impl QuotaCharge {
    /// For a request of `bytes`, whose decoding `began` then.
    pub fn new(client: &Rc<ClientContext>, header: &RequestHeader, bytes: usize, began: Instant) -> Self {
        let (client_id, now) = (header.client_id.clone().unwrap_or_default(), client.shard.runtime.now());
        let time = client.bucket(Quota::RequestTime, &client_id).filter(|_| !client.is_peer.get());
        if let Some(bucket) = &time {
            bucket.spend((now - began).as_secs_f64(), now);
        }
        let produced =
            client.bucket(Quota::ProducedBytes, &client_id).filter(|_| header.api_key == ApiKey::Produce);
        let delay_for_bytes =
            produced.map_or(Duration::ZERO, |it| it.spend((SIZE_PREFIX + bytes) as f64, now));
        Self { client: client.clone(), api_key: header.api_key, client_id, time, delay_for_bytes }
    }

    /// Does `work`, and counts its time if there is a bill.
    pub fn measure<T>(charge: Option<&Self>, work: impl FnOnce() -> T) -> T {
        match charge {
            Some(Self { client, time: Some(bucket), .. }) => {
                client.shard.at_cost_of(Some(bucket.clone()), work)
            }
            _ => work(),
        }
    }

    /// The longest of the delays, which the reply is made to carry. Its handler may have put one there.
    pub fn throttle(&self, reply: Option<&mut Box<dyn AnyResponse>>, now: Instant) -> Duration {
        let Self { client, client_id, .. } = self;
        let carried = reply.and_then(|reply| reply.throttle_time_ms());
        let by_handler = Duration::from_millis(carried.as_deref().map_or(0, |&ms| ms.max(0) as u64));
        let own = match self.api_key {
            ApiKey::Produce => (self.delay_for_bytes, Quota::ProducedBytes),
            ApiKey::Fetch => (by_handler, Quota::FetchedBytes),
            _ => (by_handler, Quota::Mutations),
        };
        // A node shows that it is one in its first request, after that has been given a bucket.
        let time = self.time.as_ref().filter(|_| !client.is_peer.get());
        let for_time = time.map_or(Duration::ZERO, |bucket| bucket.delay(now));
        let (delay, quota) = if for_time > own.0 { (for_time, Quota::RequestTime) } else { own };
        if !delay.is_zero() {
            let principal = client.principal.borrow();
            client.shard.metrics.record_throttle(quota.name(), principal.name(), client_id, delay);
            tracing::debug!(peer = %client.peer, ?principal, ?client_id, "{} costs {delay:?}", quota.name());
            if let Some(carried) = carried {
                *carried = quota::throttle_time_ms(delay);
            }
        }
        delay
    }
}
