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
use crate::partition::{IsrProposal, ReplicaIdentity};
use crate::shard::cluster::ControllerCallError;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_partition::{
    AlterPartitionRequest, AlterPartitionResponse, BrokerState, PartitionData, RECOVERED, TopicData,
};

/// After a refusal or a failure, which the same request would meet again if it were sent at once.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_PARTITIONS_PER_REQUEST: usize = 2000;

#[derive(Default)]
pub(super) struct IsrUpdates {
    due: RefCell<BTreeMap<PartitionId, PartitionRef>>,
    is_sending: Cell<bool>,
}

/// A proposal that is on its way, and the leader that made it.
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
            let sent = due.filter_map(|(id, partition)| Some((id, InFlightProposal::by(partition)?)));
            let sent: BTreeMap<_, _> = sent.take(MAX_PARTITIONS_PER_REQUEST).collect();
            if !sent.is_empty() && !self.send_round(sent).await {
                self.core.runtime.sleep(PAUSE).await;
            }
        }
        self.isr_updates.is_sending.set(false);
    }

    /// Whether every proposal was accepted.
    async fn send_round(self: &Rc<Self>, sent: BTreeMap<PartitionId, InFlightProposal>) -> bool {
        let response = self
            .cluster
            .controller
            .call(self.request_for(&sent), self.core.config.quorum.request_timeout)
            .await;
        let otherwise = match response {
            Err(ControllerCallError::Unreachable) => ErrorCode::OperationNotAttempted,
            _ => ErrorCode::RequestTimedOut,
        };
        let answers = response.map(answers).unwrap_or_default();
        let mut all_accepted = true;
        self.core
            .for_each(sent, |(id, sent)| {
                let answer = answers.get(&id).copied().unwrap_or(otherwise);
                all_accepted &= answer == ErrorCode::None;
                sent.answer(answer);
                self.after_change(&sent.partition);
            })
            .await;
        all_accepted
    }

    fn request_for(&self, sent: &BTreeMap<PartitionId, InFlightProposal>) -> AlterPartitionRequest {
        let own = ReplicaIdentity {
            id: self.core.config.node_id,
            broker_epoch: self.core.broker_epoch().unwrap_or(-1),
        };
        let state = |it: &ReplicaIdentity| BrokerState { broker_id: it.id, broker_epoch: it.broker_epoch };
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
    /// The proposal is made only now, from all that the leader knows by now.
    fn by(partition: PartitionRef) -> Option<Self> {
        let (leader_epoch, proposal) = {
            let mut hosted = partition.borrow_mut();
            let replica = hosted.state.replica().ok()?;
            let high_watermark = replica.offsets().high_watermark;
            (replica.leader_epoch(), replica.leader_mut()?.propose(high_watermark)?)
        };
        Some(Self { partition, leader_epoch, proposal })
    }

    /// A later leader epoch has a later partition epoch too, and so ignores the answer.
    fn answer(&self, answer: ErrorCode) {
        debug!(partition = %self.partition.borrow().name, %answer, "proposed {:?}", self.proposal);
        if let Some(leader) = self.partition.borrow_mut().state.replica().ok().and_then(|it| it.leader_mut())
        {
            leader.handle_alter_partition_response(self.proposal.partition_epoch, answer);
        }
    }
}

fn answers(response: AlterPartitionResponse) -> BTreeMap<PartitionId, ErrorCode> {
    let by_topic = response.topics.into_iter().map(|topic| {
        let id = move |index| PartitionId { topic: topic.topic_id, index };
        topic.partitions.into_iter().map(move |it| (id(it.partition_index), it.error_code))
    });
    by_topic.flatten().collect()
}
