//! The active controller's watch over the brokers: who may register, and who is to be fenced.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::{self, FutureExt};
use tracing::{debug, warn};

use crate::controller::{
    ApiError, BrokerHeartbeatManager, ElectMissingLeaders, FenceBroker, HeartbeatSource,
    RestorePreferredLeaders, SessionAction,
};
use crate::metadata::{Broker, BrokerId};
use crate::runtime::{Signal, TaskQueue};
use crate::shard::{FIRST_CORE, ForController, Shard, Stopped};
use crate::wire::ErrorCode;
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};

#[derive(Default)]
pub(super) struct Supervision {
    /// With the term that they hold for.
    sessions: RefCell<Option<(u64, BrokerHeartbeatManager)>>,
    changed: Signal,
}

impl Shard {
    /// Starts the tasks that work whenever this node is the active controller.
    pub fn supervise_brokers(self: &Rc<Self>) {
        self.runtime.spawn(TaskQueue::Controller, self.clone().watch_sessions());
        self.runtime.spawn(TaskQueue::Controller, self.clone().apply_own_settings());
        self.runtime.spawn(TaskQueue::Controller, self.clone().grow_internal_topics());
        if let Some(interval) = self.config.membership.leader_rebalance_interval {
            self.runtime.spawn(TaskQueue::Controller, self.clone().restore_leaders(interval));
        }
    }

    pub async fn register_broker(
        self: &Rc<Self>,
        request: BrokerRegistrationRequest,
        link: HeartbeatSource,
    ) -> Result<BrokerRegistrationResponse, Stopped> {
        let reply = match self.admit(&request, link) {
            Ok(()) => self.ask(FIRST_CORE, request).await?,
            Err(refusal) => Err(refusal),
        };
        self.change_sessions(|sessions, now| sessions.answered(link, now));
        Ok(reply.unwrap_or_else(Into::into))
    }

    pub async fn take_heartbeat(
        self: &Rc<Self>,
        request: BrokerHeartbeatRequest,
        link: HeartbeatSource,
    ) -> Result<BrokerHeartbeatResponse, Stopped> {
        let heard = self.change_sessions(|sessions, _| {
            let image = self.image();
            if let Some(broker) =
                image.broker(request.broker_id).filter(|it| it.epoch == request.broker_epoch)
            {
                sessions.heard(broker.id, broker.incarnation, link);
            }
        });
        if heard.is_none() {
            return Ok(ApiError::not_controller().into());
        }
        let reply = self.ask(FIRST_CORE, request).await?;
        self.change_sessions(|sessions, now| sessions.answered(link, now));
        Ok(reply.unwrap_or_else(Into::into))
    }

    /// For each connection to a controller's listener.
    pub fn lose_link(&self, connection: u64) {
        self.change_sessions(|sessions, now| sessions.disconnected(connection, now));
    }

    /// The session starts before the registration commits, so that two at once cannot both be admitted.
    fn admit(&self, request: &BrokerRegistrationRequest, link: HeartbeatSource) -> Result<(), ApiError> {
        let (image, id) = (self.image(), request.broker_id);
        let holder = image.broker(id);
        let admitted = self.change_sessions(|sessions, _| {
            let has_its_place = holder.is_some_and(|holder| has_place_of(request, holder));
            let is_admitted = sessions.admits(id, request.incarnation_id, has_its_place);
            if is_admitted && id >= 0 {
                sessions.heard(id, request.incarnation_id, link);
            }
            is_admitted
        });
        match admitted {
            Some(true) => Ok(()),
            Some(false) => {
                let address = holder.and_then(|holder| holder.endpoints.first());
                let at = address.map(|it| format!(" at {}:{}", it.host, it.port)).unwrap_or_default();
                let message =
                    format!("Broker {id} is already running{at}. Give each broker its own node.id.");
                Err(ApiError::new(ErrorCode::DuplicateBrokerRegistration, message))
            }
            None => Err(ApiError::not_controller()),
        }
    }

    /// `None` unless this node is the active controller.
    fn with_sessions<T>(&self, act: impl FnOnce(&mut BrokerHeartbeatManager, Instant) -> T) -> Option<T> {
        let (term, now) = (self.controllers().term, self.runtime.now());
        let mut kept = self.membership.supervision.sessions.borrow_mut();
        kept.take_if(|(begun_in, _)| *begun_in != term || !self.is_active_controller());
        if kept.is_none() && self.is_active_controller() {
            let image = self.image();
            let unfenced = image.brokers().filter(|it| !it.is_fenced).map(|it| (it.id, it.incarnation));
            *kept = Some((
                term,
                BrokerHeartbeatManager::new(self.config.membership.session_timeout, unfenced, now),
            ));
        }
        kept.as_mut().map(|(_, sessions)| act(sessions, now))
    }

    fn change_sessions<T>(
        &self,
        change: impl FnOnce(&mut BrokerHeartbeatManager, Instant) -> T,
    ) -> Option<T> {
        self.membership.supervision.changed.raise();
        self.with_sessions(change)
    }

    async fn watch_sessions(self: Rc<Self>) {
        loop {
            let known = self.controllers();
            let (duties, next_due) = self
                .with_sessions(|sessions, now| (sessions.take_due(now), sessions.next_due()))
                .unwrap_or_default();
            for duty in duties {
                match duty {
                    SessionAction::Probe(id) => {
                        self.runtime.spawn(TaskQueue::Controller, self.clone().probe(id))
                    }
                    SessionAction::Fence(id) => self.fence(id),
                }
            }
            let is_due = async {
                match next_due {
                    Some(due) => self.runtime.sleep_until(due).await,
                    None => future::pending().await,
                }
            };
            is_due
                .or(self.membership.supervision.changed.wait())
                .or(self.await_controller_change(&known))
                .await;
        }
    }

    async fn probe(self: Rc<Self>, id: BrokerId) {
        if self.has_process_ended(id).await {
            self.change_sessions(|sessions, now| sessions.refused(id, now));
        }
    }

    /// The command is queued at once, so that any heartbeat which comes later is also decided later.
    fn fence(self: &Rc<Self>, id: BrokerId) {
        let (shard, image) = (self.clone(), self.image());
        if image.is_usable(id) {
            warn!("fencing broker {id}, which is gone or silent");
        }
        let fencing = image.broker(id).map(|it| self.ask(FIRST_CORE, FenceBroker { id, epoch: it.epoch }));
        self.runtime.spawn(TaskQueue::Controller, async move {
            if let Some(fencing) = fencing
                && !matches!(fencing.await, Ok(Ok(_)))
            {
                return debug!("broker {id} could not be fenced");
            }
            shard.change_sessions(|sessions, _| sessions.fenced(id));
        });
    }

    /// A new controller's settings may allow an election that the last one's did not.
    async fn apply_own_settings(self: Rc<Self>) {
        loop {
            let known = self.controllers();
            if self.is_active_controller() {
                self.tell(FIRST_CORE, ElectMissingLeaders);
            }
            self.await_controller_change(&known).await;
        }
    }

    async fn restore_leaders(self: Rc<Self>, interval: Duration) {
        loop {
            self.await_image(|image| image.brokers().nth(1).is_some()).await;
            self.runtime.sleep(interval).await;
            if self.is_active_controller()
                && let Ok(Err(refusal)) = self.ask(FIRST_CORE, RestorePreferredLeaders).await
            {
                debug!("the preferred leaders were not restored: {refusal}");
            }
        }
    }
}

/// No two processes can lock one directory, or listen at one address.
fn has_place_of(request: &BrokerRegistrationRequest, holder: &Broker) -> bool {
    let addresses = request.listeners.first().zip(holder.endpoints.first());
    request.log_dirs.iter().any(|disk| holder.disks.contains(disk))
        || addresses.is_some_and(|(new, old)| (&new.host, new.port) == (&old.host, old.port))
}

impl ForController for BrokerRegistrationRequest {
    async fn execute(self, shard: &Rc<Shard>) -> Result<BrokerRegistrationResponse, Stopped> {
        shard.register_broker(self, HeartbeatSource::Local).await
    }

    fn error_code(response: &BrokerRegistrationResponse) -> ErrorCode {
        response.error_code
    }
}

impl ForController for BrokerHeartbeatRequest {
    async fn execute(self, shard: &Rc<Shard>) -> Result<BrokerHeartbeatResponse, Stopped> {
        shard.take_heartbeat(self, HeartbeatSource::Local).await
    }

    fn error_code(response: &BrokerHeartbeatResponse) -> ErrorCode {
        response.error_code
    }
}
