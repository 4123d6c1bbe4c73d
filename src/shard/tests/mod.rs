//! A whole node of two cores, in the simulator.

mod handovers;

use std::path::Path;
use std::time::Duration;

use super::*;
use crate::controller::{CreateTopics, DeleteTopics};
use crate::runtime::sim::{DiskOperation, Process, Sim, SimDisk};
use crate::runtime::{Disk, Lanes};
use crate::security::Keyring;
use crate::wire::ErrorCode;
use crate::wire::messages::create_topics::CreatableTopic;
use crate::wire::messages::delete_topics::DeleteTopicState;

const METADATA_DIR: &str = "/metadata";

struct Node<'a> {
    sim: &'a Sim,
    process: Process,
    shards: Vec<Rc<Shard>>,
}

impl<'a> Node<'a> {
    fn start(sim: &'a Sim, disk: &Arc<SimDisk>) -> Result<Self, QuorumStartError> {
        let config = Arc::new(
            BrokerConfig::from_pairs(&[
                ("log.dirs", "/data"),
                ("metadata.log.dir", METADATA_DIR),
                ("metadata.log.max.record.bytes.between.snapshots", "4096"),
                ("millrace.disk.reserve.bytes", "0"),
                ("millrace.journal.bytes", "16384"),
                ("offsets.topic.num.partitions", "3"),
            ])
            .unwrap(),
        );
        let process = sim.start("node", 2, disk.clone());
        let keyring = Keyring::load(&config, &**disk).unwrap();
        let start = |(core, lanes)| Shard::start(process.core(core), config.clone(), keyring.clone(), lanes);
        let node =
            Self { shards: Lanes::mesh(2, 2).into_iter().enumerate().map(start).collect(), sim, process };
        sim.block_on(async {
            let shard = &node.shards[0];
            let (cluster_id, directory_id) = shard.log_dirs.claim_directories().await.unwrap();
            let cluster_id = shard
                .cluster
                .raft
                .start(NodeIdentity { cluster_id, directory_id, endpoints: Vec::new() })
                .await?;
            shard.log_dirs.identify_directories(cluster_id).await.unwrap();
            drop(shard.cluster.lifecycle.start(Vec::new(), shard.log_dirs.disk_identity()));
            shard.cluster.lifecycle.await_registration().await;
            shard.cluster.lifecycle.unfence().await;
            Ok::<_, QuorumStartError>(())
        })?;
        Ok(node)
    }

    fn create(&self, name: &str) -> Result<(), ErrorCode> {
        let topics = vec![CreatableTopic {
            name: name.into(),
            num_partitions: -1,
            replication_factor: -1,
            ..Default::default()
        }];
        let reply = self.sim.block_on(
            self.shards[1]
                .cluster
                .controller
                .command(CreateTopics { topics, validate_only: false, allowance: Default::default() }, 1000),
        );
        reply.unwrap().and_then(|mut results| results.remove(0)).map(drop).map_err(|error| error.code)
    }

    fn producer_id(&self, core: usize) -> Option<i64> {
        self.sim.block_on(self.shards[core].cluster.controller.new_producer_id())
    }

    fn wait(&self, seconds: u64) {
        self.sim.block_on(self.shards[0].core.runtime.sleep(Duration::from_secs(seconds)));
    }

    fn leader_epoch(&self, topic: &str) -> Option<i32> {
        let epoch_on =
            |core: usize| Some(self.shards[core].core.image().topic(topic)?.partitions[0].leader_epoch);
        assert_eq!(epoch_on(0), epoch_on(1));
        epoch_on(0)
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        self.process.kill();
    }
}

fn power_cycle<'a>(node: Node<'a>, disk: &Arc<SimDisk>) -> Node<'a> {
    let sim = node.sim;
    drop(node);
    disk.lose_power();
    Node::start(sim, disk).unwrap()
}

fn log_file() -> std::path::PathBuf {
    Path::new(METADATA_DIR).join("__cluster_metadata-0/00000000000000000000.log")
}

#[test]
fn an_answered_command_is_on_every_core_and_outlives_a_power_cut() {
    let sim = Sim::new(1);
    let disk = sim.disk();
    let mut node = Node::start(&sim, &disk).unwrap();
    let mut ids = Vec::new();
    for restart in 0..20 {
        let name = format!("topic-{restart}");
        assert_eq!(node.create(&name), Ok(()));
        assert_eq!(node.leader_epoch(&name), Some(0));
        ids.extend([0, 1, 0].map(|core| node.producer_id(core).unwrap()));
        node = power_cycle(node, &disk);
        assert_eq!(node.leader_epoch("topic-0"), Some(2 * (restart + 1)));
    }
    assert_eq!(node.shards[0].core.image().topics().count(), 20);
    assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), ids.len());
    assert!(disk.read(&log_file()).unwrap().len() < 10_000, "snapshots were not taken");
}

#[test]
fn a_full_disk_fails_commands_retriably_and_does_not_stop_a_start() {
    let sim = Sim::new(2);
    let disk = sim.disk();
    let node = Node::start(&sim, &disk).unwrap();
    node.create("old").unwrap();
    disk.set_capacity(METADATA_DIR, 0);
    assert_eq!(node.create("new"), Err(ErrorCode::KafkaStorageError));
    assert_eq!(node.producer_id(0), None);

    let node = power_cycle(node, &disk);
    assert_eq!((node.leader_epoch("old"), node.leader_epoch("new")), (Some(0), None));

    disk.set_capacity(METADATA_DIR, 1 << 20);
    node.wait(60);
    assert_eq!(node.leader_epoch("old"), Some(2));
    let topics = vec![DeleteTopicState { name: Some("old".into()), ..Default::default() }];
    sim.block_on(
        node.shards[0].cluster.controller.command(DeleteTopics { topics, allowance: Default::default() }, 0),
    )
    .unwrap()
    .unwrap();
    assert_eq!((node.create("new"), node.leader_epoch("old")), (Ok(()), None));
}

#[test]
fn a_change_in_doubt_gets_no_definite_error() {
    let sim = Sim::new(3);
    let disk = sim.disk();
    let node = Node::start(&sim, &disk).unwrap();
    node.process.stall_disk(1);
    assert_eq!(node.create("late"), Err(ErrorCode::RequestTimedOut));
    assert_eq!(node.leader_epoch("late"), None);
    node.process.resume_disk(1);
    assert_eq!(node.create("late"), Err(ErrorCode::TopicAlreadyExists));

    disk.fail(DiskOperation::Sync, METADATA_DIR, 1);
    assert_eq!(node.create("unsynced"), Err(ErrorCode::RequestTimedOut));
    assert_eq!(node.create("after"), Err(ErrorCode::KafkaStorageError));
}

#[test]
fn partitions_without_their_metadata_log_stop_the_start() {
    let sim = Sim::new(4);
    let disk = sim.disk();
    let node = Node::start(&sim, &disk).unwrap();
    node.create("precious").unwrap();
    node.wait(1);
    drop(node);
    disk.restart();
    disk.remove_file(&log_file()).unwrap();
    assert!(matches!(Node::start(&sim, &disk), Err(QuorumStartError::LogMissing { .. })));
}

#[test]
fn the_offsets_topic_is_made_compacted() {
    let sim = Sim::new(5);
    let node = Node::start(&sim, &sim.disk()).unwrap();
    sim.block_on(node.shards[1].cluster.controller.ensure_topic("__consumer_offsets"));
    let topic = node.shards[1].core.image().topic("__consumer_offsets").cloned().unwrap();
    assert_eq!((topic.partitions.len(), topic.configs["cleanup.policy"].as_str()), (3, "compact"));
}
