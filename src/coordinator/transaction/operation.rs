//! What a transaction coordinator can be asked, and what it answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::TransactionCoordinator;
use super::state::TxnPartitions;
use crate::coordinator::{ProducerIdAndEpoch, operations};
use crate::partition::producers::TransactionVersion;
use crate::wire::batch::Marker;
use crate::wire::messages::add_partitions_to_txn::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
    AddPartitionsToTxnTransaction,
};
use crate::wire::messages::describe_transactions::TransactionState;
use crate::wire::messages::list_transactions::ListedTransaction;
use crate::wire::{ErrorCode, Str};

/// The coordinator needs a new producer id: the caller must repeat the request with a `spare_id`. If it has
/// none, the client gets this code and retries.
pub const NO_PRODUCER_ID_YET: ErrorCode = ErrorCode::CoordinatorLoadInProgress;

operations! {
    for TransactionCoordinator;

    InitProducerId(InitProducerId) -> Result<ProducerIdAndEpoch, ErrorCode>;
    Add(AddPartitionsToTxnTransaction) -> AddPartitionsToTxnResult;
    /// The producer id and epoch for the next transaction.
    EndTxn(EndTxn) -> Result<ProducerIdAndEpoch, ErrorCode>;
    /// Whether a transaction is open, and no offsets have come since a group was last added to it.
    AwaitsOffsets(AwaitsOffsets) -> bool;
    DescribeTransaction(DescribeTransaction) -> Option<TransactionState>;
    ListTransactions(ListTransactions) -> Vec<ListedTransaction>;
}

#[derive(Debug, Clone)]
pub struct InitProducerId {
    pub id: Str,
    pub timeout_ms: i32,
    /// The producer's current id and epoch, if it is recovering from an error and not starting (KIP-360).
    pub expected: Option<ProducerIdAndEpoch>,
    pub spare_id: Option<i64>,
}

#[derive(Debug, Clone)]
pub struct EndTxn {
    pub id: Str,
    pub producer: ProducerIdAndEpoch,
    pub commits: bool,
    pub protocol: TransactionVersion,
    pub spare_id: Option<i64>,
}

/// A transaction whose outcome has committed: its marker, and the partitions that must get it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PendingCompleteTxn {
    pub id: Str,
    pub marker: Marker,
    pub protocol: TransactionVersion,
    pub partitions: TxnPartitions,
}

#[derive(Debug)]
pub struct AwaitsOffsets {
    pub id: Str,
}

#[derive(Debug)]
pub struct DescribeTransaction {
    pub id: Str,
}

/// The filters of ListTransactions. An empty set matches everything.
#[derive(Debug, Clone, Default)]
pub struct ListTransactions {
    pub states: Arc<BTreeSet<Str>>,
    pub producer_ids: Arc<BTreeSet<i64>>,
    pub running_for_ms: Option<i64>,
}

/// The answer that gives each partition of `request` its `code`.
pub fn add_result(
    request: &AddPartitionsToTxnTransaction,
    code: impl Fn(&Str, i32) -> ErrorCode,
) -> AddPartitionsToTxnResult {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|&partition_index| AddPartitionsToTxnPartitionResult {
            partition_index,
            partition_error_code: code(&topic.name, partition_index),
        });
        AddPartitionsToTxnTopicResult { name: topic.name.clone(), results_by_partition: partitions.collect() }
    });
    let transactional_id = request.transactional_id.clone();
    AddPartitionsToTxnResult { transactional_id, topic_results: topics.collect(), ..Default::default() }
}
