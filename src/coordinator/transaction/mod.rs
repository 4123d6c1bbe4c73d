//! The transaction coordinator: who holds each transactional id, and how its transaction stands.
//!
//! One [`Coordinator`] serves the ids of one partition of `__transaction_state`. It decides how each
//! transaction ends; the shell takes the markers to the partitions. docs/transactions.md has the whole path.

mod coordinator;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod inspect;
mod operation;
pub mod record;
mod state;
#[cfg(test)]
mod tests;

pub use coordinator::Coordinator;
pub use inspect::is_state_name;
pub use operation::{AwaitsOffsets, Describe, End, Ending, Init, List, NO_PRODUCER_ID_YET, add_result};
