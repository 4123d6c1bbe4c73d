//! AddPartitionsToTxn: from a client, or from a broker that has a transaction's first write in hand.

use crate::api::Call;
use crate::api::common::access::{ClusterAction, Resource, Write};
use crate::api::common::transactions::Knows;
use crate::coordinator::transaction::add_result;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnResult,
    AddPartitionsToTxnTransaction,
};

const KNOWS: Knows = Knows { fenced: 2, abortable: 5 };
const FIRST_VERSION_FOR_BROKERS: i16 = 4;

pub async fn handle(
    call: &Call,
    request: AddPartitionsToTxnRequest,
) -> Result<AddPartitionsToTxnResponse, Stopped> {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version < FIRST_VERSION_FOR_BROKERS {
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            verify_only: false,
            topics: request.v3_and_below_topics,
        };
        let result = match deny(call, &transaction) {
            Some(denial) => denial,
            None => add(call, &transaction).await?,
        };
        response.results_by_topic_v3_and_below = result.topic_results;
        return Ok(response);
    }
    if let Err(error_code) = call.require(ClusterAction, Resource::Cluster) {
        return Ok(AddPartitionsToTxnResponse { error_code, ..response });
    }
    let asked: Vec<_> = request.transactions.iter().map(|transaction| add(call, transaction)).collect();
    for result in asked {
        response.results_by_transaction.push(result.await?);
    }
    Ok(response)
}

/// One topic that is denied keeps all the others out too.
fn deny(call: &Call, transaction: &AddPartitionsToTxnTransaction) -> Option<AddPartitionsToTxnResult> {
    if let Err(code) = call.require(Write, Resource::TransactionalId(&transaction.transactional_id)) {
        return Some(add_result(transaction, |_, _| code));
    }
    transaction.topics.iter().find(|topic| call.require(Write, Resource::Topic(&topic.name)).is_err())?;
    let image = call.shard.image();
    Some(add_result(transaction, |topic, index| match image.partition_id(topic, index) {
        _ if !call.may(Write, Resource::Topic(topic)) => ErrorCode::TopicAuthorizationFailed,
        Some(_) => ErrorCode::OperationNotAttempted,
        None => ErrorCode::UnknownTopicOrPartition,
    }))
}

/// Asks at the call.
fn add<'a>(
    call: &'a Call,
    transaction: &'a AddPartitionsToTxnTransaction,
) -> impl Future<Output = Result<AddPartitionsToTxnResult, Stopped>> {
    let asked = call.shard.ask_transaction(&transaction.transactional_id, transaction.clone());
    async {
        let mut result = asked.await?.unwrap_or_else(|code| add_result(transaction, |_, _| code));
        for partition in result.topic_results.iter_mut().flat_map(|topic| &mut topic.results_by_partition) {
            partition.partition_error_code = KNOWS.code(partition.partition_error_code, call.version);
        }
        Ok(result)
    }
}
