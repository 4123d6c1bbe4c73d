//! HdrHistogram's interval log, with a tag for each latency. Values are nanoseconds, and maxima milliseconds.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use crate::tools::bench::latency::RecordLatencies;

const IN_MEMORY: &str = "writing to memory cannot fail";

pub struct IntervalLog(Vec<u8>);

impl IntervalLog {
    pub fn new(started: SystemTime) -> Self {
        let mut text = Vec::new();
        let mut header = IntervalLogWriterBuilder::new();
        header
            .add_comment("[Histogram log format version 1.3]")
            .with_start_time(started)
            .with_base_time(started);
        header.begin_log_with(&mut text, &mut V2DeflateSerializer::new()).expect(IN_MEMORY);
        Self(text)
    }

    pub fn add(&mut self, interval: Range<Duration>, latencies: &RecordLatencies) {
        let mut builder = IntervalLogWriterBuilder::new();
        let mut serializer = V2DeflateSerializer::new();
        builder.with_max_value_divisor(1e6);
        let mut lines = builder.begin_log_with(&mut self.0, &mut serializer).expect(IN_MEMORY);
        for (name, latency) in latencies.named() {
            let length = interval.end - interval.start;
            lines.write_histogram(&latency.0, interval.start, length, Tag::new(name)).expect(IN_MEMORY);
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}
