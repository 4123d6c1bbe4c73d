//! The task behind a coordinator's context: it loads the coordinator, writes its batches and runs its timers.
//!
//! The load is that of Kafka's `CoordinatorLoaderImpl`.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use tracing::{error, warn};

use super::context::CoordinatorContext;
use super::runtime::CoordinatorRuntime;
use crate::coordinator::{CoordinatorLoader, StateMachine};
use crate::partition::producers::AppendOrigin;
use crate::shard::core::Core;
use crate::wire::ErrorCode;
use crate::wire::batch::BatchError;

/// How long requests wait for a load. Most loads are over sooner than a refused client would retry.
const MAX_LOAD_WAIT: Duration = Duration::from_secs(2);
/// How much of the log is read and replayed at a time.
const MAX_LOAD_BYTES: usize = 64 << 10;
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

struct CoordinatorDriver<M: StateMachine> {
    coordinators: Rc<CoordinatorRuntime<M>>,
    context: Rc<CoordinatorContext<M>>,
    /// Whether the load under way has seen the log commit, and is reading it.
    is_reading: Cell<bool>,
}

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error("{0:?}")]
    Log(ErrorCode),
    #[error(transparent)]
    Replay(#[from] BatchError),
}

/// Ends when the context resigns.
pub(super) async fn run<M: StateMachine>(
    coordinators: Rc<CoordinatorRuntime<M>>,
    context: Rc<CoordinatorContext<M>>,
) {
    let driver = CoordinatorDriver { coordinators, context, is_reading: Cell::new(false) };
    future::or(driver.context.resigned(), driver.coordinate()).await
}

impl<M: StateMachine> CoordinatorDriver<M> {
    async fn coordinate(&self) {
        let Self { coordinators, context, .. } = self;
        let Core { runtime, config, .. } = &*coordinators.core;
        let mut backoff = Duration::ZERO;
        loop {
            let state = self.load().await.state;
            let now = coordinators.now();
            let cluster = coordinators.cluster_view(context);
            context.activate(now, M::start(state, config, cluster, now, runtime.random()));
            let others = future::or(self.run_timers(), coordinators.tasks.clone().run(context.clone()));
            future::or(self.write_until_failure(&mut backoff), others).await;
            // A load can itself call for the write that has just failed, such as an overdue abort.
            runtime.sleep(backoff).await;
            backoff = (2 * backoff).clamp(MIN_BACKOFF, MAX_LOAD_WAIT);
        }
    }

    async fn load(&self) -> CoordinatorLoader<M::LoadedState> {
        let core = &self.coordinators.core;
        self.is_reading.set(false);
        let mut loading = pin!(self.load_with_retries());
        if let Some(loader) = core.runtime.before(core.runtime.now() + MAX_LOAD_WAIT, &mut loading).await {
            return loader;
        }
        // A leader whose log does not commit may have been replaced, and only COORDINATOR_NOT_AVAILABLE makes
        // clients look for the new one.
        let code = if self.is_reading.get() {
            ErrorCode::CoordinatorLoadInProgress
        } else {
            ErrorCode::CoordinatorNotAvailable
        };
        self.context.fail(code);
        loading.await
    }

    async fn load_with_retries(&self) -> CoordinatorLoader<M::LoadedState> {
        let topic = M::TOPIC;
        let partition = self.context.partition.index;
        let mut loader = CoordinatorLoader::default();
        let mut backoff = MIN_BACKOFF;
        while let Err(error) = self.read_to_end(&mut loader).await {
            self.park_if_shutting_down().await;
            let offset = loader.next_offset();
            error!(topic, partition, offset, "cannot load a coordinator, and will try again: {error}");
            self.context.fail(ErrorCode::CoordinatorNotAvailable);
            self.coordinators.core.runtime.sleep(backoff).await;
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
        if let Some(corruption) = loader.corruption() {
            error!(topic, partition, "a coordinator may have lost state: {corruption}");
        }
        loader
    }

    async fn read_to_end(&self, loader: &mut CoordinatorLoader<M::LoadedState>) -> Result<(), LoadError> {
        let CoordinatorRuntime { core, lookups, .. } = &*self.coordinators;
        self.await_commits().await.map_err(LoadError::Log)?;
        self.is_reading.set(true);
        let max_bytes = M::log_config(&core.config).load_buffer_size.min(MAX_LOAD_BYTES);
        loop {
            let read = lookups.read_batches(self.context.partition, loader.next_offset(), max_bytes).await;
            let batches = read.map_err(LoadError::Log)?;
            if batches.is_empty() {
                return Ok(());
            }
            loader.replay(&batches)?;
            core.runtime.yield_if_needed().await;
        }
    }

    /// What lies past the high watermark may have been acknowledged by an earlier leader, or be from a write
    /// that timed out. Either will commit, so the coordinator is not loaded without it.
    async fn await_commits(&self) -> Result<(), ErrorCode> {
        let CoordinatorRuntime { core, replicas, .. } = &*self.coordinators;
        let timeout = M::log_config(&core.config).write_timeout;
        loop {
            match replicas.await_commits(self.context.partition, timeout).await {
                Err(ErrorCode::RequestTimedOut | ErrorCode::NotEnoughReplicasAfterAppend) => {
                    core.runtime.sleep(MIN_BACKOFF).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns with the coordinator dropped, since it had state that the log may lack. A write that commits
    /// clears `backoff`.
    async fn write_until_failure(&self, backoff: &mut Duration) {
        let CoordinatorRuntime { core, replicas, .. } = &*self.coordinators;
        let context = &self.context;
        let topic = M::TOPIC;
        let partition = context.partition.index;
        let timeout = M::log_config(&core.config).write_timeout;
        loop {
            let batch = context.next_batch().await;
            let append = replicas.append(context.partition, batch, AppendOrigin::Coordinator, timeout);
            match core.runtime.before(core.runtime.now() + timeout, append).await {
                Some(Ok(_)) => {
                    *backoff = Duration::ZERO;
                    context.with_coordinator(|coordinator| coordinator.output().committed());
                }
                Some(Err(error)) => {
                    self.park_if_shutting_down().await;
                    warn!(topic, partition, "reloading a coordinator, since a write failed with {error:?}");
                    return context.unload(error_for_clients(error));
                }
                None => {
                    warn!(
                        topic,
                        partition,
                        "reloading a coordinator, since a write outlasted offsets.commit.timeout.ms"
                    );
                    return context.fail(ErrorCode::CoordinatorNotAvailable);
                }
            }
        }
    }

    /// A log that was closed for a clean shutdown will not open again, and there is nothing to report.
    async fn park_if_shutting_down(&self) {
        if self.coordinators.replicas.is_shutting_down() {
            self.context.fail(ErrorCode::NotCoordinator);
            future::pending().await
        }
    }

    async fn run_timers(&self) {
        let Self { coordinators, context, .. } = self;
        let runtime = &coordinators.core.runtime;
        loop {
            let Some(due) = context.set_timer() else {
                context.deadline_moved_earlier().await;
                continue;
            };
            if runtime.before(due, context.deadline_moved_earlier()).await.is_none() {
                context.with_coordinator(|coordinator| coordinator.tick(coordinators.now()));
                // The writer shares this task, and has to see what the tick has decided.
                future::yield_now().await;
            }
        }
    }
}

/// Both codes make a client look for the coordinator and try again.
fn error_for_clients(append_error: ErrorCode) -> ErrorCode {
    match append_error {
        ErrorCode::NotLeaderOrFollower | ErrorCode::KafkaStorageError => ErrorCode::NotCoordinator,
        _ => ErrorCode::CoordinatorNotAvailable,
    }
}
