//! A node as a member of its cluster: a broker's life from registration to hand-over, and the active
//! controller's watch over every broker. All of it runs on the first core.

mod heartbeats;
mod liveness;
mod naming;
mod registering;
mod supervising;
mod survey;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use tracing::{info, warn};

pub use self::naming::{NodeId, settle_node_id};

use self::supervising::Supervision;
use super::Shard;
use crate::config::Endpoint;
use crate::controller::Liveness;
use crate::log::DirError;
use crate::metadata::{self, Broker, BrokerId, Image};
use crate::runtime::{Signal, TaskQueue};
use crate::wire::{ErrorCode, Str, Uuid};

/// A hand-over takes a few commits. One that has taken this long has no quorum.
const HAND_OVER_LIMIT: Duration = Duration::from_secs(5);
/// For the answers that send clients to the new leaders to get out.
const FAREWELL: Duration = Duration::from_millis(200);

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

#[derive(Default)]
pub(super) struct Membership {
    /// On every core, unlike the rest.
    pub epoch: Cell<Option<i64>>,
    /// Tells this process's registration from any other. Without one, it may act on no partition.
    incarnation: Cell<Option<Uuid>>,
    /// The registration of an earlier process, which a node with no room for a new one serves under.
    borrowed_epoch: Cell<Option<i64>>,
    wish: Cell<Wish>,
    wish_changed: Signal,
    hearing: Cell<Hearing>,
    hearing_changed: Signal,
    supervision: Supervision,
    liveness: RefCell<Liveness>,
}

/// What a broker's heartbeats ask for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Wish {
    #[default]
    Recover,
    Serve,
    Stop,
}

/// What the controller has said that no image shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Hearing {
    #[default]
    Nothing,
    /// It is this node, it has no other, and it cannot write.
    Stuck,
    MayStop,
}

impl Shard {
    /// `None` unless the image holds this process's own registration.
    pub fn broker_epoch(&self) -> Option<i64> {
        self.membership.epoch.get()
    }

    /// The same, but never one that is borrowed: the controller was not told how that life ended.
    pub(super) fn own_epoch(&self) -> Option<i64> {
        self.broker_epoch().filter(|&epoch| Some(epoch) != self.membership.borrowed_epoch.get())
    }

    /// This process's registration. An image without it is stale, or speaks of another broker of this id.
    pub(super) fn registration_in<'a>(&self, image: &'a Image) -> Option<&'a Broker> {
        let incarnation = self.membership.incarnation.get()?;
        let is_borrowed = |broker: &Broker| Some(broker.epoch) == self.membership.borrowed_epoch.get();
        image.broker(self.config.node_id).filter(|it| it.incarnation == incarnation || is_borrowed(it))
    }

    /// Registers this broker, and keeps it registered. Resolves only if that cannot be.
    pub fn begin_life(
        self: &Rc<Self>,
        endpoints: Vec<metadata::Endpoint>,
    ) -> impl Future<Output = MembershipError> + use<> {
        let (shard, (end, ended)) = (self.clone(), oneshot::channel());
        self.runtime.spawn(TaskQueue::Controller, async move {
            let Err(error) = shard.live(endpoints).await;
            drop(end.send(error));
        });
        async {
            match ended.await {
                Ok(error) => error,
                Err(oneshot::RecvError) => future::pending().await,
            }
        }
    }

    /// From then on the cores act on their partitions.
    pub async fn await_registration(&self) {
        self.await_news(|_| self.broker_epoch().is_some()).await;
    }

    /// Gives up a start. False if it is too late for that to leave the logs as they were.
    pub fn forgo_registration(&self) -> bool {
        let is_in_time = self.broker_epoch().is_none();
        self.membership.incarnation.update(|it| it.filter(|_| !is_in_time));
        is_in_time
    }

    /// Asks to be given work, and returns when every core knows that it has been.
    pub async fn unfence(&self) {
        self.wish(Wish::Serve);
        let is_stuck = || self.membership.hearing.get() == Hearing::Stuck;
        self.await_news(|image| image.is_usable(self.config.node_id) || is_stuck()).await;
        let index = self.image().index();
        self.await_index(index).await;
    }

    /// Has other brokers take over, if there are any.
    pub async fn hand_over_partitions(&self) {
        let is_alone =
            |image: &Image| !image.brokers().any(|it| it.id != self.config.node_id && it.is_usable());
        if !self.config.membership.controlled_shutdown || is_alone(&self.image()) {
            return;
        }
        self.wish(Wish::Stop);
        let may_stop = || self.membership.hearing.get() == Hearing::MayStop;
        let is_done =
            |image: &Image| (may_stop() && !image.is_usable(self.config.node_id)) || is_alone(image);
        match self.runtime.before(self.runtime.now() + HAND_OVER_LIMIT, self.await_news(is_done)).await {
            Some(()) => {
                info!("handed over the partitions");
                self.runtime.sleep(FAREWELL).await;
            }
            None => {
                warn!("stopping without a hand-over, which no controller confirmed in {HAND_OVER_LIMIT:?}")
            }
        }
    }

    /// Resolves when this core's image passes the test.
    pub async fn await_image(&self, is_met: impl Fn(&Image) -> bool) {
        while let Some(index) = Some(self.image()).filter(|image| !is_met(image)).map(|image| image.index()) {
            self.await_index(index + 1).await;
        }
    }

    /// Like `await_image`, for a test that also depends on what has been heard. For one task at a time.
    async fn await_news(&self, is_met: impl Fn(&Image) -> bool) {
        while !is_met(&self.image()) {
            future::or(self.await_image(&is_met), self.membership.hearing_changed.wait()).await;
        }
    }

    fn wish(&self, wish: Wish) {
        self.membership.wish.set(wish);
        self.membership.wish_changed.raise();
    }

    fn hear(&self, hearing: Hearing) {
        self.membership.hearing.set(hearing);
        self.membership.hearing_changed.raise();
    }

    fn is_sole_voter(&self) -> bool {
        self.is_active_controller() && self.controllers().voters.len() <= 1
    }
}
