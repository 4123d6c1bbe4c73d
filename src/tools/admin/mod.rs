//! What `millrace cluster` does: checking a cluster's health, and planning and carrying out reassignments.
//!
//! It all goes through Kafka's admin APIs, so Kafka's own tools can see and undo each step. The nearest of those is
//! `ReassignPartitionsCommand`.

mod disks;
mod internal_topics;
mod members;
mod moves;
mod plan;
mod progress;
mod safety;
mod state;
#[cfg(test)]
mod tests;
mod throttles;

pub use self::disks::{move_between_disks, plan_disks};
pub use self::members::{MemberDescription, members};
pub use self::moves::{MoveOutcome, cordon, reassign_and_wait};
pub use self::plan::{Reassignment, plan_drain, plan_rebalance};
pub use self::state::{ClusterState, NodeState};
