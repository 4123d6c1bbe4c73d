//! Where the cores of a broker find the same bucket for the same client.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::{Bucket, BucketConfig};

/// How many buckets outlive their connections at a sweep, and how many are made from one sweep to the next.
pub(super) const REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Buckets(Mutex<BucketTable>);

#[derive(Default)]
struct BucketTable {
    /// By a digest of the names, which takes the same memory however long a client makes them.
    buckets: BTreeMap<u128, Arc<Bucket>>,
    made_since_sweep: usize,
}

impl Buckets {
    pub(super) fn find(&self, key: impl Hash, config: BucketConfig, now: Instant) -> Arc<Bucket> {
        let mut hasher = SipHasher13::new();
        key.hash(&mut hasher);
        let mut table = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if table.made_since_sweep >= REMEMBERED {
            table.sweep(now);
        }
        let BucketTable { buckets, made_since_sweep } = &mut *table;
        let make = || {
            *made_since_sweep += 1;
            Arc::new(Bucket::new(config, now))
        };
        buckets.entry(hasher.finish128().as_u128()).or_insert_with(make).clone()
    }

    #[cfg(test)]
    pub(super) fn count(&self) -> usize {
        self.0.lock().unwrap().buckets.len()
    }
}

impl BucketTable {
    /// Of the buckets that no connection holds, keeps those that have been used most.
    fn sweep(&mut self, now: Instant) {
        let unheld = self.buckets.extract_if(.., |_, bucket| Arc::strong_count(bucket) == 1);
        let mut used: Vec<_> = unheld.filter(|(_, bucket)| !bucket.used(now).is_zero()).collect();
        used.sort_unstable_by_key(|(_, bucket)| Reverse(bucket.used(now)));
        self.buckets.extend(used.into_iter().take(REMEMBERED));
        self.made_since_sweep = 0;
    }
}
