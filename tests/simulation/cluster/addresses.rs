//! Nodes that are given other addresses and listeners than those in the metadata log.

use super::Cluster;
use super::layout::{COMBINED, CONTROLLER_PORT, ISOLATED, ONE_CONTROLLER};
use super::quorum::play;
use crate::simulation::node::{PORT, host};
use crate::simulation::seeds::{for_each_seed, for_seeds};

const NEW_PORT: u16 = 9193;
const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

/// What a node's settings say of the controllers.
struct Plan<'a> {
    listener: &'a str,
    /// One of the two ways to list them.
    key: &'a str,
    /// The port of each, as far as this node is told.
    port: &'a dyn Fn(i32) -> u16,
}

impl Cluster<'_> {
    async fn restart_with(&self, id: i32, Plan { listener, key, port }: &Plan<'_>) {
        let shape = self.layout.shape;
        let listeners = |host: &str| {
            let broker = shape.brokers.contains(&id).then(|| format!("PLAINTEXT://{host}:{PORT}"));
            let controller =
                shape.controllers.contains(&id).then(|| format!("{listener}://{host}:{}", port(id)));
            broker.into_iter().chain(controller).collect::<Vec<_>>().join(",")
        };
        let item = |&id: &i32| {
            let prefix = if *key == VOTERS { format!("{id}@") } else { String::new() };
            format!("{prefix}{}:{}", host(id), port(id))
        };
        let mut settings = self.layout.settings_of(id);
        settings.retain(|(key, _)| *key != VOTERS);
        settings.extend([
            ("listeners", listeners("0.0.0.0")),
            ("advertised.listeners", listeners(&host(id))),
            ("controller.listener.names", listener.to_string()),
        ]);
        let list = shape.controllers.iter().map(item).collect::<Vec<_>>().join(",");
        let settings = settings.iter().map(|(key, value)| (*key, value.as_str()));
        let settings: Vec<_> = settings.chain([(*key, list.as_str())]).collect();
        self.with_node(id, async |node| node.configure(&settings)).await;
        self.restart(id).await;
    }

    async fn prove_whole(&self, topic: &str) {
        self.change_something(topic).await;
        self.await_healing().await.unwrap();
    }
}

#[test]
fn a_stopped_cluster_forms_again_at_new_addresses() {
    for_seeds(12, |seed| {
        let shape = [COMBINED, ISOLATED, ONE_CONTROLLER][seed as usize % 3];
        let key = [VOTERS, BOOTSTRAP_SERVERS][seed as usize % 2];
        let listener = ["CONTROLLER", "RENAMED"][seed as usize / 6 % 2];
        play(seed, shape, &[], async |cluster| {
            cluster.prove_whole("before").await;
            for id in shape.nodes() {
                cluster.kill(id).await;
            }
            for id in shape.nodes() {
                cluster.restart_with(id, &Plan { listener, key, port: &|_| NEW_PORT }).await;
            }
            cluster.prove_whole("after").await;
        });
    });
}

#[test]
fn voters_that_have_swapped_addresses_find_each_other() {
    for_each_seed(|seed| {
        play(seed, ISOLATED, &[], async |cluster| {
            cluster.prove_whole("before").await;
            for id in ISOLATED.nodes() {
                cluster.kill(id).await;
            }
            let successor = |id: i32| 7 + (id - 6) % 3;
            let list = match seed % 2 {
                0 => (VOTERS, [7, 8, 9].map(|id| format!("{id}@{}:{CONTROLLER_PORT}", host(successor(id))))),
                _ => (BOOTSTRAP_SERVERS, [7, 8, 9].map(|id| format!("{}:{CONTROLLER_PORT}", host(id)))),
            };
            let mut disks = Vec::new();
            for id in [7, 8, 9] {
                disks.push((id, cluster.with_node(id, async |node| node.disk.clone()).await.unwrap()));
            }
            for (id, disk) in disks {
                let (mut settings, machine) = (cluster.layout.settings_of(successor(id)), successor(id));
                settings.retain(|(key, _)| *key != VOTERS);
                settings.extend([("node.id", id.to_string()), (list.0, list.1.join(","))]);
                let settings: Vec<_> = settings.iter().map(|(key, value)| (*key, value.as_str())).collect();
                let moved = cluster.with_node(machine, async |node| {
                    node.disk = disk;
                    node.configure(&settings);
                    node.restart(1);
                });
                moved.await;
            }
            // The brokers' lists are now wrong about every id.
            for &id in ISOLATED.brokers {
                cluster.restart(id).await;
            }
            cluster.change_something("after").await;
            cluster.await_caught_up_voters().await;
        });
    });
}

#[test]
fn voters_move_one_at_a_time_past_lists_that_are_out_of_date() {
    for_seeds(4, |seed| {
        let key = [VOTERS, BOOTSTRAP_SERVERS][seed as usize % 2];
        play(seed, [COMBINED, ISOLATED][seed as usize / 2 % 2], &[], async |cluster| {
            cluster.prove_whole("before").await;
            for &id in cluster.layout.shape.controllers {
                cluster.stop(id).await;
                let port = |other| if other == id { NEW_PORT } else { CONTROLLER_PORT };
                cluster.restart_with(id, &Plan { listener: "CONTROLLER", key, port: &port }).await;
                cluster.prove_whole(&format!("after-{id}")).await;
            }
        });
    });
}
