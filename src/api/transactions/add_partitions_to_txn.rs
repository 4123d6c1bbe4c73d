//! AddPartitionsToTxn (KIP-98): from a producer, or from a leader that verifies a transaction's first write
//! to a partition (KIP-890).

use crate::api::RequestContext;
use crate::api::common::authorization::{ClusterAction, Resource, Write};
use crate::api::common::transactions::ErrorVersions;
use crate::coordinator::transaction::add_result;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnResult,
    AddPartitionsToTxnTransaction,
};

const ERROR_VERSIONS: ErrorVersions = ErrorVersions { producer_fenced: 2, transaction_abortable: 5 };
const FIRST_VERSION_FOR_BROKERS: i16 = 4;

pub async fn handle(
    context: &RequestContext,
    request: AddPartitionsToTxnRequest,
) -> Result<AddPartitionsToTxnResponse, Stopped> {
    let mut response = AddPartitionsToTxnResponse::default();
    if context.version < FIRST_VERSION_FOR_BROKERS {
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            verify_only: false,
            topics: request.v3_and_below_topics,
        };
        let result = match deny(context, &transaction) {
            Some(denial) => denial,
            None => add(context, &transaction).await?,
        };
        response.results_by_topic_v3_and_below = result.topic_results;
        return Ok(response);
    }
    if let Err(error_code) = context.authorize(ClusterAction, Resource::Cluster) {
        return Ok(AddPartitionsToTxnResponse { error_code, ..response });
    }
    let asked: Vec<_> = request.transactions.iter().map(|transaction| add(context, transaction)).collect();
    for result in asked {
        response.results_by_transaction.push(result.await?);
    }
    Ok(response)
}

/// If one topic is denied, no partition is added.
fn deny(
    context: &RequestContext,
    transaction: &AddPartitionsToTxnTransaction,
) -> Option<AddPartitionsToTxnResult> {
    if let Err(code) = context.authorize(Write, Resource::TransactionalId(&transaction.transactional_id)) {
        return Some(add_result(transaction, |_, _| code));
    }
    transaction
        .topics
        .iter()
        .find(|topic| context.authorize(Write, Resource::Topic(&topic.name)).is_err())?;
    let image = context.shard.core.image();
    Some(add_result(transaction, |topic, index| match image.partition_id(topic, index) {
        _ if !context.may(Write, Resource::Topic(topic)) => ErrorCode::TopicAuthorizationFailed,
        Some(_) => ErrorCode::OperationNotAttempted,
        None => ErrorCode::UnknownTopicOrPartition,
    }))
}

/// Sends the command before the future is polled, so that a request's transactions proceed together.
fn add<'a>(
    context: &'a RequestContext,
    transaction: &'a AddPartitionsToTxnTransaction,
) -> impl Future<Output = Result<AddPartitionsToTxnResult, Stopped>> {
    let asked =
        context.shard.coordinators.ask_transaction(&transaction.transactional_id, transaction.clone());
    async {
        let mut result = asked.await?.unwrap_or_else(|code| add_result(transaction, |_, _| code));
        for partition in result.topic_results.iter_mut().flat_map(|topic| &mut topic.results_by_partition) {
            partition.partition_error_code =
                ERROR_VERSIONS.downgrade(partition.partition_error_code, context.version);
        }
        Ok(result)
    }
}
