//! The brokers' sessions on the active controller: which process may register, and which broker is to be fenced.
//!
//! Kafka's `ClusterControlManager` (KIP-631). The sessions' rules are in `crate::controller`.

mod liveness;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use futures_lite::future::{self, FutureExt};
use tracing::{debug, warn};

pub use self::liveness::HELLO_INTERVAL;

use super::quorum_view::QuorumView;
use crate::controller::{
    ApiError, BrokerHeartbeatManager, FenceBroker, HeartbeatSource, Liveness, SessionAction,
};
use crate::metadata::{Broker, BrokerId};
use crate::runtime::{Signal, TaskQueue};
use crate::shard::core::{Core, FIRST_CORE, Stopped, sends};
use crate::wire::ErrorCode;
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};

sends!(SessionSender: BrokerRegistrationRequest, BrokerHeartbeatRequest, FenceBroker);

pub struct BrokerSessions {
    core: Rc<Core>,
    quorum: Rc<QuorumView>,
    sender: Rc<dyn SessionSender>,
    /// With the Raft term in which they began. Each new active controller starts them afresh.
    sessions: RefCell<Option<(u64, BrokerHeartbeatManager)>>,
    changed: Signal,
    liveness: RefCell<Liveness>,
}

impl BrokerSessions {
    pub(super) fn new(core: &Rc<Core>, quorum: &Rc<QuorumView>, sender: Rc<dyn SessionSender>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            quorum: quorum.clone(),
            sender,
            sessions: RefCell::default(),
            changed: Signal::default(),
            liveness: RefCell::default(),
        })
    }

    /// Starts the task that expires sessions, which acts only while this node is the active controller.
    pub fn start(self: &Rc<Self>) {
        self.core.runtime.spawn(TaskQueue::Controller, self.clone().expire_sessions());
    }

    pub async fn register_broker(
        &self,
        request: BrokerRegistrationRequest,
        source: HeartbeatSource,
    ) -> Result<BrokerRegistrationResponse, Stopped> {
        let reply = match self.admit(&request, source) {
            Ok(()) => self.sender.ask(FIRST_CORE, request).await?,
            Err(refusal) => Err(refusal),
        };
        self.change_sessions(|sessions, now| sessions.answered(source, now));
        Ok(reply.unwrap_or_else(Into::into))
    }

    pub async fn handle_heartbeat(
        &self,
        request: BrokerHeartbeatRequest,
        source: HeartbeatSource,
    ) -> Result<BrokerHeartbeatResponse, Stopped> {
        let recorded = self.change_sessions(|sessions, _| {
            let image = self.core.image();
            if let Some(broker) =
                image.broker(request.broker_id).filter(|broker| broker.epoch == request.broker_epoch)
            {
                sessions.heard(broker.id, broker.incarnation, source);
            }
        });
        if recorded.is_none() {
            return Ok(ApiError::not_controller().into());
        }
        let reply = self.sender.ask(FIRST_CORE, request).await?;
        self.change_sessions(|sessions, now| sessions.answered(source, now));
        Ok(reply.unwrap_or_else(Into::into))
    }

    /// Called when any connection to a controller listener ends.
    pub fn on_disconnect(&self, connection: u64) {
        self.change_sessions(|sessions, now| sessions.disconnected(connection, now));
    }

    /// The session starts before the registration commits, so that two at once cannot both be admitted.
    fn admit(&self, request: &BrokerRegistrationRequest, source: HeartbeatSource) -> Result<(), ApiError> {
        let image = self.core.image();
        let id = request.broker_id;
        let holder = image.broker(id);
        let admitted = self.change_sessions(|sessions, _| {
            let is_successor = holder.is_some_and(|holder| has_directory_or_address_of(request, holder));
            let is_admitted = sessions.admits(id, request.incarnation_id, is_successor);
            if is_admitted && id >= 0 {
                sessions.heard(id, request.incarnation_id, source);
            }
            is_admitted
        });
        match admitted {
            Some(true) => Ok(()),
            Some(false) => {
                let address = holder.and_then(|holder| holder.endpoints.first());
                let at = address
                    .map(|address| format!(" at {}:{}", address.host, address.port))
                    .unwrap_or_default();
                let message =
                    format!("Broker {id} is already running{at}. Give each broker its own node.id.");
                Err(ApiError::new(ErrorCode::DuplicateBrokerRegistration, message))
            }
            None => Err(ApiError::not_controller()),
        }
    }

    /// `None` unless this node is the active controller.
    fn with_sessions<T>(&self, act: impl FnOnce(&mut BrokerHeartbeatManager, Instant) -> T) -> Option<T> {
        let term = self.quorum.controllers().term;
        let now = self.core.runtime.now();
        let mut current = self.sessions.borrow_mut();
        current.take_if(|(begun_in, _)| *begun_in != term || !self.quorum.is_active_controller());
        if current.is_none() && self.quorum.is_active_controller() {
            let image = self.core.image();
            let unfenced = image
                .brokers()
                .filter(|broker| !broker.is_fenced)
                .map(|broker| (broker.id, broker.incarnation));
            let timeout = self.core.config.membership.session_timeout;
            *current = Some((term, BrokerHeartbeatManager::new(timeout, unfenced, now)));
        }
        current.as_mut().map(|(_, sessions)| act(sessions, now))
    }

    /// Like `with_sessions`, and wakes the task that expires them.
    fn change_sessions<T>(
        &self,
        change: impl FnOnce(&mut BrokerHeartbeatManager, Instant) -> T,
    ) -> Option<T> {
        self.changed.raise();
        self.with_sessions(change)
    }

    async fn expire_sessions(self: Rc<Self>) {
        loop {
            let known = self.quorum.controllers();
            let (actions, next_due) = self
                .with_sessions(|sessions, now| (sessions.take_due(now), sessions.next_due()))
                .unwrap_or_default();
            for action in actions {
                match action {
                    SessionAction::Probe(id) => {
                        self.core.runtime.spawn(TaskQueue::Controller, self.clone().probe(id))
                    }
                    SessionAction::Fence(id) => self.fence(id),
                }
            }
            let is_due = async {
                match next_due {
                    Some(due) => self.core.runtime.sleep_until(due).await,
                    None => future::pending().await,
                }
            };
            is_due.or(self.changed.wait()).or(self.quorum.await_controller_change(&known)).await;
        }
    }

    async fn probe(self: Rc<Self>, id: BrokerId) {
        if self.has_process_ended(id).await {
            self.change_sessions(|sessions, now| sessions.refused(id, now));
        }
    }

    /// The command is queued at once, so that any heartbeat which comes later is also decided later.
    fn fence(self: &Rc<Self>, id: BrokerId) {
        let image = self.core.image();
        if image.is_usable(id) {
            warn!("fencing broker {id}, which is gone or silent");
        }
        let fencing = image
            .broker(id)
            .map(|broker| self.sender.ask(FIRST_CORE, FenceBroker { id, epoch: broker.epoch }));
        let broker_sessions = self.clone();
        self.core.runtime.spawn(TaskQueue::Controller, async move {
            if let Some(fencing) = fencing
                && !matches!(fencing.await, Ok(Ok(_)))
            {
                return debug!("broker {id} could not be fenced");
            }
            broker_sessions.change_sessions(|sessions, _| sessions.fenced(id));
        });
    }
}

/// Whether the request comes from the holder's successor: no two processes can lock one directory, or listen
/// at one address.
fn has_directory_or_address_of(request: &BrokerRegistrationRequest, holder: &Broker) -> bool {
    let addresses = request.listeners.first().zip(holder.endpoints.first());
    request.log_dirs.iter().any(|disk| holder.disks.contains(disk))
        || addresses.is_some_and(|(new, old)| (&new.host, new.port) == (&old.host, old.port))
}
