//! What clients may take: connections, memory, partitions, and the windows of their quotas.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use super::error::OverrideError;
use super::layers::{ConfigSource, Layers, winner};
use super::listener::Listener;
use super::setting::{Setting, Value, items};
use super::{Overrides, table};

const MAX_CONNECTIONS: &str = "max.connections";
const MAX_CREATION_RATE: &str = "max.connection.creation.rate";
pub(super) const PER_ADDRESS: &str = "max.connections.per.ip";
pub(super) const ADDRESS_OVERRIDES: &str = "max.connections.per.ip.overrides";

#[derive(Debug, Clone)]
pub struct LimitsConfig {
    pub quota_windows: QuotaWindows,
    /// In the order of the listeners.
    pub listeners: Vec<ConnectionCaps>,
    pub max_request_items: usize,
    pub max_partitions: usize,
    pub max_metadata_bytes: usize,
    pub fetch_sessions_per_client: usize,
    /// `None` lets the broker choose.
    pub stalled_max_bytes: Option<usize>,
}

#[derive(Debug, Clone, Copy)]
pub struct QuotaWindows {
    pub clients: Windows,
    pub controller: Windows,
}

#[derive(Debug, Clone, Copy)]
pub struct Windows {
    pub count: u32,
    pub size: Duration,
}

/// For the broker, or for one listener.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConnectionCaps {
    pub open: usize,
    /// `None` is no limit.
    pub per_second: Option<u32>,
}

/// These can change at run time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConnectionLimits {
    pub broker: ConnectionCaps,
    pub per_address: usize,
    /// Addresses and host names that have a limit of their own.
    pub overrides: Vec<(String, usize)>,
}

impl LimitsConfig {
    pub(super) fn new(layers: Layers<'_>, listeners: &[Listener]) -> Self {
        let get = |name| layers.broker_value(name);
        let windows =
            |count, size| Windows { count: get(count).whole(), size: Duration::from_secs(get(size).whole()) };
        Self {
            quota_windows: QuotaWindows {
                clients: windows("quota.window.num", "quota.window.size.seconds"),
                controller: windows("controller.quota.window.num", "controller.quota.window.size.seconds"),
            },
            listeners: listeners
                .iter()
                .map(|it| ConnectionCaps::of_listener(layers.fixed, &it.name))
                .collect(),
            max_request_items: get("millrace.max.partitions.per.request").whole(),
            max_metadata_bytes: get("millrace.max.metadata.bytes").whole(),
            max_partitions: get("millrace.max.partitions").whole(),
            fetch_sessions_per_client: get("millrace.max.fetch.sessions.per.client").whole(),
            stalled_max_bytes: get("millrace.stalled.max.bytes").limit(),
        }
    }
}

impl ConnectionCaps {
    fn new(layers: Layers<'_>) -> Self {
        let per_second = layers.broker_value(MAX_CREATION_RATE).whole();
        // 0 cannot be set at run time, but the first release stored it.
        let setting = table::broker_setting(MAX_CONNECTIONS).expect("it is in the table");
        let open = layers.broker_candidates(setting).filter(|&(_, text, source)| {
            source == ConfigSource::Static || !matches!(setting.kind.parse(text), Ok(Value::Whole(0)))
        });
        Self { open: winner(open).whole(), per_second: (per_second < i32::MAX as u32).then_some(per_second) }
    }

    /// The broker's own values hold for all listeners together, so they are no default for one.
    fn of_listener(fixed: &Overrides, listener: &str) -> Self {
        let own = fixed.iter().filter_map(|(key, value)| {
            let (name, setting) = for_listener(key)?;
            name.eq_ignore_ascii_case(listener).then(|| (setting.name.to_owned(), value.clone()))
        });
        Self::new(Layers::fixed(&own.collect()))
    }
}

impl ConnectionLimits {
    pub fn are_set(&self) -> bool {
        *self != Layers::fixed(&Overrides::new()).connection_limits()
    }
}

impl Layers<'_> {
    pub fn connection_limits(self) -> ConnectionLimits {
        ConnectionLimits {
            broker: ConnectionCaps::new(self),
            per_address: self.broker_value(PER_ADDRESS).whole(),
            overrides: parse_overrides(self.broker_value(ADDRESS_OVERRIDES).text()).unwrap_or_default(),
        }
    }
}

/// The listener's name and the setting, if `key` is a limit for one listener.
pub(super) fn for_listener(key: &str) -> Option<(&str, &'static Setting)> {
    let rest = key.strip_prefix("listener.name.")?;
    [MAX_CONNECTIONS, MAX_CREATION_RATE]
        .into_iter()
        .find_map(|name| Some((rest.strip_suffix(name)?.strip_suffix('.')?, table::broker_setting(name)?)))
}

pub(super) fn parse_overrides(text: &str) -> Option<Vec<(String, usize)>> {
    let parse = |item: &str| {
        let (host, count) = item.rsplit_once(':')?;
        let host = host.trim().trim_start_matches('[').trim_end_matches(']');
        (!host.is_empty()).then_some((host.to_owned(), count.trim().parse().ok()?))
    };
    items(text).map(parse).collect()
}

/// What is wrong with [`PER_ADDRESS`], if it would let nobody in.
pub(super) fn check_somebody_may_connect(layers: Layers<'_>) -> Result<(), String> {
    let limits = layers.connection_limits();
    if limits.per_address == 0 && limits.overrides.is_empty() {
        return Err(format!("0 would refuse every client without {ADDRESS_OVERRIDES}, which is empty"));
    }
    Ok(())
}

/// A limit that is set at run time outlasts a restart, and has to leave a way in for lifting it.
pub(super) fn check_at_run_time(overrides: &Overrides) -> Result<(), OverrideError> {
    let (layers, invalid) =
        (Layers::fixed(overrides), |key, problem| OverrideError::Invalid { key, problem });
    check_somebody_may_connect(layers).map_err(|problem| invalid(PER_ADDRESS, problem))?;
    let limits = layers.connection_limits();
    if limits.broker.open == 0 {
        let problem = "0 would refuse every client, and so any request to change it; use 1 or more";
        return Err(invalid(MAX_CONNECTIONS, problem.into()));
    }
    let own: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let is_own = |host: &str| host == "localhost" || host.parse().is_ok_and(|address| own.contains(&address));
    match limits.overrides.iter().find(|(host, limit)| *limit == 0 && is_own(host)) {
        Some((host, _)) => {
            let problem =
                format!("{host}:0 would close each broker to its own machine; set that in its file");
            Err(invalid(ADDRESS_OVERRIDES, problem))
        }
        None => Ok(()),
    }
}
