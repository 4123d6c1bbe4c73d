//! One disk's trouble stays that disk's.

use std::time::Duration;

use super::node::{HOST, LOG_DIRS, Node, PORT};
use super::workload::{Clients, PARTITIONS, admin};
use crate::client::Connection;
use crate::runtime::Disk;
use crate::runtime::sim::{DiskOperation, Sim};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::describe_log_dirs::DescribeLogDirsRequest;
use crate::wire::messages::produce::{PartitionProduceData, ProduceRequest, TopicProduceData};

/// The disk that is put in trouble. The other has the metadata log.
const FAULTY: usize = 1;
const SYNCED: super::Settings = &[("log.flush.interval.messages", "1"), ("log.roll.ms", "1000000")];

struct TwoDisks<'a> {
    node: Node<'a>,
    clients: Clients,
    /// The partitions on the faulty disk, and those on the healthy one.
    faulty: Vec<i32>,
    healthy: Vec<i32>,
}

/// One core, so that whatever holds it up holds up every partition.
fn run(test: impl AsyncFnOnce(&mut TwoDisks<'_>)) {
    run_with(SYNCED, test);
}

fn run_with(settings: super::Settings, test: impl AsyncFnOnce(&mut TwoDisks<'_>)) {
    let sim = Sim::new(0);
    let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
    let mut bench =
        TwoDisks { node: Node::start(&sim, 1, settings), clients, faulty: vec![], healthy: vec![] };
    sim.block_on(async {
        bench.clients.topic_id.set(admin::create_topic(&bench.clients).await);
        assert_eq!(bench.produce_to(0..PARTITIONS).await, [Ok(0); PARTITIONS as usize]);
        let names = bench.node.disk.list(LOG_DIRS[FAULTY].as_ref()).unwrap();
        let is_sick = |index: &i32| names.iter().any(|entry| entry.name == format!("events-{index}"));
        (bench.faulty, bench.healthy) = (0..PARTITIONS).partition(is_sick);
        assert_eq!((bench.faulty.len(), bench.healthy.len()), (2, 3));
        test(&mut bench).await;
    });
}

impl TwoDisks<'_> {
    async fn produce_to(&self, partitions: impl IntoIterator<Item = i32>) -> Vec<Result<i64, ErrorCode>> {
        self.produce(b"a value", partitions).await
    }

    async fn produce(
        &self,
        value: &[u8],
        partitions: impl IntoIterator<Item = i32>,
    ) -> Vec<Result<i64, ErrorCode>> {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(self.clients.runtime.unix_ms(), None, Some(value));
        let records = Some(builder.finish().to_bytes());
        let partition_data =
            partitions.into_iter().map(|index| PartitionProduceData { index, records: records.clone() });
        let topic = TopicProduceData {
            topic_id: self.clients.topic_id.get(),
            partition_data: partition_data.collect(),
            ..Default::default()
        };
        let request = ProduceRequest { acks: -1, topic_data: vec![topic], ..Default::default() };
        let mut connection = Connection::open(&*self.clients.runtime, HOST, PORT, "disks").await.unwrap();
        let answers = connection.call(&request).await.unwrap().responses.remove(0).partition_responses;
        answers
            .iter()
            .map(|it| if it.error_code == ErrorCode::None { Ok(it.base_offset) } else { Err(it.error_code) })
            .collect()
    }

    async fn pause(&self, seconds: u64) {
        self.clients.runtime.sleep(Duration::from_secs(seconds)).await;
    }
}

#[test]
fn a_core_never_writes_to_one_of_several_disks_itself() {
    const STALL: Duration = Duration::from_secs(3);
    run(async |bench| {
        bench.node.process.stall_disk(FAULTY);
        bench.node.disk.stall_writes(LOG_DIRS[FAULTY], STALL);
        let (runtime, stalled) = (&bench.clients.runtime, bench.produce_to(bench.faulty.clone()));
        let others = async {
            // Virtual time: a write to the faulty disk from the core would move it on by the whole stall.
            let started = runtime.now();
            for offset in 1..10 {
                assert_eq!(bench.produce_to(bench.healthy.clone()).await, [Ok(offset); 3]);
            }
            assert!(runtime.now() - started < STALL);
            bench.node.disk.heal();
            bench.node.process.resume_disk(FAULTY);
        };
        assert_eq!(futures_lite::future::zip(stalled, others).await.0, [Ok(1); 2]);
    });
}

#[test]
fn requests_for_a_frozen_disk_are_answered_and_free_their_memory_and_their_connections() {
    run(async |bench| {
        bench.node.process.stall_disk(FAULTY);
        let mixed = || bench.produce_to([bench.faulty[0], bench.healthy[0]]);
        let mut answers = crate::client::join_all([mixed(), mixed()]).await;
        answers.push(mixed().await);
        assert!(answers.iter().all(|it| it[0] == Err(ErrorCode::KafkaStorageError) && it[1].is_ok()));
        let mut connection = Connection::open(&*bench.clients.runtime, HOST, PORT, "disks").await.unwrap();
        let described = connection.call(&DescribeLogDirsRequest { topics: None }).await.unwrap();
        assert_eq!(described.faults, ["/disk1 has stalled"]);

        bench.node.process.resume_disk(FAULTY);
        bench.pause(3).await;
        // The first was in the disk's hands.
        assert_eq!(bench.produce_to([bench.faulty[0]]).await, [Ok(2)]);
    });
}

#[test]
fn requests_for_a_frozen_disk_give_up_their_memory_before_the_stall_is_declared() {
    const SETTINGS: super::Settings = &[
        ("queued.max.request.bytes", "50000"),
        ("socket.request.max.bytes", "50000"),
        ("broker.session.timeout.ms", "600000"),
    ];
    run_with(SETTINGS, async |bench| {
        bench.node.process.stall_disk(FAULTY);
        let (runtime, large) = (&bench.clients.runtime, [0; 40_000]);
        let healthy = async {
            bench.pause(1).await;
            runtime
                .before(runtime.now() + Duration::from_secs(10), bench.produce(&large, [bench.healthy[0]]))
                .await
        };
        let (faulty, healthy) =
            futures_lite::future::zip(bench.produce(&large, [bench.faulty[0]]), healthy).await;
        assert_eq!((faulty, healthy), (vec![Err(ErrorCode::KafkaStorageError)], Some(vec![Ok(1)])));
    });
}

#[test]
fn a_stop_flushes_the_disks_beside_a_frozen_one() {
    run(async |bench| {
        bench.node.process.stall_disk(0);
        bench.node.stop().await;
        assert!(bench.node.disk.read("/disk1/.kafka_cleanshutdown".as_ref()).is_ok());
    });
}

#[test]
fn a_pause_of_the_whole_process_counts_against_no_disk() {
    run(async |bench| {
        bench.node.process.stall_disk(FAULTY);
        let pausing = async {
            bench.pause(1).await;
            bench.node.process.pause();
            bench.pause(60).await;
            bench.node.process.resume();
            bench.pause(2).await;
            bench.node.process.resume_disk(FAULTY);
        };
        assert_eq!(futures_lite::future::zip(bench.produce_to([bench.faulty[0]]), pausing).await.0, [Ok(1)]);
    });
}

#[test]
fn a_failed_sync_is_final_for_its_directory_until_a_restart() {
    run(async |bench| {
        bench.node.disk.fail(DiskOperation::Sync, LOG_DIRS[FAULTY], 1);
        for _ in 0..2 {
            assert_eq!(bench.produce_to([bench.faulty[0]]).await, [Err(ErrorCode::KafkaStorageError)]);
            assert_eq!(bench.produce_to([bench.faulty[1]]).await, [Err(ErrorCode::KafkaStorageError)]);
            bench.pause(2).await;
        }
        assert_eq!(bench.produce_to(bench.healthy.clone()).await, [Ok(1); 3]);
        bench.node.kill();
        bench.node.restart(2);
        bench.pause(1).await;
        assert_eq!(bench.produce_to([bench.faulty[1]]).await, [Ok(1)]);
    });
}

#[test]
fn partitions_of_a_disk_that_is_unreadable_at_start_stay_offline_and_are_not_made_again() {
    run(async |bench| {
        bench.node.kill();
        bench.node.disk.fail(DiskOperation::Read, LOG_DIRS[FAULTY], u64::MAX);
        bench.node.restart(2);
        bench.pause(1).await;
        assert_eq!(bench.produce_to(bench.faulty.clone()).await, [Err(ErrorCode::KafkaStorageError); 2]);
        assert_eq!(bench.produce_to(bench.healthy.clone()).await, [Ok(1); 3]);

        bench.node.kill();
        bench.node.disk.heal();
        bench.node.restart(3);
        bench.pause(1).await;
        assert_eq!(bench.produce_to(bench.faulty.clone()).await, [Ok(1); 2]);
    });
}

#[test]
fn a_full_disk_refuses_writes_and_takes_them_again_when_there_is_room() {
    run(async |bench| {
        bench.node.disk.set_capacity(LOG_DIRS[FAULTY], 0);
        assert_eq!(bench.produce_to(bench.faulty.clone()).await, [Err(ErrorCode::KafkaStorageError); 2]);
        assert_eq!(bench.produce_to(bench.healthy.clone()).await, [Ok(1); 3]);
        bench.pause(2).await;
        bench.node.disk.set_capacity(LOG_DIRS[FAULTY], 1 << 30);
        bench.pause(2).await;
        assert_eq!(bench.produce_to(bench.faulty.clone()).await, [Ok(1); 2]);
    });
}
