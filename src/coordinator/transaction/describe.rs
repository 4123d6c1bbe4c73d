//! DescribeTransactions and ListTransactions (KIP-664).

use super::operation::ListTransactions;
use super::state::{TransactionMetadata, TxnState};
use crate::wire::messages::describe_transactions::{TopicData, TransactionState};
use crate::wire::messages::list_transactions::ListedTransaction;
use crate::wire::{ErrorCode, Str};

/// Whether Kafka has a transaction state of this name. `Dead` and `PrepareEpochFence` never occur here.
pub fn is_state_name(name: &str) -> bool {
    let decided = ["PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort"];
    decided.contains(&name) || ["Empty", "Ongoing", "Dead", "PrepareEpochFence"].contains(&name)
}

impl TxnState {
    pub fn name(self) -> Str {
        Str::new_static(match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Prepared { commits: true } => "PrepareCommit",
            Self::Prepared { commits: false } => "PrepareAbort",
            Self::Complete { commits: true } => "CompleteCommit",
            Self::Complete { commits: false } => "CompleteAbort",
        })
    }
}

impl TransactionMetadata {
    pub fn describe(&self, id: &Str) -> TransactionState {
        let topics = self.partitions.iter().map(|(topic, partitions)| TopicData {
            topic: topic.clone(),
            partitions: partitions.iter().copied().collect(),
        });
        TransactionState {
            error_code: ErrorCode::None,
            transactional_id: id.clone(),
            transaction_state: self.state.name(),
            transaction_timeout_ms: self.timeout_ms,
            transaction_start_time_ms: self.started_ms,
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            topics: topics.collect(),
        }
    }

    pub fn list(&self, id: &Str, filter: &ListTransactions, now_ms: i64) -> Option<ListedTransaction> {
        let state = self.state.name();
        let producer_id = self.producer.id;
        let is_wanted = (filter.states.is_empty() || filter.states.contains(&state))
            && (filter.producer_ids.is_empty() || filter.producer_ids.contains(&producer_id))
            && filter.running_for_ms.is_none_or(|least| now_ms.saturating_sub(self.started_ms) > least);
        is_wanted.then(|| ListedTransaction {
            transactional_id: id.clone(),
            producer_id,
            transaction_state: state,
        })
    }
}
