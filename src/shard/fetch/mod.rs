//! Fetch sessions, and the fetches that wait in them. Kafka's `FetchManager` (KIP-227) and `DelayedFetch`.
//!
//! A fetch runs on its session's core, which owns the deadline and `min_bytes`. It leaves watches with the
//! partitions' owners, which only report. The sessions' rules are in `crate::session`.

mod catch_up;
mod running;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;

pub use self::catch_up::{DrainsLanes, Echo};

use self::running::RunningFetch;
use super::access::AccessControl;
use super::core::{Ask, ByCore, Core, Handler, ReplyTo, Responder, Stopped, sends};
use super::health::Health;
use super::replicas::{ReadResults, Unwatch, Watch, Watcher};
use crate::acl::Requester;
use crate::quota::Bucket;
use crate::session::{FetchSessionCache, SessionKey, SessionOwner, home_core};
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};

sends!(FetchMessages: Watch, Unwatch, ForwardedFetch, CloseSession, Echo);

pub trait FetchSender: FetchMessages + DrainsLanes {}

impl<T: FetchMessages + DrainsLanes> FetchSender for T {}

pub struct FetchManager {
    core: Rc<Core>,
    health: Rc<Health>,
    access: Rc<AccessControl>,
    sender: Rc<dyn FetchSender>,
    cache: RefCell<FetchSessionCache>,
    /// The fetch in progress in each session: its turn, and its task once it has had to wait.
    running: RefCell<FxHashMap<SessionKey, (u64, Option<Waker>)>>,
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
            running: RefCell::default(),
        })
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
pub struct FetchAllowance {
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
}

impl Handler<ForwardedFetch> for FetchManager {
    fn handle(self: &Rc<Self>, message: ForwardedFetch, reply: ReplyTo<ForwardedFetch>) {
        let this = self.clone();
        self.core.spawn(async move {
            let ForwardedFetch { request, version, requester, quota } = message;
            reply.send(
                this.fetch_incrementally(*request, version, requester.as_deref(), &Cell::new(false), quota)
                    .await,
            )
        });
    }
}

/// A cached session is closed only for the requester that it belongs to.
pub struct CloseSession(SessionKey, Option<Box<Requester>>);

impl Ask for CloseSession {
    type Reply = ();
}

impl Handler<CloseSession> for FetchManager {
    fn handle(self: &Rc<Self>, message: CloseSession, _: ReplyTo<CloseSession>) {
        if matches!(message.0, SessionKey::Private(_)) || self.is_owned(message.0, message.1.as_deref()) {
            self.cache.borrow_mut().close(message.0);
            self.end_watches();
        }
    }
}

impl Handler<ReadResults> for FetchManager {
    fn handle(self: &Rc<Self>, ReadResults(results): ReadResults, _: Responder<()>) {
        let mut cache = self.cache.borrow_mut();
        for (key, ticket, report) in results {
            let awaited = self.running.borrow().contains_key(&key);
            if cache.get(key).is_some_and(|session| session.on_read_result(ticket, report, awaited)) {
                self.wake(key);
            }
        }
    }
}

impl FetchManager {
    /// Answers a fetch that came on this core's `connection`. It waits for records only until `is_hurried`.
    /// There is a `requester` if there is an authorizer.
    pub async fn fetch(
        self: &Rc<Self>,
        request: FetchRequest,
        version: i16,
        connection: u64,
        requester: Option<&Requester>,
        FetchAllowance { holder, quota }: FetchAllowance,
        is_hurried: &Cell<bool>,
    ) -> Result<FetchResponse, Stopped> {
        let home = home_core(request.session_id, self.core.cores().len());
        let boxed = || requester.cloned().map(Box::new);
        if !FetchSessionCache::is_full_fetch(&request) {
            return match home.filter(|&home| home != self.core.id) {
                Some(home) => {
                    self.sender
                        .ask(
                            home,
                            ForwardedFetch { request: Box::new(request), version, requester: boxed(), quota },
                        )
                        .await
                }
                None => Ok(self.fetch_incrementally(request, version, requester, is_hurried, quota).await),
            };
        }
        if let Some(home) = home {
            self.sender.tell(home, CloseSession(SessionKey::Cached(request.session_id), boxed()));
        }
        self.catch_up().await;
        let (now, random) = (self.core.runtime.now(), || self.core.runtime.random());
        let opened = self.cache.borrow_mut().open(&request, version, connection, holder, now, random);
        Ok(RunningFetch::begin(self, opened, request, version, requester).run(is_hurried, quota).await)
    }

    /// Ends the session that a connection kept for its fetches without one.
    pub fn on_disconnect(self: &Rc<Self>, connection: u64) {
        self.sender.tell(self.core.id, CloseSession(SessionKey::Private(connection), None));
    }

    /// Has every parked fetch look at its rights again.
    pub fn reauthorize(&self) {
        let mut running = self.running.borrow_mut();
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
        if !self.is_owned(SessionKey::Cached(request.session_id), requester) {
            return FetchResponse {
                error_code: ErrorCode::FetchSessionIdNotFound,
                ..FetchResponse::default()
            };
        }
        let advanced = self.cache.borrow_mut().advance(&request, version, self.core.runtime.now());
        if let Ok(Some(opened)) = advanced {
            return RunningFetch::begin(self, opened, request, version, requester)
                .run(is_hurried, quota)
                .await;
        }
        self.end_watches();
        FetchResponse { error_code: advanced.err().unwrap_or(ErrorCode::None), ..FetchResponse::default() }
    }

    /// Follows every change to the cache.
    fn end_watches(self: &Rc<Self>) {
        let mut cache = self.cache.borrow_mut();
        let (counts, (sessions, partitions)) = (&self.core.metrics.counts, cache.size());
        counts.fetch_sessions.set(sessions);
        counts.fetch_session_partitions.set(partitions);
        counts.fetch_session_evictions.add(cache.take_evictions());
        let ended = cache.take_ended();
        drop(cache);
        for (session, partitions) in ended {
            self.wake(session);
            let owned =
                partitions.into_iter().filter_map(|partition| Some((self.core.owner(partition)?, partition)));
            for (owner, partitions) in owned.collect::<ByCore<_>>() {
                self.sender
                    .tell(owner, Unwatch { watcher: Watcher { core: self.core.id, session }, partitions });
            }
        }
    }
}
