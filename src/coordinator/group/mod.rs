//! The group coordinator: who belongs to each group, and the offsets that it has committed.
//!
//! One [`GroupCoordinator`] serves the groups of one partition of `__consumer_offsets`.
//! docs/internals/coordinators.md describes how it keeps its state and that partition's log in step.
//!
//! Kafka's counterparts are `GroupMetadataManager` and `OffsetMetadataManager`. Both the classic protocol and
//! the consumer protocol (KIP-848) are served.

mod classic;
mod cleanup;
mod commit;
mod consumer;
mod coordinator;
mod delete;
mod describe;
mod fetch;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod kind;
mod load;
mod multiset;
mod offsets;
mod operation;
mod pending;
pub mod record;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use consumer::{
    GroupJob, HeartbeatError, assigned_partitions, check_heartbeat, check_pattern, compile_pattern,
};
pub use coordinator::GroupCoordinator;
pub use describe::ListGroups;
pub use operation::{
    Answer, CommitOffsets, ConsumerHeartbeat, DeleteGroup, DescribeConsumerGroup, DescribeGroup,
    FetchOffsets, JoinGroup, LeaveGroup,
};

use self::kind::GroupKind;
use self::offsets::Offsets;
use self::pending::PendingOffsets;
use crate::config::{AuthorizerConfig, GroupConfig};
use crate::coordinator::{CoordinatorOutput, Now};
use crate::metadata::Image;
use crate::metrics::GroupProtocol as Protocol;

/// Work that the group coordinator asks of its caller, apart from writing its log.
#[derive(Debug)]
pub enum BackgroundTask {
    /// Run the job on a helper thread, and pass the result to [`GroupCoordinator::finish`].
    Run(GroupJob),
    /// Record in the metrics that a rebalance has ended, and how long it took.
    RecordRebalance(Protocol, Duration),
}

/// What a group needs from its coordinator to take a step.
struct GroupContext {
    now: Now,
    config: GroupConfig,
    authorizer: Option<Arc<AuthorizerConfig>>,
    image: Arc<Image>,
    /// Rises with each image, so that a group can tell whether it has seen this one.
    image_serial: u64,
    random: fastrand::Rng,
    output: CoordinatorOutput<Answer>,
    tasks: VecDeque<BackgroundTask>,
    jobs_started: u64,
}

impl GroupContext {
    fn report_rebalance(&mut self, protocol: Protocol, since: Instant) {
        self.tasks.push_back(BackgroundTask::RecordRebalance(
            protocol,
            self.now.instant.saturating_duration_since(since),
        ));
    }
}

/// A group's offsets are kept apart from its members, so they survive a change of protocol.
#[derive(Debug, Default)]
struct Group {
    kind: GroupKind,
    offsets: Offsets,
    pending: PendingOffsets,
}

impl Group {
    fn has_offsets(&self) -> bool {
        !self.offsets.is_empty() || !self.pending.is_empty()
    }
}
