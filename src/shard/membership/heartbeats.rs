//! The rest of a broker's life: it tells the active controller what it wishes for, until that is so.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::FutureExt;
use futures_lite::future::pending;
use tracing::{info, warn};

use super::{Hearing, MembershipError, Wish};
use crate::metadata::Image;
use crate::shard::peers::Line;
use crate::shard::{AskError, ForController, Shard};
use crate::wire::ErrorCode;
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};

/// The pause when a wish is yet to be granted, or a heartbeat went unanswered.
const SOON: Duration = Duration::from_millis(20);

impl Shard {
    pub(super) async fn send_heartbeats(
        self: &Rc<Self>,
        mut line: Line,
        epoch: i64,
    ) -> Result<Infallible, MembershipError> {
        let beating = async {
            let mut trouble = None;
            loop {
                self.beat(&mut line, epoch, &mut trouble).await;
            }
        };
        beating.or(async { Err(self.await_expulsion(epoch).await) }).await
    }

    /// Asks on the one connection whose closing tells the controller to look for this broker.
    pub(super) async fn ask_on<R: ForController>(
        self: &Rc<Self>,
        line: &mut Line,
        request: &R,
    ) -> Result<R::Response, AskError> {
        // A connection can die in silence, and must be given up while there is session left to try another.
        let patience = self.config.quorum.request_timeout.min(self.config.membership.session_timeout / 2);
        let deadline = self.runtime.now() + patience;
        self.with_controller_on(line, deadline, async |route| self.ask_once(route, request, deadline).await)
            .await
    }

    /// Sends a heartbeat, and waits until there is a reason for the next.
    async fn beat(self: &Rc<Self>, line: &mut Line, epoch: i64, trouble: &mut Option<String>) {
        let (known, index, wish) = (self.controllers(), self.image().index(), self.membership.wish.get());
        let request = BrokerHeartbeatRequest {
            broker_id: self.config.node_id,
            broker_epoch: epoch,
            current_metadata_offset: index as i64,
            want_fence: wish == Wish::Recover,
            want_shut_down: wish == Wish::Stop,
            reports_log_ends: true,
        };
        let answer = self.ask_on(line, &request).await;
        report(&answer, trouble);
        let pause = answer.map_or(Some(SOON), |response| self.heed(&response, wish));
        let is_due = async {
            match pause {
                Some(pause) => self.runtime.sleep(pause).await,
                None => pending().await,
            }
        };
        let is_cut_off = async {
            line.closed().await;
            self.runtime.sleep(SOON).await;
        };
        let has_news = |image: &Image| {
            let is_thwarted = wish == Wish::Serve && !image.is_usable(self.config.node_id);
            // A broker that is stopping waits until the others have seen who leads in its place.
            let is_awaited = image.brokers().any(|it| !it.is_fenced && it.stop_index > index as i64);
            image.index() > index && (is_thwarted || is_awaited)
        };
        (is_due.or(is_cut_off).or(self.await_image(has_news)))
            .or(self.membership.wish_changed.wait())
            .or(self.await_controller_change(&known))
            .await;
    }

    /// Gives the time until the next heartbeat. A controller in this process needs none to know that it lives.
    fn heed(&self, response: &BrokerHeartbeatResponse, wish: Wish) -> Option<Duration> {
        let interval = self.config.membership.heartbeat_interval;
        match (response.error_code, wish) {
            (ErrorCode::None, Wish::Stop) if response.should_shut_down => self.hear(Hearing::MayStop),
            (ErrorCode::None, Wish::Stop) => return Some(SOON),
            (ErrorCode::None, Wish::Serve) if response.is_fenced => return Some(SOON),
            (ErrorCode::None, _) => {}
            (code, _) => {
                if code == ErrorCode::KafkaStorageError && self.is_sole_voter() {
                    self.hear(Hearing::Stuck);
                }
                return Some(interval);
            }
        }
        Some(interval).filter(|_| !self.is_active_controller())
    }

    /// Only the log is believed: a controller that calls the epoch stale may be the one that is.
    async fn await_expulsion(&self, epoch: i64) -> MembershipError {
        let id = self.config.node_id;
        let is_registered = |image: &Image| image.broker(id).is_some_and(|broker| broker.epoch == epoch);
        self.await_image(|image| image.index() as i64 >= epoch && !is_registered(image)).await;
        match self.image().broker(id) {
            Some(_) => MembershipError::Replaced(id),
            None => MembershipError::Unregistered(id),
        }
    }
}

/// Logs each kind of trouble when it begins, and its end.
fn report(answer: &Result<BrokerHeartbeatResponse, AskError>, last: &mut Option<String>) {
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
