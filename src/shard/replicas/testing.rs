//! A replica manager on a test core, for its own tests and for those of later services.

use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::callback::AppendOutcomes;
use super::{AppendRecords, LogState, PartitionRecords, PartitionRef, ReplicaManager, RequiredAcks};
use crate::log::{LogConfig, LogDir, LogDirs};
use crate::metadata::records::{
    ConfigEntry, PartitionState, PartitionsRecord, TopicConfigsRecord, TopicRecord,
};
use crate::metadata::{Broker, BrokerId, Image, Partition, PartitionId, Record};
use crate::partition::{Acks, PartitionOffsets, ProducerStateLoader, Replica};
use crate::shard::cluster::ClusterServices;
use crate::shard::core::testing::TestCore;
use crate::shard::core::{Answer, Handler, Responder};
use crate::shard::health::Health;
use crate::wire::batch::{Batch, BatchBuilder, Compression};
use crate::wire::{ErrorCode, Uuid};

/// The broker under test.
pub const LOCAL: BrokerId = 1;
/// A registered broker that cannot be reached.
pub const REMOTE: BrokerId = 2;
pub const PRODUCE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct TestReplicas {
    pub health: Rc<Health>,
    pub cluster: Rc<ClusterServices>,
    pub replicas: Rc<ReplicaManager>,
    dir: OnceCell<Arc<LogDir>>,
    test: TestCore,
}

/// What an image leaves for `log_dirs` to do.
pub struct LogChanges {
    pub removed: Vec<PartitionRef>,
    pub added: Vec<PartitionRef>,
}

impl Deref for TestReplicas {
    type Target = TestCore;

    fn deref(&self) -> &TestCore {
        &self.test
    }
}

impl TestReplicas {
    /// Both brokers are registered and unfenced, and there is no topic.
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let small = [("millrace.disk.reserve.bytes", "0"), ("millrace.journal.bytes", "16384")];
        let test = TestCore::new(&[&small, settings].concat());
        let health = Health::new(test.core.clone());
        let cluster = ClusterServices::new(&test.core, &health, test.mailbox.clone());
        let replicas = ReplicaManager::new(&test.core, &health, &cluster, test.mailbox.clone());
        let test = Self { health, cluster, replicas, dir: OnceCell::new(), test };
        test.apply([broker(LOCAL, false), broker(REMOTE, false)]);
        test
    }

    /// Gives the replica manager the image that `records` lead to. No log is opened or removed.
    pub fn apply(&self, records: impl IntoIterator<Item = Record>) -> LogChanges {
        let mut image = Image::clone(&self.core.image());
        records.into_iter().for_each(|record| image.replay(&record).unwrap());
        let before = self.install(image);
        let removed = self.replicas.remove_unassigned(Some(&before));
        LogChanges { removed, added: self.replicas.apply_delta(&before) }
    }

    /// Like [`Self::apply`], and stands in for `log_dirs`: it opens the new partitions' logs.
    pub fn publish(&self, records: impl IntoIterator<Item = Record>) {
        self.apply(records).added.iter().for_each(|partition| self.open(partition));
    }

    pub fn open(&self, partition: &PartitionRef) {
        let dir = self.dir.get_or_init(|| {
            let config = &self.core.config;
            let new_id = || Uuid::from_random(1 << 20, 0);
            let disk = self.core.runtime.disk();
            let opened =
                LogDirs::open(&disk, &config.log_dirs, &[], &config.metadata_log_dir, LOCAL, None, new_id);
            opened.unwrap().dirs.remove(0)
        });
        let mut hosted = partition.borrow_mut();
        let config = LogConfig::of(&hosted.config, 0);
        let mut loader = ProducerStateLoader::new(0);
        let log = dir.open_log(&hosted.name, hosted.id.topic, config, &mut loader, 0).unwrap();
        hosted.dir = Some(dir.clone());
        drop(hosted);
        self.replicas
            .transition(partition, LogState::Online(Box::new(Replica::new(log, loader.producers, 0))));
    }

    pub fn partition(&self, id: PartitionId) -> PartitionRef {
        self.replicas.get(id).unwrap()
    }

    pub fn offsets(&self, id: PartitionId) -> PartitionOffsets {
        self.partition(id).with_replica(|replica| replica.offsets()).unwrap()
    }

    /// Lets the core's tasks and its disk finish what they can do without a timer.
    pub fn settle(&self) {
        self.run_for(Duration::from_secs(1));
    }

    /// Hands over a client's batch now.
    pub fn produce(&self, partition: PartitionId, batch: Batch, acks: Acks) -> Answer<AppendOutcomes> {
        let message = AppendRecords {
            batches: vec![PartitionRecords { position: (0, 0), partition, records: batch.to_bytes() }],
            version: 12,
            required: RequiredAcks { acks, timeout_ms: PRODUCE_TIMEOUT.as_millis() as u32 },
            verification: None,
            unrouted: None,
        };
        let (reply, answer) = Responder::new();
        self.replicas.handle(message, reply);
        answer
    }

    /// Waits for the outcome of [`Self::produce`].
    pub fn base_offset(&self, answer: Answer<AppendOutcomes>) -> Result<i64, ErrorCode> {
        let (_, outcome) = self.sim.block_on(answer).unwrap().remove(0);
        outcome.map(|info| info.base_offset).map_err(|rejection| rejection.code)
    }

    /// Appends one batch for each timestamp, with `acks=1`.
    pub fn append(&self, id: PartitionId, timestamps: &[i64]) {
        for &timestamp in timestamps {
            self.base_offset(self.produce(id, batch(timestamp), Acks::Leader)).unwrap();
        }
    }
}

/// The one partition of the topic that [`topic`] makes for `name`.
pub fn partition_of(name: &str) -> PartitionId {
    let hash = name.bytes().fold(1, |hash: u64, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    PartitionId { topic: Uuid::from_random(1 << 20, hash), index: 0 }
}

/// Makes a topic of one partition, whose first replica leads in epoch 0.
pub fn topic(name: &str, replicas: &[BrokerId]) -> [Record; 2] {
    let record = TopicRecord { name: name.into(), topic_id: partition_of(name).topic };
    [Record::Topic(record), assignment(name, replicas, 0)]
}

/// The first replica leads, and all are in sync.
pub fn assignment(name: &str, replicas: &[BrokerId], epoch: i32) -> Record {
    let all = || replicas.iter().copied().collect();
    let partition = Partition { leader_epoch: epoch, partition_epoch: epoch, ..Partition::new(all(), all()) };
    let partitions = vec![PartitionState::new(0, &partition)];
    Record::Partitions(PartitionsRecord { topic_id: partition_of(name).topic, partitions })
}

pub fn topic_config(name: &str, setting: &str, value: &str) -> Record {
    let configs = vec![ConfigEntry { name: setting.into(), value: value.into() }];
    Record::TopicConfigs(TopicConfigsRecord { topic_id: partition_of(name).topic, configs })
}

pub fn broker(id: BrokerId, is_fenced: bool) -> Record {
    Record::Broker(Broker { id, epoch: 1, is_fenced, ..Broker::default() })
}

/// A batch of one record.
pub fn batch(timestamp: i64) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(timestamp, Some(b"key"), Some(b"value"));
    builder.finish()
}
