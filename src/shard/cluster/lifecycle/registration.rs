//! Sends the `BrokerRegistration` request that gives this process its broker epoch.

use std::convert::Infallible;

use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use super::{BrokerLifecycleManager, ControllerReply, DiskIdentity, MembershipError};
use crate::config::BrokerConfig;
use crate::controller;
use crate::metadata::Endpoint;
use crate::runtime::Runtime;
use crate::shard::cluster::peers::ControllerConnection;
use crate::shard::core::Core;
use crate::wire::messages::broker_registration::{
    BrokerRegistrationRequest, BrokerRegistrationResponse, Listener,
};
use crate::wire::{ErrorCode, Str, Uuid};

const MIN_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// For this long, `DUPLICATE_BROKER_REGISTRATION` may only mean that the controller has yet to notice the end of the
/// previous process.
const DUPLICATE_WARNING_DELAY: Duration = Duration::from_secs(1);

/// A registration with a fresh incarnation id, and without the cluster's id or any earlier epoch.
pub fn registration_request(
    runtime: &dyn Runtime,
    config: &BrokerConfig,
    endpoints: Vec<Endpoint>,
    disks: Vec<Uuid>,
) -> BrokerRegistrationRequest {
    let listener = |Endpoint { listener: name, host, port }| {
        let own = config.listeners.iter().find(|own| own.name == name);
        Listener { name, host, port, security_protocol: own.map_or(0, |own| own.protocol as i16) }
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
        &self,
        mut endpoints: Vec<Endpoint>,
        disks: DiskIdentity,
    ) -> Result<Infallible, MembershipError> {
        // Controllers have no such setting, so they take the first for the inter-broker listener.
        endpoints.sort_by_key(|endpoint| endpoint.listener != self.core.config.inter_broker_listener);
        let newest_known_epoch =
            self.core.image().broker(self.core.config.node_id).map_or(-1, |broker| broker.epoch);
        let request = BrokerRegistrationRequest {
            cluster_id: self.peers.cluster_id().unwrap_or_default(),
            previous_broker_epoch: disks.clean_shutdown_epoch.unwrap_or(-1),
            newest_known_epoch,
            ..registration_request(&*self.core.runtime, &self.core.config, endpoints, disks.directory_ids)
        };
        self.loader.registration.set_incarnation(Some(request.incarnation_id));
        let mut connection = ControllerConnection::default();
        let epoch = self.register(&mut connection, request).await?;
        info!(epoch, "registered this broker");
        self.send_heartbeats(connection, epoch).await
    }

    /// Returns the broker epoch. An incarnation gets one epoch however often it registers, so retries are safe.
    async fn register(
        &self,
        connection: &mut ControllerConnection,
        mut request: BrokerRegistrationRequest,
    ) -> Result<i64, MembershipError> {
        let mut backoff = MIN_BACKOFF;
        let mut duplicate = DuplicateRegistration::default();
        loop {
            let known = self.quorum.controllers();
            match self.call_on(connection, &request).await {
                Ok(response) => match response.error_code {
                    ErrorCode::None => return Ok(response.broker_epoch),
                    ErrorCode::StaleBrokerEpoch => request.newest_known_epoch = response.broker_epoch,
                    ErrorCode::DuplicateBrokerRegistration if duplicate.should_retry(&self.core) => {}
                    ErrorCode::KafkaStorageError => self.borrow_last_registration(&response).await,
                    _ => return Err(response.into()),
                },
                Err(error) => {
                    debug!("cannot register yet: {error}");
                    // Time without an answer is no proof that the other process is still running.
                    duplicate.since = None;
                }
            }
            let retry_at = self.core.runtime.now() + backoff;
            self.core.runtime.before(retry_at, self.quorum.await_controller_change(&known)).await;
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }

    /// A full disk must not keep a lone node down: it has reads to serve, and topics to delete.
    async fn borrow_last_registration(&self, refusal: &BrokerRegistrationResponse) {
        let image = self.core.image();
        let cause = refusal.error_message.as_deref().unwrap_or_default();
        let Some(last) = image.broker(self.core.config.node_id).filter(|_| self.quorum.is_sole_voter())
        else {
            return warn!("cannot register this broker yet: {cause}");
        };
        if self.loader.registration.borrow_epoch(last.epoch) {
            warn!("serving under this broker's last registration until a new one can be made: {cause}");
            if self.loader.publish(image).await.is_ok() {
                self.set_reply(ControllerReply::CannotWrite);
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
    /// Whether to go on waiting for the other process's session to expire.
    fn should_retry(&mut self, core: &Core) -> bool {
        let now = core.runtime.now();
        let limit = core.config.membership.registration_timeout;
        let waited = now - *self.since.get_or_insert(now);
        if waited >= DUPLICATE_WARNING_DELAY && !std::mem::replace(&mut self.has_warned, true) {
            let id = core.config.node_id;
            warn!("another process is registered as broker {id}; waiting up to {limit:?} for it to go");
        }
        waited < limit
    }
}
