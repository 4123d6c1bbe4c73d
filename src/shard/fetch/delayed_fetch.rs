//! One fetch, from the reads that it asks of the partitions' owners until its response. Kafka's `DelayedFetch`.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_lite::future::poll_fn;

use super::{FetchInProgress, FetchManager};
use crate::acl::{Operation, Requester, Resource};
use crate::partition::FetchClient;
use crate::quota::{self, Bucket};
use crate::session::{FetchContext, FetchLimits, FetchReadiness, FetchSession, FetchType, WakeCondition};
use crate::shard::core::ByCore;
use crate::shard::replicas::{Watch, Watcher};
use crate::wire::messages::fetch::{FetchRequest, FetchResponse};
use crate::wire::{ApiKey, Str};

/// How long past its deadline a fetch waits for a partition's first result, which a cold read delays.
const FIRST_RESULT_GRACE: Duration = Duration::from_secs(1);
/// About what a response spends on a partition besides its records.
const PARTITION_HEADER_BYTES: usize = 40;

pub(super) struct DelayedFetch<'a> {
    manager: &'a Rc<FetchManager>,
    context: FetchContext,
    client: FetchClient,
    requester: Option<&'a Requester>,
    /// The consumer's rack, if it may be redirected to a replica there (KIP-392).
    rack: Option<Str>,
    limits: FetchLimits,
    max_wait: Duration,
}

impl<'a> DelayedFetch<'a> {
    pub fn begin(
        manager: &'a Rc<FetchManager>,
        context: FetchContext,
        request: FetchRequest,
        version: i16,
        requester: Option<&'a Requester>,
    ) -> Self {
        manager.after_cache_change();
        // An earlier fetch may still be waiting here, for a connection that has been lost.
        manager.wake(context.key);
        manager
            .in_progress
            .borrow_mut()
            .insert(context.key, FetchInProgress { serial: context.serial, waker: None });
        let client = FetchClient::of(&request, version);
        let selects_replicas = manager.core.config.replication.selects_replicas;
        let wake_condition = match client {
            FetchClient::Consumer { .. } => WakeCondition::None,
            FetchClient::Follower(_) if selects_replicas => WakeCondition::AnyOffset,
            FetchClient::Follower(_) => WakeCondition::LogStart,
        };
        if let Some(session) = manager.cache.borrow_mut().resume(&context) {
            session.set_client(client, wake_condition);
        }
        let size =
            |bytes: i32| usize::try_from(bytes).unwrap_or(0).min(manager.core.config.network.fetch_max_bytes);
        let max_bytes = size(request.max_bytes);
        Self {
            manager,
            context,
            client,
            requester,
            rack: Some(request.rack_id).filter(|rack| selects_replicas && !rack.is_empty()),
            limits: FetchLimits { min_bytes: size(request.min_bytes).min(max_bytes.max(1)), max_bytes },
            max_wait: Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)),
        }
    }

    pub async fn run(self, has_queued_request: &Cell<bool>, quota: Option<Arc<Bucket>>) -> FetchResponse {
        let runtime = &self.manager.core.runtime;
        let deadline = runtime.now() + self.max_wait;
        let goal = || if has_queued_request.get() { FetchReadiness::Waiting } else { FetchReadiness::Ready };
        if runtime.before(deadline, poll_fn(|cx| self.poll(cx, goal()))).await.is_none() {
            let all_read = poll_fn(|cx| self.poll(cx, FetchReadiness::Waiting));
            runtime.before(deadline + FIRST_RESULT_GRACE, all_read).await;
        }
        quota.map_or_else(|| self.respond(false), |quota| self.respond_within_quota(&quota))
    }

    /// A client that is over its quota gets no records, or it could take any amount by using more connections.
    fn respond_within_quota(&self, quota: &Bucket) -> FetchResponse {
        let now = self.manager.core.runtime.now();
        let owed = quota.delay(now);
        let response = self.respond(!owed.is_zero());
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        let bytes: usize = partitions.map(|data| PARTITION_HEADER_BYTES + data.records.len()).sum();
        let delay = quota.spend(bytes as f64, now).max(owed);
        FetchResponse { throttle_time_ms: quota::throttle_time_ms(delay), ..response }
    }

    /// Ready once the session has come as far as `goal`, or is no longer this fetch's.
    fn poll(&self, cx: &Context<'_>, goal: FetchReadiness) -> Poll<()> {
        let FetchContext { key, serial, .. } = self.context;
        // This core's own partitions answer at once, and their results can call for further reads.
        while self.request_reads(goal) {}
        let readiness = self
            .manager
            .cache
            .borrow_mut()
            .resume(&self.context)
            .map(|session| session.readiness(self.limits));
        if readiness.is_none_or(|readiness| readiness >= goal) {
            return Poll::Ready(());
        }
        self.manager
            .in_progress
            .borrow_mut()
            .insert(key, FetchInProgress { serial, waker: Some(cx.waker().clone()) });
        Poll::Pending
    }

    /// Sends one message to each owner, however many partitions it has. Returns whether any read was needed.
    fn request_reads(&self, goal: FetchReadiness) -> bool {
        // Once the wait is over, no result is given up for the chance of a longer one.
        let min_bytes = if goal == FetchReadiness::Ready { self.limits.min_bytes } else { 0 };
        let manager = self.manager;
        let mut reads = ByCore::default();
        if let Some(session) = manager.cache.borrow_mut().resume(&self.context) {
            self.reauthorize(session);
            session.request_reads(
                &manager.core.borrow_image(),
                FetchLimits { min_bytes, ..self.limits },
                |topic| self.may_read(topic),
                |read| {
                    // Any core can say that a partition is not here.
                    let owner = manager.core.owner(read.partition).unwrap_or(manager.core.id);
                    reads.push(owner, read);
                },
            );
        }
        let watcher = Watcher { core: manager.core.id, session: self.context.key };
        let has_asked = !reads.is_empty();
        for (owner, reads) in reads.ending_with(manager.core.id) {
            let rack = self.rack.clone().map(Box::new);
            let max_bytes = self.limits.max_bytes;
            manager.sender.tell(owner, Watch { watcher, client: self.client, rack, reads, max_bytes });
        }
        has_asked
    }

    fn reauthorize(&self, session: &mut FetchSession) {
        if let Some(requester) = self.requester {
            let generation = self.manager.access.acl_generation();
            session.reauthorize(requester, generation, |topic| self.may_read(topic));
        }
    }

    fn may_read(&self, topic: &str) -> bool {
        let (operation, resource) = match self.client {
            FetchClient::Follower(_) => (Operation::ClusterAction, Resource::Cluster),
            FetchClient::Consumer { .. } => (Operation::Read, Resource::Topic(topic)),
        };
        self.requester
            .is_none_or(|who| self.manager.access.authorize(who, ApiKey::Fetch, operation, resource))
    }

    /// If `is_throttled`, the response is empty and the results stay in the session for the next fetch.
    fn respond(&self, is_throttled: bool) -> FetchResponse {
        let FetchContext { fetch_type, session_id, .. } = self.context;
        let mut response = FetchResponse { session_id, ..FetchResponse::default() };
        let mut cache = self.manager.cache.borrow_mut();
        let Some(session) = cache.resume(&self.context) else { return response };
        self.reauthorize(session);
        if !is_throttled {
            response.responses = session.build_response(fetch_type, self.limits);
        }
        // Clients take no new session from an empty response.
        let is_unclaimed = is_throttled && fetch_type == FetchType::Full && session_id != 0;
        if is_unclaimed {
            cache.close(self.context.key);
        }
        if is_unclaimed || cache.close_if_wasteful(&self.context) {
            drop(cache);
            self.manager.after_cache_change();
            response.session_id = 0;
        }
        response
    }
}

impl Drop for DelayedFetch<'_> {
    fn drop(&mut self) {
        let mut in_progress = self.manager.in_progress.borrow_mut();
        if in_progress.get(&self.context.key).is_some_and(|fetch| fetch.serial == self.context.serial) {
            in_progress.remove(&self.context.key);
        }
    }
}
