//! Limits on what clients may take: connections (KIP-402, KIP-612), memory, partitions, and the windows of their
//! quotas. Kafka's counterparts are `SocketServerConfigs` and `QuotaConfig`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use super::declare::{SECOND, int, int_between, long, settings, text};
use super::error::OverrideError;
use super::layers::{ConfigSource, Layers, SettingValue, Values};
use super::listener::Listener;
use super::overrides::{NOTHING, Overrides};
use super::setting::{Setting, allow_if};
use super::value::{Value, items};

settings! {
    /// For the broker, or for one listener. `None` is no limit.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct ConnectionCaps {
        /// The most client connections. With the prefix listener.name.NAME., the most on that listener, which is
        /// fixed at start.
        pub open: usize = int("max.connections", 0).default("2147483647").dynamic();
        /// How many client connections are accepted a second. With the prefix listener.name.NAME., how many on that
        /// listener, which is fixed at start.
        pub per_second: Option<u32> = int("max.connection.creation.rate", 1)
            .default("2147483647")
            .dynamic()
            .map(|rate: u32| (rate < i32::MAX as u32).then_some(rate));
    }
}

settings! {
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub struct ConnectionLimits {
        /// The most connections from one address.
        pub per_address: usize = int("max.connections.per.ip", 0).default("2147483647").dynamic();
        /// Addresses and host names with a limit of their own, as a list of host:count.
        pub overrides: Vec<(String, usize)> = text("max.connections.per.ip.overrides")
            .default("")
            .check(|list| allow_if(parse_host_limits(list).is_some(), list, "a list of host:count"))
            .dynamic()
            .map(|list| parse_host_limits(&list).unwrap_or_default());
    }
    derived(values) {
        pub broker: ConnectionCaps = ConnectionCaps::read(WithoutDynamicZero(values));
    }
}

settings! {
    #[derive(Debug, Clone, Copy)]
    pub struct QuotaWindows {}
    inputs {
        /// How many windows a quota looks back over. All but one of them may be used in a burst.
        count: u32 = int_between("quota.window.num", 1, 100_000).default("11");
        /// The length of each window of a quota.
        size: Duration = int_between("quota.window.size.seconds", 1, 86_400).default("1").unit_ms(SECOND);
        /// How many windows of controller_mutation_rate may be used in a burst.
        controller_count: u32 = int_between("controller.quota.window.num", 1, 100_000).default("11");
        /// The length of each window of controller_mutation_rate.
        controller_size: Duration =
            int_between("controller.quota.window.size.seconds", 1, 86_400).default("1").unit_ms(SECOND);
    }
    derived(_) {
        pub clients: SampleWindows = SampleWindows { count, size };
        pub controller: SampleWindows = SampleWindows { count: controller_count, size: controller_size };
    }
}

#[derive(Debug, Clone, Copy)]
pub struct SampleWindows {
    pub count: u32,
    pub size: Duration,
}

settings! {
    #[derive(Debug, Clone)]
    pub struct LimitsConfig {
        /// The size of the cluster's metadata past which topics, settings, ACLs, quotas and users are refused. The
        /// active controller's value holds.
        pub max_metadata_bytes: usize =
            int_between("millrace.max.metadata.bytes", 1024, 256 << 20).default("100663296");
        /// The most partitions in the cluster. The active controller's value holds.
        pub max_partitions: usize = int("millrace.max.partitions", 1).default("500000");
        /// The most partitions, topics and other entries in all the lists of a client's request. More close its
        /// connection.
        pub max_request_items: usize = int("millrace.max.partitions.per.request", 1).default("200000");
        /// The most fetch sessions of one user at one address.
        pub fetch_sessions_per_client: usize = int("millrace.max.fetch.sessions.per.client", 0).default("250");
        /// The memory for requests that are partly sent and responses that are not being read. -1 lets the broker
        /// choose.
        pub stalled_max_bytes: Option<usize> = long("millrace.stalled.max.bytes", -1).default("-1");
    }
    derived(values) {
        pub quota_windows: QuotaWindows = QuotaWindows::read(values);
        /// In the order of the listeners. [`Self::new`] fills it.
        pub listeners: Vec<ConnectionCaps> = Vec::new();
    }
}

impl LimitsConfig {
    pub(super) fn new(layers: Layers<'_>, listeners: &[Listener]) -> Self {
        let caps = |listener: &Listener| ConnectionCaps::of_listener(layers.fixed, &listener.name);
        Self { listeners: listeners.iter().map(caps).collect(), ..Self::read(layers) }
    }
}

/// Ignores `max.connections=0` unless it is in the broker's own file. It is refused at run time, but release 0.1.0
/// may have stored it in the metadata log.
#[derive(Clone, Copy)]
struct WithoutDynamicZero<V>(V);

impl<'a, V: Values<'a>> Values<'a> for WithoutDynamicZero<V> {
    fn candidates(self, setting: &'static Setting) -> impl Iterator<Item = SettingValue<'a>> {
        self.0.candidates(setting).filter(|found| {
            found.source == ConfigSource::Static
                || found.setting.kind.parse(found.text) != Ok(Value::Whole(0))
        })
    }
}

impl ConnectionCaps {
    /// The broker's own values hold for all listeners together, so they are no default for one.
    fn of_listener(fixed: &Overrides, listener: &str) -> Self {
        let own = fixed.iter().filter_map(|(key, value)| {
            let (name, setting) = for_listener(key)?;
            name.eq_ignore_ascii_case(listener).then(|| (setting.name.to_owned(), value.clone()))
        });
        Self::read(Layers::fixed(&own.collect()))
    }
}

impl ConnectionLimits {
    pub fn are_set(&self) -> bool {
        *self != Layers::fixed(&NOTHING).connection_limits()
    }

    /// Says what is wrong with `per_address`, if it would let nobody in.
    pub(super) fn check_somebody_may_connect(&self) -> Result<(), String> {
        if self.per_address == 0 && self.overrides.is_empty() {
            return Err(format!(
                "0 would refuse every client without {}, which is empty",
                Self::overrides.name
            ));
        }
        Ok(())
    }

    /// A limit that is set at run time outlasts a restart, so it has to leave a way in for lifting it.
    pub(super) fn check_at_run_time(overrides: &Overrides) -> Result<(), OverrideError> {
        let invalid = |setting: &Setting, problem| OverrideError::Invalid { key: setting.name, problem };
        let limits = Layers::fixed(overrides).connection_limits();
        limits.check_somebody_may_connect().map_err(|problem| invalid(Self::per_address, problem))?;
        if limits.broker.open == 0 {
            let problem = "0 would refuse every client, and so any request to change it; use 1 or more";
            return Err(invalid(ConnectionCaps::open, problem.into()));
        }
        let own: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let is_own =
            |host: &str| host == "localhost" || host.parse().is_ok_and(|address| own.contains(&address));
        match limits.overrides.iter().find(|(host, limit)| *limit == 0 && is_own(host)) {
            Some((host, _)) => {
                let problem =
                    format!("{host}:0 would close each broker to its own machine; set that in its file");
                Err(invalid(Self::overrides, problem))
            }
            None => Ok(()),
        }
    }
}

impl Layers<'_> {
    pub fn connection_limits(self) -> ConnectionLimits {
        ConnectionLimits::read(self)
    }
}

/// The listener's name and the setting, if `key` is a limit for one listener.
pub(super) fn for_listener(key: &str) -> Option<(&str, &'static Setting)> {
    let rest = key.strip_prefix("listener.name.")?;
    let mut settings = ConnectionCaps::TABLE.iter();
    settings.find_map(|&setting| Some((rest.strip_suffix(setting.name)?.strip_suffix('.')?, setting)))
}

fn parse_host_limits(text: &str) -> Option<Vec<(String, usize)>> {
    let parse = |item: &str| {
        let (host, count) = item.rsplit_once(':')?;
        let host = host.trim().trim_start_matches('[').trim_end_matches(']');
        (!host.is_empty()).then_some((host.to_owned(), count.trim().parse().ok()?))
    };
    items(text).map(parse).collect()
}
