//! A whole broker's use of its journal. `log/tests/` has the journal by itself.

use std::time::Duration;

use super::faults::Fault::{Interrupt, Kill, LosePower};
use super::node::{LOG_DIRS, Node, Settings};
use super::seeds::for_each_seed;
use super::workload::storage::{produce_one, range};
use super::workload::{Clients, PARTITIONS, TOPIC, admin, producer};
use crate::log::journal::JOURNAL;
use crate::runtime::Disk;
use crate::runtime::sim::{DiskOperation, Sim};

const SYNCED: (&str, &str) = ("log.flush.interval.messages", "1");
const NO_ROLLS: (&str, &str) = ("log.roll.ms", "3600000");
const NO_FLUSHES: (&str, &str) = ("log.flush.offset.checkpoint.interval.ms", "3600000");
const NO_JOURNAL: (&str, &str) = ("millrace.journal.bytes", "0");

fn with_topic<'a>(sim: &'a Sim, settings: Settings) -> (Node<'a>, Clients) {
    let node = Node::start(sim, 2, settings);
    let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
    clients.topic_id.set(sim.block_on(admin::create_topic(&clients)));
    sim.block_on(admin::end_offsets(&clients));
    (node, clients)
}

fn has_journal(node: &Node<'_>) -> bool {
    LOG_DIRS.iter().any(|dir| node.disk.list(format!("{dir}/{JOURNAL}").as_ref()).is_ok())
}

fn fail_first_segments(node: &Node<'_>) {
    for dir in LOG_DIRS {
        for partition in 0..PARTITIONS {
            node.disk.fail(DiskOperation::Sync, format!("{dir}/{TOPIC}-{partition}/{:020}.log", 0), 1);
        }
    }
}

fn produce_for_a_second(sim: &Sim, clients: &Clients) {
    let deadline = clients.runtime.now() + Duration::from_secs(1);
    sim.block_on(clients.runtime.before(deadline, producer::run(clients, 0)));
}

#[test]
fn power_cuts_when_only_the_journal_syncs() {
    super::survives(&[SYNCED, NO_FLUSHES], &[Kill, LosePower, LosePower, Interrupt]);
}

#[test]
fn power_cuts_when_the_journal_is_always_full() {
    super::survives(&[SYNCED, NO_FLUSHES, ("millrace.journal.bytes", "4096")], &[Kill, LosePower, LosePower]);
}

#[test]
fn power_cuts_without_a_journal() {
    super::survives(&[SYNCED, NO_JOURNAL], &[Kill, LosePower]);
}

#[test]
fn the_journal_exists_from_the_first_sync_until_a_clean_stop() {
    let sim = Sim::new(0);
    let (node, clients) = with_topic(&sim, &[]);
    assert!(!has_journal(&node));
    sim.block_on(produce_one(&clients));
    assert!(has_journal(&node));
    sim.block_on(node.stop());
    assert!(!has_journal(&node));
}

#[test]
fn records_that_no_segment_could_sync_come_back_at_another_core_count() {
    for_each_seed(|seed| {
        let sim = Sim::new(seed);
        let (mut node, clients) = with_topic(&sim, &[NO_ROLLS, NO_FLUSHES]);
        fail_first_segments(&node);
        (0..10).for_each(|_| sim.block_on(produce_one(&clients)));
        node.kill();
        node.disk.heal();
        node.disk.lose_power();
        node.restart(1 + seed as usize % 2 * 2);
        assert_eq!(sim.block_on(range(&clients)), 0..10);
    });
}

#[test]
fn nothing_is_acknowledged_whose_write_to_the_journal_failed() {
    let sim = Sim::new(0);
    let (node, clients) = with_topic(&sim, &[SYNCED, NO_ROLLS, NO_FLUSHES]);
    produce_for_a_second(&sim, &clients);
    sim.block_on(clients.runtime.sleep(Duration::from_secs(1)));
    let acknowledged = clients.history.borrow().acknowledged.len();
    assert!(acknowledged > 0);

    for dir in LOG_DIRS {
        node.disk.fail(DiskOperation::Sync, format!("{dir}/{JOURNAL}"), 1);
    }
    produce_for_a_second(&sim, &clients);
    assert_eq!(clients.history.borrow().acknowledged.len(), acknowledged);
}

/// Linux reports a failed write-back to one sync, and lets any other of the same file succeed.
#[test]
fn a_flush_does_not_vouch_for_records_whose_own_sync_has_failed() {
    let sim = Sim::new(0);
    let (node, clients) = with_topic(&sim, &[SYNCED, NO_ROLLS, NO_JOURNAL]);
    fail_first_segments(&node);
    produce_for_a_second(&sim, &clients);
    assert_eq!(clients.history.borrow().acknowledged, []);
}
