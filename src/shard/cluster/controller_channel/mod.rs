//! What the rest of the broker asks of the active controller: commands, topics on first use, and producer ids.
//!
//! Kafka's `NodeToControllerChannelManager`, `AutoTopicCreationManager` and `ProducerIdManager`.

mod auto_creation;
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

/// Requests that only need a topic or an id in passing are better told to come back.
const PASSING_TIMEOUT: Duration = Duration::from_secs(5);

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
    /// Committed as given to this core, and not yet passed to a producer.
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
}

impl ControllerChannel {
    /// Has the controller carry out a command. Success means that it is durable and that every core sees it.
    ///
    /// A command that times out may still take effect. A `timeout_ms` of zero or less means the default.
    pub async fn command<C, T>(&self, command: C, timeout_ms: i32) -> Result<Result<T, ApiError>, Stopped>
    where
        C: Ask<Reply = Result<T, ApiError>>,
        dyn CommandSender: Sends<C>,
    {
        let timeout =
            if timeout_ms > 0 { Duration::from_millis(timeout_ms as u64) } else { DEFAULT_COMMAND_TIMEOUT };
        let answer = self
            .core
            .runtime
            .before(self.core.runtime.now() + timeout, Sends::<C>::ask(&*self.sender, FIRST_CORE, command))
            .await;
        answer.unwrap_or_else(|| {
            Ok(Err(ApiError::new(ErrorCode::RequestTimedOut, "The change is not done yet.")))
        })
    }

    /// An id that no producer has had, or `None` if the controller cannot give this core any just now.
    pub async fn new_producer_id(&self) -> Result<Option<i64>, Stopped> {
        let ids = &self.producer_ids;
        if ids.borrow().is_empty()
            && let Some(block) = self.allocate_producer_ids().await
        {
            // Another request may have got a block meanwhile. Ids are plentiful, so the rest of it is let go.
            ids.replace(block);
        }
        Ok(ids.borrow_mut().next())
    }

    async fn allocate_producer_ids(&self) -> Option<Range<i64>> {
        let request = AllocateProducerIdsRequest {
            broker_id: self.core.config.node_id,
            broker_epoch: self.core.broker_epoch()?,
        };
        let block = self.call(request, PASSING_TIMEOUT).await.ok()?;
        let end = block.producer_id_start.checked_add(block.producer_id_len.into())?;
        (block.error_code == ErrorCode::None).then_some(block.producer_id_start..end)
    }
}
