//! Takes new connections within the limits, on the first core, and closes the others at once.

mod rules;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;

use self::rules::{Descriptors, Rules};
use super::listeners;
use crate::config::ConnectionLimits;
use crate::metadata::{Configs, Image};
use crate::runtime::{Accepted, Listener, Work};
use crate::shard::{Pass, Shard};

/// A flood of connections must not become one of log lines.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub struct Admission {
    shard: Rc<Shard>,
    rules: RefCell<Rules>,
    last_warning: Cell<Option<Instant>>,
}

/// One listener, behind the limits.
pub struct Door {
    admission: Rc<Admission>,
    /// Its place in the settings.
    index: usize,
    listener: Box<dyn Listener>,
    pause: Duration,
}

impl Admission {
    pub async fn start(shard: &Rc<Shard>) -> Rc<Self> {
        let limit = shard.runtime.disk().descriptor_limit();
        let descriptors = limit.map(|limit| Descriptors::new(limit, shard.cores().len()));
        let rules = RefCell::new(Rules::new(&shard.config, descriptors, shard.runtime.now()));
        let admission = Rc::new(Self { shard: shard.clone(), rules, last_warning: Cell::new(None) });
        let settings = admission.settings(&shard.image()).map(Configs::clone);
        admission.apply(&settings).await;
        shard.spawn(admission.clone().follow_changes(settings));
        admission
    }

    pub fn door(self: &Rc<Self>, index: usize, listener: Box<dyn Listener>) -> Door {
        Door { admission: self.clone(), index, listener, pause: Duration::ZERO }
    }

    /// What has been set at run time, for this broker and for all.
    fn settings<'a>(&self, image: &'a Image) -> [&'a Configs; 2] {
        [Some(self.shard.config.node_id), None].map(|scope| image.broker_configs(scope))
    }

    async fn follow_changes(self: Rc<Self>, mut applied: [Configs; 2]) {
        loop {
            self.shard.await_image(|image| self.settings(image) != applied.each_ref()).await;
            applied = self.settings(&self.shard.image()).map(Configs::clone);
            self.apply(&applied).await;
        }
    }

    async fn apply(&self, [own, shared]: &[Configs; 2]) {
        let limits = self.shard.config.layers(own, shared).connection_limits();
        let overrides = self.resolve(&limits).await;
        self.rules.borrow_mut().set(&limits, overrides, self.shard.runtime.now());
    }

    async fn resolve(&self, limits: &ConnectionLimits) -> BTreeMap<IpAddr, usize> {
        let mut overrides = BTreeMap::new();
        for (host, limit) in &limits.overrides {
            let name = (host.clone(), 0);
            let found = match host.parse() {
                Ok(address) => Ok(vec![SocketAddr::new(address, 0)]),
                Err(_) => {
                    self.shard
                        .runtime
                        .offload(Work::Resolve, move || name.to_socket_addrs().map(Vec::from_iter))
                        .await
                }
            };
            match found {
                Ok(found) => overrides.extend(found.iter().map(|it| (it.ip().to_canonical(), *limit))),
                Err(error) => {
                    tracing::warn!("max.connections.per.ip.overrides: cannot resolve {host:?}: {error}")
                }
            }
        }
        overrides
    }

    fn admit(&self, listener: usize, peer: SocketAddr) -> Option<(Pass, Duration)> {
        let (shard, now, mut rules) = (&self.shard, self.shard.runtime.now(), self.rules.borrow_mut());
        let pass = rules.admit(listener, peer.ip(), || shard.quotas.of_address(peer.ip(), now), now);
        let pass = pass.inspect_err(|limit| self.note_refusal(peer, limit, now)).ok()?;
        if let Some(files) = rules.files() {
            shard.runtime.disk().keep_open(files);
        }
        Some((pass, rules.pace(listener, now)))
    }

    fn note_refusal(&self, peer: SocketAddr, limit: &'static str, now: Instant) {
        self.shard.metrics.record_refused_connection(limit);
        if self.last_warning.get().is_none_or(|last| now - last >= WARNING_INTERVAL) {
            self.last_warning.set(Some(now));
            tracing::warn!(%peer, limit, "refused a connection; millrace_refused_connections_total counts the rest");
        }
    }
}

impl Door {
    /// The next connection that is let in. Those that come too fast wait in the kernel's backlog.
    pub async fn next(&mut self) -> (Accepted, Pass) {
        let shard = &self.admission.shard;
        shard.runtime.sleep(self.pause).await;
        loop {
            let accepted = listeners::accept(shard, &*self.listener).await;
            if let Some((pass, pause)) = self.admission.admit(self.index, accepted.peer) {
                self.pause = pause;
                return (accepted, pass);
            }
            drop(accepted);
            yield_now().await;
        }
    }
}
