mod alter_partition;
mod brokers;
mod elections;
mod fixture;
mod log_ends;
mod placement;
mod random;
mod reassignments;
mod recovery;
mod size;

use super::*;
use crate::metadata::{Configs, Topic};
use crate::wire::ErrorCode::{
    InvalidConfig, InvalidPartitions, InvalidReplicaAssignment, InvalidReplicationFactor, InvalidRequest,
    InvalidTopicException, PolicyViolation, TopicAlreadyExists, TopicDeletionDisabled, UnknownTopicId,
    UnknownTopicOrPartition,
};
use crate::wire::messages::create_partitions::{CreatePartitionsAssignment, CreatePartitionsTopic};
use crate::wire::messages::create_topics::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use crate::wire::messages::delete_topics::DeleteTopicState;
use crate::wire::{ErrorCode, Uuid};

const OK: ErrorCode = ErrorCode::None;

/// A controller whose disk never fails, with brokers 1 to `brokers`.
fn cluster(brokers: i32, settings: &[(&str, &str)]) -> Controller {
    let config = Arc::new(BrokerConfig::from_pairs(settings).unwrap());
    let me = Member { raft_id: 7, node_id: 1, ..Member::default() };
    let log = MetadataLog::after(7, bootstrap_snapshot("cluster".into(), vec![me.clone()], &[], 1));
    let mut controller = Controller::new(config, log, me, 0).unwrap();
    (1..=brokers).for_each(|id| controller.register(id));
    controller
}

impl Controller {
    fn commit(&mut self) {
        while self.quorum.next_write().is_some() {
            self.finish_write(None).unwrap();
            self.replay().unwrap();
        }
    }

    fn commit_index(&self) -> Index {
        self.committed.index()
    }

    fn compact(&mut self) -> &MetadataLog {
        self.quorum.compact(self.commit_index(), records::encode(self.committed.snapshot()));
        self.quorum.log()
    }

    fn run<C: Command>(&mut self, command: C) -> Result<C::Reply, ErrorCode> {
        let (reply, position) = self.execute(command).map_err(|error| error.code)?;
        self.commit();
        assert!(self.has_committed(position) && self.commit_index() == position.index);
        let (_, decided) = self.decided.as_mut().unwrap();
        decided.set_index(position.index);
        assert_eq!(self.committed, *decided);
        Ok(reply)
    }

    fn codes<T>(&mut self, command: impl Command<Reply = Vec<Result<T, ApiError>>>) -> Vec<ErrorCode> {
        codes(self.run(command).unwrap())
    }

    fn register(&mut self, id: i32) {
        self.start(id, fixture::Restart::Clean);
    }

    fn create(&mut self, topic: CreatableTopic) -> Arc<Topic> {
        self.run(create([topic])).unwrap().remove(0).unwrap()
    }

    fn replicas(&self, topic: &str) -> Vec<Vec<i32>> {
        self.image()
            .topic(topic)
            .unwrap()
            .partitions
            .iter()
            .map(|partition| partition.replicas.to_vec())
            .collect()
    }

    fn restarted(&self) -> Self {
        Self::new(self.config.clone(), self.quorum.log().clone(), self.quorum.me().clone(), 1).unwrap()
    }
}

fn codes<T>(results: Vec<Result<T, ApiError>>) -> Vec<ErrorCode> {
    results.into_iter().map(|result| result.map_or_else(|error| error.code, |_| OK)).collect()
}

fn topic(name: &str, num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() }
}

fn assigned(name: &str, assignments: &[(i32, &[i32])]) -> CreatableTopic {
    let assign = |&(partition_index, ids): &(i32, &[i32])| CreatableReplicaAssignment {
        partition_index,
        broker_ids: ids.to_vec(),
    };
    CreatableTopic { assignments: assignments.iter().map(assign).collect(), ..topic(name, -1, -1) }
}

fn configured(name: &str, key: &str, value: Option<&str>) -> CreatableTopic {
    let configs = vec![CreatableTopicConfig { name: key.into(), value: value.map(Str::new) }];
    CreatableTopic { configs, ..topic(name, 1, 1) }
}

fn create(topics: impl Into<Vec<CreatableTopic>>) -> CreateTopics {
    CreateTopics { topics: topics.into(), validate_only: false, allowance: Default::default() }
}

fn grow(name: &str, count: i32, assignments: Option<&[&[i32]]>) -> CreatePartitions {
    let assign = |ids: &&[i32]| CreatePartitionsAssignment { broker_ids: ids.to_vec() };
    let assignments = assignments.map(|assignments| assignments.iter().map(assign).collect());
    let topics = vec![CreatePartitionsTopic { name: name.into(), count, assignments }];
    CreatePartitions { topics, validate_only: false, allowance: Default::default() }
}

fn delete(topics: &[(Option<&str>, Uuid)]) -> DeleteTopics {
    let state =
        |&(name, topic_id): &(Option<&str>, Uuid)| DeleteTopicState { name: name.map(Str::new), topic_id };
    DeleteTopics { topics: topics.iter().map(state).collect(), allowance: Default::default() }
}

fn alter<const N: usize>(
    resource: &ConfigResource,
    incremental: bool,
    edits: [(&str, AlterConfigOp); N],
) -> AlterConfigs {
    let edits = edits.map(|(key, edit)| (key.into(), edit)).into();
    AlterConfigs {
        changes: vec![ConfigChange { resource: resource.clone(), incremental, edits }],
        validate_only: false,
    }
}

fn set(value: &str) -> AlterConfigOp {
    AlterConfigOp::Set(value.into())
}

fn configs<const N: usize>(pairs: [(&str, &str); N]) -> Configs {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

#[test]
fn a_bad_topic_gets_kafkas_code_and_leaves_no_trace() {
    let mut controller = cluster(2, &[]);
    controller.create(topic("a.b", 1, 1));
    let before = controller.commit_index();
    let cases = [
        (topic("a.b", 0, 0), TopicAlreadyExists),
        (topic("a_b", 1, 1), InvalidTopicException),
        (topic("", 1, 1), InvalidTopicException),
        (topic(".", 1, 1), InvalidTopicException),
        (topic("..", 1, 1), InvalidTopicException),
        (topic("../x", 1, 1), InvalidTopicException),
        (topic("é", 1, 1), InvalidTopicException),
        (topic(&"x".repeat(250), 1, 1), InvalidTopicException),
        (topic("__cluster_metadata", 1, 1), InvalidRequest),
        (topic("t", 0, 1), InvalidPartitions),
        (topic("t", -2, 1), InvalidPartitions),
        (topic("t", 0, 0), InvalidReplicationFactor),
        (topic("t", 1, -2), InvalidReplicationFactor),
        (topic("t", 1, 3), InvalidReplicationFactor),
        (CreatableTopic { num_partitions: 1, ..assigned("t", &[(0, &[1])]) }, InvalidRequest),
        (CreatableTopic { replication_factor: 1, ..assigned("t", &[(0, &[1])]) }, InvalidRequest),
        (assigned("t", &[(1, &[1])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[1]), (0, &[1])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[3])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[1, 1])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[1]), (1, &[1, 2])]), InvalidReplicaAssignment),
        (configured("t", "no.such", Some("1")), InvalidConfig),
        (configured("t", "retention.ms", Some("long")), InvalidConfig),
        (configured("t", "retention.ms", None), InvalidConfig),
    ];
    for (topic, code) in cases {
        assert_eq!(controller.codes(create([topic.clone()])), [code], "{topic:?}");
    }
    assert_eq!(controller.commit_index(), before);
}

#[test]
fn the_topics_of_one_request_are_judged_apart() {
    let mut controller = cluster(1, &[]);
    let request = create(["twice", "x.y", "twice", "x_y", &"x".repeat(249)].map(|name| topic(name, 1, 1)));
    assert_eq!(controller.codes(request), [InvalidRequest, OK, InvalidRequest, InvalidTopicException, OK]);
    assert_eq!(controller.image().topics().count(), 2);
}

#[test]
fn defaults_are_used_and_replicas_are_spread() {
    let mut controller = cluster(3, &[("num.partitions", "6"), ("default.replication.factor", "2")]);
    let topic = controller.create(topic("t", -1, -1));
    for id in 1..=3 {
        assert_eq!(topic.partitions.iter().filter(|partition| partition.leader == id).count(), 2);
        assert_eq!(topic.partitions.iter().filter(|partition| partition.isr.contains(&id)).count(), 4);
    }
}

#[test]
fn one_request_makes_at_most_ten_thousand_partitions() {
    let mut controller = cluster(1, &[]);
    let too_many = create([topic("a", 6000, 1), topic("b", 4001, 1), topic("c", -5000, 1)]);
    assert_eq!(controller.run(too_many), Err(PolicyViolation));
    assert_eq!(
        controller.run(create([topic("a", i32::MAX, 1), topic("b", i32::MAX, 1)])),
        Err(PolicyViolation)
    );
    controller.create(topic("a", 10_000, 1));
    assert_eq!(controller.run(grow("a", 20_001, None)), Err(PolicyViolation));
    assert_eq!(controller.codes(grow("a", 20_000, None)), [OK]);
}

#[test]
fn validating_answers_and_changes_nothing() {
    let mut controller = cluster(1, &[]);
    controller.create(topic("old", 1, 1));
    let before = controller.image().clone();
    let change = alter(&ConfigResource::Topic("old".into()), true, [("retention.ms", set("5"))]);
    assert_eq!(controller.codes(CreateTopics { validate_only: true, ..create([topic("new", 1, 1)]) }), [OK]);
    assert_eq!(controller.codes(CreatePartitions { validate_only: true, ..grow("old", 2, None) }), [OK]);
    assert_eq!(controller.codes(AlterConfigs { validate_only: true, ..change }), [OK]);
    assert_eq!(*controller.image(), before);
}

#[test]
fn partitions_are_only_ever_added() {
    let mut controller = cluster(2, &[]);
    controller.create(assigned("t", &[(1, &[2, 1]), (0, &[1, 2])]));
    assert_eq!(controller.codes(grow("other", 3, None)), [UnknownTopicOrPartition]);
    for count in [i32::MIN, 1, 2] {
        assert_eq!(controller.codes(grow("t", count, None)), [InvalidPartitions]);
    }
    for assignments in [&[][..], &[&[1][..]], &[&[1, 3]], &[&[1, 2], &[1, 2]]] {
        assert_eq!(controller.codes(grow("t", 3, Some(assignments))), [InvalidReplicaAssignment]);
    }
    assert_eq!(controller.codes(grow("t", 3, Some(&[&[2, 1]]))), [OK]);
    assert_eq!(controller.replicas("t"), [[1, 2], [2, 1], [2, 1]]);
}

#[test]
fn a_topic_is_deleted_by_name_or_by_id_and_frees_its_name() {
    let mut controller = cluster(1, &[]);
    let [a, b] = ["a.a", "b"].map(|name| controller.create(topic(name, 1, 1)).id);
    let malformed = delete(&[(None, Uuid::ZERO), (Some("b"), b), (Some("a.a"), Uuid::ZERO), (None, a)]);
    assert_eq!(controller.codes(malformed), [InvalidRequest; 4]);
    let both = [(Some("a.a"), Uuid::ZERO), (None, b)];
    assert_eq!(controller.codes(delete(&both)), [OK, OK]);
    assert_eq!(controller.codes(delete(&both)), [UnknownTopicOrPartition, UnknownTopicId]);
    controller.create(topic("a_a", 1, 1));
    assert_ne!(controller.create(topic("b", 1, 1)).id, b);
}

#[test]
fn deletion_can_be_turned_off() {
    let mut controller = cluster(1, &[("delete.topic.enable", "false")]);
    let id = controller.create(topic("t", 1, 1)).id;
    assert_eq!(controller.run(delete(&[(None, id)])), Err(TopicDeletionDisabled));
}

#[test]
fn a_topics_configs_change_whole_or_not_at_all() {
    let mut controller = cluster(1, &[]);
    controller.create(configured("t", "retention.ms", Some("5")));
    let t = &ConfigResource::Topic("t".into());
    let mut check = |change, code, expected| {
        assert_eq!(controller.codes::<()>(change), [code]);
        assert_eq!(*controller.image().topic("t").unwrap().configs, expected);
    };
    let both = configs([("retention.ms", "5"), ("cleanup.policy", "delete,compact")]);
    check(alter(t, true, [("cleanup.policy", AlterConfigOp::Append("compact".into()))]), OK, both.clone());
    check(alter(t, true, [("retention.ms", set("6")), ("flush.ms", set("x"))]), InvalidConfig, both.clone());
    check(alter(t, true, [("flush.ms", set("1")), ("flush.ms", set("2"))]), InvalidRequest, both.clone());
    check(alter(&ConfigResource::Topic("other".into()), true, []), UnknownTopicOrPartition, both);
    let remove = [
        ("retention.ms", AlterConfigOp::Delete),
        ("cleanup.policy", AlterConfigOp::Subtract("delete".into())),
    ];
    check(alter(t, true, remove), OK, configs([("cleanup.policy", "compact")]));
    check(alter(t, false, [("flush.ms", set("1"))]), OK, configs([("flush.ms", "1")]));
}

#[test]
fn a_brokers_configs_are_kept_apart_from_the_defaults() {
    let mut controller = cluster(1, &[]);
    let mut change = |broker, key, value| {
        controller.codes(alter(&ConfigResource::Broker(broker), true, [(key, set(value))]))
    };
    assert_eq!(change(None, "log.retention.ms", "1"), [OK]);
    assert_eq!(change(Some(1), "log.retention.ms", "2"), [OK]);
    assert_eq!(change(Some(2), "log.retention.ms", "3"), [InvalidRequest]);
    assert_eq!(change(Some(1), "log.dirs", "/"), [InvalidRequest]);
    assert_eq!(*controller.image().broker_configs(None), configs([("log.retention.ms", "1")]));
    assert_eq!(*controller.image().broker_configs(Some(1)), configs([("log.retention.ms", "2")]));
}

#[test]
fn a_decision_is_seen_by_the_next_at_once_and_by_others_only_when_committed() {
    let mut controller = cluster(1, &[]);
    let (_, first) = controller.execute(create([topic("t", 1, 1)])).unwrap();
    let (again, second) = controller.execute(create([topic("t", 1, 1)])).unwrap();
    assert_eq!((codes(again), second), (vec![TopicAlreadyExists], first));
    assert!(!controller.has_committed(first) && controller.image().topic("t").is_none());
    controller.commit();
    assert!(controller.has_committed(first) && controller.image().topic("t").is_some());
}

#[test]
fn a_write_that_fails_takes_its_decisions_back() {
    let mut controller = cluster(1, &[]);
    controller.execute(create([topic("t", 1, 1)])).unwrap();
    controller.quorum.next_write().unwrap();
    controller.abandon_write().unwrap();
    assert_eq!(controller.create(topic("t", 2, 1)).partitions.len(), 2);
    assert_eq!(controller.restarted().image(), controller.image());
}

#[test]
fn a_change_leaves_other_topics_the_same_allocation() {
    let mut controller = cluster(1, &[]);
    controller.codes(create([topic("still", 1, 1), topic("moving", 1, 1)]));
    let before = controller.image().clone();
    controller.codes(grow("moving", 2, None));
    let is_shared = |name| Arc::ptr_eq(before.topic(name).unwrap(), controller.image().topic(name).unwrap());
    assert!(is_shared("still") && !is_shared("moving"));
}

#[test]
fn the_log_and_its_snapshot_both_rebuild_everything() {
    let mut controller = cluster(2, &[]);
    controller.codes(create([
        configured("a.b", "flush.ms", Some("1")),
        topic("c", 3, 2),
        topic("gone", 1, 1),
    ]));
    controller.codes(delete(&[(Some("gone"), Uuid::ZERO)]));
    controller.codes(alter(&ConfigResource::Broker(None), true, [("log.retention.ms", set("1"))]));
    controller.register(1);
    assert_eq!(controller.restarted().image(), controller.image());

    assert_eq!(controller.compact().since(0).1, []);
    assert_eq!(controller.restarted().image(), controller.image());
}

#[test]
fn a_list_far_longer_than_the_cluster_is_refused_whole() {
    let mut controller = cluster(1, &[]);
    fn many<T>(item: impl FnMut() -> T) -> Vec<T> {
        std::iter::repeat_with(item).take(50_001).collect()
    }
    let change =
        || ConfigChange { resource: ConfigResource::Broker(None), incremental: true, edits: Vec::new() };
    let errors = [
        controller.run(create(many(|| topic("t", 0, 1)))).err(),
        controller
            .run(CreatePartitions {
                topics: many(Default::default),
                validate_only: false,
                allowance: Default::default(),
            })
            .err(),
        controller.run(DeleteTopics { topics: many(Default::default), allowance: Default::default() }).err(),
        controller.run(AlterConfigs { changes: many(change), validate_only: false }).err(),
    ];
    assert_eq!(errors, [Some(InvalidRequest); 4]);
}
