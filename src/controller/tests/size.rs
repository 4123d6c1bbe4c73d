//! The limit on the size of the metadata.

use super::fixture::Restart;
use super::*;
use crate::metadata::OFFSETS_TOPIC;
use crate::wire::Float;
use crate::wire::messages::alter_client_quotas::{AlterClientQuotasRequest, EntityData, OpData, QuotaChange};
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use crate::wire::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, ScramCredentialUpsertion,
};
use crate::wire::messages::create_acls::{AclCreation, CreateAclsRequest};

const LIMIT: usize = 8192;

fn limited(limit: usize) -> Arc<BrokerConfig> {
    let authorizer = ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    Arc::new(
        BrokerConfig::from_pairs(&[("millrace.max.metadata.bytes", &limit.to_string()), authorizer]).unwrap(),
    )
}

impl Controller {
    fn edit_one(&mut self, resource: ConfigResource, key: &str, edit: AlterConfigOp) -> ErrorCode {
        let changes = vec![ConfigChange { resource, incremental: true, edits: vec![(key.into(), edit)] }];
        self.codes(AlterConfigs { changes, validate_only: false })[0]
    }

    fn move_first_partition(&mut self, replicas: &[i32]) -> ErrorCode {
        let partitions = vec![ReassignablePartition { partition_index: 0, replicas: Some(replicas.into()) }];
        let topics = vec![ReassignableTopic { name: "t".into(), partitions }];
        let reply = self.run(AlterPartitionReassignmentsRequest { topics, ..Default::default() });
        reply.unwrap()[0].partitions[0].error_code
    }
}

/// Each adds a little more at each step.
const WAYS_TO_GROW: [fn(&mut Controller, i32) -> ErrorCode; 7] = [
    |it, step| it.codes(create([topic(&format!("t{step}"), 1, 1)]))[0],
    |it, step| {
        let topics = vec![CreatePartitionsTopic { name: "t".into(), count: step + 2, assignments: None }];
        it.codes(CreatePartitions { topics, validate_only: false, allowance: Default::default() })[0]
    },
    |it, step| {
        let replicas: Vec<_> = (0..10).map(|id| format!("{step}:{id}")).collect();
        let edit = AlterConfigOp::Append(replicas.join(",").into());
        it.edit_one(ConfigResource::Topic("t".into()), "leader.replication.throttled.replicas", edit)
    },
    |it, step| {
        it.edit_one(
            ConfigResource::Group(format!("g{step}").into()),
            "consumer.session.timeout.ms",
            AlterConfigOp::Set("50000".into()),
        )
    },
    |it, step| {
        let creation = AclCreation {
            resource_type: 2,
            resource_name: format!("t{step}").into(),
            resource_pattern_type: 3,
            principal: "User:a".into(),
            host: "*".into(),
            operation: 2,
            permission_type: 3,
        };
        it.codes(CreateAclsRequest { creations: vec![creation] })[0]
    },
    |it, step| {
        let entity =
            vec![EntityData { entity_type: "user".into(), entity_name: Some(format!("u{step}").into()) }];
        let ops = vec![OpData { key: "producer_byte_rate".into(), value: Float(1000.0), remove: false }];
        it.codes(AlterClientQuotasRequest {
            entries: vec![QuotaChange { entity, ops }],
            validate_only: false,
        })[0]
    },
    |it, step| {
        let upsertion = ScramCredentialUpsertion {
            name: format!("u{step}").into(),
            mechanism: 1,
            iterations: 4096,
            salt: vec![1; 16].into(),
            salted_password: vec![2; 32].into(),
        };
        let reply =
            it.run(AlterUserScramCredentialsRequest { upsertions: vec![upsertion], deletions: Vec::new() });
        ApiError::status(&reply.unwrap()[0].1).0
    },
];

#[test]
fn whatever_grows_the_metadata_is_refused_at_the_limit() {
    for (way, grow) in WAYS_TO_GROW.into_iter().enumerate() {
        let mut controller = Controller { config: limited(LIMIT), ..cluster(1, &[]) };
        controller.create(topic("t", 1, 1));
        let error = (0..1000).map(|step| grow(&mut controller, step)).find(|&code| code != OK);
        assert_eq!(error, Some(PolicyViolation), "way {way}");
        let bytes = records::encode(controller.image().snapshot()).len();
        assert!((LIMIT * 9 / 10..LIMIT + 64).contains(&bytes), "way {way} stops at {bytes}");
        controller.compact();
        assert_eq!(controller.restarted().image().size(), controller.image().size());
    }
}

#[test]
fn a_cluster_that_is_past_the_limit_runs_shrinks_and_then_grows_again() {
    let mut controller = cluster(3, &[]);
    controller.create(assigned("t", &[(0, &[1, 2])]));
    controller.create(topic("large", 200, 3));
    controller.create(configured("set", "retention.ms", Some("1000")));
    controller.config = limited(LIMIT);
    assert_eq!(
        controller.codes(create([topic("new", 1, 1), topic(OFFSETS_TOPIC, 1, 1)])),
        [PolicyViolation, OK]
    );

    controller.start(2, Restart::Clean);
    controller.register(4);
    assert!(controller.image().is_usable(4));
    assert_eq!(controller.move_first_partition(&[1, 2, 3]), PolicyViolation);
    assert_eq!(controller.move_first_partition(&[1, 4]), OK);
    let mut edit = |key, edit| controller.edit_one(ConfigResource::Topic("set".into()), key, edit);
    assert_eq!(edit("retention.ms", AlterConfigOp::Set("2000".into())), OK);
    assert_eq!(edit("unclean.leader.election.enable", AlterConfigOp::Set("true".into())), OK);
    assert_eq!(edit("retention.ms", AlterConfigOp::Delete), OK);
    assert_eq!(edit("retention.ms", AlterConfigOp::Set("2000".into())), PolicyViolation);

    let topics = vec![DeleteTopicState { name: Some("large".into()), ..Default::default() }];
    controller.run(DeleteTopics { topics, allowance: Default::default() }).unwrap();
    controller.create(topic("new", 1, 1));
}
