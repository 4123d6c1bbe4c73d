//! This node's part in the metadata quorum. Kafka's `KafkaRaftManager` (KIP-595, KIP-853), and the event queue of
//! its `QuorumController`.
//!
//! On a controller, one task (`driver.rs`) runs Raft and the controller's state machine. A broker follows the log
//! as an observer. Both offer their images to the loader. All of it runs on the first core.

mod bootstrap;
mod channels;
mod driver;
mod election_ticker;
mod inbox;
mod observer;
mod persister;
mod requests;
mod start;
mod voters;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

pub use self::start::{NodeIdentity, QuorumStartError};
pub use self::voters::{ChangeVoters, DescribeQuorum, VoterChange};

use self::inbox::Inbox;
use super::loader::MetadataLoader;
use super::peers::Peers;
use super::quorum_view::QuorumView;
use crate::runtime::Signal;
use crate::shard::core::Core;

/// How long a command waits if its request names no time. It is Kafka's `request.timeout.ms`.
pub const DEFAULT_COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

pub struct RaftManager {
    core: Rc<Core>,
    quorum: Rc<QuorumView>,
    peers: Rc<Peers>,
    loader: Rc<MetadataLoader>,
    inbox: Inbox,
    /// Whether Raft has no leader for this node to follow, so that it observes.
    is_leaderless: Cell<bool>,
    leaderless_changed: Signal,
    is_bootstrapping: Cell<bool>,
}

impl RaftManager {
    pub(super) fn new(
        core: &Rc<Core>,
        quorum: &Rc<QuorumView>,
        peers: &Rc<Peers>,
        loader: &Rc<MetadataLoader>,
    ) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            quorum: quorum.clone(),
            peers: peers.clone(),
            loader: loader.clone(),
            inbox: Inbox::default(),
            is_leaderless: Cell::default(),
            leaderless_changed: Signal::default(),
            is_bootstrapping: Cell::default(),
        })
    }

    /// Whether this is the first core of a controller that started with an empty metadata log.
    pub fn is_bootstrapping(&self) -> bool {
        self.is_bootstrapping.get()
    }

    fn set_leaderless(&self, is_leaderless: bool) {
        if self.is_leaderless.replace(is_leaderless) != is_leaderless {
            self.leaderless_changed.raise();
        }
    }

    /// Only the observer may wait for this, since the signal wakes one task.
    async fn await_leaderless(&self, wanted: bool) {
        while self.is_leaderless.get() != wanted {
            self.leaderless_changed.wait().await;
        }
    }
}
