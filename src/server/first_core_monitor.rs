//! Watches the first core from the main thread. The watchdog and the HTTP listener both run on that core, so
//! while it is stuck this monitor logs the fault and answers probes with 503.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing::{error, info};

use super::http;
use crate::config::BrokerConfig;
use crate::runtime::Listener;
use crate::shard::{Shard, WatchdogTicks};

/// How long a probe has to send its request.
const READ_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_ANSWERS_PER_TICK: usize = 16;
const FAULT: &str = "core 0 is stuck";

/// Shared by the first core and a thread that calls [`FirstCoreMonitor::tick`].
pub struct FirstCoreMonitor {
    ticks: WatchdogTicks,
    /// One more than the ticks since the first core's last heartbeat, or 0 before its first.
    silent_for: AtomicU32,
    http: OnceLock<TcpListener>,
}

impl FirstCoreMonitor {
    pub fn new(config: &BrokerConfig) -> Arc<Self> {
        Arc::new(Self {
            ticks: WatchdogTicks::of(config),
            silent_for: AtomicU32::new(0),
            http: OnceLock::new(),
        })
    }

    pub fn tick_length(&self) -> Duration {
        self.ticks.length
    }

    pub fn tick(&self) {
        // Until the core's first heartbeat, there is nothing to count from.
        let counted = self
            .silent_for
            .fetch_update(Relaxed, Relaxed, |ticks| (ticks > 0).then(|| ticks.saturating_add(1)));
        let silent_for = counted.unwrap_or(0);
        if silent_for == self.ticks.limit + 1 {
            error!("{FAULT}: the node sends no heartbeats, so other brokers take over where they can");
        }
        if let Some(listener) = self.http.get().filter(|_| silent_for > self.ticks.limit) {
            listener
                .incoming()
                .map_while(Result::ok)
                .take(MAX_ANSWERS_PER_TICK)
                .for_each(|stream| drop(refuse(stream)));
        }
    }

    pub(super) fn share(&self, http: &dyn Listener) {
        http.duplicate().into_iter().for_each(|listener| drop(self.http.set(listener)));
    }

    /// Runs on the first core, and resets `silent_for` once in each tick.
    pub(super) async fn send_heartbeats(self: Arc<Self>, shard: Rc<Shard>) {
        loop {
            if self.silent_for.swap(1, Relaxed) > self.ticks.limit + 1 {
                info!("core 0 runs again");
            }
            shard.core.runtime.sleep(self.ticks.length).await;
        }
    }
}

fn refuse(mut stream: TcpStream) -> io::Result<()> {
    stream.set_read_timeout(Some(READ_TIMEOUT))?;
    let head = http::head(http::UNAVAILABLE, "text/plain", FAULT.len() + 1);
    stream.write_all(format!("{head}{FAULT}\n").as_bytes())?;
    stream.shutdown(std::net::Shutdown::Write)?;
    // Closing with the request unread would reset the connection, and lose the answer.
    let mut request = [0; 4096];
    (0..8).map_while(|_| stream.read(&mut request).ok().filter(|&len| len > 0)).for_each(drop);
    Ok(())
}
