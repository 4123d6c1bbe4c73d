//! Serves `/metrics` and the probes: one small request on each connection, and a few connections at a time.

mod slots;

use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future::{poll_fn, yield_now};

use self::slots::HttpSlots;
use super::health::NodeHealth;
use super::{ServerError, listeners};
use crate::metrics;
use crate::runtime::{Listener, Semaphore, Socket};
use crate::shard::Shard;

pub(super) const UNAVAILABLE: &str = "503 Service Unavailable";
const SETTING: &str = "millrace.http.listener";
const MAX_INCOMPLETE: usize = 64;
const MAX_SCRAPES: usize = 32;
const MAX_PROBES: usize = 32;
const PAGES_AT_ONCE: usize = 4;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
/// The most that one call writes.
const SLICE: usize = 64 << 10;
/// From accepting a connection to closing it.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Each kind of connection has slots of its own, so that no number of idle or slow ones keeps a probe out.
struct HttpLimits {
    /// For connections whose request has not fully arrived.
    incomplete: HttpSlots,
    scrapes: HttpSlots,
    /// For probes, and for requests that get an error.
    probes: HttpSlots,
    making_pages: Semaphore,
}

/// Starts serving on this core, if the settings ask for it.
pub async fn start(shard: &Rc<Shard>, health: &Rc<NodeHealth>) -> Result<(), ServerError> {
    let Some(http) = &shard.core.config.process.http_listener else { return Ok(()) };
    let port_wait = if http.required { listeners::PORT_RELEASE } else { Duration::ZERO };
    match listeners::bind(shard, SETTING, &http.endpoint, port_wait).await {
        Ok(listener) => {
            tracing::info!("serving metrics at http://{}/metrics", listener.address());
            health.monitor.share(&*listener);
            shard.core.spawn(serve(shard.clone(), health.clone(), listener));
        }
        Err(error) if http.required => return Err(error),
        Err(error) => tracing::warn!("running without metrics: {error}"),
    }
    Ok(())
}

async fn serve(shard: Rc<Shard>, health: Rc<NodeHealth>, listener: Box<dyn Listener>) {
    let limits = Rc::new(HttpLimits {
        incomplete: HttpSlots::new(MAX_INCOMPLETE),
        scrapes: HttpSlots::new(MAX_SCRAPES),
        probes: HttpSlots::new(MAX_PROBES),
        making_pages: Semaphore::new(PAGES_AT_ONCE),
    });
    loop {
        let accepted = listeners::accept(&shard, &*listener).await;
        let peer = accepted.peer;
        if let Ok(socket) = shard.core.runtime.adopt(accepted) {
            let server = shard.clone();
            let health = health.clone();
            let limits = limits.clone();
            shard.core.spawn(async move {
                let exchange = exchange(&server, &health, &limits, &*socket, peer.ip());
                let outcome =
                    server.core.runtime.before(server.core.runtime.now() + TIME_LIMIT, exchange).await;
                if let Err(error) = outcome.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
                    tracing::debug!(%peer, "an HTTP request failed: {error}");
                }
            });
        }
        // The new connection reads its request before a later one can evict it.
        yield_now().await;
    }
}

async fn exchange(
    shard: &Rc<Shard>,
    health: &NodeHealth,
    limits: &HttpLimits,
    socket: &dyn Socket,
    peer: IpAddr,
) -> io::Result<()> {
    let route = limits.incomplete.take(peer).run_unless_evicted(read_request(socket)).await??;
    let is_scrape = matches!(route, HttpRoute::Served { page: HttpPage::Metrics { .. }, .. });
    let mut slot = if is_scrape { limits.scrapes.take(peer) } else { limits.probes.take(peer) };
    let (status, content_type, body) = if is_scrape {
        // The cores would keep working on a cancelled page, so a page that has begun is not interrupted by
        // eviction, and holds its turn until it is done.
        let _turn = slot.run_unless_evicted(limits.making_pages.acquire()).await?;
        answer(shard, health, route).await?
    } else {
        slot.run_unless_evicted(answer(shard, health, route)).await??
    };
    slot.run_unless_evicted(async {
        write(shard, socket, &head(status, content_type, body.len())).await?;
        if let HttpRoute::Served { with_body: false, .. } = route {
            Ok(())
        } else {
            write(shard, socket, &body).await
        }
    })
    .await?
}

async fn read_request(socket: &dyn Socket) -> io::Result<HttpRoute> {
    let mut received = BytesMut::new();
    loop {
        let room = MAX_REQUEST_BYTES - received.len();
        if poll_fn(|cx| socket.poll_read(cx, &mut received, room)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(route) = route(&received) {
            return Ok(route);
        }
    }
}

/// The status, the type of the body, and the body.
async fn answer(
    shard: &Rc<Shard>,
    health: &NodeHealth,
    route: HttpRoute,
) -> io::Result<(&'static str, &'static str, String)> {
    let verdict = match route {
        HttpRoute::Served { page: HttpPage::Metrics { with_partitions }, .. } => {
            let page = shard.reporting.metrics_page(with_partitions).await.map_err(io::Error::other)?;
            return Ok(("200 OK", metrics::CONTENT_TYPE, page));
        }
        HttpRoute::Served { page: HttpPage::Alive, .. } => NodeHealth::is_alive(shard),
        HttpRoute::Served { page: HttpPage::Healthy, .. } => NodeHealth::is_healthy(shard),
        HttpRoute::Served { page: HttpPage::Ready, .. } => health.is_ready(shard),
        HttpRoute::Refused(status) => {
            return Ok((
                status,
                "text/plain",
                "Millrace serves GET /metrics, /healthz, /livez and /readyz on this port.\n".into(),
            ));
        }
    };
    Ok(match verdict {
        Ok(()) => ("200 OK", "text/plain", "ok\n".into()),
        Err(reason) => (UNAVAILABLE, "text/plain", reason + "\n"),
    })
}

async fn write(shard: &Shard, socket: &dyn Socket, text: &str) -> io::Result<()> {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        rest = &rest[poll_fn(|cx| socket.poll_write(cx, &rest[..rest.len().min(SLICE)], false)).await?..];
        shard.core.runtime.yield_if_needed().await;
    }
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum HttpRoute {
    Served { page: HttpPage, with_body: bool },
    Refused(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum HttpPage {
    Metrics { with_partitions: bool },
    Alive,
    Healthy,
    Ready,
}

impl HttpPage {
    fn at(target: &str) -> Option<Self> {
        match target.split_once('?').unwrap_or((target, "")) {
            ("/metrics", query) => Some(Self::Metrics {
                with_partitions: !query.split('&').any(|pair| pair == "partitions=false"),
            }),
            ("/livez", _) => Some(Self::Alive),
            ("/healthz", _) => Some(Self::Healthy),
            ("/readyz", _) => Some(Self::Ready),
            _ => None,
        }
    }
}

/// What to answer, or `None` if more of the request is to come.
fn route(received: &[u8]) -> Option<HttpRoute> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    Some(match request.parse(received) {
        Ok(httparse::Status::Complete(_)) => match (request.method?, HttpPage::at(request.path?)) {
            (method @ ("GET" | "HEAD"), Some(page)) => HttpRoute::Served { page, with_body: method == "GET" },
            (_, Some(_)) => HttpRoute::Refused("405 Method Not Allowed"),
            _ => HttpRoute::Refused("404 Not Found"),
        },
        Ok(httparse::Status::Partial) if received.len() < MAX_REQUEST_BYTES => return None,
        Ok(httparse::Status::Partial) => HttpRoute::Refused("431 Request Header Fields Too Large"),
        Err(_) => HttpRoute::Refused("400 Bad Request"),
    })
}

pub(super) fn head(status: &str, content_type: &str, length: usize) -> String {
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
}

#[cfg(any(test, fuzzing))]
pub mod fuzz;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_request_for_the_metrics_gets_them() {
        let route = |text: &str| route(text.as_bytes());
        let refused = |status| Some(HttpRoute::Refused(status));
        assert_eq!(
            route("GET /metrics?a=b HTTP/1.1\r\nHost: x\r\n\r\n"),
            Some(HttpRoute::Served { page: HttpPage::Metrics { with_partitions: true }, with_body: true })
        );
        assert_eq!(
            route("HEAD /readyz HTTP/1.0\n\n"),
            Some(HttpRoute::Served { page: HttpPage::Ready, with_body: false })
        );
        assert_eq!(route("GET /metrics HTTP/1.1\r\nHost: x\r\n"), None);
        assert_eq!(route("GET / HTTP/1.1\r\n\r\n"), refused("404 Not Found"));
        assert_eq!(route("POST /metrics HTTP/1.1\r\n\r\n"), refused("405 Method Not Allowed"));
        assert_eq!(route("\0\0\0\x0a\0\x12"), refused("400 Bad Request"));
        let endless = format!("GET /{}", "a".repeat(MAX_REQUEST_BYTES));
        assert_eq!(route(&endless), refused("431 Request Header Fields Too Large"));
    }
}
