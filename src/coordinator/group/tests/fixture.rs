//! A coordinator with a clock, a log and named clients, all of group "g".

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::consumers::read_share;
use super::transcript::tell;
use crate::config::BrokerConfig;
use crate::coordinator::group::operation::Command;
use crate::coordinator::group::record::Record;
use crate::coordinator::group::*;
pub use crate::coordinator::{ClusterView, CoordinatorLoader, Now, RequestId, StateMachine};
use crate::metadata::records::{PartitionState, PartitionsRecord, RemoveTopicRecord, TopicRecord};
use crate::metadata::{self, Image, PartitionId};
use crate::wire::batch::{self, Batch};
use crate::wire::messages::consumer_group_heartbeat::Assignment;
use crate::wire::messages::heartbeat::*;
use crate::wire::messages::join_group::*;
use crate::wire::messages::leave_group::*;
use crate::wire::messages::offset_commit::*;
use crate::wire::messages::offset_fetch::*;
use crate::wire::messages::sync_group::*;
use crate::wire::{ErrorCode, Str, Uuid};

pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub const SESSION: Duration = Duration::from_secs(10);
pub const REBALANCE: Duration = Duration::from_secs(60);

pub struct GroupFixture {
    pub coordinator: GroupCoordinator,
    pub cluster: ClusterView,
    pub now: Now,
    pub log: Vec<Batch>,
    /// While set, nothing that the coordinator writes reaches the log.
    pub log_stalled: bool,
    /// What fetches ask for.
    pub require_stable: bool,
    /// While set, no job finishes.
    pub helpers_stalled: bool,
    pub rebalances: Vec<Duration>,
    config: BrokerConfig,
    clients: BTreeMap<&'static str, Client>,
    /// Who waits for each request.
    waiting: Vec<Option<&'static str>>,
    pub heard: Vec<String>,
    topics_made: u8,
}

/// What a client has learnt from its answers.
#[derive(Clone, Default)]
pub struct Client {
    pub member_id: Str,
    pub instance_id: Option<Str>,
    pub generation: i32,
    /// The partitions that it was last told to have.
    pub assigned: BTreeSet<PartitionId>,
    pub heartbeat_interval_ms: i32,
    /// The members of the generation, if it is their leader.
    pub leads: Vec<Str>,
    /// Of its last join, sync or heartbeat.
    pub outcome: Option<ErrorCode>,
}

impl GroupFixture {
    /// Starts with topics "t" and "u", of four partitions each.
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let config = BrokerConfig::from_pairs(settings).unwrap();
        let cluster = ClusterView { image: Arc::default(), max_batch_bytes: 1 << 20, epoch: 0 };
        let now = Now { instant: Instant::now(), unix_ms: 1_700_000_000_000 };
        let mut fixture = Self {
            coordinator: GroupCoordinator::start(Default::default(), &config, cluster.clone(), now, 0),
            cluster,
            now,
            log: Vec::new(),
            log_stalled: false,
            require_stable: false,
            helpers_stalled: false,
            rebalances: Vec::new(),
            config,
            clients: BTreeMap::new(),
            waiting: Vec::new(),
            heard: Vec::new(),
            topics_made: 0,
        };
        fixture.create_topic("t", 4);
        fixture.create_topic("u", 4);
        fixture
    }

    /// A stable group in generation 1, led by the first name. Names in capitals are static members.
    pub fn stable(names: &[&'static str]) -> Self {
        let mut fixture = Self::new(&[]);
        fixture.form(names);
        fixture
    }

    pub fn form(&mut self, names: &[&'static str]) {
        names.iter().for_each(|name| self.join(name));
        self.pass(Duration::ZERO);
        names.iter().rev().for_each(|name| self.sync(name));
        assert_eq!(self.heard.drain(..).filter(|line| line.contains("assignment")).count(), names.len());
    }

    /// Checks everything that was heard since the last check.
    #[track_caller]
    pub fn hear(&mut self, expected: &[&str]) {
        assert_eq!(std::mem::take(&mut self.heard), expected);
    }

    pub fn unanswered(&self) -> usize {
        self.waiting.iter().flatten().count()
    }

    pub fn is_waiting(&self, name: &str) -> bool {
        self.waiting.iter().flatten().any(|waiter| *waiter == name)
    }

    pub fn skip_answers(&mut self) {
        self.heard.clear();
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.now.instant + time;
        while let Some(deadline) = self.coordinator.deadline().filter(|deadline| *deadline <= end) {
            self.set_clock(deadline);
            self.coordinator.tick(self.now);
            self.settle();
        }
        self.set_clock(end);
    }

    /// Lets time pass while `names` heartbeat, and ignores the answers to that.
    pub fn pass_alive(&mut self, time: Duration, names: &[&'static str]) {
        let end = self.now.instant + time;
        while self.now.instant < end {
            let before = self.heard.len();
            names.iter().for_each(|name| self.heartbeat(name));
            self.heard.truncate(before);
            self.pass((SESSION - SECOND).min(end - self.now.instant));
        }
    }

    /// Drops the coordinator, with whatever it had not written, and loads another from the log.
    pub fn restart(&mut self) {
        let mut loader = CoordinatorLoader::default();
        self.log.iter().for_each(|batch| loader.replay(&batch.to_bytes()).unwrap());
        assert!(loader.corruption().is_none());
        let seed = self.waiting.len() as u64;
        self.coordinator =
            GroupCoordinator::start(loader.state, &self.config, self.cluster.clone(), self.now, seed);
        self.log_stalled = false;
        self.waiting.fill(None);
    }

    pub fn restart_with(&mut self, settings: &[(&str, &str)]) {
        self.config = BrokerConfig::from_pairs(settings).unwrap();
        self.restart();
    }

    pub fn resume_log(&mut self) {
        self.log_stalled = false;
        self.settle();
    }

    pub fn records(&self) -> Vec<Record> {
        let mut decoded = Vec::new();
        for bytes in self.log.iter().filter(|batch| !batch.header.is_control()).map(Batch::to_bytes) {
            let mut records = batch::BatchView::parse(&bytes).unwrap().records();
            while let Some(record) = records.next_record().unwrap() {
                decoded.push(Record::decode(record.key.unwrap(), record.value).unwrap());
            }
        }
        decoded
    }

    pub fn create_topic(&mut self, name: &str, partitions: i32) {
        self.topics_made += 1;
        let topic_id = Uuid::from_bytes([self.topics_made; 16]);
        let partitions =
            (0..partitions).map(|index| PartitionState { index, ..Default::default() }).collect();
        self.change_image(metadata::Record::Topic(TopicRecord { name: name.into(), topic_id }));
        self.change_image(metadata::Record::Partitions(PartitionsRecord { topic_id, partitions }));
    }

    pub fn delete_topic(&mut self, name: &str) {
        let topic_id = self.topic_id(name);
        self.change_image(metadata::Record::RemoveTopic(RemoveTopicRecord { topic_id }));
    }

    pub fn topic_id(&self, name: &str) -> Uuid {
        self.cluster.image.topic(name).map_or(Uuid::from_bytes([0xff; 16]), |topic| topic.id)
    }

    pub fn limit_batches(&mut self, max_batch_bytes: usize) {
        self.cluster.max_batch_bytes = max_batch_bytes;
        self.coordinator.set_cluster(self.now, self.cluster.clone());
    }

    pub fn client(&mut self, name: &'static str) -> &mut Client {
        let instance_id = name.starts_with(char::is_uppercase).then(|| name.trim_end_matches('\'').into());
        self.clients.entry(name).or_insert(Client { instance_id, generation: -1, ..Client::default() })
    }

    pub fn send(&mut self, name: &'static str, command: impl Into<Command>) {
        self.waiting.push(Some(name));
        self.coordinator.handle(self.now, RequestId(self.waiting.len() - 1), command.into());
        self.settle();
    }

    /// Joins at a version that needs no second request.
    pub fn join(&mut self, name: &'static str) {
        self.join_with(name, |_| {});
    }

    pub fn join_with(&mut self, name: &'static str, change: impl FnOnce(&mut JoinGroup)) {
        let Client { member_id, instance_id, .. } = self.client(name).clone();
        let version = if instance_id.is_some() { 9 } else { 3 };
        let request = JoinGroupRequest {
            group_id: "g".into(),
            session_timeout_ms: SESSION.as_millis() as i32,
            rebalance_timeout_ms: REBALANCE.as_millis() as i32,
            member_id,
            group_instance_id: instance_id,
            protocol_type: "consumer".into(),
            protocols: protocols(&["range"]),
            reason: None,
        };
        let mut join =
            JoinGroup { request, version, client_id: name.into(), client_host: "/10.0.0.1".into() };
        change(&mut join);
        self.send(name, join);
    }

    /// Every client sends an assignment that gives each member its own name. Only the leader's counts.
    pub fn sync(&mut self, name: &'static str) {
        self.sync_with(name, |_| {});
    }

    pub fn sync_with(&mut self, name: &'static str, change: impl FnOnce(&mut SyncGroupRequest)) {
        let Client { member_id, instance_id, generation, .. } = self.client(name).clone();
        let assignments = self.clients.iter().map(|(name, client)| SyncGroupRequestAssignment {
            member_id: client.member_id.clone(),
            assignment: Bytes::from_static(name.as_bytes()),
        });
        let mut request = SyncGroupRequest {
            group_id: "g".into(),
            generation_id: generation,
            member_id,
            group_instance_id: instance_id,
            assignments: assignments.collect(),
            ..Default::default()
        };
        change(&mut request);
        self.send(name, request);
    }

    pub fn heartbeat(&mut self, name: &'static str) {
        let Client { member_id, instance_id: group_instance_id, generation, .. } = self.client(name).clone();
        let group_id = "g".into();
        self.send(
            name,
            HeartbeatRequest { group_id, generation_id: generation, member_id, group_instance_id },
        );
    }

    /// One request, from the first name, for them all.
    pub fn leave(&mut self, names: &[&'static str]) {
        let identity = |name| {
            let Client { member_id, instance_id, .. } = self.client(name).clone();
            MemberIdentity { member_id, group_instance_id: instance_id, reason: None }
        };
        let members = names.iter().copied().map(identity).collect();
        self.send(names[0], LeaveGroup { group_id: "g".into(), members });
    }

    pub fn commit(&mut self, name: &'static str, offsets: &[(&str, i32, i64)]) {
        self.commit_with(name, offsets, |_| {});
    }

    pub fn commit_with(
        &mut self,
        name: &'static str,
        offsets: &[(&str, i32, i64)],
        change: impl FnOnce(&mut CommitOffsets),
    ) {
        let Client { member_id, instance_id, generation, .. } = self.client(name).clone();
        let topics =
            offsets.iter().map(|&(topic, partition_index, committed_offset)| OffsetCommitRequestTopic {
                name: topic.into(),
                topic_id: self.topic_id(topic),
                partitions: vec![OffsetCommitRequestPartition {
                    partition_index,
                    committed_offset,
                    ..Default::default()
                }],
            });
        let request = OffsetCommitRequest {
            group_id: "g".into(),
            generation_id_or_member_epoch: generation,
            member_id,
            group_instance_id: instance_id,
            topics: topics.collect(),
            ..Default::default()
        };
        let mut commit = CommitOffsets { request, version: 8, producer: None };
        change(&mut commit);
        self.send(name, commit);
    }

    pub fn fetch(&mut self, version: i16, topic: &str, partitions: &[i32]) {
        let (name, topic_id) = (topic.into(), self.topic_id(topic));
        let topics =
            Some(vec![OffsetFetchRequestTopics { name, topic_id, partition_indexes: partitions.to_vec() }]);
        let request = OffsetFetchRequestGroup { group_id: "g".into(), topics, ..Default::default() };
        self.send("fetch", FetchOffsets { request, version, require_stable: self.require_stable });
    }

    pub fn fetch_all(&mut self) {
        let request = OffsetFetchRequestGroup { group_id: "g".into(), topics: None, ..Default::default() };
        self.send("fetch", FetchOffsets { request, version: 8, require_stable: self.require_stable });
    }

    pub fn describe(&mut self) {
        self.send("describe", DescribeGroup { group_id: "g".into() });
    }

    fn change_image(&mut self, record: metadata::Record) {
        Image::replay(Arc::make_mut(&mut self.cluster.image), &record).unwrap();
        self.coordinator.set_cluster(self.now, self.cluster.clone());
    }

    fn set_clock(&mut self, instant: Instant) {
        let step = instant.saturating_duration_since(self.now.instant);
        self.now =
            Now { instant: self.now.instant + step, unix_ms: self.now.unix_ms + step.as_millis() as i64 };
    }

    pub fn settle(&mut self) {
        while !self.helpers_stalled
            && let Some(task) = self.coordinator.take_task()
        {
            match task {
                BackgroundTask::Run(job) => self.coordinator.finish(self.now, job.run_until(|| true)),
                BackgroundTask::RecordRebalance(_, duration) => self.rebalances.push(duration),
            }
        }
        while !self.log_stalled
            && let Some(mut batch) = self.coordinator.take_batch()
        {
            assert!(batch.header.size() <= self.cluster.max_batch_bytes);
            batch.stamp(self.log.last().map_or(0, |last| last.header.next_offset()), 0);
            self.log.push(batch);
            self.coordinator.output().committed();
        }
        for (RequestId(request_id), answer) in self.coordinator.output().take_answers().collect::<Vec<_>>() {
            let name = self.waiting[request_id].take().expect("a request is answered once");
            self.learn(name, &answer);
            self.heard.push(format!("{name}: {}", tell(&self.cluster.image, answer)));
        }
    }

    fn learn(&mut self, name: &'static str, answer: &Answer) {
        let outcome = match answer {
            Answer::JoinGroup(joined) => {
                if matches!(joined.error_code, ErrorCode::None | ErrorCode::MemberIdRequired) {
                    let client = self.client(name);
                    (client.member_id, client.generation) = (joined.member_id.clone(), joined.generation_id);
                    client.leads = joined.members.iter().map(|member| member.member_id.clone()).collect();
                }
                joined.error_code
            }
            Answer::Sync(synced) => {
                if let Some(topics) = read_share(&synced.assignment) {
                    let topics = topics.into_iter().map(|(topic, indexes)| (self.topic_id(&topic), indexes));
                    self.client(name).assigned = flatten(topics);
                }
                synced.error_code
            }
            Answer::ConsumerHeartbeat(Ok(response)) => {
                let client = self.client(name);
                client.generation = response.member_epoch;
                if let Some(Assignment { topic_partitions }) = response.assignment.clone() {
                    client.assigned =
                        flatten(topic_partitions.into_iter().map(|t| (t.topic_id, t.partitions)));
                }
                client.heartbeat_interval_ms = response.heartbeat_interval_ms;
                ErrorCode::None
            }
            Answer::ConsumerHeartbeat(Err(refusal)) => refusal.code,
            Answer::Heartbeat(code) => *code,
            _ => return,
        };
        self.client(name).outcome = Some(outcome);
    }
}

fn flatten(topics: impl Iterator<Item = (Uuid, Vec<i32>)>) -> BTreeSet<PartitionId> {
    topics
        .flat_map(|(topic, indexes)| indexes.into_iter().map(move |index| PartitionId { topic, index }))
        .collect()
}

/// Protocols whose metadata is a consumer's subscription to "t".
pub fn protocols(names: &[&str]) -> Vec<JoinGroupRequestProtocol> {
    let metadata = Bytes::from_static(b"\0\x03\0\0\0\x01\0\x01t...");
    names
        .iter()
        .map(|&name| JoinGroupRequestProtocol { name: name.into(), metadata: metadata.clone() })
        .collect()
}
