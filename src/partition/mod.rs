//! One replica of a partition: its log, its producer state, and its rules as leader or follower. Kafka's
//! counterpart is `Partition`.
//!
//! Everything here is synchronous. Time is passed in, and work that would block is handed back to the caller.

mod append_queue;
mod deletion;
mod fetch;
mod fetch_state;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod leader;
mod leader_append;
mod producer_loader;
pub mod producers;
mod replica;
#[cfg(test)]
mod tests;
mod throttle;
mod watch;

pub use append_queue::{
    AppendConditions, AppendFailure, AppendQueue, AppendStep, CompletedWrite, FinishedAppend, PendingWrite,
    QueueEntry, StartOffsetChange, Waiters, Writer, follow_offsets,
};
pub use deletion::is_held_by_leader;
pub use fetch::{
    FetchClient, FetchData, FetchPosition, FileRecords, PartitionOffsets, READ_COMMITTED, ReadResult,
    ReplicaIdentity, WatchStatus,
};
pub use fetch_state::{FetchError, FetchPlan, FetchState, FollowerAction, LogTruncation};
pub use leader::{IsrProposal, LeaderAndIsr, LeaderState};
pub use leader_append::{AckStatus, Acks, AppendInfo, AppendRejection};
pub use producer_loader::ProducerStateLoader;
pub use replica::{ColdReplicaRead, Replica, ReplicaRead, VolatileState};
pub use throttle::Throttles;
pub use watch::PartitionWatch;
