//! Runs fetches on their session's core, which owns the deadline and `min_bytes`. Owners only report.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_lite::future::poll_fn;
use rustc_hash::FxHashMap;

use super::watches::{Unwatch, Watch, Watcher};
use super::{Ask, ByCore, Responder, Shard, Stopped};
use crate::acl::{Operation, Requester, Resource};
use crate::partition::{Reader, Report};
use crate::session::{Cache, Haste, Limits, Opened, Progress, Session, SessionKey, Ticket, home_core};
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};
use crate::wire::{ApiKey, ErrorCode, Str};

/// How long past its deadline a fetch waits for a partition's first report, which a cold read delays.
const FIRST_REPORT_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Fetches {
    cache: RefCell<Cache>,
    /// The fetch in progress in each session: its turn, and its task once it has had to wait.
    running: RefCell<FxHashMap<SessionKey, (u64, Option<Waker>)>>,
}

impl Fetches {
    pub(super) fn new(cache: Cache) -> Self {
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

/// An incremental fetch whose connection is not on its session's core.
pub struct ForwardedFetch {
    request: Box<FetchRequest>,
    version: i16,
    requester: Option<Box<Requester>>,
}

impl Ask for ForwardedFetch {
    type Reply = FetchResponse;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<FetchResponse>) {
        let home = shard.clone();
        shard.spawn(async move {
            let Self { request, version, requester } = self;
            reply.send(
                home.fetch_incrementally(*request, version, requester.as_deref(), &Cell::new(false)).await,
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
pub struct Reports(pub Vec<(SessionKey, Ticket, Report)>);

impl Ask for Reports {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        let mut cache = shard.fetches.cache.borrow_mut();
        for (key, ticket, report) in self.0 {
            let awaited = shard.fetches.running.borrow().contains_key(&key);
            if cache.get(key).is_some_and(|session| session.hear(ticket, report, awaited)) {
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
        is_hurried: &Cell<bool>,
    ) -> Result<FetchResponse, Stopped> {
        let home = home_core(request.session_id, self.cores().len());
        let boxed = || requester.cloned().map(Box::new);
        if !Cache::is_full_fetch(&request) {
            return match home.filter(|&home| home != self.core()) {
                Some(home) => {
                    self.ask(home, ForwardedFetch { request: Box::new(request), version, requester: boxed() })
                        .await
                }
                None => Ok(self.fetch_incrementally(request, version, requester, is_hurried).await),
            };
        }
        if let Some(home) = home {
            self.tell(home, CloseSession(SessionKey::Cached(request.session_id), boxed()));
        }
        self.catch_up().await;
        let (now, random) = (self.runtime.now(), || self.runtime.random());
        let opened = self.fetches.cache.borrow_mut().open(&request, version, connection, now, random);
        Ok(Fetch::begin(self, opened, request, version, requester).run(is_hurried).await)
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
            return Fetch::begin(self, opened, request, version, requester).run(is_hurried).await;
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

struct Fetch<'a> {
    shard: &'a Rc<Shard>,
    opened: Opened,
    reader: Reader,
    requester: Option<&'a Requester>,
    /// Set if a replica there should be looked for.
    rack: Option<Str>,
    limits: Limits,
    max_wait: Duration,
}

impl<'a> Fetch<'a> {
    fn begin(
        shard: &'a Rc<Shard>,
        opened: Opened,
        request: FetchRequest,
        version: i16,
        requester: Option<&'a Requester>,
    ) -> Self {
        shard.end_watches();
        // An earlier fetch may still be waiting here, for a connection that has been lost.
        shard.fetches.wake(opened.key);
        shard.fetches.running.borrow_mut().insert(opened.key, (opened.turn, None));
        let (reader, selects_replicas) = (Reader::of(&request, version), shard.config.selects_replicas);
        let haste = match reader {
            Reader::Consumer { .. } => Haste::None,
            Reader::Follower(_) if selects_replicas => Haste::AnyMark,
            Reader::Follower(_) => Haste::LogStart,
        };
        if let Some(session) = shard.fetches.cache.borrow_mut().resume(&opened) {
            session.identify(reader, haste);
        }
        let size = |bytes: i32| usize::try_from(bytes).unwrap_or(0).min(shard.config.fetch_max_bytes);
        let max_bytes = size(request.max_bytes);
        Self {
            shard,
            opened,
            reader,
            requester,
            rack: Some(request.rack_id).filter(|rack| selects_replicas && !rack.is_empty()),
            limits: Limits { min_bytes: size(request.min_bytes).min(max_bytes.max(1)), max_bytes },
            max_wait: Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)),
        }
    }

    async fn run(self, is_hurried: &Cell<bool>) -> FetchResponse {
        let runtime = &self.shard.runtime;
        let deadline = runtime.now() + self.max_wait;
        let goal = || if is_hurried.get() { Progress::Waiting } else { Progress::Ready };
        if runtime.before(deadline, poll_fn(|cx| self.poll(cx, goal()))).await.is_none() {
            runtime
                .before(deadline + FIRST_REPORT_GRACE, poll_fn(|cx| self.poll(cx, Progress::Waiting)))
                .await;
        }
        self.answer()
    }

    /// Ready once the session has come as far as `goal`, or is no longer this fetch's.
    fn poll(&self, cx: &Context<'_>, goal: Progress) -> Poll<()> {
        let fetches = &self.shard.fetches;
        // This core answers at once, and its answers can call for further questions.
        while self.ask_owners() {}
        let progress =
            fetches.cache.borrow_mut().resume(&self.opened).map(|session| session.progress(self.limits));
        if progress.is_none_or(|progress| progress >= goal) {
            return Poll::Ready(());
        }
        fetches.running.borrow_mut().insert(self.opened.key, (self.opened.turn, Some(cx.waker().clone())));
        Poll::Pending
    }

    /// One message to each owner, however many partitions it has. Returns whether there was any.
    fn ask_owners(&self) -> bool {
        let (shard, mut questions) = (self.shard, ByCore::default());
        if let Some(session) = shard.fetches.cache.borrow_mut().resume(&self.opened) {
            self.review(session);
            session.ask(
                &shard.image.borrow(),
                self.limits,
                |topic| self.may_read(topic),
                |question| {
                    // Any core can say that a partition is not here.
                    questions.push(shard.owner(question.partition).unwrap_or(shard.core()), question);
                },
            );
        }
        let watcher = Watcher { core: shard.core(), session: self.opened.key };
        let has_asked = !questions.is_empty();
        for (owner, questions) in questions.ending_with(shard.core()) {
            let (reader, rack) = (self.reader, self.rack.clone().map(Box::new));
            shard.tell(owner, Watch { watcher, reader, rack, questions, max_bytes: self.limits.max_bytes });
        }
        has_asked
    }

    fn review(&self, session: &mut Session) {
        if let Some(requester) = self.requester {
            session.review(requester, self.shard.acl_generation(), |topic| self.may_read(topic));
        }
    }

    fn may_read(&self, topic: &str) -> bool {
        let (operation, resource) = match self.reader {
            Reader::Follower(_) => (Operation::ClusterAction, Resource::Cluster),
            Reader::Consumer { .. } => (Operation::Read, Resource::Topic(topic)),
        };
        self.requester.is_none_or(|who| self.shard.authorize(who, ApiKey::Fetch, operation, resource))
    }

    fn answer(&self) -> FetchResponse {
        let Opened { listing, session_id, .. } = self.opened;
        let mut response = FetchResponse { session_id, ..FetchResponse::default() };
        let mut cache = self.shard.fetches.cache.borrow_mut();
        let Some(session) = cache.resume(&self.opened) else { return response };
        self.review(session);
        response.responses = session.answer(listing, self.limits);
        if cache.close_if_wasteful(&self.opened) {
            drop(cache);
            self.shard.end_watches();
            response.session_id = 0;
        }
        response
    }
}

impl Drop for Fetch<'_> {
    fn drop(&mut self) {
        let mut running = self.shard.fetches.running.borrow_mut();
        if running.get(&self.opened.key).is_some_and(|&(turn, _)| turn == self.opened.turn) {
            running.remove(&self.opened.key);
        }
    }
}
