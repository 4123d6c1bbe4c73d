//! Request latency by API: fixed buckets since the start, and exact recent percentiles.

use std::time::Duration;

use hdrhistogram::Histogram;

/// The upper bounds of all buckets but the last, in microseconds.
const BOUNDS: [u64; 14] =
    [25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000];

/// Percentiles cover between one and two periods of this many ticks.
const PERIOD: u32 = 30;

/// Anything longer counts as this, which bounds a histogram's size.
const LONGEST: Duration = Duration::from_secs(3600);

/// One core's latencies. An API costs no memory until it is called.
#[derive(Debug, Default)]
pub struct RequestLatencies {
    apis: Vec<ApiLatency>,
    ticks: u32,
}

#[derive(Debug)]
struct ApiLatency {
    name: &'static str,
    /// Its `recent` holds the current period.
    latency: RequestLatency,
    previous_period: Histogram<u32>,
}

#[derive(Debug, Clone)]
pub struct RequestLatency {
    buckets: [u64; BOUNDS.len() + 1],
    sum: Duration,
    /// In microseconds.
    recent: Histogram<u32>,
}

impl RequestLatencies {
    pub fn record(&mut self, name: &'static str, latency: Duration) {
        let index = self.apis.iter().position(|api| api.name == name).unwrap_or_else(|| {
            self.apis.push(ApiLatency {
                name,
                latency: RequestLatency::default(),
                previous_period: histogram(),
            });
            self.apis.len() - 1
        });
        self.apis[index].latency.record(latency.min(LONGEST));
    }

    pub fn tick(&mut self) {
        self.ticks = (self.ticks + 1) % PERIOD;
        if self.ticks == 0 {
            for api in &mut self.apis {
                api.previous_period = std::mem::replace(&mut api.latency.recent, histogram());
            }
        }
    }

    pub fn snapshot(&self) -> Vec<(&'static str, RequestLatency)> {
        let both_periods = |api: &ApiLatency| {
            let mut latency = api.latency.clone();
            latency.recent += &api.previous_period;
            (api.name, latency)
        };
        self.apis.iter().map(both_periods).collect()
    }
}

impl Default for RequestLatency {
    fn default() -> Self {
        Self { buckets: Default::default(), sum: Duration::ZERO, recent: histogram() }
    }
}

impl RequestLatency {
    fn record(&mut self, latency: Duration) {
        let micros = latency.as_micros() as u64;
        self.buckets[BOUNDS.partition_point(|&bound| bound < micros)] += 1;
        self.sum = self.sum.saturating_add(latency);
        self.recent += micros;
    }

    pub fn merge(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(count, more)| *count += more);
        self.sum = self.sum.saturating_add(other.sum);
        self.recent += &other.recent;
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn sum_seconds(&self) -> f64 {
        self.sum.as_secs_f64()
    }

    /// Each bucket's upper bound in seconds, and how many requests fell in it.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        BOUNDS.into_iter().map(seconds).chain([f64::INFINITY]).zip(self.buckets).collect()
    }

    /// In seconds. `None` if there has been no recent request.
    pub fn recent_quantile(&self, quantile: f64) -> Option<f64> {
        (!self.recent.is_empty()).then(|| seconds(self.recent.value_at_quantile(quantile)))
    }
}

/// Exact to 1%. It starts at 1 KiB and grows to fit what it is given, so adding to it cannot fail.
fn histogram() -> Histogram<u32> {
    Histogram::new(2).expect("two significant figures are allowed")
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}
