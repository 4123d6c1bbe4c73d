//! Clients that behave as Kafka's own do, and write down what they see.

pub mod admin;
pub mod committer;
pub mod consumer;
pub mod mover;
pub mod producer;
pub mod recreator;
pub mod storage;

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::history::History;
use super::node::{HOST, PORT};
use crate::client::{ClientError, Connection};
use crate::runtime::Runtime;
use crate::wire::{ErrorCode, Uuid};

pub const TOPIC: &str = "events";
pub const PARTITIONS: i32 = 5;
const LONGEST_BACKOFF: Duration = Duration::from_millis(10);

/// What the clients share.
pub struct Clients {
    pub runtime: Rc<dyn Runtime>,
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
    pub fn new(runtime: Rc<dyn Runtime>) -> Self {
        let (topic_id, history, winding_down) = Default::default();
        Self { runtime, topic_id, history, winding_down }
    }

    pub fn rng(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.runtime.random())
    }

    pub async fn pause_up_to(&self, longest: Duration) {
        self.runtime.sleep(longest.mul_f64(self.rng().f64())).await;
    }

    /// Whether `condition` came true within `limit`.
    pub async fn wait_until(&self, limit: Duration, condition: impl Fn() -> bool) -> bool {
        let deadline = self.runtime.now() + limit;
        while !condition() && self.runtime.now() < deadline {
            self.runtime.sleep(Duration::from_millis(1)).await;
        }
        condition()
    }

    /// Runs `attempt` on one new connection after another, until it succeeds.
    async fn persist<T>(&self, mut attempt: impl AsyncFnMut(&mut Connection) -> Result<T, Retry>) -> T {
        loop {
            let outcome = match Connection::open(&*self.runtime, HOST, PORT, "simulation").await {
                Ok(mut connection) => attempt(&mut connection).await,
                Err(error) => Err(error.into()),
            };
            match outcome {
                Ok(output) => return output,
                Err(Retry) => self.pause_up_to(LONGEST_BACKOFF).await,
            }
        }
    }
}

/// Fails the test on an error that a real client would hand to its application.
#[track_caller]
fn succeeded(code: ErrorCode) -> Result<(), Retry> {
    match code {
        ErrorCode::None => Ok(()),
        ErrorCode::NotLeaderOrFollower
        | ErrorCode::LeaderNotAvailable
        | ErrorCode::RequestTimedOut
        | ErrorCode::KafkaStorageError
        | ErrorCode::CoordinatorLoadInProgress
        | ErrorCode::CoordinatorNotAvailable
        | ErrorCode::NotCoordinator => {
            tracing::info!("{} will retry after {code}", Location::caller());
            Err(Retry)
        }
        fatal => panic!("the broker answered {fatal}"),
    }
}
