//! A replica: its log, its producers, and those who wait on it.

mod append_queue;
mod following;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod leader;
mod leading;
pub mod producers;
mod proof;
mod reading;
mod replica;
mod restore;
#[cfg(test)]
mod tests;
mod throttle;
mod watching;

pub use append_queue::{
    AppendConditions, AppendFailure, AppendQueue, AppendStep, CompletedWrite, FinishedAppend, PendingWrite,
    QueueEntry, StartOffsetChange, Waiters, Writer, follow_offsets,
};
pub use following::{FetchError, FetchPlan, FetchState, FollowerAction, LogTruncation};
pub use leader::{IsrProposal, LeaderAndIsr, LeaderState};
pub use leading::{AckStatus, Acks, AppendInfo, AppendRejection};
pub use proof::is_held_by_leader;
pub use reading::{
    FetchClient, FetchData, FetchPosition, FileRecords, PartitionOffsets, READ_COMMITTED, ReadResult,
    ReplicaIdentity, WatchStatus,
};
pub use replica::{ColdReplicaRead, Replica, ReplicaRead, VolatileState};
pub use restore::ProducerStateLoader;
pub use throttle::Throttles;
pub use watching::PartitionWatch;
