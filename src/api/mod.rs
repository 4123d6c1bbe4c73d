//! The Kafka APIs, one file each. The table below both dispatches and advertises them.

mod access;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod add_raft_voter;
mod affinity;
mod allocate_producer_ids;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod alter_user_scram_credentials;
mod api_versions;
mod broker_heartbeat;
mod broker_registration;
mod call;
mod configs;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod envelope;
mod fetch;
mod fetch_metadata;
mod find_coordinator;
mod forwarding;
mod heartbeat;
mod hello;
mod import_records;
mod incremental_alter_configs;
mod init_producer_id;
mod join_core;
mod join_group;
mod leaders;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod measure_lag;
mod meet_controller;
mod metadata;
mod offline_replicas;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod quotas;
mod raft;
mod remove_raft_voter;
mod report_log_ends;
mod sasl_authenticate;
mod sasl_handshake;
mod sync_group;
mod topics;
mod transactions;
mod txn_offset_commit;
mod unregister_broker;
mod update_features;
mod voters;
mod write_txn_markers;

use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Bytes;

pub use self::affinity::Destination;
pub use self::call::{Call, Client, Hangup, Outcome, Reply};

use self::access::needs::{Need, Nothing, OnCluster, OnGroup, OnTransactionalId, PerItem};
use self::access::{Alter, AlterConfigs, ClusterAction, Delete, Describe, DescribeConfigs, Read, Write};
use crate::runtime::LocalFuture;
use crate::wire::messages;
use crate::wire::{ApiKey, DecodeError, Decoder, Message, Request, RequestHeader};

/// Who may use an API, and so which listeners serve it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Audience {
    /// On a broker's listeners.
    Clients,
    /// On every listener.
    Anybody,
    /// On every listener. A broker forwards it to the active controller.
    Admins,
    /// On any listener that a broker has for its inter-broker listener.
    Brokers,
    /// On a controller's listeners, and so on the first core, in the controller's task queue.
    Controllers,
    /// Wherever other nodes connect.
    Peers,
}

struct Api {
    key: ApiKey,
    versions: RangeInclusive<i16>,
    audience: Audience,
}

/// What is forwarded is judged where it runs.
macro_rules! handle {
    (Admins, $module:ident, $need:expr, $call:expr, $request:expr) => {
        forwarding::handle($call, $request, async |call, request| match $need.admit(call, request) {
            Ok(request) => $module::handle(call, request).await,
            Err(denial) => Ok(denial),
        })
    };
    ($audience:ident, $module:ident, $need:expr, $call:expr, $request:expr) => {{
        let request = match $need.admit($call, $request) {
            Ok(request) => request,
            Err(denial) => return call::outcome(Ok::<_, Hangup>(denial)),
        };
        $module::handle($call, request)
    }};
}

/// Declares the APIs that are served to each audience, each as its module, its request and the rights
/// that it needs.
macro_rules! apis {
    ($($audience:ident { $($module:ident::$request:ident: $need:expr,)* })*) => {
        const SERVED: &[Api] = &[$($(Api {
            key: messages::$module::$request::KEY,
            versions: messages::$module::$request::VERSIONS,
            audience: Audience::$audience,
        },)*)*];

        fn dispatch(key: ApiKey, call: Call, body: &mut Decoder) -> Result<LocalFuture<Outcome>, Hangup> {
            $($(if key == messages::$module::$request::KEY {
                let request = messages::$module::$request::decode(body, call.version)?;
                return Ok(Box::pin(async move {
                    call::outcome(handle!($audience, $module, $need, &call, request).await)
                }));
            })*)*
            Err(Hangup::Unserved { key, version: call.version })
        }
    };
}

apis! {
    Clients {
        produce::ProduceRequest: PerItem,
        fetch::FetchRequest: PerItem,
        list_offsets::ListOffsetsRequest: PerItem,
        offset_for_leader_epoch::OffsetForLeaderEpochRequest: PerItem,
        metadata::MetadataRequest: PerItem,
        describe_topic_partitions::DescribeTopicPartitionsRequest: PerItem,
        delete_records::DeleteRecordsRequest: PerItem,
        find_coordinator::FindCoordinatorRequest: PerItem,
        join_group::JoinGroupRequest: OnGroup(Read),
        sync_group::SyncGroupRequest: OnGroup(Read),
        heartbeat::HeartbeatRequest: OnGroup(Read),
        leave_group::LeaveGroupRequest: OnGroup(Read),
        consumer_group_heartbeat::ConsumerGroupHeartbeatRequest: OnGroup(Read),
        consumer_group_describe::ConsumerGroupDescribeRequest: PerItem,
        offset_commit::OffsetCommitRequest: OnGroup(Read),
        offset_fetch::OffsetFetchRequest: PerItem,
        list_groups::ListGroupsRequest: PerItem,
        describe_groups::DescribeGroupsRequest: PerItem,
        delete_groups::DeleteGroupsRequest: PerItem,
        offset_delete::OffsetDeleteRequest: OnGroup(Delete),
        list_config_resources::ListConfigResourcesRequest: OnCluster(DescribeConfigs),
        describe_log_dirs::DescribeLogDirsRequest: OnCluster(Describe),
        alter_replica_log_dirs::AlterReplicaLogDirsRequest: OnCluster(Alter),
        init_producer_id::InitProducerIdRequest: PerItem,
        list_transactions::ListTransactionsRequest: PerItem,
        describe_transactions::DescribeTransactionsRequest: PerItem,
        describe_producers::DescribeProducersRequest: PerItem,
        write_txn_markers::WriteTxnMarkersRequest: PerItem,
        txn_offset_commit::TxnOffsetCommitRequest: (OnTransactionalId(Write), OnGroup(Read)),
        end_txn::EndTxnRequest: OnTransactionalId(Write),
        add_offsets_to_txn::AddOffsetsToTxnRequest: (OnTransactionalId(Write), OnGroup(Read)),
        add_partitions_to_txn::AddPartitionsToTxnRequest: PerItem,
        describe_client_quotas::DescribeClientQuotasRequest: OnCluster(DescribeConfigs),
        import_records::ImportRecordsRequest: OnCluster(ClusterAction),
    }
    Anybody {
        api_versions::ApiVersionsRequest: Nothing,
        sasl_handshake::SaslHandshakeRequest: Nothing,
        sasl_authenticate::SaslAuthenticateRequest: Nothing,
        describe_user_scram_credentials::DescribeUserScramCredentialsRequest: OnCluster(Describe),
        describe_cluster::DescribeClusterRequest: PerItem,
        describe_configs::DescribeConfigsRequest: PerItem,
        describe_acls::DescribeAclsRequest: OnCluster(Describe),
    }
    Admins {
        create_topics::CreateTopicsRequest: PerItem,
        create_partitions::CreatePartitionsRequest: PerItem,
        delete_topics::DeleteTopicsRequest: PerItem,
        alter_configs::AlterConfigsRequest: PerItem,
        incremental_alter_configs::IncrementalAlterConfigsRequest: PerItem,
        create_acls::CreateAclsRequest: OnCluster(Alter),
        delete_acls::DeleteAclsRequest: OnCluster(Alter),
        alter_client_quotas::AlterClientQuotasRequest: OnCluster(AlterConfigs),
        alter_user_scram_credentials::AlterUserScramCredentialsRequest: OnCluster(Alter),
        describe_quorum::DescribeQuorumRequest: OnCluster(Describe),
        add_raft_voter::AddRaftVoterRequest: OnCluster(Alter),
        remove_raft_voter::RemoveRaftVoterRequest: OnCluster(Alter),
        elect_leaders::ElectLeadersRequest: OnCluster(Alter),
        alter_partition_reassignments::AlterPartitionReassignmentsRequest: OnCluster(Alter),
        list_partition_reassignments::ListPartitionReassignmentsRequest: OnCluster(Describe),
        unregister_broker::UnregisterBrokerRequest: OnCluster(Alter),
        update_features::UpdateFeaturesRequest: OnCluster(Alter),
    }
    Brokers {
        join_core::JoinCoreRequest: OnCluster(ClusterAction),
        measure_lag::MeasureLagRequest: OnCluster(ClusterAction),
    }
    Controllers {
        raft::RaftRequest: OnCluster(ClusterAction),
        meet_controller::MeetControllerRequest: OnCluster(ClusterAction),
        fetch_metadata::FetchMetadataRequest: OnCluster(ClusterAction),
        alter_partition::AlterPartitionRequest: OnCluster(ClusterAction),
        allocate_producer_ids::AllocateProducerIdsRequest: OnCluster(ClusterAction),
        offline_replicas::OfflineReplicasRequest: OnCluster(ClusterAction),
        report_log_ends::ReportLogEndsRequest: OnCluster(ClusterAction),
        broker_registration::BrokerRegistrationRequest: OnCluster(ClusterAction),
        broker_heartbeat::BrokerHeartbeatRequest: OnCluster(ClusterAction),
        envelope::EnvelopeRequest: OnCluster(ClusterAction),
    }
    Peers {
        hello::HelloRequest: PerItem,
    }
}

/// How a request shares its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// It takes its place in every queue when first polled, so the next of its kind need not wait for it.
    Pipelined,
    /// It sees the effects of the requests before it, and those after it see its effects.
    Alone,
    /// Like `Alone`, and it can wait so long that it is given up if the client leaves.
    Parked,
}

impl Pace {
    /// Of a frame that has not been decoded.
    pub fn of(frame: &[u8]) -> Self {
        match frame.first_chunk().and_then(|&key| ApiKey::from_code(i16::from_be_bytes(key))) {
            Some(ApiKey::Produce) => Self::Pipelined,
            Some(ApiKey::Fetch | ApiKey::FetchMetadata | ApiKey::JoinGroup | ApiKey::SyncGroup) => {
                Self::Parked
            }
            _ => Self::Alone,
        }
    }
}

/// A request that has been decoded, and runs when its future is polled.
pub struct Started {
    pub header: RequestHeader,
    pub outcome: LocalFuture<Outcome>,
    /// The memory that decoding it took.
    pub decoded_bytes: usize,
}

pub fn start(client: &Rc<Client>, frame: Bytes) -> Result<Started, Hangup> {
    let mut body = Decoder::new(frame);
    let budget = body.budget();
    if !client.is_peer.get() {
        body.limit_items(client.shard.config.limits.max_request_items);
    }
    let mut header = RequestHeader::decode(&mut body)?;
    let (key, version) = (header.api_key, header.api_version);
    client.check_login(key)?;
    let is_served = served_to(client).any(|api| api.key == key && api.versions.contains(&version));
    let outcome = if is_served {
        dispatch(key, Call::new(client, &header), &mut body)?
    } else if key == ApiKey::ApiVersions {
        // The client cannot know our versions yet, so the refusal comes in the layout that all can read.
        header.api_version = 0;
        Box::pin(async { call::outcome(Ok::<_, Hangup>(api_versions::unsupported_version())) })
    } else {
        return Err(Hangup::Unserved { key, version });
    };
    Ok(Started { header, outcome, decoded_bytes: budget - body.budget() })
}

fn served_to(client: &Client) -> impl Iterator<Item = &'static Api> {
    let is_inter_broker = || client.shard.is_inter_broker_listener(&client.listener);
    SERVED.iter().filter(move |api| match api.audience {
        Audience::Anybody | Audience::Admins => true,
        Audience::Clients => !client.on_controller_listener,
        Audience::Controllers => client.on_controller_listener,
        Audience::Brokers => is_inter_broker(),
        Audience::Peers => client.on_controller_listener || is_inter_broker(),
    })
}

impl From<DecodeError> for Hangup {
    fn from(error: DecodeError) -> Self {
        Self::Malformed(error)
    }
}
