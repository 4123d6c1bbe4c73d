//! The metadata quorum under one fault at a time, as brokers' clients see it.

use std::path::Path;
use std::time::Duration;

use super::Cluster;
use super::layout::{COMBINED, ISOLATED, Layout, Shape};
use crate::controller::recover;
use crate::quorum::{DIRECTORY, MetadataLogFile};
use crate::runtime::sim::{DiskOperation, NetworkCut, Sim};
use crate::simulation::node::{LOG_DIRS, Settings, host};
use crate::simulation::seeds::{for_each_seed, for_seeds};
use crate::simulation::workload::admin;
use crate::wire::messages::describe_quorum::PartitionData;

/// Longer than any test may take, so that only evidence or a hand-over can end a leader's term.
const NO_TIMEOUTS: Settings =
    &[("controller.quorum.fetch.timeout.ms", "3600000"), ("controller.quorum.election.timeout.ms", "2000")];

pub fn play(seed: u64, shape: Shape, settings: Settings, schedule: impl AsyncFnOnce(&Cluster<'_>)) {
    let sim = Sim::new(seed);
    let cluster = Cluster::start(&sim, Layout { shape, variations: settings.into(), changes_voters: false });
    assert_eq!(sim.block_on(cluster.clients.in_time("the schedule", schedule(&cluster))), Ok(()));
}

impl Cluster<'_> {
    /// Waits until the quorum's leader describes it as `condition` wants.
    async fn await_quorum(&self, condition: impl Fn(&PartitionData) -> bool) -> PartitionData {
        loop {
            if let Some(state) = self.describe_quorum().await.filter(&condition) {
                return state;
            }
            self.clients.dawdle(1).await;
        }
    }

    /// Returns the quorum's leader, once every voter has caught up with it.
    pub(super) async fn await_caught_up_voters(&self) -> i32 {
        let is_caught_up = |it: &PartitionData| {
            it.current_voters.iter().all(|voter| voter.log_end_offset == it.high_watermark)
        };
        self.await_quorum(is_caught_up).await.leader_id
    }

    /// Makes a topic, and waits for every broker to know it.
    pub(super) async fn change_something(&self, name: &str) {
        let id = admin::ensure(&self.clients, admin::topic(name, 1, &[])).await;
        for &broker in self.layout.shape.brokers {
            while !admin::view(&self.clients, broker).await.topics.iter().any(|topic| topic.topic_id == id) {
                self.clients.dawdle(1).await;
            }
        }
    }
}

#[test]
fn a_leader_that_is_killed_or_stopped_is_replaced_without_a_timeout() {
    for_seeds(6, |seed| {
        play(seed, ISOLATED, NO_TIMEOUTS, async |cluster| {
            cluster.change_something("before").await;
            let leader = cluster.await_caught_up_voters().await;
            let end = cluster.with_node(
                leader,
                async |node| {
                    if seed % 2 == 0 { node.kill() } else { node.stop().await }
                },
            );
            end.await;
            cluster.change_something("after").await;
        });
    });
}

#[test]
fn brokers_leave_a_leader_that_only_they_can_reach() {
    for_each_seed(|seed| {
        play(seed, ISOLATED, &[], async |cluster| {
            let leader = cluster.await_caught_up_voters().await;
            let others = ISOLATED.controllers.iter().filter(|&&id| id != leader);
            let directions = others.flat_map(|&other| [(leader, other), (other, leader)]);
            let cut = |(from, to)| cluster.sim.cut(&host(from), &host(to), NetworkCut::Silent);
            let _cuts: Vec<_> = directions.map(cut).collect();
            cluster.change_something("after").await;
        });
    });
}

#[test]
fn a_leader_whose_log_is_stuck_full_or_broken_gives_way_and_its_broker_keeps_up() {
    for_seeds(6, |seed| {
        play(seed, COMBINED, &[], async |cluster| {
            cluster.change_something("before").await;
            let (leader, log) =
                (cluster.await_caught_up_voters().await, Path::new(LOG_DIRS[0]).join(DIRECTORY));
            let fault = cluster.with_node(leader, async |node| match seed % 3 {
                0 => node.process.stall_disk(LOG_DIRS.len()),
                1 => node.disk.set_capacity(log, 0),
                _ => node.disk.fail(DiskOperation::Sync, log, 1),
            });
            fault.await;
            cluster.change_something("during").await;
            cluster.change_something("after").await;
            cluster.await_quorum(|state| state.leader_id != leader).await;
        });
    });
}

#[test]
fn a_power_cut_while_the_quorum_forms_only_delays_it() {
    for_seeds(24, |seed| {
        play(seed, ISOLATED, &[], async |cluster| {
            let (clients, mut rng) = (&cluster.clients, cluster.clients.rng());
            for _ in 0..3 {
                clients.pause_up_to(Duration::from_millis(rng.choice([5, 60, 200]).unwrap())).await;
                let cut = cluster.with_node(rng.choice([7, 7, 8, 9]).unwrap(), async |node| {
                    node.disk.crash_after(0);
                    node.process.kill();
                    node.disk.lose_power();
                    node.restart(1);
                });
                cut.await;
            }
            cluster.change_something("first").await;
            cluster.await_caught_up_voters().await;
        });
    });
}

#[test]
fn the_old_majority_stands_down_when_it_meets_a_recovered_quorum() {
    for_each_seed(|seed| {
        play(seed, ISOLATED, &[], async |cluster| {
            cluster.change_something("before").await;
            cluster.await_caught_up_voters().await;
            for id in ISOLATED.nodes() {
                cluster.kill(id).await;
            }
            let recovery = cluster.with_node(7, async |node| {
                let (mut store, history) =
                    MetadataLogFile::open(node.disk.clone(), LOG_DIRS[0].as_ref(), 0).unwrap().unwrap();
                store.replace(&recover(&history, seed).unwrap().0, 0).unwrap();
            });
            recovery.await;
            for id in [7, 8, 9] {
                cluster.restart(id).await;
            }
            cluster.clients.runtime.sleep(Duration::from_secs(1)).await;
            for &id in ISOLATED.brokers {
                cluster.restart(id).await;
            }
            cluster.change_something("after").await;
            // They follow no other quorum, or they would not be listed here.
            let has_all_brokers =
                |it: &PartitionData| it.observers.iter().map(|it| it.replica_id).eq([1, 2, 3]);
            let state = cluster.await_quorum(has_all_brokers).await;
            assert_eq!((state.leader_id, state.current_voters.len()), (7, 1));
        });
    });
}

#[test]
fn an_entry_may_be_larger_than_any_request_of_a_client() {
    play(0, COMBINED, &[("socket.request.max.bytes", "2000")], async |cluster| {
        admin::ensure(&cluster.clients, admin::topic("wide", 60, &[])).await;
        cluster.await_caught_up_voters().await;
    });
}
