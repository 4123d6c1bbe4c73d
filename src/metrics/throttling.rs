//! Who has been throttled, and which limits have turned connections away.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::MetricsSnapshot;
use super::page::{PageWriter, label};

/// Clients choose their names, so the number of series on a core is bounded.
const MAX_SERIES: usize = 500;
/// Stands for every client that came when there was no room.
const OTHERS: &str = "(others)";
/// A series that has not grown for this many samples, an hour's, is dropped.
const LIFETIME: u64 = 3600;

#[derive(Debug, Clone, Default)]
pub struct Throttling {
    /// By quota, user and client id.
    clients: BTreeMap<(&'static str, String, String), ThrottleSeries>,
    /// By the limit's name.
    refused_connections: BTreeMap<&'static str, u64>,
    samples: u64,
}

#[derive(Debug, Clone, Copy, Default)]
struct ThrottleSeries {
    requests: u64,
    seconds: f64,
    last_sample: u64,
}

impl Throttling {
    pub fn record(&mut self, quota: &'static str, user: &str, client_id: &str, delay: Duration) {
        let mut key = (quota, label(user), label(client_id));
        if self.clients.len() >= MAX_SERIES && !self.clients.contains_key(&key) {
            key = (quota, OTHERS.into(), OTHERS.into());
        }
        let series = self.clients.entry(key).or_default();
        series.requests += 1;
        series.seconds += delay.as_secs_f64();
        series.last_sample = self.samples;
    }

    pub fn record_refusal(&mut self, limit: &'static str) {
        *self.refused_connections.entry(limit).or_default() += 1;
    }

    pub fn tick(&mut self) {
        self.samples += 1;
        self.clients.retain(|_, series| self.samples - series.last_sample <= LIFETIME);
    }
}

pub fn encode(cores: &[MetricsSnapshot], page: &mut PageWriter<'_>) -> fmt::Result {
    let mut clients = BTreeMap::<_, ThrottleSeries>::new();
    for ((quota, user, client_id), series) in cores.iter().flat_map(|core| &core.throttling.clients) {
        let sum = clients.entry([("quota", *quota), ("user", user), ("client_id", client_id)]).or_default();
        sum.requests += series.requests;
        sum.seconds += series.seconds;
    }
    let requests = clients.iter().map(|(labels, sum)| (*labels, sum.requests));
    page.family("millrace_throttled_requests_total", "Requests after which a client had to wait.", requests)?;
    let seconds = clients.iter().map(|(labels, sum)| (*labels, sum.seconds));
    page.family("millrace_throttled_seconds_total", "The sum of those waits.", seconds)?;

    // Only the first core accepts connections.
    let refused = cores.iter().flat_map(|core| &core.throttling.refused_connections);
    let refused = refused.map(|(&limit, &count)| ([("limit", limit)], count));
    page.family("millrace_refused_connections_total", "Connections that were closed as they came.", refused)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invented_names_take_bounded_room_and_give_it_back() {
        let mut throttling = Throttling::default();
        let padding = "x".repeat(1000);
        for n in 0..2 * MAX_SERIES {
            throttling.record("quota", "user", &format!("{n}{padding}"), Duration::from_secs(1));
        }
        assert_eq!(throttling.clients.len(), MAX_SERIES + 1);
        assert!(throttling.clients.keys().all(|(_, _, client_id)| client_id.len() <= 128));
        assert_eq!(throttling.clients[&("quota", OTHERS.into(), OTHERS.into())].requests, MAX_SERIES as u64);
        (0..=LIFETIME).for_each(|_| throttling.tick());
        assert!(throttling.clients.is_empty());
    }
}
