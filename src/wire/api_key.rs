//! The number that names each API. Kafka's counterpart is `ApiKeys`.

use std::fmt;

use super::{Request, messages};

macro_rules! api_keys {
    ($($name:ident = $code:literal => $module:ident::$request:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i16)]
        pub enum ApiKey {
            $($name = $code,)*
        }

        impl ApiKey {
            pub const fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            pub(super) fn is_flexible(self, version: i16) -> bool {
                let flexible_from = match self {
                    $(Self::$name => messages::$module::$request::FLEXIBLE_FROM,)*
                };
                version >= flexible_from
            }
        }

        #[cfg(any(test, fuzzing))]
        pub(super) const FUZZED: &[super::fuzz::Api] = &[$(super::fuzz::Api::of::<messages::$module::$request>(),)*];
    };
}

api_keys! {
    Produce = 0 => produce::ProduceRequest,
    Fetch = 1 => fetch::FetchRequest,
    ListOffsets = 2 => list_offsets::ListOffsetsRequest,
    Metadata = 3 => metadata::MetadataRequest,
    OffsetCommit = 8 => offset_commit::OffsetCommitRequest,
    OffsetFetch = 9 => offset_fetch::OffsetFetchRequest,
    FindCoordinator = 10 => find_coordinator::FindCoordinatorRequest,
    JoinGroup = 11 => join_group::JoinGroupRequest,
    Heartbeat = 12 => heartbeat::HeartbeatRequest,
    LeaveGroup = 13 => leave_group::LeaveGroupRequest,
    SyncGroup = 14 => sync_group::SyncGroupRequest,
    DescribeGroups = 15 => describe_groups::DescribeGroupsRequest,
    ListGroups = 16 => list_groups::ListGroupsRequest,
    SaslHandshake = 17 => sasl_handshake::SaslHandshakeRequest,
    ApiVersions = 18 => api_versions::ApiVersionsRequest,
    CreateTopics = 19 => create_topics::CreateTopicsRequest,
    DeleteTopics = 20 => delete_topics::DeleteTopicsRequest,
    DeleteRecords = 21 => delete_records::DeleteRecordsRequest,
    InitProducerId = 22 => init_producer_id::InitProducerIdRequest,
    OffsetForLeaderEpoch = 23 => offset_for_leader_epoch::OffsetForLeaderEpochRequest,
    AddPartitionsToTxn = 24 => add_partitions_to_txn::AddPartitionsToTxnRequest,
    AddOffsetsToTxn = 25 => add_offsets_to_txn::AddOffsetsToTxnRequest,
    EndTxn = 26 => end_txn::EndTxnRequest,
    WriteTxnMarkers = 27 => write_txn_markers::WriteTxnMarkersRequest,
    TxnOffsetCommit = 28 => txn_offset_commit::TxnOffsetCommitRequest,
    DescribeAcls = 29 => describe_acls::DescribeAclsRequest,
    CreateAcls = 30 => create_acls::CreateAclsRequest,
    DeleteAcls = 31 => delete_acls::DeleteAclsRequest,
    DescribeConfigs = 32 => describe_configs::DescribeConfigsRequest,
    AlterConfigs = 33 => alter_configs::AlterConfigsRequest,
    AlterReplicaLogDirs = 34 => alter_replica_log_dirs::AlterReplicaLogDirsRequest,
    DescribeLogDirs = 35 => describe_log_dirs::DescribeLogDirsRequest,
    SaslAuthenticate = 36 => sasl_authenticate::SaslAuthenticateRequest,
    CreatePartitions = 37 => create_partitions::CreatePartitionsRequest,
    DeleteGroups = 42 => delete_groups::DeleteGroupsRequest,
    ElectLeaders = 43 => elect_leaders::ElectLeadersRequest,
    IncrementalAlterConfigs = 44 => incremental_alter_configs::IncrementalAlterConfigsRequest,
    AlterPartitionReassignments = 45 => alter_partition_reassignments::AlterPartitionReassignmentsRequest,
    ListPartitionReassignments = 46 => list_partition_reassignments::ListPartitionReassignmentsRequest,
    OffsetDelete = 47 => offset_delete::OffsetDeleteRequest,
    DescribeClientQuotas = 48 => describe_client_quotas::DescribeClientQuotasRequest,
    AlterClientQuotas = 49 => alter_client_quotas::AlterClientQuotasRequest,
    DescribeUserScramCredentials = 50 => describe_user_scram_credentials::DescribeUserScramCredentialsRequest,
    AlterUserScramCredentials = 51 => alter_user_scram_credentials::AlterUserScramCredentialsRequest,
    DescribeQuorum = 55 => describe_quorum::DescribeQuorumRequest,
    AlterPartition = 56 => alter_partition::AlterPartitionRequest,
    UpdateFeatures = 57 => update_features::UpdateFeaturesRequest,
    Envelope = 58 => envelope::EnvelopeRequest,
    DescribeCluster = 60 => describe_cluster::DescribeClusterRequest,
    DescribeProducers = 61 => describe_producers::DescribeProducersRequest,
    BrokerRegistration = 62 => broker_registration::BrokerRegistrationRequest,
    BrokerHeartbeat = 63 => broker_heartbeat::BrokerHeartbeatRequest,
    UnregisterBroker = 64 => unregister_broker::UnregisterBrokerRequest,
    DescribeTransactions = 65 => describe_transactions::DescribeTransactionsRequest,
    ListTransactions = 66 => list_transactions::ListTransactionsRequest,
    AllocateProducerIds = 67 => allocate_producer_ids::AllocateProducerIdsRequest,
    ConsumerGroupHeartbeat = 68 => consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
    ConsumerGroupDescribe = 69 => consumer_group_describe::ConsumerGroupDescribeRequest,
    ListConfigResources = 74 => list_config_resources::ListConfigResourcesRequest,
    DescribeTopicPartitions = 75 => describe_topic_partitions::DescribeTopicPartitionsRequest,
    AddRaftVoter = 80 => add_raft_voter::AddRaftVoterRequest,
    RemoveRaftVoter = 81 => remove_raft_voter::RemoveRaftVoterRequest,
    Hello = 10000 => hello::HelloRequest,
    Raft = 10010 => raft::RaftRequest,
    MeetController = 10011 => meet_controller::MeetControllerRequest,
    FetchMetadata = 10012 => fetch_metadata::FetchMetadataRequest,
    OfflineReplicas = 10020 => offline_replicas::OfflineReplicasRequest,
    ReportLogEnds = 10025 => report_log_ends::ReportLogEndsRequest,
    JoinCore = 10030 => join_core::JoinCoreRequest,
    MeasureLag = 10031 => measure_lag::MeasureLagRequest,
    ImportRecords = 10040 => import_records::ImportRecordsRequest,
}

impl ApiKey {
    pub const fn code(self) -> i16 {
        self as i16
    }

    /// Whether it is Millrace's own, for its nodes and its commands.
    pub const fn is_private(self) -> bool {
        self.code() >= Self::Hello.code()
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
