//! What the broker promises of its disk, each promise followed by a loss of power.

use std::time::Duration;

use super::node::{LOG_DIRS, Node, Settings};
use super::seeds::for_each_seed;
use super::workload::storage::{delete_records, delete_topic, produce_one, range};
use super::workload::{Clients, TOPIC, admin};
use crate::runtime::Disk;
use crate::runtime::sim::Sim;

const RECORDS: i64 = 10;
/// Long enough for any background work.
const A_WHILE: Duration = Duration::from_millis(500);

/// Writes some records with nothing flushing them but `settings`, and hands over to `scenario`.
fn with_records(settings: Settings, scenario: impl AsyncFn(&mut Node<'_>, &Clients) + Sync) {
    const NO_FLUSHES: Settings = &[
        ("log.roll.ms", "3600000"),
        ("log.flush.offset.checkpoint.interval.ms", "3600000"),
        ("millrace.sync.lone.replica", "false"),
    ];
    let settings = [NO_FLUSHES, settings].concat().leak();
    for_each_seed(|seed| {
        let sim = Sim::new(seed);
        let mut node = Node::start(&sim, 2, settings);
        let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
        sim.block_on(async {
            clients.topic_id.set(admin::create_topic(&clients).await);
            for _ in 0..RECORDS {
                produce_one(&clients).await;
            }
            scenario(&mut node, &clients).await;
        });
    });
}

fn lose_power(node: &mut Node<'_>) {
    node.kill();
    node.disk.lose_power();
    node.restart(3);
}

async fn keeps_everything_after_a_while(node: &mut Node<'_>, clients: &Clients) {
    clients.runtime.sleep(A_WHILE).await;
    lose_power(node);
    assert_eq!(range(clients).await, 0..RECORDS);
}

#[test]
fn a_lone_replica_keeps_what_it_has_acknowledged() {
    with_records(&[("millrace.sync.lone.replica", "true")], async |node, clients| {
        lose_power(node);
        assert_eq!(range(clients).await, 0..RECORDS);
    });
}

#[test]
fn flush_ms_makes_records_durable() {
    with_records(&[("log.flush.interval.ms", "5")], keeps_everything_after_a_while);
}

#[test]
fn the_periodic_flush_makes_records_durable() {
    with_records(&[("log.flush.offset.checkpoint.interval.ms", "200")], keeps_everything_after_a_while);
}

#[test]
fn a_clean_stop_makes_records_durable() {
    with_records(&[], async |node, clients| {
        node.stop().await;
        lose_power(node);
        assert_eq!(range(clients).await, 0..RECORDS);
    });
}

#[test]
fn deleted_records_stay_deleted() {
    with_records(&[], async |node, clients| {
        for start in [4, RECORDS] {
            delete_records(clients, start).await;
            lose_power(node);
            assert_eq!(range(clients).await, start..RECORDS);
        }
    });
}

#[test]
fn an_interrupted_deletion_of_a_topic_is_finished_or_set_aside() {
    with_records(&[("log.flush.interval.messages", "1")], async |node, clients| {
        delete_topic(clients).await;
        clients.pause_up_to(Duration::from_millis(1)).await;
        lose_power(node);
        clients.runtime.sleep(A_WHILE).await;
        let entries = LOG_DIRS.iter().flat_map(|dir| node.disk.list(dir.as_ref()).unwrap());
        // Unless its renaming was durable, nothing tells the directory from one of a topic yet unheard of.
        let left =
            entries.filter(|it| it.name.starts_with(&format!("{TOPIC}-0")) && !it.name.ends_with("-stray"));
        assert_eq!(left.collect::<Vec<_>>(), []);
    });
}
