//! Charges one request to its client's quotas, and works out the throttle time (KIP-124, KIP-219). The
//! counterpart of the throttling in Kafka's `RequestHandlerHelper`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::api::{AnyResponse, ClientContext};
use crate::quota::{self, Bucket, Quota};
use crate::wire::{ApiKey, RequestHeader, SIZE_PREFIX, Str};

/// A request has a charge only while some quota is configured.
pub struct QuotaCharge {
    client: Rc<ClientContext>,
    api_key: ApiKey,
    client_id: Str,
    /// The client's request-time quota, if it has one.
    time: Option<Arc<Bucket>>,
    /// The throttle for produced bytes. It is known before the request runs, so the requests behind this one
    /// can be held back at once.
    pub delay_for_bytes: Duration,
}

impl QuotaCharge {
    /// For a request of `bytes`, whose decoding started at `began`.
    pub fn new(client: &Rc<ClientContext>, header: &RequestHeader, bytes: usize, began: Instant) -> Self {
        let client_id = header.client_id.clone().unwrap_or_default();
        let now = client.shard.core.runtime.now();
        let time = client.bucket(Quota::RequestTime, &client_id).filter(|_| !client.is_peer.get());
        if let Some(bucket) = &time {
            bucket.spend((now - began).as_secs_f64(), now);
        }
        let produced =
            client.bucket(Quota::ProducedBytes, &client_id).filter(|_| header.api_key == ApiKey::Produce);
        let delay_for_bytes =
            produced.map_or(Duration::ZERO, |bucket| bucket.spend((SIZE_PREFIX + bytes) as f64, now));
        Self { client: client.clone(), api_key: header.api_key, client_id, time, delay_for_bytes }
    }

    /// Does `work`, and charges its time to the request-time quota, if there is one.
    pub fn measure<T>(charge: Option<&Self>, work: impl FnOnce() -> T) -> T {
        match charge {
            Some(Self { client, time: Some(bucket), .. }) => {
                client.shard.core.request_time.charge(Some(bucket.clone()), work)
            }
            _ => work(),
        }
    }

    /// Returns the longest delay of any quota, and puts it in the reply's `throttle_time_ms`. The handler may
    /// already have put its own delay there.
    pub fn throttle(&self, reply: Option<&mut Box<dyn AnyResponse>>, now: Instant) -> Duration {
        let Self { client, client_id, .. } = self;
        let carried = reply.and_then(|reply| reply.throttle_time_ms());
        let by_handler = Duration::from_millis(carried.as_deref().map_or(0, |&ms| ms.max(0) as u64));
        let own = match self.api_key {
            ApiKey::Produce => (self.delay_for_bytes, Quota::ProducedBytes),
            ApiKey::Fetch => (by_handler, Quota::FetchedBytes),
            _ => (by_handler, Quota::Mutations),
        };
        // A node is recognized only during its first request, which by then has been given a bucket.
        let time = self.time.as_ref().filter(|_| !client.is_peer.get());
        let for_time = time.map_or(Duration::ZERO, |bucket| bucket.delay(now));
        let (delay, quota) = if for_time > own.0 { (for_time, Quota::RequestTime) } else { own };
        if !delay.is_zero() {
            let principal = client.principal.borrow();
            client.shard.core.metrics.record_throttle(quota.name(), principal.name(), client_id, delay);
            tracing::debug!(peer = %client.peer, ?principal, ?client_id, "{} costs {delay:?}", quota.name());
            if let Some(carried) = carried {
                *carried = quota::throttle_time_ms(delay);
            }
        }
        delay
    }
}
