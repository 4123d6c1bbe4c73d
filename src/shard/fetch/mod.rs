//! Fetch sessions, and the fetches that wait in them. Kafka's `FetchManager` (KIP-227) and `DelayedFetch`.
//!
//! A fetch runs on its connection's core, which owns the deadline and `min_bytes`. It leaves watches with the
//! partitions' owners, which only report. The sessions' rules are in `crate::session`.

mod catch_up;
mod delayed_fetch;
mod lending;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;

pub use self::catch_up::{DrainsLanes, Echo};
pub use self::lending::{MoveSession, ReportSession};

use self::delayed_fetch::DelayedFetch;
use super::access::AccessControl;
use super::core::{Ask, ByCore, Core, Handler, ReplyTo, Stopped, sends};
use super::health::Health;
use super::replicas::{ReadResults, Unwatch, Watch, Watcher};
use crate::acl::Requester;
use crate::quota::Bucket;
use crate::session::{FetchSessionCache, SessionKey, SessionOwner, home_core};
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};

sends!(FetchMessages: Watch, Unwatch, MoveSession, ReportSession, CloseSession, Echo);

pub trait FetchSender: FetchMessages + DrainsLanes {}

impl<T: FetchMessages + DrainsLanes> FetchSender for T {}

pub struct FetchManager {
    core: Rc<Core>,
    health: Rc<Health>,
    access: Rc<AccessControl>,
    sender: Rc<dyn FetchSender>,
    cache: RefCell<FetchSessionCache>,
    /// Each session has at most one fetch in progress.
    in_progress: RefCell<FxHashMap<SessionKey, FetchInProgress>>,
}

struct FetchInProgress {
    /// Tells the fetch from a later one that has taken over its session.
    serial: u64,
    /// Set while it waits.
    waker: Option<Waker>,
}

impl FetchManager {
    pub fn new(
        core: &Rc<Core>,
        health: &Rc<Health>,
        access: &Rc<AccessControl>,
        sender: Rc<dyn FetchSender>,
    ) -> Rc<Self> {
        let config = &core.config;
        let cache = FetchSessionCache::new(
            core.id,
            core.cores().len(),
            config.network.fetch_session_cache_slots,
            config.limits.fetch_sessions_per_client,
        );
        Rc::new(Self {
            core: core.clone(),
            health: health.clone(),
            access: access.clone(),
            sender,
            cache: RefCell::new(cache),
            in_progress: RefCell::default(),
        })
    }

    /// Without an authorizer there is no `requester`, and any client may use any session.
    fn may_use_session(&self, key: SessionKey, requester: Option<&Requester>) -> bool {
        requester.is_none()
            || self.cache.borrow_mut().get(key).is_some_and(|session| session.belongs_to(requester))
    }

    fn wake(&self, key: SessionKey) {
        if let Some(waker) = self.in_progress.borrow_mut().get_mut(&key).and_then(|fetch| fetch.waker.take())
        {
            waker.wake();
        }
    }
}

/// What a fetch may use of the cache, and of its client's `consumer_byte_rate`.
pub struct FetchAllowance {
    pub owner: SessionOwner,
    pub quota: Option<Arc<Bucket>>,
}

/// A cached session is closed only for the requester that it belongs to.
pub struct CloseSession {
    key: SessionKey,
    requester: Option<Box<Requester>>,
}

impl Ask for CloseSession {
    type Reply = ();
}

impl Handler<CloseSession> for FetchManager {
    fn handle(self: &Rc<Self>, CloseSession { key, requester }: CloseSession, _: ReplyTo<CloseSession>) {
        if matches!(key, SessionKey::Private(_)) || self.may_use_session(key, requester.as_deref()) {
            self.cache.borrow_mut().close(key);
            self.after_cache_change();
        }
    }
}

impl Handler<ReadResults> for FetchManager {
    fn handle(self: &Rc<Self>, ReadResults(results): ReadResults, _: ReplyTo<ReadResults>) {
        let mut cache = self.cache.borrow_mut();
        for (key, read_id, result) in results {
            let awaited = self.in_progress.borrow().contains_key(&key);
            if cache.get(key).is_some_and(|session| session.on_read_result(read_id, result, awaited)) {
                self.wake(key);
            }
        }
    }
}

impl FetchManager {
    /// Answers a fetch that came on this core's `connection`. It stops waiting for records once `has_queued_request`
    /// is set. `requester` is `None` if there is no authorizer.
    pub async fn fetch(
        self: &Rc<Self>,
        request: FetchRequest,
        version: i16,
        connection: u64,
        requester: Option<&Requester>,
        FetchAllowance { owner, quota }: FetchAllowance,
        has_queued_request: &Cell<bool>,
    ) -> Result<FetchResponse, Stopped> {
        let home = home_core(request.session_id, self.core.cores().len());
        let boxed = || requester.cloned().map(Box::new);
        let is_here = self.cache.borrow().holds(request.session_id);
        if !FetchSessionCache::is_full_fetch(&request) {
            if let Some(home) = home.filter(|_| !is_here) {
                self.sender.ask(home, MoveSession::new(request.session_id, self.core.id, boxed())).await?;
            }
            return Ok(self
                .fetch_incrementally(request, version, requester, has_queued_request, quota)
                .await);
        }
        if let Some(home) = home {
            // A full fetch replaces the session that it names.
            let key = SessionKey::Cached(request.session_id);
            self.sender
                .tell(if is_here { self.core.id } else { home }, CloseSession { key, requester: boxed() });
        }
        self.catch_up().await;
        let now = self.core.runtime.now();
        let random = || self.core.runtime.random();
        let context = self.cache.borrow_mut().open(&request, version, connection, owner, now, random);
        Ok(DelayedFetch::begin(self, context, request, version, requester)
            .run(has_queued_request, quota)
            .await)
    }

    /// Ends the session that a connection kept for its sessionless fetches.
    pub fn on_disconnect(self: &Rc<Self>, connection: u64) {
        self.sender
            .tell(self.core.id, CloseSession { key: SessionKey::Private(connection), requester: None });
    }

    /// Has every waiting fetch check its ACLs again.
    pub fn reauthorize(&self) {
        let mut in_progress = self.in_progress.borrow_mut();
        in_progress.values_mut().filter_map(|fetch| fetch.waker.take()).for_each(Waker::wake);
    }

    async fn fetch_incrementally(
        self: &Rc<Self>,
        request: FetchRequest,
        version: i16,
        requester: Option<&Requester>,
        has_queued_request: &Cell<bool>,
        quota: Option<Arc<Bucket>>,
    ) -> FetchResponse {
        self.catch_up().await;
        if !self.may_use_session(SessionKey::Cached(request.session_id), requester) {
            return FetchResponse {
                error_code: ErrorCode::FetchSessionIdNotFound,
                ..FetchResponse::default()
            };
        }
        let advanced = self.cache.borrow_mut().advance(&request, version, self.core.runtime.now());
        if let Ok(Some(context)) = advanced {
            let fetch = DelayedFetch::begin(self, context, request, version, requester);
            return fetch.run(has_queued_request, quota).await;
        }
        self.after_cache_change();
        FetchResponse { error_code: advanced.err().unwrap_or(ErrorCode::None), ..FetchResponse::default() }
    }

    /// Call it after every change to the cache. It updates the metrics and the other cores, and ends the
    /// unwanted watches.
    fn after_cache_change(self: &Rc<Self>) {
        let mut cache = self.cache.borrow_mut();
        let counts = &self.core.metrics.counts;
        let (sessions, partitions) = cache.size();
        counts.fetch_sessions.set(sessions);
        counts.fetch_session_partitions.set(partitions);
        counts.fetch_session_evictions.add(cache.take_evictions());
        let ended = cache.take_ended();
        let news = cache.take_news();
        drop(cache);
        for (core, id, news) in news {
            self.sender.tell(core, ReportSession { from: self.core.id, id, news });
        }
        for (session, partitions) in ended {
            self.wake(session);
            let owned =
                partitions.into_iter().filter_map(|partition| Some((self.core.owner(partition)?, partition)));
            let watcher = Watcher { core: self.core.id, session };
            for (owner, partitions) in owned.collect::<ByCore<_>>() {
                self.sender.tell(owner, Unwatch { watcher, partitions });
            }
        }
    }
}
