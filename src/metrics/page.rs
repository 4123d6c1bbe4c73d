//! Writes families of series in Prometheus's text format.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, EncodeLabelSet, NoLabelSet};
use prometheus_client::metrics::MetricType;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Clients choose some names, and those can be 32 KiB long.
const MAX_LABEL_CHARS: usize = 128;

/// The sum, and each bucket's upper bound with the count that fell in it.
pub type HistogramValue = (f64, Vec<(f64, u64)>);

/// A family is a counter if its name ends in `_total`, and otherwise a gauge.
pub struct PageWriter<'a>(pub DescriptorEncoder<'a>);

impl PageWriter<'_> {
    pub fn family<L: EncodeLabelSet, V: EncodeGaugeValue>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, V)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, type_of(name))?;
        // Written as a counter, it would get OpenMetrics' suffix, which `promtool` does not read.
        series.into_iter().try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }

    pub fn single(&mut self, name: &str, help: &str, value: impl EncodeGaugeValue) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, type_of(name))?.encode_gauge(&value)
    }

    pub fn histograms<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, HistogramValue)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        series.into_iter().try_for_each(|(labels, (sum, buckets))| {
            let count = buckets.iter().map(|(_, count)| count).sum();
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        })
    }
}

fn type_of(name: &str) -> MetricType {
    if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge }
}

/// The encoder escapes quotes and backslashes. This replaces control characters, which could steer the
/// terminal of whoever reads the page, and shortens long names.
pub fn label(name: &str) -> String {
    let harmless = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
    name.chars().take(MAX_LABEL_CHARS).map(harmless).collect()
}

/// Like [`label`], but a name that it changes gets a checksum, so that different names keep different labels.
pub fn distinct_label(name: &str) -> String {
    match label(name) {
        same if same == name => same,
        changed => format!("{changed}~{:08x}", crc32c::crc32c(name.as_bytes())),
    }
}
