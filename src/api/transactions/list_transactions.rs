//! ListTransactions (KIP-664): the transactions that this broker coordinates.

use std::sync::Arc;

use crate::api::RequestContext;
use crate::api::common::authorization::{Describe, Resource};
use crate::coordinator::group::compile_pattern;
use crate::coordinator::transaction::{ListTransactions, is_state_name};
use crate::runtime::{Work, should_pause};
use crate::shard::Stopped;
use crate::wire::messages::list_transactions::{
    ListTransactionsRequest, ListTransactionsResponse, ListedTransaction,
};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, Stopped> {
    let unknown_state_filters =
        request.state_filters.iter().filter(|name| !is_state_name(name)).cloned().collect();
    let list = ListTransactions {
        states: Arc::new(request.state_filters.into_iter().collect()),
        producer_ids: Arc::new(request.producer_id_filters.into_iter().collect()),
        running_for_ms: Some(request.duration_filter).filter(|&duration| duration >= 0),
    };
    let listed = context.shard.coordinators.transactions.ask_all(list).await?;
    let is_visible = |listed: &ListedTransaction| {
        context.may(Describe, Resource::TransactionalId(&listed.transactional_id))
    };
    let listed = listed.map(|lists| lists.into_iter().flatten().filter(is_visible).collect::<Vec<_>>());
    let listed = match (listed, request.transactional_id_pattern.filter(|pattern| !pattern.is_empty())) {
        (Ok(listed), Some(pattern)) => matching(context, listed, pattern).await,
        (listed, _) => listed,
    };
    Ok(match listed {
        Ok(transaction_states) => {
            ListTransactionsResponse { unknown_state_filters, transaction_states, ..Default::default() }
        }
        Err(error_code) => ListTransactionsResponse { error_code, ..Default::default() },
    })
}

/// Matches on a helper thread, and rejoins the queue after each time slice, so that a slow pattern does not
/// hold up other clients' patterns.
async fn matching(
    context: &RequestContext,
    listed: Vec<ListedTransaction>,
    pattern: Str,
) -> Result<Vec<ListedTransaction>, ErrorCode> {
    let runtime = &context.shard.core.runtime;
    let compiled = runtime.offload(Work::Compute, move || compile_pattern(&pattern)).await;
    let mut regex = compiled.map_err(|_| ErrorCode::InvalidRegularExpression)?;
    let mut untried = listed.into_iter();
    let mut matched = Vec::new();
    while !untried.as_slice().is_empty() {
        let slice = move || {
            for transaction in untried.by_ref() {
                matched.extend(Some(transaction).filter(|listed| regex.is_match(&listed.transactional_id)));
                if should_pause() {
                    break;
                }
            }
            (regex, untried, matched)
        };
        (regex, untried, matched) = runtime.offload(Work::Patterns, slice).await;
    }
    Ok(matched)
}
