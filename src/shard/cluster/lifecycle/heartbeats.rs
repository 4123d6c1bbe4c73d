//! Sends `BrokerHeartbeat` requests, which keep the session alive and ask for unfencing or a controlled shutdown.

use std::convert::Infallible;

use std::time::Duration;

use futures_lite::FutureExt;
use futures_lite::future::pending;
use tracing::{info, warn};

use super::{BrokerLifecycleManager, ControllerReply, DesiredState, MembershipError};
use crate::metadata::Image;
use crate::shard::cluster::controller_channel::ControllerRequest;
use crate::shard::cluster::peers::{ControllerCallError, ControllerConnection};
use crate::wire::ErrorCode;
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};

/// The delay before the next heartbeat, while the desired state is yet to be granted or the last went unanswered.
const RETRY_BACKOFF: Duration = Duration::from_millis(20);

impl BrokerLifecycleManager {
    /// Resolves only when this process's registration has been replaced or removed.
    pub(super) async fn send_heartbeats(
        &self,
        mut connection: ControllerConnection,
        epoch: i64,
    ) -> Result<Infallible, MembershipError> {
        let heartbeats = async {
            let mut last_failure = None;
            loop {
                self.send_heartbeat(&mut connection, epoch, &mut last_failure).await;
            }
        };
        heartbeats.or(async { Err(self.await_lost_registration(epoch).await) }).await
    }

    /// Registration and heartbeats share one connection. When that closes, the controller probes this broker.
    pub(super) async fn call_on<R: ControllerRequest>(
        &self,
        connection: &mut ControllerConnection,
        request: &R,
    ) -> Result<R::Response, ControllerCallError> {
        // A connection can die silently, and must be given up while enough of the session is left to try another.
        let timeout =
            self.core.config.quorum.request_timeout.min(self.core.config.membership.session_timeout / 2);
        let deadline = self.core.runtime.now() + timeout;
        self.peers
            .with_controller_on(connection, deadline, async |route| {
                self.controller.call_once(route, request, deadline).await
            })
            .await
    }

    /// Sends a heartbeat, and waits until there is a reason for the next.
    async fn send_heartbeat(
        &self,
        connection: &mut ControllerConnection,
        epoch: i64,
        last_failure: &mut Option<String>,
    ) {
        let known = self.quorum.controllers();
        let index = self.core.image().index();
        let desired = self.desired.get();
        let request = BrokerHeartbeatRequest {
            broker_id: self.core.config.node_id,
            broker_epoch: epoch,
            current_metadata_offset: index as i64,
            want_fence: desired == DesiredState::Recovery,
            want_shut_down: desired == DesiredState::ShuttingDown,
            reports_log_ends: true,
        };
        let answer = self.call_on(connection, &request).await;
        log_change(&answer, last_failure);
        let delay = answer.map_or(Some(RETRY_BACKOFF), |response| self.handle_response(&response, desired));
        let is_due = async {
            match delay {
                Some(delay) => self.core.runtime.sleep(delay).await,
                None => pending().await,
            }
        };
        let is_disconnected = async {
            connection.closed().await;
            self.core.runtime.sleep(RETRY_BACKOFF).await;
        };
        let has_news = |image: &Image| {
            let wants_unfencing =
                desired == DesiredState::Running && !image.is_usable(self.core.config.node_id);
            // A broker in controlled shutdown waits until the others' heartbeats show that they know the new leaders.
            let is_awaited =
                image.brokers().any(|broker| !broker.is_fenced && broker.stop_index > index as i64);
            image.index() > index && (wants_unfencing || is_awaited)
        };
        (is_due.or(is_disconnected).or(self.quorum.await_image(has_news)))
            .or(self.desired_changed.wait())
            .or(self.quorum.await_controller_change(&known))
            .await;
    }

    /// Returns the time until the next heartbeat. A controller in this process needs no periodic ones.
    fn handle_response(&self, response: &BrokerHeartbeatResponse, desired: DesiredState) -> Option<Duration> {
        let interval = self.core.config.membership.heartbeat_interval;
        match (response.error_code, desired) {
            (ErrorCode::None, DesiredState::ShuttingDown) if response.should_shut_down => {
                self.set_reply(ControllerReply::ShouldShutDown)
            }
            (ErrorCode::None, DesiredState::ShuttingDown) => return Some(RETRY_BACKOFF),
            (ErrorCode::None, DesiredState::Running) if response.is_fenced => return Some(RETRY_BACKOFF),
            (ErrorCode::None, _) => {}
            (code, _) => {
                if code == ErrorCode::KafkaStorageError && self.quorum.is_sole_voter() {
                    self.set_reply(ControllerReply::CannotWrite);
                }
                return Some(interval);
            }
        }
        Some(interval).filter(|_| !self.quorum.is_active_controller())
    }

    /// Goes by the metadata log alone: a controller that answers `STALE_BROKER_EPOCH` may itself be behind.
    async fn await_lost_registration(&self, epoch: i64) -> MembershipError {
        let id = self.core.config.node_id;
        let is_registered = |image: &Image| image.broker(id).is_some_and(|broker| broker.epoch == epoch);
        self.quorum.await_image(|image| image.index() as i64 >= epoch && !is_registered(image)).await;
        match self.core.image().broker(id) {
            Some(_) => MembershipError::Replaced(id),
            None => MembershipError::Unregistered(id),
        }
    }
}

/// Logs a failure when it differs from the last, and logs the recovery.
fn log_change(answer: &Result<BrokerHeartbeatResponse, ControllerCallError>, last: &mut Option<String>) {
    let failure = match answer {
        Ok(response) => (response.error_code != ErrorCode::None).then(|| response.error_code.to_string()),
        Err(error) => Some(error.to_string()),
    };
    match &failure {
        _ if failure == *last => {}
        Some(failure) => warn!("a heartbeat failed: {failure}"),
        None => info!("heartbeats get through again"),
    }
    *last = failure;
}
