//! One core's fetch sessions, with their ids and epochs. Kafka's counterparts are `FetchSessionCache` and
//! `FetchManager` (KIP-227).

mod eviction;
mod lending;

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

pub use self::eviction::SessionOwner;
pub use self::lending::{Lending, MovingSession, SessionNews};

use self::eviction::UsageByOwner;
use self::lending::Location;
use super::{FetchSession, FetchType};
use crate::metadata::PartitionId;
use crate::runtime::CoreId;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::FetchRequest;

const INVALID_SESSION_ID: i32 = 0;
const INITIAL_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
/// How long reported records are trusted to stay in the page cache.
const FRESHNESS: Duration = Duration::from_secs(2);
/// What one cached session may spend on partitions that do not exist.
const MAX_WASTED_BYTES: usize = 64 << 10;

/// Names a session on its core.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SessionKey {
    /// A session that its client knows by this id.
    Cached(i32),
    /// The session that a connection keeps for its sessionless fetches. The client never sees it.
    Private(u64),
}

/// A session id names the core that opened it, so that a client which fetches from another still finds it.
pub fn home_core(session_id: i32, cores: usize) -> Option<CoreId> {
    usize::try_from(session_id).ok().filter(|&id| id != 0).map(|id| CoreId(id % cores))
}

/// A fetch that has begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FetchContext {
    pub key: SessionKey,
    pub fetch_type: FetchType,
    /// The session id for the response.
    pub session_id: i32,
    /// Distinguishes this fetch from a later one that takes the session over.
    pub serial: u64,
}

pub struct FetchSessionCache {
    core: CoreId,
    cores: usize,
    slots: usize,
    broker_slots: usize,
    client_slots: usize,
    usage: UsageByOwner,
    sessions: FxHashMap<SessionKey, CachedSession>,
    ended: Vec<(SessionKey, Vec<PartitionId>)>,
    news: Vec<(CoreId, i32, SessionNews)>,
    last_serial: u64,
    cached: usize,
    cached_partitions: usize,
    evictions: usize,
}

struct CachedSession {
    session: FetchSession,
    location: Location,
    next_epoch: i32,
    fetch_serial: u64,
    uses_topic_ids: bool,
    is_follower: bool,
    owner: SessionOwner,
    created: Instant,
    last_used: Instant,
}

impl CachedSession {
    fn new(request: &FetchRequest, version: i16, owner: SessionOwner, generation: u64, now: Instant) -> Self {
        Self {
            session: FetchSession::new(generation),
            location: Location::Home,
            next_epoch: 1,
            fetch_serial: 0,
            uses_topic_ids: version >= FIRST_VERSION_WITH_TOPIC_IDS,
            is_follower: request.follower().is_some(),
            owner,
            created: now,
            last_used: now,
        }
    }

    /// How many partitions it has, wherever it is.
    fn len(&self) -> usize {
        match self.location {
            Location::Lent { partitions, .. } => partitions,
            Location::Home | Location::Borrowed { .. } => self.session.len(),
        }
    }

    /// Such a session counts against its home's limits, and only its home evicts it.
    fn is_borrowed(&self) -> bool {
        matches!(self.location, Location::Borrowed { .. })
    }
}

impl FetchSessionCache {
    /// The broker's slots, and a client's, are shared out evenly over the cores. Followers cannot choose
    /// their core, so they may take more than its share.
    pub fn new(core: CoreId, cores: usize, broker_slots: usize, client_slots: usize) -> Self {
        Self {
            core,
            cores,
            slots: broker_slots.div_ceil(cores),
            broker_slots,
            client_slots: client_slots.div_ceil(cores),
            usage: UsageByOwner::default(),
            sessions: FxHashMap::default(),
            ended: Vec::new(),
            news: Vec::new(),
            last_serial: 0,
            cached: 0,
            cached_partitions: 0,
            evictions: 0,
        }
    }

    /// How many cached sessions have their home here, and how many partitions they hold.
    pub fn size(&self) -> (usize, usize) {
        (self.cached, self.cached_partitions)
    }

    /// How many sessions were evicted since the last call.
    pub fn take_evictions(&mut self) -> usize {
        std::mem::take(&mut self.evictions)
    }

    pub fn get(&mut self, key: SessionKey) -> Option<&mut FetchSession> {
        self.sessions.get_mut(&key).map(|cached| &mut cached.session)
    }

    /// The fetch's session, unless it has ended or a later fetch has taken it over.
    pub fn resume(&mut self, fetch: &FetchContext) -> Option<&mut FetchSession> {
        self.sessions
            .get_mut(&fetch.key)
            .filter(|cached| cached.fetch_serial == fetch.serial)
            .map(|cached| &mut cached.session)
    }

    /// Whether a request starts afresh, and so closes the session that it names.
    pub fn is_full_fetch(request: &FetchRequest) -> bool {
        matches!(request.session_epoch, INITIAL_EPOCH | FINAL_EPOCH)
    }

    /// Begins a full fetch: in a new session if the client wants one and there is room, else in the
    /// connection's own.
    pub fn open(
        &mut self,
        request: &FetchRequest,
        version: i16,
        connection: u64,
        owner: SessionOwner,
        now: Instant,
        random: impl FnMut() -> u64,
    ) -> FetchContext {
        let private = SessionKey::Private(connection);
        if request.session_epoch == INITIAL_EPOCH {
            let mut cached = CachedSession::new(request, version, owner.clone(), self.last_serial, now);
            cached.session.update(request, FetchType::Full);
            if cached.session.len() > 0 && self.make_room(&cached, now) {
                let id = self.unused_id(random);
                self.close(private);
                debug_assert_eq!(
                    home_core(id, self.cores),
                    Some(self.core),
                    "the session id names another core"
                );
                self.cached += 1;
                self.cached_partitions += cached.session.len();
                self.usage.add(&cached, cached.session.len());
                self.sessions.insert(SessionKey::Cached(id), cached);
                return self.begin(SessionKey::Cached(id), FetchType::Full, now);
            }
        }
        let cached = self
            .sessions
            .entry(private)
            .or_insert_with(|| CachedSession::new(request, version, owner, self.last_serial, now));
        cached.session.update(request, FetchType::Full);
        self.begin(private, FetchType::Full, now)
    }

    /// Begins an incremental fetch. `None` means that it left the session empty, which ends it.
    pub fn advance(
        &mut self,
        request: &FetchRequest,
        version: i16,
        now: Instant,
    ) -> Result<Option<FetchContext>, ErrorCode> {
        let key = SessionKey::Cached(request.session_id);
        let cached = (self.sessions.get_mut(&key))
            .filter(|cached| !matches!(cached.location, Location::Lent { .. }))
            .ok_or(ErrorCode::FetchSessionIdNotFound)?;
        if request.session_epoch != cached.next_epoch {
            return Err(ErrorCode::InvalidFetchSessionEpoch);
        }
        if cached.uses_topic_ids != (version >= FIRST_VERSION_WITH_TOPIC_IDS) {
            return Err(ErrorCode::FetchSessionTopicIdError);
        }
        cached.next_epoch = cached.next_epoch.checked_add(1).unwrap_or(1);
        debug_assert!(cached.next_epoch > INITIAL_EPOCH, "an incremental fetch needs a positive epoch");
        let before = cached.session.len();
        cached.session.update(request, FetchType::Incremental);
        let after = cached.session.len();
        if cached.is_borrowed() {
            self.report_use(request.session_id, after != before, now);
        } else if !self.recount(key, before, after) {
            return Err(ErrorCode::FetchSessionIdNotFound);
        }
        if after == 0 {
            self.close(key);
            return Ok(None);
        }
        Ok(Some(self.begin(key, FetchType::Incremental, now)))
    }

    /// Notes a session's new number of partitions on its home. Returns false if it was evicted for that.
    fn recount(&mut self, key: SessionKey, before: usize, after: usize) -> bool {
        if after != before
            && let Some(cached) = self.sessions.get(&key)
        {
            self.cached_partitions = self.cached_partitions - before + after;
            self.usage.remove(cached, before);
            self.usage.add(cached, after);
        }
        let has_outgrown = after > before && self.has_outgrown(key);
        if has_outgrown {
            self.evict(key);
        }
        !has_outgrown
    }

    fn begin(&mut self, key: SessionKey, fetch_type: FetchType, now: Instant) -> FetchContext {
        self.last_serial += 1;
        if let Some(cached) = self.sessions.get_mut(&key) {
            cached.fetch_serial = self.last_serial;
            if now - std::mem::replace(&mut cached.last_used, now) > FRESHNESS {
                cached.session.forget_unsent();
            }
            let abandoned = cached.session.take_abandoned();
            self.ended.extend((!abandoned.is_empty()).then_some((key, abandoned)));
        }
        let session_id = match key {
            SessionKey::Cached(id) => id,
            SessionKey::Private(_) => INVALID_SESSION_ID,
        };
        FetchContext { key, fetch_type, session_id, serial: self.last_serial }
    }

    /// Ends a fetch's session if it is not worth its memory, and says whether it did. What is kept between
    /// fetches is thus bounded by the partitions that exist, not by those that a client can think of.
    pub fn close_if_wasteful(&mut self, fetch: &FetchContext) -> bool {
        let allowed = if let SessionKey::Cached(_) = fetch.key { MAX_WASTED_BYTES } else { 0 };
        let is_wasteful = self.resume(fetch).is_some_and(|session| session.wasted_bytes() > allowed);
        if is_wasteful {
            self.close(fetch.key);
        }
        is_wasteful
    }

    pub fn close(&mut self, key: SessionKey) {
        if let Some(mut cached) = self.sessions.remove(&key) {
            match key {
                SessionKey::Private(_) => {}
                SessionKey::Cached(id) if cached.is_borrowed() => self.tell_home(id, SessionNews::Closed),
                SessionKey::Cached(id) => {
                    self.cached -= 1;
                    self.cached_partitions -= cached.len();
                    self.usage.remove(&cached, cached.len());
                    if let Location::Lent { to, .. } = cached.location {
                        self.news.push((to, id, SessionNews::Closed));
                    }
                }
            }
            self.ended.push((key, cached.session.take_watched()));
        }
        debug_assert!(self.cached <= self.sessions.len(), "more sessions are counted than exist");
        debug_assert!(
            self.cached > 0 || self.cached_partitions == 0,
            "partitions are counted without a session"
        );
    }

    /// Takes the partitions that should stop reporting, with the session that each reports to.
    pub fn take_ended(&mut self) -> Vec<(SessionKey, Vec<PartitionId>)> {
        std::mem::take(&mut self.ended)
    }

    fn evict(&mut self, key: SessionKey) {
        self.evictions += 1;
        self.close(key);
    }

    /// A new id that names this core. It is random, so that an id from before a restart finds no session.
    fn unused_id(&self, mut random: impl FnMut() -> u64) -> i32 {
        let multiples = (i32::MAX as usize / self.cores - 1) as u64;
        loop {
            let id = ((1 + random() % multiples) as usize * self.cores + self.core.0) as i32;
            if !self.sessions.contains_key(&SessionKey::Cached(id)) {
                return id;
            }
        }
    }
}
