//! ListTransactions: the transactional ids that a broker coordinates.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    ListTransactions: ListTransactionsRequest => ListTransactionsResponse;
    versions 0..=2, flexible from 0;

    pub struct ListTransactionsRequest {
        state_filters: Vec<Str>,
        producer_id_filters: Vec<i64>,
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<Str> [2..],
    }

    pub struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<Str>,
        transaction_states: Vec<ListedTransaction>,
    }

    pub struct ListedTransaction {
        transactional_id: Str,
        producer_id: i64,
        transaction_state: Str,
    }
}
