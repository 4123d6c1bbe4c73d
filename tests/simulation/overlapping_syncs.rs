//! Linux reports a failed write-back to one sync, and lets any other of the same file succeed.

use std::time::Duration;

use super::node::{LOG_DIRS, Node};
use super::workload::{Clients, PARTITIONS, TOPIC, admin, producer};
use crate::runtime::sim::{DiskOperation, Sim};

#[test]
fn a_flush_does_not_vouch_for_records_whose_own_sync_is_failing() {
    let sim = Sim::new(0);
    let node = Node::start(&sim, 2, &[("log.flush.interval.messages", "1"), ("log.roll.ms", "3600000")]);
    let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
    clients.topic_id.set(sim.block_on(admin::create_topic(&clients)));
    sim.block_on(admin::end_offsets(&clients));

    for dir in LOG_DIRS {
        for partition in 0..PARTITIONS {
            node.disk.fail(DiskOperation::Sync, format!("{dir}/{TOPIC}-{partition}/{:020}.log", 0), 1);
        }
    }
    // Several periodic flushes begin before the broker hears of the failures.
    let late = Duration::from_millis(500);
    node.process.delay_sync_results(late);
    sim.block_on(clients.runtime.before(clients.runtime.now() + 2 * late, producer::run(&clients, 0)));

    assert_eq!(clients.history.borrow().acknowledged, []);
}
