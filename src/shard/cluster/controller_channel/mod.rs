//! What the rest of the broker asks of the active controller: commands, automatic topic creation and producer ids.
//!
//! Kafka's `NodeToControllerChannelManager` (KIP-590).

mod auto_creation;
mod producer_ids;
mod requests;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

pub use self::requests::ControllerRequest;

use super::broker_sessions::BrokerSessions;
use super::peers::Peers;
use super::quorum_view::QuorumView;
use super::raft_manager::DEFAULT_COMMAND_TIMEOUT;
use crate::controller::{AlterConfigs, ApiError, CreatePartitions, CreateTopics, DeleteTopics};
use crate::shard::core::{Ask, Core, FIRST_CORE, Sends, Stopped, sends};
use crate::wire::ErrorCode;
use crate::wire::messages::allocate_producer_ids::AllocateProducerIdsRequest;
use crate::wire::messages::alter_client_quotas::AlterClientQuotasRequest;
use crate::wire::messages::alter_partition::AlterPartitionRequest;
use crate::wire::messages::alter_partition_reassignments::AlterPartitionReassignmentsRequest;
use crate::wire::messages::alter_user_scram_credentials::AlterUserScramCredentialsRequest;
use crate::wire::messages::create_acls::CreateAclsRequest;
use crate::wire::messages::delete_acls::DeleteAclsRequest;
use crate::wire::messages::elect_leaders::ElectLeadersRequest;
use crate::wire::messages::list_partition_reassignments::ListPartitionReassignmentsRequest;
use crate::wire::messages::offline_replicas::OfflineReplicasRequest;
use crate::wire::messages::report_log_ends::ReportLogEndsRequest;
use crate::wire::messages::unregister_broker::UnregisterBrokerRequest;

/// For a topic or a producer id that a client's request needs along the way. After this, it is told to retry.
const IMPLICIT_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

sends!(
    CommandSender: CreateTopics,
    CreatePartitions,
    DeleteTopics,
    AlterConfigs,
    CreateAclsRequest,
    DeleteAclsRequest,
    AlterClientQuotasRequest,
    ElectLeadersRequest,
    AlterPartitionReassignmentsRequest,
    ListPartitionReassignmentsRequest,
    AlterUserScramCredentialsRequest,
    UnregisterBrokerRequest,
    AlterPartitionRequest,
    AllocateProducerIdsRequest,
    OfflineReplicasRequest,
    ReportLogEndsRequest,
);

pub struct ControllerChannel {
    core: Rc<Core>,
    quorum: Rc<QuorumView>,
    peers: Rc<Peers>,
    broker_sessions: Rc<BrokerSessions>,
    sender: Rc<dyn CommandSender>,
    /// What is left of the block that the controller last gave this core.
    producer_ids: RefCell<Range<i64>>,
}

impl ControllerChannel {
    pub(super) fn new(
        core: &Rc<Core>,
        quorum: &Rc<QuorumView>,
        peers: &Rc<Peers>,
        broker_sessions: &Rc<BrokerSessions>,
        sender: Rc<dyn CommandSender>,
    ) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            quorum: quorum.clone(),
            peers: peers.clone(),
            broker_sessions: broker_sessions.clone(),
            sender,
            producer_ids: RefCell::default(),
        })
    }

    /// Has this node's own controller carry out a command. Success means that it is durable and that every core
    /// sees it.
    ///
    /// A command that times out may still take effect. A `timeout_ms` of zero or less means the default.
    pub async fn command<C, T>(&self, command: C, timeout_ms: i32) -> Result<Result<T, ApiError>, Stopped>
    where
        C: Ask<Reply = Result<T, ApiError>>,
        dyn CommandSender: Sends<C>,
    {
        let timeout =
            if timeout_ms > 0 { Duration::from_millis(timeout_ms as u64) } else { DEFAULT_COMMAND_TIMEOUT };
        let deadline = self.core.runtime.now() + timeout;
        let answer = Sends::<C>::ask(&*self.sender, FIRST_CORE, command);
        self.core.runtime.before(deadline, answer).await.unwrap_or_else(|| {
            Ok(Err(ApiError::new(ErrorCode::RequestTimedOut, "The change is not done yet.")))
        })
    }
}
