//! Samples this core's metrics, and gathers every core's for a reader.

use std::cell::RefCell;
use std::rc::Rc;

use futures_lite::future::zip;
use rustc_hash::FxHashMap;

use super::storage::sweep;
use super::{Ask, Responder, Shard, Stopped};
use crate::config::IoBackend;
use crate::metadata::Image;
use crate::metrics::{self, CoreTimes, MetricsSnapshot, QuorumGauges, SAMPLE_INTERVAL, TopicTraffic};
use crate::runtime::{Usage, Work};
use crate::wire::{Str, Uuid};

/// By topic, for as long as that exists.
pub(super) type Traffics = RefCell<FxHashMap<Uuid, TopicTraffic>>;

/// Asks a core for a copy of its metrics.
pub struct ReadMetrics {
    with_partitions: bool,
}

impl Ask for ReadMetrics {
    type Reply = MetricsSnapshot;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<MetricsSnapshot>) {
        shard.metrics.counts.oldest_transaction_ms.set(shard.oldest_transaction_ms());
        let core = shard.clone();
        shard.spawn(async move {
            let (census, traffic) = (core.take_census(self.with_partitions).await, core.name_traffic().await);
            let snapshot = core.metrics.snapshot(core.times()).with_groups(core.count_groups());
            reply.send(snapshot.with_gauges(census).with_traffic(traffic));
        });
    }
}

impl Shard {
    /// The whole broker's metrics, as text.
    pub async fn metrics_page(self: &Rc<Self>, with_partitions: bool) -> Result<String, Stopped> {
        let (cores, lag) = zip(self.ask_all(|| ReadMetrics { with_partitions }), self.lag_report()).await;
        let node = metrics::NodeInfo {
            cluster_id: self.image().cluster_id().to_string(),
            id: self.config.node_id,
            roles: self.config.roles,
            expiries: self.keyring.expiries(),
            io_backend: self.config.process.io_backend.map_or("", IoBackend::name),
            lag,
            with_partitions,
        };
        let cores = cores?;
        Ok(self.runtime.offload(Work::Report, move || metrics::render(cores, node)).await)
    }

    /// The topic must have come from an image, so that clients cannot invent entries.
    pub fn count_traffic(&self, topic: Uuid, count: impl FnOnce(&mut TopicTraffic)) {
        count(self.traffic.borrow_mut().entry(topic).or_default());
    }

    pub(super) fn forget_traffic_of_deleted(&self, before: &Image, image: &Image) {
        for topic in image.deleted_topics(before) {
            self.traffic.borrow_mut().remove(&topic.id);
        }
    }

    pub(super) async fn sample_metrics(self: Rc<Self>) {
        loop {
            if !self.config.roles.controller {
                self.note_observing();
            }
            self.metrics.sample(self.times());
            self.runtime.sleep(SAMPLE_INTERVAL).await;
        }
    }

    fn note_observing(&self) {
        let (controllers, index) = (self.controllers(), self.image().index());
        let (leader, term) = (controllers.active.unwrap_or(-1), controllers.term);
        let standing = QuorumGauges {
            state: "observer",
            leader,
            term,
            committed: index,
            end: index,
            ..QuorumGauges::default()
        };
        self.metrics.quorum.borrow_mut().set_gauges(standing);
    }

    async fn name_traffic(&self) -> Vec<(Str, TopicTraffic)> {
        let (image, traffic, mut named) = (self.image(), self.traffic.borrow().clone(), Vec::new());
        sweep(traffic, |(id, traffic)| match image.topic_by_id(id) {
            Some(topic) => named.push((topic.name.clone(), traffic)),
            // A request that outlasted its topic has counted it again.
            None => drop(self.traffic.borrow_mut().remove(&id)),
        })
        .await;
        named
    }

    fn times(&self) -> CoreTimes {
        let Usage { busy, controller, idle, cpu } = self.runtime.usage();
        CoreTimes { busy, controller, idle, cpu }
    }
}
