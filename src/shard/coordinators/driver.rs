//! The task behind a seat: it loads a coordinator, writes its batches and runs its timers.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;

use super::seat::Seat;
use super::{Seated, cluster, now};
use crate::coordinator::CoordinatorLoader;
use crate::partition::producers::AppendOrigin;
use crate::shard::Shard;
use crate::wire::ErrorCode;

/// How long requests wait for a load. Most loads are over sooner than a refused client would retry.
const HOLD: Duration = Duration::from_secs(2);
/// How much of the log is replayed before other tasks get their turn.
const LOAD_SLICE: usize = 64 << 10;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(30);

pub async fn run<M: Seated>(shard: Rc<Shard>, seat: Rc<Seat<M>>) {
    let coordinate = async {
        let mut pause = Duration::ZERO;
        loop {
            let (stored, seed) = (load(&shard, &seat).await.state, shard.runtime.random());
            seat.serve(
                now(&shard),
                M::start(stored, &shard.config, cluster(&shard, &seat), now(&shard), seed),
            );
            let attend = future::or(keep_time(&shard, &seat), M::run_errands(&shard, &seat));
            future::or(write_until_failure(&shard, &seat, &mut pause), attend).await;
            // A load can itself call for the write that has just failed, such as an overdue abort.
            shard.runtime.sleep(pause).await;
            pause = (2 * pause).clamp(FIRST_RETRY, HOLD);
        }
    };
    future::or(seat.resigned(), coordinate).await
}

async fn load<M: Seated>(shard: &Rc<Shard>, seat: &Seat<M>) -> CoordinatorLoader<M::LoadedState> {
    let is_reading = Cell::new(false);
    let mut loading = pin!(load_with_retries(shard, seat, &is_reading));
    if let Some(loader) = shard.runtime.before(shard.runtime.now() + HOLD, &mut loading).await {
        return loader;
    }
    // One whose log does not commit may have been replaced, and only the second code sends clients to find out.
    seat.refuse(if is_reading.get() {
        ErrorCode::CoordinatorLoadInProgress
    } else {
        ErrorCode::CoordinatorNotAvailable
    });
    loading.await
}

async fn load_with_retries<M: Seated>(
    shard: &Rc<Shard>,
    seat: &Seat<M>,
    is_reading: &Cell<bool>,
) -> CoordinatorLoader<M::LoadedState> {
    let (mut loader, mut pause) = (CoordinatorLoader::default(), FIRST_RETRY);
    let (topic, partition) = (M::TOPIC, seat.partition.index);
    while let Err(error) = read_to_end(shard, seat, &mut loader, is_reading).await {
        retire_if_stopping(shard, seat).await;
        tracing::error!(
            topic,
            partition,
            offset = loader.next_offset(),
            "cannot load a coordinator, and will try again: {error}"
        );
        seat.refuse(ErrorCode::CoordinatorNotAvailable);
        shard.runtime.sleep(pause).await;
        pause = LAST_RETRY.min(2 * pause);
    }
    if let Some(damage) = loader.corruption() {
        tracing::error!(topic, partition, "a coordinator may have lost state: {damage}");
    }
    loader
}

/// What lies past the high watermark may have been acknowledged by an earlier leader, or be from a write
/// that timed out. Either will commit, so the coordinator is not loaded without it.
async fn await_commits<M: Seated>(shard: &Rc<Shard>, seat: &Seat<M>) -> Result<(), ErrorCode> {
    loop {
        match shard.await_commits(seat.partition, M::log_config(&shard.config).write_timeout).await {
            Err(ErrorCode::RequestTimedOut | ErrorCode::NotEnoughReplicasAfterAppend) => {
                shard.runtime.sleep(FIRST_RETRY).await
            }
            outcome => return outcome,
        }
    }
}

async fn read_to_end<M: Seated>(
    shard: &Rc<Shard>,
    seat: &Seat<M>,
    loader: &mut CoordinatorLoader<M::LoadedState>,
    is_reading: &Cell<bool>,
) -> Result<(), String> {
    await_commits(shard, seat).await.map_err(|code| format!("{code:?}"))?;
    is_reading.set(true);
    let max_bytes = M::log_config(&shard.config).load_buffer_size.min(LOAD_SLICE);
    loop {
        let read = shard.read_batches(seat.partition, loader.next_offset(), max_bytes).await;
        let batches = read.map_err(|code| format!("{code:?}"))?;
        if batches.is_empty() {
            return Ok(());
        }
        loader.replay(&batches).map_err(|error| error.to_string())?;
        future::yield_now().await;
    }
}

/// Returns with the seat vacant, since its coordinator had state that the log may lack.
/// A write that commits clears `pause`.
async fn write_until_failure<M: Seated>(shard: &Rc<Shard>, seat: &Seat<M>, pause: &mut Duration) {
    let (topic, partition) = (M::TOPIC, seat.partition.index);
    loop {
        let batch = seat.next_batch().await;
        let timeout = M::log_config(&shard.config).write_timeout;
        let append = shard.append(seat.partition, batch, AppendOrigin::Coordinator, timeout);
        match shard.runtime.before(shard.runtime.now() + timeout, append).await {
            Some(Ok(_)) => {
                *pause = Duration::ZERO;
                seat.with_coordinator(|coordinator| coordinator.output().committed());
            }
            Some(Err(error)) => {
                retire_if_stopping(shard, seat).await;
                tracing::warn!(
                    topic,
                    partition,
                    "reloading a coordinator, since a write failed with {error:?}"
                );
                return seat.vacate(error_for_clients(error));
            }
            None => {
                tracing::warn!(
                    topic,
                    partition,
                    "reloading a coordinator, since a write outlasted offsets.commit.timeout.ms"
                );
                return seat.refuse(ErrorCode::CoordinatorNotAvailable);
            }
        }
    }
}

/// A log that was closed for a clean stop will not open again, and there is nothing to report.
async fn retire_if_stopping<M: Seated>(shard: &Shard, seat: &Seat<M>) {
    if shard.is_stopping() {
        seat.refuse(ErrorCode::NotCoordinator);
        future::pending().await
    }
}

/// Both codes make a client look for the coordinator and try again.
fn error_for_clients(append_error: ErrorCode) -> ErrorCode {
    match append_error {
        ErrorCode::NotLeaderOrFollower | ErrorCode::KafkaStorageError => ErrorCode::NotCoordinator,
        _ => ErrorCode::CoordinatorNotAvailable,
    }
}

async fn keep_time<M: Seated>(shard: &Shard, seat: &Seat<M>) {
    loop {
        let Some(alarm) = seat.set_alarm() else {
            seat.alarm_is_late().await;
            continue;
        };
        if shard.runtime.before(alarm, seat.alarm_is_late()).await.is_none() {
            seat.with_coordinator(|coordinator| coordinator.tick(now(shard)));
            future::yield_now().await;
        }
    }
}
