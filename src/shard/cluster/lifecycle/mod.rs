//! A broker's membership of its cluster: registration, heartbeats, unfencing and the controlled shutdown.
//!
//! Kafka's `BrokerLifecycleManager` (KIP-631). It runs on the first core.

mod controller_check;
mod heartbeats;
mod liveness;
mod registration;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use tracing::{info, warn};

pub use self::registration::registration_request;

use super::controller_channel::ControllerChannel;
use super::loader::MetadataLoader;
use super::peers::Peers;
use super::quorum_view::QuorumView;
use crate::config::Endpoint;
use crate::log::DirError;
use crate::metadata::{self, BrokerId, Image};
use crate::runtime::{Signal, TaskQueue};
use crate::shard::core::{Core, FIRST_CORE};
use crate::wire::{ErrorCode, Str, Uuid};

/// A controlled shutdown takes a few commits. One that has taken this long has no quorum.
const CONTROLLED_SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);
/// Time to write the responses that send clients to the new leaders.
const REDIRECT_DELAY: Duration = Duration::from_millis(200);

/// Why a node cannot be a member, or cannot stay one.
#[derive(Debug, thiserror::Error)]
pub enum MembershipError {
    #[error(
        "this node belongs to cluster {ours:?}, but the controller at {endpoint} to cluster {theirs:?}; \
         correct cluster.id, log.dirs or the list of controllers"
    )]
    OtherCluster { ours: Str, theirs: Str, endpoint: Endpoint },
    #[error("the controller refuses to register this broker ({code}): {reason}")]
    Refused { code: ErrorCode, reason: Str },
    #[error("another process has registered as broker {0}; give each broker its own node.id")]
    Replaced(BrokerId),
    #[error("broker {0} has been unregistered; it would register again at its next start")]
    Unregistered(BrokerId),
    #[error(transparent)]
    Directory(#[from] DirError),
}

/// What a broker's log directories say of it, for its registration.
pub struct DiskIdentity {
    /// Of the directories that could be opened.
    pub directory_ids: Vec<Uuid>,
    /// The broker epoch in which it last stopped, if every log directory says that it did so cleanly.
    pub clean_shutdown_epoch: Option<i64>,
}

pub struct BrokerLifecycleManager {
    core: Rc<Core>,
    quorum: Rc<QuorumView>,
    peers: Rc<Peers>,
    loader: Rc<MetadataLoader>,
    controller: Rc<ControllerChannel>,
    desired: Cell<DesiredState>,
    desired_changed: Signal,
    reply: Cell<ControllerReply>,
    reply_changed: Signal,
}

/// What a broker's heartbeats ask for. The names are those of Kafka's `BrokerState`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum DesiredState {
    #[default]
    /// To stay fenced while the logs are opened.
    Recovery,
    Running,
    ShuttingDown,
}

/// What the controller has said that no image shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum ControllerReply {
    #[default]
    Nothing,
    /// This node is the only voter and cannot write its metadata log, so it must serve without being unfenced.
    CannotWrite,
    ShouldShutDown,
}

impl BrokerLifecycleManager {
    pub(super) fn new(
        core: &Rc<Core>,
        quorum: &Rc<QuorumView>,
        peers: &Rc<Peers>,
        loader: &Rc<MetadataLoader>,
        controller: &Rc<ControllerChannel>,
    ) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            quorum: quorum.clone(),
            peers: peers.clone(),
            loader: loader.clone(),
            controller: controller.clone(),
            desired: Cell::default(),
            desired_changed: Signal::default(),
            reply: Cell::default(),
            reply_changed: Signal::default(),
        })
    }

    /// The broker epoch to record at a clean shutdown. A borrowed one does not count, since the controller was never
    /// told whether the process that it belonged to stopped cleanly.
    pub fn own_epoch(&self) -> Option<i64> {
        self.core.broker_epoch().filter(|&epoch| Some(epoch) != self.loader.registration.borrowed_epoch())
    }

    /// Registers this broker, and keeps it registered. Resolves only if that cannot be.
    pub fn start(
        self: &Rc<Self>,
        endpoints: Vec<metadata::Endpoint>,
        disks: DiskIdentity,
    ) -> impl Future<Output = MembershipError> + use<> {
        debug_assert_eq!(self.core.id, FIRST_CORE, "one core registers for the whole broker");
        let lifecycle = self.clone();
        let (end, ended) = oneshot::channel();
        self.core.runtime.spawn(TaskQueue::Controller, async move {
            let Err(error) = lifecycle.register_and_heartbeat(endpoints, disks).await;
            drop(end.send(error));
        });
        async {
            match ended.await {
                Ok(error) => error,
                Err(oneshot::RecvError) => future::pending().await,
            }
        }
    }

    /// Resolves when the image holds this process's registration. From then on the cores act on their partitions.
    pub async fn await_registration(&self) {
        self.await_state(|_| self.core.broker_epoch().is_some()).await;
    }

    /// Abandons start-up. Returns false if the broker is registered already, and so may have changed its logs.
    pub fn cancel_registration(&self) -> bool {
        let is_in_time = self.core.broker_epoch().is_none();
        if is_in_time {
            self.loader.registration.set_incarnation(None);
        }
        is_in_time
    }

    /// Asks to be unfenced, and returns when every core's image shows it.
    pub async fn unfence(&self) {
        self.set_desired(DesiredState::Running);
        let cannot_write = || self.reply.get() == ControllerReply::CannotWrite;
        self.await_state(|image| image.is_usable(self.core.config.node_id) || cannot_write()).await;
        let index = self.core.image().index();
        self.quorum.await_index(index).await;
    }

    /// Has the controller move this broker's leaderships to other brokers, if there are any.
    pub async fn controlled_shutdown(&self) {
        let is_alone = |image: &Image| {
            !image.brokers().any(|broker| broker.id != self.core.config.node_id && broker.is_usable())
        };
        if !self.core.config.membership.controlled_shutdown || is_alone(&self.core.image()) {
            return;
        }
        self.set_desired(DesiredState::ShuttingDown);
        let should_shut_down = || self.reply.get() == ControllerReply::ShouldShutDown;
        let is_done = |image: &Image| {
            (should_shut_down() && !image.is_usable(self.core.config.node_id)) || is_alone(image)
        };
        let deadline = self.core.runtime.now() + CONTROLLED_SHUTDOWN_LIMIT;
        match self.core.runtime.before(deadline, self.await_state(is_done)).await {
            Some(()) => {
                info!("handed over the partitions");
                self.core.runtime.sleep(REDIRECT_DELAY).await;
            }
            None => {
                warn!(
                    "stopping without a hand-over, which no controller confirmed in {CONTROLLED_SHUTDOWN_LIMIT:?}"
                )
            }
        }
    }

    /// Like `await_image`, for a condition that also depends on `reply`. For one task at a time.
    async fn await_state(&self, is_met: impl Fn(&Image) -> bool) {
        while !is_met(&self.core.image()) {
            future::or(self.quorum.await_image(&is_met), self.reply_changed.wait()).await;
        }
    }

    fn set_desired(&self, desired: DesiredState) {
        self.desired.set(desired);
        self.desired_changed.raise();
    }

    fn set_reply(&self, reply: ControllerReply) {
        self.reply.set(reply);
        self.reply_changed.raise();
    }
}
