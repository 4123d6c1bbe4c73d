//! Every version of every message, against the `kafka-protocol` crate and against noise.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::{self as oracle, HeaderVersion};

use super::{decode, encode};
use crate::wire::sample::Sample;
use crate::wire::{
    ApiKey, Decoder, Encoder, Message, Request, RequestHeader, ResponseHeader, SIZE_PREFIX, messages,
};

const SEEDS: u64 = 8;

/// Fields of versions that only one of the two codecs has.
const UNSHARED_FIELDS: &[&str] = &[
    "AddPartitionsToTxnResponse.coordinator_epoch",
    "AddRaftVoterRequest.ack_when_committed",
    "ApiVersionsRequest.cluster_id",
    "ApiVersionsRequest.node_id",
    "BrokerHeartbeatRequest.reports_log_ends",
    "BrokerRegistrationRequest.min_insync_replicas",
    "BrokerRegistrationRequest.newest_known_epoch",
    "BrokerRegistrationResponse.broker_id",
    "BrokerRegistrationResponse.error_message",
    "DeleteGroupsResponse.error_message",
    "DescribeClientQuotasRequest._match",
    "DescribeClientQuotasRequest.name",
    "DescribeConfigsResponse.is_default",
    "DescribeLogDirsResponse.is_cordoned",
    "EnvelopeRequest.needs_authorizer",
    "EnvelopeResponse.metadata_index",
    "FetchRequest.unix_ms",
    "FetchRequest.wants_check",
    "FetchResponse.unix_ms",
    "InitProducerIdRequest.enable_2_pc",
    "InitProducerIdRequest.keep_prepared_txn",
    "InitProducerIdResponse.ongoing_txn_producer_epoch",
    "InitProducerIdResponse.ongoing_txn_producer_id",
    "ListOffsetsRequest.max_num_offsets",
    "OffsetCommitRequest.commit_timestamp",
    "WriteTxnMarkersRequest.transaction_version",
];

macro_rules! test_apis {
    ($($api:ident: $request:ident, $response:ident;)*) => {$(
        #[test]
        fn $api() {
            use kafka_protocol::messages::{$request as TheirRequest, $response as TheirResponse};
            use messages::$api::{$request, $response};

            for version in $request::VERSIONS {
                check::<$request, TheirRequest>(version);
                check::<$response, TheirResponse>(version);
                let headers = (TheirRequest::header_version(version), TheirResponse::header_version(version));
                check_frames(&$request::default(), $request::KEY, version, headers);
            }
        }
    )*};
}

test_apis! {
    add_offsets_to_txn: AddOffsetsToTxnRequest, AddOffsetsToTxnResponse;
    add_partitions_to_txn: AddPartitionsToTxnRequest, AddPartitionsToTxnResponse;
    add_raft_voter: AddRaftVoterRequest, AddRaftVoterResponse;
    allocate_producer_ids: AllocateProducerIdsRequest, AllocateProducerIdsResponse;
    alter_client_quotas: AlterClientQuotasRequest, AlterClientQuotasResponse;
    alter_configs: AlterConfigsRequest, AlterConfigsResponse;
    alter_partition: AlterPartitionRequest, AlterPartitionResponse;
    alter_partition_reassignments: AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse;
    alter_replica_log_dirs: AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse;
    alter_user_scram_credentials: AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse;
    api_versions: ApiVersionsRequest, ApiVersionsResponse;
    broker_heartbeat: BrokerHeartbeatRequest, BrokerHeartbeatResponse;
    broker_registration: BrokerRegistrationRequest, BrokerRegistrationResponse;
    consumer_group_describe: ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse;
    consumer_group_heartbeat: ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse;
    create_acls: CreateAclsRequest, CreateAclsResponse;
    create_partitions: CreatePartitionsRequest, CreatePartitionsResponse;
    create_topics: CreateTopicsRequest, CreateTopicsResponse;
    delete_acls: DeleteAclsRequest, DeleteAclsResponse;
    delete_groups: DeleteGroupsRequest, DeleteGroupsResponse;
    delete_records: DeleteRecordsRequest, DeleteRecordsResponse;
    delete_topics: DeleteTopicsRequest, DeleteTopicsResponse;
    describe_acls: DescribeAclsRequest, DescribeAclsResponse;
    describe_client_quotas: DescribeClientQuotasRequest, DescribeClientQuotasResponse;
    describe_cluster: DescribeClusterRequest, DescribeClusterResponse;
    describe_configs: DescribeConfigsRequest, DescribeConfigsResponse;
    describe_groups: DescribeGroupsRequest, DescribeGroupsResponse;
    describe_log_dirs: DescribeLogDirsRequest, DescribeLogDirsResponse;
    describe_producers: DescribeProducersRequest, DescribeProducersResponse;
    describe_quorum: DescribeQuorumRequest, DescribeQuorumResponse;
    describe_topic_partitions: DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse;
    describe_transactions: DescribeTransactionsRequest, DescribeTransactionsResponse;
    describe_user_scram_credentials: DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse;
    elect_leaders: ElectLeadersRequest, ElectLeadersResponse;
    end_txn: EndTxnRequest, EndTxnResponse;
    envelope: EnvelopeRequest, EnvelopeResponse;
    fetch: FetchRequest, FetchResponse;
    find_coordinator: FindCoordinatorRequest, FindCoordinatorResponse;
    heartbeat: HeartbeatRequest, HeartbeatResponse;
    incremental_alter_configs: IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse;
    init_producer_id: InitProducerIdRequest, InitProducerIdResponse;
    join_group: JoinGroupRequest, JoinGroupResponse;
    leave_group: LeaveGroupRequest, LeaveGroupResponse;
    list_config_resources: ListConfigResourcesRequest, ListConfigResourcesResponse;
    list_groups: ListGroupsRequest, ListGroupsResponse;
    list_offsets: ListOffsetsRequest, ListOffsetsResponse;
    list_partition_reassignments: ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse;
    list_transactions: ListTransactionsRequest, ListTransactionsResponse;
    metadata: MetadataRequest, MetadataResponse;
    offset_commit: OffsetCommitRequest, OffsetCommitResponse;
    offset_delete: OffsetDeleteRequest, OffsetDeleteResponse;
    offset_fetch: OffsetFetchRequest, OffsetFetchResponse;
    offset_for_leader_epoch: OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse;
    produce: ProduceRequest, ProduceResponse;
    remove_raft_voter: RemoveRaftVoterRequest, RemoveRaftVoterResponse;
    sasl_authenticate: SaslAuthenticateRequest, SaslAuthenticateResponse;
    sasl_handshake: SaslHandshakeRequest, SaslHandshakeResponse;
    sync_group: SyncGroupRequest, SyncGroupResponse;
    txn_offset_commit: TxnOffsetCommitRequest, TxnOffsetCommitResponse;
    unregister_broker: UnregisterBrokerRequest, UnregisterBrokerResponse;
    update_features: UpdateFeaturesRequest, UpdateFeaturesResponse;
    write_txn_markers: WriteTxnMarkersRequest, WriteTxnMarkersResponse;
}

fn check<Ours, Theirs>(version: i16)
where
    Ours: Message + Sample + Default + PartialEq + Debug,
    Theirs: oracle::Message + oracle::Decodable + oracle::Encodable + Debug,
{
    let mut rng = Rng::with_seed(version as u64);
    let samples = (0..SEEDS).map(|seed| Ours::sample(&mut Rng::with_seed(seed), version));
    for ours in samples.chain([Ours::default()]) {
        let bytes = encode(&ours, version);
        assert_eq!(decode::<Ours>(&bytes, version).as_ref(), Ok(&ours), "version {version}");
        withstands_damage(&bytes, &mut rng, &|bytes| decode::<Ours>(bytes, version).is_ok());

        if (Theirs::VERSIONS.min..=Theirs::VERSIONS.max).contains(&version) {
            let theirs = Theirs::decode(&mut bytes.clone(), version).unwrap();
            let mut their_bytes = BytesMut::new();
            theirs.encode(&mut their_bytes, version).unwrap();
            assert_eq!(their_bytes, bytes, "version {version} of {ours:?}");
            assert_eq!(scalars(&ours), scalars(&theirs), "version {version}");
        }
    }
}

/// Every field that prints as a number, flag, string or null, by name. Equal bytes alone would not
/// show two fields of one type in the wrong order, nor a wrong default.
fn scalars(message: &dyn Debug) -> Vec<String> {
    let text = format!("{message:?}").replace("Some(", "");
    let message_name = text.split(' ').next().unwrap();
    let is_compared = |field: &&str| {
        field.split_once(": ").is_some_and(|(name, value)| {
            let is_scalar = value.parse::<i64>().is_ok()
                || value.starts_with('"')
                || ["true", "false", "None"].contains(&value);
            // The oracle prints error codes as numbers.
            is_scalar
                && !name.ends_with("error_code")
                && !UNSHARED_FIELDS.contains(&format!("{message_name}.{name}").as_str())
        })
    };
    text.split([',', '{', '}', ')']).map(str::trim).filter(is_compared).map(String::from).collect()
}

fn withstands_damage(bytes: &[u8], rng: &mut Rng, decodes: &dyn Fn(&[u8]) -> bool) {
    assert!(decodes(&[bytes, b"spare"].concat()), "trailing bytes are no error");
    for _ in 0..bytes.len().min(16) {
        assert!(!decodes(&bytes[..rng.usize(..bytes.len())]), "a cut message is refused");

        // Noise may or may not be a message, but it must not panic or exhaust memory.
        let mut noise = bytes.to_vec();
        let at = rng.usize(..noise.len());
        noise[at] = rng.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap();
        decodes(&noise);
        rng.fill(&mut noise[at..]);
        decodes(&noise);
    }
}

fn check_frames(body: &impl Message, api_key: ApiKey, api_version: i16, versions: (i16, i16)) {
    use kafka_protocol::messages as theirs;
    use oracle::Decodable;

    let after_size = |encoder: Encoder| -> Bytes { encoder.into_bytes().split_off(SIZE_PREFIX) };
    let header = RequestHeader { api_key, api_version, correlation_id: 7, client_id: Some("me".into()) };
    assert_eq!(format!("{:?}", theirs::ApiKey::try_from(api_key.code()).unwrap()), api_key.name());

    let mut encoder = Encoder::default();
    header.write_frame(body, &mut encoder).unwrap();
    let mut frame = after_size(encoder);
    let mut decoder = Decoder::new(frame.clone());
    assert_eq!(RequestHeader::decode(&mut decoder).as_ref(), Ok(&header));
    let read = theirs::RequestHeader::decode(&mut frame, versions.0).unwrap();
    assert_eq!((read.request_api_key, read.request_api_version), (api_key.code(), api_version));
    assert_eq!((read.correlation_id, read.client_id.as_deref()), (7, Some("me")));
    assert_eq!((decoder.remaining(), &frame), (frame.len(), &encode(body, api_version)));

    let mut encoder = Encoder::default();
    header.response().write_frame(body, &mut encoder).unwrap();
    let mut frame = after_size(encoder);
    let mut decoder = Decoder::new(frame.clone());
    assert_eq!(ResponseHeader::decode(&mut decoder, api_key, api_version), Ok(header.response()));
    assert_eq!(theirs::ResponseHeader::decode(&mut frame, versions.1).unwrap().correlation_id, 7);
    assert_eq!((decoder.remaining(), &frame), (frame.len(), &encode(body, api_version)));
}
