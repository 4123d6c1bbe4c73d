//! `millrace bench load`: single-purpose loads, which a script combines into a benchmark. docs/bench.md lists them.
//!
//! Unlike a latency run, they work on topics that outlast them, and most do a fixed amount of work, so that the
//! caller can measure what that costs the broker. They often share the broker's CPUs, so they do little per record.

mod acls;
mod commit;
mod drain;
mod failover;
mod fill;
mod pace;
mod rebalance;
mod topics;
mod transact;

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

pub use self::acls::GrantLoad;
pub use self::commit::CommitLoad;
pub use self::drain::DrainLoad;
pub use self::failover::FailoverLoad;
pub use self::fill::FillLoad;
pub use self::pace::PaceLoad;
pub use self::rebalance::RebalanceLoad;
pub use self::topics::TopicSet;
pub use self::transact::TransactLoad;

use crate::client::{Cluster, Timeouts};
use crate::runtime::{Signal, TaskQueue};
use crate::wire::batch::BatchBuilder;

type LoadResult<T> = Result<T, Box<dyn Error>>;

/// How long a load waits for a broker, which may be recovering or creating thousands of partitions.
pub const LOAD_TIMEOUT: Duration = Duration::from_secs(240);

/// Retries begin within a millisecond, since callers time the wait for a broker to start.
pub fn load_timeouts() -> Timeouts {
    Timeouts {
        lookup: LOAD_TIMEOUT,
        response: LOAD_TIMEOUT,
        retry_limit: LOAD_TIMEOUT,
        min_backoff: Duration::from_millis(1),
        max_backoff: Duration::from_secs(5),
        ..Timeouts::default()
    }
}

/// Runs each client as a task of its own, until all have finished or one fails. The outputs are in no order.
///
/// `join_all` would poll every client whenever one of them is woken.
async fn run_clients<T: 'static, E: 'static>(
    cluster: &Cluster,
    clients: impl IntoIterator<Item = impl Future<Output = Result<T, E>> + 'static>,
) -> Result<Vec<T>, E> {
    let results = Rc::new(RefCell::new(Vec::new()));
    let finished = Rc::new(Signal::default());
    let mut count = 0;
    for client in clients {
        let results = results.clone();
        let finished = finished.clone();
        cluster.runtime.spawn(TaskQueue::Requests, async move {
            let result = client.await;
            results.borrow_mut().push(result);
            finished.raise();
        });
        count += 1;
    }
    let mut outputs = Vec::new();
    while outputs.len() < count {
        finished.wait().await;
        for result in results.take() {
            outputs.push(result?);
        }
    }
    Ok(outputs)
}

/// Bytes that no disk or file system can compress, the same in every run.
fn random_value(size: usize) -> Vec<u8> {
    let mut value = vec![0; size];
    fastrand::Rng::with_seed(1).fill(&mut value);
    value
}

/// Encodes a batch that gives each key the same value.
fn encode_batch(
    mut builder: BatchBuilder,
    unix_ms: i64,
    keys: impl IntoIterator<Item = u64>,
    value: &[u8],
) -> Bytes {
    for key in keys {
        builder.push(unix_ms, Some(&key.to_be_bytes()), Some(value));
    }
    builder.finish().to_bytes()
}

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
