//! This node as a member of its cluster: the metadata quorum, the controller, and connections to other nodes.
//!
//! It is Kafka's KRaft layer (KIP-500, KIP-631), in parts that may each call only those declared above them.
//! Every core has the parts. The loader, the Raft manager, the periodic tasks, the broker sessions and the lifecycle
//! manager work only on the first.

// Blank lines keep the formatter from sorting the layers.
mod addresses;

mod quorum_view;

mod peers;

mod clock;

mod inter_broker;

mod loader;

mod raft_manager;

mod periodic_tasks;

mod broker_sessions;

mod controller_channel;

mod lifecycle;

#[cfg(test)]
mod tests;

use std::rc::Rc;

pub use self::clock::ClusterClock;
pub use self::inter_broker::{InterBrokerSender, RequestItem};
pub use self::lifecycle::{DiskIdentity, MembershipError, registration_request};
pub use self::loader::InstallImage;
pub use self::peers::{ControllerCallError, ControllerRoute, dial_any_listener};
pub use self::quorum_view::AnnounceQuorum;
pub use self::raft_manager::{ChangeVoters, DescribeQuorum, NodeIdentity, QuorumStartError, VoterChange};

use self::broker_sessions::{BrokerSessions, SessionSender};
use self::controller_channel::{CommandSender, ControllerChannel};
use self::lifecycle::BrokerLifecycleManager;
use self::loader::{LoaderSender, MetadataLoader};
use self::peers::Peers;
use self::periodic_tasks::{PeriodicTaskSender, PeriodicTasks};
use self::quorum_view::QuorumView;
use self::raft_manager::RaftManager;
use super::core::Core;
use super::health::Health;

/// Builds the parts and holds them. A later service uses the ones that it needs.
pub struct ClusterServices {
    pub quorum: Rc<QuorumView>,
    pub peers: Rc<Peers>,
    pub clock: Rc<ClusterClock>,
    pub raft: Rc<RaftManager>,
    pub periodic_tasks: Rc<PeriodicTasks>,
    pub broker_sessions: Rc<BrokerSessions>,
    pub controller: Rc<ControllerChannel>,
    pub lifecycle: Rc<BrokerLifecycleManager>,
}

impl ClusterServices {
    /// Starts nothing: `server/lifecycle.rs` starts each part in its turn.
    pub(super) fn new<S>(core: &Rc<Core>, health: &Rc<Health>, sender: Rc<S>) -> Rc<Self>
    where
        S: LoaderSender + PeriodicTaskSender + SessionSender + CommandSender + 'static,
    {
        let quorum = QuorumView::new(core);
        let peers = Peers::new(core, &quorum);
        let loader = MetadataLoader::new(core, health, sender.clone());
        let broker_sessions = BrokerSessions::new(core, &quorum, sender.clone());
        let controller = ControllerChannel::new(core, &quorum, &peers, &broker_sessions, sender.clone());
        Rc::new(Self {
            clock: ClusterClock::new(core),
            raft: RaftManager::new(core, &quorum, &peers, &loader),
            periodic_tasks: PeriodicTasks::new(core, &quorum, sender),
            lifecycle: BrokerLifecycleManager::new(core, &quorum, &peers, &loader, &controller),
            quorum,
            peers,
            broker_sessions,
            controller,
        })
    }
}
