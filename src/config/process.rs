//! How the process runs: its cores, I/O backend, HTTP port and logging. Kafka has none of these settings.

use std::time::Duration;

use super::declare::{boolean, int, int_between, one_of, settings, text};
use super::endpoint::Endpoint;

pub const IO_BACKEND: &str = ProcessConfig::io_backend.name;

settings! {
    #[derive(Debug, Clone)]
    pub struct ProcessConfig {
        /// How many cores to run on. Unset, it is every CPU that affinity and the cgroup allow.
        pub cores: Option<usize> = int_between("millrace.cores", 1, 1024);
        /// How the cores wait for I/O. With auto it is epoll only where io_uring is blocked. DescribeConfigs reports
        /// the one in use.
        pub io_backend: Option<IoBackend> = one_of("millrace.io.backend", &["auto", "io_uring", "epoll"])
            .default("auto")
            .map(|name| IoBackend::from_name(&name));
        /// Whether a scrape of /metrics measures the lag of the groups that this broker coordinates.
        pub measures_lag: bool = boolean("millrace.metrics.lag.enable").default("true");
        /// How much the broker logs.
        pub log_level: tracing::Level = one_of("millrace.log.level", &["error", "warn", "info", "debug", "trace"])
            .default("info")
            .map(|name| name.parse().unwrap_or(tracing::Level::INFO));
        /// How long a core with nothing to do polls for work before it parks. It spends CPU to save the time of
        /// waking, and counts as idle.
        pub idle_poll: Duration = int("millrace.idle.poll.us", 0).default("0").map(Duration::from_micros);
        /// Whether partitions change cores while the broker runs. With load, they leave a core that is near
        /// saturation, and light traffic is gathered on fewer cores. With random, they never rest, which is for tests.
        pub balancing: Balancing = one_of("millrace.partition.balancing", &["load", "off", "random"])
            .default("load")
            .map(|name| Balancing::from_name(&name));
        /// The messages that fit in the ring from one core to another. More wait at the sender.
        pub lane_capacity: usize = int_between("millrace.lane.capacity", 1, 1 << 16).default("1024");
    }
    inputs {
        /// Where /metrics, /healthz, /livez and /readyz are served, as host:port; empty is nowhere. If it is unset and
        /// the port is taken, the broker starts without it.
        http_endpoint: Option<Endpoint> = text("millrace.http.listener")
            .default("127.0.0.1:9404")
            .check(|text| if text.is_empty() { Ok(()) } else { text.parse::<Endpoint>().map(drop) })
            .map(|text| text.parse().ok());
    }
    derived(values) {
        pub http_listener: Option<HttpListener> =
            http_endpoint.map(|endpoint| HttpListener { endpoint, required: values.is_set(Self::http_endpoint) });
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpListener {
    pub endpoint: Endpoint,
    /// Whether the operator asked for it. If not, failing to bind it is no reason to stop.
    pub required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IoBackend {
    IoUring,
    Epoll,
}

impl IoBackend {
    /// `None` for `auto`.
    fn from_name(name: &str) -> Option<Self> {
        [Self::IoUring, Self::Epoll].into_iter().find(|backend| backend.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Balancing {
    ByLoad,
    Off,
    Random,
}

impl Balancing {
    fn from_name(name: &str) -> Self {
        match name {
            "off" => Self::Off,
            "random" => Self::Random,
            _ => Self::ByLoad,
        }
    }
}
