//! What followers do about long polls, limits, and disks that fail, fill or forget.

use std::io::IoSlice;
use std::path::PathBuf;
use std::time::Duration;

use futures_lite::future::zip;

use super::Cluster;
use super::moment::{Moment, body};
use super::stage::{PARTITION, check};
use crate::runtime::Disk;
use crate::runtime::sim::DiskOperation;
use crate::simulation::node::{LOG_DIRS, Settings};
use crate::simulation::workload::plain_producer::{Acks, PlainProducer};
use crate::simulation::workload::{TOPIC, admin, audit, table};
use crate::wire::messages::alter_replica_log_dirs::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic, AlterReplicaLogDirsRequest,
};
use crate::wire::messages::fetch::FetchRequest;
use crate::wire::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};

const SECOND: Duration = Duration::from_secs(1);
const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;

impl Cluster<'_> {
    /// The log directory in which a broker keeps the partition.
    pub(super) async fn dir_on(&self, broker: i32) -> Option<&'static str> {
        let find = self.with_node(broker, async |node| {
            LOG_DIRS.into_iter().find(|dir| node.disk.list(&partition_in(dir)).is_ok())
        });
        find.await.flatten()
    }

    async fn await_dir_on(&self, broker: i32, dir: Option<&str>) {
        while self.dir_on(broker).await != dir {
            self.let_things_settle().await;
        }
    }

    async fn configure(&self, resource_type: i8, resource: &str, name: &str, value: &str) {
        let configs =
            vec![AlterableConfig { name: name.into(), config_operation: 0, value: Some(value.into()) }];
        let resources = vec![AlterConfigsResource { resource_type, resource_name: resource.into(), configs }];
        let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
        let altered = self.clients.persist(async |connection| {
            self.clients.succeeded(connection.call(&request).await?.responses[0].error_code)
        });
        altered.await;
        self.let_things_settle().await;
    }
}

pub(super) fn partition_in(dir: &str) -> PathBuf {
    format!("{dir}/{TOPIC}-{PARTITION}").into()
}

#[test]
fn fetches_name_no_partition_until_a_record_is_written() {
    check(&[], async |cluster| {
        let runtime = &cluster.clients.runtime;
        runtime.sleep(SECOND).await;
        let naming = cluster.sim.trap(|request| {
            Moment::Replication.is_marked_by(request)
                && body::<FetchRequest>(request).is_some_and(|it| !it.topics.is_empty())
        });
        assert!(runtime.before(runtime.now() + SECOND, naming.next()).await.is_none());
        PlainProducer::new(&cluster.clients).write(PARTITION, Acks::Leader).await;
        let request = body::<FetchRequest>(&naming.next().await.request).unwrap();
        assert_eq!((request.topics.len(), request.topics[0].partitions.len()), (1, 1));
    });
}

/// Every write takes the partition out of its session for a sync, and an election brings it to a busy one.
#[test]
fn no_partition_waits_out_a_long_poll() {
    const ENDLESS_POLLS: Settings = &[
        ("replica.fetch.wait.max.ms", "3600000"),
        ("replica.lag.time.max.ms", "7200000"),
        ("log.flush.interval.messages", "1"),
    ];
    check(ENDLESS_POLLS, async |cluster| {
        for leader in [1, 2] {
            cluster.stop(leader).await;
            cluster.write().await;
            cluster.restart(leader).await;
            cluster.await_isr(&[3, 2, 1]).await;
        }
    });
}

#[test]
fn a_leader_whose_disk_fails_gives_way() {
    check(&[], async |cluster| {
        let dir = cluster.dir_on(1).await.unwrap();
        cluster.with_node(1, async |node| node.disk.fail(DiskOperation::Write, partition_in(dir), 1)).await;
        cluster.write().await;
        cluster.await_partition(1, |it| it.leader_id != 1 && it.offline_replicas == [1]).await;
        cluster.kill(1).await;
        cluster.restart(1).await;
    });
}

#[test]
fn a_follower_on_a_full_disk_drops_out_and_comes_back() {
    check(&[], async |cluster| {
        let dir = cluster.dir_on(2).await.unwrap();
        cluster.with_node(2, async |node| node.disk.set_capacity(dir, 0)).await;
        cluster.write().await;
        cluster.await_isr(&[1, 3]).await;
        cluster.with_node(2, async |node| node.disk.set_capacity(dir, 1 << 30)).await;
        cluster.await_isr(&[1, 2, 3]).await;
    });
}

/// Broker 1 stops last and cleanly, so it would be the first choice.
#[test]
fn a_replica_whose_log_has_vanished_is_not_elected() {
    check(&[], async |cluster| {
        let dir = cluster.dir_on(1).await.unwrap();
        for broker in [3, 2, 1] {
            cluster.stop(broker).await;
        }
        let elsewhere = PathBuf::from(dir).join("elsewhere");
        cluster.with_node(1, async |node| node.disk.rename(&partition_in(dir), &elsewhere).unwrap()).await;
        for broker in [1, 3, 2] {
            cluster.restart(broker).await;
            cluster.clients.runtime.sleep(SECOND).await;
        }
    });
}

#[test]
fn a_replica_that_is_reassigned_away_is_deleted_even_if_it_is_down_and_can_come_back() {
    check(&[], async |cluster| {
        for is_down in [false, true] {
            if is_down {
                cluster.stop(3).await;
            }
            while cluster.dir_on(3).await.is_some() {
                cluster.ask_to_move(TOPIC, &[PARTITION], || Some(vec![1, 2])).await;
                let moved = cluster.await_partition(1, |partition| partition.replica_nodes[..] == [1, 2]);
                let runtime = &cluster.clients.runtime;
                if runtime.before(runtime.now() + SECOND, moved).await.is_some() {
                    break;
                }
            }
            if is_down {
                cluster.restart(3).await;
            }
            cluster.await_dir_on(3, None).await;
            cluster.write().await;
            cluster.ask_to_move(TOPIC, &[PARTITION], || Some(vec![1, 2, 3])).await;
            cluster.await_isr(&[1, 2, 3]).await;
        }
    });
}

#[test]
fn a_throttle_holds_back_only_a_follower_that_is_out_of_sync() {
    const RATE: &str = "follower.replication.throttled.rate";
    check(&[("replica.fetch.max.bytes", "1")], async |cluster| {
        cluster.configure(TOPIC_RESOURCE, TOPIC, "follower.replication.throttled.replicas", "*").await;
        cluster.configure(BROKER_RESOURCE, "", RATE, "1").await;
        cluster.stop(2).await;
        for _ in 0..3 {
            cluster.write().await;
        }
        cluster.restart(2).await;
        cluster.clients.runtime.sleep(3 * SECOND).await;
        cluster.await_isr(&[1, 3]).await;
        cluster.configure(BROKER_RESOURCE, "", RATE, "1000000").await;
        cluster.await_isr(&[1, 2, 3]).await;
    });
}

#[test]
fn a_follower_moves_between_disks_at_the_rate_that_it_is_given() {
    const RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
    check(&[], async |cluster| {
        let (clients, from) = (&cluster.clients, cluster.dir_on(2).await);
        let to = LOG_DIRS.into_iter().find(|&dir| Some(dir) != from).unwrap();
        cluster.configure(BROKER_RESOURCE, "", RATE, "1").await;
        let topics = vec![AlterReplicaLogDirTopic { name: TOPIC.into(), partitions: vec![PARTITION] }];
        let request =
            AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path: to.into(), topics }] };
        let begun = clients.persist_at(
            || 2,
            async |connection| {
                clients.succeeded(connection.call(&request).await?.results[0].partitions[0].error_code)
            },
        );
        begun.await;
        clients.runtime.sleep(3 * SECOND).await;
        assert_eq!(cluster.dir_on(2).await, from);

        cluster.configure(BROKER_RESOURCE, "", RATE, "1000000").await;
        while cluster.dir_on(2).await != Some(to) {
            cluster.write().await;
        }
    });
}

/// The checkers compare the replicas byte for byte.
#[test]
fn a_damaged_replica_is_fetched_again() {
    const MAGIC_POSITION: u64 = 16;
    check(&[], async |cluster| {
        let segment = partition_in(cluster.dir_on(2).await.unwrap()).join(format!("{:020}.log", 0));
        cluster.stop(2).await;
        let spoil = |disk: &dyn Disk| disk.open(&segment)?.write_at(MAGIC_POSITION, &[IoSlice::new(&[9])]);
        cluster.with_node(2, async |node| spoil(&*node.disk).unwrap()).await;
        cluster.restart(2).await;
        cluster.await_isr(&[1, 2, 3]).await;
    });
}

/// While one replica is away, another drops tombstones as a follower, and is then elected.
#[test]
fn a_replica_that_missed_tombstones_brings_no_key_back() {
    miss_tombstones(false);
}

#[test]
fn nor_does_it_under_a_leader_that_has_forgotten_its_high_watermark() {
    miss_tombstones(true);
}

fn miss_tombstones(successor_crashes: bool) {
    check(&[("replica.high.watermark.checkpoint.interval.ms", "3600000")], async |cluster| {
        let (clients, topic_id) = (&*cluster.clients, table::create(&cluster.clients).await);
        clients.runtime.sleep(SECOND).await;
        let view = admin::view(clients, 1).await;
        let partition = &view.topics.iter().find(|topic| topic.topic_id == topic_id).unwrap().partitions[0];
        let [leader, successor, absent] = partition.replica_nodes[..] else { panic!("not three replicas") };
        zip(table::run(clients, topic_id), async {
            clients.runtime.sleep(4 * SECOND).await;
            cluster.stop(absent).await;
            clients.runtime.sleep(4 * SECOND).await;
            clients.winding_down.set(true);
        })
        .await;
        clients.winding_down.set(false);
        clients.runtime.sleep(2 * SECOND).await;
        cluster.stop(leader).await;
        if successor_crashes {
            cluster.kill(successor).await;
            cluster.restart(successor).await;
        }
        cluster.restart(absent).await;
        clients.runtime.sleep(SECOND).await;
        cluster.restart(leader).await;
        cluster.await_healing().await.unwrap();

        let written = std::mem::take(&mut clients.history.borrow_mut().table);
        for (broker, copy) in audit::copies(clients, (table::NAME, topic_id), 0).await {
            assert_eq!(table::replay(&copy), written, "on broker {broker}");
        }
    });
}

#[test]
fn a_stalled_disk_holds_up_only_its_own_followers() {
    const STALL: Duration = Duration::from_millis(30);
    check(&[("replica.lag.time.max.ms", "60000"), ("broker.session.timeout.ms", "60000")], async |cluster| {
        // Broker 1 follows broker 3 in all the other partitions.
        let on_disk = async |number: usize| {
            let list = cluster.with_node(1, async |node| node.disk.list(LOG_DIRS[number].as_ref()).unwrap());
            let names = list.await.unwrap();
            (1..).find(|index| names.iter().any(|entry| entry.name == format!("{TOPIC}-{index}"))).unwrap()
        };
        let (healthy, faulty) = (on_disk(0).await, on_disk(1).await);
        cluster.with_node(1, async |node| node.disk.stall_writes(LOG_DIRS[1], STALL)).await;
        cluster.with_node(1, async |node| node.process.stall_disk(1)).await;
        let mut producer = PlainProducer::new(&cluster.clients);
        assert!(!producer.write(faulty, Acks::All).await);
        producer.get_one_through(healthy).await;
        cluster.with_node(1, async |node| node.disk.heal()).await;
        cluster.with_node(1, async |node| node.process.resume_disk(1)).await;
        producer.get_one_through(faulty).await;
    });
}
