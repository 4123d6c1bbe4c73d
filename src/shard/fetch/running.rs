//! One fetch, from its questions to the partitions until its answer.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_lite::future::poll_fn;

use super::FetchManager;
use crate::acl::{Operation, Requester, Resource};
use crate::partition::FetchClient;
use crate::quota::{self, Bucket};
use crate::session::{FetchContext, FetchLimits, FetchReadiness, FetchSession, FetchType, WakeCondition};
use crate::shard::core::ByCore;
use crate::shard::replicas::{Watch, Watcher};
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};
use crate::wire::{ApiKey, Str};

/// How long past its deadline a fetch waits for a partition's first report, which a cold read delays.
const FIRST_REPORT_GRACE: Duration = Duration::from_secs(1);
/// About what a response spends on a partition besides its records.
const PARTITION_HEADER_BYTES: usize = 40;

pub(super) struct RunningFetch<'a> {
    manager: &'a Rc<FetchManager>,
    opened: FetchContext,
    reader: FetchClient,
    requester: Option<&'a Requester>,
    /// Set if a replica there should be looked for.
    rack: Option<Str>,
    limits: FetchLimits,
    max_wait: Duration,
}

impl<'a> RunningFetch<'a> {
    pub fn begin(
        manager: &'a Rc<FetchManager>,
        opened: FetchContext,
        request: FetchRequest,
        version: i16,
        requester: Option<&'a Requester>,
    ) -> Self {
        manager.end_watches();
        // An earlier fetch may still be waiting here, for a connection that has been lost.
        manager.wake(opened.key);
        manager.running.borrow_mut().insert(opened.key, (opened.serial, None));
        let (reader, selects_replicas) =
            (FetchClient::of(&request, version), manager.core.config.replication.selects_replicas);
        let haste = match reader {
            FetchClient::Consumer { .. } => WakeCondition::None,
            FetchClient::Follower(_) if selects_replicas => WakeCondition::AnyOffset,
            FetchClient::Follower(_) => WakeCondition::LogStart,
        };
        if let Some(session) = manager.cache.borrow_mut().resume(&opened) {
            session.set_client(reader, haste);
        }
        let size =
            |bytes: i32| usize::try_from(bytes).unwrap_or(0).min(manager.core.config.network.fetch_max_bytes);
        let max_bytes = size(request.max_bytes);
        Self {
            manager,
            opened,
            reader,
            requester,
            rack: Some(request.rack_id).filter(|rack| selects_replicas && !rack.is_empty()),
            limits: FetchLimits { min_bytes: size(request.min_bytes).min(max_bytes.max(1)), max_bytes },
            max_wait: Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)),
        }
    }

    pub async fn run(self, is_hurried: &Cell<bool>, quota: Option<Arc<Bucket>>) -> FetchResponse {
        let runtime = &self.manager.core.runtime;
        let deadline = runtime.now() + self.max_wait;
        let goal = || if is_hurried.get() { FetchReadiness::Waiting } else { FetchReadiness::Ready };
        if runtime.before(deadline, poll_fn(|cx| self.poll(cx, goal()))).await.is_none() {
            runtime
                .before(deadline + FIRST_REPORT_GRACE, poll_fn(|cx| self.poll(cx, FetchReadiness::Waiting)))
                .await;
        }
        quota.map_or_else(|| self.answer(false), |quota| self.answer_within(&quota))
    }

    /// A client in debt gets nothing, or it could take any amount by using more connections.
    fn answer_within(&self, quota: &Bucket) -> FetchResponse {
        let now = self.manager.core.runtime.now();
        let owed = quota.delay(now);
        let response = self.answer(!owed.is_zero());
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        let bytes: usize = partitions.map(|data| PARTITION_HEADER_BYTES + data.records.len()).sum();
        let delay = quota.spend(bytes as f64, now).max(owed);
        FetchResponse { throttle_time_ms: quota::throttle_time_ms(delay), ..response }
    }

    /// Ready once the session has come as far as `goal`, or is no longer this fetch's.
    fn poll(&self, cx: &Context<'_>, goal: FetchReadiness) -> Poll<()> {
        let fetches = self.manager;
        // This core answers at once, and its answers can call for further questions.
        while self.ask_owners(goal) {}
        let progress =
            fetches.cache.borrow_mut().resume(&self.opened).map(|session| session.readiness(self.limits));
        if progress.is_none_or(|progress| progress >= goal) {
            return Poll::Ready(());
        }
        fetches.running.borrow_mut().insert(self.opened.key, (self.opened.serial, Some(cx.waker().clone())));
        Poll::Pending
    }

    /// One message to each owner, however many partitions it has. Returns whether there was any.
    fn ask_owners(&self, goal: FetchReadiness) -> bool {
        // Once the wait is over, no report is given up for the chance of a longer one.
        let min_bytes = if goal == FetchReadiness::Ready { self.limits.min_bytes } else { 0 };
        let (manager, mut questions) = (self.manager, ByCore::default());
        if let Some(session) = manager.cache.borrow_mut().resume(&self.opened) {
            self.review(session);
            session.request_reads(
                &manager.core.borrow_image(),
                FetchLimits { min_bytes, ..self.limits },
                |topic| self.may_read(topic),
                |question| {
                    // Any core can say that a partition is not here.
                    questions
                        .push(manager.core.owner(question.partition).unwrap_or(manager.core.id), question);
                },
            );
        }
        let watcher = Watcher { core: manager.core.id, session: self.opened.key };
        let has_asked = !questions.is_empty();
        for (owner, questions) in questions.ending_with(manager.core.id) {
            let (reader, rack) = (self.reader, self.rack.clone().map(Box::new));
            manager
                .sender
                .tell(owner, Watch { watcher, reader, rack, questions, max_bytes: self.limits.max_bytes });
        }
        has_asked
    }

    fn review(&self, session: &mut FetchSession) {
        if let Some(requester) = self.requester {
            session
                .reauthorize(requester, self.manager.access.acl_generation(), |topic| self.may_read(topic));
        }
    }

    fn may_read(&self, topic: &str) -> bool {
        let (operation, resource) = match self.reader {
            FetchClient::Follower(_) => (Operation::ClusterAction, Resource::Cluster),
            FetchClient::Consumer { .. } => (Operation::Read, Resource::Topic(topic)),
        };
        self.requester
            .is_none_or(|who| self.manager.access.authorize(who, ApiKey::Fetch, operation, resource))
    }

    /// What `is_withheld` stays in the session for the next fetch. Clients take no new session from that answer.
    fn answer(&self, is_withheld: bool) -> FetchResponse {
        let FetchContext { fetch_type: listing, session_id, .. } = self.opened;
        let mut response = FetchResponse { session_id, ..FetchResponse::default() };
        let mut cache = self.manager.cache.borrow_mut();
        let Some(session) = cache.resume(&self.opened) else { return response };
        self.review(session);
        if !is_withheld {
            response.responses = session.build_response(listing, self.limits);
        }
        let is_unclaimed = is_withheld && listing == FetchType::Full && session_id != 0;
        if is_unclaimed {
            cache.close(self.opened.key);
        }
        if is_unclaimed || cache.close_if_wasteful(&self.opened) {
            drop(cache);
            self.manager.end_watches();
            response.session_id = 0;
        }
        response
    }
}

impl Drop for RunningFetch<'_> {
    fn drop(&mut self) {
        let mut running = self.manager.running.borrow_mut();
        if running.get(&self.opened.key).is_some_and(|&(turn, _)| turn == self.opened.serial) {
            running.remove(&self.opened.key);
        }
    }
}
