//! A killed process can leave writes that are only in the page cache, and the next one finds them.

use std::time::Duration;

use futures_lite::future::zip;

use super::SYNC_EVERY_WRITE;
use super::node::Node;
use super::seeds::for_each_seed;
use super::workload::{Clients, admin, producer};
use crate::runtime::sim::Sim;

#[test]
fn with_every_write_synced_what_recovery_shows_is_durable() {
    for_each_seed(|seed| {
        let sim = Sim::new(seed);
        // Starting without syncs is the sure way to leave such writes.
        let mut node = Node::start(&sim, 2, &[]);
        let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
        clients.topic_id.set(sim.block_on(admin::create_topic(&clients)));
        sim.block_on(zip(producer::run(&clients, 0), async {
            clients.runtime.sleep(Duration::from_millis(30)).await;
            clients.winding_down.set(true);
        }));

        node.kill();
        node.configure(SYNC_EVERY_WRITE);
        node.restart(2);
        let shown = sim.block_on(admin::end_offsets(&clients));
        assert!(shown.values().sum::<i64>() > 0);

        node.kill();
        node.disk.lose_power();
        node.restart(2);
        assert_eq!(sim.block_on(admin::end_offsets(&clients)), shown);
    });
}
