//! Clients that behave as Kafka's own do, and write down what they see.

pub mod admin;
pub mod audit;
pub mod client_set;
pub mod committer;
pub mod consumer;
pub mod group_members;
pub mod librdkafka;
pub mod mover;
pub mod plain_producer;
pub mod producer;
pub mod recreator;
pub mod routing;
pub mod storage;
pub mod table;
pub mod transactions;
pub mod trimmer;
pub mod watcher;

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use self::routing::{Connections, Leaders};
use super::history::History;
use super::node::LONE_ID;
use crate::client::{ClientError, Connection};
use crate::runtime::Runtime;
use crate::wire::{ErrorCode, Uuid};

pub const TOPIC: &str = "events";
pub const PARTITIONS: i32 = 5;
/// How long healthy brokers get for anything. Virtual time is free, so this is generous.
const PATIENCE: Duration = Duration::from_secs(5);

/// What the clients share.
pub struct Clients {
    pub runtime: Rc<dyn Runtime>,
    pub brokers: Vec<i32>,
    /// How many times longer pauses and faults are than on one node. A cluster takes time to notice
    /// a fault, and it is the requests in that time that make a run costly.
    slowness: u32,
    pub topic_id: Cell<Uuid>,
    pub history: RefCell<History>,
    /// Tells writers to finish what they have begun.
    pub winding_down: Cell<bool>,
}

/// The connection was lost, or the broker said to try again.
pub struct Retry;

impl From<ClientError> for Retry {
    fn from(error: ClientError) -> Self {
        assert!(matches!(error, ClientError::Io(_)), "{error}");
        Self
    }
}

impl Clients {
    /// The clients of one node.
    pub fn new(runtime: Rc<dyn Runtime>) -> Self {
        Self::of(runtime, vec![LONE_ID], 1)
    }

    pub fn of(runtime: Rc<dyn Runtime>, brokers: Vec<i32>, slowness: u32) -> Self {
        let (topic_id, history, winding_down) = Default::default();
        Self { runtime, brokers, slowness, topic_id, history, winding_down }
    }

    /// A single node must meet stricter expectations than a cluster: it is never out of date, and never
    /// silent.
    pub fn face_a_cluster(&self) -> bool {
        self.brokers.len() > 1
    }

    pub fn rng(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.runtime.random())
    }

    pub fn any_broker(&self) -> i32 {
        *self.rng().choice(&self.brokers).unwrap()
    }

    pub async fn pause_up_to(&self, longest: Duration) {
        self.runtime.sleep(longest.mul_f64(self.rng().f64())).await;
    }

    /// A pause of up to `longest_ms` on one node, and of more in a cluster.
    pub async fn dawdle(&self, longest_ms: u64) {
        self.pause_up_to(Duration::from_millis(longest_ms) * self.slowness).await;
    }

    /// Whether `condition` came true within `limit`.
    pub async fn wait_until(&self, limit: Duration, condition: impl Fn() -> bool) -> bool {
        let deadline = self.runtime.now() + limit;
        while !condition() && self.runtime.now() < deadline {
            self.runtime.sleep(Duration::from_millis(1) * self.slowness).await;
        }
        condition()
    }

    pub fn patience(&self) -> Duration {
        if self.face_a_cluster() { PATIENCE * 4 } else { PATIENCE }
    }

    /// The output of `work`, or a complaint that it is stuck.
    pub async fn in_time<T>(&self, what: &str, work: impl Future<Output = T>) -> Result<T, String> {
        let output = self.runtime.before(self.runtime.now() + self.patience(), work).await;
        output.ok_or_else(|| format!("{what} took more than {:?}", self.patience()))
    }

    /// Runs `attempt` at one broker after another, until it succeeds.
    pub async fn persist<T>(&self, attempt: impl AsyncFnMut(&mut Connection) -> Result<T, Retry>) -> T {
        self.persist_at(|| self.any_broker(), attempt).await
    }

    pub async fn persist_at<T>(
        &self,
        broker: impl Fn() -> i32,
        mut attempt: impl AsyncFnMut(&mut Connection) -> Result<T, Retry>,
    ) -> T {
        loop {
            if let Ok(output) = Connections::new(self).visit(broker(), &mut attempt).await {
                return output;
            }
        }
    }

    pub async fn persist_at_leader<T>(
        &self,
        (topic_id, partition): (Uuid, i32),
        attempt: impl AsyncFnMut(&mut Connection) -> Result<T, Retry>,
    ) -> T {
        Leaders::new(topic_id).persist(&mut Connections::new(self), partition, attempt).await
    }

    /// Fails the test on an error that a real client would hand to its application.
    #[track_caller]
    pub fn succeeded(&self, code: ErrorCode) -> Result<(), Retry> {
        if code == ErrorCode::None {
            return Ok(());
        }
        let is_passing =
            PASSING.contains(&code) || self.face_a_cluster() && PASSING_IN_A_CLUSTER.contains(&code);
        assert!(is_passing, "a broker answered {code}");
        tracing::info!("{} will retry after {code}", Location::caller());
        Err(Retry)
    }
}

const PASSING: &[ErrorCode] = &[
    ErrorCode::NotLeaderOrFollower,
    ErrorCode::LeaderNotAvailable,
    ErrorCode::FencedLeaderEpoch,
    ErrorCode::RequestTimedOut,
    ErrorCode::KafkaStorageError,
    ErrorCode::CoordinatorLoadInProgress,
    ErrorCode::CoordinatorNotAvailable,
    ErrorCode::NotCoordinator,
    // Even a lone node begins a new epoch, when it registers late, and may owe a sync then.
    ErrorCode::OffsetNotAvailable,
];

const PASSING_IN_A_CLUSTER: &[ErrorCode] = &[
    ErrorCode::UnknownLeaderEpoch,
    ErrorCode::UnknownTopicId,
    ErrorCode::UnknownTopicOrPartition,
    ErrorCode::ReplicaNotAvailable,
    ErrorCode::NotEnoughReplicas,
    ErrorCode::NotEnoughReplicasAfterAppend,
    ErrorCode::NotController,
];
