//! Reads one setting of a workload from text, whether a flag, a file or a property gave it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::{Acks, Rate, Workload};
use crate::config::quote;
use crate::tools::bench::generator::STAMP_SIZE;
use crate::wire::batch::Compression;

pub const LARGEST_RECORD: usize = 32 << 20;
const SHORTEST_RUN: Duration = Duration::from_millis(100);
pub const MOST_IN_FLIGHT: usize = 1000;
pub const LONGEST_RUN: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkloadSetting {
    Name,
    Topics,
    Partitions,
    Producers,
    Subscriptions,
    Consumers,
    ReplicationFactor,
    /// As `KEY=VALUE`.
    TopicSetting,
    Rate,
    /// This and the other times take a unit, as in `500ms`.
    Duration,
    WarmUp,
    Interval,
    BacklogGib,
    DrainRatio,
    RecordSize,
    Keys,
    RandomRatio,
    PoolSize,
    Acks,
    Idempotence,
    BatchSize,
    LingerMs,
    MaxInFlight,
    MaxRequestSize,
    Compression,
}

impl WorkloadSetting {
    /// The setting that a Kafka producer has under this key.
    pub fn of_producer(key: &str) -> Option<Self> {
        Some(match key {
            "acks" => Self::Acks,
            "enable.idempotence" => Self::Idempotence,
            "batch.size" => Self::BatchSize,
            "linger.ms" => Self::LingerMs,
            "max.in.flight.requests.per.connection" => Self::MaxInFlight,
            "max.request.size" => Self::MaxRequestSize,
            "compression.type" => Self::Compression,
            _ => return None,
        })
    }
}

impl Workload {
    pub fn set(&mut self, setting: WorkloadSetting, text: &str) -> Result<(), String> {
        match setting {
            WorkloadSetting::Name => self.name = text.into(),
            WorkloadSetting::Topics => self.topics = number(text, 1..=100_000)?,
            WorkloadSetting::Partitions => self.partitions = number(text, 1..=100_000)?,
            WorkloadSetting::Producers => self.producers = number(text, 1..=100_000)?,
            WorkloadSetting::Subscriptions => self.subscriptions = number(text, 0..=100_000)?,
            WorkloadSetting::Consumers => self.consumers = number(text, 0..=100_000)?,
            WorkloadSetting::ReplicationFactor => self.replication_factor = Some(number(text, 1..=i16::MAX)?),
            WorkloadSetting::TopicSetting => {
                let (key, value) = text.split_once('=').ok_or_else(|| refusal(text, "KEY=VALUE"))?;
                self.topic_settings.insert(key.trim().into(), value.trim().into());
            }
            WorkloadSetting::Rate => self.rate = rate(text)?,
            WorkloadSetting::Duration => self.duration = duration(text, SHORTEST_RUN)?,
            WorkloadSetting::WarmUp => self.warm_up = duration(text, Duration::ZERO)?,
            WorkloadSetting::Interval => self.interval = Some(duration(text, SHORTEST_RUN)?),
            WorkloadSetting::BacklogGib => {
                self.backlog_bytes = (number(text, 0.0..=1e6)? * 2f64.powi(30)) as u64
            }
            WorkloadSetting::DrainRatio => self.drain_ratio = number(text, 0.0..=1.0)?,
            WorkloadSetting::RecordSize => {
                self.record_size = number(text, STAMP_SIZE..=LARGEST_RECORD)?;
                self.payload.take_if(|payload| payload.len() != self.record_size);
            }
            WorkloadSetting::Keys => self.keys = text.parse()?,
            WorkloadSetting::RandomRatio => self.random_ratio = number(text, 0.0..=1.0)?,
            WorkloadSetting::PoolSize => self.pool_size = number(text, 0..=usize::MAX)?.max(1),
            WorkloadSetting::Acks => self.acks = acks(text)?,
            WorkloadSetting::Idempotence => self.idempotence = Some(boolean(text)?),
            WorkloadSetting::BatchSize => self.batch_size = number(text, 0..=LARGEST_RECORD)?,
            WorkloadSetting::LingerMs => {
                self.linger = Duration::from_secs_f64(number(text, 0.0..=5000.0)? / 1000.0)
            }
            WorkloadSetting::MaxInFlight => self.max_in_flight = number(text, 1..=MOST_IN_FLIGHT)?,
            WorkloadSetting::MaxRequestSize => self.max_request_size = number(text, 0..=i32::MAX as usize)?,
            WorkloadSetting::Compression => self.compression = compression(text)?,
        }
        Ok(())
    }
}

fn refusal(text: &str, allowed: impl Display) -> String {
    format!("{} is not allowed; use {allowed}", quote(text))
}

fn number<T: FromStr + PartialOrd + Display>(text: &str, range: RangeInclusive<T>) -> Result<T, String> {
    let parsed = text.replace('_', "").parse().ok().filter(|number| range.contains(number));
    parsed.ok_or_else(|| refusal(text, format_args!("a number from {} to {}", range.start(), range.end())))
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| refusal(text, "true or false"))
}

fn rate(text: &str) -> Result<Rate, String> {
    if text == "max" {
        return Ok(Rate::Max);
    }
    match number(text, 0..=Rate::HIGHEST) {
        Ok(0) => Ok(Rate::Sweep(1000)),
        Ok(rate) => Ok(Rate::PerSecond(rate)),
        Err(_) => Err(refusal(text, format_args!("max, or whole records a second up to {}", Rate::HIGHEST))),
    }
}

fn duration(text: &str, shortest: Duration) -> Result<Duration, String> {
    let mut units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)].into_iter();
    let seconds = units.find_map(|(unit, each)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * each));
    let parsed = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let allowed = format_args!("a time from {}ms to 720h, such as 500ms, 10s or 5m", shortest.as_millis());
    parsed.filter(|time| (shortest..=LONGEST_RUN).contains(time)).ok_or_else(|| refusal(text, allowed))
}

fn acks(text: &str) -> Result<Acks, String> {
    match text {
        "0" => Ok(Acks::None),
        "1" => Ok(Acks::Leader),
        "all" | "-1" => Ok(Acks::All),
        _ => Err(refusal(text, "0, 1 or all")),
    }
}

fn compression(text: &str) -> Result<Compression, String> {
    let named = Compression::ALL.into_iter().find(|codec| codec.to_string() == text);
    named.ok_or_else(|| refusal(text, "none, gzip, snappy, lz4 or zstd"))
}
