//! A broker that cannot take a partition's writes gives way to those that can, and comes back by itself.

use std::path::Path;
use std::time::Duration;

use super::Cluster;
use super::moment::Moment;
use super::stage::{PARTITION, check};
use crate::client::Connection;
use crate::runtime::Disk;
use crate::simulation::node::{LOG_DIRS, PORT, Settings, host};
use crate::simulation::workload::{TOPIC, admin};
use crate::wire::ApiKey;
use crate::wire::messages::metadata::{MetadataRequest, MetadataResponsePartition};

/// So that nothing but stepping aside takes a follower out of sync.
const NO_LAG_LIMIT: (&str, &str) = ("replica.lag.time.max.ms", "600000");
const PATIENT: Settings = &[NO_LAG_LIMIT];
const SYNCED: Settings = &[NO_LAG_LIMIT, ("log.flush.interval.messages", "1")];
/// The leader and a follower, each with the replicas that it leaves.
const VICTIMS: [(i32, [i32; 2]); 2] = [(1, [2, 3]), (3, [1, 2])];
const ROOMY: u64 = 1 << 40;

impl Cluster<'_> {
    async fn set_room(&self, broker: i32, bytes: u64) {
        self.with_node(broker, async |node| LOG_DIRS.map(|dir| node.disk.set_capacity(dir, bytes))).await;
    }

    /// With two cores. Broker 1 leads again afterwards.
    async fn restart_in_sync(&self, id: i32) {
        self.stop(id).await;
        self.restart(id).await;
        self.await_healing().await.unwrap();
        self.elect_preferred_leaders().await;
    }

    /// Even the idle replica that has every record must stay out.
    async fn writes_go_on_with_only(&self, isr: &[i32]) {
        self.write().await;
        self.await_isr(isr).await;
        for _ in 0..8 {
            self.let_things_settle().await;
            let view = admin::view(&self.clients, isr[0]).await;
            assert!(
                view.topics.iter().flat_map(|it| &it.partitions).all(|it| it.isr_nodes.len() == isr.len())
            );
        }
    }
}

#[test]
fn a_replica_on_a_full_disk_steps_aside_until_there_is_room() {
    for (victim, others) in VICTIMS {
        check(PATIENT, async |cluster| {
            cluster.set_room(victim, 0).await;
            cluster.await_isr(&others).await;
            cluster.clients.runtime.sleep(Duration::from_secs(1)).await;
            cluster.writes_go_on_with_only(&others).await;
            cluster.set_room(victim, ROOMY).await;
            cluster.await_isr(&[1, 2, 3]).await;
        });
    }
}

#[test]
fn when_all_disks_fill_the_leader_stays_and_serves_reads_and_gives_way_to_those_that_get_room() {
    check(PATIENT, async |cluster| {
        let (clients, topic) = (&cluster.clients, (TOPIC, cluster.clients.topic_id.get()));
        // Its followers are the first to find out, or it would have somebody to give way to.
        for brokers in [&[2, 3][..], &[1]] {
            for &broker in brokers {
                cluster.set_room(broker, 0).await;
            }
            cluster.await_isr(&[1]).await;
        }
        clients.runtime.sleep(Duration::from_millis(1200)).await;
        cluster.await_partition(1, |it| it.leader_id == 1 && it.isr_nodes[..] == [1]).await;
        assert!(admin::offset(clients, topic, PARTITION, -1).await > 0);
        for broker in [2, 3] {
            cluster.set_room(broker, ROOMY).await;
        }
        cluster.await_isr(&[2, 3]).await;
        cluster.write().await;
        cluster.set_room(1, ROOMY).await;
    });
}

#[test]
fn a_replica_that_stepped_aside_for_lack_of_room_has_lost_nothing_and_leads_if_no_other_can() {
    check(PATIENT, async |cluster| {
        cluster.kill(3).await;
        cluster.await_isr(&[1, 2]).await;
        cluster.write().await;
        cluster.set_room(1, 0).await;
        cluster.await_isr(&[2]).await;
        cluster.kill(2).await;
        cluster.await_partition(1, |it| it.leader_id == 1).await;
        cluster.set_room(1, ROOMY).await;
        for broker in [2, 3] {
            cluster.restart(broker).await;
        }
    });
}

#[test]
fn a_replica_on_a_frozen_disk_steps_aside_until_it_thaws() {
    for (victim, others) in VICTIMS {
        check(PATIENT, async |cluster| {
            cluster.with_node(victim, async |node| [0, 1].map(|disk| node.process.stall_disk(disk))).await;
            cluster.clients.runtime.sleep(Duration::from_millis(1500)).await;
            cluster.writes_go_on_with_only(&others).await;
            cluster.with_node(victim, async |node| [0, 1].map(|disk| node.process.resume_disk(disk))).await;
            cluster.await_isr(&[1, 2, 3]).await;
        });
    }
}

#[test]
fn a_start_goes_on_without_a_disk_that_is_frozen_or_freezes_meanwhile() {
    for is_claimed in [false, true] {
        check(PATIENT, async |cluster| {
            cluster.stop(3).await;
            cluster.await_isr(&[1, 2]).await;
            let registration = cluster.trap_from(3, Moment::Of(ApiKey::BrokerRegistration));
            cluster.restart(3).await;
            let held = if is_claimed { Some(registration.next().await) } else { None };
            cluster.with_node(3, async |node| node.process.stall_disk(1)).await;
            drop((held, registration));
            let is_in_sync = |it: &MetadataResponsePartition| it.isr_nodes.contains(&3);
            let is_offline = |it: &MetadataResponsePartition| it.offline_replicas == [3];
            loop {
                let view = admin::view(&cluster.clients, 3).await;
                let partitions = || view.topics.iter().flat_map(|topic| &topic.partitions);
                if partitions().any(is_in_sync) && partitions().any(is_offline) {
                    break;
                }
                cluster.let_things_settle().await;
            }
            cluster.kill(3).await;
            cluster.restart(3).await;
        });
    }
}

#[test]
fn a_replica_whose_syncs_hang_steps_aside() {
    for (victim, others) in VICTIMS {
        check(SYNCED, async |cluster| {
            let delay =
                async |by| cluster.with_node(victim, async |it| it.process.delay_sync_results(by)).await;
            delay(Duration::from_secs(2)).await;
            futures_lite::future::zip(cluster.write(), cluster.await_isr(&others)).await;
            delay(Duration::ZERO).await;
            cluster.await_isr(&[1, 2, 3]).await;
        });
    }
}

#[test]
fn a_replica_whose_writes_keep_failing_on_a_sound_disk_steps_aside() {
    for (victim, others) in VICTIMS {
        check(&[NO_LAG_LIMIT, ("log.roll.ms", "10")], async |cluster| {
            // Without its directory, no segment can be made.
            let (name, disk) =
                (format!("{TOPIC}-{PARTITION}"), cluster.with_node(victim, async |it| it.disk.clone()));
            let rename = |disk: &dyn Disk, from: &str, to: &str| {
                let results =
                    LOG_DIRS.map(|dir| disk.rename(&Path::new(dir).join(from), &Path::new(dir).join(to)));
                assert!(results.iter().any(Result::is_ok));
            };
            let disk = disk.await.unwrap();
            cluster.let_things_settle().await;
            rename(&*disk, &name, "away");
            cluster.write().await;
            cluster.await_isr(&others).await;
            rename(&*disk, "away", &name);
            cluster.await_isr(&[1, 2, 3]).await;
        });
    }
}

#[test]
fn any_stuck_core_takes_a_broker_out_of_its_isrs_until_it_runs_again() {
    for ((victim, others), core) in [(VICTIMS[0], 0), (VICTIMS[0], 1), (VICTIMS[1], 1)] {
        check(PATIENT, async |cluster| {
            cluster.restart_in_sync(victim).await;
            cluster.with_node(victim, async |node| node.process.stick_core(core)).await;
            cluster.await_isr(&others).await;
            cluster.let_things_settle().await;
            cluster.writes_go_on_with_only(&others).await;
            cluster.with_node(victim, async |node| node.process.free_core(core)).await;
            cluster.await_isr(&[1, 2, 3]).await;
        });
    }
}

#[test]
fn a_controller_with_a_stuck_core_still_elects() {
    check(PATIENT, async |cluster| {
        cluster.restart_in_sync(9).await;
        cluster.with_node(9, async |node| node.process.stick_core(1)).await;
        cluster.kill(1).await;
        cluster.await_isr(&[2, 3]).await;
        cluster.write().await;
        cluster.with_node(9, async |node| node.process.free_core(1)).await;
        cluster.restart(1).await;
    });
}

#[test]
fn without_the_first_core_the_others_send_their_clients_away() {
    check(PATIENT, async |cluster| {
        cluster.restart_in_sync(1).await;
        let (runtime, mut calls) = (&cluster.clients.runtime, Vec::new());
        for _ in 0..8 {
            let mut connection = Connection::open(&**runtime, &host(1), PORT, "health").await.unwrap();
            calls.push(async move { connection.call(&MetadataRequest::default()).await.is_ok() });
        }
        cluster.with_node(1, async |node| node.process.stick_core(0)).await;
        cluster.await_isr(&[2, 3]).await;
        runtime.sleep(Duration::from_millis(400)).await;
        let deadline = runtime.now() + Duration::from_millis(200);
        let answers =
            crate::client::join_all(calls.into_iter().map(|call| runtime.before(deadline, call))).await;
        assert!(answers.contains(&Some(false)) && !answers.contains(&Some(true)), "{answers:?}");
        cluster.with_node(1, async |node| node.process.free_core(0)).await;
    });
}
