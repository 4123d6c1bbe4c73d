//! A coordinator that must load its log again.

use std::time::Duration;

use super::node::{HOST, LOG_DIRS, Node, PORT};
use super::seeds::for_each_seed;
use super::workload::{Clients, admin};
use crate::client::Connection;
use crate::runtime::sim::{DiskOperation, Sim};
use crate::wire::messages::find_coordinator::FindCoordinatorRequest;
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use crate::wire::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestGroup};
use crate::wire::{ErrorCode, Uuid};

/// A client that never retries, so that the tests see every error.
struct Committer {
    connection: Connection,
    topic_id: Uuid,
}

impl Committer {
    async fn connect(clients: &Clients, topic_id: Uuid) -> Self {
        admin::api_versions(clients).await;
        let mut connection = Connection::open(&*clients.runtime, HOST, PORT, "committer").await.unwrap();
        let find = FindCoordinatorRequest { coordinator_keys: vec!["g".into()], ..Default::default() };
        assert_eq!(connection.call(&find).await.unwrap().coordinators[0].error_code, ErrorCode::None);
        Self { connection, topic_id }
    }

    async fn commit(&mut self, committed_offset: i64) -> ErrorCode {
        let partitions = vec![OffsetCommitRequestPartition { committed_offset, ..Default::default() }];
        let topics =
            vec![OffsetCommitRequestTopic { topic_id: self.topic_id, partitions, ..Default::default() }];
        let request = OffsetCommitRequest { group_id: "g".into(), topics, ..Default::default() };
        self.connection.call(&request).await.unwrap().topics[0].partitions[0].error_code
    }

    async fn committed(&mut self) -> i64 {
        let groups =
            vec![OffsetFetchRequestGroup { group_id: "g".into(), topics: None, ..Default::default() }];
        let response =
            self.connection.call(&OffsetFetchRequest { groups, ..Default::default() }).await.unwrap();
        assert_eq!(response.groups[0].error_code, ErrorCode::None);
        response.groups[0].topics[0].partitions[0].committed_offset
    }
}

#[test]
fn requests_wait_for_a_load_of_many_slices() {
    for_each_seed(|seed| {
        let sim = Sim::new(seed);
        let mut node = Node::start(&sim, 3, &[("offsets.load.buffer.size", "1")]);
        let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
        sim.block_on(async {
            let topic_id = admin::create_topic(&clients).await;
            let mut committer = Committer::connect(&clients, topic_id).await;
            for offset in 1..=40 {
                assert_eq!(committer.commit(offset).await, ErrorCode::None);
            }
            node.kill();
            node.restart(2);
            assert_eq!(Committer::connect(&clients, topic_id).await.committed().await, 40);
        });
    });
}

#[test]
fn a_commit_that_a_full_disk_refuses_is_never_read_and_commits_resume_with_room() {
    for_each_seed(|seed| {
        let sim = Sim::new(seed);
        let node = Node::start(&sim, 3, &[]);
        let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
        sim.block_on(async {
            let mut committer = Committer::connect(&clients, admin::create_topic(&clients).await).await;
            assert_eq!(committer.commit(1).await, ErrorCode::None);

            LOG_DIRS.iter().for_each(|dir| node.disk.set_capacity(dir, 0));
            assert_eq!(committer.commit(2).await, ErrorCode::NotCoordinator);
            assert_eq!(committer.committed().await, 1);

            LOG_DIRS.iter().for_each(|dir| node.disk.set_capacity(dir, 1 << 40));
            clients.runtime.sleep(Duration::from_secs(30)).await;
            assert_eq!(committer.commit(3).await, ErrorCode::None);
            assert_eq!(committer.committed().await, 3);
        });
    });
}

#[test]
fn a_coordinator_whose_every_load_calls_for_a_failing_write_does_not_spin() {
    let sim = Sim::new(0);
    let settings = &[
        ("transactional.id.expiration.ms", "500"),
        ("transaction.state.log.num.partitions", "1"),
        ("log.roll.ms", "60000"),
    ];
    let node = Node::start(&sim, 1, settings);
    let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
    sim.block_on(async {
        admin::api_versions(&clients).await;
        let mut connection = Connection::open(&*clients.runtime, HOST, PORT, "producer").await.unwrap();
        let find =
            FindCoordinatorRequest { key_type: 1, coordinator_keys: vec!["id".into()], ..Default::default() };
        connection.call(&find).await.unwrap();
        let init = InitProducerIdRequest {
            transactional_id: Some("id".into()),
            transaction_timeout_ms: 1,
            ..Default::default()
        };
        assert_eq!(connection.call(&init).await.unwrap().error_code, ErrorCode::None);

        LOG_DIRS.iter().for_each(|dir| node.disk.set_capacity(dir, 0));
        let before = node.disk.count(DiskOperation::Write);
        clients.runtime.sleep(Duration::from_secs(10)).await;
        let writes = node.disk.count(DiskOperation::Write) - before;
        assert!((2..100).contains(&writes), "{writes} writes");
    });
}
