//! Samples this core's metrics, and gathers every core's for a reader.

use std::rc::Rc;

use futures_lite::future::zip;

use super::Reporting;
use crate::config::IoBackend;
use crate::metrics::{self, CoreTimes, MetricsSnapshot, QuorumGauges, SAMPLE_INTERVAL};
use crate::runtime::{Usage, Work};
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};

/// Asks a core for a copy of its metrics.
pub struct ReadMetrics {
    with_partitions: bool,
}

impl Ask for ReadMetrics {
    type Reply = MetricsSnapshot;
}

impl Handler<ReadMetrics> for Reporting {
    fn handle(self: &Rc<Self>, message: ReadMetrics, reply: ReplyTo<ReadMetrics>) {
        self.core.metrics.counts.oldest_transaction_ms.set(self.oldest_transaction_ms());
        let manager = self.clone();
        self.core.spawn_background(async move {
            let (gauges, traffic) =
                (manager.read_gauges(message.with_partitions).await, manager.core.traffic_by_name().await);
            let snapshot = manager
                .core
                .metrics
                .snapshot(manager.times())
                .with_groups(manager.coordinators.count_groups());
            reply.send(snapshot.with_gauges(gauges).with_traffic(traffic));
        });
    }
}

impl Reporting {
    /// The whole broker's metrics, as text.
    pub async fn metrics_page(self: &Rc<Self>, with_partitions: bool) -> Result<String, Stopped> {
        let (cores, lag) =
            zip(self.core.ask_all(&*self.sender, || ReadMetrics { with_partitions }), self.lag.report())
                .await;
        let node = metrics::NodeInfo {
            cluster_id: self.core.image().cluster_id().to_string(),
            id: self.core.config.node_id,
            roles: self.core.config.roles,
            expiries: self.core.keyring.expiries(),
            io_backend: self.core.config.process.io_backend.map_or("", IoBackend::name),
            lag,
            with_partitions,
        };
        let cores = cores?;
        Ok(self.core.runtime.offload(Work::Report, move || metrics::render(cores, node)).await)
    }

    pub async fn sample_metrics(self: Rc<Self>) {
        loop {
            if !self.core.config.roles.controller {
                self.note_observing();
            }
            self.core.metrics.sample(self.times());
            self.core.runtime.sleep(SAMPLE_INTERVAL).await;
        }
    }

    fn note_observing(&self) {
        let (controllers, index) = (self.cluster.quorum.controllers(), self.core.image().index());
        let (leader, term) = (controllers.active.unwrap_or(-1), controllers.term);
        let standing = QuorumGauges {
            state: "observer",
            leader,
            term,
            committed: index,
            end: index,
            ..QuorumGauges::default()
        };
        self.core.metrics.quorum.borrow_mut().set_gauges(standing);
    }

    fn times(&self) -> CoreTimes {
        let Usage { busy, controller, idle, cpu } = self.core.runtime.usage();
        CoreTimes { busy, controller, idle, cpu }
    }
}
