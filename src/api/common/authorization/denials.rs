//! The response of each API when the ACLs deny the whole request.

use crate::api::common::forwarding::Forwardable;
use crate::controller::ApiError;
use crate::wire::{ErrorCode, Request, messages};

pub trait Deniable: Request {
    fn deny(self, error_code: ErrorCode) -> Self::Response;

    /// The request if `verdict` allows it, and otherwise the response that denies it.
    fn unless(self, verdict: Result<(), ErrorCode>) -> Result<Self, Self::Response> {
        match verdict {
            Ok(()) => Ok(self),
            Err(error_code) => Err(self.deny(error_code)),
        }
    }
}

/// The error and the message of a denial, for a response that has room for a message.
pub const fn refusal(error_code: ErrorCode) -> ApiError {
    ApiError::constant(error_code, "The ACLs do not allow this.")
}

impl<R: Forwardable> Deniable for R {
    fn deny(self, error_code: ErrorCode) -> R::Response {
        self.error_response(refusal(error_code))
    }
}

/// For responses that have one error for the whole request. Braces give the other fields that need more than
/// their default.
macro_rules! denied_whole {
    ($($module:ident::$request:ident $({ $($field:ident: $value:expr),* })?,)*) => {$(
        impl Deniable for messages::$module::$request {
            fn deny(self, error_code: ErrorCode) -> Self::Response {
                let mut response = Self::Response::default();
                response.error_code = error_code;
                $($(response.$field = $value;)*)?
                response
            }
        }
    )*};
}

denied_whole! {
    add_offsets_to_txn::AddOffsetsToTxnRequest,
    allocate_producer_ids::AllocateProducerIdsRequest,
    alter_partition::AlterPartitionRequest,
    broker_heartbeat::BrokerHeartbeatRequest,
    broker_registration::BrokerRegistrationRequest { error_message: Some(NODES_NEED.into()) },
    consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
    describe_acls::DescribeAclsRequest { error_message: Some(refusal(ErrorCode::None).message) },
    describe_client_quotas::DescribeClientQuotasRequest { error_message: Some(refusal(ErrorCode::None).message) },
    describe_log_dirs::DescribeLogDirsRequest,
    describe_user_scram_credentials::DescribeUserScramCredentialsRequest,
    end_txn::EndTxnRequest,
    envelope::EnvelopeRequest,
    fetch_metadata::FetchMetadataRequest,
    heartbeat::HeartbeatRequest,
    import_records::ImportRecordsRequest,
    join_core::JoinCoreRequest,
    join_group::JoinGroupRequest { protocol_name: None },
    leave_group::LeaveGroupRequest,
    list_config_resources::ListConfigResourcesRequest,
    measure_lag::MeasureLagRequest,
    meet_controller::MeetControllerRequest,
    offline_replicas::OfflineReplicasRequest,
    report_log_ends::ReportLogEndsRequest,
    offset_delete::OffsetDeleteRequest,
    raft::RaftRequest { error_message: Some(NODES_NEED.into()) },
    sync_group::SyncGroupRequest,
}

const NODES_NEED: &str =
    "this node's principal needs ClusterAction on the cluster, or a place in super.users";
