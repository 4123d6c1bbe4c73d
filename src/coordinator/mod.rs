//! What the group and transaction coordinators share. Each is a state machine whose state is stored in one
//! partition of an internal topic.
//!
//! Kafka's counterpart is `CoordinatorRuntime`, with [`StateMachine`] for its `CoordinatorShard`. The part
//! that does I/O is in `shard`.

mod deadlines;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod group;
mod load;
mod operation;
mod output;
mod record;
pub mod transaction;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use deadlines::Deadlines;
pub use load::{CoordinatorLoader, Replay};
pub(crate) use operation::operations;
pub use operation::{Operation, RequestId};
pub use output::{CoordinatorOutput, TooLarge};
pub use record::{Record, RecordError, decode_key, decode_value, encode_pair};

use crate::config::{BrokerConfig, CoordinatorLog};
use crate::metadata::{Image, PartitionId};
use crate::wire::batch::Batch;

/// A coordinator for one partition.
///
/// Its state changes as soon as a command is decided, and answers wait until the records have committed. So
/// if a batch fails, the state is ahead of the log: the caller must drop the coordinator, fail its pending
/// requests, and load a new one.
pub trait StateMachine: Sized + 'static {
    const TOPIC: &str;
    type Command: Send;
    type Answer: Send;
    type LoadedState: Replay;
    /// Work that the coordinator asks of its caller, apart from writing its log.
    type BackgroundTask;

    fn log_config(config: &BrokerConfig) -> &CoordinatorLog;
    fn start(
        stored: Self::LoadedState,
        config: &BrokerConfig,
        cluster: ClusterView,
        now: Now,
        seed: u64,
    ) -> Self;
    fn handle(&mut self, now: Now, request_id: RequestId, command: Self::Command);
    fn set_cluster(&mut self, now: Now, cluster: ClusterView);
    /// When [`Self::tick`] next has work to do.
    fn deadline(&self) -> Option<Instant>;
    /// Does a bounded part of the work that is due.
    fn tick(&mut self, now: Now);
    fn has_batch(&self) -> bool;
    /// The next batch to append. There is none until [`CoordinatorOutput::committed`] has been called for the
    /// previous one.
    fn take_batch(&mut self) -> Option<Batch>;
    fn has_task(&self) -> bool;
    fn take_task(&mut self) -> Option<Self::BackgroundTask>;
    fn output(&mut self) -> &mut CoordinatorOutput<Self::Answer>;

    /// The partition whose leader coordinates `key`, once the topic exists.
    fn partition_of(image: &Image, key: &str) -> Option<PartitionId> {
        let topic = image.topic(Self::TOPIC)?;
        // Java's `String.hashCode`, so that tools which read the topic find a key where they expect it.
        let hash =
            key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        let index = hash.checked_abs().unwrap_or(0).checked_rem(topic.partitions.len().try_into().ok()?)?;
        Some(PartitionId { topic: topic.id, index })
    }
}

/// One moment on both clocks. Timers use the monotonic clock, and records carry the wall clock.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub unix_ms: i64,
}

impl Now {
    /// Longer waits are cut to this, about 34 years, so that adding one to an `Instant` cannot overflow.
    const LONGEST_WAIT: Duration = Duration::from_secs(1 << 30);

    pub fn after(self, wait: Duration) -> Instant {
        self.instant + wait.min(Self::LONGEST_WAIT)
    }

    pub fn after_ms(self, wait_ms: i32) -> Instant {
        self.after(Duration::from_millis(wait_ms.try_into().unwrap_or(0)))
    }
}

/// What a coordinator knows of the world outside its log.
#[derive(Debug, Clone, Default)]
pub struct ClusterView {
    pub image: Arc<Image>,
    /// The internal topic's `max.message.bytes`.
    pub max_batch_bytes: usize,
    /// The coordinator epoch: the leader epoch of the coordinator's partition.
    pub epoch: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProducerIdAndEpoch {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerIdAndEpoch {
    pub const NONE: Self = Self { id: -1, epoch: -1 };
}
