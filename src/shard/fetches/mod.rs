//! Runs fetches on their session's core, which owns the deadline and `min_bytes`. Owners only report.

mod running;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;

use self::running::Fetch;
use super::watches::{Unwatch, Watcher};
use super::{Ask, ByCore, Responder, Shard, Stopped};
use crate::acl::Requester;
use crate::partition::ReadResult;
use crate::quota::Bucket;
use crate::session::{FetchSessionCache, ReadId, SessionKey, SessionOwner, home_core};
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};

pub(super) struct Fetches {
    cache: RefCell<FetchSessionCache>,
    /// The fetch in progress in each session: its turn, and its task once it has had to wait.
    running: RefCell<FxHashMap<SessionKey, (u64, Option<Waker>)>>,
}

impl Fetches {
    pub(super) fn new(cache: FetchSessionCache) -> Self {
        Self { cache: RefCell::new(cache), running: RefCell::default() }
    }

    fn is_owned(&self, key: SessionKey, requester: Option<&Requester>) -> bool {
        requester.is_none()
            || self.cache.borrow_mut().get(key).is_some_and(|session| session.belongs_to(requester))
    }

    fn wake(&self, key: SessionKey) {
        if let Some(waker) = self.running.borrow_mut().get_mut(&key).and_then(|(_, waker)| waker.take()) {
            waker.wake();
        }
    }
}

/// What a fetch may use of the cache, and of its client's `consumer_byte_rate`.
pub struct Entitlement {
    pub holder: SessionOwner,
    pub quota: Option<Arc<Bucket>>,
}

/// An incremental fetch whose connection is not on its session's core.
pub struct ForwardedFetch {
    request: Box<FetchRequest>,
    version: i16,
    requester: Option<Box<Requester>>,
    quota: Option<Arc<Bucket>>,
}

impl Ask for ForwardedFetch {
    type Reply = FetchResponse;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<FetchResponse>) {
        let home = shard.clone();
        shard.spawn(async move {
            let Self { request, version, requester, quota } = self;
            reply.send(
                home.fetch_incrementally(*request, version, requester.as_deref(), &Cell::new(false), quota)
                    .await,
            )
        });
    }
}

/// A cached session is closed only for the requester that it belongs to.
pub struct CloseSession(SessionKey, Option<Box<Requester>>);

impl Ask for CloseSession {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        if matches!(self.0, SessionKey::Private(_)) || shard.fetches.is_owned(self.0, self.1.as_deref()) {
            shard.fetches.cache.borrow_mut().close(self.0);
            shard.end_watches();
        }
    }
}

/// What one core's partitions have to tell another core's sessions.
pub struct Reports(pub Vec<(SessionKey, ReadId, ReadResult)>);

impl Ask for Reports {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        let mut cache = shard.fetches.cache.borrow_mut();
        for (key, ticket, report) in self.0 {
            let awaited = shard.fetches.running.borrow().contains_key(&key);
            if cache.get(key).is_some_and(|session| session.on_read_result(ticket, report, awaited)) {
                shard.fetches.wake(key);
            }
        }
    }
}

impl Shard {
    /// Answers a fetch that came on this core's `connection`. It waits for records only until `is_hurried`.
    /// There is a `requester` if there is an authorizer.
    pub async fn fetch(
        self: &Rc<Self>,
        request: FetchRequest,
        version: i16,
        connection: u64,
        requester: Option<&Requester>,
        Entitlement { holder, quota }: Entitlement,
        is_hurried: &Cell<bool>,
    ) -> Result<FetchResponse, Stopped> {
        let home = home_core(request.session_id, self.cores().len());
        let boxed = || requester.cloned().map(Box::new);
        if !FetchSessionCache::is_full_fetch(&request) {
            return match home.filter(|&home| home != self.core()) {
                Some(home) => {
                    self.ask(
                        home,
                        ForwardedFetch { request: Box::new(request), version, requester: boxed(), quota },
                    )
                    .await
                }
                None => Ok(self.fetch_incrementally(request, version, requester, is_hurried, quota).await),
            };
        }
        if let Some(home) = home {
            self.tell(home, CloseSession(SessionKey::Cached(request.session_id), boxed()));
        }
        self.catch_up().await;
        let (now, random) = (self.runtime.now(), || self.runtime.random());
        let opened = self.fetches.cache.borrow_mut().open(&request, version, connection, holder, now, random);
        Ok(Fetch::begin(self, opened, request, version, requester).run(is_hurried, quota).await)
    }

    /// Ends the session that a connection kept for its fetches without one.
    pub fn end_fetches(self: &Rc<Self>, connection: u64) {
        self.tell(self.core(), CloseSession(SessionKey::Private(connection), None));
    }

    /// Has every parked fetch look at its rights again.
    pub(super) fn wake_fetches(&self) {
        let mut running = self.fetches.running.borrow_mut();
        running.values_mut().filter_map(|(_, waker)| waker.take()).for_each(Waker::wake);
    }

    async fn fetch_incrementally(
        self: &Rc<Self>,
        request: FetchRequest,
        version: i16,
        requester: Option<&Requester>,
        is_hurried: &Cell<bool>,
        quota: Option<Arc<Bucket>>,
    ) -> FetchResponse {
        self.catch_up().await;
        if !self.fetches.is_owned(SessionKey::Cached(request.session_id), requester) {
            return FetchResponse {
                error_code: ErrorCode::FetchSessionIdNotFound,
                ..FetchResponse::default()
            };
        }
        let advanced = self.fetches.cache.borrow_mut().advance(&request, version, self.runtime.now());
        if let Ok(Some(opened)) = advanced {
            return Fetch::begin(self, opened, request, version, requester).run(is_hurried, quota).await;
        }
        self.end_watches();
        FetchResponse { error_code: advanced.err().unwrap_or(ErrorCode::None), ..FetchResponse::default() }
    }

    /// Follows every change to the cache.
    fn end_watches(self: &Rc<Self>) {
        let mut cache = self.fetches.cache.borrow_mut();
        let (counts, (sessions, partitions)) = (&self.metrics.counts, cache.size());
        counts.fetch_sessions.set(sessions);
        counts.fetch_session_partitions.set(partitions);
        counts.fetch_session_evictions.add(cache.take_evictions());
        let ended = cache.take_ended();
        drop(cache);
        for (session, partitions) in ended {
            self.fetches.wake(session);
            let owned =
                partitions.into_iter().filter_map(|partition| Some((self.owner(partition)?, partition)));
            for (owner, partitions) in owned.collect::<ByCore<_>>() {
                self.tell(owner, Unwatch { watcher: Watcher { core: self.core(), session }, partitions });
            }
        }
    }
}
