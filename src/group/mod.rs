//! The group coordinator: who belongs to each group, and the offsets that it has committed.
//!
//! One [`Coordinator`] serves the groups of one partition of `__consumer_offsets`. docs/groups.md
//! describes how it keeps its state and that partition's log in step.

mod classic;
mod commit;
mod consumer;
mod coordinator;
mod deadlines;
mod delete;
mod fetch;
mod inspect;
mod load;
mod membership;
mod offsets;
mod operation;
mod outbox;
mod pending;
pub mod record;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use consumer::{Job, Refusal, check_heartbeat, check_pattern};
pub use coordinator::Coordinator;
pub use inspect::ListGroups;
pub use load::Loader;
pub use operation::{
    Answer, Command, CommitOffsets, ConsumerHeartbeat, Delete, Describe, DescribeConsumers, FetchOffsets,
    Join, Leave, Operation, Producer, Ticket,
};

use self::membership::Membership;
use self::offsets::Offsets;
use self::outbox::Outbox;
use self::pending::Pending;
use crate::config::GroupConfig;
use crate::metadata::{Image, OFFSETS_TOPIC, PartitionId};
use crate::metrics::GroupProtocol as Protocol;

/// The partition whose leader coordinates the group, once the offsets topic exists.
pub fn partition_of(image: &Image, group_id: &str) -> Option<PartitionId> {
    let topic = image.topic(OFFSETS_TOPIC)?;
    // Java's `String.hashCode`, so that tools which read the topic find a group where they expect it.
    let hash =
        group_id.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    let index = hash.checked_abs().unwrap_or(0).checked_rem(topic.partitions.len().try_into().ok()?)?;
    Some(PartitionId { topic: topic.id, index })
}

/// One moment on both clocks. Timers follow the steady one, and records carry the wall clock.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub unix_ms: i64,
}

impl Now {
    /// A wait of years is as good as a longer one, and cannot overflow.
    const LONGEST_WAIT: Duration = Duration::from_secs(1 << 30);

    fn after(self, wait: Duration) -> Instant {
        self.instant + wait.min(Self::LONGEST_WAIT)
    }

    fn after_ms(self, wait_ms: i32) -> Instant {
        self.after(Duration::from_millis(wait_ms.try_into().unwrap_or(0)))
    }
}

/// What a coordinator knows of the world outside its log.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub image: Arc<Image>,
    /// The offsets topic's `max.message.bytes`.
    pub max_batch_bytes: usize,
}

/// What a coordinator needs done, apart from writing its log.
#[derive(Debug)]
pub enum Errand {
    /// On a helper thread. The outcome goes to [`Coordinator::finish`].
    Run(Job),
    /// A rebalance has ended, and took this long.
    Report(Protocol, Duration),
}

/// What a group needs from its coordinator to take a step.
struct Context {
    now: Now,
    config: GroupConfig,
    image: Arc<Image>,
    /// Rises with each image, so that a group can tell whether it has seen this one.
    image_serial: u64,
    random: fastrand::Rng,
    outbox: Outbox,
    errands: VecDeque<Errand>,
    jobs_started: u64,
}

impl Context {
    fn report_rebalance(&mut self, protocol: Protocol, since: Instant) {
        self.errands.push_back(Errand::Report(protocol, self.now.instant.saturating_duration_since(since)));
    }
}

/// Offsets belong to the group's id, whichever protocol its members speak.
#[derive(Debug, Default)]
struct Group {
    membership: Membership,
    offsets: Offsets,
    pending: Pending,
}

impl Group {
    fn has_offsets(&self) -> bool {
        !self.offsets.is_empty() || !self.pending.is_empty()
    }
}
