//! Decodes a request, authorizes it and runs its handler. The counterpart of Kafka's `KafkaApis` and
//! `ControllerApis`.
//!
//! Each API has one file, in the directory for its subject, and `common` holds what the handlers share. The
//! `apis!` table below is the one list of APIs: it dispatches them, advertises them, and says which listeners
//! serve each and which ACLs it needs.

mod cluster;
mod common;
mod configs;
mod groups;
mod internal;
mod records;
mod security;
mod topics;
mod transactions;

use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Bytes;

pub use self::common::context::{ClientContext, PortableContext, RequestContext};
pub use self::common::response::{AnyResponse, CloseReason, HandlerResult};

use self::cluster::api_versions;
use self::common::authorization::requirements::{
    AclRequirement, Nothing, OnCluster, OnGroup, OnTransactionalId, PerItem,
};
use self::common::authorization::{
    Alter, AlterConfigs, ClusterAction, Delete, Describe, DescribeConfigs, Read, Write,
};
use self::common::{forwarding, response};
use crate::runtime::LocalFuture;
use crate::wire::messages;
use crate::wire::{ApiKey, Decoder, Message, Request, RequestHeader};

/// Who may use an API, and so which listeners serve it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ApiAudience {
    /// On a broker's listeners.
    Clients,
    /// On every listener.
    Anybody,
    /// On every listener. A broker forwards it to the active controller.
    Admins,
    /// On a listener that some broker uses as its inter-broker listener.
    Brokers,
    /// On a controller's listeners, and so on the first core, in the controller's task queue.
    Controllers,
    /// On a controller's listeners and on inter-broker listeners.
    Peers,
}

struct ServedApi {
    key: ApiKey,
    versions: RangeInclusive<i16>,
    audience: ApiAudience,
}

/// Authorizes a request and calls its handler. A forwarded request is authorized on the controller that runs
/// it.
macro_rules! handle {
    (Admins, $handler:path, $requirement:expr, $context:expr, $request:expr) => {
        forwarding::handle($context, $request, async |context, request| {
            match $requirement.authorize(context, request) {
                Ok(request) => $handler(context, request).await,
                Err(denial) => Ok(denial),
            }
        })
    };
    ($audience:ident, $handler:path, $requirement:expr, $context:expr, $request:expr) => {{
        let request = match $requirement.authorize($context, $request) {
            Ok(request) => request,
            Err(denial) => return response::into_result(Ok::<_, CloseReason>(denial)),
        };
        $handler($context, request)
    }};
}

/// Declares the APIs that are served to each audience, each as `directory::module::Request: ACL requirement`.
macro_rules! apis {
    ($($audience:ident { $($subject:ident::$module:ident::$request:ident: $requirement:expr,)* })*) => {
        const SERVED: &[ServedApi] = &[$($(ServedApi {
            key: messages::$module::$request::KEY,
            versions: messages::$module::$request::VERSIONS,
            audience: ApiAudience::$audience,
        },)*)*];

        fn dispatch(key: ApiKey, context: RequestContext, body: &mut Decoder) -> Result<LocalFuture<HandlerResult>, CloseReason> {
            $($(if key == messages::$module::$request::KEY {
                let request = messages::$module::$request::decode(body, context.version)?;
                return Ok(Box::pin(async move {
                    response::into_result(handle!($audience, $subject::$module::handle, $requirement, &context, request).await)
                }));
            })*)*
            Err(CloseReason::Unserved { key, version: context.version })
        }
    };
}

apis! {
    Clients {
        records::produce::ProduceRequest: PerItem,
        records::fetch::FetchRequest: PerItem,
        records::list_offsets::ListOffsetsRequest: PerItem,
        records::offset_for_leader_epoch::OffsetForLeaderEpochRequest: PerItem,
        topics::metadata::MetadataRequest: PerItem,
        topics::describe_topic_partitions::DescribeTopicPartitionsRequest: PerItem,
        records::delete_records::DeleteRecordsRequest: PerItem,
        groups::find_coordinator::FindCoordinatorRequest: PerItem,
        groups::join_group::JoinGroupRequest: OnGroup(Read),
        groups::sync_group::SyncGroupRequest: OnGroup(Read),
        groups::heartbeat::HeartbeatRequest: OnGroup(Read),
        groups::leave_group::LeaveGroupRequest: OnGroup(Read),
        groups::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest: OnGroup(Read),
        groups::consumer_group_describe::ConsumerGroupDescribeRequest: PerItem,
        groups::offset_commit::OffsetCommitRequest: OnGroup(Read),
        groups::offset_fetch::OffsetFetchRequest: PerItem,
        groups::list_groups::ListGroupsRequest: PerItem,
        groups::describe_groups::DescribeGroupsRequest: PerItem,
        groups::delete_groups::DeleteGroupsRequest: PerItem,
        groups::offset_delete::OffsetDeleteRequest: OnGroup(Delete),
        configs::list_config_resources::ListConfigResourcesRequest: OnCluster(DescribeConfigs),
        cluster::describe_log_dirs::DescribeLogDirsRequest: OnCluster(Describe),
        cluster::alter_replica_log_dirs::AlterReplicaLogDirsRequest: OnCluster(Alter),
        transactions::init_producer_id::InitProducerIdRequest: PerItem,
        transactions::list_transactions::ListTransactionsRequest: PerItem,
        transactions::describe_transactions::DescribeTransactionsRequest: PerItem,
        transactions::describe_producers::DescribeProducersRequest: PerItem,
        transactions::write_txn_markers::WriteTxnMarkersRequest: PerItem,
        transactions::txn_offset_commit::TxnOffsetCommitRequest: (OnTransactionalId(Write), OnGroup(Read)),
        transactions::end_txn::EndTxnRequest: OnTransactionalId(Write),
        transactions::add_offsets_to_txn::AddOffsetsToTxnRequest: (OnTransactionalId(Write), OnGroup(Read)),
        transactions::add_partitions_to_txn::AddPartitionsToTxnRequest: PerItem,
        configs::describe_client_quotas::DescribeClientQuotasRequest: OnCluster(DescribeConfigs),
        records::import_records::ImportRecordsRequest: OnCluster(ClusterAction),
    }
    Anybody {
        cluster::api_versions::ApiVersionsRequest: Nothing,
        security::sasl_handshake::SaslHandshakeRequest: Nothing,
        security::sasl_authenticate::SaslAuthenticateRequest: Nothing,
        security::describe_user_scram_credentials::DescribeUserScramCredentialsRequest: OnCluster(Describe),
        cluster::describe_cluster::DescribeClusterRequest: PerItem,
        configs::describe_configs::DescribeConfigsRequest: PerItem,
        security::describe_acls::DescribeAclsRequest: OnCluster(Describe),
    }
    Admins {
        topics::create_topics::CreateTopicsRequest: PerItem,
        topics::create_partitions::CreatePartitionsRequest: PerItem,
        topics::delete_topics::DeleteTopicsRequest: PerItem,
        configs::alter_configs::AlterConfigsRequest: PerItem,
        configs::incremental_alter_configs::IncrementalAlterConfigsRequest: PerItem,
        security::create_acls::CreateAclsRequest: OnCluster(Alter),
        security::delete_acls::DeleteAclsRequest: OnCluster(Alter),
        configs::alter_client_quotas::AlterClientQuotasRequest: OnCluster(AlterConfigs),
        security::alter_user_scram_credentials::AlterUserScramCredentialsRequest: OnCluster(Alter),
        cluster::describe_quorum::DescribeQuorumRequest: OnCluster(Describe),
        cluster::add_raft_voter::AddRaftVoterRequest: OnCluster(Alter),
        cluster::remove_raft_voter::RemoveRaftVoterRequest: OnCluster(Alter),
        topics::elect_leaders::ElectLeadersRequest: OnCluster(Alter),
        topics::alter_partition_reassignments::AlterPartitionReassignmentsRequest: OnCluster(Alter),
        topics::list_partition_reassignments::ListPartitionReassignmentsRequest: OnCluster(Describe),
        cluster::unregister_broker::UnregisterBrokerRequest: OnCluster(Alter),
        cluster::update_features::UpdateFeaturesRequest: OnCluster(Alter),
    }
    Brokers {
        internal::join_core::JoinCoreRequest: OnCluster(ClusterAction),
        internal::measure_lag::MeasureLagRequest: OnCluster(ClusterAction),
    }
    Controllers {
        internal::raft::RaftRequest: OnCluster(ClusterAction),
        internal::meet_controller::MeetControllerRequest: OnCluster(ClusterAction),
        internal::fetch_metadata::FetchMetadataRequest: OnCluster(ClusterAction),
        internal::alter_partition::AlterPartitionRequest: OnCluster(ClusterAction),
        internal::allocate_producer_ids::AllocateProducerIdsRequest: OnCluster(ClusterAction),
        internal::offline_replicas::OfflineReplicasRequest: OnCluster(ClusterAction),
        internal::report_log_ends::ReportLogEndsRequest: OnCluster(ClusterAction),
        internal::broker_registration::BrokerRegistrationRequest: OnCluster(ClusterAction),
        internal::broker_heartbeat::BrokerHeartbeatRequest: OnCluster(ClusterAction),
        internal::envelope::EnvelopeRequest: OnCluster(ClusterAction),
    }
    Peers {
        internal::hello::HelloRequest: PerItem,
    }
}

/// Whether a request may overlap with the others on its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Concurrency {
    /// The request joins its partitions' queues when first polled, so the next pipelined request can start at
    /// once and stay in order.
    Pipelined,
    /// The request runs alone: it sees the effects of earlier requests, and later ones see its effects.
    Exclusive,
    /// Like `Exclusive`, but the request may wait for long, as Kafka's delayed operations do, so it is
    /// cancelled if the client disconnects.
    Delayed,
}

impl Concurrency {
    /// Reads only the API key, so the frame need not have been decoded.
    pub fn of(frame: &[u8]) -> Self {
        match frame.first_chunk().and_then(|&key| ApiKey::from_code(i16::from_be_bytes(key))) {
            Some(ApiKey::Produce) => Self::Pipelined,
            Some(ApiKey::Fetch | ApiKey::FetchMetadata | ApiKey::JoinGroup | ApiKey::SyncGroup) => {
                Self::Delayed
            }
            _ => Self::Exclusive,
        }
    }
}

/// A request that has been decoded, and runs when its future is polled.
pub struct StartedRequest {
    pub header: RequestHeader,
    pub outcome: LocalFuture<HandlerResult>,
    /// The memory that decoding it took.
    pub decoded_bytes: usize,
}

/// Decodes one frame, without its size prefix. The request runs when the returned future is polled.
pub fn start(client: &Rc<ClientContext>, frame: Bytes) -> Result<StartedRequest, CloseReason> {
    let mut body = Decoder::new(frame);
    let budget = body.budget();
    if !client.is_peer.get() {
        body.limit_items(client.shard.core.config.limits.max_request_items);
    }
    let mut header = RequestHeader::decode(&mut body)?;
    let key = header.api_key;
    let version = header.api_version;
    client.check_authenticated(key)?;
    let is_served = served_to(client).any(|api| api.key == key && api.versions.contains(&version));
    let outcome = if is_served {
        dispatch(key, RequestContext::new(client, &header), &mut body)?
    } else if key == ApiKey::ApiVersions {
        // The client cannot know our versions yet, so the error comes in version 0, which every client can
        // read.
        header.api_version = 0;
        Box::pin(async { response::into_result(Ok::<_, CloseReason>(api_versions::unsupported_version())) })
    } else {
        return Err(CloseReason::Unserved { key, version });
    };
    Ok(StartedRequest { header, outcome, decoded_bytes: budget - body.budget() })
}

fn served_to(client: &ClientContext) -> impl Iterator<Item = &'static ServedApi> {
    let is_inter_broker = || client.shard.cluster.peers.is_inter_broker_listener(&client.listener);
    SERVED.iter().filter(move |api| match api.audience {
        ApiAudience::Anybody | ApiAudience::Admins => true,
        ApiAudience::Clients => !client.on_controller_listener,
        ApiAudience::Controllers => client.on_controller_listener,
        ApiAudience::Brokers => is_inter_broker(),
        ApiAudience::Peers => client.on_controller_listener || is_inter_broker(),
    })
}
