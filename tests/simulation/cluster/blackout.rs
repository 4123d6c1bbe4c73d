//! Several losses at once: every broker goes down, and two of them come back with less than they had.

use super::Cluster;
use crate::simulation::workload::admin;

impl Cluster<'_> {
    /// Needs full ISRs, so that every replica has all that has been acknowledged.
    ///
    /// The first broker to go down is one that loses data. Whatever is acknowledged after that is either
    /// synced, or is on two other brokers, of which only one loses data.
    pub(super) async fn black_out(&self) {
        let (mut rng, mut brokers) = (self.clients.rng(), self.layout.shape.brokers.to_vec());
        rng.shuffle(&mut brokers);
        let mut losers = vec![brokers[0], brokers[rng.usize(1..brokers.len())]];
        for &broker in &brokers {
            let view = admin::view(&self.clients, broker).await;
            let mut partitions = view.topics.iter().flat_map(|topic| &topic.partitions);
            // A reassignment or a late fencing may have left only these two in sync.
            if partitions.any(|it| it.isr_nodes.iter().all(|id| losers.contains(id))) {
                losers.truncate(1);
            }
        }
        let is_voter = |id| self.layout.shape.controllers.contains(id);
        let mut wiped = losers.clone();
        wiped.retain(|&id| self.layout.may_wipe(id) && rng.bool());
        // The quorum survives the loss of one node's data.
        wiped.truncate(if wiped.iter().all(is_voter) { 1 } else { 2 });
        tracing::warn!("blackout of {brokers:?}: {losers:?} lose power, and {wiped:?} their disks");

        for &id in &brokers {
            self.with_node(id, async |node| {
                if !losers.contains(&id) {
                    return node.kill();
                }
                if rng.bool() {
                    node.switch_off()
                } else {
                    node.kill()
                }
                node.disk.lose_power();
                if wiped.contains(&id) {
                    node.wipe();
                }
            })
            .await;
            // What the first had fetched commits if a survivor goes next, so that one must have it too.
            if id == brokers[0] && !losers.contains(&brokers[1]) {
                self.let_things_settle().await;
            }
            if rng.bool() {
                self.clients.dawdle(40).await;
            }
        }
        rng.shuffle(&mut brokers);
        for id in brokers {
            self.clients.dawdle(40).await;
            self.restart(id).await;
        }
    }
}
