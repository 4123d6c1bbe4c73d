//! What the network does to a cluster. Each fault is over when it returns.

use std::time::Duration;

use super::moment::{body, describe, header};
use super::{CLIENTS_HOST, Cluster};
use crate::runtime::sim::{Caught, NameFault, NetworkCut, Sent};
use crate::simulation::node::host;
use crate::simulation::workload::plain_producer;
use crate::wire::ApiKey;
use crate::wire::batch::BatchHeader;
use crate::wire::messages::produce::ProduceRequest;

const LONGEST_CUT_MS: u64 = 60;
/// Past every timeout, so that a request can arrive after its retry.
const LONGEST_DELAY_MS: u64 = 50;
/// Delays of a look-up: none, past the caller's timeout, and past the time after which a cached answer is
/// used.
const LOOK_UP_MS: [u64; 3] = [0, 60, 400];

/// What becomes of one request.
#[derive(Debug, Clone, Copy)]
enum RequestFault {
    Delay,
    DelayReply,
    /// A part of it may have arrived.
    Reset,
    ResetBeforeReply,
    BlackHole,
    Repeat,
}

impl Cluster<'_> {
    /// Cuts `victim`, and perhaps another node, off from some or all of the rest, in one direction or both.
    pub(super) async fn partition(&self, victim: i32) {
        let (mut rng, nodes) = (self.clients.rng(), self.layout.shape.nodes());
        let mut near = vec![host(victim)];
        near.extend(rng.choice(&nodes).filter(|_| rng.u8(..4) == 0).map(|id| host(*id)));
        let mut far: Vec<_> = nodes.into_iter().map(host).filter(|it| !near.contains(it)).collect();
        match rng.u8(..4) {
            0 => far = rng.choose_multiple(far, 1),
            1 => far.push(CLIENTS_HOST.into()),
            _ => {}
        }
        let barrier = if rng.u8(..5) == 0 { NetworkCut::Refusing } else { NetworkCut::Silent };
        let (outward, inward) = rng.choice([(true, true), (true, false), (false, true)]).unwrap();
        tracing::warn!(outward, inward, "fault: {barrier:?} cut between {near:?} and {far:?}");

        let mut cuts = Vec::new();
        for (near, far) in near.iter().flat_map(|near| far.iter().map(move |far| (near, far))) {
            cuts.extend(outward.then(|| self.sim.cut(near, far, barrier)));
            cuts.extend(inward.then(|| self.sim.cut(far, near, barrier)));
        }
        self.clients.dawdle(LONGEST_CUT_MS).await;
        tracing::warn!("the cut between {near:?} and {far:?} heals");
    }

    /// Look-ups of `victim`'s name, or of all, are slow or fail. Its connections break, so that they are made.
    pub(super) async fn spoil_names(&self, victim: i32) {
        let (mut rng, nodes) = (self.clients.rng(), self.layout.shape.nodes());
        let names: Vec<_> =
            if rng.u8(..4) == 0 { nodes.iter().copied().map(host).collect() } else { vec![host(victim)] };
        let delay = Duration::from_millis(rng.choice(LOOK_UP_MS).unwrap());
        let fault = if rng.bool() { NameFault::Slow(delay) } else { NameFault::Failing(delay) };
        tracing::warn!("fault: look-ups of {names:?} are {fault:?}");
        let _outages: Vec<_> = names.iter().map(|name| self.sim.spoil_name(name, fault)).collect();
        for other in nodes.into_iter().filter(|id| *id != victim) {
            drop(self.sim.cut(&host(other), &host(victim), NetworkCut::Refusing));
        }
        self.clients.dawdle(LONGEST_CUT_MS).await;
        tracing::warn!("look-ups of {names:?} work again");
    }

    pub(super) async fn meddle_with_a_request(&self) {
        use RequestFault::*;
        let Some(caught) = self.catch_a_request().await else { return };
        let request_faults = [Delay, DelayReply, Reset, ResetBeforeReply, BlackHole, Repeat, Repeat];
        let request_fault = self.clients.rng().choice(request_faults).unwrap();
        tracing::warn!("fault: {request_fault:?} of {}", describe(&caught.request));
        self.inflict(request_fault, caught).await;
    }

    async fn inflict(&self, request_fault: RequestFault, caught: Caught) {
        let (clients, Caught { request, connection, held }) = (&self.clients, caught);
        match request_fault {
            RequestFault::Delay => clients.dawdle(LONGEST_DELAY_MS).await,
            RequestFault::Reset => connection.reset(),
            RequestFault::BlackHole => connection.sever(),
            RequestFault::DelayReply => {
                let _reply = connection.hold_replies();
                drop(held);
                clients.dawdle(LONGEST_DELAY_MS).await;
            }
            RequestFault::ResetBeforeReply => {
                let _reply = connection.hold_replies();
                drop(held);
                clients.dawdle(1).await;
                connection.reset();
            }
            RequestFault::Repeat => {
                drop(held);
                clients.dawdle(clients.rng().choice([0, 1, LONGEST_DELAY_MS]).unwrap()).await;
                if may_be_repeated(&request) {
                    self.sim.repeat(&request);
                }
            }
        }
    }
}

/// Kafka's protocol gives a broker no way to tell some requests from new ones.
fn may_be_repeated(request: &Sent) -> bool {
    let header = header(request);
    header.api_key != ApiKey::OffsetCommit
        && header.client_id.as_deref() != Some(plain_producer::CLIENT_ID)
        && !could_overtake_a_first_batch(request)
}

/// No connection delivers a batch before those ahead of it. A copy could, and would look like the write of a
/// producer whose state has expired.
fn could_overtake_a_first_batch(request: &Sent) -> bool {
    const IN_FLIGHT_WITH_THE_FIRST: std::ops::Range<i32> = 1..10;
    let topics = body::<ProduceRequest>(request).into_iter().flat_map(|it| it.topic_data);
    let mut batches =
        topics.flat_map(|it| it.partition_data).filter_map(|it| BatchHeader::parse(&it.records?).ok());
    batches.any(|it| !it.is_transactional() && IN_FLIGHT_WITH_THE_FIRST.contains(&it.base_sequence))
}
