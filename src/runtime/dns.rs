//! Resolves host names and connects to them, so that a slow name delays only the callers that need it.
//!
//! A look-up cannot be cancelled, and callers give up and try again long before one times out. So a name has
//! one look-up at a time, which later callers join, and each look-up has a thread to itself.
//!
//! Every address of a name is tried, as with Kafka's `client.dns.lookup=use_all_dns_ips` (KIP-302).

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::future::poll_fn;

use super::{LocalFuture, Runtime, Socket};

/// Once a look-up has taken this long, callers get the previous answer. Otherwise a DNS server
/// that is slower than a caller's timeout would never be of use.
const SLOW: Duration = Duration::from_millis(250);
/// How long an answer is kept for that purpose, counted from when its look-up began.
const MAX_AGE: Duration = Duration::from_secs(60);
/// How long one of a name's addresses is tried alone (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// Takes a name's addresses, whose ports are 0.
pub type LookUpCallback = Box<dyn FnOnce(io::Result<Vec<SocketAddr>>) + Send>;

/// The look-ups of one process.
#[derive(Default)]
pub struct DnsCache(Mutex<BTreeMap<String, CachedHost>>);

#[derive(Default)]
struct CachedHost {
    look_up: Option<LookUp>,
    /// The last answer, and when it was asked for.
    known: Option<(Vec<SocketAddr>, Instant)>,
}

struct LookUp {
    began: Instant,
    callers: Vec<oneshot::Sender<io::Result<Vec<SocketAddr>>>>,
}

/// One caller's part in a look-up.
struct LookUpWaiter {
    /// Whether this caller has to start the look-up.
    is_first: bool,
    began: Instant,
    answer: oneshot::Receiver<io::Result<Vec<SocketAddr>>>,
    known: Option<Vec<SocketAddr>>,
}

impl DnsCache {
    fn join(&self, host: &str, now: Instant) -> LookUpWaiter {
        let mut hosts = self.lock();
        hosts.retain(|_, name| {
            name.known.take_if(|(_, asked)| now - *asked > MAX_AGE);
            name.look_up.is_some() || name.known.is_some()
        });
        let name = hosts.entry(host.to_owned()).or_default();
        let is_first = name.look_up.is_none();
        let (caller, answer) = oneshot::channel();
        let look_up = name.look_up.get_or_insert(LookUp { began: now, callers: Vec::new() });
        look_up.callers.retain(|caller| !caller.is_closed());
        look_up.callers.push(caller);
        LookUpWaiter {
            is_first,
            began: look_up.began,
            answer,
            known: name.known.clone().map(|(addresses, _)| addresses),
        }
    }

    fn finish(&self, host: &str, answer: &io::Result<Vec<SocketAddr>>) {
        let mut hosts = self.lock();
        let Some(name) = hosts.get_mut(host) else { return };
        let Some(LookUp { began, callers }) = name.look_up.take() else { return };
        name.known = answer.as_ref().ok().map(|addresses| (addresses.clone(), began));
        drop(hosts);
        for caller in callers {
            let copy =
                answer.as_ref().cloned().map_err(|error| io::Error::new(error.kind(), error.to_string()));
            let _ = caller.send(copy);
        }
    }

    /// Nothing that runs under this lock can panic.
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, CachedHost>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl dyn Runtime {
    /// The addresses of `host`, with port 0.
    pub async fn resolve(&self, host: &str) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = host.parse() {
            return Ok(vec![SocketAddr::new(address, 0)]);
        }
        let hosts = Arc::clone(self.dns_cache());
        let name = host.to_owned();
        let LookUpWaiter { is_first, began, answer, known } = hosts.join(host, self.now());
        if is_first {
            self.look_up(host, Box::new(move |answer| hosts.finish(&name, &answer)));
        }
        let answer = async { answer.await.map_err(io::Error::other)? };
        match known {
            Some(known) => self.before(began + SLOW, answer).await.unwrap_or(Ok(known)),
            None => answer.await,
        }
    }

    pub async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Socket>> {
        let mut addresses = self.resolve(host).await?;
        addresses.iter_mut().for_each(|address| address.set_port(port));
        self.connect_to_any(&addresses).await
    }

    /// The attempts overlap, since an address that is silent would use up the caller's time.
    pub(super) async fn connect_to_any(&self, mut untried: &[SocketAddr]) -> io::Result<Box<dyn Socket>> {
        let mut attempts = Vec::new();
        let mut failure = io::Error::new(io::ErrorKind::NotFound, "the name has no address");
        loop {
            attempts.extend(untried.split_off_first().map(|&address| self.connect_to(address)));
            let outcome = match (attempts.len(), untried.len()) {
                (0, _) => return Err(failure),
                (_, 0) => Some(take_first(&mut attempts).await),
                _ => self.before(self.now() + HEAD_START, take_first(&mut attempts)).await,
            };
            match outcome {
                Some(Ok(socket)) => return Ok(socket),
                Some(Err(error)) => failure = error,
                None => {}
            }
        }
    }
}

/// Removes the first future to finish, and returns its output.
async fn take_first<T>(futures: &mut Vec<LocalFuture<T>>) -> T {
    poll_fn(|cx| {
        for index in 0..futures.len() {
            if let Poll::Ready(output) = futures[index].as_mut().poll(cx) {
                drop(futures.remove(index));
                return Poll::Ready(output);
            }
        }
        Poll::Pending
    })
    .await
}
