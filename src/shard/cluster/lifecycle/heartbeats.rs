//! The rest of a broker's life: it tells the active controller what it wishes for, until that is so.

use std::convert::Infallible;
use std::rc::Rc;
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

/// The pause when a wish is yet to be granted, or a heartbeat went unanswered.
const SOON: Duration = Duration::from_millis(20);

impl BrokerLifecycleManager {
    pub(super) async fn send_heartbeats(
        self: &Rc<Self>,
        mut connection: ControllerConnection,
        epoch: i64,
    ) -> Result<Infallible, MembershipError> {
        let beating = async {
            let mut trouble = None;
            loop {
                self.send_heartbeat(&mut connection, epoch, &mut trouble).await;
            }
        };
        beating.or(async { Err(self.await_lost_registration(epoch).await) }).await
    }

    /// Asks on the one connection whose closing tells the controller to look for this broker.
    pub(super) async fn call_on<R: ControllerRequest>(
        self: &Rc<Self>,
        connection: &mut ControllerConnection,
        request: &R,
    ) -> Result<R::Response, ControllerCallError> {
        // A connection can die in silence, and must be given up while there is session left to try another.
        let patience =
            self.core.config.quorum.request_timeout.min(self.core.config.membership.session_timeout / 2);
        let deadline = self.core.runtime.now() + patience;
        self.peers
            .with_controller_on(connection, deadline, async |route| {
                self.controller.call_once(route, request, deadline).await
            })
            .await
    }

    /// Sends a heartbeat, and waits until there is a reason for the next.
    async fn send_heartbeat(
        self: &Rc<Self>,
        connection: &mut ControllerConnection,
        epoch: i64,
        trouble: &mut Option<String>,
    ) {
        let (known, index, desired) =
            (self.quorum.controllers(), self.core.image().index(), self.desired.get());
        let request = BrokerHeartbeatRequest {
            broker_id: self.core.config.node_id,
            broker_epoch: epoch,
            current_metadata_offset: index as i64,
            want_fence: desired == DesiredState::Recover,
            want_shut_down: desired == DesiredState::Stop,
            reports_log_ends: true,
        };
        let answer = self.call_on(connection, &request).await;
        report(&answer, trouble);
        let pause = answer.map_or(Some(SOON), |response| self.handle_response(&response, desired));
        let is_due = async {
            match pause {
                Some(pause) => self.core.runtime.sleep(pause).await,
                None => pending().await,
            }
        };
        let is_cut_off = async {
            connection.closed().await;
            self.core.runtime.sleep(SOON).await;
        };
        let has_news = |image: &Image| {
            let is_thwarted = desired == DesiredState::Serve && !image.is_usable(self.core.config.node_id);
            // A broker that is stopping waits until the others have seen who leads in its place.
            let is_awaited = image.brokers().any(|it| !it.is_fenced && it.stop_index > index as i64);
            image.index() > index && (is_thwarted || is_awaited)
        };
        (is_due.or(is_cut_off).or(self.quorum.await_image(has_news)))
            .or(self.desired_changed.wait())
            .or(self.quorum.await_controller_change(&known))
            .await;
    }

    /// Gives the time until the next heartbeat. A controller in this process needs none to know that it lives.
    fn handle_response(&self, response: &BrokerHeartbeatResponse, desired: DesiredState) -> Option<Duration> {
        let interval = self.core.config.membership.heartbeat_interval;
        match (response.error_code, desired) {
            (ErrorCode::None, DesiredState::Stop) if response.should_shut_down => {
                self.set_reply(ControllerReply::MayStop)
            }
            (ErrorCode::None, DesiredState::Stop) => return Some(SOON),
            (ErrorCode::None, DesiredState::Serve) if response.is_fenced => return Some(SOON),
            (ErrorCode::None, _) => {}
            (code, _) => {
                if code == ErrorCode::KafkaStorageError && self.quorum.is_sole_voter() {
                    self.set_reply(ControllerReply::Stuck);
                }
                return Some(interval);
            }
        }
        Some(interval).filter(|_| !self.quorum.is_active_controller())
    }

    /// Only the log is believed: a controller that calls the epoch stale may be the one that is.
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

/// Logs each kind of trouble when it begins, and its end.
fn report(answer: &Result<BrokerHeartbeatResponse, ControllerCallError>, last: &mut Option<String>) {
    let trouble = match answer {
        Ok(response) => (response.error_code != ErrorCode::None).then(|| response.error_code.to_string()),
        Err(error) => Some(error.to_string()),
    };
    match &trouble {
        _ if trouble == *last => {}
        Some(trouble) => warn!("a heartbeat failed: {trouble}"),
        None => info!("heartbeats get through again"),
    }
    *last = trouble;
}
