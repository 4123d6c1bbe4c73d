//! The requests that one connection has in flight. Their replies leave in the order that they came.

use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Instant;

use super::bill::Bill;
use super::budget::Load;
use crate::api::{Outcome, Pace, Started};
use crate::runtime::LocalFuture;
use crate::wire::ResponseHeader;

/// How many produces may be in flight at once. Clients keep five; this is for those that keep any number.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Pipeline {
    requests: VecDeque<InFlight>,
}

/// A request that has been decoded.
pub struct Intake {
    pub started: Started,
    pub pace: Pace,
    pub load: Load,
    pub bill: Option<Box<Bill>>,
    pub received: Instant,
}

struct InFlight {
    pace: Pace,
    header: ResponseHeader,
    received: Instant,
    decoded_bytes: usize,
    bill: Option<Box<Bill>>,
    stage: Stage,
}

enum Stage {
    Running { outcome: LocalFuture<Outcome>, _load: Option<Load> },
    Done(Outcome),
}

pub struct Finished {
    pub header: ResponseHeader,
    pub received: Instant,
    pub bill: Option<Box<Bill>>,
    pub outcome: Outcome,
}

impl Pipeline {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn is_parked(&self) -> bool {
        self.requests.front().is_some_and(|request| request.pace == Pace::Parked)
    }

    pub fn admits(&self, pace: Pace) -> bool {
        let follows = |last: &InFlight| (last.pace, pace) == (Pace::Pipelined, Pace::Pipelined);
        self.requests.back().is_none_or(follows) && self.requests.len() < MAX_DEPTH
    }

    /// About what the replies take that wait their turn. Each is a few times its decoded request.
    pub fn footprint(&self) -> usize {
        let done = self.requests.iter().filter(|request| matches!(request.stage, Stage::Done(_)));
        done.map(|request| 3 * request.decoded_bytes).sum()
    }

    /// Runs a request up to its first wait, so that it reaches its partitions before the next one does.
    pub fn push(&mut self, cx: &mut Context<'_>, Intake { started, pace, load, bill, received }: Intake) {
        let Started { header, outcome, decoded_bytes } = started;
        // A parked request may wait for days, and has no more use for its frame.
        let stage = Stage::Running { outcome, _load: Some(load).filter(|_| pace != Pace::Parked) };
        let mut request = InFlight { pace, header: header.response(), received, decoded_bytes, bill, stage };
        request.advance(cx);
        self.requests.push_back(request);
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Finished> {
        match self.requests.pop_front_if(|request| request.advance(cx)) {
            Some(InFlight { header, received, bill, stage: Stage::Done(outcome), .. }) => {
                Poll::Ready(Finished { header, received, bill, outcome })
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

    pub fn shed(&mut self) {
        self.requests.shrink_to_fit();
    }
}

impl InFlight {
    /// Whether it is done.
    fn advance(&mut self, cx: &mut Context<'_>) -> bool {
        if let Stage::Running { outcome, .. } = &mut self.stage
            && let Poll::Ready(outcome) = Bill::charge(self.bill.as_deref(), || outcome.as_mut().poll(cx))
        {
            self.stage = Stage::Done(outcome);
        }
        matches!(self.stage, Stage::Done(_))
    }
}
