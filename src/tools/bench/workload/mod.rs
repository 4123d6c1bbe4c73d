//! What a run asks of a broker.

mod file;
mod settings;
#[cfg(test)]
mod tests;
mod yaml;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use serde::{Serialize, Serializer};

pub use self::settings::{LARGEST_RECORD, LONGEST_RUN, MOST_IN_FLIGHT, WorkloadSetting};

use crate::config::{Overrides, quote};
use crate::wire::batch::Compression;

/// The limit on producers, and on consumers. Each has a connection to every broker.
const MOST_CLIENTS: usize = 1_000_000;
/// The limit on producers plus subscriptions, times the partitions that each uses.
const MOST_STREAMS: usize = 5_000_000;

#[derive(Debug, Clone, Serialize)]
pub struct Workload {
    pub name: String,
    pub topics: usize,
    /// This, `producers` and `subscriptions` are for each topic.
    pub partitions: usize,
    pub producers: usize,
    /// Each of them reads every record.
    pub subscriptions: usize,
    /// The consumers that share the partitions of one subscription.
    pub consumers: usize,
    /// `None` is three, or as many as there are brokers.
    pub replication_factor: Option<i16>,
    pub topic_settings: Overrides,

    pub rate: Rate,
    #[serde(rename = "duration_seconds", serialize_with = "as_seconds")]
    pub duration: Duration,
    #[serde(rename = "warm_up_seconds", serialize_with = "as_seconds")]
    pub warm_up: Duration,
    /// `None` is a second, or a thousandth of a long run.
    #[serde(skip)]
    pub interval: Option<Duration>,
    /// The consumers wait until they are this far behind, and the run lasts until they have caught up.
    pub backlog_bytes: u64,
    /// The share of that backlog which they must read.
    pub drain_ratio: f64,

    pub record_size: usize,
    #[serde(serialize_with = "as_text")]
    pub keys: Keys,
    /// The share of each value that is random. The rest is zeros.
    pub random_ratio: f64,
    /// How many different values there are.
    pub pool_size: usize,
    /// The one value, in place of random ones.
    #[serde(skip)]
    pub payload: Option<Bytes>,

    #[serde(serialize_with = "as_text")]
    pub acks: Acks,
    /// `None` is on wherever the other settings allow it.
    pub idempotence: Option<bool>,
    pub batch_size: usize,
    #[serde(rename = "linger_seconds", serialize_with = "as_seconds")]
    pub linger: Duration,
    pub max_in_flight: usize,
    pub max_request_size: usize,
    #[serde(serialize_with = "as_text")]
    pub compression: Compression,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            name: "default".into(),
            topics: 1,
            partitions: 6,
            producers: 1,
            subscriptions: 1,
            consumers: 1,
            replication_factor: None,
            topic_settings: Overrides::new(),
            rate: Rate::PerSecond(5000),
            duration: Duration::from_secs(10),
            warm_up: Duration::from_secs(1),
            interval: None,
            backlog_bytes: 0,
            drain_ratio: 1.0,
            record_size: 1024,
            keys: Keys::None,
            random_ratio: 0.5,
            pool_size: 1000,
            payload: None,
            acks: Acks::All,
            idempotence: None,
            batch_size: 16 << 10,
            linger: Duration::ZERO,
            max_in_flight: 5,
            max_request_size: 1 << 20,
            compression: Compression::None,
        }
    }
}

impl Workload {
    pub fn all_producers(&self) -> usize {
        self.topics.saturating_mul(self.producers)
    }

    /// How many times each record is read.
    pub fn reads_per_record(&self) -> usize {
        if self.consumers == 0 { 0 } else { self.subscriptions }
    }

    pub fn all_consumers(&self) -> usize {
        self.topics.saturating_mul(self.subscriptions).saturating_mul(self.consumers)
    }

    pub fn is_idempotent(&self) -> bool {
        self.idempotence.unwrap_or(self.allows_idempotence())
    }

    fn allows_idempotence(&self) -> bool {
        self.acks == Acks::All && self.max_in_flight <= 5
    }

    /// How many records are due in that time. In a closed loop, none.
    pub fn records_in(&self, time: Duration) -> u64 {
        (self.rate.fixed().unwrap_or(0) as f64 * time.as_secs_f64()) as u64
    }

    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(1)).max(self.duration / 1000)
    }

    /// Checks the settings against each other.
    pub fn check(&self) -> Result<(), String> {
        let streams = (self.producers + self.subscriptions).saturating_mul(self.topics * self.partitions);
        let problem = if self.is_idempotent() && !self.allows_idempotence() {
            "idempotence needs acks=all, and at most 5 requests in flight".into()
        } else if self.all_producers().max(self.all_consumers()) > MOST_CLIENTS {
            format!("the topics have more than {MOST_CLIENTS} producers or consumers in all")
        } else if streams > MOST_STREAMS {
            format!("the producers and subscriptions, times their partitions, are more than {MOST_STREAMS}")
        } else if self.backlog_bytes > 0 && self.reads_per_record() == 0 {
            "a backlog needs a consumer to drain it".into()
        } else if self.backlog_bytes > 0 && !matches!(self.rate, Rate::PerSecond(_)) {
            "a backlog needs a fixed rate".into()
        } else {
            return Ok(());
        };
        Err(problem)
    }
}

pub fn default_replication_factor(brokers: usize) -> i16 {
    brokers.clamp(1, 3) as i16
}

/// The rate of all producers together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rate {
    PerSecond(u64),
    /// A closed loop: each record is due when there is room for it.
    Max,
    /// The highest that gives a valid run, searched from this one.
    Sweep(u64),
}

impl Rate {
    pub const HIGHEST: u64 = 1_000_000_000;

    pub fn fixed(self) -> Option<u64> {
        if let Self::PerSecond(rate) = self { Some(rate) } else { None }
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::PerSecond(rate) => serializer.serialize_u64(*rate),
            Self::Max => serializer.serialize_str("max"),
            Self::Sweep(_) => serializer.serialize_str("sweep"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    None,
    /// This many, in turn.
    Cycle(u64),
    Random,
}

impl FromStr for Keys {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.parse()) {
            ("none" | "NO_KEY", _) | (_, Ok(0)) => Ok(Self::None),
            ("random" | "RANDOM_NANO", _) => Ok(Self::Random),
            ("KEY_ROUND_ROBIN" | "ROUND_ROBIN", _) => Ok(Self::Cycle(10_000)),
            (_, Ok(count)) => Ok(Self::Cycle(count)),
            _ => Err(format!(
                "{} is not allowed; use a number of keys, none, random, NO_KEY, KEY_ROUND_ROBIN or RANDOM_NANO",
                quote(text)
            )),
        }
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => formatter.write_str("none"),
            Self::Cycle(count) => count.fmt(formatter),
            Self::Random => formatter.write_str("random"),
        }
    }
}

/// Numbered as on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    None = 0,
    Leader = 1,
    All = -1,
}

impl fmt::Display for Acks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::All { formatter.write_str("all") } else { (*self as i16).fmt(formatter) }
    }
}

fn as_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

fn as_text<S: Serializer>(value: &impl fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}
