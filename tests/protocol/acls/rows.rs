//! What each API for clients needs. No request here does harm once it is allowed.

use super::every_api::{Row, Scene, api, row};
use crate::support::Right::*;
use crate::support::*;

pub fn all(scene: &Scene) -> Vec<Row<'_>> {
    [records, topics, groups, transactions, settings, cluster]
        .into_iter()
        .flat_map(|rows| rows(scene))
        .collect()
}

fn code<T>(outcome: Result<T, ResponseError>) -> i16 {
    outcome.err().map_or(0, |error| error.code())
}

/// A listing has no error for what it hides.
fn listed(is_listed: bool, on: On) -> i16 {
    if is_listed { 0 } else { on.denial().code() }
}

#[rustfmt::skip]
fn records(Scene { topic, .. }: &Scene) -> Vec<Row<'_>> {
    use offset_for_leader_epoch_request::*;
    let on = On::Topic(&topic.name);
    let epochs = vec![new!(OffsetForLeaderTopic { topic: text(&topic.name), partitions: vec![Default::default()] })];
    let producers = vec![new!(describe_producers_request::TopicRequest { name: text(&topic.name), partition_indexes: vec![0] })];
    vec![
        row(ApiKey::Produce as i16, &[(Write, on)], |it| code(it.produce(topic, 0, &Batch::of(["a"])))),
        row(ApiKey::Produce as i16, &[(Write, on)], |it| code(it.pin::<ProduceRequest>(9).produce(topic, 0, &Batch::of(["a"])))),
        row(ApiKey::Fetch as i16, &[(Read, on)], |it| code(it.readable(topic))),
        row(ApiKey::Fetch as i16, &[(Read, on)], |it| code(it.pin::<FetchRequest>(12).readable(topic))),
        row(ApiKey::ListOffsets as i16, &[(Describe, on)], |it| code(it.high_watermark(topic))),
        api(&[(Describe, on)], new!(OffsetForLeaderEpochRequest { topics: epochs }), |it| it.topics[0].partitions[0].error_code),
        api(&[(Delete, on)], delete_records_request(topic, 0, 0), |it| it.topics[0].partitions[0].error_code),
        api(&[(Read, on)], new!(DescribeProducersRequest { topics: producers }), |it| it.topics[0].partitions[0].error_code),
    ]
}

#[rustfmt::skip]
fn topics(Scene { topic, new_name, .. }: &Scene) -> Vec<Row<'_>> {
    let (on, new) = (On::Topic(&topic.name), On::Topic(new_name));
    let described = vec![new!(describe_topic_partitions_request::TopicRequest { name: text(&topic.name) })];
    let grown = vec![new!(create_partitions_request::CreatePartitionsTopic { name: text(&topic.name), count: 2, assignments: None })];
    let creation = new!(CreateTopicsRequest { topics: vec![creatable(new_name, 1, &[])], validate_only: true });
    let deleted = vec![new!(delete_topics_request::DeleteTopicState { name: Some(text(new_name)) })];
    vec![
        api(&[(Describe, on)], metadata_request(&[&topic.name], false), |it| it.topics[0].error_code),
        api(&[(Describe, on)], new!(DescribeTopicPartitionsRequest { topics: described }), |it| it.topics[0].error_code),
        api(&[(Create, new)], creation.clone(), |it| it.topics[0].error_code),
        Row { needs: vec![(Create, On::Cluster, new.denial())], ..api(&[], creation, |it| it.topics[0].error_code) },
        api(&[(Delete, new)], new!(DeleteTopicsRequest { topics: deleted, timeout_ms: 30_000 }), |it| it.responses[0].error_code),
        api(&[(Alter, on)], new!(CreatePartitionsRequest { topics: grown, validate_only: true, timeout_ms: 30_000 }), |it| it.results[0].error_code),
    ]
}

#[rustfmt::skip]
fn groups(Scene { topic, group, new_name, .. }: &Scene) -> Vec<Row<'_>> {
    use offset_delete_request::*;
    let (on, on_topic, id) = (On::Group(group), On::Topic(&topic.name), || text::<GroupId>(group));
    let is_listed = move |it: &mut Client| listed(it.call(&ListGroupsRequest::default()).groups.iter().any(|it| it.group_id == id()), on);
    let offsets = vec![new!(OffsetDeleteRequestTopic { name: text(&topic.name), partitions: vec![new!(OffsetDeleteRequestPartition { partition_index: 9 })] })];
    let beat = new!(ConsumerGroupHeartbeatRequest { group_id: id(), member_id: text("m"), member_epoch: 1, subscribed_topic_names: Some(vec![text(&topic.name)]) });
    vec![
        api(&[(Describe, on)], new!(FindCoordinatorRequest { coordinator_keys: vec![text(group)] }), |it| it.coordinators[0].error_code),
        api(&[(Read, on)], new!(JoinGroupRequest { group_id: id() }), |it| it.error_code),
        api(&[(Read, on)], new!(SyncGroupRequest { group_id: id(), protocol_type: Some(text("t")), protocol_name: Some(text("n")) }), |it| it.error_code),
        api(&[(Read, on)], new!(HeartbeatRequest { group_id: id() }), |it| it.error_code),
        api(&[(Read, on)], new!(LeaveGroupRequest { group_id: id(), members: vec![Default::default()] }), |it| it.error_code),
        api(&[(Read, on), (Describe, on_topic)], beat, |it| it.error_code),
        api(&[(Describe, on)], new!(ConsumerGroupDescribeRequest { group_ids: vec![id()] }), |it| it.groups[0].error_code),
        api(&[(Describe, on)], new!(DescribeGroupsRequest { groups: vec![id()] }), |it| it.groups[0].error_code),
        row(ApiKey::OffsetCommit as i16, &[(Read, on), (Read, on_topic)], |it| code(it.commit(group, topic, 0, Commit::at(0)))),
        row(ApiKey::OffsetCommit as i16, &[(Read, on), (Read, on_topic)], |it| code(it.pin::<OffsetCommitRequest>(8).commit(group, topic, 0, Commit::at(0)))),
        row(ApiKey::OffsetFetch as i16, &[(Describe, on), (Describe, on_topic)], |it| code(it.committed(group, topic, 0))),
        row(ApiKey::OffsetFetch as i16, &[(Describe, on), (Describe, on_topic)], |it| code(it.pin::<OffsetFetchRequest>(1).committed(group, topic, 0))),
        row(ApiKey::ListGroups as i16, &[(Describe, on)], is_listed),
        Row { needs: vec![(Describe, On::Cluster, on.denial())], ..row(ApiKey::ListGroups as i16, &[], is_listed) },
        api(&[(Delete, On::Group(new_name))], new!(DeleteGroupsRequest { groups_names: vec![text(new_name)] }), |it| it.results[0].error_code),
        api(&[(Delete, on), (Read, on_topic)], new!(OffsetDeleteRequest { group_id: id(), topics: offsets }), |it| it.topics.first().map_or(it.error_code, |it| it.partitions[0].error_code)),
    ]
}

#[rustfmt::skip]
fn transactions(Scene { topic, group, transactional_id, .. }: &Scene) -> Vec<Row<'_>> {
    use txn_offset_commit_request::*;
    let (on, id) = (On::TransactionalId(transactional_id), || text::<TransactionalId>(transactional_id));
    let (on_topic, on_group, stranger) = (On::Topic(&topic.name), On::Group(group), Producer { id: 1 << 40, epoch: 0 });
    let batch = Batch { flags: Batch::TRANSACTIONAL, ..Batch::of(["a"]).sent_by(stranger, 0) };
    let added = vec![new!(add_partitions_to_txn_request::AddPartitionsToTxnTopic { name: text(&topic.name), partitions: vec![0] })];
    let add = new!(AddPartitionsToTxnRequest { v3_and_below_transactional_id: id(), v3_and_below_producer_id: stranger.id.into(), v3_and_below_topics: added });
    let commit = |name: &str| {
        let topics = vec![new!(TxnOffsetCommitRequestTopic { name: text(name), partitions: vec![Default::default()] })];
        new!(TxnOffsetCommitRequest { transactional_id: id(), group_id: text(group), producer_id: stranger.id.into(), topics })
    };
    let (by_name, to_commit) = (commit(&topic.name), [(Write, on), (Read, on_group), (Read, on_topic)]);
    let idempotent = new!(InitProducerIdRequest { transactional_id: None });
    vec![
        api(&[(Describe, on)], new!(FindCoordinatorRequest { key_type: 1, coordinator_keys: vec![text(transactional_id)] }), |it| it.coordinators[0].error_code),
        api(&[(Write, on)], new!(InitProducerIdRequest { transactional_id: Some(id()), transaction_timeout_ms: 60_000 }), |it| it.error_code),
        api(&[(IdempotentWrite, On::Cluster)], idempotent.clone(), |it| it.error_code),
        Row { needs: vec![(Write, on_topic, ClusterAuthorizationFailed)], ..api(&[], idempotent, |it| it.error_code) },
        api(&[(Write, on), (Write, on_topic)], produce_request(topic, [(0, batch.encode())]).with_transactional_id(Some(id())), |it| code(produced(it))),
        row(ApiKey::AddPartitionsToTxn as i16, &[(Write, on), (Write, on_topic)], move |it| it.call_at(3, &add).results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code),
        api(&[(Write, on), (Read, on_group)], new!(AddOffsetsToTxnRequest { transactional_id: id(), producer_id: stranger.id.into(), group_id: text(group) }), |it| it.error_code),
        api(&to_commit, commit(&topic.id.to_string()), |it| it.topics[0].partitions[0].error_code),
        row(ApiKey::TxnOffsetCommit as i16, &to_commit, move |it| it.call_at(4, &by_name).topics[0].partitions[0].error_code),
        api(&[(Write, on)], new!(EndTxnRequest { transactional_id: id(), producer_id: stranger.id.into() }), |it| it.error_code),
        api(&[(Describe, on)], new!(DescribeTransactionsRequest { transactional_ids: vec![id()] }), |it| it.transaction_states[0].error_code),
        row(ApiKey::ListTransactions as i16, &[(Describe, on)], move |it| listed(!it.call(&ListTransactionsRequest::default()).transaction_states.is_empty(), on)),
    ]
}

#[rustfmt::skip]
fn settings(Scene { topic, group, .. }: &Scene) -> Vec<Row<'_>> {
    let resources = [(Resource::Topic(topic), On::Topic(&topic.name)), (Resource::Group(group), On::Group(group)), (Resource::Cluster, On::Cluster)];
    let rows = resources.into_iter().flat_map(|(resource, on)| {
        let replaced = new!(alter_configs_request::AlterConfigsResource { resource_type: resource.kind(), resource_name: text(&resource.name()) });
        [
            api(&[(DescribeConfigs, on)], resource.describe(None), |it| it.results[0].error_code),
            api(&[(AlterConfigs, on)], resource.alter(&[]).with_validate_only(true), |it| it.responses[0].error_code),
            api(&[(AlterConfigs, on)], new!(AlterConfigsRequest { resources: vec![replaced], validate_only: true }), |it| it.responses[0].error_code),
        ]
    });
    rows.chain([api(&[(DescribeConfigs, On::Cluster)], ListConfigResourcesRequest::default(), |it| it.error_code)]).collect()
}

#[rustfmt::skip]
fn cluster(Scene { topic, new_name, is_controller, .. }: &Scene) -> Vec<Row<'_>> {
    use alter_replica_log_dirs_request::*;
    let (alter, describe) = (&[(Alter, On::Cluster)], &[(Describe, On::Cluster)]);
    let dirs = vec![new!(AlterReplicaLogDir { path: text("/none"), topics: vec![new!(AlterReplicaLogDirTopic { name: text(&topic.name), partitions: vec![0] })] })];
    let acl = allowing("192.0.2.1", Read, On::Topic(new_name));
    let (to_describe_it, endpoint_type) = if *is_controller { (&alter[..], 2) } else { (&[][..], 1) };
    vec![
        row(ApiKey::ApiVersions as i16, &[], |it| it.call_at(0, &ApiVersionsRequest::default()).error_code),
        api(to_describe_it, new!(DescribeClusterRequest { endpoint_type }), |it| it.error_code),
        api(&[], SaslHandshakeRequest::default(), |it| it.error_code),
        api(&[], SaslAuthenticateRequest::default(), |it| it.error_code),
        api(describe, DescribeUserScramCredentialsRequest::default(), |it| it.error_code),
        api(alter, new!(AlterUserScramCredentialsRequest { upsertions: vec![upsertion(SCRAM_256, new_name, "a")] }), |it| it.results[0].error_code),
        api(describe, DescribeLogDirsRequest::default(), |it| it.error_code),
        api(alter, new!(AlterReplicaLogDirsRequest { dirs }), |it| it.results[0].partitions[0].error_code),
        api(alter, election_request(topic, Election::Preferred), |it| it.error_code),
        api(alter, reassignment_request(topic, None), |it| it.error_code),
        api(describe, ListPartitionReassignmentsRequest::default(), |it| it.error_code),
        api(describe, describe_quorum_request(), |it| it.error_code),
        api(alter, new!(AddRaftVoterRequest { voter_id: -1, timeout_ms: 30_000 }), |it| it.error_code),
        api(alter, new!(RemoveRaftVoterRequest { voter_id: -1 }), |it| it.error_code),
        api(alter, UpdateFeaturesRequest::default(), |it| it.error_code),
        api(alter, new!(UnregisterBrokerRequest { broker_id: BrokerId(999) }), |it| it.error_code),
        api(&[(Right::DescribeConfigs, On::Cluster)], DescribeClientQuotasRequest::default(), |it| it.error_code),
        api(&[(Right::AlterConfigs, On::Cluster)], quota_request(&[("user", Some("nobody"))], &[]), |it| it.entries[0].error_code),
        api(describe, describe_acls_request(filter_for(&acl)), |it| it.error_code),
        api(alter, new!(DeleteAclsRequest { filters: vec![filter_for(&acl)] }), |it| it.filter_results[0].error_code),
        api(alter, new!(CreateAclsRequest { creations: vec![acl] }), |it| it.results[0].error_code),
    ]
}
