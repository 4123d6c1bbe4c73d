//! The transaction coordinator: which producer has each transactional id, and the state of its transaction.
//!
//! One [`TransactionCoordinator`] serves the ids of one partition of `__transaction_state`. It decides how
//! each transaction ends, and `shard` sends the markers to the partitions. docs/internals/coordinators.md has
//! the whole path.
//!
//! Kafka's counterpart is `TransactionCoordinator` (KIP-98, KIP-360, KIP-890).

mod coordinator;
mod describe;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod operation;
pub mod record;
mod state;
#[cfg(test)]
mod tests;

pub use coordinator::TransactionCoordinator;
pub use describe::is_state_name;
pub use operation::{
    AwaitsOffsets, DescribeTransaction, EndTxn, InitProducerId, ListTransactions, NO_PRODUCER_ID_YET,
    PendingCompleteTxn, add_result,
};
