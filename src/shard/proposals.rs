//! Asks the controller to change the replicas in sync, with one request at a time for all of a core's leaders.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tracing::debug;

use super::hosted::Handle;
use super::storage::sweep;
use super::{AskError, Shard};
use crate::metadata::PartitionId;
use crate::partition::{IsrProposal, ReplicaIdentity};
use crate::wire::ErrorCode;
use crate::wire::messages::alter_partition::{
    AlterPartitionRequest, AlterPartitionResponse, BrokerState, PartitionData, RECOVERED, TopicData,
};

/// After a refusal or a failure, which the same request would meet again if it were sent at once.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_PARTITIONS_PER_REQUEST: usize = 2000;

#[derive(Default)]
pub(super) struct Proposals {
    due: RefCell<BTreeMap<PartitionId, Handle>>,
    is_sending: Cell<bool>,
}

/// A proposal that is on its way, and the leader that made it.
struct Sent {
    handle: Handle,
    leader_epoch: i32,
    proposal: IsrProposal,
}

impl Shard {
    pub(super) fn propose_soon(self: &Rc<Self>, id: PartitionId, handle: &Handle) {
        self.proposals.due.borrow_mut().insert(id, handle.clone());
        if !self.proposals.is_sending.replace(true) {
            self.spawn(self.clone().send_proposals());
        }
    }

    async fn send_proposals(self: Rc<Self>) {
        while !self.proposals.due.borrow().is_empty() {
            let due = std::iter::from_fn(|| self.proposals.due.borrow_mut().pop_first());
            let sent = due.filter_map(|(id, handle)| Some((id, Sent::by(handle)?)));
            let sent: BTreeMap<_, _> = sent.take(MAX_PARTITIONS_PER_REQUEST).collect();
            if !sent.is_empty() && !self.send_round(sent).await {
                self.runtime.sleep(PAUSE).await;
            }
        }
        self.proposals.is_sending.set(false);
    }

    /// Whether every proposal was accepted.
    async fn send_round(self: &Rc<Self>, sent: BTreeMap<PartitionId, Sent>) -> bool {
        let response = self.ask_controller(self.request_for(&sent), self.config.quorum.request_timeout).await;
        let otherwise = match response {
            Err(AskError::Unreachable) => ErrorCode::OperationNotAttempted,
            _ => ErrorCode::RequestTimedOut,
        };
        let answers = response.map(answers).unwrap_or_default();
        let mut all_accepted = true;
        sweep(sent, |(id, sent)| {
            let answer = answers.get(&id).copied().unwrap_or(otherwise);
            all_accepted &= answer == ErrorCode::None;
            sent.answer(answer);
            self.changed(&sent.handle);
        })
        .await;
        all_accepted
    }

    fn request_for(&self, sent: &BTreeMap<PartitionId, Sent>) -> AlterPartitionRequest {
        let own =
            ReplicaIdentity { id: self.config.node_id, broker_epoch: self.broker_epoch().unwrap_or(-1) };
        let state = |it: &ReplicaIdentity| BrokerState { broker_id: it.id, broker_epoch: it.broker_epoch };
        let mut topics: Vec<TopicData> = Vec::new();
        for (id, Sent { leader_epoch, proposal, .. }) in sent {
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

impl Sent {
    /// The proposal is made only now, from all that the leader knows by now.
    fn by(handle: Handle) -> Option<Self> {
        let (leader_epoch, proposal) = {
            let mut hosted = handle.borrow_mut();
            let replica = hosted.state.replica().ok()?;
            let high_watermark = replica.offsets().high_watermark;
            (replica.leader_epoch(), replica.leader_mut()?.propose(high_watermark)?)
        };
        Some(Self { handle, leader_epoch, proposal })
    }

    /// A later leader epoch has a later partition epoch too, and so ignores the answer.
    fn answer(&self, answer: ErrorCode) {
        debug!(partition = %self.handle.borrow().name, %answer, "proposed {:?}", self.proposal);
        if let Some(leader) = self.handle.borrow_mut().state.replica().ok().and_then(|it| it.leader_mut()) {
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
