//! The start of a broker's life.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use super::{Hearing, MembershipError};
use crate::config::BrokerConfig;
use crate::controller;
use crate::metadata::Endpoint;
use crate::runtime::Runtime;
use crate::shard::Shard;
use crate::shard::peers::Line;
use crate::wire::messages::broker_registration::{
    BrokerRegistrationRequest, BrokerRegistrationResponse, Listener,
};
use crate::wire::{ErrorCode, Str, Uuid};

const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// After this long, being taken for a duplicate is no longer just a closed connection that is yet to be noticed.
const WORTH_A_WARNING: Duration = Duration::from_secs(1);

/// What a broker says of itself, but for its past. The incarnation is one that no other process has.
pub(super) fn registration(
    runtime: &dyn Runtime,
    config: &BrokerConfig,
    endpoints: Vec<Endpoint>,
    disks: Vec<Uuid>,
) -> BrokerRegistrationRequest {
    let listener = |Endpoint { listener: name, host, port }| {
        let own = config.listeners.iter().find(|it| it.name == name);
        Listener { name, host, port, security_protocol: own.map_or(0, |it| it.protocol as i16) }
    };
    BrokerRegistrationRequest {
        incarnation_id: Uuid::from_random(runtime.random(), runtime.random()),
        listeners: endpoints.into_iter().map(listener).collect(),
        log_dirs: disks,
        ..controller::registration(config, Str::default())
    }
}

impl From<BrokerRegistrationResponse> for MembershipError {
    fn from(response: BrokerRegistrationResponse) -> Self {
        Self::Refused { code: response.error_code, reason: response.error_message.unwrap_or_default() }
    }
}

impl Shard {
    pub(super) async fn live(
        self: &Rc<Self>,
        mut endpoints: Vec<Endpoint>,
    ) -> Result<Infallible, MembershipError> {
        // Controllers have no such setting, so they take the first for the inter-broker listener.
        endpoints.sort_by_key(|endpoint| endpoint.listener != self.config.inter_broker_listener);
        let request = BrokerRegistrationRequest {
            cluster_id: self.cluster_id().unwrap_or_default(),
            previous_broker_epoch: self.clean_stop_epoch().unwrap_or(-1),
            newest_known_epoch: self.image().broker(self.config.node_id).map_or(-1, |broker| broker.epoch),
            ..registration(&*self.runtime, &self.config, endpoints, self.disk_ids())
        };
        self.membership.incarnation.set(Some(request.incarnation_id));
        let mut line = Line::default();
        let epoch = self.register(&mut line, request).await?;
        info!(epoch, "registered this broker");
        self.send_heartbeats(line, epoch).await
    }

    /// The same incarnation starts one life however often it is sent, so an unknown outcome does no harm.
    async fn register(
        self: &Rc<Self>,
        line: &mut Line,
        mut request: BrokerRegistrationRequest,
    ) -> Result<i64, MembershipError> {
        let (mut pause, mut rivalry) = (MIN_PAUSE, Rivalry::default());
        loop {
            let known = self.controllers();
            match self.ask_on(line, &request).await {
                Ok(response) => match response.error_code {
                    ErrorCode::None => return Ok(response.broker_epoch),
                    ErrorCode::StaleBrokerEpoch => request.newest_known_epoch = response.broker_epoch,
                    ErrorCode::DuplicateBrokerRegistration if rivalry.may_pass(self) => {}
                    ErrorCode::KafkaStorageError => self.borrow_last_registration(&response).await,
                    _ => return Err(response.into()),
                },
                Err(error) => {
                    debug!("cannot register yet: {error}");
                    // Time without an answer is no proof that a rival lives.
                    rivalry.since = None;
                }
            }
            self.runtime.before(self.runtime.now() + pause, self.await_controller_change(&known)).await;
            pause = MAX_PAUSE.min(2 * pause);
        }
    }

    /// A full disk must not keep a lone node down: it has reads to serve, and topics to delete.
    async fn borrow_last_registration(self: &Rc<Self>, refusal: &BrokerRegistrationResponse) {
        let (image, cause) = (self.image(), refusal.error_message.as_deref().unwrap_or_default());
        let Some(last) = image.broker(self.config.node_id).filter(|_| self.is_sole_voter()) else {
            return warn!("cannot register this broker yet: {cause}");
        };
        if self.membership.borrowed_epoch.replace(Some(last.epoch)).is_none() {
            warn!("serving under this broker's last registration until a new one can be made: {cause}");
            if self.publish(image).await.is_ok() {
                self.hear(Hearing::Stuck);
            }
        }
    }
}

/// The time for which another process has held this broker's id.
#[derive(Default)]
struct Rivalry {
    since: Option<Instant>,
    has_warned: bool,
}

impl Rivalry {
    /// Whether the rival could yet turn out to be dead.
    fn may_pass(&mut self, shard: &Shard) -> bool {
        let (now, limit) = (shard.runtime.now(), shard.config.membership.registration_timeout);
        let waited = now - *self.since.get_or_insert(now);
        if waited >= WORTH_A_WARNING && !std::mem::replace(&mut self.has_warned, true) {
            let id = shard.config.node_id;
            warn!("another process is registered as broker {id}; waiting up to {limit:?} for it to go");
        }
        waited < limit
    }
}
