//! Latencies in nanoseconds, to three significant digits.

use hdrhistogram::Histogram;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::generator::Nanos;

const LONGEST: Nanos = 31 * 24 * 3600 * 1_000_000_000;

/// What tables and JSON show.
pub const PERCENTILES: [(&str, f64); 6] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("p99.99", 0.9999), ("max", 1.0)];

#[derive(Debug, Clone)]
pub struct LatencyHistogram(pub Histogram<u64>);

#[derive(Debug, Clone, Default, Serialize)]
pub struct RecordLatencies {
    /// From when a record was due until its acknowledgement.
    pub publish: LatencyHistogram,
    /// From when it was due until a consumer had it.
    pub end_to_end: LatencyHistogram,
    /// From when it was due until the generator made it. The other two include this.
    pub lateness: LatencyHistogram,
}

/// A latency without its histogram.
#[derive(Debug, Clone, Copy)]
pub struct LatencySummary {
    pub samples: u64,
    pub mean: Nanos,
    /// In the order of [`PERCENTILES`].
    pub percentiles: [Nanos; 6],
}

impl Default for LatencyHistogram {
    fn default() -> Self {
        Self(Histogram::new_with_max(LONGEST, 3).expect("the bounds are valid"))
    }
}

impl LatencyHistogram {
    pub fn record(&mut self, latency: Nanos) {
        self.0.saturating_record(latency);
    }

    pub fn at(&self, quantile: f64) -> Option<Nanos> {
        (!self.0.is_empty()).then(|| self.0.value_at_quantile(quantile))
    }

    pub fn summary(&self) -> Option<LatencySummary> {
        let percentiles = PERCENTILES.map(|(_, quantile)| self.0.value_at_quantile(quantile));
        (!self.0.is_empty()).then(|| LatencySummary {
            samples: self.0.len(),
            mean: self.0.mean() as Nanos,
            percentiles,
        })
    }
}

impl RecordLatencies {
    pub fn add(&mut self, other: &Self) {
        let ours = [&mut self.publish, &mut self.end_to_end, &mut self.lateness];
        for (ours, (_, theirs)) in ours.into_iter().zip(other.named()) {
            ours.0.add(&theirs.0).expect("the bounds are the same");
        }
    }

    pub fn named(&self) -> [(&'static str, &LatencyHistogram); 3] {
        [("publish", &self.publish), ("end-to-end", &self.end_to_end), ("lateness", &self.lateness)]
    }
}

impl LatencySummary {
    pub fn get(&self, name: &str) -> Option<Nanos> {
        PERCENTILES
            .iter()
            .zip(self.percentiles)
            .find_map(|(&(known, _), value)| (known == name).then_some(value))
    }
}

impl Serialize for LatencyHistogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.summary().serialize(serializer)
    }
}

impl Serialize for LatencySummary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("samples", &self.samples)?;
        map.serialize_entry("mean", &self.mean)?;
        for ((name, _), value) in PERCENTILES.iter().zip(self.percentiles) {
            map.serialize_entry(name, &value)?;
        }
        map.end()
    }
}
