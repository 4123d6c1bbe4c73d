//! What a connection does while it cannot make progress: it waits for its client, for its running requests,
//! or for a throttle to end.

use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_lite::future::poll_fn;

use super::{LoopExit, ServerConnection};
use crate::quota::Quota;
use crate::server::pipeline::RequestPipeline;
use crate::server::response_writer;
use crate::server::stalled::UNCOUNTED_BYTES;
use crate::wire::{ApiKey, Encoder};

/// An idle connection gives back the buffers that a burst left it with.
const SHRINK_AFTER: Duration = Duration::from_secs(2);

impl ServerConnection {
    /// Starts no request until `delay` has passed. Those that are running still get their replies.
    pub(super) fn mute(&mut self, now: Instant, delay: Duration) {
        if !delay.is_zero() {
            self.muted_until = self.muted_until.max(Some(now + delay));
        }
    }

    /// Whether the next request must wait, because of a throttle or a shortage of memory. The task is woken
    /// when the wait ends.
    pub(super) fn is_held_back(&mut self, cx: &Context<'_>) -> bool {
        if self.stall.is_draining() {
            cx.waker().wake_by_ref();
            return true;
        }
        // With an empty buffer, a read is needed to notice a disconnect. A request that holds a reservation
        // must go on, so that it frees the memory.
        if self.reader.is_empty() || self.reader.has_reservation() {
            return false;
        }
        if !self.has_inherited_throttle && self.client.shard.core.quotas.is_enforced() {
            self.inherit_throttle();
        }
        if let Some(until) = self.muted_until {
            if self.timer.poll_until(cx, until).is_pending() {
                return true;
            }
            (self.muted_until, self.last_active) = (None, self.last_active.max(until));
        }
        !self.pipeline.is_empty() && self.reader.pool().is_busy()
    }

    /// Applies the throttle that this producer has earned on other connections. Otherwise it could evade its
    /// quota by opening a new connection for each request.
    fn inherit_throttle(&mut self) {
        let client_id = match self.reader.peek_header() {
            Some(header) if header.api_key != ApiKey::Produce => return,
            header => header.and_then(|header| header.client_id).unwrap_or_default(),
        };
        self.has_inherited_throttle = true;
        if let Some(bucket) = self.client.bucket(Quota::ProducedBytes, &client_id) {
            let now = self.timer.now();
            self.mute(now, bucket.delay(now));
        }
    }

    /// Called when there is nothing to do at once. Ready if there are replies to write, or a reason to leave
    /// the loop.
    pub(super) fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), LoopExit>> {
        if !self.replies.is_empty() {
            return Poll::Ready(Ok(()));
        }
        if self.reader.pool().is_contended() || self.reader.pool().is_busy() {
            self.client.shard.health.record_memory_pressure();
        }
        if self.reader.poll_too_slow(cx, &mut self.timer).is_ready() {
            Poll::Ready(Err(LoopExit::TooSlow))
        } else if self.poll_evicted(cx).is_ready() {
            Poll::Ready(Err(LoopExit::Evicted))
        } else if self.pipeline.is_delayed() {
            // The client has gone, so cancel the delayed request. The requests that it sent after that one
            // still run.
            ready!(self.socket.poll_closed(cx));
            (self.pipeline, self.drops_replies) = (RequestPipeline::default(), true);
            Poll::Ready(Ok(()))
        } else if !self.pipeline.is_empty() {
            Poll::Pending
        } else if let Some(exit) = self.exit.take() {
            Poll::Ready(Err(exit))
        } else if self
            .client
            .announced_offsets
            .borrow_mut()
            .as_mut()
            .is_some_and(|announced| announced.overdue.as_mut().poll(cx).is_ready())
        {
            Poll::Ready(Err(LoopExit::OffsetsOverdue))
        } else {
            self.poll_idle(cx).map(|()| Err(LoopExit::Idle))
        }
    }

    fn footprint(&self) -> usize {
        self.reader.footprint() + self.replies.footprint() + self.socket.footprint()
    }

    /// Ready if the core needs this connection's memory, and freeing the spare buffers is not enough.
    fn poll_evicted(&mut self, cx: &Context<'_>) -> Poll<()> {
        let is_needed = self.reader.unreserved_bytes() + self.socket.footprint() > UNCOUNTED_BYTES;
        ready!(self.stall.poll_evicted(cx, self.footprint(), is_needed));
        self.shrink();
        if is_needed { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Frees the spare capacity of the connection's buffers.
    fn shrink(&mut self) {
        debug_assert!(self.replies.is_empty(), "shrinking would drop unwritten replies");
        self.reader.shrink();
        self.pipeline.shrink();
        self.replies = Encoder::default();
    }

    fn poll_idle(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let is_spare =
            self.footprint() > UNCOUNTED_BYTES && self.reader.is_empty() && self.socket.footprint() == 0;
        if is_spare && self.timer.poll_until(cx, self.last_active + SHRINK_AFTER).is_ready() {
            self.shrink();
            self.stall.end();
        }
        // Time spent muted is not idle time, unless the client has closed its side. Its queued requests could
        // otherwise keep the connection open through a throttle of days.
        let muted_until = self.muted_until.filter(|_| self.socket.poll_closed(cx).is_pending());
        let since = muted_until.map_or(self.last_active, |until| until.max(self.last_active));
        let deadline = self
            .client
            .shard
            .core
            .config
            .network
            .connections_max_idle
            .and_then(|limit| since.checked_add(limit));
        deadline.map_or(Poll::Pending, |deadline| self.timer.poll_until(cx, deadline))
    }

    /// Nothing is read during the write, so a client that does not read its replies cannot pile up more.
    pub(super) async fn write_replies(&mut self) -> Result<(), LoopExit> {
        if self.replies.is_empty() {
            return Ok(());
        }
        let Self { client, socket, replies, pipeline, reader, timer, stall, .. } = self;
        // Other nodes are not counted on a controller's listener. If several fetched a large snapshot at
        // once, they could evict each other for ever.
        let is_counted = !(client.on_controller_listener && client.is_peer.get());
        {
            let mut sending = pin!(response_writer::send(&client.shard, &**socket, replies));
            let mut writing = None;
            poll_fn(|cx| {
                if let Poll::Ready(sent) = sending.as_mut().poll(cx) {
                    return Poll::Ready(sent.map_err(LoopExit::from));
                }
                pipeline.advance_all(cx);
                let writing = *writing.get_or_insert_with(|| response_writer::footprint(replies, &**socket));
                let writing = writing + socket.footprint();
                let held = if is_counted { writing + reader.footprint() + pipeline.footprint() } else { 0 };
                if stall.poll_evicted(cx, held, true).is_ready() {
                    return Poll::Ready(Err(LoopExit::Evicted));
                }
                reader.poll_too_slow(cx, timer).map(|()| Err(LoopExit::TooSlow))
            })
            .await?;
        }
        replies.clear();
        stall.end();
        Ok(())
    }
}
