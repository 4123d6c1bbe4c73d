//! Samples this core's metrics, and gathers every core's for a scrape.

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
        let reporting = self.clone();
        self.core.spawn_background(async move {
            let gauges = reporting.read_gauges(message.with_partitions).await;
            let traffic = reporting.core.traffic_by_name().await;
            let snapshot = reporting.core.metrics.snapshot(reporting.times());
            let snapshot = snapshot.with_groups(reporting.coordinators.count_groups());
            reply.send(snapshot.with_gauges(gauges).with_traffic(traffic));
        });
    }
}

impl Reporting {
    /// The whole broker's metrics, as text.
    pub async fn metrics_page(self: &Rc<Self>, with_partitions: bool) -> Result<String, Stopped> {
        let snapshots = self.core.ask_all(&*self.sender, || ReadMetrics { with_partitions });
        let (cores, lag) = zip(snapshots, self.lag.report()).await;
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
                self.set_observer_gauges();
            }
            self.core.metrics.sample(self.times());
            self.core.runtime.sleep(SAMPLE_INTERVAL).await;
        }
    }

    /// A node that is no controller has no Raft state, so its quorum gauges come from its image.
    fn set_observer_gauges(&self) {
        let controllers = self.cluster.quorum.controllers();
        let index = self.core.image().index();
        let gauges = QuorumGauges {
            state: "observer",
            leader: controllers.active.unwrap_or(-1),
            term: controllers.term,
            committed: index,
            end: index,
            ..QuorumGauges::default()
        };
        self.core.metrics.quorum.borrow_mut().set_gauges(gauges);
    }

    fn times(&self) -> CoreTimes {
        let Usage { busy, controller, idle, cpu } = self.core.runtime.usage();
        CoreTimes { busy, controller, idle, cpu }
    }
}
