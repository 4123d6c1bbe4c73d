//! The start of a broker's life.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use super::{BrokerLifecycleManager, ControllerReply, DiskIdentity, MembershipError};
use crate::config::BrokerConfig;
use crate::controller;
use crate::metadata::Endpoint;
use crate::runtime::Runtime;
use crate::shard::cluster::peers::ControllerConnection;
use crate::wire::messages::broker_registration::{
    BrokerRegistrationRequest, BrokerRegistrationResponse, Listener,
};
use crate::wire::{ErrorCode, Str, Uuid};

const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// After this long, being taken for a duplicate is no longer just a closed connection that is yet to be noticed.
const WORTH_A_WARNING: Duration = Duration::from_secs(1);

/// What a broker says of itself, but for its past. The incarnation is one that no other process has.
pub fn registration(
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

impl BrokerLifecycleManager {
    pub(super) async fn register_and_heartbeat(
        self: &Rc<Self>,
        mut endpoints: Vec<Endpoint>,
        disks: DiskIdentity,
    ) -> Result<Infallible, MembershipError> {
        // Controllers have no such setting, so they take the first for the inter-broker listener.
        endpoints.sort_by_key(|endpoint| endpoint.listener != self.core.config.inter_broker_listener);
        let request = BrokerRegistrationRequest {
            cluster_id: self.peers.cluster_id().unwrap_or_default(),
            previous_broker_epoch: disks.clean_shutdown_epoch.unwrap_or(-1),
            newest_known_epoch: self
                .core
                .image()
                .broker(self.core.config.node_id)
                .map_or(-1, |broker| broker.epoch),
            ..registration(&*self.core.runtime, &self.core.config, endpoints, disks.directory_ids)
        };
        self.loader.registration.incarnation.set(Some(request.incarnation_id));
        let mut connection = ControllerConnection::default();
        let epoch = self.register(&mut connection, request).await?;
        info!(epoch, "registered this broker");
        self.send_heartbeats(connection, epoch).await
    }

    /// The same incarnation starts one life however often it is sent, so an unknown outcome does no harm.
    async fn register(
        self: &Rc<Self>,
        connection: &mut ControllerConnection,
        mut request: BrokerRegistrationRequest,
    ) -> Result<i64, MembershipError> {
        let (mut pause, mut duplicate) = (MIN_PAUSE, DuplicateRegistration::default());
        loop {
            let known = self.quorum.controllers();
            match self.call_on(connection, &request).await {
                Ok(response) => match response.error_code {
                    ErrorCode::None => return Ok(response.broker_epoch),
                    ErrorCode::StaleBrokerEpoch => request.newest_known_epoch = response.broker_epoch,
                    ErrorCode::DuplicateBrokerRegistration if duplicate.may_pass(self) => {}
                    ErrorCode::KafkaStorageError => self.borrow_last_registration(&response).await,
                    _ => return Err(response.into()),
                },
                Err(error) => {
                    debug!("cannot register yet: {error}");
                    // Time without an answer is no proof that a rival lives.
                    duplicate.since = None;
                }
            }
            self.core
                .runtime
                .before(self.core.runtime.now() + pause, self.quorum.await_controller_change(&known))
                .await;
            pause = MAX_PAUSE.min(2 * pause);
        }
    }

    /// A full disk must not keep a lone node down: it has reads to serve, and topics to delete.
    async fn borrow_last_registration(self: &Rc<Self>, refusal: &BrokerRegistrationResponse) {
        let (image, cause) = (self.core.image(), refusal.error_message.as_deref().unwrap_or_default());
        let Some(last) = image.broker(self.core.config.node_id).filter(|_| self.quorum.is_sole_voter())
        else {
            return warn!("cannot register this broker yet: {cause}");
        };
        if self.loader.registration.borrowed_epoch.replace(Some(last.epoch)).is_none() {
            warn!("serving under this broker's last registration until a new one can be made: {cause}");
            if self.loader.publish(image).await.is_ok() {
                self.set_reply(ControllerReply::Stuck);
            }
        }
    }
}

/// The time for which another process has held this broker's id.
#[derive(Default)]
struct DuplicateRegistration {
    since: Option<Instant>,
    has_warned: bool,
}

impl DuplicateRegistration {
    /// Whether the rival could yet turn out to be dead.
    fn may_pass(&mut self, lifecycle: &BrokerLifecycleManager) -> bool {
        let (now, limit) =
            (lifecycle.core.runtime.now(), lifecycle.core.config.membership.registration_timeout);
        let waited = now - *self.since.get_or_insert(now);
        if waited >= WORTH_A_WARNING && !std::mem::replace(&mut self.has_warned, true) {
            let id = lifecycle.core.config.node_id;
            warn!("another process is registered as broker {id}; waiting up to {limit:?} for it to go");
        }
        waited < limit
    }
}
