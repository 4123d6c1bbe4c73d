//! The series for requests, under Millrace's names and under those of Kafka's `RequestMetrics`.

use std::collections::BTreeMap;
use std::fmt;

use super::page::PageWriter;
use super::{MetricsSnapshot, RequestLatency};

/// What a follower's fetch is recorded as, since Kafka's names tell it from a consumer's.
pub const FOLLOWER_FETCH: &str = "FetchFollower";

const PERCENTILES: &str = "millrace_request_latency_seconds";
const QUANTILES: [f64; 5] = [0.5, 0.9, 0.99, 0.999, 1.0];
const KAFKAS_QUANTILES: [(&str, f64); 6] =
    [("0.50", 0.5), ("0.75", 0.75), ("0.95", 0.95), ("0.98", 0.98), ("0.99", 0.99), ("0.999", 0.999)];

type LatencyByApi = BTreeMap<&'static str, RequestLatency>;

pub fn encode(cores: &[MetricsSnapshot], page: &mut PageWriter<'_>) -> fmt::Result {
    encode_own(&merge(cores, FOLLOWER_FETCH, "Fetch"), page)?;
    encode_kafkas(&merge(cores, "Fetch", "FetchConsumer"), page)
}

/// Corrects the type of the percentiles: only a summary may have quantiles, and the encoder has no such type.
pub fn declare_summary(page: &mut String) {
    let line = format!("# TYPE {PERCENTILES} ");
    if let Some(start) = page.find(&line).map(|at| at + line.len()) {
        page.replace_range(start..start + "gauge".len(), "summary");
    }
}

/// Merges the cores' latencies by API, counting the API named `from` under the name `to`.
fn merge(cores: &[MetricsSnapshot], from: &str, to: &'static str) -> LatencyByApi {
    let mut merged = LatencyByApi::new();
    for &(api, ref latency) in cores.iter().flat_map(|core| &core.latencies) {
        merged.entry(if api == from { to } else { api }).or_default().merge(latency);
    }
    merged
}

fn encode_own(latencies: &LatencyByApi, page: &mut PageWriter<'_>) -> fmt::Result {
    let buckets =
        latencies.iter().map(|(&api, latency)| ([("api", api)], (latency.sum_seconds(), latency.buckets())));
    page.histograms(
        "millrace_request_duration_seconds",
        "Time from reading a request to its reply.",
        buckets,
    )?;
    let quantiles = latencies.iter().flat_map(|(&api, latency)| {
        QUANTILES.into_iter().filter_map(move |quantile| {
            Some((
                [("api", api.to_owned()), ("quantile", quantile.to_string())],
                latency.recent_quantile(quantile)?,
            ))
        })
    });
    page.family(PERCENTILES, "Percentiles of the last 30 to 60 seconds.", quantiles)
}

fn encode_kafkas(latencies: &LatencyByApi, page: &mut PageWriter<'_>) -> fmt::Result {
    let counts = latencies.iter().map(|(&request, latency)| ([("request", request)], latency.count()));
    page.family("kafka_network_requestmetrics_requests_total", "Requests that have been answered.", counts)?;
    let quantiles = latencies.iter().flat_map(|(&request, latency)| {
        KAFKAS_QUANTILES.into_iter().filter_map(move |(name, quantile)| {
            Some(([("request", request), ("quantile", name)], latency.recent_quantile(quantile)? * 1000.0))
        })
    });
    page.family("kafka_network_requestmetrics_totaltimems", "Recent percentiles, in milliseconds.", quantiles)
}
