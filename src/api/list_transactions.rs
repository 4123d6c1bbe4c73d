//! ListTransactions: those that this broker coordinates.

use std::sync::Arc;

use super::Call;
use super::access::{Describe, Resource};
use crate::group::compile_pattern;
use crate::runtime::Work;
use crate::shard::Stopped;
use crate::transaction::{List, is_state_name};
use crate::wire::messages::list_transactions::{
    ListTransactionsRequest, ListTransactionsResponse, ListedTransaction,
};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    call: &Call,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, Stopped> {
    let unknown_state_filters =
        request.state_filters.iter().filter(|name| !is_state_name(name)).cloned().collect();
    let list = List {
        states: Arc::new(request.state_filters.into_iter().collect()),
        producer_ids: Arc::new(request.producer_id_filters.into_iter().collect()),
        running_for_ms: Some(request.duration_filter).filter(|&duration| duration >= 0),
    };
    let listed = call.shard.ask_coordinators(list).await?;
    let is_visible =
        |it: &ListedTransaction| call.may(Describe, Resource::TransactionalId(&it.transactional_id));
    let listed = listed.map(|lists| lists.into_iter().flatten().filter(is_visible).collect::<Vec<_>>());
    let listed = match (listed, request.transactional_id_pattern.filter(|pattern| !pattern.is_empty())) {
        (Ok(listed), Some(pattern)) => {
            call.shard.runtime.offload(Work::Patterns, move || matching(listed, &pattern)).await
        }
        (listed, _) => listed,
    };
    Ok(match listed {
        Ok(transaction_states) => {
            ListTransactionsResponse { unknown_state_filters, transaction_states, ..Default::default() }
        }
        Err(error_code) => ListTransactionsResponse { error_code, ..Default::default() },
    })
}

fn matching(mut listed: Vec<ListedTransaction>, pattern: &Str) -> Result<Vec<ListedTransaction>, ErrorCode> {
    let pattern = compile_pattern(pattern).map_err(|_| ErrorCode::InvalidRegularExpression)?;
    listed.retain(|transaction| pattern.is_match(&transaction.transactional_id));
    Ok(listed)
}
