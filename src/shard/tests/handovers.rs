//! What can come between the steps of a handover. A test keeps a partition on its old core by holding it.

use futures_lite::future::zip;

use super::*;
use crate::metadata::PartitionId;
use crate::partition::Acks;
use crate::runtime::CoreLoad;
use crate::shard::core::Handover;
use crate::shard::replicas::PartitionRef;
use crate::shard::replicas::testing::batch;

const OLD: CoreId = CoreId(1);
const NEW: CoreId = FIRST_CORE;

impl Node<'_> {
    /// A partition of the old core, which holds one record.
    fn partition(&self) -> PartitionId {
        ["first", "second"].into_iter().for_each(|name| self.create(name).unwrap());
        let id = PartitionId { topic: self.shards[0].core.image().topic("second").unwrap().id, index: 0 };
        assert_eq!((self.owner(id), self.sim.block_on(self.produce(id))), (Some(OLD), Ok(0)));
        id
    }

    fn owner(&self, id: PartitionId) -> Option<CoreId> {
        self.shards[0].core.owner(id)
    }

    fn produce(&self, partition: PartitionId) -> impl Future<Output = Result<i64, ErrorCode>> + use<> {
        let message = AppendRecords {
            batches: vec![PartitionRecords { position: (0, 0), partition, records: batch(0).to_bytes() }],
            version: 12,
            required: RequiredAcks { acks: Acks::All, timeout_ms: 1000 },
            verification: None,
            unrouted: None,
        };
        let answer = self.shards[0].ask(self.owner(partition).unwrap(), message);
        async { answer.await.unwrap().remove(0).1.map(|info| info.base_offset).map_err(|error| error.code) }
    }

    fn begin_handover(&self, partition: PartitionId) {
        let balancer = self.shards[0].balancer.clone();
        let planned = [Handover { partition, from: OLD, to: NEW }];
        self.shards[0].core.spawn(async move { drop(balancer.hand_over(&planned).await) });
    }

    /// Returns once the placement has been switched. The old core has written a second record meanwhile.
    fn hold_up_handover(&self, id: PartitionId) -> PartitionRef {
        self.wait(1);
        // A sync under way does not make the partition decline, and keeps it until the test has hold of it.
        self.process.stall_disk(0);
        let before = self.produce(id);
        self.begin_handover(id);
        self.sim.block_on(self.shards[0].core.runtime.sleep(Duration::from_millis(100)));
        let held = self.shards[OLD.0].replicas.get(id).unwrap();
        self.process.resume_disk(0);
        assert_eq!((self.sim.block_on(before), self.owner(id)), (Ok(1), Some(NEW)));
        self.wait(1);
        held
    }

    fn hosts(&self, id: PartitionId) -> [bool; 2] {
        [OLD, NEW].map(|core| self.shards[core.0].replicas.get(id).is_ok())
    }
}

#[test]
fn requests_wait_on_the_new_core_and_are_written_behind_those_of_the_old() {
    for seed in 0..3 {
        let sim = Sim::new(seed);
        let node = Node::start(&sim, &sim.disk()).unwrap();
        let id = node.partition();
        let held = node.hold_up_handover(id);
        let after = zip(node.produce(id), node.produce(id));
        let described = node.shards[0].lookups.describe_producers([Ok(id)].into_iter());
        let release = async {
            node.shards[0].core.runtime.sleep(Duration::from_secs(1)).await;
            drop(held);
        };
        let (described, ()) = sim.block_on(zip(described, release));
        assert!(described.unwrap()[0].is_ok());
        assert_eq!(sim.block_on(after), (Ok(2), Ok(3)));
        assert_eq!(node.hosts(id), [false, true]);
    }
}

#[test]
fn a_core_that_does_not_answer_cancels_the_handover() {
    let sim = Sim::new(1);
    let node = Node::start(&sim, &sim.disk()).unwrap();
    let id = node.partition();
    node.process.stick_core(OLD.0);
    node.begin_handover(id);
    node.wait(1);
    node.process.free_core(OLD.0);
    assert_eq!((sim.block_on(node.produce(id)), node.hosts(id)), (Ok(1), [true, false]));
    node.begin_handover(id);
    node.wait(1);
    assert_eq!((sim.block_on(node.produce(id)), node.hosts(id)), (Ok(2), [false, true]));
}

#[test]
fn a_log_whose_topic_is_deleted_on_its_way_is_removed_by_whichever_core_has_it() {
    for seed in 0..12 {
        let sim = Sim::new(seed);
        let disk = sim.disk();
        let node = Node::start(&sim, &disk).unwrap();
        let id = node.partition();
        let has_log = || disk.read(Path::new("/data/second-0/00000000000000000000.log")).is_ok();
        assert!(has_log());
        let held = node.hold_up_handover(id);
        let waiting = node.produce(id);
        // The seed decides whether the old core first sees the image, or that the partition is free to go.
        node.process.stick_core(OLD.0);
        drop(held);
        let topics = vec![DeleteTopicState { name: Some("second".into()), ..Default::default() }];
        let command = DeleteTopics { topics, allowance: Default::default() };
        let _ = sim.block_on(node.shards[0].cluster.controller.command(command, 1000));
        assert_eq!(sim.block_on(waiting), Err(ErrorCode::UnknownTopicOrPartition));
        node.process.free_core(OLD.0);
        node.wait(1);
        assert_eq!((node.hosts(id), has_log()), ([false, false], false));
    }
}

#[test]
fn producers_do_not_wait_for_a_log_that_a_stuck_core_has() {
    let sim = Sim::new(1);
    let node = Node::start(&sim, &sim.disk()).unwrap();
    let id = node.partition();
    let held = node.hold_up_handover(id);
    node.process.stick_core(OLD.0);
    drop(held);
    assert_eq!(sim.block_on(node.produce(id)), Err(ErrorCode::KafkaStorageError));
    node.process.free_core(OLD.0);
    node.wait(10);
    assert_eq!(sim.block_on(node.produce(id)), Ok(2));
}

#[test]
fn a_shutdown_is_not_clean_while_a_log_is_between_two_cores() {
    let sim = Sim::new(1);
    let node = Node::start(&sim, &sim.disk()).unwrap();
    let _held = node.hold_up_handover(node.partition());
    let error = sim.block_on(node.shards[0].log_dirs.shut_down()).unwrap_err();
    assert!(error.to_string().contains("from one core to another"), "{error}");
}

#[test]
fn traffic_and_the_cores_loads_spread_two_partitions_and_gather_them_again() {
    let sim = Sim::new(1);
    let node = Node::start(&sim, &sim.disk()).unwrap();
    node.shards[0].balancer.start();
    let ids = ["first", "second", "third"].map(|name| {
        node.create(name).unwrap();
        PartitionId { topic: node.shards[0].core.image().topic(name).unwrap().id, index: 0 }
    });
    let runtime = &node.shards[0].core.runtime;
    let run_at = |loads: [f32; 2], duration| {
        for (core, busy) in loads.into_iter().enumerate() {
            node.process.set_load(core, CoreLoad { busy, wakeups: 5000.0 });
        }
        let end = runtime.now() + duration;
        while runtime.now() < end {
            let (first, third) = sim.block_on(zip(node.produce(ids[0]), node.produce(ids[2])));
            assert_eq!(first.unwrap(), third.unwrap());
            sim.block_on(runtime.sleep(Duration::from_millis(1)));
        }
        ids.map(|id| node.owner(id).unwrap().0)
    };
    assert_eq!(run_at([0.5, 0.0], Duration::from_millis(500)), [0, 1, 0]);
    let [first, idle, third] = run_at([1.0, 0.0], Duration::from_millis(200));
    assert_eq!((first + third, idle), (1, 1));
    let [first, idle, third] = run_at([0.1, 0.1], Duration::from_millis(1500));
    assert_eq!((first, idle), (third, 1));
}

#[test]
fn a_partition_that_anything_else_holds_declines_to_leave() {
    let sim = Sim::new(1);
    let node = Node::start(&sim, &sim.disk()).unwrap();
    let id = node.partition();
    let _held = node.shards[OLD.0].replicas.get(id).unwrap();
    node.begin_handover(id);
    node.wait(1);
    assert_eq!((sim.block_on(node.produce(id)), node.hosts(id)), (Ok(1), [true, false]));
}
