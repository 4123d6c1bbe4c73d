//! The Kafka APIs, one file each. The table below both dispatches and advertises them.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod add_raft_voter;
mod allocate_producer_ids;
mod alter_configs;
mod alter_partition;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod api_versions;
mod broker_heartbeat;
mod broker_registration;
mod call;
mod configs;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod elect_leaders;
mod end_txn;
mod envelope;
mod fetch;
mod fetch_metadata;
mod find_coordinator;
mod forwarding;
mod heartbeat;
mod hello;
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
mod meet_controller;
mod metadata;
mod offline_replicas;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod raft;
mod remove_raft_voter;
mod sync_group;
mod topics;
mod transactions;
mod txn_offset_commit;
mod unregister_broker;
mod voters;
mod write_txn_markers;

use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Bytes;

pub use self::call::{Call, Client, Hangup, Outcome};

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
    /// On the inter-broker listener.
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

macro_rules! handle {
    (Admins, $module:ident, $call:expr, $request:expr) => {
        forwarding::handle($call, $request, $module::handle)
    };
    ($audience:ident, $module:ident, $call:expr, $request:expr) => {
        $module::handle($call, $request)
    };
}

/// Declares the APIs that are served to each audience, each as its module and its request.
macro_rules! apis {
    ($($audience:ident { $($module:ident::$request:ident,)* })*) => {
        const SERVED: &[Api] = &[$($(Api {
            key: messages::$module::$request::KEY,
            versions: messages::$module::$request::VERSIONS,
            audience: Audience::$audience,
        },)*)*];

        fn dispatch(key: ApiKey, call: Call, body: &mut Decoder) -> Result<LocalFuture<Outcome>, Hangup> {
            $($(if key == messages::$module::$request::KEY {
                let request = messages::$module::$request::decode(body, call.version)?;
                return Ok(Box::pin(async move { call::outcome(handle!($audience, $module, &call, request).await) }));
            })*)*
            Err(Hangup::Unserved { key, version: call.version })
        }
    };
}

apis! {
    Clients {
        produce::ProduceRequest,
        fetch::FetchRequest,
        list_offsets::ListOffsetsRequest,
        offset_for_leader_epoch::OffsetForLeaderEpochRequest,
        metadata::MetadataRequest,
        describe_topic_partitions::DescribeTopicPartitionsRequest,
        delete_records::DeleteRecordsRequest,
        find_coordinator::FindCoordinatorRequest,
        join_group::JoinGroupRequest,
        sync_group::SyncGroupRequest,
        heartbeat::HeartbeatRequest,
        leave_group::LeaveGroupRequest,
        consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
        consumer_group_describe::ConsumerGroupDescribeRequest,
        offset_commit::OffsetCommitRequest,
        offset_fetch::OffsetFetchRequest,
        list_groups::ListGroupsRequest,
        describe_groups::DescribeGroupsRequest,
        delete_groups::DeleteGroupsRequest,
        offset_delete::OffsetDeleteRequest,
        list_config_resources::ListConfigResourcesRequest,
        describe_log_dirs::DescribeLogDirsRequest,
        alter_replica_log_dirs::AlterReplicaLogDirsRequest,
        init_producer_id::InitProducerIdRequest,
        list_transactions::ListTransactionsRequest,
        describe_transactions::DescribeTransactionsRequest,
        describe_producers::DescribeProducersRequest,
        write_txn_markers::WriteTxnMarkersRequest,
        txn_offset_commit::TxnOffsetCommitRequest,
        end_txn::EndTxnRequest,
        add_offsets_to_txn::AddOffsetsToTxnRequest,
        add_partitions_to_txn::AddPartitionsToTxnRequest,
    }
    Anybody {
        api_versions::ApiVersionsRequest,
        describe_cluster::DescribeClusterRequest,
        describe_configs::DescribeConfigsRequest,
    }
    Admins {
        create_topics::CreateTopicsRequest,
        create_partitions::CreatePartitionsRequest,
        delete_topics::DeleteTopicsRequest,
        alter_configs::AlterConfigsRequest,
        incremental_alter_configs::IncrementalAlterConfigsRequest,
        describe_quorum::DescribeQuorumRequest,
        add_raft_voter::AddRaftVoterRequest,
        remove_raft_voter::RemoveRaftVoterRequest,
        elect_leaders::ElectLeadersRequest,
        alter_partition_reassignments::AlterPartitionReassignmentsRequest,
        list_partition_reassignments::ListPartitionReassignmentsRequest,
        unregister_broker::UnregisterBrokerRequest,
    }
    Brokers {
        join_core::JoinCoreRequest,
    }
    Controllers {
        raft::RaftRequest,
        meet_controller::MeetControllerRequest,
        fetch_metadata::FetchMetadataRequest,
        alter_partition::AlterPartitionRequest,
        allocate_producer_ids::AllocateProducerIdsRequest,
        offline_replicas::OfflineReplicasRequest,
        broker_registration::BrokerRegistrationRequest,
        broker_heartbeat::BrokerHeartbeatRequest,
        envelope::EnvelopeRequest,
    }
    Peers {
        hello::HelloRequest,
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
}

pub fn start(client: &Rc<Client>, frame: Bytes) -> Result<Started, Hangup> {
    let mut body = Decoder::new(frame);
    let mut header = RequestHeader::decode(&mut body)?;
    let (key, version) = (header.api_key, header.api_version);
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
    Ok(Started { header, outcome })
}

fn served_to(client: &Client) -> impl Iterator<Item = &'static Api> {
    let is_inter_broker = || client.listener == client.shard.config.inter_broker_listener;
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
