//! DescribeTransactions (KIP-664): the state and the partitions of each transactional id.

use std::collections::BTreeSet;

use crate::api::RequestContext;
use crate::api::common::authorization::{Operation, Resource};
use crate::coordinator::transaction::DescribeTransaction;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::describe_transactions::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, TransactionState,
};

pub async fn handle(
    context: &RequestContext,
    request: DescribeTransactionsRequest,
) -> Result<DescribeTransactionsResponse, Stopped> {
    let mut seen = BTreeSet::new();
    let mut transaction_states = Vec::new();
    // With repeats, a small request could ask for a response of any size.
    for id in request.transactional_ids.into_iter().filter(|id| seen.insert(id.clone())) {
        let found = match context.authorize(Operation::Describe, Resource::TransactionalId(&id)) {
            Ok(()) => {
                context
                    .shard
                    .coordinators
                    .ask_transaction(&id, DescribeTransaction { id: id.clone() })
                    .await?
            }
            Err(error_code) => Err(error_code),
        };
        let mut found = found.and_then(|found| found.ok_or(ErrorCode::TransactionalIdNotFound));
        if let Ok(state) = &mut found {
            state.topics.retain(|data| context.may(Operation::Describe, Resource::Topic(&data.topic)));
        }
        transaction_states.push(found.unwrap_or_else(|error_code| TransactionState {
            error_code,
            transactional_id: id,
            ..Default::default()
        }));
    }
    Ok(DescribeTransactionsResponse { transaction_states, ..Default::default() })
}
