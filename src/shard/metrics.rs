//! Samples this core's metrics, and gathers every core's for a reader.

use std::rc::Rc;

use super::{Ask, Responder, Shard, Stopped};
use crate::metrics::{self, SAMPLE_INTERVAL, Snapshot, Times};
use crate::runtime::Usage;

/// Asks a core for a copy of its metrics.
pub struct ReadMetrics;

impl Ask for ReadMetrics {
    type Reply = Snapshot;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Snapshot>) {
        shard.metrics.counts.oldest_transaction_ms.set(shard.oldest_transaction_ms());
        let core = shard.clone();
        shard.spawn(async move {
            let census = core.take_census().await;
            reply.send(
                core.metrics.snapshot(core.times()).with_groups(core.count_groups()).with_census(census),
            );
        });
    }
}

impl Shard {
    /// The whole broker's metrics, as text.
    pub async fn metrics_page(self: &Rc<Self>) -> Result<String, Stopped> {
        let node = metrics::Node {
            cluster_id: self.image().cluster_id().to_string(),
            id: self.config.node_id,
            roles: self.config.roles,
            expiries: self.keyring.expiries(),
        };
        Ok(metrics::render(self.ask_all(|| ReadMetrics).await?, node))
    }

    pub(super) async fn sample_metrics(self: Rc<Self>) {
        loop {
            self.metrics.sample(self.times());
            self.runtime.sleep(SAMPLE_INTERVAL).await;
        }
    }

    fn times(&self) -> Times {
        let Usage { busy, controller, idle, cpu } = self.runtime.usage();
        Times { busy, controller, idle, cpu }
    }
}
