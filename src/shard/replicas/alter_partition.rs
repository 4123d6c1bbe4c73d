//! Asks the controller to change ISRs, with one request at a time for all of a core's leaders.
//!
//! Kafka's `AlterPartitionManager` (KIP-497).

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tracing::debug;

use super::ReplicaManager;
use super::hosted::PartitionRef;
use crate::metadata::PartitionId;
use crate::partition::{IsrProposal, Replica, ReplicaIdentity};
use crate::shard::cluster::ControllerCallError;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_partition::{
    AlterPartitionRequest, AlterPartitionResponse, BrokerState, PartitionData, RECOVERED, TopicData,
};

/// After a rejection or a failure, which the same request would meet again if it were sent at once.
const RETRY_BACKOFF: Duration = Duration::from_millis(100);
const MAX_PARTITIONS_PER_REQUEST: usize = 2000;

#[derive(Default)]
pub(super) struct IsrUpdates {
    due: RefCell<BTreeMap<PartitionId, PartitionRef>>,
    is_sending: Cell<bool>,
}

/// A proposal that has been sent to the controller, and the leader that made it.
struct InFlightProposal {
    partition: PartitionRef,
    leader_epoch: i32,
    proposal: IsrProposal,
}

impl ReplicaManager {
    pub(super) fn alter_partition_soon(self: &Rc<Self>, id: PartitionId, partition: &PartitionRef) {
        self.isr_updates.due.borrow_mut().insert(id, partition.clone());
        if !self.isr_updates.is_sending.replace(true) {
            self.core.spawn(self.clone().send_isr_updates());
        }
    }

    async fn send_isr_updates(self: Rc<Self>) {
        while !self.isr_updates.due.borrow().is_empty() {
            let due = std::iter::from_fn(|| self.isr_updates.due.borrow_mut().pop_first());
            let sent = due.filter_map(|(id, partition)| Some((id, InFlightProposal::take_from(partition)?)));
            let sent: BTreeMap<_, _> = sent.take(MAX_PARTITIONS_PER_REQUEST).collect();
            if !sent.is_empty() && !self.send_proposals(sent).await {
                self.core.runtime.sleep(RETRY_BACKOFF).await;
            }
        }
        self.isr_updates.is_sending.set(false);
    }

    /// Returns whether every proposal was accepted.
    async fn send_proposals(self: &Rc<Self>, sent: BTreeMap<PartitionId, InFlightProposal>) -> bool {
        let request = self.build_alter_partition_request(&sent);
        let response = self.cluster.controller.call(request, self.core.config.quorum.request_timeout).await;
        let code_if_unanswered = match response {
            Err(ControllerCallError::Unreachable) => ErrorCode::OperationNotAttempted,
            _ => ErrorCode::RequestTimedOut,
        };
        let codes = response.map(error_codes).unwrap_or_default();
        let mut all_accepted = true;
        let complete = |(id, proposal): (_, InFlightProposal)| {
            let code = codes.get(&id).copied().unwrap_or(code_if_unanswered);
            all_accepted &= code == ErrorCode::None;
            proposal.complete(code);
            self.after_change(&proposal.partition);
        };
        self.core.for_each(sent, complete).await;
        all_accepted
    }

    fn build_alter_partition_request(
        &self,
        sent: &BTreeMap<PartitionId, InFlightProposal>,
    ) -> AlterPartitionRequest {
        let own = ReplicaIdentity {
            id: self.core.config.node_id,
            broker_epoch: self.core.broker_epoch().unwrap_or(-1),
        };
        let state = |replica: &ReplicaIdentity| BrokerState {
            broker_id: replica.id,
            broker_epoch: replica.broker_epoch,
        };
        let mut topics: Vec<TopicData> = Vec::new();
        for (id, InFlightProposal { leader_epoch, proposal, .. }) in sent {
            let data = PartitionData {
                partition_index: id.index,
                leader_epoch: *leader_epoch,
                new_isr_with_epochs: [&own].into_iter().chain(&proposal.followers).map(state).collect(),
                // The log was recovered when it was opened, and nothing else is left to do.
                leader_recovery_state: RECOVERED,
                partition_epoch: proposal.partition_epoch,
            };
            match topics.last_mut().filter(|topic| topic.topic_id == id.topic) {
                Some(topic) => topic.partitions.push(data),
                None => topics.push(TopicData { topic_id: id.topic, partitions: vec![data] }),
            }
        }
        AlterPartitionRequest { broker_id: own.id, broker_epoch: own.broker_epoch, topics }
    }
}

impl InFlightProposal {
    /// The proposal is made just before it is sent, so that it has every change since it became due.
    fn take_from(partition: PartitionRef) -> Option<Self> {
        let (leader_epoch, proposal) = {
            let mut hosted = partition.borrow_mut();
            let replica = hosted.state.replica().ok()?;
            let high_watermark = replica.offsets().high_watermark;
            (replica.leader_epoch(), replica.leader_mut()?.propose(high_watermark)?)
        };
        Some(Self { partition, leader_epoch, proposal })
    }

    /// A leader in a later epoch has a later partition epoch too, and so ignores the response.
    fn complete(&self, code: ErrorCode) {
        let mut hosted = self.partition.borrow_mut();
        debug!(partition = %hosted.name, answer = %code, "proposed {:?}", self.proposal);
        if let Some(leader) = hosted.state.replica().ok().and_then(Replica::leader_mut) {
            leader.handle_alter_partition_response(self.proposal.partition_epoch, code);
        }
    }
}

fn error_codes(response: AlterPartitionResponse) -> BTreeMap<PartitionId, ErrorCode> {
    let by_topic = response.topics.into_iter().map(|topic| {
        let id = move |index| PartitionId { topic: topic.topic_id, index };
        topic.partitions.into_iter().map(move |data| (id(data.partition_index), data.error_code))
    });
    by_topic.flatten().collect()
}
