//! The steps of a handover, which the first core takes for many partitions at once, and one handover at a time.
//!
//! 1. The old cores *offer* the partitions, or decline those that are occupied.
//! 2. The new cores *expect* them, with stand-ins. Up to here a handover can be cancelled, and an image does so.
//! 3. Every core *switches* its placement. From then on its requests wait at the stand-ins.
//! 4. The old cores handle all that they were sent before, and *release* each partition once nothing uses it.
//! 5. The new cores *receive* them. They come by way of the first core, and so behind any image that they have seen.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::debug;

use super::Balancer;
use crate::client::join_all;
use crate::metadata::PartitionId;
use crate::runtime::CoreId;
use crate::shard::core::{Ask, ByCore, Handler, Handover, Placement, ReplyTo, Stopped};
use crate::shard::fetcher::CarriedFollower;
use crate::shard::replicas::{CarriedPartition, Offer};

/// An offered partition puts off its flushes and its ISR's changes, so a slow core cancels the handover.
const PREPARE_TIMEOUT: Duration = Duration::from_millis(250);
/// How soon a core looks again whether its leaving partitions are still in use. The pause grows by a quarter.
const MIN_RELEASE_POLL: Duration = Duration::from_micros(50);
const MAX_RELEASE_POLL: Duration = Duration::from_millis(20);

type Departure = (CarriedPartition, Option<CarriedFollower>);

pub struct OfferPartitions(Vec<PartitionId>);

impl Ask for OfferPartitions {
    type Reply = Vec<Offer>;
}

impl Handler<OfferPartitions> for Balancer {
    fn handle(self: &Rc<Self>, OfferPartitions(ids): OfferPartitions, reply: ReplyTo<OfferPartitions>) {
        let offers: Vec<_> =
            ids.into_iter().filter_map(|id| self.replicas.offer(id, self.fetcher.follows(id))).collect();
        self.prepared.borrow_mut().extend(offers.iter().map(|offer| offer.id));
        reply.send(offers);
    }
}

/// Every core gets one, if only to show that it runs.
pub struct ExpectPartitions(Vec<Offer>);

impl Ask for ExpectPartitions {
    type Reply = ();
}

impl Handler<ExpectPartitions> for Balancer {
    fn handle(self: &Rc<Self>, ExpectPartitions(offers): ExpectPartitions, reply: ReplyTo<ExpectPartitions>) {
        self.prepared.borrow_mut().extend(offers.iter().map(|offer| offer.id));
        self.replicas.expect(offers);
        reply.send(());
    }
}

pub struct CancelHandover;

impl Ask for CancelHandover {
    type Reply = ();
}

impl Handler<CancelHandover> for Balancer {
    fn handle(self: &Rc<Self>, _: CancelHandover, _: ReplyTo<CancelHandover>) {
        self.cancel_handover();
    }
}

/// Once a core has answered, all that it routed by the placement before is in its lanes.
pub struct SwitchPlacement(Arc<Placement>);

impl Ask for SwitchPlacement {
    type Reply = ();
}

impl Handler<SwitchPlacement> for Balancer {
    fn handle(self: &Rc<Self>, SwitchPlacement(placement): SwitchPlacement, reply: ReplyTo<SwitchPlacement>) {
        self.core.install_placement(placement);
        let given = self.prepared.take().into_iter().filter(|&id| self.core.owner(id) != Some(self.core.id));
        self.leaving.borrow_mut().extend(given.map(|id| (id, None)));
        reply.send(());
    }
}

/// Answered as soon as any partition is free to go, so that one which is slow holds up no other.
pub struct ReleasePartitions;

pub struct Released {
    departures: Vec<Departure>,
    has_more: bool,
}

impl Ask for ReleasePartitions {
    type Reply = Released;
}

impl Handler<ReleasePartitions> for Balancer {
    fn handle(self: &Rc<Self>, _: ReleasePartitions, reply: ReplyTo<ReleasePartitions>) {
        let balancer = self.clone();
        self.core.spawn(async move {
            balancer.fetch.catch_up().await;
            let mut pause = MIN_RELEASE_POLL;
            loop {
                let departures = balancer.release_unused();
                let has_more = !balancer.leaving.borrow().is_empty();
                if !(departures.is_empty() && has_more) {
                    return reply.send(Released { departures, has_more });
                }
                balancer.core.runtime.sleep(pause).await;
                pause = (pause + pause / 4).min(MAX_RELEASE_POLL);
            }
        });
    }
}

pub struct ReceivePartitions(Vec<Departure>);

impl Ask for ReceivePartitions {
    type Reply = ();
}

impl Handler<ReceivePartitions> for Balancer {
    fn handle(self: &Rc<Self>, message: ReceivePartitions, _: ReplyTo<ReceivePartitions>) {
        self.core.metrics.counts.partitions_received.add(message.0.len());
        for (carried, follower) in message.0 {
            if let Some((partition, follower)) = self.log_dirs.receive(carried).zip(follower) {
                self.fetcher.receive(&partition, follower);
            }
        }
    }
}

impl Balancer {
    /// Undoes this core's part in a handover whose placement has not been switched to.
    pub fn cancel_handover(&self) {
        for partition in self.prepared.take().into_iter().filter_map(|id| self.replicas.cancel_transit(id)) {
            self.log_dirs.resume_after_transit(&partition);
        }
    }

    fn release_unused(&self) -> Vec<Departure> {
        let mut leaving = self.leaving.borrow_mut();
        // An image may have removed some, and their stand-ins with them.
        leaving.retain(|&id, _| self.replicas.get(id).is_ok_and(|partition| partition.borrow().is_leaving()));
        for (&id, follower) in leaving.iter_mut().filter(|(_, follower)| follower.is_none()) {
            *follower = self.fetcher.release(id);
        }
        let departed = self.replicas.depart(leaving.keys().copied());
        let with_follower = |carried: CarriedPartition| {
            let follower = leaving.remove(&carried.id).flatten();
            (carried, follower)
        };
        departed.into_iter().map(with_follower).collect()
    }

    /// Returns those that have been carried out.
    pub async fn hand_over(&self, planned: &[Handover]) -> Result<Vec<Handover>, Stopped> {
        if !self.health.verdict().stuck.is_empty() {
            return Ok(Vec::new());
        }
        let runtime = &self.core.runtime;
        let started = runtime.now();
        let placement = self.core.placement();
        let prepared = runtime.before(started + PREPARE_TIMEOUT, self.prepare(planned, &placement)).await;
        let agreed = prepared.transpose()?.filter(|_| self.is_current(&placement));
        let Some(agreed) = agreed else {
            self.core.cores().for_each(|core| self.sender.tell(core, CancelHandover));
            return Ok(Vec::new());
        };
        if agreed.is_empty() {
            return Ok(agreed);
        }
        let placement = Arc::new(placement.after(&agreed));
        // What a stuck core has yet to route by the old placement is rejected, as after a change of leader.
        self.health.ask_running(&*self.sender, || SwitchPlacement(placement.clone())).await?;
        let by_old_core: ByCore<_> = agreed.iter().map(|handover| (handover.from, ())).collect();
        let relays = by_old_core.into_iter().map(|(from, _)| self.relay(from, &placement));
        join_all(relays).await.into_iter().collect::<Result<(), _>>()?;
        debug!(partitions = agreed.len(), took = ?(runtime.now() - started), "handed partitions to other cores");
        Ok(agreed)
    }

    /// Whether no image has been published since `placement` was read, and no shutdown has begun.
    fn is_current(&self, placement: &Arc<Placement>) -> bool {
        !self.is_stopping.get()
            && self.core.broker_epoch().is_some()
            && Arc::ptr_eq(placement, &self.core.placement())
    }

    /// Returns the handovers that both cores are ready for, unless an image has come between.
    async fn prepare(
        &self,
        planned: &[Handover],
        placement: &Arc<Placement>,
    ) -> Result<Vec<Handover>, Stopped> {
        let planned: BTreeMap<_, _> = planned.iter().map(|handover| (handover.partition, handover)).collect();
        let wanted: ByCore<_> =
            planned.values().map(|handover| (handover.from, handover.partition)).collect();
        let asked: Vec<_> =
            wanted.into_iter().map(|(from, ids)| self.sender.ask(from, OfferPartitions(ids))).collect();
        let mut agreed = Vec::new();
        let mut expected: Vec<_> = self.core.cores().map(|_| Vec::new()).collect();
        for offers in asked {
            for offer in offers.await? {
                let handover = *planned[&offer.id];
                expected[handover.to.0].push(offer);
                agreed.push(handover);
            }
        }
        if !agreed.is_empty() && self.is_current(placement) {
            let mut in_order = expected.into_iter();
            self.core
                .ask_all(&*self.sender, || ExpectPartitions(in_order.next().unwrap_or_default()))
                .await?;
        }
        Ok(agreed)
    }

    /// Passes on all the partitions that leave one core.
    async fn relay(&self, from: CoreId, placement: &Placement) -> Result<(), Stopped> {
        loop {
            let Released { departures, has_more } = self.sender.ask(from, ReleasePartitions).await?;
            let addressed = |departure: Departure| Some((placement.owner(departure.0.id)?, departure));
            for (to, departures) in departures.into_iter().filter_map(addressed).collect::<ByCore<_>>() {
                self.sender.tell(to, ReceivePartitions(departures));
            }
            if !has_more {
                return Ok(());
            }
        }
    }
}
