//! Quotas: which one a client has, and the token buckets that count what it uses. docs/quotas.md has the rules. Kafka's
//! counterpart is `ClientQuotaManager` (KIP-13, KIP-55, KIP-124).

mod bucket;
mod buckets;
pub mod entities;
mod mutations;
mod precedence;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::bucket::{Bucket, BucketConfig};
pub use self::buckets::Buckets;
pub use self::mutations::MutationQuota;

use self::precedence::MatchedQuota;
use crate::config::QuotaWindows;
use crate::metadata::{ClientQuotas, EntityName};
use crate::wire::Str;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Quota {
    ProducedBytes,
    FetchedBytes,
    /// Spent in seconds of a core, and set in percent of one.
    RequestTime,
    /// Partitions that are made or deleted.
    Mutations,
    Connections,
}

impl Quota {
    pub const OF_CLIENTS: [Self; 4] =
        [Self::ProducedBytes, Self::FetchedBytes, Self::RequestTime, Self::Mutations];

    pub fn name(self) -> &'static str {
        match self {
            Self::ProducedBytes => "producer_byte_rate",
            Self::FetchedBytes => "consumer_byte_rate",
            Self::RequestTime => "request_percentage",
            Self::Mutations => "controller_mutation_rate",
            Self::Connections => "connection_creation_rate",
        }
    }

    /// How a bucket behaves when this quota is set to `value`. A first burst is throttled as in Kafka.
    pub fn bucket_config(self, value: f64, windows: &QuotaWindows) -> BucketConfig {
        let QuotaWindows { clients, controller } = *windows;
        let plain = BucketConfig::new(value, clients.size * (clients.count - 1).max(1), clients.size);
        match self {
            Self::ProducedBytes | Self::FetchedBytes | Self::Connections => plain,
            // One slow request, say during a stall of the machine, must not cost minutes.
            Self::RequestTime => BucketConfig {
                rate: value / 100.0,
                max_debt: clients.size * clients.count,
                max_delay: clients.size,
                ..plain
            },
            Self::Mutations => BucketConfig::new(value, controller.size * controller.count, controller.size),
        }
    }
}

/// A delay as responses carry it. Rounding up keeps a client from coming back too soon.
pub fn throttle_time_ms(delay: Duration) -> i32 {
    delay.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX)
}

/// One core's copy of the quotas, and its handle on the buckets that all cores share.
pub struct Quotas {
    windows: QuotaWindows,
    rules: RefCell<ClientQuotas>,
    buckets: RefCell<Arc<Buckets>>,
    /// Counts the changes, so that a [`ClientBuckets`] can tell that it is out of date.
    version: Cell<u64>,
    is_enforced: Cell<bool>,
}

/// The buckets that a connection has found, so that it need not look again.
#[derive(Default)]
pub struct ClientBuckets {
    version: u64,
    user: Str,
    client_id: Str,
    buckets: [Option<Arc<Bucket>>; Quota::OF_CLIENTS.len()],
}

impl Quotas {
    pub fn new(windows: QuotaWindows) -> Self {
        Self {
            windows,
            rules: RefCell::default(),
            buckets: RefCell::default(),
            version: Cell::new(0),
            is_enforced: Cell::new(false),
        }
    }

    /// Whether any user or client id has a quota.
    pub fn is_enforced(&self) -> bool {
        self.is_enforced.get()
    }

    pub fn buckets(&self) -> Arc<Buckets> {
        self.buckets.borrow().clone()
    }

    /// Every core of a broker is given the same `buckets`.
    pub fn install(&self, rules: &ClientQuotas, buckets: Arc<Buckets>) {
        self.buckets.replace(buckets);
        if *self.rules.borrow() != *rules {
            self.rules.replace(rules.clone());
            self.version.update(|version| version + 1);
            self.is_enforced
                .set(rules.iter().next().is_some_and(|(first, _)| first.ip == EntityName::Absent));
        }
    }

    /// This takes a lock only when the quotas or the names differ from those that `cached` last saw.
    pub fn of_client(
        &self,
        cached: &mut ClientBuckets,
        quota: Quota,
        (user, client_id): (&str, &Str),
        now: Instant,
    ) -> Option<Arc<Bucket>> {
        debug_assert!(Quota::OF_CLIENTS.contains(&quota), "{quota:?} belongs to an address");
        if cached.version != self.version.get() || cached.user != user || cached.client_id != *client_id {
            let user = Str::new(user);
            let rules = self.rules.borrow();
            let find = |quota| {
                Some(self.bucket(quota, precedence::of_client(&rules, quota, &user, client_id)?, now))
            };
            let buckets = Quota::OF_CLIENTS.map(find);
            *cached =
                ClientBuckets { version: self.version.get(), user, client_id: client_id.clone(), buckets };
        }
        cached.buckets.get(quota as usize)?.clone()
    }

    /// The bucket for the connections that an address opens.
    pub fn of_address(&self, address: IpAddr, now: Instant) -> Option<Arc<Bucket>> {
        let rule = precedence::of_address(&self.rules.borrow(), address)?;
        Some(self.bucket(Quota::Connections, rule, now))
    }

    /// The value is part of the key, so changing a quota starts a new bucket, with no debt.
    fn bucket(
        &self,
        quota: Quota,
        MatchedQuota { value, bucket_key }: MatchedQuota,
        now: Instant,
    ) -> Arc<Bucket> {
        self.buckets.borrow().find(
            (quota, value.to_bits(), bucket_key),
            quota.bucket_config(value, &self.windows),
            now,
        )
    }
}
