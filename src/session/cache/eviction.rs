//! Which session is evicted when the cache is full, and how much of the cache one client may use. Kafka's
//! counterpart is `FetchSessionCache.tryEvict`, which has no limit for each client.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::{CachedSession, FetchSessionCache, SessionKey};
use crate::security::Principal;

/// A session is stale when unused for this long, and new until it is this old.
const EVICTION_AGE: Duration = Duration::from_secs(120);
/// Bounds the memory of one core's cached sessions. Past it, clients fall back to full fetches.
const MAX_CACHED_PARTITIONS: usize = 1 << 20;
const MAX_CLIENT_PARTITIONS: usize = MAX_CACHED_PARTITIONS / 4;

/// What counts as one client.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionOwner {
    pub principal: Principal,
    pub address: IpAddr,
}

/// What each client has in the cache. Followers' sessions are not counted.
#[derive(Default)]
pub(super) struct UsageByOwner(BTreeMap<SessionOwner, OwnerUsage>);

#[derive(Clone, Copy, Default)]
struct OwnerUsage {
    sessions: usize,
    partitions: usize,
}

impl UsageByOwner {
    pub fn add(&mut self, cached: &CachedSession, partitions: usize) {
        if !cached.is_follower {
            let usage = self.0.entry(cached.owner.clone()).or_default();
            usage.sessions += 1;
            usage.partitions += partitions;
        }
    }

    pub fn remove(&mut self, cached: &CachedSession, partitions: usize) {
        let Some(usage) = self.0.get_mut(&cached.owner).filter(|_| !cached.is_follower) else { return };
        usage.sessions -= 1;
        usage.partitions -= partitions;
        if usage.sessions == 0 {
            self.0.remove(&cached.owner);
        }
    }

    fn of_owner(&self, cached: &CachedSession) -> OwnerUsage {
        self.0.get(&cached.owner).filter(|_| !cached.is_follower).copied().unwrap_or_default()
    }
}

impl FetchSessionCache {
    /// Evicts one session at most, and says whether the newcomer then fits.
    pub(super) fn make_room(&mut self, newcomer: &CachedSession, now: Instant) -> bool {
        let slots = if newcomer.is_follower { self.broker_slots } else { self.slots };
        let victim = if !self.is_within_share(newcomer) {
            self.stalest(now, |cached| !cached.is_follower && cached.owner == newcomer.owner)
        } else if !self.fits(newcomer, self.slots) {
            let spares_followers = self.fits(newcomer, slots);
            self.stalest(now, |_| true).or_else(|| self.eviction_candidate(newcomer, spares_followers, now))
        } else {
            None
        };
        if let Some(key) = victim {
            self.evict(key);
        }
        self.is_within_share(newcomer) && self.fits(newcomer, slots)
    }

    /// Whether a session that has grown now has more than there is room for.
    pub(super) fn has_outgrown(&self, key: SessionKey) -> bool {
        let held = self.sessions.get(&key).map_or(0, |cached| self.usage.of_owner(cached).partitions);
        self.cached_partitions > MAX_CACHED_PARTITIONS || held > MAX_CLIENT_PARTITIONS
    }

    fn fits(&self, newcomer: &CachedSession, slots: usize) -> bool {
        self.cached < slots && self.cached_partitions + newcomer.len() <= MAX_CACHED_PARTITIONS
    }

    fn is_within_share(&self, newcomer: &CachedSession) -> bool {
        let OwnerUsage { sessions, partitions } = self.usage.of_owner(newcomer);
        newcomer.is_follower
            || (sessions < self.client_slots && partitions + newcomer.len() <= MAX_CLIENT_PARTITIONS)
    }

    fn cached(&self) -> impl Iterator<Item = (&SessionKey, &CachedSession)> {
        self.sessions
            .iter()
            .filter(|(key, cached)| matches!(key, SessionKey::Cached(_)) && !cached.is_borrowed())
    }

    fn stalest(&self, now: Instant, may_go: impl Fn(&CachedSession) -> bool) -> Option<SessionKey> {
        let stale =
            self.cached().filter(|(_, cached)| now - cached.last_used > EVICTION_AGE && may_go(cached));
        stale.min_by_key(|(_, cached)| cached.last_used).map(|(&key, _)| key)
    }

    /// Of the sessions that may be evicted, the smallest of the client that has the most sessions.
    fn eviction_candidate(
        &self,
        newcomer: &CachedSession,
        spares_followers: bool,
        now: Instant,
    ) -> Option<SessionKey> {
        let yielding = self.cached().filter(|(_, cached)| self.may_evict(cached, newcomer, now));
        let yielding = yielding.filter(|(_, cached)| !(cached.is_follower && spares_followers));
        let rank = |cached: &CachedSession| (Reverse(self.usage.of_owner(cached).sessions), cached.len());
        yielding.min_by_key(|&(_, cached)| rank(cached)).map(|(&key, _)| key)
    }

    /// Whether `newcomer` may evict `cached`, which is in use. A consumer never evicts the session of another
    /// client that has no more sessions than it has.
    fn may_evict(&self, cached: &CachedSession, newcomer: &CachedSession, now: Instant) -> bool {
        let is_outgrown = now - cached.created > EVICTION_AGE && cached.len() < newcomer.len();
        let their_sessions = self.usage.of_owner(cached).sessions;
        let our_sessions = self.usage.of_owner(newcomer).sessions;
        match (cached.is_follower, newcomer.is_follower) {
            (true, false) => false,
            (false, true) => true,
            (true, true) => is_outgrown,
            (false, false) => {
                their_sessions > our_sessions + 1
                    || (is_outgrown && (their_sessions > our_sessions || cached.owner == newcomer.owner))
            }
        }
    }
}
