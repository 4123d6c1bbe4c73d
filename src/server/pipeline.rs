//! The requests that one connection has in flight. Their replies leave in the order that the requests
//! arrived. Kafka runs one request at a time on a connection; here produces overlap. There is no
//! `RequestChannel` or pool of handler threads: a request runs on its connection's core.

use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Instant;

use super::memory_pool::RequestMemory;
use super::quota_charge::QuotaCharge;
use crate::api::{Concurrency, HandlerResult, StartedRequest};
use crate::runtime::LocalFuture;
use crate::wire::ResponseHeader;

/// How many produces may be in flight at once. Clients keep five; this is for those that keep any number.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct RequestPipeline {
    requests: VecDeque<InFlightRequest>,
}

/// A request that has been decoded.
pub struct NewRequest {
    pub started: StartedRequest,
    pub concurrency: Concurrency,
    pub memory: RequestMemory,
    pub charge: Option<Box<QuotaCharge>>,
    pub received: Instant,
}

struct InFlightRequest {
    concurrency: Concurrency,
    header: ResponseHeader,
    received: Instant,
    decoded_bytes: usize,
    charge: Option<Box<QuotaCharge>>,
    stage: RequestStage,
}

enum RequestStage {
    Running { outcome: LocalFuture<HandlerResult>, _memory: Option<RequestMemory> },
    Done(HandlerResult),
}

pub struct FinishedRequest {
    pub header: ResponseHeader,
    pub received: Instant,
    pub charge: Option<Box<QuotaCharge>>,
    pub outcome: HandlerResult,
}

impl RequestPipeline {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn is_delayed(&self) -> bool {
        self.requests.front().is_some_and(|request| request.concurrency == Concurrency::Delayed)
    }

    /// Whether a request of this kind may start now. Only pipelined requests overlap, and only with each
    /// other.
    pub fn admits(&self, concurrency: Concurrency) -> bool {
        let follows = |last: &InFlightRequest| {
            (last.concurrency, concurrency) == (Concurrency::Pipelined, Concurrency::Pipelined)
        };
        self.requests.back().is_none_or(follows) && self.requests.len() < MAX_DEPTH
    }

    /// An estimate of the memory of finished replies that wait their turn. Each is a few times the size of
    /// its decoded request.
    pub fn footprint(&self) -> usize {
        let done = self.requests.iter().filter(|request| matches!(request.stage, RequestStage::Done(_)));
        done.map(|request| 3 * request.decoded_bytes).sum()
    }

    /// Runs a request up to its first wait, so that it reaches its partitions before the next one does.
    pub fn push(
        &mut self,
        cx: &mut Context<'_>,
        NewRequest { started, concurrency, memory, charge, received }: NewRequest,
    ) {
        debug_assert!(self.admits(concurrency), "only produces overlap, up to the depth limit");
        let StartedRequest { header, outcome, decoded_bytes } = started;
        // A delayed request may wait for days and no longer needs its frame, so it is not counted.
        let stage = RequestStage::Running {
            outcome,
            _memory: Some(memory).filter(|_| concurrency != Concurrency::Delayed),
        };
        let mut request = InFlightRequest {
            concurrency,
            header: header.response(),
            received,
            decoded_bytes,
            charge,
            stage,
        };
        request.advance(cx);
        self.requests.push_back(request);
    }

    /// The oldest request, once it has finished.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<FinishedRequest> {
        match self.requests.pop_front_if(|request| request.advance(cx)) {
            Some(InFlightRequest {
                concurrency,
                header,
                received,
                charge,
                stage: RequestStage::Done(outcome),
                ..
            }) => {
                debug_assert!(
                    concurrency == Concurrency::Pipelined || self.is_empty(),
                    "nothing starts behind a request that runs alone"
                );
                debug_assert!(
                    self.requests.front().is_none_or(|next| next.received >= received),
                    "replies leave in the order that requests arrived"
                );
                Poll::Ready(FinishedRequest { header, received, charge, outcome })
            }
            _ => Poll::Pending,
        }
    }

    /// Lets requests finish and give back their memory, while their replies cannot be written.
    pub fn advance_all(&mut self, cx: &mut Context<'_>) {
        for request in &mut self.requests {
            request.advance(cx);
        }
    }

    pub fn shrink(&mut self) {
        self.requests.shrink_to_fit();
    }
}

impl InFlightRequest {
    /// Polls the request. Returns whether it is done.
    fn advance(&mut self, cx: &mut Context<'_>) -> bool {
        if let RequestStage::Running { outcome, .. } = &mut self.stage
            && let Poll::Ready(outcome) =
                QuotaCharge::measure(self.charge.as_deref(), || outcome.as_mut().poll(cx))
        {
            self.stage = RequestStage::Done(outcome);
        }
        matches!(self.stage, RequestStage::Done(_))
    }
}
