//! How long a command waits for a cluster, and how it retries.

use std::time::{Duration, Instant};

use super::ClusterError;
use crate::runtime::Runtime;
use crate::wire::ApiKey;

/// The `timeout_ms` of requests that have one. [`Timeouts::response`] is a little longer by default.
pub(super) const REQUEST_TIMEOUT_MS: i32 = 60_000;
/// A backoff is the time waited so far divided by this, which bounds the error of a timed wait at 2%.
const BACKOFF_DIVISOR: u32 = 50;

#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    /// For connecting and authenticating.
    pub connect: Duration,
    /// For the response to a request that a broker answers at once, such as Metadata.
    pub lookup: Duration,
    /// For any other response.
    pub response: Duration,
    /// How long retries go on after the first failure.
    pub retry_limit: Duration,
    /// The backoff between retries grows from the first of these to the second.
    pub min_backoff: Duration,
    pub max_backoff: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(5),
            lookup: Duration::from_secs(10),
            response: Duration::from_secs(65),
            // Long enough for a new leader to be elected after the old one has gone silent.
            retry_limit: Duration::from_secs(15),
            min_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_millis(100),
        }
    }
}

impl Timeouts {
    /// Repeats `attempt` while its errors are transient, until `deadline` or else for the retry limit.
    pub async fn retry<T>(
        &self,
        runtime: &(dyn Runtime + 'static),
        mut deadline: Option<Instant>,
        mut attempt: impl AsyncFnMut() -> Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        let began = runtime.now();
        loop {
            match attempt().await {
                Err(error)
                    if error.is_transient()
                        && runtime.now() < *deadline.get_or_insert(runtime.now() + self.retry_limit) =>
                {
                    runtime.sleep(self.backoff(runtime.now() - began)).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) fn for_response_to(&self, api: ApiKey) -> Duration {
        use ApiKey::{
            DescribeCluster, DescribeConfigs, DescribeLogDirs, FindCoordinator, ListGroups, Metadata,
        };
        match api {
            Metadata | DescribeCluster | DescribeConfigs | DescribeLogDirs | FindCoordinator | ListGroups => {
                self.lookup
            }
            _ => self.response,
        }
    }

    fn backoff(&self, waited: Duration) -> Duration {
        (waited / BACKOFF_DIVISOR).clamp(self.min_backoff, self.max_backoff)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backoff_is_a_fiftieth_of_the_wait_within_its_bounds() {
        let ms = Duration::from_millis;
        let timeouts = Timeouts { min_backoff: ms(1), max_backoff: ms(500), ..Timeouts::default() };
        assert_eq!([0, 1000, 60_000].map(|waited| timeouts.backoff(ms(waited))), [1, 20, 500].map(ms));
    }
}
